"""Finds episodes that were stored twice."""

import hashlib

import numpy as np

from manipkit.datasets.reader.dataset import BOOKKEEPING_COLUMNS, Dataset
from manipkit.validation.rows import RowBlock


class DuplicateCheck:
    """Reports each episode whose fingerprint equals that of an earlier episode.

    A fingerprint holds the episode's length and, for the state and the action, their minimum, maximum and mean, and
    their first, middle and last row. A dataset with neither a state nor an action uses its other numeric features.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._features = [name for name in (dataset.state, dataset.action) if name]
        if not self._features:
            self._features = [
                name for name in dataset.numeric_features if name not in BOOKKEEPING_COLUMNS and "next." not in name
            ]
        self._first_episode_by_digest: dict[bytes, int] = {}

    def __call__(self, block: RowBlock) -> None:
        """Compare the block's episodes with each other, and with those of all earlier blocks."""
        features = [name for name in self._features if name in block.values]
        if not features:
            return
        fingerprints = _fingerprints(block, features)
        has_invalid_values = np.isnan(fingerprints).any(axis=1)
        is_comparable = ~has_invalid_values & (block.lengths > 1) & block.is_whole

        for episode in np.flatnonzero(is_comparable).tolist():
            digest = hashlib.blake2b(fingerprints[episode], digest_size=16).digest()
            index = int(block.episode_indices[episode])
            first_index = self._first_episode_by_digest.setdefault(digest, index)
            if first_index != index:
                found = f"the same values as episode {first_index}"
                block.report("episode-duplicate", block.starts[episode], found, "different values")


def _fingerprints(block: RowBlock, features: list[str]) -> np.ndarray:
    """Return an (episodes, values) float32 array, in which each episode's fingerprint is contiguous."""
    first_rows = block.starts
    middle_rows = block.starts + block.lengths // 2
    last_rows = block.bounds[1:] - 1

    parts = [block.lengths[None]]
    for name in features:
        moments = block.moments(name)
        values = block.values[name]
        parts += [moments.min, moments.max, moments.mean]
        parts += [values[:, first_rows], values[:, middle_rows], values[:, last_rows]]
    return np.ascontiguousarray(np.vstack(parts).T, np.float32)
