"""Every robot, in every action mode, is an env that the reviewer and Gymnasium accept, and that stays stable."""

import warnings
from typing import get_args

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import manipkit
from manipkit.control.parameters import ActionModeName
from manipkit.robots.catalog import ROBOTS

ENV_ID = "manipkit/PickPlace-v0"
# Gymnasium advises unit actions and finite bounds. Ours are in the real robot's units, and an object can be anywhere.
GYMNASIUMS_ADVICE = "symmetric and normalized space|A Box observation space m..imum value is -?infinity"


def pairs(*quick):
    """Every robot with every action mode. Only the pairs that are given run with the quick tests."""
    every_pair = [(robot, mode) for robot in ROBOTS for mode in get_args(ActionModeName)]
    return [pytest.param(*pair, marks=() if pair in quick else pytest.mark.slow) for pair in every_pair]


@pytest.mark.parametrize(("robot", "mode"), pairs(("panda", "ee_pose")))
def test_the_reviewer_finds_nothing(robot, mode):
    report = manipkit.review("pick-place", settings={"distractors": 0, "robot": robot, "action_mode": mode})
    assert report["findings"] == []
    assert set(report["checks"].values()) == {"passed"}


@pytest.mark.parametrize(("robot", "mode"), pairs(("so101-dual", "joint_position"), ("panda", "ee_pose")))
def test_gymnasiums_checker_passes(robot, mode):
    env = gym.make(ENV_ID, robot=robot, action_mode=mode, render_mode=None)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", f".*({GYMNASIUMS_ADVICE})")
        check_env(env.unwrapped, skip_render_check=True)


@pytest.mark.parametrize(
    "fps", [5, pytest.param(30, marks=pytest.mark.slow), pytest.param(100, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(("robot", "mode"), pairs(("so101", "torque")))
def test_random_actions_never_make_a_robot_unstable(robot, mode, fps):
    envs = gym.make_vec(ENV_ID, 4, robot=robot, action_mode=mode, fps=fps)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    held = envs.action_space.sample()
    for step in range(5 * fps):
        # Fresh actions average out, so two worlds hold each of theirs for a second, which drives them into the table.
        actions = envs.action_space.sample()
        if step % fps == 0:
            held = actions.copy()
        actions[:2] = held[:2]
        observation, *_, info = envs.step(actions)
        assert not info["invalid"].any()
        assert all(np.isfinite(values).all() for values in observation.values())
