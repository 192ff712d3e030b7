"""The paired tests agree with SciPy, and keep their promises on simulated evaluations."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import manipkit
from manipkit.evaluation.statistics import Pairs, holm_adjusted
from tests.helpers import cli


def evaluation(solved, task="pick-place", first_seed=0, **fields):
    rows = [{"seed": seed, "solved": bool(each)} for seed, each in enumerate(solved, first_seed)]
    return {"policy": "mine", "task": task, "per_episode": rows, **fields}


def draw(rng, episodes, rates):
    """Draw outcomes that agree more than by chance, since some seeds are hard for every policy."""
    is_shared = rng.random(episodes) < 0.5
    ease = rng.random(episodes)
    return [np.where(is_shared, ease, rng.random(episodes)) < rate for rate in rates]


@given(st.integers(0, 3000), st.integers(1, 3000))
def test_the_p_values_are_scipys(only_first, only_second):
    pairs = Pairs(10_000, only_first, only_second)
    tosses = only_first + only_second
    assert pairs.p_value() == pytest.approx(stats.binomtest(only_second, tosses).pvalue, rel=1e-6)
    assert pairs.p_value_of_drop() == pytest.approx(stats.binom.cdf(only_second, tosses, 0.5), rel=1e-6)


def test_holms_adjustment_of_a_worked_example():
    assert holm_adjusted([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize("episodes", [10, 50, 200, 1000])
@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_equal_policies_are_called_different_at_most_once_in_twenty(episodes, rate):
    """The chance is summed over every table of outcomes, so nothing here is sampled."""
    chance = 0.0
    for disagreements in range(episodes + 1):
        weight = stats.binom.pmf(disagreements, episodes, 2 * rate * (1 - rate))
        if weight > 1e-7:
            counts = np.arange(disagreements // 2 + 1)
            is_found = [Pairs(episodes, count, disagreements - count).p_value() < 0.05 for count in counts.tolist()]
            chance += 2 * weight * stats.binom.pmf(counts, disagreements, 0.5)[is_found].sum()
    assert chance <= 0.05
    assert chance > 0.03 or episodes < 200


@pytest.mark.parametrize("rates", [(0.6, 0.7), (0.9, 0.8), (0.3, 0.6)])
def test_the_episodes_that_are_asked_for_find_the_difference_and_the_interval_holds_it(rates):
    rng = np.random.default_rng(0)
    difference = rates[1] - rates[0]
    needed = Pairs.of(*draw(rng, 20_000, rates)).episodes_to_tell(difference)
    trials = [Pairs.of(*(each.tolist() for each in draw(rng, needed, rates))) for _ in range(600)]
    assert 0.75 < np.mean([pairs.p_value() < 0.05 for pairs in trials]) < 0.88
    assert np.mean([low <= difference <= high for low, high in map(Pairs.interval, trials)]) > 0.92


def test_only_shared_seeds_are_compared_and_other_settings_are_named():
    first = evaluation([1] * 20 + [0] * 10, settings={"fps": 30})
    second = evaluation([0] * 20, first_seed=10, settings={"fps": 15})
    result = manipkit.compare(first, second)
    assert (result["episodes"], result["only_a"], result["only_b"], result["unpaired_episodes"]) == (20, 10, 0, 10)
    assert (result["difference"], result["is_different"], result["more_episodes"]) == (-0.5, True, 0)
    assert result["differing_settings"] == ["fps"]


def test_tasks_and_variations_are_compared_each_and_tasks_together():
    def several(solved):
        varied = [{"axis": "lighting", "strength": 3, **evaluation([solved] * 12)}]
        tasks = {"a": evaluation([solved] * 12, variations=varied), "b": evaluation([1] * 12)}
        return {"policy": "mine", "per_task": tasks}

    result = manipkit.compare(several(0), several(1))
    assert (result["episodes"], result["difference"]) == (24, 0.5)
    verdicts = {name: part["is_different"] for name, part in result["parts"].items()}
    assert verdicts == {"a": True, "b": False, "a with lighting at 3": True}


def test_the_command_compares_real_reports(tmp_path):
    for policy in ("expert", "random"):
        manipkit.eval("pusht", policy=policy, episodes=8, report=tmp_path / f"{policy}.json", workers=1)
    result = cli("compare", "random.json", "expert.json", "--report", "both.json", cwd=tmp_path)
    assert (result.returncode, "B is better." in result.stdout) == (0, True)
    assert json.loads((tmp_path / "both.json").read_text())["only_b"] == 8
    assert "would take about" in cli("compare", "expert.json", "expert.json", cwd=tmp_path).stdout
    with pytest.raises(manipkit.UsageError, match="one of the evaluations"):
        manipkit.compare(tmp_path / "random.json", tmp_path / "expert.json", report=tmp_path / "expert.json")
    with pytest.raises(manipkit.UsageError, match="eval --report"):
        manipkit.compare(tmp_path / "both.json", tmp_path / "expert.json")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (evaluation([1], task="pusht"), "same task"),
        (evaluation([1], first_seed=5), "no seed in common"),
        (evaluation([]), "no episodes"),
        ({"ok": True}, "Give a report"),
    ],
)
def test_what_cannot_be_paired_is_refused(other, message):
    with pytest.raises(manipkit.UsageError, match=message):
        manipkit.compare(evaluation([1, 0]), other)
