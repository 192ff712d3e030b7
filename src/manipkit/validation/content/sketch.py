"""Keeps a little of every episode's state and action, so that each episode can be judged against all the others."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.validation.content.state_motion import MIN_TREND_FRAMES
from manipkit.validation.placement import Placement
from manipkit.validation.rows import Moments, RowBlock

# An episode gets as many points as keep the sketch to this many values, within these limits.
_SKETCH_VALUES = 4_000_000
_FEWEST_POINTS = 16
_MOST_POINTS = 256
# Evenly spaced episodes are kept whole, up to about this many values.
_WHOLE_VALUES = 2_000_000


@dataclass(frozen=True)
class Trace:
    """One feature in each episode."""

    feature: str
    names: list[str]
    """The name of each of the feature's values."""
    points: np.ndarray
    """(width, episodes, points) the values at evenly spaced frames, from the first to the last."""
    moments: Moments
    """The exact (width, episodes) moments of all frames."""
    whole: dict[int, np.ndarray]
    """The (width, frames) values of the episodes that are kept whole, by each episode's index in the dataset."""

    def part(self, values: np.ndarray | slice = slice(None), episodes: np.ndarray | slice = slice(None)) -> Self:
        """Give some of the values in some of the episodes."""
        names = np.array(self.names, object)[values].tolist()
        moments = Moments(*(moment[values][:, episodes] for moment in self.moments))
        whole = {index: rows[values] for index, rows in self.whole.items()}
        return type(self)(self.feature, names, self.points[values][:, episodes], moments, whole)


@dataclass(frozen=True)
class Sketch:
    """The episodes that have all of their rows and no invalid value, and that are long enough to show a trend."""

    fps: float
    indices: np.ndarray
    """(episodes,) the index of each episode in the dataset."""
    lengths: np.ndarray
    """(episodes,) the number of frames in each."""
    state: Trace | None
    action: Trace | None

    @property
    def traces(self) -> list[Trace]:
        """The state and the action, as far as the dataset has them."""
        return [trace for trace in (self.state, self.action) if trace is not None]

    @cached_property
    def frames(self) -> np.ndarray:
        """(episodes, points) the frame of each point."""
        return _spaced_frames(self.lengths, self.traces[0].points.shape[2])

    def only(self, is_kept: np.ndarray) -> Self:
        """Give the episodes that the (episodes,) mask marks."""
        if is_kept.all():
            return self
        state, action = (trace and trace.part(episodes=is_kept) for trace in (self.state, self.action))
        return type(self)(self.fps, self.indices[is_kept], self.lengths[is_kept], state, action)


class Sketcher:
    """Makes the sketch. Call it with each block of rows, and then call `finish`."""

    def __init__(self, dataset: Dataset, placement: Placement) -> None:
        self._dataset = dataset
        self._features = [name for name in (dataset.state, dataset.action) if name]
        width = sum(dataset.info.features[name].width for name in self._features)
        affordable_points = _SKETCH_VALUES // max(width * len(placement.row_counts), 1)
        longest = int(placement.row_counts.max(initial=1))
        self._point_count = min(max(affordable_points, _FEWEST_POINTS), _MOST_POINTS, longest)
        self._whole_stride = max(math.ceil(placement.total_rows * width / _WHOLE_VALUES), 1)

        self._indices: list[np.ndarray] = []
        self._lengths: list[np.ndarray] = []
        self._points: dict[str, list[np.ndarray]] = {name: [] for name in self._features}
        self._moments: dict[str, list[Moments]] = {name: [] for name in self._features}
        self._whole: dict[str, dict[int, np.ndarray]] = {name: {} for name in self._features}

    def __call__(self, block: RowBlock) -> None:
        """Add the block's episodes."""
        if not self._features or not block.values.keys() >= set(self._features):
            return
        is_sound = block.is_whole & (block.lengths >= MIN_TREND_FRAMES)
        for name in self._features:
            is_sound &= np.isfinite(block.moments(name).std).all(axis=0)
        episodes = np.flatnonzero(is_sound)
        if len(episodes) == 0:
            return

        self._indices.append(block.episode_indices[episodes])
        self._lengths.append(block.lengths[episodes])
        rows = block.starts[episodes, None] + _spaced_frames(block.lengths[episodes], self._point_count)
        kept_whole = episodes[(block.first_episode + episodes) % self._whole_stride == 0]
        for name in self._features:
            values = block.values[name]
            self._points[name].append(values.take(rows, axis=1).astype(np.float32, copy=False))
            self._moments[name].append(Moments(*(moment[:, episodes] for moment in block.moments(name))))
            for episode in kept_whole.tolist():
                index = int(block.episode_indices[episode])
                self._whole[name][index] = values[:, block.rows(episode)].astype(np.float32)

    def finish(self) -> Sketch | None:
        """Give the sketch, or None if no episode could be sketched."""
        if not self._indices:
            return None
        dataset = self._dataset
        state, action = (self._trace(name) if name else None for name in (dataset.state, dataset.action))
        return Sketch(dataset.fps, np.concatenate(self._indices), np.concatenate(self._lengths), state, action)

    def _trace(self, name: str) -> Trace:
        points = np.concatenate(self._points[name], axis=1)
        names = self._dataset.info.features[name].dimension_names(len(points))
        return Trace(name, names, points, Moments.side_by_side(self._moments[name]), self._whole[name])


def _spaced_frames(lengths: np.ndarray, count: int) -> np.ndarray:
    return np.outer(lengths - 1, np.linspace(0, 1, count)).round().astype(np.int64)
