"""Finds the idle start and end of each episode, and cuts them off its rows."""

import functools

import numpy as np
import pyarrow as pa

from manipkit.datasets.language import PERSISTENT_COLUMN
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.rows import read_blocks
from manipkit.datasets.video_cutting import VideoCutter
from manipkit.editing.plan import Plan
from manipkit.runtime.errors import UsageError

# A value has moved once it has left its first value by this share of its range in the dataset, and by more than jitter.
_MOVED_SHARE = 0.02
_JITTER_STEPS = 4
_JITTER_WINDOW_S = 0.3
_MARGIN_S = 0.3
_MAX_WIDENING_S = 0.5
# An episode is not idle before its outcome is in.
_OUTCOMES = ("next.success", "next.reward")
_DONE_FLAGS = ("next.done", "next.truncated", "next.terminated")


def find_trims(plan: Plan) -> dict[int, range]:
    """Give the frames to keep of each of a plan's episodes that is idle at its start or its end.

    An episode that never moves, or that has an error, stays whole.

    Raises:
        UsageError: The dataset has neither a state nor an action, or its rows do not lie as its episode table says.
    """
    dataset = plan.dataset
    signals = [name for name in (dataset.state, dataset.action) if name]
    if not signals:
        raise UsageError("Idle frames are found by the state or the action, and the dataset has neither.")
    if not plan.placement.complete or plan.placement.row_order is not None:
        raise UsageError("Rows of the dataset are lost or out of order. Run `manipkit repair` before you trim it.")
    moving = _moving_frames(dataset, signals + [name for name in _OUTCOMES if name in dataset.numeric_features])

    @functools.lru_cache(maxsize=2 * len(plan.video_windows))
    def open_cutter(file: str) -> VideoCutter:
        return VideoCutter(dataset.root, file, dataset.fps)

    trims = {}
    for episode, table_row in enumerate(plan.table_rows.tolist()):
        length = int(plan.lengths[episode])
        if not 0 < len(moving[table_row]) < length or plan.original_indices[episode] in plan.damaged:
            continue
        can_start = np.ones(length, bool)
        can_end = np.ones(length, bool)
        for windows in plan.video_windows.values():
            cutter = open_cutter(windows.files[table_row])
            starts, ends = cutter.can_copy(cutter.frames_of(windows.start_s[table_row], length))
            can_start &= starts
            can_end &= ends
        frames = _widened(moving[table_row], can_start, can_end, round(_MAX_WIDENING_S * dataset.fps))
        if len(frames) < length:
            trims[episode] = frames
    return trims


def _moving_frames(dataset: Dataset, names: list[str]) -> list[range]:
    """Give each episode's frames from a margin before its first motion to a margin after its last."""
    thresholds = _motion_thresholds(dataset, names)
    margin = round(_MARGIN_S * dataset.fps)
    spans = []
    for block in read_blocks(dataset, names):
        values = np.vstack([block.values[name] for name in names], dtype=float)
        for episode, length in enumerate(block.lengths.tolist()):
            rows = values[:, block.rows(episode)]
            has_started = np.flatnonzero((np.abs(rows - rows[:, :1]) > thresholds).any(axis=0))
            has_not_ended = np.flatnonzero((np.abs(rows - rows[:, -1:]) > thresholds).any(axis=0))
            if len(has_started) and len(has_not_ended):
                spans.append(range(max(has_started[0] - margin, 0), min(has_not_ended[-1] + 2 + margin, length)))
            else:
                spans.append(range(0))
    return spans


def _motion_thresholds(dataset: Dataset, names: list[str]) -> np.ndarray:
    """Give the (width, 1) distance by which each value must change to count as moving."""
    window = max(round(_JITTER_WINDOW_S * dataset.fps), 2)
    lows = []
    highs = []
    jitters = []
    for block in read_blocks(dataset, names):
        values = np.vstack([block.values[name] for name in names], dtype=float)
        lows.append(np.fmin.reduce(values, axis=1))
        highs.append(np.fmax.reduce(values, axis=1))
        for episode in np.flatnonzero(block.lengths > 1).tolist():
            steps = np.diff(values[:, block.rows(episode)][:, :window])
            jitters.append(np.sqrt(np.mean(np.nan_to_num(steps) ** 2, axis=1)))
    ranges = np.fmax.reduce(highs) - np.fmin.reduce(lows)
    jitter = np.median(jitters, axis=0) if jitters else 0
    return np.maximum(_MOVED_SHARE * ranges, _JITTER_STEPS * jitter)[:, None]


def _widened(frames: range, can_start: np.ndarray, can_end: np.ndarray, most_frames: int) -> range:
    """Keep a few more frames, if that lets every camera's packets be copied."""
    earlier = np.flatnonzero(can_start[frames.start :: -1][: most_frames + 1])
    later = np.flatnonzero(can_end[frames.stop - 1 :][: most_frames + 1])
    if len(earlier) and len(later):
        return range(frames.start - earlier[0], frames.stop + later[0])
    return frames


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
