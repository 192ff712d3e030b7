"""Gathers what a report needs to know about a dataset: what the validator saw, and what its stored episodes tell."""

import collections
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.manifest import MANIFEST_PATH, Manifest
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.recordings import Recording, has_recordings
from manipkit.reports.row_digest import MAX_PLOTTED_CURVES, RowDigest
from manipkit.runtime.errors import UsageError
from manipkit.storage.stored_task import stored_tasks
from manipkit.storage.tasks import installed_task
from manipkit.tasks.catalog import is_foreign
from manipkit.validation.content.sketch import Sketch, Trace
from manipkit.validation.inspection import Inspection, InspectionOptions
from manipkit.validation.sole_recording import sole_recording
from manipkit.validation.validate import build_report


@dataclass
class DatasetSummary:
    """What a report knows about one dataset, however damaged that is."""

    root: Path
    inspection: Inspection
    rows: RowDigest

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
    def dataset(self) -> Dataset:
        """The dataset's metadata. Ask for it only if `is_open`."""
        assert self.inspection.dataset is not None
        return self.inspection.dataset

    @property
    def is_open(self) -> bool:
        """Whether the metadata could be read, so that the dataset has a table of episodes."""
        return self.inspection.placement is not None

    @property
    def sketch(self) -> Sketch | None:
        """A little of each sound episode's state and action, if there is such an episode."""
        return None if self.inspection.robot is None else self.inspection.robot.sketch

    @property
    def state(self) -> Trace | None:
        """The sketch's state, if there is one."""
        return None if self.sketch is None else self.sketch.state

    @property
    def findings(self) -> list[dict[str, Any]]:
        """What the validator found, with errors first."""
        return build_report(self.root, self.inspection)["findings"]

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The findings that make the dataset invalid."""
        return [finding for finding in self.findings if finding["severity"] == "error"]

    @property
    def has_only_zero_actions(self) -> bool:
        """Whether actions were read, and all of them are zero."""
        return self.rows.sampled_actions is not None and not self.rows.has_nonzero_action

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
        UsageError: The folder is not a dataset at all.
    """
    rows = RowDigest()
    summary = DatasetSummary(root, Inspection(root, options, on_block=rows.add), rows)
    if not summary.is_open:
        return summary

    if (root / MANIFEST_PATH).exists():
        _add_outcomes_if_unedited(summary, sole_recording(root))
    elif has_recordings(root):
        try:
            _add_outcomes_if_unedited(summary, sole_recording(root))
        except UsageError:
            summary.why_no_outcomes = "it was merged, trimmed or converted after it was recorded"
    # With the manifest of one task, the curves are those of the task's metrics.
    if rows.reward_curves and (not summary.manifest or summary.has_several_tasks):
        summary.curves["reward"] = rows.reward_curves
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
    summary.inspection.findings.add_fault(edit)


def _add_stored_episodes(summary: DatasetSummary, root: Path, manifest: Manifest) -> None:
    """Add the outcomes, the expert's phases and the curves of the task's metrics."""
    from manipkit.storage.archive import stored_episodes
    from manipkit.storage.derivation import derived_of

    # Format 1 stores no outcomes, so the installed task has to work them out.
    task: Any = None if manifest.descriptions else installed_task(stored_tasks(root, manifest)[0])
    curve_stride = math.ceil(manifest.episodes / MAX_PLOTTED_CURVES)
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
