"""Tells whether the rows of a dataset of ours are still those of its stored episodes. Nothing is simulated."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.manifest import MANIFEST_PATH, Manifest, read_manifest
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.opening import open_dataset
from manipkit.datasets.reader.rows import blocks
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Fault
from manipkit.storage.archive import stored_episodes
from manipkit.storage.columns import lerobot
from manipkit.storage.tasks import installed_task
from manipkit.tasks.catalog import is_foreign
from manipkit.validation.as_written import needs_its_own_task, writing_change
from manipkit.world.episode import Episode, as_column, derived_of
from manipkit.world.task import Arrays, Task

_RELATIVE_TOLERANCE = 1e-6
_RECOMPUTED_TOLERANCE = 1e-3  # For values that this machine works out again, and does not find stored.


@dataclass(frozen=True)
class EpisodeRows:
    """What a dataset's tables say of one episode."""

    index: int
    values: Arrays
    """Each numeric feature, as (rows, width)."""
    names: dict[str, list[str] | None]
    """The names of each feature's dimensions."""
    summary: dict[str, Any]
    """Its row of the episode table."""
    data_file: str | None
    table_file: str
    fps: float
    is_lewm: bool


def first_edit(root: Path) -> Fault | None:
    """Find the first place where the rows differ from the stored episodes, or None if they never do."""
    dataset = open_dataset(root)
    manifest = read_manifest(root)
    if len(dataset.episodes) != manifest.episodes:
        return Fault("replay-rows", f"{len(dataset.episodes)} episodes", manifest.episodes, MANIFEST_PATH)
    task = _task_for_rows(dataset, manifest)
    for rows, episode in zip(rows_of_each(dataset), stored_episodes(root, manifest), strict=True):
        fault = row_difference(task, episode, rows)
        if fault:
            return fault
    return None


def rows_of_each(dataset: Dataset) -> Iterator[EpisodeRows]:
    """Yield each episode's rows. It relies on the rows lying as the episode table says."""
    episodes = dataset.episodes
    names = {name: dataset.stated.get("features", {}).get(name, {}).get("names") for name in dataset.numeric}
    for block in blocks(dataset, dataset.numeric):
        for place in range(len(block.starts)):
            index = block.first + place
            record = episodes.records[index : index + 1]
            yield EpisodeRows(
                index=index,
                values={name: values[:, block.rows(place)].T for name, values in block.values.items()},
                names=names,
                summary=(record if isinstance(record, list) else record.to_pylist())[0],
                data_file=episodes.data_file[index] if episodes.data_file else None,
                table_file=episodes.file,
                fps=dataset.fps,
                is_lewm=dataset.layout == "lewm",
            )


def row_difference(task: Task | None, episode: Episode, rows: EpisodeRows) -> Fault | None:
    """Find the first value that is not the one which the episode gives.

    Args:
        task: It is needed for the lewm layout. Without it, only the actions of format 1 can be compared.
        episode: As the archive has it.
        rows: As the tables have it.
    """
    columns, summary = _expected(task, episode, rows)
    is_recomputed = rows.is_lewm or episode.derived is None
    tolerance = _RECOMPUTED_TOLERANCE if is_recomputed else 0
    for name, column in columns.items():
        if name == "index" or column.dtype.kind == "U":
            continue
        expected = column.reshape(len(column), -1)
        found = rows.values.get(name)
        place: dict[str, Any] = {"file": rows.data_file, "episode": rows.index, "feature": name}
        if found is None or found.shape != expected.shape:
            return Fault("replay-rows", "no such column" if found is None else found.shape, expected.shape, **place)
        is_off = ~np.isclose(found, expected, rtol=_RELATIVE_TOLERANCE, atol=tolerance)
        if is_off.any():
            frame = int(np.argwhere(is_off)[0, 0])
            return Fault("replay-rows", found[frame], expected[frame], frame=frame, **place)
    for name, value in summary.items():
        stated = rows.summary.get(name, value)
        if stated != value and not _are_close_numbers(stated, value):
            return Fault("replay-rows", stated, value, rows.table_file, rows.index, feature=name)
    return None


def _task_for_rows(dataset: Dataset, manifest: Manifest) -> Task | None:
    if dataset.layout == "lewm":
        return installed_task(dataset.root, manifest)
    if manifest.task is not None or is_foreign(manifest.recipe.task):
        return None
    try:
        task = installed_task(dataset.root, manifest)
    except UsageError:  # The task, or MuJoCo, is not installed.
        return None
    change = writing_change(task, dataset.root, manifest, pictures=False)
    if change:
        raise UsageError(needs_its_own_task(dataset.root, manifest, change))
    return task


def _expected(task: Any, episode: Episode, rows: EpisodeRows) -> tuple[Arrays, dict[str, Any]]:
    """Give the episode's columns, and its values in the episode table."""
    if rows.is_lewm:
        from manipkit.storage.columns import lewm

        summary = lewm.episode_row(task, episode, rows.index, rows.summary["planner"])
        return lewm.frame_columns(task, episode, rows.index, 0), summary
    if task is None and episode.derived is None:
        return {"action": as_column(episode.actions)}, {"seed": episode.seed}
    derived = derived_of(task, episode)
    columns = lerobot.frame_columns(episode, derived, rows.fps, rows.index, 0)
    if episode.derived is None:
        columns |= _recorded_dimensions(task, columns, rows)
    return columns, {"seed": episode.seed, "solved": derived.solved}


def _recorded_dimensions(task: Task, columns: Arrays, rows: EpisodeRows) -> Arrays:
    """A feature may have gained dimensions since format 1, as the lift's state gained its goal."""
    narrowed = {}
    for name, signal in task.recorded.items():
        stored_names = rows.names.get(name)
        if signal.names and stored_names and set(map(str, stored_names)) < set(signal.names):
            narrowed[name] = columns[name][:, [signal.names.index(dimension) for dimension in stored_names]]
    return narrowed


def _are_close_numbers(stated: Any, value: Any) -> bool:
    if not isinstance(value, float | list) or np.asarray(value).dtype.kind != "f":
        return False
    is_alike = np.shape(stated) == np.shape(value) and np.asarray(stated).dtype.kind in "fi"
    return is_alike and np.allclose(stated, value, rtol=_RELATIVE_TOLERANCE, atol=_RECOMPUTED_TOLERANCE)
