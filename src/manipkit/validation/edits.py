"""Tells whether the rows of a dataset that manipkit recorded still match its archive of stored episodes.

Nothing is simulated, so this finds edits that were made to the rows after recording, but proves nothing of the physics.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.form import Source, from_sources
from manipkit.datasets.language import PERSISTENT_COLUMN
from manipkit.datasets.manifest import MANIFEST_PATH
from manipkit.datasets.reader.dataset import BOOKKEEPING_COLUMNS, Dataset
from manipkit.datasets.reader.opening import open_dataset
from manipkit.datasets.reader.rows import read_blocks
from manipkit.datasets.reader.subtasks import read_subtasks
from manipkit.datasets.reader.texts import read_tasks
from manipkit.datasets.recordings import INDEX_PATH, Recording, read_recordings
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Fault
from manipkit.storage.archive import stored_episodes
from manipkit.storage.columns import lerobot
from manipkit.storage.columns.shared import SharedColumns
from manipkit.storage.columns.subtasks import subtasks_of
from manipkit.storage.derivation import as_column, derived_of
from manipkit.storage.stored_task import stored_tasks
from manipkit.storage.tasks import installed_task
from manipkit.tasks.catalog import is_foreign
from manipkit.validation.output_changes import changed_task_message, output_change
from manipkit.world.episode import Episode
from manipkit.world.observer import Arrays
from manipkit.world.task import Task

_RELATIVE_TOLERANCE = 1e-6
# The absolute tolerance for values that the archive does not store, and that this machine computes again.
_RECOMPUTED_TOLERANCE = 1e-3
_RESCALED_TOLERANCE = 1e-4  # Each change of unit rounds once more.


@dataclass(frozen=True)
class EpisodeRows:
    """Holds what a dataset's tables say about one episode."""

    index: int
    values: Arrays
    """The (rows, width) values of each numeric feature."""
    dimension_names: dict[str, list[str] | None]
    """The names of each numeric feature's dimensions, as `meta/info.json` gives them."""
    table_entry: dict[str, Any]
    """The episode's row of the episode table."""
    data_file: str | None
    first_row_in_file: int
    table_file: str
    fps: float
    task_indices: Mapping[str, int]
    """The `task_index` of each instruction."""
    shared_columns: SharedColumns | None
    """How the vectors of several tasks lie in the rows, or None if the dataset has one task."""
    is_lewm: bool
    root: Path
    """The dataset's folder."""
    sources: Mapping[str, Source] | None
    """The source of each of the dataset's features, or None if it has manipkit's own."""
    frames: slice
    """The stored episode's frames that the rows hold."""

    def source_name(self, feature: str) -> str | None:
        """Give manipkit's own name for one of the dataset's features, or None if it did not record that one."""
        if self.sources is None:
            return feature
        return self.sources[feature].name if feature in self.sources else None


def find_first_edit(root: Path) -> Fault | None:
    """Find the first place where a dataset's rows differ from its stored episodes, or return None if they never do.

    Raises:
        UsageError: If the dataset cannot be read, or if it has format 1 and its task has changed.
    """
    dataset = open_dataset(root)
    recordings = read_recordings(root)
    fault = compare_episode_counts(dataset, recordings, "replay-rows")
    if fault is not None:
        return fault

    tasks = [_task_for_rows(dataset, recording) for recording in recordings]
    for number, episode, rows in episodes_with_rows(dataset, recordings):
        fault = compare_rows(tasks[number], episode, rows)
        if fault is not None:
            return fault
    return None


def compare_episode_counts(dataset: Dataset, recordings: Sequence[Recording], code: str) -> Fault | None:
    """Give a fault with this code if episodes were added or removed behind the back of the recordings."""
    count = len(dataset.episodes)
    last = recordings[-1]
    if not last.is_copied and count != last.manifest.episodes:
        return Fault(code, f"{count} episodes", last.manifest.episodes, MANIFEST_PATH)
    if last.is_copied and count <= last.indices[-1]:
        return Fault(code, f"{count} episodes", f"at least {last.indices[-1] + 1}", INDEX_PATH)
    return None


def episodes_with_rows(dataset: Dataset, recordings: Sequence[Recording]) -> Iterator[tuple[int, Episode, EpisodeRows]]:
    """Yield the number of each stored episode's recording, the episode, and what the dataset's tables say of it.

    Raises:
        UsageError: If an archive is damaged, or the rows do not lie as the episode table says.
    """
    table = dataset.episodes
    declared_features = dataset.raw_info.get("features", {})
    dimension_names = {name: declared_features.get(name, {}).get("names") for name in dataset.numeric_features}
    first_rows = table.first_rows_in_files()
    all_values = enumerate(_values_of_episodes(dataset))

    for number, recording in enumerate(recordings):
        manifest = recording.manifest
        instructions = read_tasks(dataset).by_index if recording.is_copied else dict(enumerate(manifest.instructions))
        task_indices = {text: index for index, text in instructions.items()}
        shared_columns = None
        if manifest.recipe.has_several_tasks:
            own_features = [description.recorded for description in manifest.descriptions]
            shared_columns = SharedColumns(dict(zip(manifest.recipe.task_names, own_features, strict=True)))

        for index, episode in zip(recording.indices, stored_episodes(recording.root, manifest), strict=True):
            frames = recording.trims.get(index, range(len(episode)))
            rows = EpisodeRows(
                index=index,
                values=next(values for position, values in all_values if position == index),
                dimension_names=dimension_names,
                table_entry=table.record(table.stored_row[index]),
                data_file=table.data_file[index] if table.data_file else None,
                first_row_in_file=int(first_rows[index]),
                table_file=table.file,
                fps=dataset.fps,
                task_indices=task_indices,
                shared_columns=shared_columns,
                is_lewm=dataset.layout == "lewm",
                root=dataset.root,
                sources=recording.sources,
                frames=slice(frames.start, frames.stop),
            )
            yield number, episode, rows


def _values_of_episodes(dataset: Dataset) -> Iterator[Arrays]:
    for block in read_blocks(dataset, dataset.numeric_features):
        for episode in range(len(block.starts)):
            yield {name: values[:, block.rows(episode)].T for name, values in block.values.items()}


def compare_rows(task: Task | None, episode: Episode, rows: EpisodeRows) -> Fault | None:
    """Find the first value in an episode's rows, or in its entry in the episode table, that differs from the archive.

    Args:
        task: The task, which the lewm layout needs. Without it, only the actions and seed of format 1 are compared.
        episode: The episode as the archive stores it.
        rows: The episode as the tables store it.
    """
    if rows.is_lewm:
        columns, table_entry = _expected_lewm_values(task, episode, rows)
    else:
        columns, table_entry = _expected_lerobot_values(task, episode, rows)

    is_recomputed = rows.is_lewm or episode.derived is None
    is_rescaled = any(source.scale for source in (rows.sources or {}).values())
    tolerance = _RECOMPUTED_TOLERANCE if is_recomputed else _RESCALED_TOLERANCE if is_rescaled else 0
    for name, column in columns.items():
        # `index` depends on the episodes before this one, and `rows` holds no text.
        if name == "index" or column.dtype.kind == "U":
            continue
        fault = _compare_column(rows.values.get(name), column.reshape(len(column), -1), tolerance)
        if fault is not None:
            fault.file = rows.data_file
            fault.episode = rows.index
            fault.feature = name
            return fault

    for name, expected in table_entry.items():
        found = rows.table_entry.get(name, expected)
        if found != expected and not _are_close_floats(found, expected):
            return Fault("replay-rows", found, expected, rows.table_file, rows.index, feature=name)
    return None


def compare_subtasks(episode: Episode, rows: EpisodeRows) -> Fault | None:
    """Find the first of an episode's rows whose subtask is not the one that the policy noted, if rows have any."""
    if rows.data_file is None:
        return None
    found = read_subtasks(rows.root, rows.data_file, rows.index)
    for frame, (text, expected) in enumerate(zip(found, subtasks_of(episode, rows.fps)[rows.frames], strict=False)):
        if text != expected:
            return Fault(
                "replay-rows",
                repr(text),
                repr(expected),
                rows.data_file,
                rows.index,
                frame=frame,
                feature=PERSISTENT_COLUMN,
            )
    return None


def _task_for_rows(dataset: Dataset, recording: Recording) -> Task | None:
    """Return the installed task if the rows can only be computed with it, and if it is available."""
    stored, *_ = stored_tasks(recording.root, recording.manifest)  # Only a dataset of one task can need it.
    if dataset.layout == "lewm":
        return installed_task(stored)
    # Later formats store the derived values. A third-party env is never made just because a dataset names it.
    if stored.description is not None or is_foreign(stored.name):
        return None
    try:
        task = installed_task(stored)
    except UsageError:  # The task, or MuJoCo, is not installed.
        return None
    change = output_change(task, stored, compare_images=False)
    if change:
        raise UsageError(changed_task_message(stored, change))
    return task


def _expected_lewm_values(task: Any, episode: Episode, rows: EpisodeRows) -> tuple[Arrays, dict[str, Any]]:
    """Return the columns, and the entry in the episode table, that the episode should have."""
    # Imported here, because it loads the Push-T engine.
    from manipkit.storage.columns import lewm

    table_entry = lewm.episode_row(task, episode, rows.index, rows.table_entry["planner"])
    columns = lewm.frame_columns(task, episode, rows.index, 0)
    return columns, table_entry


def _expected_lerobot_values(task: Any, episode: Episode, rows: EpisodeRows) -> tuple[Arrays, dict[str, Any]]:
    """Return the columns, and the entry in the episode table, that the episode should have."""
    is_format_1 = episode.derived is None
    if is_format_1 and task is None:
        return _as_the_dataset_has({"action": as_column(episode.actions)}, rows), {"seed": episode.seed}

    derived = derived_of(task, episode)
    if rows.shared_columns is not None:
        derived = rows.shared_columns.widen(episode.task, derived)
    task_index = rows.task_indices.get(episode.instruction, 0)
    columns = lerobot.frame_columns(episode, derived, rows.fps, rows.index, 0, task_index)
    if is_format_1:
        columns |= _select_stored_dimensions(task, columns, rows)
        del columns["task_index"]  # Format 1 does not store an episode's instruction.
    table_entry: dict[str, Any] = {"seed": episode.seed, "solved": derived.solved}
    if rows.shared_columns is not None:
        table_entry["task_name"] = episode.task
    return _as_the_dataset_has(columns, rows), table_entry


def _as_the_dataset_has(columns: Arrays, rows: EpisodeRows) -> Arrays:
    """Trim and rename an episode's columns. A trimmed episode counts from 0, and ends as the whole one did."""
    trimmed = {}
    for name, values in columns.items():
        kept = values[rows.frames]
        if name in BOOKKEEPING_COLUMNS:
            kept = values[: len(kept)]
        elif name == "next.done":
            kept = values[len(values) - len(kept) :]
        trimmed[name] = kept
    return trimmed if rows.sources is None else from_sources(rows.sources, trimmed)


def _select_stored_dimensions(task: Task, columns: Arrays, rows: EpisodeRows) -> Arrays:
    """Narrow each feature that has more dimensions than in format 1, as the lift's state has its goal.

    The dimensions are matched by name, so a column that has lost values but kept their names still counts as edited.
    """
    names_by_source = {rows.source_name(feature): names for feature, names in rows.dimension_names.items()}
    narrowed = {}
    for name, signal in task.observer.columns.items():
        stored_names = names_by_source.get(name)
        if signal.names and stored_names and set(map(str, stored_names)) < set(signal.names):
            stored_dimensions = [signal.names.index(dimension) for dimension in stored_names]
            narrowed[name] = columns[name][:, stored_dimensions]
    return narrowed


def _compare_column(found: np.ndarray | None, expected: np.ndarray, tolerance: float) -> Fault | None:
    if found is None:
        return Fault("replay-rows", "no such column", f"one of shape {expected.shape}")
    if found.shape != expected.shape:
        return Fault("replay-rows", f"shape {found.shape}", expected.shape)
    is_close = np.isclose(found, expected, rtol=_RELATIVE_TOLERANCE, atol=tolerance)
    if is_close.all():
        return None
    frame = int(is_close.all(axis=1).argmin())
    return Fault("replay-rows", found[frame], expected[frame], frame=frame)


def _are_close_floats(found: Any, expected: Any) -> bool:
    """Tell whether `expected` is a float or a list of floats, and `found` holds the same numbers but for rounding."""
    if not isinstance(expected, float | list) or np.asarray(expected).dtype.kind != "f":
        return False
    if np.shape(found) != np.shape(expected) or np.asarray(found).dtype.kind not in "fi":
        return False
    return np.allclose(found, expected, rtol=_RELATIVE_TOLERANCE, atol=_RECOMPUTED_TOLERANCE)
