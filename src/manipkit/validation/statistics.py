"""Compares the statistics that a dataset states with its numeric data."""

import collections

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.stats import Stats
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.placement import Placement
from manipkit.validation.quantiles import find_wrong_quantile
from manipkit.validation.row_sample import RowSample
from manipkit.validation.rows import Moments, RowBlock
from manipkit.validation.stated_stats import MOMENT_KEYS, StatedStats

# An extreme or a quantile may be off by one part in this many of the feature's range.
_RANGE_PARTS = 1000
_MEAN_TOLERANCE_IN_STDS = 0.01
_VARIANCE_RELATIVE_TOLERANCE = 0.02


class StatisticsCheck:
    """Checks per-episode statistics block by block, and the overall statistics once every block has been seen.

    Where a feature has an invalid or unknown value, its statistics cannot be judged.
    """

    def __init__(self, dataset: Dataset, stated: StatedStats, sample: RowSample) -> None:
        self._stated = stated
        self._sample = sample
        self._declared = dataset.info.features
        self._features = [
            name for name in dataset.numeric_features if name in stated.overall or name in stated.per_episode
        ]
        self._block_moments: dict[str, list[Moments]] = collections.defaultdict(list)
        self._block_row_counts: dict[str, list[int]] = collections.defaultdict(list)

    def check_block(self, block: RowBlock) -> None:
        """Check the statistics of the block's episodes, and gather what `check_overall` needs from its rows."""
        for name in self._features:
            if name not in block.values:
                continue
            if name in self._stated.per_episode:
                self._check_episodes(block, name)
            if name in self._stated.overall:
                self._block_moments[name].append(block.moments(name).pooled(block.lengths))
                self._block_row_counts[name].append(block.total_rows)

    def check_overall(self, placement: Placement, findings: Findings) -> None:
        """Check the statistics of the whole dataset, and report at most one fault for each feature."""
        if not placement.complete:
            findings.skipped["statistics of the whole"] = "rows are missing or unlisted"
            return
        for name in self._block_moments:
            self._check_overall_feature(name, placement, findings)

    def _check_episodes(self, block: RowBlock, name: str) -> None:
        stated = {key: values[:, block.table_rows] for key, values in self._stated.per_episode[name].items()}
        actual = _pool_to_width(block.moments(name), len(stated["mean"]))
        for episode, fault in _compare_moments(stated, actual, block.lengths).items():
            if block.is_whole[episode]:
                fault.code = self._stated.per_episode_code(fault.code)
                fault.file = self._stated.per_episode_file
                fault.feature = name
                fault.episode = block.episode_indices[episode]
                self._stated.pending_faults.append(fault)

    def _check_overall_feature(self, name: str, placement: Placement, findings: Findings) -> None:
        stated = self._stated.overall[name]
        row_counts = np.array(self._block_row_counts[name])
        actual = Moments.side_by_side(self._block_moments[name]).pooled(row_counts)
        if np.isnan(actual.mean).any() or row_counts.sum() != placement.total_rows:
            findings.skipped[f"statistics of {name}"] = "the feature has invalid or unknown values"
            return

        chunk_length = self._relative_action_chunk_length(placement.row_counts) if name == "action" else None
        if chunk_length is not None:
            found = f"a count of {self._stated_count(name):.0f}, which fits action chunks of {chunk_length} frames"
            findings.add("stats-relative", found, placement.total_rows, file=lerobot.STATS_PATH, feature=name)
            findings.skipped[f"statistics of {name}"] = "they were computed from relative actions"
            return

        actual = _pool_to_width(actual, len(stated["mean"]))
        # The whole dataset is compared as if it were the one episode 0.
        fault = _compare_moments(stated, actual, row_counts.sum(keepdims=True)).get(0)
        if fault is None:
            # Quantiles are pooled from those of the episodes, and each can let one row more than its share pass.
            pooling_excess = len(placement.episode_indices) / placement.total_rows
            names = self._declared[name].dimension_names(len(stated["mean"]))
            margin = _extreme_tolerance(actual)
            fault = find_wrong_quantile(stated, actual, self._sample.values(name), names, margin, pooling_excess)
        if fault is not None:
            fault.file = lerobot.STATS_PATH
            fault.feature = name
            findings.add_fault(fault)

    def _relative_action_chunk_length(self, lengths: np.ndarray) -> int | None:
        """Return the chunk length if the action's statistics are those of relative actions, and otherwise None.

        LeRobot computes such statistics over every action chunk of one length. Only their count gives them away.
        """
        action_count = self._stated_count("action")
        state_count = self._stated_count("observation.state")
        # Statistics that are merely stale have the same count for both.
        if action_count == 0 or state_count == 0 or action_count == state_count:
            return None
        return find_chunk_length(action_count, lengths)

    def _stated_count(self, name: str) -> float:
        """Return the count in a feature's overall statistics, or 0 if there is none."""
        stats = self._stated.overall.get(name, {})
        return stats["count"].item() if "count" in stats else 0


def rows_in_chunks(chunk: int, lengths: np.ndarray) -> int:
    """Count the rows of all action chunks, where a chunk is any `chunk` consecutive rows of one episode.

    Args:
        chunk: The length of a chunk, in rows.
        lengths: (episodes,) the length of each episode, in rows.
    """
    chunks_per_episode = np.maximum(lengths - chunk + 1, 0)
    return chunk * int(chunks_per_episode.sum())


def find_chunk_length(count: float, lengths: np.ndarray) -> int | None:
    """Find the shortest chunk length above 1 for which `rows_in_chunks` gives `count`, or None if there is none.

    Args:
        count: The count that the action's statistics state.
        lengths: (episodes,) the length of each episode, in rows.
    """
    for chunk in range(2, lengths.max() + 1):
        if count % chunk == 0 and rows_in_chunks(chunk, lengths) == count:
            return chunk
    return None


def _pool_to_width(moments: Moments, stated_width: int) -> Moments:
    """Pool the moments of a matrix feature over all but its last axis, if its stated statistics were pooled so."""
    width, episodes = moments.mean.shape
    if width == stated_width:
        return moments
    shape = (-1, stated_width, episodes)
    means = moments.mean.reshape(shape)
    variance = (moments.std.reshape(shape) ** 2).mean(axis=0) + means.var(axis=0)
    return Moments(
        min=moments.min.reshape(shape).min(axis=0),
        max=moments.max.reshape(shape).max(axis=0),
        mean=means.mean(axis=0),
        std=np.sqrt(variance),
    )


def _compare_moments(stated: Stats, actual: Moments, row_counts: np.ndarray) -> dict[int, Fault]:
    """Compare stated moments and counts with the actual ones.

    Args:
        stated: (width, episodes) statistics by key.
        actual: (width, episodes) moments of the data.
        row_counts: (episodes,) the number of rows in each episode.

    Returns:
        The first fault of each episode that has one, by the episode's position. Stale moments come before wrong counts.
    """
    is_wrong = _find_wrong_moments(stated, actual, row_counts)
    is_judged = ~np.isnan(actual.mean).any(axis=0)
    is_stale = is_wrong.any(axis=(0, 1)) & is_judged

    faults = {}
    for episode in np.flatnonzero(is_stale).tolist():
        moment, element = np.argwhere(is_wrong[..., episode])[0]
        key = MOMENT_KEYS[moment]
        found = f"{key} {stated[key][element, episode]:.6g} at element {element}"
        faults[episode] = Fault("stats-stale", found, f"{getattr(actual, key)[element, episode]:.6g}")

    if "count" in stated:
        stated_counts = stated["count"].ravel()
        is_miscounted = (stated_counts != row_counts) & ~np.isnan(stated_counts)
        for episode in np.flatnonzero(is_miscounted & is_judged & ~is_stale).tolist():
            faults[episode] = Fault("stats-count", f"count {stated_counts[episode]:.0f}", row_counts[episode])
    return faults


def _find_wrong_moments(stated: Stats, actual: Moments, row_counts: np.ndarray) -> np.ndarray:
    """Return a (4, width, episodes) mask of the stated moments that are out of tolerance, ordered as `MOMENT_KEYS`.

    Each tolerance has a term that grows with the size of the values, to allow for sums that were kept in float32.
    """
    magnitude = np.abs(actual.mean)
    variance = actual.std**2
    extreme_tolerance = _extreme_tolerance(actual)
    mean_tolerance = _MEAN_TOLERANCE_IN_STDS * actual.std + 1e-4 * magnitude + 1e-6
    # The writer may have divided by n - 1, and not by n.
    bessel_correction = 1 / np.maximum(row_counts - 1, 1)
    variance_tolerance = variance * (_VARIANCE_RELATIVE_TOLERANCE + bessel_correction) + 2e-5 * magnitude**2 + 1e-10

    min_is_wrong = np.abs(stated["min"] - actual.min) > extreme_tolerance
    max_is_wrong = np.abs(stated["max"] - actual.max) > extreme_tolerance
    mean_is_wrong = np.abs(stated["mean"] - actual.mean) > mean_tolerance
    std_is_wrong = (np.abs(stated["std"] ** 2 - variance) > variance_tolerance) | (stated["std"] < 0)
    return np.stack([min_is_wrong, max_is_wrong, mean_is_wrong, std_is_wrong])


def _extreme_tolerance(actual: Moments) -> np.ndarray:
    return (actual.max - actual.min) / _RANGE_PARTS + 1e-5 * np.abs(actual.mean) + 1e-6
