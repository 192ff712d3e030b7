import cv2
import gymnasium as gym
import numpy as np
import pytest

import manipkit
from benchmarks import agreement
from benchmarks.expert import open_loop_coverage
from benchmarks.learning import successes_in_gym_pusht
from benchmarks.peers import THEIRS, make_pair
from tests.helpers import columns


def test_the_same_seeds_give_the_same_starts():
    assert agreement.start_error(range(1000)) == 0


@pytest.mark.parametrize("settings", [{"friction": 0}, {"friction": 0.5}, {"friction": 0, "block_cog": (5, 30)}])
def test_200_steps_agree_away_from_the_walls(settings):
    errors = agreement.open_errors(agreement.compare_runs(range(40), herd=True, **settings))
    assert len(errors) >= 30
    assert errors.max() < 1e-6


@pytest.mark.parametrize("settings", [{"friction": 0}, {"friction": 0.5}, {"friction": 0, "damping": 0.3}])
def test_runs_agree_after_meeting_a_wall(settings):
    errors = agreement.wall_errors(agreement.compare_runs(range(60), herd=False, **settings))
    assert len(errors) >= 50
    assert (errors < 1e-3).mean() >= 0.95


@pytest.mark.parametrize(("width", "height", "least"), [(512, 512, 0.997), (96, 96, 0.99), (160, 120, 0.99)])
def test_every_image_agrees(width, height, least):
    shares = agreement.pixel_agreement(range(10), width, height)
    assert shares.min() >= least
    assert np.median(shares) == 1


@pytest.mark.parametrize("obs_type", ["state", "environment_state_agent_pos", "pixels", "pixels_agent_pos"])
def test_it_is_a_drop_in_replacement(obs_type):
    ours, theirs = make_pair(obs_type=obs_type)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert (ours.spec.max_episode_steps, ours.render_mode) == (
        theirs.spec.max_episode_steps,
        theirs.render_mode,
    )
    expert = manipkit.PushTExpert()
    for seed in (5, None):
        assert_alike(ours.reset(seed=seed), result := theirs.reset(seed=seed))
        expert.reset()
        for _ in range(200):
            action = expert.act(result[-1])
            assert_alike(ours.step(action), result := theirs.step(action))
            if result[2]:
                break
        assert result[-1]["is_success"]
        assert (ours.render() == theirs.render()).all(axis=2).mean() > 0.999


def assert_alike(mine, theirs):
    if isinstance(theirs, dict):
        assert mine.keys() == theirs.keys()
        mine, theirs = tuple(mine[key] for key in theirs), tuple(theirs.values())
    if isinstance(theirs, tuple):
        for pair in zip(mine, theirs, strict=True):
            assert_alike(*pair)
    elif np.ndim(theirs) == 3:
        assert (mine == theirs).all(axis=2).mean() > 0.99
    else:
        np.testing.assert_allclose(mine, theirs, atol=1e-7, strict=True)


def test_the_goal_flavours_images_are_opencvs_area_average():
    ours = gym.make("manipkit/PushTGoal-v0")
    theirs = gym.make(THEIRS, obs_type="pixels", observation_width=512, observation_height=512)
    shares = []
    for seed in range(20):
        ours.reset(seed=seed)
        expected = cv2.resize(theirs.reset(seed=seed)[0], (224, 224), interpolation=cv2.INTER_AREA)
        shares.append((ours.render() == expected).all(axis=2).mean())
    assert np.median(shares) == 1


def test_recorded_actions_solve_gym_pusht_open_loop(recorded):
    assert (open_loop_coverage(recorded) >= 0.95).mean() >= 0.99


@pytest.mark.parametrize("obs_type", ["state", "environment_state_agent_pos"])
def test_the_reviewer_raises_no_false_alarm_on_the_peer(obs_type):
    result = manipkit.review("gym_pusht/PushT-v0", settings={"obs_type": obs_type})
    assert result["checked"] == ["api", "copies", "time-limit", "replay", "clean-reset"]
    assert {finding["code"] for finding in result["findings"]} <= {"api-out-of-space"}


def test_the_shipped_clone_succeeds_in_gym_pusht():
    assert successes_in_gym_pusht(manipkit.load_policy("bc"), range(30)).mean() >= 0.8


def chase(observations):
    return np.clip(observations["agent_pos"] + 0.3 * (256 - observations["agent_pos"]), 0, 512)


def test_gym_pusht_itself_is_recorded_as_our_twin_of_it_is(tmp_path):
    options = {
        "policy": chase,
        "episodes": 3,
        "seed": "same",
        "settings": {"obs_type": "pixels_agent_pos", "max_episode_steps": 30},
    }
    manipkit.collect(THEIRS, tmp_path / "theirs", **options)
    manipkit.collect("pusht", tmp_path / "ours", **options)
    theirs, ours = (columns(tmp_path / side / "data/chunk-000/file-000.parquet") for side in ("theirs", "ours"))
    assert list(theirs) == list(ours)
    for name in ours:
        np.testing.assert_allclose(theirs[name], ours[name], atol=1e-4)
    assert [path.name for path in (tmp_path / "theirs/videos").iterdir()] == ["observation.image"]
    assert manipkit.validate(tmp_path / "theirs", replay=True)["ok"]
