"""Where the episodes really lie among the rows, whatever the episode table says."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from manipkit.runtime.findings import EXAMPLES, Findings

Describe = Callable[[int], tuple[object, object]]
"""What was found at a place, and what was expected."""


@dataclass
class Placement:
    """Rows are numbered through `files`. A *stored* episode is a run of rows."""

    files: list[str]
    file_bounds: np.ndarray
    bounds: np.ndarray
    """The first row of each stored episode, and the end of the last, once the rows are put in `order`."""
    index: np.ndarray
    """Each stored episode's number."""
    listed: np.ndarray
    """Each stored episode's row in the episode table, or -1."""
    lengths: np.ndarray
    """For each row of the table: the frames that its episode has, or had before it lost some. 0 if it repeats a row."""
    order: np.ndarray | None = None
    """The rows as they should lie, if they do not."""
    lost: list[int] = field(default_factory=list)
    """The numbers of the episodes that the totals count, but that have neither rows nor a place in the table."""

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.bounds)

    @cached_property
    def whole(self) -> np.ndarray:
        """For each stored episode: whether it is listed, and has all its rows and no more."""
        return (self.listed >= 0) & (self.counts == self.lengths[self.listed])

    @property
    def complete(self) -> bool:
        """Whether every episode is listed, and has all of its rows."""
        return not self.lost and bool(self.whole.all()) and len(self.listed) == np.count_nonzero(self.lengths)

    def file_numbers(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.file_bounds, rows, "right") - 1

    def stored_rows(self, episode: int) -> np.ndarray:
        start, stop = self.bounds[episode : episode + 2]
        return np.arange(start, stop) if self.order is None else self.order[start:stop]

    def flag(self, findings: Findings, code: str, rows: np.ndarray, describe: Describe, feature: str | None) -> None:
        """Gives an example from each of the first few episodes. `describe` takes a place in `rows`."""
        if not len(rows):
            return
        ranks = rows if self.order is None else self._ranks[rows]
        stored, firsts, counts = np.unique(
            np.searchsorted(self.bounds, ranks, "right") - 1, return_index=True, return_counts=True
        )
        for number, (episode, first) in enumerate(zip(stored[:EXAMPLES], firsts, strict=False)):
            is_last = number == EXAMPLES - 1
            findings.add(
                code,
                *describe(first),
                file=self.files[self.file_numbers(rows[first])],
                episode=self.index[episode],
                frame=ranks[first] - self.bounds[episode],
                feature=feature,
                count=counts[number:].sum() if is_last else counts[number],
                episodes=self.index[stored] if is_last else (),
            )

    @cached_property
    def _ranks(self) -> np.ndarray:
        assert self.order is not None
        return np.argsort(self.order)
