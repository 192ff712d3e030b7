import json
import math

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import manipkit
from manipkit.geometry import poses
from manipkit.render.spatial.renderer import Renderer
from manipkit.scene import goals
from tests.helpers import columns

STATE, VISUAL = "manipkit/LiftBottleState-v0", "manipkit/LiftBottle-v0"
NOMINAL = np.array([0.656032, -0.138629, 0.265982])
SMALL = {"camera_cfgs": {"width": 48, "height": 32}}
STILL = [0, 0, 0, 0, 0, 0, -1]


def narrowed(section, key):
    """Ranges in which only that one varies."""
    ranges = gym.make(STATE).unwrapped.task.settings.randomisation.model_dump()
    for name, own in ranges.items():
        for each, value in own.items():
            if (name, each) != (section, key) and name != "spot":
                own[each] = (
                    [np.mean(value)] * 2
                    if isinstance(value, tuple)
                    else 0 * np.array(value)
                    if isinstance(value, list)
                    else 0
                )
    return json.loads(json.dumps(ranges, default=np.ndarray.tolist))


def test_goals_lie_in_their_region_and_mujoco_confirms_each_witness():
    env, offsets = gym.make(STATE).unwrapped, []
    for seed, scale in enumerate(np.linspace(0, 1, 256)):
        env.tune(dr_scale=scale)
        _, info = env.reset(seed=seed)
        base = env.data.body("mount")
        offsets.append((info["goal_pos"] - base.xpos) @ base.xmat.reshape(3, 3) - NOMINAL)
        assert (np.abs(offsets[-1]) <= scale * np.array([0.05, 0.05, 0.03]) + 1e-6).all()
        assert np.abs(info["goal_witness"] - env.task.arm.home).max() <= scale * math.radians(5) + 1e-12
        assert (np.abs(info["goal_witness"]) <= env.model.jnt_range[:6, 1]).all()
        env.data.qpos[:6] = info["goal_witness"]
        mujoco.mj_kinematics(env.model, env.data)
        assert np.linalg.norm(env.data.site("tool/tip").xpos - info["goal_pos"]) < 1e-6
    assert (np.ptp(offsets, axis=0) > [0.07, 0.07, 0.04]).all()


def test_the_nominal_pose_points_down_at_the_stated_point():
    env = gym.make(STATE, dr_scale=0).unwrapped
    env.reset(seed=0)
    assert env.data.site("tool/tip").xpos == pytest.approx([0.147758, -0.171370, 0.988588], abs=1e-6)
    assert env.data.site("tool/tip").xmat[8] == pytest.approx(-1)


def test_a_goal_falls_back_to_the_nominal_point_and_is_counted(monkeypatch):
    monkeypatch.setattr(goals, "_HALF_REGION_M", np.full(3, 1e-6))
    observation, info = gym.make(VISUAL, **SMALL).reset(seed=0)
    assert (info["goal_fallback"], observation["goal"]) == (True, pytest.approx(NOMINAL, abs=1e-6))
    result = manipkit.eval("lift-bottle", episodes=2, workers=1, settings={"max_episode_steps": 2})
    assert result["goal_fallback_rate"] == 1


def test_a_goal_depends_on_neither_the_bottle_nor_the_start():
    other = {"arm": {"joints_deg": [1] * 6}, "spot": {"reach_m": [0.55, 0.6]}, "bottle": {"mass_kg": [1, 2]}}
    env, twin = gym.make(STATE).unwrapped, gym.make(STATE, randomisation=other)
    goal = env.reset(seed=4)[1]["goal_pos"]
    assert np.array_equal(twin.reset(seed=4)[1]["goal_pos"], goal)
    env.data.joint("bottle").qpos[0] += 10
    assert np.array_equal(env.step(STILL)[4]["goal_pos"], goal)


def test_goals_last_until_a_reset_and_a_timeout_keeps_the_episodes_metrics():
    envs = gym.make_vec(STATE, 3, max_episode_steps=130, autoreset_mode=AutoresetMode.SAME_STEP, dr_scale=0.3)
    first, expert = envs.reset(seed=0)[1]["goal_pos"], manipkit.expert_for(envs)
    goals = envs.reset(options={"reset_mask": np.array([False, True, False])})[1]["goal_pos"]
    assert (goals == first).all(axis=1).tolist() == [True, False, True]
    for _ in range(129):
        _, _, terminated, truncated, info = envs.step(expert())
        assert np.array_equal(info["goal_pos"], goals)
        assert not (terminated | truncated).any()
    _, _, terminated, truncated, info = envs.step(expert())
    assert (truncated.all(), terminated.any(), (info["goal_pos"] == goals).any()) == (True, False, False)
    assert all(info["final_info"][key].all() for key in ("is_success", "reached", "grasped", "lifted", "lifted_high"))
    assert not info["is_success"].any()


def test_the_state_env_needs_no_renderer_and_expands_no_appearance(monkeypatch):
    monkeypatch.setattr(Renderer, "__init__", lambda *_: pytest.fail("a renderer was built"))
    envs = gym.make_vec(STATE, 2)
    envs.reset(seed=0), envs.step(envs.action_space.sample())
    batch = envs.world.sim.physics.batch
    expanded = [name for name in mujoco.batch.MODEL_FIELDS if batch.expanded(name) is not None]
    assert "body_mass" in expanded
    assert not [name for name in expanded if "rgba" in name or name.startswith(("mat_", "light_", "cam_", "tex_"))]
    assert "look" not in envs.world.state.dtype.names


def test_sizes_and_noise():
    (state, info), (visual, visual_info) = (gym.make(env_id).reset(seed=0) for env_id in (STATE, VISUAL))
    assert (state.shape, info["critic"].shape, visual_info["critic"].shape) == ((37,), (37,), (62,))
    assert {key: value.shape for key, value in visual.items()} == {"proprio": (16,), "goal": (3,), "rgb": (200, 320, 3)}
    assert np.array_equal(state, info["critic"])
    assert np.array_equal(state, visual_info["critic"][:37])

    bounds = {
        STATE: np.repeat([0.01, 0.05, 0.002, 0], [12, 12, 6, 7]),
        VISUAL: np.repeat([0.01, 0.05, 0.002], [6, 6, 4]),
    }
    for env_id, bound in bounds.items():
        (clean, clean_info), (noisy, noisy_info) = (
            gym.make_vec(env_id, 100, observation_noise=on, **SMALL).reset(seed=0) for on in (0, 1)
        )
        errors = np.abs(noisy - clean if env_id == STATE else noisy["proprio"] - clean["proprio"]).max(axis=0)
        assert ((0.9 * bound <= errors) & (errors <= bound + 1e-6)).all()
        assert np.array_equal(noisy_info["critic"], clean_info["critic"])


def pushed_over(env, seed):
    """The joints after the bottle is dropped with a shove, always from one spot."""
    env.reset(seed=seed)
    env.data.joint("bottle").qpos[:3], env.data.joint("bottle").qvel[:3] = (0.1, 0.2, 0.84), (0.3, 0, 0)
    env.data.xfrc_applied[env.model.body("bottle").id, 0] = 0.1
    for _ in range(8):
        env.step(STILL)
    return (
        0.0
        + np.r_[
            env.data.qpos,
            env.data.site("tool/tip").xpos,
            env.data.geom("table_top").xpos,
            env.data.geom("table_top").xmat,
        ]
    )


RANGES = gym.make(STATE).unwrapped.task.settings.randomisation.model_dump()


# The UR5e has no soft servos, so `test_robots.py` tests their ranges on the SO-101.
@pytest.mark.parametrize(
    ("section", "key"), [(name, key) for name, own in RANGES.items() for key in own if name not in ("spot", "servos")]
)
def test_each_range_changes_the_physics_or_the_picture(section, key):
    env = gym.make(VISUAL, randomisation=narrowed(section, key), **SMALL).unwrapped
    physics, pictures = zip(
        *((pushed_over(env, seed).tobytes(), env._get_obs()["rgb"].tobytes()) for seed in range(4)), strict=True
    )
    assert (len(set(physics)) > 1) == (section != "appearance")
    assert section != "appearance" or len(set(pictures)) > 1


def test_scale_zero_changes_nothing():
    envs = gym.make_vec(VISUAL, 4, dr_scale=0, **SMALL)
    envs.reset(seed=0)
    for _ in range(3):
        observation, *_, info = envs.step(np.ones((4, 7)))
    assert all((values == values[0]).all() for values in (*observation.values(), info["critic"]))


@pytest.mark.parametrize("whole_table", [False, True])
def test_bottles_cover_the_table_within_reach_or_all_of_it(whole_table):
    envs = gym.make_vec(STATE, 300, randomisation={"spot": {"whole_table": whole_table}})
    envs.reset(seed=0)
    task, state = envs.task, envs.world.state
    bottles = task.bottle.position(state)
    on_table = poses.to_frame(task.scene.table_pose(state), bottles)
    reach = np.hypot(*(bottles - task.scene.base_pose(state)[:, :3])[:, :2].T)
    assert np.abs(on_table[:, :2]).max(axis=0) == pytest.approx([0.29, 0.39], abs=0.01)
    assert (reach.min() >= 0.35 and reach.max() <= 0.8) != whole_table


def test_a_world_is_bit_identical_alone_and_in_a_batch_with_other_bottles():
    env, envs = gym.make(STATE, dr_scale=0.3), gym.make_vec(STATE, 9, dr_scale=0.3)
    env.reset(seed=0), envs.reset(seed=50)
    env.reset(seed=7), envs.reset(seed=0)
    expert = manipkit.expert_for(envs)
    for _ in range(80):
        actions = expert()
        (one, *_, info), batch = env.step(actions[7]), envs.step(actions)[0]
        assert np.array_equal(one, batch[7])
    assert info["lifted_high"]


def test_the_gripper_has_the_makers_stroke_speed_and_mass():
    env = gym.make(VISUAL, dr_scale=0, **SMALL).unwrapped
    env.reset(seed=0)
    openings = [env.step([0] * 6 + [1])[0]["proprio"][12] for _ in range(25)]
    pads = env.data.geom("tool/left_pad"), env.data.geom("tool/right_pad")
    assert openings[-1] == pytest.approx(np.linalg.norm(pads[0].xpos - pads[1].xpos) - 0.007, abs=1e-4)
    assert (openings[0], openings[-1]) == pytest.approx((0.085, 0), abs=0.006)
    assert 0.12 < -np.diff(openings).min() * 20 <= 0.155
    assert env.model.body("tool/gripper").subtreemass == pytest.approx(0.925)
    assert (env.model.neq, env.model.eq_type.tolist().count(int(mujoco.mjtEq.mjEQ_WELD))) == (3, 0)


def test_the_expert_succeeds_by_friction_alone_and_an_open_gripper_never_does():
    assert manipkit.eval("lift-bottle", episodes=16)["success_rate"] == 1
    slippery = {"randomisation": {"bottle": {"friction": [0.05, 0.05], "mass_kg": [1, 1]}}, "max_episode_steps": 150}
    rates = manipkit.eval("lift-bottle", episodes=4, settings=slippery)["milestone_rates"]
    assert (rates["grasped"], rates["lifted_high"]) == (1, 0)
    envs = gym.make_vec(STATE, 8)
    envs.reset(seed=0)
    expert = manipkit.expert_for(envs)
    for _ in range(150):
        info = envs.step(np.c_[expert()[:, :6], -np.ones(8)])[4]
    assert (info["reached"].all(), info["is_success"].any(), info["invalid"].any()) == (True, False, False)


def test_success_ends_with_the_hold_and_the_expert_grasps_again_after_a_drop():
    env = gym.make(STATE, dr_scale=0.2, max_episode_steps=400)
    env.reset(seed=0)
    expert = manipkit.expert_for(env)
    steps = [env.step(expert()) for _ in range(100)]
    assert steps[-1][4]["is_success"]
    assert steps[-1][1] == pytest.approx(3 / 20, abs=0.002)
    assert not [env.step(STILL) for _ in range(15)][-1][4]["is_success"]
    assert [env.step(expert()) for _ in range(200)][-1][4]["is_success"]


def test_the_curriculum_moves_on_as_success_allows():
    curriculum = manipkit.Curriculum(threshold=0.7, window=10)
    assert curriculum.update([True] * 6 + [False] * 4, [0.05] * 10) == 0.05
    assert curriculum.update([True] * 7, [0.05] * 7) == 0.15
    assert curriculum.update([True] * 20, [0.05] * 20) == 0.15
    assert [curriculum.update([True] * 10, [curriculum.scale] * 10) for _ in range(4)] == [0.35, 0.65, 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[bottel]\nmass_kg = [1, 2]", "'bottel'. Did you mean 'bottle'"),
        ("[bottle]\nmas_kg = [1, 2]", "Did you mean 'bottle.mass_kg'"),
        ("[bottle]\nmass_kg = [2, 1]", r"bottle.mass_kg cannot be \[2, 1\].*low is above"),
        ("[bottle]\nradius_m = [0.02, 0.3]", "bottle.radius_m cannot be.*0.04"),
        ("[table]\nshift_m = -0.1", "table.shift_m cannot be -0.1"),
        ("table = 3", "table must hold keys such as shift_m"),
        ("[table\n", "as TOML.*line 1"),
        ("[spot]\nreach_m = [2, 3]", "no part of the table would lie within it"),
    ],
)
def test_a_wrong_settings_file_is_refused_by_name(text, message, tmp_path):
    (tmp_path / "ranges.toml").write_text(text, "utf-8-sig")
    with pytest.raises(manipkit.UsageError, match=message):
        gym.make(STATE, randomisation=tmp_path / "ranges.toml").reset(seed=0)


def test_a_dataset_has_both_cameras_and_the_goals_and_keeps_its_ranges(tmp_path):
    (ranges := tmp_path / "ranges.toml").write_text("[bottle]\nmass_kg = [0.5, 0.6]")
    recorded = manipkit.collect(
        "lift-bottle", tmp_path / "set", episodes=2, size=64, settings={"randomisation": ranges}
    )
    assert (recorded.solved, recorded.findings) == (2, [])
    ranges.unlink()
    assert manipkit.validate(tmp_path / "set", replay=True)["findings"] == []
    features = json.loads((tmp_path / "set/meta/info.json").read_text())["features"]
    assert [name for name in features if name.startswith("observation")] == [
        f"observation.{name}" for name in ("images.base_camera", "images.hand_camera", "state")
    ]
    rows = columns(tmp_path / "set/data/chunk-000/file-000.parquet")
    assert np.array_equal(rows["goal"], rows["next_goal"])
    assert np.linalg.norm(rows["observation.state"][-1, 13:16] - rows["goal"][-1]) < 0.02
    # LeRobot's policies are given no other vector than the state.
    assert np.array_equal(rows["observation.state"][:, 16:], rows["goal"])
