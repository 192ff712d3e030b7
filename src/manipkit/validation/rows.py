"""Defines the block of whole episodes that each row check receives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manipkit.datasets.reader.rows import Block
from manipkit.runtime.findings import Findings
from manipkit.validation.placement import Describe, Placement


class Moments(NamedTuple):
    """Summarises each dimension of a feature in each of several episodes.

    Each field is (width, episodes), in the feature's units. It is NaN where an episode has an invalid or unknown value.
    """

    min: np.ndarray
    max: np.ndarray
    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def side_by_side(cls, parts: "list[Moments]") -> "Moments":
        """Join the moments of several groups of episodes."""
        return cls(*(np.hstack(moment) for moment in zip(*parts, strict=True)))

    def pooled(self, counts: np.ndarray) -> "Moments":
        """Combine the episodes into (width, 1) moments of all of their rows, given their (episodes,) row counts."""
        mean, std = _pool(self.mean, self.std, counts / counts.sum())
        return Moments(self.min.min(axis=1, keepdims=True), self.max.max(axis=1, keepdims=True), mean, std)


@dataclass
class RowBlock(Block):
    """Holds the rows of consecutive whole episodes, and reports faults in them.

    Rows and episodes are counted from the start of the block. `values` holds each numeric feature as (width, rows).

    Attributes:
        episode_indices: (episodes,) the dataset's index of each episode.
        table_rows: (episodes,) each episode's row in the episode table, or `UNLISTED`.
        is_whole: (episodes,) whether each episode is listed, and has neither missing nor extra rows.
    """

    placement: Placement
    findings: Findings

    def __post_init__(self) -> None:
        episodes = slice(self.first_episode, self.first_episode + len(self.starts))
        self.episode_indices = self.placement.episode_indices[episodes]
        self.table_rows = self.placement.table_rows[episodes]
        self.is_whole = self.placement.is_whole[episodes]
        self._moments: dict[str, Moments] = {}

    @property
    def total_rows(self) -> int:
        """The number of rows in the block."""
        return int(self.bounds[-1])

    def moments(self, name: str) -> Moments:
        """Return a feature's moments in each episode. They are computed once, and shared by all checks."""
        if name not in self._moments:
            self._moments[name] = self._compute_moments(self.values[name])
        return self._moments[name]

    def mean_and_std(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the (width, 1) mean and standard deviation of a feature over the block.

        For each dimension, the episodes in which it has an invalid or unknown value are left out.
        """
        moments = self.moments(name)
        valid_rows = np.where(np.isnan(moments.mean), 0, self.lengths)
        weights = valid_rows / valid_rows.sum(axis=1, keepdims=True)
        return _pool(np.nan_to_num(moments.mean), np.nan_to_num(moments.std), weights)

    def inverse_std(self, name: str) -> np.ndarray:
        """Return the (width, 1) float32 factors that turn a feature's units into standard deviations.

        The factor is 0 for a dimension that is constant apart from rounding.
        """
        mean, std = self.mean_and_std(name)
        rounding = 1e-6 * np.abs(mean) + 1e-12
        return np.where(std > rounding, 1 / std, 0).astype(np.float32)

    def report_rows(self, code: str, rows: np.ndarray, describe: Describe, feature: str | None) -> None:
        """Report a fault in any number of rows.

        Args:
            code: The finding's code.
            rows: (cases,) rows of this block. It may be empty.
            describe: Describes the fault in one of those rows.
            feature: The feature at fault, if there is one.
        """
        dataset_rows = self.placement.bounds[self.first_episode] + rows
        self.placement.report_rows(self.findings, code, dataset_rows, lambda case: describe(rows[case]), feature)

    def report(self, code: str, row: int, found: object, expected: object, feature: str | None = None) -> None:
        """Report a fault in one row of this block."""
        self.report_rows(code, np.array([row]), lambda _: (found, expected), feature)

    def _compute_moments(self, values: np.ndarray) -> Moments:
        # One float64 copy serves for both sums.
        scratch = values.astype(np.float64)
        mean = self.sum_per_episode(scratch) / self.lengths
        np.square(scratch, out=scratch)
        variance = self.sum_per_episode(scratch) / self.lengths - mean**2

        minimum = np.minimum.reduceat(values, self.starts, axis=1).astype(np.float64)
        maximum = np.maximum.reduceat(values, self.starts, axis=1).astype(np.float64)
        return Moments(minimum, maximum, mean, np.sqrt(np.maximum(variance, 0)))


RowCheck = Callable[[RowBlock], None]
"""A check that is called with each block of the dataset in turn."""


def _pool(means: np.ndarray, stds: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Combine (width, groups) means and standard deviations, by weights that sum to 1 over the groups."""
    mean = (means * weights).sum(axis=1, keepdims=True)
    variance = ((stds**2 + (means - mean) ** 2) * weights).sum(axis=1, keepdims=True)
    return mean, np.sqrt(variance)
