"""Unusual envs for `review`, and unusual datasets for `report`."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium.envs.registration import EnvSpec

import manipkit
from manipkit.datasets.manifest import archive_path
from manipkit.reports.summary import summarize_dataset
from manipkit.runtime.progress import no_progress
from manipkit.storage import archive
from manipkit.validation import TIMESTAMP_TOLERANCE_S, edits
from manipkit.validation.inspection import InspectionOptions

EPISODE_STEPS = 5
STEP_RESULT_NAMES = ["reward", "terminated", "truncated"]


class Noise(gym.Env):
    """A sound env, which observes one random number under a key of the test's choice."""

    def __init__(self, key="value"):
        self.key = key
        self.observation_space = gym.spaces.Dict({key: gym.spaces.Box(0, 1, (1,), np.float64)})
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return {self.key: self.np_random.random(1)}, {}

    def step(self, action):
        self.steps += 1
        return {self.key: self.np_random.random(1)}, 0.0, False, self.steps >= EPISODE_STEPS, {}


class UnseededSteps(Noise):
    def step(self, action):
        _, *results = super().step(action)
        return {self.key: np.random.default_rng().random(1)}, *results


class NanInLaterEpisodes(Noise):
    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        if seed is None:
            observation[self.key][0] = np.nan
        return observation, info


class CoupledWorlds(gym.vector.SyncVectorEnv):
    """Every world observes the mean action of the whole batch."""

    def __init__(self, num_envs, key):
        super().__init__([lambda: Noise(key)] * num_envs)
        self.key = key

    def step(self, actions):
        _, *results = super().step(actions)
        return {self.key: np.full((self.num_envs, 1), np.mean(actions))}, *results


def messages(result, code):
    return [finding["message"] for finding in result["findings"] if finding["code"] == code]


@pytest.mark.parametrize("key", STEP_RESULT_NAMES)
def test_an_observation_key_named_like_a_step_result_is_replayed(key):
    assert manipkit.review(Noise, settings={"key": key})["checks"]["replay"] == "passed"

    (message,) = messages(manipkit.review(UnseededSteps, settings={"key": key}), "replay-differs")
    assert f"in {key} at step 1" in message


@pytest.mark.parametrize("key", [*STEP_RESULT_NAMES, "final_obs"])
def test_an_observation_key_named_like_a_step_result_is_compared_between_worlds(key, monkeypatch):
    spec = EnvSpec("CoupledWorlds-v0", entry_point=Noise, vector_entry_point=CoupledWorlds, kwargs={"key": key})
    monkeypatch.setitem(gym.registry, spec.id, spec)

    (message,) = messages(manipkit.review(spec.id), "vector-neighbours")
    assert f"in {key} at step" in message


def test_the_observation_of_a_reset_within_a_rollout_is_checked():
    assert manipkit.review(Noise)["checks"]["api"] == "passed"

    (message,) = messages(manipkit.review(NanInLaterEpisodes), "api-not-finite")
    assert f"at the reset after {EPISODE_STEPS} steps of random actions" in message


def test_stored_episodes_that_fail_partway_leave_nothing_in_the_summary(dataset, monkeypatch):
    options = InspectionOptions.from_arguments(None, TIMESTAMP_TOLERANCE_S, 1, no_progress)
    intact = summarize_dataset(dataset, options)
    assert intact.phase_counts
    assert "coverage" in intact.curves

    stored_episodes = archive.stored_episodes

    def fail_after_one_episode(root, manifest):
        yield next(stored_episodes(root, manifest))
        raise manipkit.UsageError("The disk failed.")

    # The search for edits reads the same episodes first, and would fail before the summary had read any.
    monkeypatch.setattr(edits, "find_first_edit", lambda root: None)
    monkeypatch.setattr(archive, "stored_episodes", fail_after_one_episode)
    summary = summarize_dataset(dataset, options)

    assert summary.why_no_outcomes == "its stored episodes cannot be used: The disk failed"
    assert summary.outcomes == []
    assert summary.phase_counts == {}
    assert list(summary.curves) == ["reward"]


@pytest.fixture(scope="module")
def puck_dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("puck") / "dataset"
    manipkit.collect("push-puck", root, episodes=3, size=32, workers=1)
    return root


def compared_measures(dataset, reference, tmp_path):
    result = manipkit.report(dataset, tmp_path / "page.html", against=reference, workers=1)
    assert result["verdict"] == "too few to tell"
    return [comparison["measure"] for comparison in result["comparisons"]]


def test_an_arm_dataset_is_compared_with_an_evaluation(puck_dataset, tmp_path):
    manipkit.eval("push-puck", episodes=3, workers=1, report=tmp_path / "eval.json")
    assert "final_distance" in compared_measures(puck_dataset, tmp_path / "eval.json", tmp_path)


@pytest.mark.parametrize("episodes_with_bouts", [3, 2], ids=["whole", "extended later"])
def test_an_arm_dataset_whose_outcomes_have_bouts_is_compared_both_ways(puck_dataset, episodes_with_bouts, tmp_path):
    """Stored datasets may have Push-T's `bouts` and `releases` in the outcomes of any task."""
    with_bouts = shutil.copytree(puck_dataset, tmp_path / "with-bouts")
    path = with_bouts / archive_path(0)
    table = pq.read_table(path)
    outcomes = [json.loads(text) for text in table["outcome"].to_pylist()]
    for outcome in outcomes[:episodes_with_bouts]:
        outcome.update(bouts=0, releases=[])
    column = pa.array([json.dumps(outcome) for outcome in outcomes])
    pq.write_table(table.set_column(table.column_names.index("outcome"), "outcome", column), path)

    expected = [key for key in outcomes[0] if key not in ("seed", "length", "bouts", "releases")]
    assert compared_measures(with_bouts, puck_dataset, tmp_path) == expected
    assert compared_measures(puck_dataset, with_bouts, tmp_path) == expected
