"""Standing an object up, handing it over and carrying a tray, and the skills that those are made of."""

import functools
import math

import mujoco
import numpy as np
import pytest

import manipkit
from manipkit import (
    PANDA,
    SO101,
    Box,
    Candidates,
    CarryTo,
    GraspAt,
    Marker,
    Outcome,
    Sequence,
    ServingTray,
    TabletopTask,
    UsageError,
    poses,
    reach_costs,
)
from manipkit.tasks.catalog import find, make_task
from manipkit.world.rollout import rollout
from manipkit.world.task import judge
from manipkit.world.world import World

TABLE_M = 0.72
DOWN = (0.0, 1.0, 0.0, 0.0)
UPSIDE_DOWN = DOWN
UPRIGHT = (1.0, 0.0, 0.0, 0.0)
# From the maker's figures: the shoulder's offset, and the stretched arm from the shoulder's height down to the table.
SO101_REACH_ON_TABLE_M = 0.0304 + math.sqrt((0.116 + 0.135 + 0.1655) ** 2 - 0.1**2)


@functools.cache
def task_of(name, **keywords):
    return make_task(find(name).env_id, keywords)


def started(task, seeds):
    world = World(task, len(seeds))
    world.reset_all(seeds)
    return world.state.copy()


def touching_bodies(task, states):
    """Give, for each state, the pairs of bodies that MuJoCo finds in contact."""
    model = task.target.model if hasattr(task, "target") else task.tray.model
    data = mujoco.MjData(model)
    for state in states:
        data.qpos[:] = state["qpos"]
        data.mocap_pos[:] = state["mocap"][:, :3]
        data.mocap_quat[:] = state["mocap"][:, 3:]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        yield [{model.body(model.geom_bodyid[geom]).name for geom in contact.geom} for contact in data.contact]


def arms_collide(task, states):
    sides = ({name.split("_")[0] for name in pair} for pairs in touching_bodies(task, states) for pair in pairs)
    return {"left", "right"} in sides


def play_with_one_slip(task, thing, seeds):
    """Force the grippers open for half a second once the object is in the air. Give the states, and which slipped."""
    world = World(task, len(seeds))
    world.reset_all(seeds)
    expert = task.expert()
    slip_steps = np.full(len(seeds), -task.horizon)
    history = []
    for step in range(task.horizon):
        actions = expert.act(world.state)
        slip_steps[(slip_steps < 0) & (thing.bottom(world.state) > TABLE_M + 0.02)] = step
        is_slipping = step < slip_steps + task.fps / 2
        for arm in task.scene.arms.values():
            opening = arm.action_towards(world.state, arm.tcp_pose(world.state), np.full(len(seeds), np.inf))
            actions[is_slipping, arm.controller.first_action + opening.shape[1] - 1] = opening[is_slipping, -1]
        world.step_as_stored(actions)
        history.append(world.state.copy())
        if judge(task, world.state).solved.all():
            break
    return np.array(history), slip_steps >= 0


class HoldOverMarker(TabletopTask):
    """Hold a cube above a marker."""

    robot = PANDA

    def build(self, scene):
        self.cube = scene.add(Box(0.03))
        self.marker = scene.add(Marker())

    def reset(self, setup, rng):
        self.cube.place(setup, self.scene.fit((0.0, 0.1)), yaw=0.3)
        self.marker.place(setup, self.scene.fit((0.05, -0.1)), yaw=-0.6)

    def instruction(self, setup):
        return "Hold the cube above the marker."

    def evaluate(self, state):
        return Outcome(success=np.zeros(len(state), bool))


def test_the_reachable_one_of_two_grasps_is_taken_and_the_object_is_carried_to_its_pose():
    task = HoldOverMarker()

    def grasps(state):
        from_above = poses.from_frame(task.cube.pose(state), (0, 0, 0, *DOWN))
        out_of_reach = from_above + np.array([1, 0, 0, 0, 0, 0, 0])
        return Candidates(np.stack([out_of_reach, from_above], axis=1), np.array([0.0, 1.0]))

    def goal(state):
        return poses.from_frame(task.marker.pose(state), (0, 0, 0.1, *UPRIGHT))

    skill = Sequence(GraspAt(task.arm, task.cube, grasps), CarryTo(task.arm, task.cube, goal))
    (episode,) = rollout(task, skill, [0], 160, "solved")
    end = episode.states[-1]
    np.testing.assert_allclose(task.cube.position(end), (0.05, -0.1, TABLE_M + 0.1), atol=0.003)
    np.testing.assert_allclose(poses.as_rotvec(task.cube.orientation(end)), (0, 0, -0.6), atol=0.03)


def test_five_joints_miss_a_slant_out_of_the_arms_plane_by_that_angle():
    class OnSo101(HoldOverMarker):
        robot = SO101

    task = OnSo101()
    state = started(task, [0])
    slants = poses.from_rotvec(np.array([(0, -0.4, 0), (0.4, 0, 0)]))
    in_base = poses.pose((0.24, 0, 0.03), poses.compose(slants, SO101.home_orientation))
    ((in_plane, sideways),) = reach_costs(task.arm, state, poses.from_frame(task.arm.base_pose(state), in_base)[None])
    assert in_plane < 0.05
    assert sideways == pytest.approx(0.4, abs=0.05)


def test_a_function_that_gives_positions_for_poses_is_refused():
    task = task_of("stand-upright")
    with pytest.raises(UsageError, match=r"poses of shape \(1, 7\)"):
        GraspAt(task.arm, task.target, task.target.position).target(started(task, [0]))


def test_a_tray_with_no_room_inside_is_refused():
    with pytest.raises(UsageError, match="no room inside"):
        ServingTray(span=0.08, depth=0.1)


@pytest.mark.parametrize("name", ["hand-over", "lift-tray"])
def test_a_task_for_two_arms_refuses_a_robot_with_one(name):
    with pytest.raises(UsageError, match="needs two arms, and the robot panda has 1"):
        task_of(name, robot="panda")
    assert {entry.name: entry.robots for entry in manipkit.list()}[name] == ("so101-dual",)


def test_only_the_named_object_on_its_base_and_at_rest_counts_as_stood_up():
    task = task_of("stand-upright")
    state = started(task, range(6))
    _, upside_down, in_the_air, sliding, both, wrong_one = range(6)
    for item, worlds in ((task.target, slice(wrong_one)), (task.rival, [both, wrong_one])):
        item.pose(state)[worlds, 2] = TABLE_M + item.size(state)[worlds, 2] / 2
        item.pose(state)[worlds, 3:] = UPRIGHT
    task.target.pose(state)[upside_down, 3:] = UPSIDE_DOWN
    task.target.pose(state)[in_the_air, 2] += 0.01
    task.target.twist(state)[sliding, 0] = 0.1
    assert task.evaluate(state).success.tolist() == [True, False, False, False, False, False]


def test_the_bar_and_the_plate_are_each_beyond_one_arms_reach_and_either_arm_gives():
    task = task_of("hand-over")
    state = started(task, range(24))
    pan_axes = np.array([poses.from_frame(arm.base_pose(state), (0.0388, 0, 0)) for arm in task.scene.arms.values()])
    to_bar = np.linalg.norm((pan_axes - task.target.position(state))[..., :2], axis=2)
    to_plate = np.linalg.norm((pan_axes - task.plate.position(state))[..., :2], axis=2)
    assert min(to_bar.max(axis=0).min(), to_plate.max(axis=0).min()) > SO101_REACH_ON_TABLE_M + 0.03
    assert (to_bar.argmin(axis=0) != to_plate.argmin(axis=0)).all()
    assert set(to_bar.argmin(axis=0)) == {0, 1}


@pytest.mark.parametrize(
    ("grips", "is_passed"),
    [
        ([("giver", 0.05), ("both", 0.05), ("taker", 0.05)], True),
        ([("giver", 0.05), ("nobody", 0.0), ("taker", 0.05)], False),
        ([("giver", 0.05), ("both", 0.0), ("taker", 0.05)], False),
        ([("giver", 0.05), ("both", 0.05), ("giver", 0.05)], False),
        ([("both", 0.05), ("nobody", 0.0), ("taker", 0.05)], False),
    ],
)
def test_a_bar_on_the_plate_counts_only_if_it_went_from_hand_to_hand_in_the_air(grips, is_passed):
    task = task_of("hand-over")
    state = started(task, [0])
    giver, taker = ("right", "left") if state["giver"][0] else ("left", "right")
    holders = {"giver": [giver], "taker": [taker], "both": [giver, taker], "nobody": []}
    lying = task.target.position(state)[0, 2]
    for holder, height in [*grips, ("nobody", 0.005)]:
        state["sensors"] = 0
        press_pads(state, task.target, holders[holder])
        task.target.pose(state)[0, 2] = lying + height
        task.track(state)
    task.target.pose(state)[:, :2] = task.plate.position(state)[:, :2]
    assert task.evaluate(state).success.tolist() == [is_passed]


def press_pads(state, thing, arm_names):
    for name in arm_names:
        for pad in range(2):
            state["sensors"][:, thing.scene_model.sensor_slice(thing.pad_sensor_name(name, pad))] = 10


@pytest.mark.parametrize(
    ("carriers", "roll", "spills", "succeeds"),
    [
        (["left", "right"], 0.0, False, True),
        (["left"], 0.0, False, False),
        (["left", "right"], 0.3, False, False),
        (["left", "right"], 0.0, True, False),
    ],
)
def test_a_tray_on_its_support_counts_only_if_both_arms_brought_it_level_and_full(carriers, roll, spills, succeeds):
    task = task_of("lift-tray")
    state = started(task, [0])
    load = [poses.to_frame(task.tray.pose(state), item.pose(state)) for item in task.load]

    def put_tray(height, roll):
        position = task.support.position(state).copy()
        position[:, 2] = task.support.top(state) + task.tray.bounds(state).half_size[2] + height
        task.tray.pose(state)[:] = poses.pose(position, poses.from_rotvec([roll, 0, 0]))
        for item, pose in zip(task.load, load, strict=True):
            item.pose(state)[:] = poses.from_frame(task.tray.pose(state), pose)

    put_tray(0.04, roll)
    for name, side in (("left", 1), ("right", -1)):
        task.scene.arms[name].tcp_position(state)[:] = task.tray.handle(side).position(state)
    press_pads(state, task.tray, carriers)
    task.load[0].pose(state)[:, 0] += 0.1 * spills
    task.track(state)
    put_tray(0.0, 0.0)
    state["sensors"] = 0
    task.track(state)
    assert task.evaluate(state).success.tolist() == [succeeds]


@pytest.mark.slow
@pytest.mark.parametrize("robot", ["so101", "panda", "ur5e"])
def test_an_object_that_slips_is_picked_up_again_and_stood_up(robot):
    task = task_of("stand-upright", robot=robot)
    history, has_slipped = play_with_one_slip(task, task.target, range(4))
    end = history[-1]
    assert has_slipped.all()
    assert judge(task, end).solved.all()
    np.testing.assert_allclose(task.target.position(end)[:, 2], TABLE_M + task.target.size(end)[:, 2] / 2, atol=0.002)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "thing"), [("hand-over", "target"), ("lift-tray", "tray")])
def test_two_arms_recover_from_a_slip_and_never_touch_each_other(name, thing):
    task = task_of(name)
    history, has_slipped = play_with_one_slip(task, getattr(task, thing), range(4))
    assert has_slipped.all()
    assert judge(task, history[-1]).solved.all()
    assert not arms_collide(task, history[::3].ravel())
