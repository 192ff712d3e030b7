"""`manipkit compare`: tell whether two evaluations on the same seeds really differ."""

import os
from collections.abc import Mapping
from typing import Any

import pydantic

from manipkit.evaluation.statistics import SIGNIFICANCE, Pairs, holm_adjusted
from manipkit.files.json_files import read_model, write_json
from manipkit.files.paths import output_file, user_path
from manipkit.runtime.errors import UsageError

SMALLEST_DIFFERENCE = 0.05
"""Where two success rates are nearer than this, the count of further episodes is that for finding this difference."""

_FIX = "Give a file that `manipkit eval --report` wrote."

Evaluation = str | os.PathLike[str] | Mapping[str, Any]
"""A report of `manipkit.eval`, or the file that it was written to."""


class _Row(pydantic.BaseModel):
    seed: int
    solved: bool


class _Variation(pydantic.BaseModel):
    axis: str
    strength: int
    per_episode: list[_Row]


class _Report(pydantic.BaseModel):
    """The report of one task, or of several."""

    policy: str
    task: str = ""
    settings: dict[str, Any] = {}
    max_episode_steps: int | None = None
    blank_cameras: bool = False
    mean_tells_success: float = 1
    per_episode: list[_Row] = []
    variations: list[_Variation] = []
    per_task: dict[str, "_Report"] = {}

    @property
    def tasks(self) -> dict[str, "_Report"]:
        return self.per_task or ({self.task: self} if self.per_episode else {})

    @property
    def conditions(self) -> dict[str, Any]:
        return {**self.settings, "max_episode_steps": self.max_episode_steps, "blank_cameras": self.blank_cameras}


_Outcomes = list[tuple[bool, bool]]
"""For each seed that both evaluations played, whether each solved it."""


def compare(a: Evaluation, b: Evaluation, *, report: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Test whether two evaluations differ, on the tasks and the seeds that both played.

    Args:
        a: The first evaluation: the report of `manipkit.eval`, or its JSON file.
        b: The second.
        report: A file to write the result to, as JSON.

    Returns:
        The comparison. `difference` is B's success rate less A's, `is_different` is the verdict, and otherwise
        `more_episodes` says how many more it would take to tell. docs/evaluation.md describes the other keys.

    Raises:
        UsageError: One is not an evaluation's report, or they have no task and seed in common.
    """
    report_path = None if report is None else output_file(report)
    inputs = [user_path(each).resolve() for each in (a, b) if not isinstance(each, Mapping)]
    if report_path is not None and report_path.resolve() in inputs:
        raise UsageError(f"{report_path} is one of the evaluations. Give --report another file.")
    first = _read(a)
    second = _read(b)
    shared = {name: (task, second.tasks[name]) for name, task in first.tasks.items() if name in second.tasks}
    if not shared:
        raise UsageError(
            f"A is of {', '.join(first.tasks)}, and B of {', '.join(second.tasks)}. Evaluate the same task."
        )
    by_task = {name: _outcomes(x.per_episode, y.per_episode) for name, (x, y) in shared.items()}
    by_task = {name: outcomes for name, outcomes in by_task.items() if outcomes}
    if not by_task:
        raise UsageError("A and B have no seed in common. Evaluate both with the same --first-seed.")

    pooled = [outcome for outcomes in by_task.values() for outcome in outcomes]
    played = sum(len(task.per_episode) for each in (first, second) for task in each.tasks.values())
    result = {
        "policy_a": first.policy,
        "policy_b": second.policy,
        "tasks": list(by_task),
        **_test(pooled),
        "unpaired_episodes": played - 2 * len(pooled),
        "differing_settings": sorted({key for x, y in shared.values() for key in _differing(x, y)}),
        "parts": _test_parts((by_task if len(by_task) > 1 else {}) | _outcomes_of_variations(shared)),
    }
    result |= _episodes_needed(pooled, len(by_task)) if not result["is_different"] else {"more_episodes": 0}
    if report_path is not None:
        write_json(report_path, result)
    return result


def _read(evaluation: Evaluation) -> _Report:
    if isinstance(evaluation, Mapping):
        try:
            report = _Report.model_validate(evaluation)
        except pydantic.ValidationError:
            raise UsageError("Give a report of `manipkit.eval`, or the file that it was written to.") from None
    else:
        report = read_model(user_path(evaluation), _Report, _FIX)
    if not report.tasks:
        raise UsageError(f"The evaluation of {report.policy} has no episodes. {_FIX}")
    for name, task in report.tasks.items():
        if not task.mean_tells_success:
            raise UsageError(f"{name} never says whether it was solved, so there are no success rates to compare.")
    return report


def _outcomes(first: list[_Row], second: list[_Row]) -> _Outcomes:
    solved = {row.seed: row.solved for row in first}
    return [(solved.pop(row.seed), row.solved) for row in second if row.seed in solved]


def _outcomes_of_variations(shared: Mapping[str, tuple[_Report, _Report]]) -> dict[str, _Outcomes]:
    parts = {}
    for name, (first, second) in shared.items():
        rows = {(each.axis, each.strength): each.per_episode for each in first.variations}
        for each in second.variations:
            outcomes = _outcomes(rows.get((each.axis, each.strength), []), each.per_episode)
            if outcomes:
                parts[f"{name} with {each.axis} at {each.strength}"] = outcomes
    return parts


def _differing(first: _Report, second: _Report) -> list[str]:
    return [key for key, value in first.conditions.items() if second.conditions.get(key, value) != value]


def _pairs(outcomes: _Outcomes) -> Pairs:
    return Pairs.of(*zip(*outcomes, strict=True))


def _test(outcomes: _Outcomes) -> dict[str, Any]:
    pairs = _pairs(outcomes)
    return {
        "episodes": pairs.total,
        "success_rate_a": sum(solved for solved, _ in outcomes) / pairs.total,
        "success_rate_b": sum(solved for _, solved in outcomes) / pairs.total,
        "only_a": pairs.only_first,
        "only_b": pairs.only_second,
        "difference": pairs.difference,
        "difference_interval": pairs.interval(),
        "p_value": pairs.p_value(),
        "is_different": pairs.p_value() < SIGNIFICANCE,
    }


def _test_parts(parts: Mapping[str, _Outcomes]) -> dict[str, dict[str, Any]]:
    """Test each task and each variation. Together they have one 5% chance of a false finding."""
    tests = {name: _test(outcomes) for name, outcomes in parts.items()}
    p_values = holm_adjusted([test["p_value"] for test in tests.values()])
    for test, p_value in zip(tests.values(), p_values, strict=True):
        test |= {"p_value": p_value, "is_different": p_value < SIGNIFICANCE}
    return tests


def _episodes_needed(outcomes: _Outcomes, task_count: int) -> dict[str, Any]:
    """Count the further episodes of each task that would show the difference seen so far, or a small one."""
    pairs = _pairs(outcomes)
    difference = max(abs(pairs.difference), SMALLEST_DIFFERENCE)
    missing = max(pairs.episodes_to_tell(difference) - pairs.total, 0)
    return {"more_episodes": -(-missing // task_count), "difference_to_find": difference}
