"""Reads the reference that a sample is compared with: an evaluation's report, or another dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import pydantic

from manipkit.datasets.hub import dataset_name
from manipkit.files.json_files import read_model
from manipkit.files.local_paths import without_local_paths
from manipkit.reports.measures import outcome_measures
from manipkit.reports.summary import DatasetSummary, summarize_dataset
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.storage.settings import differing_settings
from manipkit.validation.codes import REPAIR
from manipkit.validation.inspection import InspectionOptions
from manipkit.world.observer import Arrays


class _Outcome(pydantic.BaseModel, extra="allow"):
    """One row of an evaluation's `per_episode`. Its other keys depend on the task."""

    __pydantic_extra__: dict[str, float | None]

    solved: bool
    releases: list[str] = []
    """Why each of the Push-T expert's pushes ended. Other tasks have none."""


class _Evaluation(pydantic.BaseModel):
    """The parts of the report of `manipkit eval` that a comparison needs."""

    task: str
    settings: dict[str, Any]
    max_episode_steps: int
    policy: str
    per_episode: list[_Outcome] = pydantic.Field(min_length=1)

    @pydantic.model_validator(mode="after")
    def _check_outcomes_have_same_keys(self) -> Self:
        key_sets = {frozenset(outcome.model_fields_set) for outcome in self.per_episode}
        if len(key_sets) > 1:
            raise ValueError("its episodes do not all have the same keys")
        return self


class _Evaluations(pydantic.BaseModel):
    """The report of `manipkit eval` on several tasks. That on one task has no `per_task`."""

    per_task: dict[str, _Evaluation] = {}


class _TaskOutcomes(NamedTuple):
    """The episodes of one task on one side of a comparison."""

    settings: dict[str, Any]
    """The task's settings, with the policy and the time limit, which also decide how an episode goes."""
    outcomes: list[dict[str, Any]]


@dataclass(frozen=True)
class PairedMeasures:
    """The measures of a sample and of its reference, under the same names."""

    reference_name: str
    sample: Arrays
    """The (episodes,) values of each measure of the sample."""
    reference: Arrays
    """The (episodes,) values of each measure of the reference."""
    differences: list[str]
    """The ways in which the two set-ups differ, each worded to follow "The set-ups differ in"."""


def read_reference_dataset(path: Path, options: InspectionOptions) -> DatasetSummary | None:
    """Validate and measure the reference if it is a dataset's folder. Give None if it is a file.

    Raises:
        UsageError: There is no such file or dataset.
        IntegrityError: The dataset has errors that bear on its rows.
    """
    if not path.exists():
        raise UsageError(f"The reference {path} does not exist. Give a report of `manipkit eval`, or a dataset.")
    if not path.is_dir():
        return None
    reference = summarize_dataset(path, options)
    for error in reference.errors:
        # Neither the pictures nor the statistics are compared.
        is_harmless = reference.is_open and (
            error["feature"] in reference.dataset.shown_cameras or error["mend"] == REPAIR
        )
        if not is_harmless or not reference.rows.measures:
            raise IntegrityError(
                f"{path} cannot serve as a reference, because it has errors. {error['message']} "
                "`manipkit validate` lists them all."
            )
    return reference


def pair_with_reference(sample: DatasetSummary, path: Path, reference: DatasetSummary | None) -> PairedMeasures:
    """Pair the measures of the sample with those of its reference.

    The two are measured by their outcomes if both have them, and otherwise by their rows.

    Args:
        sample: The dataset under test.
        path: The reference: a file that `manipkit eval --report` wrote, or a dataset's folder.
        reference: What `read_reference_dataset` gave for that path.

    Raises:
        UsageError: The reference cannot be read, is of other tasks, or is an evaluation while the sample has no
            outcomes.
    """
    if reference is None:
        return _pair_outcomes(sample, path, _evaluated_outcomes(path))
    if sample.manifest and reference.manifest:
        return _pair_outcomes(sample, path, _recorded_outcomes(reference))
    return _pair_row_measures(sample, reference)


def _evaluated_outcomes(path: Path) -> dict[str, _TaskOutcomes]:
    fix = "Give a file that `manipkit eval --report` wrote."
    evaluations = list(read_model(path, _Evaluations, fix).per_task.values()) or [read_model(path, _Evaluation, fix)]
    by_task = {}
    for evaluation in evaluations:
        settings = _all_settings(evaluation.settings, evaluation.policy, evaluation.max_episode_steps)
        by_task[evaluation.task] = _TaskOutcomes(settings, [outcome.model_dump() for outcome in evaluation.per_episode])
    return by_task


def _recorded_outcomes(summary: DatasetSummary) -> dict[str, _TaskOutcomes]:
    if not summary.manifest:
        cause = summary.why_no_outcomes or "it is not a recording of one of manipkit's tasks"
        raise UsageError(
            f"{summary.dataset.root} cannot be compared with an evaluation, because {cause}. "
            "Give another dataset as the reference."
        )
    outcomes = summary.outcomes_by_task()
    by_task = {}
    for recipe in summary.manifest.recipe.tasks:
        settings = _all_settings(recipe.settings, summary.manifest.recipe.policy, recipe.max_episode_steps)
        by_task[recipe.task] = _TaskOutcomes(settings, outcomes.get(recipe.task, []))
    return by_task


def _pair_outcomes(summary: DatasetSummary, path: Path, reference: dict[str, _TaskOutcomes]) -> PairedMeasures:
    """Pair the measures of the outcomes. Several tasks are pooled, which leaves the measures that all of them have."""
    sample = _recorded_outcomes(summary)
    if sample.keys() != reference.keys():
        raise UsageError(
            f"The reference {path} is of the task {','.join(reference)}, but the dataset is of {','.join(sample)}. "
            "Give a reference of the dataset's task."
        )

    sample_outcomes = []
    reference_outcomes = []
    differences = []
    for task in sample:
        sample_outcomes += sample[task].outcomes
        reference_outcomes += reference[task].outcomes
        differences += _describe_differences(task, sample[task].settings, reference[task].settings)

    release_reasons = set()
    for outcome in sample_outcomes + reference_outcomes:
        release_reasons.update(outcome.get("releases", []))
    return PairedMeasures(
        reference_name=dataset_name(path),
        sample=outcome_measures(sample_outcomes, sorted(release_reasons)),
        reference=outcome_measures(reference_outcomes, sorted(release_reasons)),
        differences=list(dict.fromkeys(differences)),
    )


def _pair_row_measures(sample: DatasetSummary, reference: DatasetSummary) -> PairedMeasures:
    differences = []
    if sample.dataset.fps != reference.dataset.fps:
        differences.append(f"fps: {sample.dataset.fps:g} against {reference.dataset.fps:g}")
    measures = sample.rows.measures
    reference_measures = reference.rows.measures
    unshared = sorted(measures.keys() ^ reference_measures.keys())
    if unshared:
        differences.append(f"their features, so these measures were not compared: {', '.join(unshared)}")
    return PairedMeasures(dataset_name(reference.root), measures, reference_measures, differences)


def _describe_differences(task: str, sample: dict[str, Any], reference: dict[str, Any]) -> list[str]:
    """Describe each setting that differs. A page gets shared, so no local path is shown."""
    return [
        without_local_paths(f"{key}: {sample_value} against {reference_value}")
        for key, sample_value, reference_value in differing_settings(task, sample, reference)
    ]


def _all_settings(task_settings: dict[str, Any], policy: str, max_episode_steps: int) -> dict[str, Any]:
    return task_settings | {"policy": policy, "max_episode_steps": max_episode_steps}
