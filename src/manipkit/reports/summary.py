"""What a report needs of a dataset, gathered in one pass and in bounded memory."""

import collections
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.manifest import MANIFEST_PATH, Manifest, read_manifest
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.opening import open_dataset
from manipkit.datasets.reader.rows import Block, blocks
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Findings
from manipkit.runtime.progress import Progress
from manipkit.storage.tasks import installed_task
from manipkit.tasks.catalog import is_foreign
from manipkit.validation.codes import CODES
from manipkit.validation.inspection import Inspection, Options
from manipkit.world.task import Arrays

_MOST_ROWS = 200_000  # Plotted of a distribution.
_MOST_CURVES = 500
MOST_DIMENSIONS = 16  # Plotted of a feature.
# With many more measures, the threshold would lie under the least p-value that the permutations can give.
_MOST_COMPARED_DIMENSIONS = 64


@dataclass
class Digest:
    dataset: Dataset
    findings: list[dict[str, Any]]
    """What the validator found, with errors first."""
    manifest: Manifest | None = None
    """Set if manipkit recorded these very rows. Only then are there outcomes, phases and releases."""
    lacks_outcomes_because: str | None = None
    """Why a recording of one of manipkit's tasks is measured only by its rows."""
    has_nonzero_action: bool = False
    measures: Arrays = field(default_factory=dict)
    """A value for each episode, of what any dataset's rows can tell."""
    outcomes: list[dict[str, Any]] = field(default_factory=list)
    """A row for each episode, as an evaluation would have given it."""
    samples: Arrays = field(default_factory=dict)
    """`action` and `speed`, for evenly spaced rows."""
    curves: dict[str, list[np.ndarray]] = field(default_factory=lambda: collections.defaultdict(list))
    """Quantities over time, for evenly spaced episodes."""
    phases: collections.Counter[str] = field(default_factory=collections.Counter)

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The findings that make the dataset invalid."""
        return [finding for finding in self.findings if finding["severity"] == "error"]


def digest_of(root: Path, options: Options) -> Digest:
    """Validate a dataset, and measure its episodes. One whose rows cannot be read at all is refused."""
    dataset = open_dataset(root)
    digest = Digest(dataset, Inspection(root, options).findings.report()["findings"])
    if (root / MANIFEST_PATH).exists():
        _read_recording(digest, read_manifest(root))
    _read_rows(digest, options.progress)
    return digest


def dimension_names(dataset: Dataset, name: str, most: int = MOST_DIMENSIONS) -> list[str]:
    """Name the first dimensions of a feature."""
    return dataset.info.features[name].dimension_names(most)


def _read_recording(digest: Digest, manifest: Manifest) -> None:
    """Add what the stored episodes tell, if the rows are still theirs. It is the rows that a policy trains on."""
    from manipkit.validation.edits import first_edit

    # Someone else's env is made only when asked for, and never because a dataset names it.
    if is_foreign(manifest.recipe.task):
        return
    if not manifest.finished:
        digest.lacks_outcomes_because = "its run was stopped"
        return
    if manifest.episodes != len(digest.dataset.episodes):
        digest.lacks_outcomes_because = "episodes were added or removed after it was recorded"
        return
    try:
        edit = first_edit(digest.dataset.root)
        if edit is None:
            _read_archive(digest, manifest)
    except UsageError as error:
        # A copy from the Hub may lack the scan or the meshes, for one. Its rows still get a page.
        digest.outcomes.clear()
        digest.lacks_outcomes_because = f"its stored episodes cannot be used: {str(error).rstrip('.')}"
        return
    if edit is None:
        digest.manifest = manifest
        return
    digest.lacks_outcomes_because = "its rows were edited after it was recorded"
    edits = Findings(CODES)
    edits.take(edit)
    digest.findings = edits.report()["findings"] + digest.findings


def _read_archive(digest: Digest, manifest: Manifest) -> None:
    from manipkit.storage.archive import stored_episodes
    from manipkit.world.episode import derived_of

    # Format 1 did not store what its task made of each episode.
    task: Any = None if manifest.task else installed_task(digest.dataset.root, manifest)
    stride = -(-manifest.episodes // _MOST_CURVES)
    for index, episode in enumerate(stored_episodes(digest.dataset.root, manifest)):
        derived = derived_of(task, episode)
        digest.outcomes.append(derived.outcome)
        digest.phases.update(episode.notes["phase"].tolist() if "phase" in episode.notes else ())
        if index % stride == 0:
            for name, values in derived.metrics.items():
                digest.curves[name].append(values)


def _read_rows(digest: Digest, progress: Progress) -> None:
    dataset = digest.dataset
    roles = {"state": dataset.state, "action": dataset.action, "reward": "next.reward", "success": "next.success"}
    names = {role: name for role, name in roles.items() if name is not None and name in dataset.numeric}
    row_stride = -(-int(dataset.episodes.length.sum()) // _MOST_ROWS)
    curve_stride = -(-len(dataset.episodes) // _MOST_CURVES)

    measures, samples = collections.defaultdict(list), collections.defaultdict(list)
    for block in blocks(dataset, names.values()):
        values = {role: block.values[name].astype(np.float64) for role, name in names.items()}
        if "action" in values and values["action"].any():
            digest.has_nonzero_action = True
        if "state" in values:
            values["speed"] = np.linalg.norm(np.diff(values["state"], prepend=0), axis=0)[None] * dataset.fps
            values["speed"][:, block.starts] = np.nan
        for name, each in _measure(dataset, names, block, values).items():
            measures[name].append(each)
        for role in values.keys() & {"action", "speed"}:
            samples[role].append(values[role][:MOST_DIMENSIONS, ::row_stride].copy())
        if "reward" in values and not digest.manifest:
            chosen = range(-block.first % curve_stride, len(block.starts), curve_stride)
            digest.curves["reward"] += [values["reward"][0, block.rows(episode)].copy() for episode in chosen]
        progress("Reading", block.first + len(block.starts), len(dataset.episodes))
    digest.measures = {name: np.concatenate(parts) for name, parts in measures.items()}
    digest.samples = {role: np.hstack(parts) for role, parts in samples.items()}


def _measure(dataset: Dataset, names: dict[str, str], block: Block, values: Arrays) -> Arrays:
    measures: Arrays = {"length": block.lengths}
    if "success" in values:
        measures["succeeded"] = block.sums(values["success"][0]) > 0
    if "reward" in values:
        measures["best_reward"] = np.fmax.reduceat(values["reward"][0], block.starts)
    if "state" in values:
        measures["mean_speed"] = block.sums(np.nan_to_num(values["speed"][0])) / np.maximum(block.lengths - 1, 1)
        labels = dimension_names(dataset, names["state"], _MOST_COMPARED_DIMENSIONS)
        for label, row in zip(labels, values["state"], strict=False):
            measures[f"start {label}"] = row[block.starts]
    if "action" in values:
        means = block.sums(values["action"]) / block.lengths
        labels = dimension_names(dataset, names["action"], _MOST_COMPARED_DIMENSIONS)
        for label, mean in zip(labels, means, strict=False):
            measures[f"mean action {label}"] = mean
        # Dead actions have the same mean as live ones that are centred on zero.
        squared_distances = np.square(values["action"] - block.spread(means)).sum(axis=0)
        measures["action_spread"] = np.sqrt(block.sums(squared_distances) / block.lengths)
    return measures
