import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import manipkit

PUSHT, GOAL = "manipkit/PushT-v0", "manipkit/PushTGoal-v0"
OBS_TYPES = ["state", "environment_state_agent_pos", "pixels", "pixels_agent_pos"]
VARIANTS = [
    *[(PUSHT, {"obs_type": each}) for each in OBS_TYPES],
    (PUSHT, {"goal_pose": "random", "contact_friction": 0.5}),
    (PUSHT, {"goal_pose": "random", "obs_type": "environment_state_agent_pos"}),
    (GOAL, {}),
    (GOAL, {"goal_pose": "random"}),
]
ON_GOAL = [100, 100, 256, 256, np.pi / 4]


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize(("env_id", "settings"), VARIANTS)
def test_gymnasiums_checker_passes(env_id, settings):
    env = gym.make(env_id, **settings)
    env.reset(seed=0)  # The checker's first reset has no seed, and keypoints can start outside their space.
    env.action_space.seed(0)
    check_env(env.unwrapped)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(("env_id", "settings"), VARIANTS)
def test_the_vector_env_equals_gymnasiums_loop_over_single_ones(env_id, settings, mode):
    settings = settings | {"max_episode_steps": 5, "success_threshold": 0.1}
    native = gym.make_vec(env_id, 12, autoreset_mode=mode, **settings)
    looped = gym.make_vec(env_id, 12, "sync", {"autoreset_mode": mode}, **settings)
    assert (native.observation_space, native.action_space) == (looped.observation_space, looped.action_space)
    native.action_space.seed(0)
    assert_alike(native.reset(seed=7), looped.reset(seed=7))
    for _ in range(14):
        actions = native.action_space.sample()
        result = looped.step(actions)
        assert_alike(native.step(actions), result)
        if mode == AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            assert_alike(*(env.reset(options={"reset_mask": ended}) for env in (native, looped)))


def assert_alike(mine, theirs):
    assert data_equivalence(mine[:-1], theirs[:-1], exact=True)
    assert_infos_alike(mine[-1], theirs[-1])


def assert_infos_alike(mine, theirs):
    for key in (key for key in mine | theirs if not key.startswith("_")):
        mask = mine[f"_{key}"]
        assert np.array_equal(mask, theirs.get(f"_{key}", np.zeros_like(mask))), key
        if key == "final_info":
            assert_infos_alike(mine[key], theirs[key])
        elif mask.any():
            assert data_equivalence(list(mine[key][mask]), list(theirs[key][mask]), exact=True), key


def test_a_seed_gives_the_start_that_gym_pusht_draws():
    env, rng = gym.make(PUSHT), np.random.default_rng(3)
    for seed in (3, None):
        x, y, block_x, block_y = rng.integers([50, 50, 100, 100], [450, 450, 400, 400])
        angle = rng.uniform(-np.pi, np.pi)
        shifted = block_x + 45 * np.sin(angle), block_y + 45 - 45 * np.cos(angle)
        np.testing.assert_allclose(env.reset(seed=seed)[0], [x, y, *shifted, angle % (2 * np.pi)])


def test_reset_to_state_gives_back_exactly_that_state():
    states = np.random.default_rng(0).uniform(0, [512, 512, 512, 512, 6.28], (50, 5))
    assert all(np.array_equal(gym.make(PUSHT).reset(options={"reset_to_state": s})[0], s) for s in states)
    assert np.array_equal(gym.make_vec(PUSHT, 50).reset(options={"reset_to_state": states})[0], states)


def test_a_random_goal_is_observed_and_leaves_the_start_alone():
    fixed, env = gym.make(PUSHT), gym.make(PUSHT, goal_pose="random")
    (first, info), (second, _) = env.reset(seed=1), env.reset(seed=2)
    assert np.array_equal(first, [*fixed.reset(seed=1)[0], *info["goal_pose"]])
    assert not np.allclose(first[5:], second[5:])


def test_covering_the_goal_terminates_with_full_reward():
    env = gym.make(PUSHT)
    assert env.reset(options={"reset_to_state": ON_GOAL})[1]["is_success"] is False
    _, reward, terminated, truncated, info = env.step([100, 100])
    assert (reward, terminated, truncated, info["is_success"]) == (1.0, True, False, True)


@pytest.mark.parametrize(("keywords", "limit"), [({}, 300), ({"max_episode_steps": 450}, 450)])
def test_the_time_limit_truncates(keywords, limit):
    single, vector = gym.make(PUSHT, **keywords), gym.make_vec(PUSHT, 1, **keywords)
    for env, action in ((single, [0, 0]), (vector, [[0, 0]])):
        env.reset(seed=0)
        flags = np.array([env.step(action)[2:4] for _ in range(limit)]).reshape(limit, 2)
        assert np.argwhere(flags).tolist() == [[limit - 1, 1]]


def test_the_goal_flavour_is_the_same_world_with_relative_actions():
    absolute, relative = gym.make(PUSHT), gym.make(GOAL)
    seen, (_, info) = absolute.reset(seed=4)[0], relative.reset(seed=4)
    parked = 256 + 25 * np.sqrt(0.5) * np.array([1, -1])
    np.testing.assert_allclose(info["goal_state"], [*parked, 256, 256, np.pi / 4, 0, 0])
    for action in np.random.default_rng(0).uniform(-1, 1, (40, 2)):
        seen, *_, plain = absolute.step(seen[:2] + 100 * action)
        observation, reward, *_ = relative.step(action)
        assert np.array_equal(observation["state"], [*seen, *plain["vel_agent"]])
        assert np.array_equal(observation["proprio"], [*seen[:2], *plain["vel_agent"]])
        assert reward == pytest.approx(-np.linalg.norm(observation["state"] - info["goal_state"]))


@pytest.mark.parametrize(
    ("offset", "reached"),
    [
        ([19, 0, 0, 0, 0], True),
        ([15, 0, 0, 15, 0], False),
        ([0, 0, 0, 0, -0.34], True),
        ([0, 0, 0, 0, 0.36], False),
    ],
)
def test_the_goal_flavour_terminates_near_a_given_goal(offset, reached):
    env, goal = gym.make(GOAL), np.array([60, 60, 300, 200, 0.1])
    env.reset(options={"reset_to_state": goal + offset, "goal_state": goal})
    assert env.step([0, 0])[2] is reached


def test_the_goal_picture_is_what_reaching_the_goal_looks_like():
    env, goal = gym.make(GOAL), [60, 60, 300, 200, 0.1]
    _, info = env.reset(options={"state": goal, "goal_state": goal})
    assert info["goal"].shape == (224, 224, 3)
    assert np.array_equal(info["goal"], env.render())


def test_render_marks_the_last_target_until_a_reset():
    env = gym.make(PUSHT, visualization_width=512, visualization_height=256)
    env.reset(seed=0)
    env.step([400, 100])
    assert env.render()[50, 400].tolist() == [255, 0, 0]
    env.reset(seed=0)
    assert not (env.render() == (255, 0, 0)).all(axis=2).any()


@pytest.mark.parametrize(
    ("action", "named"),
    [
        ([np.nan, 1], "NaN"),
        ([np.inf, 1], "infinite"),
        ([1, 2, 3], "shape"),
        (5, "shape"),
        ("up", "numbers"),
        (None, "shape"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(action, named):
    for env, wrap in ((gym.make(PUSHT).unwrapped, lambda a: a), (gym.make_vec(PUSHT, 2), lambda a: [a, a])):
        env.reset(seed=0)
        before = env.world.state.tobytes()
        with pytest.raises(ValueError, match=named):
            env.step(wrap(action))
        assert env.world.state.tobytes() == before


@pytest.mark.parametrize(
    "settings",
    [
        {"obs_type": "rgb"},
        {"contact_friction": -1},
        {"contact_friction": float("nan")},
        {"contact_friction": True},
        {"contact_fiction": 1},
        {"goal_pose": [1, 2]},
        {"observation_width": 0},
        {"success_threshold": 95},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(manipkit.UsageError, match=next(iter(settings))):
        gym.make(PUSHT, **settings)


def test_bad_resets_are_named():
    env = gym.make_vec(PUSHT, 3)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(np.zeros((3, 2)))
    for keywords, named in (
        ({"seed": [1, 2]}, "3 worlds"),
        ({"options": {"reset_mask": np.array([0, 1, 2])}}, "reset_mask"),
        ({"options": {"reset_to_state": [1, 2, 3, 4, np.nan]}}, "reset_to_state"),
    ):
        with pytest.raises(ValueError, match=named):
            env.reset(**keywords)
    with pytest.warns(UserWarning, match="Did you mean 'reset_to_state'"):
        env.reset(options={"reset_state": ON_GOAL})


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_of_an_env_carries_on_by_itself(clone):
    env = gym.make(PUSHT, obs_type="pixels")
    env.reset(seed=0)
    twin = clone(env)
    assert np.array_equal([twin.step([250, 250])[0] for _ in range(9)], [env.step([250, 250])[0] for _ in range(9)])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_envs_work_after_the_threads_have_run():
    native = gym.make_vec(PUSHT, 80, obs_type="pixels")
    expected = native.reset(seed=0)[0][:2]
    forked = gym.make_vec(PUSHT, 2, "async", obs_type="pixels")
    assert np.array_equal(forked.reset(seed=0)[0], expected)
    forked.close()


def test_importing_and_asking_for_help_load_nothing_heavy():
    code = "import manipkit.cli, sys; manipkit.list(); print(*{name.split('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "gymnasium" in loaded
    assert not loaded & {"numba", "pyarrow", "av", "torch", "mujoco", "pandas"}
