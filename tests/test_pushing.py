"""Objects slide when they are pushed, `Push` steers them to their goal, and `Insert` mates parts that really fit."""

import gymnasium as gym
import numpy as np
import pytest

from manipkit import (
    PANDA,
    UR5E_PUSHER,
    Box,
    Cylinder,
    Insert,
    Marker,
    Outcome,
    Peg,
    Post,
    Push,
    Retreat,
    Ring,
    Sequence,
    Socket,
    TabletopTask,
    UsageError,
    is_inserted,
    poses,
)
from manipkit.tasks.catalog import make_task
from manipkit.world.rollout import rollout
from manipkit.world.world import World

TABLE_HEIGHT = 0.72
DIRECT_PANDA = {"robot": "panda", "style": "direct", "fps": 20}


def task_of(robot, placed):
    """Make a task that puts each object at its place, keeps them as `things`, and never succeeds."""

    class Placed(TabletopTask):
        def build(self, scene):
            self.things = [scene.add(thing) for thing, _ in placed]

        def reset(self, setup, rng):
            for thing, (_, position) in zip(self.things, placed, strict=True):
                thing.place(setup, position, rng.uniform(-3, 3))

        def instruction(self, setup):
            return "Do it."

        def evaluate(self, state):
            return Outcome(success=np.zeros(len(state), bool))

    Placed.robot = robot
    return Placed()


def started(task, seeds=(0,)):
    world = World(task, len(seeds))
    world.reset_all(seeds)
    return world


def wait(world, steps=8):
    """Let time pass with a robot whose zero action does nothing."""
    for _ in range(steps):
        world.step(np.zeros((world.size, *world.task.dynamics.action.shape)))


def move(world, thing, position, orientation=(1, 0, 0, 0)):
    address = thing.model.joint(thing.name).qposadr[0]
    world.sim.physics.qpos[:, address : address + 7] = poses.pose(position, orientation)


def succeeds(world):
    return world.task.evaluate(world.state).success.all()


def lift_and_rocking(thing, episodes):
    """Give the highest that the object gets above its start, and the 95th percentile of its rocking as it slides."""
    states = np.concatenate([episode.states for episode in episodes])
    is_sliding = np.linalg.norm(thing.velocity(states)[:, :2], axis=1) > 0.01
    heights = thing.position(states)[:, 2]
    rocking = np.linalg.norm(thing.angular_velocity(states)[is_sliding, :2], axis=1)
    return heights.max() - heights[0], np.quantile(rocking, 0.95)


@pytest.mark.parametrize(("version", "hops"), [(0, True), (1, False)])
def test_only_the_first_version_of_the_puck_hops(version, hops):
    task = gym.make(f"manipkit/PushPuck-v{version}").unwrapped.task
    lift, rocking = lift_and_rocking(task.puck, rollout(task, task.expert(), range(4), 80, "solved"))
    assert (lift > 0) == hops
    assert rocking > 1 if hops else rocking < 0.3


@pytest.mark.parametrize(
    ("robot", "thing"),
    [(UR5E_PUSHER, Box((0.06, 0.04, 0.03), friction=0.5)), (PANDA, Cylinder(0.025, 0.03, friction=0.5))],
    ids=["rod-box", "fingers-cylinder"],
)
def test_a_pushed_object_slides_round_one_in_its_way(robot, thing):
    task = task_of(robot, [(thing, (0.02, -0.16)), (Box(0.03, "blue"), (0.02, -0.02)), (Marker(), (0.02, 0.13))])
    thing, obstacle, goal = task.things
    expert = Sequence(Push(task.arm, thing, goal), Retreat(task.arm))
    episodes = rollout(task, expert, range(2), 240, "solved")
    for episode in episodes:
        np.testing.assert_allclose(thing.position(episode.states[-1])[:2], (0.02, 0.13), atol=0.01)
        assert np.abs(obstacle.position(episode.states)[:, :2] - (0.02, -0.02)).max() < 1e-4
        assert episode.notes["phase"][-1] == "retreat"
    lift, rocking = lift_and_rocking(thing, episodes)
    assert lift <= 0
    assert rocking < 0.3


@pytest.mark.parametrize("foul", [None, "lifted", "pushed another"])
def test_an_object_on_the_mark_counts_only_without_a_foul(foul):
    task = make_task("manipkit/PushObject-v0", DIRECT_PANDA)
    world = started(task)
    start = task.target.position(world.state)[0].copy()
    if foul:
        thing, shift = (task.target, (0, 0, 0.04)) if foul == "lifted" else (task.others[0], (0.025, 0, 0))
        place = thing.position(world.state)[0].copy()
        move(world, thing, place + shift)
        wait(world, 1)
        move(world, thing, place)
    move(world, task.target, (*task.mark.position(world.state)[0, :2], start[2]))
    wait(world)
    assert succeeds(world) == (foul is None)


@pytest.mark.parametrize(("offset", "falls_in"), [(0.0008, True), (0.002, False)])
def test_a_peg_falls_into_its_hole_only_within_the_clearance(offset, falls_in):
    socket = Socket(hole_radius=0.011, height=0.02)
    task = task_of(PANDA, [(Peg(0.01, 0.05), (offset, 0, TABLE_HEIGHT + 0.046)), (socket, (0, 0))])
    world = started(task)
    wait(world)
    peg, socket = task.things
    assert (peg.position(world.state)[0, 2] < TABLE_HEIGHT + 0.03) == falls_in
    assert is_inserted(world.state, peg, socket)[0] == falls_in


def test_a_ring_is_held_by_the_post_that_passes_through_it_and_rests_on_another_ring():
    above = [(Ring(height=0.014), (0, 0, TABLE_HEIGHT + height)) for height in (0.042, 0.06)]
    task = task_of(PANDA, [*above, (Post(height=0.034), (0, 0))])
    world = started(task)
    wait(world)
    lower, upper, post = task.things
    assert is_inserted(world.state, lower, post)[0]
    assert not is_inserted(world.state, upper, post)[0]
    assert upper.position(world.state)[0, 2] - lower.position(world.state)[0, 2] == pytest.approx(0.014, abs=1e-3)

    world.sim.physics.qvel[:, lower.model.joint(lower.name).dofadr[0]] = 0.5
    wait(world)
    assert np.linalg.norm(lower.position(world.state)[0, :2]) < 0.003


def test_a_peg_that_lands_on_the_edge_of_the_hole_backs_off_and_goes_in():
    task = make_task("manipkit/InsertPeg-v0", DIRECT_PANDA)
    world = started(task)
    expert = task.expert()
    phases = []
    was_shifted = False
    while not succeeds(world) and len(phases) < 200:
        gap = task.target.bottom(world.state)[0] - task.mate.top(world.state)[0]
        action = expert.act(world.state)
        phases.append(expert.notes()["phase"][0])
        if phases[-1] == "insert" and gap < 0.003 and not was_shifted:
            world.sim.physics.mocap_pos[0, task.mate.mocap_index, 0] += 0.004
            was_shifted = True
        world.step(action)
    assert "back off" in phases
    assert succeeds(world)


@pytest.mark.parametrize(("env_id", "others"), [("InsertPeg", "pegs"), ("RingOnPeg", "rings")])
def test_only_the_named_part_counts(env_id, others):
    task = make_task(f"manipkit/{env_id}-v0", DIRECT_PANDA)
    for part in getattr(task, others):
        world = started(task)
        move(world, part, task.mate.position(world.state)[0] + (0, 0, 0.04))
        wait(world, 12)
        assert is_inserted(world.state, part, task.mate)[0]
        assert succeeds(world) == (part is task.target)


@pytest.mark.slow
@pytest.mark.parametrize("robot", ["so101", "panda"])
def test_a_peg_that_has_fallen_over_is_fetched_and_inserted(robot):
    task = make_task("manipkit/InsertPeg-v0", {"robot": robot})
    world = started(task)
    x, y, _ = task.target.position(world.state)[0]
    move(world, task.target, (x, y, TABLE_HEIGHT + task.target.radius(world.state)[0]), poses.from_rotvec([0, 1.57, 0]))
    expert = task.expert()
    while not succeeds(world) and world.steps[0] < task.horizon:
        world.step(expert.act(world.state))
    assert succeeds(world)


def test_mistakes_are_named():
    task = task_of(PANDA, [(Peg(), (0, 0.1)), (Socket(), (0, 0))])
    peg, socket = task.things
    setup = task.dynamics.nominal_setup()
    mistakes = {
        "either into= or over=": lambda: Insert(task.arm, peg),
        "tolerance of a fit is in metres": lambda: Insert(task.arm, peg, into=socket, tolerance=1),
        "tolerance of a push is in metres": lambda: Push(task.arm, peg, socket, tolerance=5),
        "goal of a push must be an object": lambda: Push(task.arm, peg, (0.1, 0.2)),
        "well under its radius": lambda: Ring(hole_radius=0.03, radius=0.02),
        "factors on the size": lambda: peg.vary(setup, width_factor=0),
        "colour": lambda: peg.vary(setup, color="reed"),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(UsageError, match=words):
            mistake()
