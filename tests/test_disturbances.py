"""Pushes take the arm off its path, and the data holds what the expert commanded."""

import gymnasium as gym
import numpy as np
import pytest

import manipkit
from manipkit.datasets.manifest import read_manifest
from tests.helpers import BRISK, columns


def joints_while_holding_still(seed, **settings):
    """Command the starting pose for four seconds, and give the (steps, joints) readings in degrees."""
    env = gym.make("manipkit/PickPlace-v0", obs_mode="features", cameras=[], **BRISK, **settings)
    start = env.reset(seed=seed)[0]["observation.state"]
    return np.array([env.step(start)[0]["observation.state"] - start for _ in range(120)])


def test_a_push_moves_the_arm_but_not_the_gripper_and_follows_from_the_seed():
    calm = joints_while_holding_still(0)
    pushed = joints_while_holding_still(0, disturbance=1)
    offsets = np.abs(pushed - calm)
    assert offsets[:, :5].max() > 0.5
    assert offsets[:, 5].max() < 0.1
    assert np.abs(joints_while_holding_still(0, disturbance=3) - calm).max() > 2 * offsets.max()
    np.testing.assert_array_equal(pushed, joints_while_holding_still(0, disturbance=1))
    assert np.abs(pushed - joints_while_holding_still(1, disturbance=1)).max() > 0.5


@pytest.mark.parametrize(("task", "settings"), [("pick-object", {"distractors": 0}), ("lift-bottle", {})])
def test_disturbed_demonstrations_are_solved_and_prove(task, settings, tmp_path):
    states = []
    for disturbance in (0, 1):
        root = tmp_path / str(disturbance)
        manipkit.collect(task, root, episodes=2, size=16, settings=settings | {"disturbance": disturbance}, workers=1)
        states.append(columns(root / "data/chunk-000/file-000.parquet")["observation.state"][:80])
    assert np.abs(np.subtract(*states)).max() > 0.01
    assert columns(root / "meta/episodes/chunk-000/file-000.parquet", ["solved"])["solved"].all()
    report = manipkit.validate(root, replay=True, strict=True)
    assert report["ok"], report["findings"]


def test_the_lifts_expert_is_recorded_with_pushes_unless_the_dataset_began_without(tmp_path):
    def strength(folder, task="lift-bottle", episodes=1, policy="expert", **settings):
        settings |= {"max_episode_steps": 2, "cameras": [], "obs_mode": "state"}
        manipkit.collect(task, tmp_path / folder, episodes=episodes, policy=policy, settings=settings, workers=1)
        return read_manifest(tmp_path / folder).recipe.tasks[0].settings["disturbance"]

    assert [strength("default"), strength("default", episodes=2)] == [1, 1]
    assert [strength("calm", disturbance=0), strength("calm", episodes=2)] == [0, 0]
    assert [strength("random", policy="random"), strength("suite", "pick-place")] == [0, 0]
    assert manipkit.eval("lift-bottle", episodes=1, settings={"max_episode_steps": 1})["settings"]["disturbance"] == 0
