"""Our own robots, against their makers' figures and against what MuJoCo simulates."""

import json
import math
from dataclasses import replace

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import manipkit
from manipkit import SO101, Robot, UsageError, inside, poses
from manipkit.robots.catalog import ROBOTS
from manipkit.tasks.catalog import make_task
from manipkit.tasks.pick_place import PickPlace
from manipkit.world.rollout import rollout
from manipkit.world.world import World
from tests.helpers import BRISK, columns

ENV_ID = "manipkit/PickPlace-v0"
MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
POSITION_MODES = ("joint_position", "ee_pose", "joint_target", "ee_delta")
STEP_DEG = 360 / 4096
HALF = math.sqrt(0.5)

# The maker's figures for the SO-101: each joint's frame in the one before, which it turns about z, and then the TCP.
SO101_FRAMES = [
    ((0.0388353, 0, 0.0624), (0, 0, -1, 0)),
    ((-0.0303992, -0.0182778, -0.0542), (0.5, -0.5, -0.5, -0.5)),
    ((-0.11257, -0.028, 0), (HALF, 0, 0, HALF)),
    ((-0.1349, 0.0052, 0), (HALF, 0, 0, -HALF)),
    ((0, -0.0611, 0.0181), (0.0172091, -0.0172091, 0.706897, 0.706897)),
]
SO101_TCP = (-0.0079, -0.000218121, -0.0981274)
# The Panda's modified Denavit-Hartenberg table: a, d and alpha.
PANDA_TABLE = [
    (0, 0.333, 0),
    (0, 0, -90),
    (0, 0.316, 90),
    (0.0825, 0, 90),
    (-0.0825, 0.384, -90),
    (0, 0, 90),
    (0.088, 0, 90),
]


def transform(position=(0, 0, 0), quaternion=(1, 0, 0, 0)):
    matrix = np.eye(4)
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, np.divide(quaternion, np.linalg.norm(quaternion)))
    matrix[:3, :3] = rotation.reshape(3, 3)
    matrix[:3, 3] = position
    return matrix


def turn(axis, angle):
    return transform(quaternion=(math.cos(angle / 2), *(math.sin(angle / 2) * np.eye(3)[axis])))


def makers_so101(angles):
    matrix = np.eye(4)
    for frame, angle in zip(SO101_FRAMES, angles, strict=True):
        matrix = matrix @ transform(*frame) @ turn(2, angle)
    # Our TCP approaches along the maker's -z, and its y is the maker's x.
    return matrix @ transform(SO101_TCP, (0, HALF, HALF, 0))


def makers_panda(angles):
    matrix = np.eye(4)
    for (a, d, alpha), angle in zip(PANDA_TABLE, angles, strict=True):
        matrix = matrix @ turn(0, math.radians(alpha)) @ transform((a, 0, 0)) @ turn(2, angle) @ transform((0, 0, d))
    return matrix @ transform((0, 0, 0.107 + 0.1034)) @ turn(2, -math.pi / 4)


def make(**settings):
    env = gym.make(ENV_ID, distractors=0, **settings).unwrapped
    env.reset(seed=0)
    return env


def hold(env, action, seconds=1.0):
    for _ in range(round(seconds * env.task.fps)):
        observation, *_ = env.step(np.asarray(action, np.float32))
    return observation


def calibration_file(path, spans=(2500, 2300, 2200, 2280, 4095, 1400), motors=MOTORS, **changes):
    content = {
        motor: {"id": 1, "drive_mode": 0, "homing_offset": -9, "range_min": 0, "range_max": span, **changes}
        for motor, span in zip(motors, spans, strict=False)
    }
    path.write_text(json.dumps(content, indent=4))
    return path


@pytest.mark.parametrize(("robot", "makers"), [("so101", makers_so101), ("panda", makers_panda)])
def test_the_kinematics_are_the_makers(robot, makers):
    env = make(robot=robot, dr_scale=None)
    arm = env.task.arm
    angles = np.random.default_rng(0).uniform(arm.chain.low, arm.chain.high, (100, len(arm.chain)))
    for joints, pose in zip(angles, arm.chain.forward_kinematics(angles), strict=True):
        expected = makers(joints)
        env.data.qpos[arm.qpos_indices] = joints
        mujoco.mj_kinematics(env.model, env.data)
        simulated = env.data.site("arm/tip").xpos - env.data.body("mount").xpos
        assert np.linalg.norm(simulated - expected[:3, 3]) < 1e-6
        np.testing.assert_allclose(transform(pose[:3], pose[3:]), expected, atol=2e-6)


def test_five_joints_meet_the_position_and_the_approach_before_the_roll():
    arm = make().task.arm
    rng = np.random.default_rng(1)
    joints = arm.home + rng.uniform(-0.4, 0.2, (50, 5))
    joints[:, 4] = arm.chain.high[4]
    reachable = arm.chain.forward_kinematics(joints)
    # The wrist is at its limit, so it can make only one of these two further rolls.
    for roll in (-0.3, 0.3):
        targets = poses.from_frame(reachable, poses.pose((0, 0, 0), poses.from_yaw(roll)))
        solved = arm.chain.forward_kinematics(arm.chain.inverse_kinematics(joints, targets, 30).joint_positions)
        approaches = [poses.rotate(pose[:, 3:], (0, 0, 1)) for pose in (solved, targets)]
        assert np.linalg.norm(solved[:, :3] - targets[:, :3], axis=1).max() < 5e-4
        assert np.linalg.norm(np.subtract(*approaches), axis=1).max() < 0.01


def test_five_joints_tilt_to_reach_a_place_where_they_cannot_point_down():
    arm = make().task.arm
    target = poses.pose([[0.25, 0.05, 0.2]], SO101.home_orientation)
    solution = arm.chain.inverse_kinematics(arm.home[None], target, 30)
    pose = arm.chain.forward_kinematics(solution.joint_positions)
    assert np.linalg.norm(pose[0, :3] - target[0, :3]) < 1e-3
    assert -0.95 < poses.rotate(pose[0, 3:], (0, 0, 1))[2] < -0.5


@pytest.mark.parametrize(
    ("robot", "robot_type", "prefixes"),
    [("so101", "so_follower", [""]), ("so101-dual", "bi_so_follower", ["left_", "right_"])],
)
def test_an_so101_records_what_lerobot_records(robot, robot_type, prefixes, tmp_path):
    manipkit.collect("pick-place", tmp_path, episodes=1, size=16, workers=1, settings=BRISK | {"robot": robot})
    info = json.loads((tmp_path / "meta/info.json").read_text())
    names = [f"{prefix}{motor}.pos" for prefix in prefixes for motor in MOTORS]
    assert (info["robot_type"], info["fps"]) == (robot_type, 30)
    assert info["features"]["action"]["names"] == info["features"]["observation.state"]["names"] == names
    cameras = {key.rpartition(".")[2] for key in info["features"] if ".images." in key}
    assert cameras == {"front", *(f"{prefix}wrist" for prefix in prefixes)}

    rows = columns(tmp_path / "data")
    lags = [np.abs(rows["action"][:60, :5] - rows["observation.state"][lag : 60 + lag, :5]).mean() for lag in range(9)]
    assert robot != "so101" or 2 <= np.argmin(lags) <= 5  # A real arm trails its actions by about four frames.
    assert manipkit.validate(tmp_path, replay=True)["ok"]


def test_the_default_cameras_have_a_webcams_size():
    streams = make_task(ENV_ID, {}).observer.camera_streams(None)
    assert {tuple(stream.size) for stream in streams.values()} == {(640, 480)}


@pytest.mark.parametrize("units", ["degrees", "normalized"])
@pytest.mark.parametrize("is_calibrated", [False, True])
def test_actions_and_readings_are_in_lerobots_units(units, is_calibrated, tmp_path):
    half_spans = np.array([110, 103, 96, 100, 165])
    gripper_span = 110
    calibration = None
    if is_calibrated:
        calibration = calibration_file(tmp_path / "arm.json")
        half_spans = np.array([2500, 2300, 2200, 2280, 4095]) * 180 / 4095
        gripper_span = 1400 * 360 / 4095
    degrees_per_unit = half_spans / 100 if units == "normalized" else 1

    env = make(joint_units=units, calibration=calibration)
    action = np.array([40, -30, -20, 35, 60, 50])
    readings = hold(env, action)["agent_pos"]
    angles = np.degrees(env.data.qpos[:6])
    np.testing.assert_allclose(angles[:5], action[:5] * degrees_per_unit, atol=5)
    np.testing.assert_allclose(angles[:5], readings[:5] * degrees_per_unit, atol=STEP_DEG * 0.51)
    assert angles[5] == pytest.approx(-10 + gripper_span * readings[5] / 100, abs=STEP_DEG * 0.51)
    assert readings[5] == pytest.approx(50, abs=2)


def test_a_calibration_limits_the_joints_and_is_stored_without_its_file(tmp_path):
    left = calibration_file(tmp_path / "left.json", spans=(1000, 2300, 2200, 2280, 4095, 1400))
    right = calibration_file(tmp_path / "my right.json")
    right.write_bytes(b"\xef\xbb\xbf" + right.read_bytes().replace(b"\n", b"\r\n"))
    settings = {"robot": "so101-dual", "calibration": f"{left}, {right}"}
    space = make(**settings).action_space
    np.testing.assert_allclose(space.high[[0, 6]], np.array([1000, 2500]) * 180 / 4095)

    manipkit.collect("pick-place", tmp_path / "data", episodes=1, size=16, workers=1, settings=BRISK | settings)
    left.unlink()
    right.unlink()
    assert manipkit.validate(tmp_path / "data", replay=True)["ok"]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "data").rglob("*") if path.is_file())
    assert str(tmp_path).encode() not in stored


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"motors": MOTORS[:5]}, {}, "has the motors shoulder_pan.*wrist_roll, and so101 has.*gripper"),
        ({"spans": (0,) * 6}, {}, "shoulder_pan cannot range from 0 to 0"),
        ({"range_min": "low"}, {}, r"shoulder_pan\.range_min"),
        ({"drive_mode": 1}, {}, "drive_mode"),
        ({}, {"robot": "so101-dual"}, "LEFT,RIGHT"),
        ({}, {"robot": "panda"}, "calibration is for robots"),
    ],
)
def test_a_wrong_calibration_is_explained(changes, settings, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        make(calibration=calibration_file(tmp_path / "arm.json", **changes), **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"robot": "so-101"}, "so101"),
        ({"fps": 4}, "from 5 to 100"),
        ({"fps": 101}, "from 5 to 100"),
        ({"fps": 10, "frame_skip": 5}, "from 10 to"),
        ({"robot": "ur5e", "joint_units": "degrees"}, "joint_units is for robots"),
        ({"calibration": "missing.json"}, "missing.json is not a file"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(UsageError, match=message):
        make(**settings)


def test_an_so101_hangs_below_its_targets_and_an_industrial_arm_does_not():
    env = make(dr_scale=None)
    hold(env, [0, 40, -40, 0, 0, 50], seconds=2)
    hold(env, [0, 60, -60, 0, 0, 50], seconds=2)
    sag = env.data.qpos[1] - math.radians(60)
    # At rest, the servo's spring and the friction carry the arm's weight.
    spring = SO101.servo.stiffness * (env.data.qpos[1] - env.data.ctrl[env.task.arm.motors.actuator_ids[1]])
    assert sag > math.radians(3)
    assert abs(spring + env.data.qfrc_bias[1]) <= env.model.dof_frictionloss[1] * 1.05

    env = make(robot="panda", action_mode="joint_position")
    target = [0.3, 0.2, 0, -1.6, 0, 1.8, 0.5]
    np.testing.assert_allclose(hold(env, [*target, 0], seconds=2)["joint_pos"], target, atol=1e-4)


def test_a_servo_has_a_top_speed():
    env = make(dr_scale=None)
    hold(env, [-100, -60, 0, 0, 0, 50])
    speeds = []
    for _ in range(15):
        env.step(np.array([100, -60, 0, 0, 0, 50]))
        speeds.append(env.data.qvel[0])
    assert 4.4 < max(speeds) < 5.3


@pytest.mark.parametrize("fps", [30, 100])
def test_a_command_reaches_the_servo_late_by_the_same_time_at_any_rate(fps):
    env = make(dr_scale=None, fps=fps)
    hold(env, [0, 0, 0, 0, 0, 50])
    hold(env, [20, 0, 0, 0, 0, 50])
    pan = env.task.arm.motors.actuator_ids[0]
    start = env.data.ctrl[pan]
    aims = []
    for _ in range(10):
        env.step(np.array([40, 0, 0, 0, 0, 50]))
        aims.append(env.data.ctrl[pan])
    missing_shares = 1 - (np.array(aims) - start) / (aims[-1] - start)
    assert missing_shares.sum() / fps == pytest.approx(SO101.servo.delay_s, abs=1e-6)


def test_a_command_that_turns_back_first_takes_up_the_backlash():
    env = make(dr_scale=None)
    pan = env.task.arm.motors.actuator_ids[0]
    aims = []
    for command in (-10, 20, 20 - 0.5, 10):
        hold(env, [command, 0, 0, 0, 0, 50], seconds=0.2)
        aims.append(math.degrees(env.data.ctrl[pan]))
    play = SO101.servo.backlash_deg / 2
    np.testing.assert_allclose(aims[1:], [20 - play, 20 - play, 10 + play], atol=STEP_DEG / 2)


def test_readings_are_whole_encoder_steps():
    env = make()
    expert = manipkit.expert_for(env)
    readings = np.array([env.step(expert())[0]["agent_pos"][:5] for _ in range(20)])
    steps = np.diff(readings, axis=0) / STEP_DEG
    assert np.abs(steps).max() > 5
    np.testing.assert_allclose(steps, steps.round(), atol=1e-3)


def test_each_episode_has_its_own_servos():
    env = make()
    drawn = []
    for seed in range(30):
        env.reset(seed=seed)
        state = env.world.state[0]
        model = env.model
        stiffness = model.actuator_gainprm[env.task.arm.motors.actuator_ids[2], 0]
        drawn.append(
            [
                stiffness,
                model.dof_frictionloss[2],
                model.jnt_actfrcrange[2, 1],
                state["servo_delay"],
                state["servo_backlash"][2],
            ]
        )
        assert abs(state["encoder_zero"][2]) > 0
    nominal = np.array([SO101.servo.stiffness, 0.106, 2.9, SO101.servo.delay_s, math.radians(SO101.servo.backlash_deg)])
    shares = (np.array(drawn) / nominal - 1) / [0.2, 0.4, 0.15, 0.4, 0.3]
    assert (np.abs(shares) <= 1).all()
    assert (np.ptp(shares, axis=0) > 1.4).all()


@pytest.mark.parametrize("robot", ["so101", "panda", "ur5e"])
def test_a_gripper_holds_by_friction_and_the_object_does_not_creep(robot):
    task = make_task(ENV_ID, BRISK | {"robot": robot})
    assert not (task.dynamics.workcell.model.eq_type == mujoco.mjtEq.mjEQ_WELD).any()
    for episode in rollout(task, task.expert(), range(4), task.horizon, "solved"):
        states = episode.states
        is_carried = (task.target.bottom(states) > 0.725) & ~inside(states, task.target, task.container)
        in_hand = poses.to_frame(task.arm.tcp_pose(states), task.target.position(states))[is_carried]
        assert len(episode) < task.horizon
        assert len(in_hand) > task.fps
        assert np.linalg.norm(in_hand - in_hand[0], axis=1).max() < 1e-3


@pytest.mark.parametrize("robot", ["so101", "panda", "ur5e"])
def test_the_stated_width_is_the_gap_between_the_pads(robot):
    env = make(robot=robot, dr_scale=None)
    arm = env.task.arm
    model = env.model
    for width in (0.015, 0.03, 0.05):
        for _ in range(env.task.fps):
            env.step(arm.action_towards(env.world.state, arm.tcp_pose(env.world.state), np.array([width]))[0])
        state = env.world.state
        across = poses.rotate(arm.tcp_pose(state)[0, 3:], (0, 1, 0))
        hulls_and_pads = np.array([1, 0, 0, 1, 0, 0], np.uint8)
        gaps = [
            mujoco.mj_ray(model, env.data, arm.grasp_position(state)[0], side * across, hulls_and_pads, True, -1, None)
            for side in (-1, 1)
        ]
        np.testing.assert_allclose(gaps, width / 2, atol=0.003)
        assert arm.gripper.width(state)[0] == pytest.approx(sum(gaps), rel=0.05, abs=0.001)


def test_two_arms_cannot_pass_through_each_other():
    env = make(robot="so101-dual", action_mode="ee_pose", dr_scale=None)
    for _ in range(60):
        env.step(np.array([0.2, -0.15, 0.06, 0, 0, 0, 0, 0.2, 0.15, 0.06, 0, 0, 0, 0]))
    owners = [[env.model.geom(geom).name.partition("/")[0] for geom in pair] for pair in env.data.contact.geom]
    assert {"left_arm", "right_arm"} in map(set, owners)
    assert env.data.contact.dist.min() > -0.003


@pytest.mark.parametrize("robot", ["so101", "panda", "ur5e"])
def test_an_ee_pose_action_is_where_the_tool_goes(robot):
    env = make(robot=robot, action_mode="ee_pose")
    arm = env.task.arm
    position = arm.home_pose[:3] + arm.scale * np.array([0.05, 0.1, 0.0])
    hold(env, [*position, 0, 0, 0.4, 0], seconds=2)
    pose = arm.tcp_pose_in_base(env.world.state)[0]
    expected = turn(2, 0.4) @ transform(quaternion=env.task.robot.home_orientation)
    softness = 100 if robot == "so101" else 1
    np.testing.assert_allclose(pose[:3], position, atol=2e-4 * softness)
    np.testing.assert_allclose(transform(quaternion=pose[3:]), expected, atol=1e-3 * softness)


@pytest.mark.parametrize("mode", ["joint_position", "ee_pose"])
@pytest.mark.parametrize("robot", ["so101", "ur5e"])
def test_until_a_delayed_absolute_action_arrives_the_arm_stays_where_it_is(robot, mode):
    env = make(robot=robot, action_mode=mode, action_delay=5)
    start = env.world.state["joint_target"].copy()
    for _ in range(5):
        env.step(env.action_space.high)
    np.testing.assert_allclose(env.world.state["joint_target"], start, atol=0.02)
    env.step(env.action_space.high)
    assert np.abs(env.world.state["joint_target"] - start).max() > 0.1


def test_a_stiff_arm_moves_to_a_far_target_no_faster_than_its_maker_allows():
    env = make(robot="panda", action_mode="joint_position")
    target = np.append(env.task.arm.home, 0)
    target[0] += 2.5
    positions = [env.step(target)[0]["joint_pos"][0] for _ in range(20)]
    speeds = np.diff(positions) * env.task.fps
    assert 1.9 < np.mean(speeds[8:]) <= 2.176


@pytest.mark.parametrize(("robot", "fps", "steps"), [("so101", None, 1200), ("panda", None, 800), ("so101", 100, 4000)])
def test_an_episode_lasts_as_long_at_any_rate(robot, fps, steps):
    env = gym.make(ENV_ID, robot=robot, fps=fps)
    assert env.spec.max_episode_steps == env.unwrapped.task.horizon == steps
    env.reset(seed=0)
    env.step(env.action_space.sample())
    assert env.unwrapped.data.time == pytest.approx(40 / steps)

    for mode in ("vector_entry_point", "sync"):
        envs = gym.make_vec(ENV_ID, 1, mode, robot=robot, fps=fps)
        assert (envs if mode != "sync" else envs.envs[0]).spec.max_episode_steps == steps
    assert gym.make(ENV_ID, robot=robot, fps=fps, max_episode_steps=1200).spec.max_episode_steps == 1200
    assert gym.make(env.spec).spec.max_episode_steps == steps
    assert gym.spec(ENV_ID).max_episode_steps == 1200


def test_naming_the_defaults_gives_the_same_task():
    named = {"robot": "so101", "fps": 30, "action_mode": "joint_position", "joint_units": "degrees"}
    assert make_task(ENV_ID, named).settings == make_task(ENV_ID, {}).settings


@pytest.mark.parametrize("robot", ROBOTS.values(), ids=ROBOTS)
def test_a_robot_comes_back_from_its_files(robot):
    stored = Robot.from_files(robot.to_files())
    assert replace(stored, cameras=robot.cameras, webcams=robot.webcams) == robot  # JSON turns tuples into lists.
    assert stored.figures() == robot.figures()


def test_a_dataset_keeps_the_servos_that_it_was_recorded_with(tmp_path, monkeypatch):
    arguments = {"size": 16, "workers": 1, "settings": BRISK}
    manipkit.collect("pick-place", tmp_path, episodes=1, **arguments)
    monkeypatch.setattr(PickPlace, "robot", replace(SO101, servo=replace(SO101.servo, encoder_steps=1024)))
    assert manipkit.validate(tmp_path, replay=True)["ok"]
    with pytest.raises(UsageError, match=r"servo\.encoder_steps"):
        manipkit.collect("pick-place", tmp_path, episodes=2, **arguments)


def test_a_world_is_bit_identical_alone_and_in_a_batch():
    task = make_task(ENV_ID, {"distractors": 0})
    batch = rollout(task, task.expert(), [3, 4, 5], 60, "horizon")
    env = make()
    env.reset(seed=4)
    alone = World(task, 1)
    alone.reset_all([4])
    for action in batch[1].actions:
        alone.step(action[None])
        env.step(action)
    assert alone.state["qpos"].tobytes() == env.data.qpos.tobytes() == batch[1].states[-1]["qpos"].tobytes()


@pytest.mark.parametrize(
    "settings",
    [
        {"robot": "so101-dual"},
        {"action_mode": "ee_delta", "fps": 10},
        {"action_mode": "ee_pose", "action_delay": 2},
        {"robot": "panda", "action_mode": "joint_position", "fps": 5},
    ],
    ids=str,
)
def test_the_expert_solves(settings):
    assert manipkit.eval("pick-place", episodes=3, settings=BRISK | settings, workers=1)["success_rate"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("mode", POSITION_MODES)
@pytest.mark.parametrize("robot", ROBOTS)
def test_the_expert_is_reliable_on_every_robot(robot, mode):
    settings = BRISK | {"robot": robot, "action_mode": mode}
    assert manipkit.eval("pick-place", episodes=20, settings=settings, workers=1)["success_rate"] >= 0.95
