"""Chooses the frames that `select --trim-idle` keeps of each episode."""

import functools
from collections.abc import Iterator

import numpy as np

from manipkit.datasets.reader.cells import read_cells
from manipkit.datasets.video_cutting import VideoCutter
from manipkit.editing.data_files import read_episodes
from manipkit.editing.plan import Plan
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import FailFastFindings
from manipkit.validation.content.idle import jitter_frames, jitter_of, motion_bounds, motion_thresholds

_MARGIN_S = 0.3
_MAX_WIDENING_S = 0.5
# An episode is not idle before its outcome is in.
_OUTCOMES = ("next.success", "next.reward")


def find_trims(plan: Plan) -> dict[int, range]:
    """Give the frames to keep of each of a plan's episodes that is idle at its start or its end.

    An episode that never moves, or that has an error, stays whole.

    Raises:
        UsageError: The dataset has neither a state nor an action, or a video does not fit its rows.
    """
    dataset = plan.dataset
    names = [name for name in (dataset.state, dataset.action) if name]
    if not names:
        raise UsageError("Idle frames are found by the state or the action, and the dataset has neither.")
    names += [name for name in _OUTCOMES if name in dataset.numeric_features]
    thresholds = _motion_thresholds(plan, names)

    @functools.lru_cache(maxsize=2 * len(plan.video_windows))
    def open_cutter(file: str) -> VideoCutter:
        return VideoCutter(dataset.root, file, dataset.fps)

    trims = {}
    for episode, values in _sound_episodes(plan, names):
        length = len(values)
        frames = _moving_frames(values, thresholds, margin=round(_MARGIN_S * dataset.fps))
        if len(frames) == length:
            continue
        table_row = plan.table_rows[episode]
        can_start = np.ones(length, bool)
        can_end = np.ones(length, bool)
        for windows in plan.video_windows.values():
            with FailFastFindings(dataset.root).catching():
                cutter = open_cutter(windows.files[table_row])
                starts, ends = cutter.can_copy(cutter.frames_of(windows.start_s[table_row], length))
            can_start &= starts
            can_end &= ends
        frames = _widened(frames, can_start, can_end, round(_MAX_WIDENING_S * dataset.fps))
        if len(frames) < length:
            trims[episode] = frames
    return trims


def _sound_episodes(plan: Plan, names: list[str]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the place in the plan of each episode that has no error, and its (rows, width) values of some features."""
    features = plan.dataset.info.features
    for episode, rows in enumerate(read_episodes(plan)):
        if plan.original_indices[episode] in plan.damaged or not set(names).issubset(rows.column_names):
            continue
        columns = [read_cells(rows[name].combine_chunks(), features[name].shape).values for name in names]
        readable = [column for column in columns if column is not None]
        if len(readable) == len(names) and len(rows) > 1:
            yield episode, np.hstack(readable, dtype=float)


def _motion_thresholds(plan: Plan, names: list[str]) -> np.ndarray:
    """Give the (width,) distance by which each value must change to count as moving."""
    window = jitter_frames(plan.dataset.fps)
    extremes = []
    jitters = []
    for _, values in _sound_episodes(plan, names):
        extremes += [values.min(axis=0), values.max(axis=0)]
        jitters.append(jitter_of(values[:window].T))
    if not extremes:
        return np.zeros(1)
    return motion_thresholds(np.ptp(extremes, axis=0), jitters)


def _moving_frames(values: np.ndarray, thresholds: np.ndarray, margin: int) -> range:
    """Give the frames from a margin before the first motion to a margin after the last, or all if there is none."""
    (first,), (last,) = motion_bounds(values.T[:, None], thresholds)
    if first == len(values):
        return range(len(values))
    return range(max(first - max(margin, 1), 0), min(last + 1 + margin, len(values)))


def _widened(frames: range, can_start: np.ndarray, can_end: np.ndarray, most_frames: int) -> range:
    """Keep a few more frames, if that lets every camera's packets be copied."""
    earlier = np.flatnonzero(can_start[frames.start :: -1][: most_frames + 1])
    later = np.flatnonzero(can_end[frames.stop - 1 :][: most_frames + 1])
    if len(earlier) and len(later):
        return range(frames.start - earlier[0], frames.stop + later[0])
    return frames
