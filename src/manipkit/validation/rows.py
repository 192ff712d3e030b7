"""A block of whole episodes as the checks see it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from manipkit.datasets.reader.rows import Block
from manipkit.runtime.findings import Findings
from manipkit.validation.placement import Describe, Placement


class Moments(NamedTuple):
    """Each is (width, episodes), and NaN where an episode has an invalid or unknown value."""

    min: np.ndarray
    max: np.ndarray
    mean: np.ndarray
    std: np.ndarray

    def pooled(self, counts: np.ndarray) -> "Moments":
        """Of all the episodes together, as (width, 1)."""
        weights = counts / counts.sum()
        mean = (self.mean * weights).sum(axis=1, keepdims=True)
        variance = ((self.std**2 + (self.mean - mean) ** 2) * weights).sum(axis=1, keepdims=True)
        return Moments(self.min.min(axis=1)[:, None], self.max.max(axis=1)[:, None], mean, np.sqrt(variance))


@dataclass
class Rows(Block):
    placement: Placement
    findings: Findings

    def __post_init__(self) -> None:
        stored = slice(self.first, self.first + len(self.starts))
        self.index, self.listed, self.whole = (
            each[stored] for each in (self.placement.index, self.placement.listed, self.placement.whole)
        )
        self._moments: dict[str, Moments] = {}

    def moments(self, name: str) -> Moments:
        if name not in self._moments:
            values = self.values[name]
            precise = values.astype(np.float64)
            mean = self.sums(precise) / self.lengths
            variance = self.sums(np.square(precise, out=precise)) / self.lengths - mean**2
            low, high = (
                end.reduceat(values, self.starts, axis=1).astype(np.float64) for end in (np.minimum, np.maximum)
            )
            self._moments[name] = Moments(low, high, mean, np.sqrt(np.maximum(variance, 0)))
        return self._moments[name]

    def flag(self, code: str, rows: Any, describe: Describe, feature: str | None) -> None:
        """`describe` is given a row of this block."""
        rows = np.atleast_1d(rows)
        first = self.placement.bounds[self.first]
        self.placement.flag(self.findings, code, first + rows, lambda place: describe(rows[place]), feature)

    def add(self, code: str, row: int, found: object, expected: object, feature: str | None = None) -> None:
        self.flag(code, row, lambda _: (found, expected), feature)


class RowCheck(Protocol):
    def __call__(self, rows: Rows) -> None: ...


def spread_of(rows: Rows, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each dimension's mean and standard deviation, as (width, 1), over the episodes in which it is all valid."""
    moments = rows.moments(name)
    weights = ~np.isnan(moments.mean) * rows.lengths
    weights, means = weights / weights.sum(axis=1, keepdims=True), np.nan_to_num(moments.mean)
    mean = (means * weights).sum(axis=1, keepdims=True)
    variance = ((np.nan_to_num(moments.std) ** 2 + (means - mean) ** 2) * weights).sum(axis=1, keepdims=True)
    return mean, np.sqrt(variance)


def inverse_spread(rows: Rows, name: str) -> np.ndarray:
    """Zero for a dimension that is constant, but for rounding."""
    mean, std = spread_of(rows, name)
    return np.where(std > 1e-6 * np.abs(mean) + 1e-12, 1 / std, 0).astype(np.float32)
