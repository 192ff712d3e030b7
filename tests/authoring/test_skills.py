"""Experts that are put together from skills. MuJoCo's own state says whether they did their job."""

import numpy as np
import pytest

from manipkit import (
    Ball,
    Bowl,
    Box,
    Cylinder,
    Marker,
    Move,
    Pick,
    Place,
    Retreat,
    RuleSkill,
    Sequence,
    TabletopSettings,
    UsageError,
    at_rest,
)
from manipkit.world.world import World
from tests.authoring.tasks import TABLE_HEIGHT, OneCube, make_env, play, scene_of

# Each shape with the height of its centre when it stands.
SHAPES = {
    "cube": (Box(0.04), 0.02),
    "small cube": (Box(0.02), 0.01),
    "long block": (Box((0.03, 0.09, 0.03)), 0.015),
    "ball": (Ball(0.02), 0.02),
    "cylinder": (Cylinder(0.02, 0.06), 0.03),
    "tall cylinder": (Cylinder(0.025, 0.12), 0.06),
}
# Each destination with its keyword, and the height above the table at which objects rest there.
DESTINATIONS = {
    "bowl": (Bowl(0.08), "into", 0.005),
    "box": (Box((0.08, 0.08, 0.04), "blue"), "onto", 0.04),
    "marker": (Marker(), "onto", 0.0),
}


def started(task, worlds):
    world = World(task, worlds)
    world.reset_all(range(worlds))
    return world


def rests_at(state, thing, destination, height, tolerance=0.02):
    """Mark the worlds in which an object lies still over a destination, with its centre this far above the table."""
    offset = np.linalg.norm((thing.position(state) - destination.position(state))[:, :2], axis=1)
    is_at_height = np.abs(thing.position(state)[:, 2] - TABLE_HEIGHT - height) < 0.002
    return (offset < tolerance) & is_at_height & at_rest(state, thing)


def is_home(state, arm):
    return np.linalg.norm(arm.tcp_pose_in_base(state)[:, :3] - arm.home_pose[:3], axis=1) < 0.02


def pick_and_place_rate(shape, destination, worlds, **settings):
    thing, center_height = SHAPES[shape]
    support, keyword, surface_height = DESTINATIONS[destination]
    task = scene_of(support, thing)(TabletopSettings(**settings))
    support, thing = task.things
    arm = task.arm
    expert = Sequence(Pick(arm, thing), Place(arm, thing, **{keyword: support}), Retreat(arm))

    def is_finished(state):
        return rests_at(state, thing, support, surface_height + center_height) & is_home(state, arm)

    return play(started(task, worlds), expert, is_finished).mean()


@pytest.mark.parametrize("shape", ["cube", "ball", "cylinder"])
@pytest.mark.parametrize("destination", DESTINATIONS)
def test_each_shape_is_put_down_on_each_destination(shape, destination):
    assert pick_and_place_rate(shape, destination, worlds=1) == 1


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("destination", DESTINATIONS)
def test_pick_and_place_is_reliable_under_randomisation(shape, destination):
    assert pick_and_place_rate(shape, destination, worlds=20) >= 0.9


@pytest.mark.parametrize(
    "settings", [{"action_mode": "joint_target"}, {"action_mode": "torque"}, {"action_delay": 2}], ids=str
)
def test_the_same_skills_serve_other_action_modes_and_a_delay(settings):
    assert pick_and_place_rate("cube", "bowl", worlds=1, **settings) == 1


def test_pick_holds_a_block_across_the_side_that_fits():
    task = scene_of(Box((0.03, 0.12, 0.03)))()
    (block,) = task.things
    pick = Pick(task.arm, block)
    world = started(task, 3)
    assert play(world, pick, pick.is_done, max_steps=100).all()
    np.testing.assert_allclose(task.arm.gripper.width(world.state), 0.03, atol=0.003)


class TwoDeliveries(scene_of(Bowl(), Marker(), Box(), Box(color="blue"))):
    """The red cube goes into the bowl, and then the blue cube onto the marker."""

    def expert(self):
        bowl, marker, red, blue = self.things
        first = [Pick(self.arm, red), Place(self.arm, red, into=bowl)]
        second = [Pick(self.arm, blue), Place(self.arm, blue, onto=marker)]
        return Sequence(*first, *second, Retreat(self.arm))

    def are_delivered(self, state):
        bowl, marker, red, blue = self.things
        return rests_at(state, red, bowl, 0.025) & rests_at(state, blue, marker, 0.02) & is_home(state, self.arm)


def test_a_sequence_moves_two_objects_in_turn():
    task = TwoDeliveries()
    assert play(started(task, 2), task.expert(), task.are_delivered).all()


def test_a_sequence_still_moves_the_first_object_if_the_second_is_in_place():
    """A learner's mistakes lead to such states, and the expert has to label them."""

    class SecondInPlace(TwoDeliveries):
        def reset(self, setup, rng):
            super().reset(setup, rng)
            _, marker, _, blue = self.things
            blue.place(setup, marker.position(setup)[:2])

    task = SecondInPlace()
    assert play(started(task, 1), task.expert(), task.are_delivered).all()


def test_nested_sequences_build_a_tower():
    task = scene_of(Box(0.05), Box(0.04, "green"), Box(0.03, "blue"))()
    base, middle, top = task.things
    arm = task.arm
    first = Sequence(Pick(arm, middle), Place(arm, middle, onto=base))
    second = Sequence(Pick(arm, top), Place(arm, top, onto=middle))

    def is_built(state):
        return rests_at(state, middle, base, 0.07) & rests_at(state, top, base, 0.105) & is_home(state, arm)

    assert play(started(task, 2), Sequence(first, second, Retreat(arm)), is_built).all()


def test_the_expert_fetches_an_object_that_is_knocked_out_of_the_gripper():
    env = make_env(OneCube)
    task = env.task
    expert = task.expert()
    env.reset(seed=0)
    cube = env.data.joint("red_cube")
    start = cube.qpos.copy()
    was_knocked = False
    phases = []
    for _ in range(200):
        env.step(expert.act(env.present_state())[0])
        phases.append(expert.notes()["phase"][0])
        if phases[-1] == "retreat":
            break
        if not was_knocked and cube.qpos[2] > TABLE_HEIGHT + 0.08:
            was_knocked = True
            cube.qpos[:3] = (*start[:2], TABLE_HEIGHT + 0.02)
            cube.qpos[1] += 0.06 * np.sign(start[1] - env.data.body("white_bowl").xpos[1])
            phases.clear()
    assert was_knocked
    assert "grasp" in phases
    assert rests_at(env.present_state(), task.cube, task.bowl, 0.025).all()


def test_a_skill_has_no_memory_and_treats_each_world_alone():
    task = OneCube()
    expert = task.expert()
    world = started(task, 1)
    states = []
    actions = []
    for _ in range(80):
        states.append(world.state.copy())
        actions.append(expert.act(world.state))
        world.step(actions[-1])
    labeler = task.expert()
    labels = labeler.act(np.concatenate(states)[::-1])[::-1]
    assert set(labeler.notes()["phase"]) >= {"approach", "grasp", "carry", "release"}
    np.testing.assert_allclose(labels, np.concatenate(actions), atol=1e-6)


def test_each_world_follows_the_first_move_that_applies_to_it():
    class LeftOrRight(RuleSkill):
        def moves(self, state):
            is_first = np.arange(len(state)) == 0
            return [Move("left", is_first, (0, 0.1, 0.9), grip=0.03), Move("right", True, (0, -0.1, 0.9))]

    task = OneCube()
    world = started(task, 2)
    skill = LeftOrRight(task.arm)
    for _ in range(40):
        world.step(skill.act(world.state))
    assert skill.notes()["phase"].tolist() == ["left", "right"]
    np.testing.assert_allclose(task.arm.tcp_position(world.state), [(0, 0.1, 0.9), (0, -0.1, 0.9)], atol=0.002)
    np.testing.assert_allclose(task.arm.gripper.width(world.state), [0.03, 0.085], atol=0.005)


@pytest.mark.parametrize("clearance", [0.07, 0.2])
def test_an_object_is_carried_at_the_clearance_above_its_destination(clearance):
    task = make_env(OneCube).task
    world = started(task, 4)
    expert = Sequence(Pick(task.arm, task.cube), Place(task.arm, task.cube, into=task.bowl, clearance=clearance))
    highest = np.zeros(4)
    for _ in range(200):
        world.step(expert.act(world.state))
        highest = np.maximum(highest, task.cube.bottom(world.state) - task.bowl.top(world.state))
    np.testing.assert_allclose(highest, clearance, atol=0.035)


def test_a_clearance_in_centimetres_is_refused():
    task = make_env(OneCube).task
    with pytest.raises(UsageError, match="A clearance is in metres"):
        Pick(task.arm, task.cube, clearance=7)
