"""Gathers what a report needs to know about a dataset, in one pass over its rows and in bounded memory."""

import collections
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.manifest import MANIFEST_PATH, Manifest
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.opening import open_dataset
from manipkit.datasets.reader.rows import read_blocks
from manipkit.datasets.recordings import Recording, has_recordings
from manipkit.reports.measures import measured_features, row_measures, row_values
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Findings
from manipkit.runtime.progress import Progress
from manipkit.storage.stored_task import stored_tasks
from manipkit.storage.tasks import installed_task
from manipkit.tasks.catalog import is_foreign
from manipkit.validation.codes import CODES
from manipkit.validation.inspection import Inspection, InspectionOptions
from manipkit.validation.sole_recording import sole_recording
from manipkit.world.observer import Arrays

MAX_PLOTTED_DIMENSIONS = 16
"""How many of the action's first dimensions are plotted."""

_MAX_PLOTTED_ROWS = 200_000
_MAX_PLOTTED_CURVES = 500


@dataclass
class DatasetSummary:
    """What a report knows about one dataset."""

    dataset: Dataset
    findings: list[dict[str, Any]]
    """What the validator found, with errors first."""

    measures: Arrays = field(default_factory=dict)
    """The (episodes,) values of each measure of the rows."""
    has_nonzero_action: bool = False
    sampled_actions: np.ndarray | None = None
    """(dimensions, rows) the first dimensions of the action, in evenly spaced rows."""
    sampled_speeds: np.ndarray | None = None
    """(rows,) the norm of the state's change per second, in evenly spaced rows."""
    curves: dict[str, list[np.ndarray]] = field(default_factory=lambda: collections.defaultdict(list))
    """For each quantity, such as the reward, its (steps,) values in each of some evenly spaced episodes."""

    manifest: Manifest | None = None
    """The manifest, if manipkit recorded these very rows. Only then does the summary have outcomes and phases."""
    why_no_outcomes: str | None = None
    """A clause that says why a recording of one of manipkit's tasks has no outcomes."""
    outcomes: list[dict[str, Any]] = field(default_factory=list)
    """A row for each episode, as an evaluation's `per_episode` would give it."""
    episode_tasks: list[str] = field(default_factory=list)
    """The name of the task of each of the outcomes."""
    phase_counts: collections.Counter[str] = field(default_factory=collections.Counter)
    """How many frames the expert spent in each of its phases."""

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The findings that make the dataset invalid."""
        return [finding for finding in self.findings if finding["severity"] == "error"]

    @property
    def has_several_tasks(self) -> bool:
        """Whether the outcomes are those of more than one task."""
        return self.manifest is not None and self.manifest.recipe.has_several_tasks

    def outcomes_by_task(self) -> dict[str, list[dict[str, Any]]]:
        """Group the outcomes by their task's name."""
        groups: dict[str, list[dict[str, Any]]] = {}
        for task, outcome in zip(self.episode_tasks, self.outcomes, strict=True):
            groups.setdefault(task, []).append(outcome)
        return groups

    def count_release_reasons(self) -> collections.Counter[str]:
        """Count the expert's pushes by the reason for which each ended."""
        counts: collections.Counter[str] = collections.Counter()
        for outcome in self.outcomes:
            counts.update(outcome.get("releases", []))
        return counts


def summarize_dataset(root: Path, options: InspectionOptions) -> DatasetSummary:
    """Validate the dataset in the folder `root`, and measure its episodes.

    Raises:
        UsageError: The dataset's rows cannot be read at all.
    """
    dataset = open_dataset(root)
    validation_report = Inspection(root, options).findings.report()
    summary = DatasetSummary(dataset, validation_report["findings"])
    if (root / MANIFEST_PATH).exists():
        _add_outcomes_if_unedited(summary, sole_recording(root))
    elif has_recordings(root):
        try:
            _add_outcomes_if_unedited(summary, sole_recording(root))
        except UsageError:
            summary.why_no_outcomes = "it was merged, trimmed or converted after it was recorded"
    _add_rows(summary, options.progress)
    return summary


def _add_outcomes_if_unedited(summary: DatasetSummary, recording: Recording) -> None:
    """Add the outcomes of the stored episodes, but only if the rows still match them: a policy trains on the rows."""
    from manipkit.validation.edits import find_first_edit

    manifest = recording.manifest
    # Someone else's env is made only when the user asks for it, and never because a dataset names it.
    if any(map(is_foreign, manifest.recipe.task_names)):
        return
    if not manifest.finished:
        summary.why_no_outcomes = "its recording was stopped before the end"
        return
    if manifest.episodes != len(summary.dataset.episodes):
        summary.why_no_outcomes = "episodes were added or removed after it was recorded"
        return

    try:
        edit = find_first_edit(summary.dataset.root)
        if edit is None:
            _add_stored_episodes(summary, recording.root, manifest)
            summary.manifest = manifest
            return
    except UsageError as error:
        # A copy from the Hub may lack the scan or the meshes, for example. Its rows still get a page.
        summary.outcomes.clear()
        summary.episode_tasks.clear()
        summary.phase_counts.clear()
        summary.curves.clear()
        summary.why_no_outcomes = f"its stored episodes cannot be used: {str(error).rstrip('.')}"
        return

    summary.why_no_outcomes = "its rows were edited after it was recorded"
    edit_findings = Findings(CODES)
    edit_findings.add_fault(edit)
    summary.findings = edit_findings.report()["findings"] + summary.findings


def _add_stored_episodes(summary: DatasetSummary, root: Path, manifest: Manifest) -> None:
    """Add the outcomes, the expert's phases and the curves of the task's metrics."""
    from manipkit.storage.archive import stored_episodes
    from manipkit.storage.derivation import derived_of

    # Format 1 stores no outcomes, so the installed task has to work them out.
    task: Any = None if manifest.descriptions else installed_task(stored_tasks(root, manifest)[0])
    curve_stride = math.ceil(manifest.episodes / _MAX_PLOTTED_CURVES)
    for index, episode in enumerate(stored_episodes(root, manifest)):
        derived = derived_of(task, episode)
        summary.outcomes.append(derived.outcome)
        summary.episode_tasks.append(episode.task)
        for note, phases in episode.notes.items():
            if note.endswith("phase"):  # Each of several arms has its own, such as `left_phase`.
                summary.phase_counts.update(phases.tolist())
        # Two tasks may mean different things by the same metric.
        if index % curve_stride == 0 and not manifest.recipe.has_several_tasks:
            for name, values in derived.metrics.items():
                summary.curves[name].append(values)


def _add_rows(summary: DatasetSummary, progress: Progress) -> None:
    """Add the measures of the rows, and samples of the rows to plot."""
    dataset = summary.dataset
    row_stride = math.ceil(int(dataset.episodes.length.sum()) / _MAX_PLOTTED_ROWS)
    curve_stride = math.ceil(len(dataset.episodes) / _MAX_PLOTTED_CURVES)

    measure_parts = collections.defaultdict(list)
    action_parts = []
    speed_parts = []
    for block in read_blocks(dataset, measured_features(dataset)):
        values = row_values(dataset, block)
        for name, measure in row_measures(dataset, block, values).items():
            measure_parts[name].append(measure)

        # Each sample is copied, since a view would keep its whole block in memory.
        if values.action is not None:
            summary.has_nonzero_action |= bool(values.action.any())
            action_parts.append(values.action[:MAX_PLOTTED_DIMENSIONS, ::row_stride].copy())
        if values.speed is not None:
            speed_parts.append(values.speed[::row_stride].copy())
        # With the manifest of one task, the curves are those of the task's metrics.
        if values.reward is not None and (not summary.manifest or summary.has_several_tasks):
            first_plotted = -block.first_episode % curve_stride
            plotted_episodes = range(first_plotted, len(block.starts), curve_stride)
            summary.curves["reward"] += [values.reward[block.rows(episode)].copy() for episode in plotted_episodes]
        progress("Reading", block.first_episode + len(block.starts), len(dataset.episodes))

    summary.measures = {name: np.concatenate(parts) for name, parts in measure_parts.items()}
    if action_parts:
        summary.sampled_actions = np.hstack(action_parts)
    if speed_parts:
        summary.sampled_speeds = np.concatenate(speed_parts)
