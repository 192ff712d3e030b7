"""Keeps what a report needs of a dataset's rows, in bounded memory, as the validator reads them."""

import math

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.reports.measures import row_measures, row_values
from manipkit.validation.placement import UNLISTED
from manipkit.validation.rows import RowBlock
from manipkit.world.observer import Arrays

MAX_PLOTTED_DIMENSIONS = 16
"""How many of the action's first dimensions are plotted."""
MAX_PLOTTED_CURVES = 500

_MAX_PLOTTED_ROWS = 200_000
_MAX_JERK_DIMENSIONS = 32
_JERK_ORDER = 3


class RowDigest:
    """Call `add` with each block. Episodes are in the order of the episode table, and have NaN if they were not read.

    Attributes:
        measures: The (episodes,) values of each measure of the rows.
        jerks: For the state and the action, the (dimensions, episodes) mean size of the third difference.
        has_nonzero_action: Whether any action is not zero.
        reward_curves: The (frames,) rewards of some evenly spaced episodes.
    """

    def __init__(self) -> None:
        self.measures: Arrays = {}
        self.jerks: Arrays = {}
        self.has_nonzero_action = False
        self.reward_curves: list[np.ndarray] = []
        self._actions: list[np.ndarray] = []
        self._speeds: list[np.ndarray] = []

    def add(self, dataset: Dataset, block: RowBlock) -> None:
        """Measure the episodes of a block, and keep a sample of its rows to plot."""
        values = row_values(dataset, block)
        for name, measure in row_measures(dataset, block, values).items():
            _store(self.measures, name, measure, block, len(dataset.episodes))
        for feature, rows in ((dataset.state, values.state), (dataset.action, values.action)):
            if feature is not None and rows is not None:
                _store(self.jerks, feature, _mean_jerk(block, rows), block, len(dataset.episodes))

        # Each sample is copied, since a view would keep its whole block in memory.
        row_stride = math.ceil(block.placement.total_rows / _MAX_PLOTTED_ROWS)
        if values.action is not None:
            self.has_nonzero_action |= bool(values.action.any())
            self._actions.append(values.action[:MAX_PLOTTED_DIMENSIONS, ::row_stride].copy())
        if values.speed is not None:
            self._speeds.append(values.speed[::row_stride].copy())
        if values.reward is not None:
            curve_stride = math.ceil(len(dataset.episodes) / MAX_PLOTTED_CURVES)
            plotted_episodes = range(-block.first_episode % curve_stride, len(block.starts), curve_stride)
            self.reward_curves += [values.reward[block.rows(episode)].copy() for episode in plotted_episodes]

    @property
    def sampled_actions(self) -> np.ndarray | None:
        """(dimensions, rows) the first dimensions of the action, in evenly spaced rows."""
        return np.hstack(self._actions) if self._actions else None

    @property
    def sampled_speeds(self) -> np.ndarray | None:
        """(rows,) the norm of the state's change per second, in evenly spaced rows."""
        return np.concatenate(self._speeds) if self._speeds else None


def _store(arrays: Arrays, name: str, values: np.ndarray, block: RowBlock, episode_count: int) -> None:
    """Put the (..., episodes of the block) values at their episodes' rows in the episode table."""
    if name not in arrays:
        arrays[name] = np.full((*values.shape[:-1], episode_count), np.nan)
    is_listed = block.table_rows != UNLISTED
    arrays[name][..., block.table_rows[is_listed]] = values[..., is_listed]


def _mean_jerk(block: RowBlock, rows: np.ndarray) -> np.ndarray:
    rows = rows[:_MAX_JERK_DIMENSIONS]
    sizes = np.zeros_like(rows)
    sizes[:, _JERK_ORDER:] = np.abs(np.diff(rows, _JERK_ORDER))
    sizes[:, block.frames < _JERK_ORDER] = 0
    return block.sum_per_episode(sizes) / np.maximum(block.lengths - _JERK_ORDER, 0)
