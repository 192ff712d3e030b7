"""Finds episodes that were stored twice."""

import hashlib

import numpy as np

from manipkit.datasets.reader.dataset import BOOKKEEPING, Dataset
from manipkit.validation.rows import Rows


class Duplicates:
    def __init__(self, dataset: Dataset) -> None:
        main = [name for name in (dataset.state, dataset.action) if name]
        self._names = main or [name for name in dataset.numeric if name not in BOOKKEEPING and "next." not in name]
        self._seen: dict[bytes, int] = {}

    def __call__(self, rows: Rows) -> None:
        """Episodes are told apart by their length, their moments and three of their rows."""
        marks = [rows.lengths[None]]
        for name in (name for name in self._names if name in rows.values):
            probes = rows.starts, rows.starts + rows.lengths // 2, rows.bounds[1:] - 1
            marks += [*rows.moments(name)[:3], *(rows.values[name][:, probe] for probe in probes)]
        if len(marks) == 1:
            return
        table = np.ascontiguousarray(np.vstack(marks).T, np.float32)
        for episode in np.flatnonzero(~np.isnan(table).any(axis=1) & (rows.lengths > 1) & rows.whole).tolist():
            key, index = hashlib.blake2b(table[episode], digest_size=16).digest(), int(rows.index[episode])
            if (first := self._seen.setdefault(key, index)) != index:
                rows.add("episode-duplicate", rows.starts[episode], f"the values of episode {first}", "its own")
