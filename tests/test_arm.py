import copy
import math
import pickle
import shutil
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manipkit
from manipkit.envs.tabletop import TabletopEnv
from manipkit.geometry import poses
from tests.helpers import assert_same_content, assert_snapshots_repeat, cli, columns, snapshot

PUCK, LIFT = "manipkit/PushPuck-v0", "manipkit/LiftBottleState-v0"
MODES = ("torque", "joint_target", "ee_delta")
OWN_ARM = {"arm_mjcf": str(Path(__file__).parent / "samples/arm/seven.xml"), "arm_tool_site": "plate"}
ROUGH = {"action_delay": [0, 3], "observation_noise": 1}


def dh_tip(joints, tool=0.12):
    """The maker's table, as 4 x 4 matrices, in the world."""
    a, d = [0, -0.425, -0.3922, 0, 0, 0], [0.1625, 0, 0, 0.1333, 0.0997, 0.0996]
    frame = np.eye(4)
    for theta, length, offset, alpha in zip(joints, a, d, np.radians([90, 0, 0, 90, -90, 0]), strict=True):
        ct, s, ca, sa = math.cos(theta), math.sin(theta), math.cos(alpha), math.sin(alpha)
        frame = frame @ [
            [ct, -s * ca, s * sa, length * ct],
            [s, ct * ca, -ct * sa, length * s],
            [0, sa, ca, offset],
            [0, 0, 0, 1],
        ]
    return frame[:3] @ [0, 0, tool, 1] + [-0.508274, -0.032741, 0.722606], frame[:3, :3]


def run(env, actions, key):
    start = env.reset(seed=0)[0][key]
    return np.array([env.step(action)[0][key] - start for action in actions])


@pytest.fixture(scope="module")
def env():
    return gym.make(PUCK).unwrapped


@pytest.mark.parametrize("settings", [{}, {"frame_skip": 50}, OWN_ARM], ids=["default", "1 ms", "own arm"])
def test_the_action_table(settings):
    env = gym.make(PUCK, action_mode="torque", **settings)
    joints = env.action_space.shape[0]
    assert np.abs(run(env, np.zeros((20, joints)), "joint_pos")).max() < 1e-6

    env = gym.make(PUCK, action_mode="joint_target", **settings)
    turned = run(env, np.outer(np.arange(30) < 5, np.eye(joints)[0]), "joint_pos")[:, 0]
    assert turned[4] >= 0.17
    assert turned.max() <= 0.25 + 1e-9
    assert turned[-1] == pytest.approx(0.25, abs=1e-6)

    gone = run(gym.make(PUCK, **settings), [[1, 0, 0]] * 10, "tool_pos")
    assert 0.08 <= gone[-1, 0] <= 0.1
    assert np.abs(gone[:, 1:]).max() < (2e-3 if settings is OWN_ARM else 1e-3)


def test_a_unit_torque_is_a_fifth_of_the_limit_on_top_of_gravity():
    env = gym.make(PUCK, action_mode="torque").unwrapped
    env.reset(seed=0)
    env.step(np.ones(6))
    assert env.data.qfrc_actuator[:6] - env.data.qfrc_gravcomp[:6] == pytest.approx([30, 30, 30, 5.6, 5.6, 5.6])


def test_the_makers_figures(env):
    links = [env.model.body(env.model.jnt_bodyid[joint]).mass[0] for joint in range(6)]
    assert links == pytest.approx([3.761, 8.058, 2.846, 1.37, 1.3, 0.365])
    assert np.degrees(env.model.jnt_range[:6, 1]) == pytest.approx([360, 360, 180, 360, 360, 360])


@given(st.lists(st.floats(-3.1, 3.1), min_size=6, max_size=6))
def test_mujoco_and_our_kinematics_both_follow_the_dh_table(env, joints):
    env.reset(seed=0)
    env.data.qpos[:6] = joints
    mujoco.mj_kinematics(env.model, env.data)
    tip, axes = dh_tip(joints)
    assert env.data.site("tool/tip").xpos == pytest.approx(tip, abs=1e-9)
    assert env._get_obs()["tool_pos"] == pytest.approx(tip, abs=1e-9)
    assert pytest.approx(axes, abs=1e-9) == poses.rotate(env.world.state["tool_pose"][0, 3:], np.eye(3)).T


def test_inverse_kinematics_finds_poses_that_can_be_reached_and_no_others(env):
    chain, home = env.task.arm.chain, np.tile(env.task.arm.home, (200, 1))
    targets = chain.forward_kinematics(home + np.random.default_rng(0).uniform(-0.4, 0.4, home.shape))
    targets[0, 0] = 2.0
    joints, reached = chain.inverse_kinematics(home, targets, 30)
    assert reached.tolist() == [False] + [True] * 199
    assert np.array([dh_tip(own)[0] for own in joints[1:]]) - env.model.body("mount").pos == pytest.approx(
        targets[1:, :3], abs=1e-6
    )


def test_the_tool_stops_at_the_edge_of_its_reach_and_comes_straight_back():
    gone = run(gym.make(PUCK), [[1, 0, 0]] * 90 + [[-1, 0, 0]] * 10, "tool_pos")
    assert gone[89, 0] - gone[-1, 0] > 0.08
    assert np.abs(gone[:, 1:]).max() < 0.005


def test_a_step_that_is_too_fast_for_a_joint_is_shortened_along_its_line():
    env, action = gym.make("manipkit/OpenCabinet-v0"), [-1, 1, 0, -1, -1, -1, 0]
    gone, turned = (run(env, [action] * 10, key) for key in ("tool_pos", "joint_pos"))
    assert 0.04 < gone[-1, 1] < 0.085
    assert gone[-1] == pytest.approx(gone[-1, 1] * np.array(action[:3]), abs=0.003)
    assert 2 < 20 * np.abs(np.diff(turned, axis=0)).max() < 1.01 * math.pi


def test_a_turn_against_the_table_does_not_wind_up():
    env = gym.make(LIFT)
    env.reset(seed=0)
    for action in [[0, 0, -1, 0, -1, 0, -1]] * 70 + [[0, 0, 1, 0, 0, 0, -1]] * 25:
        env.step(action)
    assert env.unwrapped.data.site("tool/tip").xpos[2] > 0.72 + 0.15


def test_a_wrist_at_its_limit_still_lets_the_tool_move_and_the_expert_unwinds_it():
    envs = gym.make_vec(LIFT, 4, max_episode_steps=1000)
    envs.reset(seed=0)
    state, expert = envs.unwrapped.world.state, manipkit.expert_for(envs)
    for _ in range(150):
        envs.step([[0, 0, 0, 0, 0, way, -1] for way in (1, 1, -1, -1)])
    before = state["tool_pose_base"][:, 2].copy()
    for _ in range(10):
        envs.step([[0, 0, 1, 0, 0, way, -1] for way in (1, 1, -1, -1)])
    assert (np.abs(state["joint_pos"][:, 5]) > 6).any()
    assert (state["tool_pose_base"][:, 2] - before > 0.08).all()
    assert [envs.step(expert())[4]["is_success"] for _ in range(400)][-1].all()


@pytest.mark.parametrize("mode", ["joint_target", "ee_delta"])
def test_an_arm_that_is_moved_by_hand_stays_there(mode):
    env = gym.make(PUCK, action_mode=mode)
    joints = env.reset(seed=0)[0]["joint_pos"] + [1, 0, 0, 0, 0, 0]
    env.unwrapped.data.qpos[0] += 1
    assert env.step(0 * env.action_space.low)[0]["joint_pos"] == pytest.approx(joints, abs=1e-6)


def test_the_torque_expert_allows_for_delay():
    settings = {"action_mode": "torque", "action_delay": [1, 3], "dr_scale": None}
    assert manipkit.eval("push-puck", episodes=6, settings=settings, workers=1)["success_rate"] == 1


def test_noise_is_bounded_and_tool_pos_follows_the_noisy_joints():
    clean, noisy = gym.make(PUCK), gym.make(PUCK, observation_noise=True)
    clean.reset(seed=3), noisy.reset(seed=3)
    pairs = [(clean.step([0, 1, 0])[0], noisy.step([0, 1, 0])[0]) for _ in range(100)]
    for key, bound in {"joint_pos": 0.01, "joint_vel": 0.05, "puck_pos": 0.002, "goal_pos": 0}.items():
        errors = np.array([seen[key] - true[key] for true, seen in pairs])
        assert np.abs(errors).max() <= bound
        assert errors.std() == pytest.approx(bound / math.sqrt(3), rel=0.1)
    assert all(seen["tool_pos"] == pytest.approx(dh_tip(seen["joint_pos"])[0], abs=1e-9) for _, seen in pairs)


def test_a_delayed_action_arrives_that_many_steps_late():
    actions = np.random.default_rng(0).uniform(-1, 1, (12, 3))
    prompt, late = (run(gym.make(PUCK, action_delay=delay), actions, "joint_pos") for delay in (0, 3))
    assert late[3:] == pytest.approx(prompt[:-3], abs=1e-9)
    assert np.abs(late[:3]).max() < 1e-9
    envs = gym.make_vec(PUCK, 40, action_delay=[1, 3])
    envs.reset(seed=0)
    assert set(envs.world.state["delay"]) == {1, 2, 3}


def test_model_and_data_are_live():
    env = gym.make(PUCK)
    goal, own = env.reset(seed=0)[0]["goal_pos"], env.unwrapped
    assert not env.step([0, 0, 0])[2]
    own.data.joint("puck").qpos[:3] = goal
    assert own._get_obs()["puck_pos"] == pytest.approx(goal)
    assert env.step([0, 0, 0])[2:4] == (True, False)
    own.model.opt.gravity[2] = 5
    assert env.step([0, 0, 0])[0]["puck_pos"][2] > goal[2] + 0.004
    assert gym.make(PUCK).unwrapped.model.opt.gravity[2] == -9.81


def test_the_time_limit_has_one_owner():
    def length(env):
        env.reset(seed=0)
        return next(step for step in range(1, 400) if env.step([0, 0, 0])[2:4] == (False, True))

    assert [length(env) for env in (gym.make(PUCK), gym.make(PUCK, max_episode_steps=230))] == [200, 230]
    assert [length(env) for env in (TabletopEnv(PUCK), TabletopEnv(PUCK, max_episode_steps=7))] == [200, 7]


def test_an_unstable_world_ends_as_invalid_and_leaves_the_others_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log.
    envs = gym.make_vec(PUCK, 3)
    before, _ = envs.reset(seed=0)
    envs.world.sim.physics.qvel[1, 6] = 1e12
    seen, _, terminated, truncated, info = envs.step(np.zeros((3, 3)))
    assert (truncated.tolist(), info["invalid"].tolist(), terminated.any()) == ([False, True, False],) * 2 + (False,)
    assert seen["puck_pos"][1].tolist() == before["puck_pos"][1].tolist()
    assert not any(envs.step(np.zeros((3, 3)))[4]["invalid"].any() for _ in range(2))


@pytest.mark.parametrize("mode", MODES)
def test_a_world_is_bit_identical_alone_and_in_any_slot(mode):
    single, envs = gym.make(PUCK, action_mode=mode, **ROUGH), gym.make_vec(PUCK, 9, action_mode=mode, **ROUGH)
    single.reset(seed=5), envs.reset(seed=[5, 1, 2, 3, 5, 4, 6, 7, 5])
    envs.action_space.seed(0)
    expert, start = manipkit.expert_for(single), single.unwrapped._get_obs()["puck_pos"]
    for _ in range(70):
        actions = envs.action_space.sample()
        actions[::4] = expert()
        seen, reward, terminated, *_ = single.step(actions[0])
        batch, rewards, *_ = envs.step(actions)
        assert all((batch[key][::4] == seen[key]).all() for key in seen)
        assert (rewards[::4] == reward).all()
        if terminated:
            break
    assert np.linalg.norm(seen["puck_pos"] - start) > 0.01


@pytest.mark.parametrize("make", [gym.make, lambda *given, **settings: gym.make_vec(*given, 2, **settings)])
def test_restoring_a_snapshot_repeats_the_future(make):
    assert_snapshots_repeat(make(PUCK, **ROUGH))


def test_the_expert_sees_what_was_changed_by_hand():
    (env := gym.make(PUCK)).reset(seed=0)
    before = (expert := manipkit.expert_for(env))()
    env.unwrapped.data.joint("puck").qpos[:2] += 0.15
    assert not np.allclose(expert(), before)


def test_copies_and_pickles_go_on_alike():
    (env := gym.make(PUCK)).reset(seed=0)
    env.step([1, 1, 0])
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env]
    assert len({twin.step([0, 1, 0])[0]["joint_pos"].tobytes() for twin in twins}) == 1


@pytest.mark.slow
def test_async_vector_env_over_spawned_processes():
    spawned = gym.make_vec(f"manipkit:{PUCK}", 16, "async", vector_kwargs={"context": "spawn"})
    native = gym.make_vec(PUCK, 16)
    try:
        spawned.reset(seed=0), native.reset(seed=0)
        actions = np.random.default_rng(0).uniform(-1, 1, (16, 3)).astype("f4")
        assert spawned.step(actions)[0]["tool_pos"].tolist() == native.step(actions)[0]["tool_pos"].tolist()
    finally:
        spawned.close()


@pytest.mark.parametrize("settings", [*({"action_mode": mode} for mode in MODES), ROUGH, OWN_ARM], ids=str)
def test_the_expert_solves(settings):
    result = manipkit.eval("push-puck", episodes=24, settings=settings)
    assert (result["success_rate"], result["invalid_episodes"]) == (1, 0)


def test_a_dataset_holds_what_the_env_showed(tmp_path):
    recorded = manipkit.collect("push-puck", tmp_path, episodes=6, size=32, settings=ROUGH)
    assert (recorded.solved, recorded.findings) == (6, [])
    rows, env = columns(tmp_path / "data/chunk-000/file-000.parquet"), gym.make("manipkit/PushPuck-v1", **ROUGH)
    seen, _ = env.reset(seed=int(columns(tmp_path / "meta/manipkit/episodes-00000.parquet", ["seed"])["seed"][0]))
    for row in np.flatnonzero(rows["episode_index"] == 0):
        assert rows["observation.state"][row] == pytest.approx(
            np.r_[seen["joint_pos"], seen["joint_vel"], seen["tool_pos"]], abs=1e-6
        )
        assert rows["observation.environment_state"][row] == pytest.approx(
            np.r_[seen["puck_pos"], seen["goal_pos"]], abs=1e-6
        )
        seen, reward, terminated, *_ = env.step(rows["action"][row])
        assert (rows["next.reward"][row], rows["next.success"][row]) == (np.float32(reward), terminated)
    assert terminated


def test_a_dataset_carries_a_users_arm(tmp_path):
    own = shutil.copytree(Path(OWN_ARM["arm_mjcf"]).parent, tmp_path / "arm")
    for episodes in 1, 2:
        manipkit.collect(
            "push-puck", tmp_path / "set", episodes=episodes, settings=OWN_ARM | {"arm_mjcf": own / "seven.xml"}
        )
    shutil.rmtree(own)
    assert manipkit.validate(tmp_path / "set", replay=True, strict=True)["ok"]
    manipkit.export(tmp_path / "set", tmp_path / "again")
    assert_same_content(tmp_path / "set", tmp_path / "again")
    assert not any(str(own).encode() in path.read_bytes() for path in (tmp_path / "set").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"action_mode": "velocity"}, "action_mode cannot be 'velocity'.*ee_delta"),
        ({"action_delay": [3, 1]}, "action_delay"),
        ({"arm_mjcf": "none.xml"}, "none.xml is not a file"),
        ({"arm_mjcf": __file__}, "Cannot load the arm"),
        (OWN_ARM | {"arm_tool_site": "plat"}, "Did you mean 'plate'"),
        (OWN_ARM | {"arm_tool_site": None}, "Give arm_tool_site.*elbow_mark, plate"),
        (OWN_ARM | {"arm_joints": ["j1", "knee"]}, "Unknown joint 'knee'"),
        (OWN_ARM | {"arm_joints": "j1, j2"}, "in order: j1, j2, j3"),
        (OWN_ARM | {"arm_tool_site": "elbow_mark"}, "parts of its own beyond elbow_mark: the joint j5"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(manipkit.UsageError, match=message):
        gym.make(PUCK, **settings)


def edited_arm(folder, old, new):
    path = shutil.copytree(Path(OWN_ARM["arm_mjcf"]).parent, folder / "arm") / "seven.xml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return OWN_ARM | {"arm_mjcf": path}


PLATE = '<site name="plate" pos="0 0 0.02"/>'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (PLATE, PLATE + '<body><joint name="jaw"/><geom size="0.005 0.02"/></body>', "gripper .* the joint jaw"),
        (PLATE, PLATE + '<geom name="cup" fromto="0 0 0 0 0 0.1" size="0.01"/>', "gripper .* the geom cup"),
        ('range="-2.9 2.9"', 'range="-0.1 0.1"', "cannot point its tool"),
    ],
)
def test_an_arm_that_cannot_take_the_tool_is_refused(old, new, message, tmp_path):
    with pytest.raises(manipkit.UsageError, match=message):
        gym.make(PUCK, **edited_arm(tmp_path, old, new))


@pytest.mark.parametrize(("attribute", "folder"), [('meshdir="', "arm"), ('file="', "arm/meshes")])
def test_a_carried_arm_names_no_folder_of_this_machine(attribute, folder, tmp_path):
    settings = edited_arm(tmp_path, attribute, f"{attribute}{tmp_path / folder}/")
    manipkit.collect("push-puck", tmp_path / "set", episodes=1, size=16, settings=settings | {"max_episode_steps": 2})
    assert not any(tmp_path.name.encode() in content for content in snapshot(tmp_path / "set").values())


@pytest.mark.parametrize("before_reset", [False, True])
def test_an_edit_to_the_arms_geometry_is_followed(before_reset):
    env = gym.make(PUCK)
    model, data = env.unwrapped.model, env.unwrapped.data
    start = env.reset(seed=0)[0]["tool_pos"]
    model.site("tool/tip").pos[2] += 0.03
    model.site_sameframe[:] = 0
    if before_reset:
        env.reset(seed=0)
    for _ in range(5):
        observation, *_ = env.step(np.zeros(3))
    assert observation["tool_pos"] == pytest.approx(data.site("tool/tip").xpos, abs=1e-9)
    assert observation["tool_pos"] == pytest.approx(start - [0, 0, 0.03], abs=1e-3)


def test_an_action_is_stored_as_the_arm_obeyed_it(tmp_path):
    def overshoot(observations):
        return np.tile([50, -0.5, -3], (len(observations["joint_pos"]), 1))

    manipkit.collect("push-puck", tmp_path, episodes=1, size=16, policy=overshoot, settings={"max_episode_steps": 3})
    assert columns(tmp_path / "data/chunk-000/file-000.parquet")["action"].tolist() == [[1, -0.5, -1]] * 3


@pytest.mark.parametrize("fps", [10, 30])
def test_a_task_is_simulated_at_the_rate_that_it_states(fps, tmp_path):
    env = gym.make(PUCK, fps=fps)
    env.reset(seed=0)
    for _ in range(6):
        env.step(np.zeros(3))
    assert env.unwrapped.data.time == pytest.approx(6 / fps)
    assert manipkit.collect("push-puck", tmp_path, episodes=1, size=16, fps=fps, workers=1).solved == 1
    assert columns(tmp_path / "data/chunk-000/file-000.parquet")["timestamp"][6] == pytest.approx(6 / fps)


def test_a_bad_mjcf_is_explained_without_a_traceback(tmp_path):
    (tmp_path / "bad.xml").write_text('<mujoco><worldbody><body><geom type="cube"/></body></worldbody></mujoco>')
    result = cli("eval", "push-puck", "--set", f"arm_mjcf={tmp_path / 'bad.xml'}")
    assert (result.returncode, "cube" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
