"""Cuts the start and the end off an episode's rows."""

import numpy as np
import pyarrow as pa

from manipkit.datasets.language import PERSISTENT_COLUMN

_DONE_FLAGS = ("next.done", "next.truncated", "next.terminated")


def trim_episode(rows: pa.Table, frames: range, fps: float) -> pa.Table:
    """Keep some of an episode's rows, and make them an episode that starts at 0 s and ends as the whole one did."""
    times = np.arange(len(frames)) / fps
    columns = {"timestamp": pa.array(times)}
    for name in set(_DONE_FLAGS).intersection(rows.column_names):
        columns[name] = rows[name].take([*frames[:-1], len(rows) - 1])
    if PERSISTENT_COLUMN in rows.column_names and rows[PERSISTENT_COLUMN][0].is_valid:
        old_times = rows["timestamp"].to_numpy()
        columns[PERSISTENT_COLUMN] = _shifted_labels(rows[PERSISTENT_COLUMN][0].values, old_times, frames, times)

    kept = rows.slice(frames.start, len(frames))
    for name, column in columns.items():
        position = kept.column_names.index(name)
        if len(column):
            kept = kept.set_column(position, kept.field(position), column.cast(kept[name].type))
    return kept


def _shifted_labels(labels: pa.StructArray, old_times: np.ndarray, frames: range, times: np.ndarray) -> pa.Array:
    """Make the cells of `language_persistent` in which each kept row has the labels that it had."""
    if len(labels) == 0:
        return labels
    first_frames = np.searchsorted(old_times, labels.field("timestamp").to_numpy()) - frames.start
    kinds = [(label["style"], label["role"], label["camera"]) for label in labels.to_pylist()]
    # Of the labels of one kind that began before the first kept row, only the latest still hold there.
    latest_start = {kinds[index]: first_frames[index] for index in np.argsort(first_frames) if first_frames[index] <= 0}
    kept = [
        index
        for index, (frame, kind) in enumerate(zip(first_frames, kinds, strict=True))
        if latest_start.get(kind, 0) <= frame < len(frames)
    ]
    columns = {field.name: labels.field(field.name).take(pa.array(kept, pa.int64())) for field in labels.type}
    columns["timestamp"] = pa.array(times[first_frames[kept].clip(0)], columns["timestamp"].type)
    cell = pa.StructArray.from_arrays(list(columns.values()), fields=list(labels.type))
    offsets = len(kept) * np.arange(len(frames) + 1, dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, cell.take(np.tile(np.arange(len(kept)), len(frames))))
