"""What a report needs of a dataset, gathered in one pass and in bounded memory."""

import collections
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.core.progress import Progress
from manipkit.datasets.manifest import MANIFEST_PATH, Manifest, read_manifest
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.opening import open_dataset
from manipkit.datasets.reader.rows import Block, blocks
from manipkit.tasks.catalog import list_tasks
from manipkit.tasks.stored import installed_task
from manipkit.world.task import Arrays

_MOST_ROWS = 200_000  # Plotted of a distribution.
_MOST_CURVES = 500
MOST_DIMENSIONS = 16


@dataclass
class Digest:
    dataset: Dataset
    manifest: Manifest | None = None
    """If manipkit wrote it. Only then are there outcomes, phases and releases."""
    measures: Arrays = field(default_factory=dict)
    """A value for each episode, of what any dataset's rows can tell."""
    outcomes: list[dict[str, Any]] = field(default_factory=list)
    """A row for each episode, as an evaluation would have given it."""
    samples: Arrays = field(default_factory=dict)
    """`action` and `speed`, for evenly spaced rows."""
    curves: dict[str, list[np.ndarray]] = field(default_factory=lambda: collections.defaultdict(list))
    """Quantities over time, for evenly spaced episodes."""
    phases: collections.Counter[str] = field(default_factory=collections.Counter)


def digest_of(root: Path, progress: Progress) -> Digest:
    digest = Digest(open_dataset(root))
    manifest = read_manifest(root) if (root / MANIFEST_PATH).exists() else None
    # Someone else's env is made only when asked for, and never because a dataset names it.
    tasks = [entry.name for entry in list_tasks()]
    if manifest and manifest.episodes == len(digest.dataset.episodes) and manifest.recipe.task in tasks:
        digest.manifest = manifest
        _read_archive(digest, manifest)
    _read_rows(digest, progress)
    return digest


def dimension_names(dataset: Dataset, name: str) -> list[str]:
    return dataset.info.features[name].dimension_names(MOST_DIMENSIONS)


def _read_archive(digest: Digest, manifest: Manifest) -> None:
    from manipkit.world.archive import stored_episodes
    from manipkit.world.episode import outcome

    task, stride = installed_task(digest.dataset.root, manifest), -(-manifest.episodes // _MOST_CURVES)
    for index, episode in enumerate(stored_episodes(digest.dataset.root, manifest)):
        digest.outcomes.append(outcome(task, episode))
        digest.phases.update(episode.notes["phase"].tolist() if "phase" in episode.notes else ())
        if index % stride == 0:
            for name, values in task.metrics(episode.states).items():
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
        for label, row in zip(dimension_names(dataset, names["state"]), values["state"], strict=False):
            measures[f"start {label}"] = row[block.starts]
    if "action" in values:
        for label, row in zip(dimension_names(dataset, names["action"]), values["action"], strict=False):
            measures[f"mean action {label}"] = block.sums(row) / block.lengths
    return measures
