"""Keeps a seeded sample of a dataset's rows, from which quantiles are estimated."""

import collections
from collections.abc import Collection

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.validation.rows import RowBlock

_MOST_VALUES = 1_000_000
_FEWEST_ROWS = 5000


class RowSample:
    """Holds all rows of some features in a small dataset, and an even share of them in a large one."""

    def __init__(self, dataset: Dataset, names: Collection[str], total_rows: int) -> None:
        self._names = [name for name in dataset.numeric_features if name in names]
        width = sum(dataset.info.features[name].width for name in self._names)
        self._share = max(_MOST_VALUES / max(width, 1), _FEWEST_ROWS) / max(total_rows, 1)
        self._rng = np.random.default_rng(0)
        self._parts: dict[str, list[np.ndarray]] = collections.defaultdict(list)

    def __call__(self, block: RowBlock) -> None:
        """Add the sample of one block."""
        rows = np.arange(block.total_rows)
        if self._share < 1:
            # Evenly spaced rows could all fall on the same frames of episodes that have one length.
            rows = np.sort(self._rng.choice(rows, int(self._share * len(rows)) + 1, replace=False))
        for name in self._names:
            if name in block.values:
                self._parts[name].append(block.values[name].take(rows, axis=1))

    def values(self, name: str) -> np.ndarray:
        """Give a feature's (width, sampled rows) values. Some block must have had the feature."""
        return np.hstack(self._parts[name])
