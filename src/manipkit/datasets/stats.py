"""Exact statistics of a dataset's features, under the names that LeRobot gives them.

A quantile is interpolated linearly between the two nearest values, as `np.quantile` does. Each function here
therefore finds the same few order statistics, the values at given ranks of the sorted data, in its own way.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
"""The name of each quantile that LeRobot stores, and its probability."""
BYTE_LEVELS = np.arange(256) / 255
"""(256,) the intensity, from 0 to 1, that each value of an 8-bit colour channel stands for."""

Stats = dict[str, np.ndarray]
"""The statistics of one feature: `min`, `max`, `mean`, `std`, `count`, and each of `QUANTILES`."""
BatchReader = Callable[[], Iterable[Mapping[str, np.ndarray]]]
"""A function that starts a new pass over a table. Each batch maps a feature's name to its (rows, ...) values."""

_PROBABILITIES = np.array(list(QUANTILES.values()))
_PROBES_PER_PASS = 2048

# These are the places of the order statistics in what `_needed_ranks` returns.
_MINIMUM = 0
_MAXIMUM = 1
_BELOW_QUANTILES = slice(2, 2 + len(QUANTILES))
_ABOVE_QUANTILES = slice(2 + len(QUANTILES), None)


def array_stats(values: np.ndarray) -> Stats:
    """Compute the statistics of a feature whose rows fit in memory.

    Args:
        values: (rows, ...) numbers or booleans. The axes after the first are flattened to one of length `width`.

    Returns:
        A (width,) float64 array for each statistic, and the number of rows as the (1,) `count`.
    """
    sorted_rows = np.sort(_as_matrix(values).astype(np.float64), axis=0)
    count = len(sorted_rows)
    order_statistics = sorted_rows[_needed_ranks(count)]
    return _assemble_stats(count, sorted_rows.mean(axis=0), sorted_rows.std(axis=0), order_statistics)


def image_stats(histogram: np.ndarray, frames: int, levels: np.ndarray = BYTE_LEVELS) -> Stats:
    """Compute a camera's statistics, channel by channel, from a histogram of its pixels.

    Args:
        histogram: (channels, bins) how many pixels fell into each bin, over all frames.
        frames: The number of frames. LeRobot states this as the `count`, and not the number of pixels.
        levels: (bins,) the value that each bin stands for, in rising order: an intensity, or a depth in metres.

    Returns:
        A (channels, 1, 1) array for each statistic, and the (1,) `count`.
    """
    pixel_count = int(histogram[0].sum())
    mean = (histogram * levels).sum(axis=1) / pixel_count
    squared_deviations = (levels - mean[:, None]) ** 2
    std = np.sqrt((histogram * squared_deviations).sum(axis=1) / pixel_count)

    ranks = _needed_ranks(pixel_count)
    bins = np.array([np.searchsorted(cumulative, ranks, "right") for cumulative in histogram.cumsum(axis=1)])
    per_channel = _assemble_stats(pixel_count, mean, std, levels[bins.T])

    stats = {name: values.reshape(-1, 1, 1) for name, values in per_channel.items()}
    stats["count"] = np.array([frames])
    return stats


def streamed_stats(start_pass: BatchReader) -> dict[str, Stats]:
    """Compute the statistics of every feature of a table of any length, in constant memory.

    The first pass finds the moments and the range of each dimension. Further passes narrow down the quantiles until
    they are exact, which takes about four passes in all.

    Args:
        start_pass: Returns the batches of a new pass over the table. Every pass must give the same rows.

    Returns:
        The statistics of each feature, shaped as those of `array_stats`.
    """
    features = _measure_features(start_pass)
    unresolved = _narrow_all(features)
    while unresolved:
        for batch in start_pass():
            for name, index in unresolved:
                column = _as_matrix(batch[name])[:, index]
                features[name][index].count_at_probes(column)
        unresolved = _narrow_all(features)
    return {name: _combine_dimensions(dimensions) for name, dimensions in features.items()}


class _StreamedDimension:
    """The statistics of one dimension of one feature, gathered over several passes.

    Each order statistic is known to lie in an interval of sort keys (see `_to_sort_keys`). A pass spreads probes over
    that interval, and counts the values at or below each probe. The interval then shrinks to the gap between two
    neighbouring probes, until it holds a single key.
    """

    def __init__(self) -> None:
        self.count = 0
        self.mean = 0.0
        self._squared_deviations = 0.0
        self._dtype: np.dtype = np.dtype(np.float64)
        self._min_key = 2**63
        self._max_key = -(2**63)
        # Each of these has a row for each of `_needed_ranks`. An interval includes both of its ends.
        self._intervals: list[tuple[int, int]] = []
        self._probes: np.ndarray = np.empty((0, _PROBES_PER_PASS), np.int64)
        self._counts_at_probes: np.ndarray = np.empty((0, _PROBES_PER_PASS), np.int64)

    @property
    def std(self) -> float:
        """The population standard deviation."""
        return np.sqrt(self._squared_deviations / self.count)

    def measure(self, column: np.ndarray) -> None:
        """Update the range and the moments with the (rows,) values of a batch of the first pass."""
        self._dtype = column.dtype
        keys = _to_sort_keys(column)
        self._min_key = min(self._min_key, int(keys.min()))
        self._max_key = max(self._max_key, int(keys.max()))

        # This is Chan's update, which does not cancel as a plain sum of squares would.
        values = column.astype(np.float64)
        total = self.count + len(values)
        mean_shift = float(values.mean()) - self.mean
        within_batch = float(values.var()) * len(values)
        between_batches = mean_shift**2 * self.count * len(values) / total
        self._squared_deviations += within_batch + between_batches
        self.mean += mean_shift * len(values) / total
        self.count = total

    def narrow(self) -> bool:
        """Shrink the intervals by what the last pass found, and return whether another pass is needed."""
        if not self._intervals:
            self._start_intervals()
        elif not self._is_resolved():
            self._shrink_intervals()
        if self._is_resolved():
            return False
        self._probes = np.array([_spread_probes(low, high) for low, high in self._intervals])
        self._counts_at_probes = np.zeros(self._probes.shape, np.int64)
        return True

    def count_at_probes(self, column: np.ndarray) -> None:
        """Count how many of a batch's (rows,) values lie at or below each probe."""
        sorted_keys = np.sort(_to_sort_keys(column))
        self._counts_at_probes += np.searchsorted(sorted_keys, self._probes, "right")

    def order_statistics(self) -> np.ndarray:
        """Return the (ranks,) float64 values at `_needed_ranks`, once no further pass is needed."""
        keys = np.array([low for low, _ in self._intervals])
        return _from_sort_keys(keys, self._dtype)

    def _is_resolved(self) -> bool:
        return all(low >= high for low, high in self._intervals)

    def _start_intervals(self) -> None:
        minimum = (self._min_key, self._min_key)
        maximum = (self._max_key, self._max_key)
        whole_range = (self._min_key, self._max_key)
        self._intervals = [minimum, maximum] + [whole_range] * (2 * len(QUANTILES))

    def _shrink_intervals(self) -> None:
        for row, rank in enumerate(_needed_ranks(self.count)):
            low, _ = self._intervals[row]
            probes = self._probes[row]
            first_past_rank = int(np.searchsorted(self._counts_at_probes[row], rank, "right"))
            if first_past_rank > 0:
                low = int(probes[first_past_rank - 1]) + 1
            self._intervals[row] = (low, int(probes[first_past_rank]))


def _measure_features(start_pass: BatchReader) -> dict[str, list[_StreamedDimension]]:
    """Make the first pass over the table, and return the dimensions of each feature."""
    features: dict[str, list[_StreamedDimension]] = {}
    for batch in start_pass():
        for name, values in batch.items():
            columns = _as_matrix(values).T
            if name not in features:
                features[name] = [_StreamedDimension() for _ in columns]
            for dimension, column in zip(features[name], columns, strict=True):
                dimension.measure(column)
    return features


def _narrow_all(features: dict[str, list[_StreamedDimension]]) -> list[tuple[str, int]]:
    """Narrow every dimension, and return the feature name and index of those that need another pass."""
    unresolved = []
    for name, dimensions in features.items():
        for index, dimension in enumerate(dimensions):
            needs_pass = dimension.narrow()
            if needs_pass:
                unresolved.append((name, index))
    return unresolved


def _combine_dimensions(dimensions: list[_StreamedDimension]) -> Stats:
    mean = np.array([dimension.mean for dimension in dimensions])
    std = np.array([dimension.std for dimension in dimensions])
    order_statistics = np.array([dimension.order_statistics() for dimension in dimensions]).T
    return _assemble_stats(dimensions[0].count, mean, std, order_statistics)


def _spread_probes(low: int, high: int) -> np.ndarray:
    """Return (probes,) evenly spaced keys that rise to `high`. Those that would lie below `low` equal it."""
    # The span may not fit a signed integer, so the distances are unsigned.
    span = high - low
    spacing = np.uint64(span // _PROBES_PER_PASS + 1)
    distances = np.arange(_PROBES_PER_PASS - 1, -1, -1, dtype=np.uint64) * spacing
    distances = np.minimum(distances, np.uint64(span))
    return np.int64(high) - distances.view(np.int64)


def _to_sort_keys(column: np.ndarray) -> np.ndarray:
    """Map values to int64 keys that sort as the values do, so that a search over floats is one over integers."""
    if column.dtype.kind != "f":
        return column.astype(np.int64)
    bits = column.view(f"i{column.dtype.itemsize}")
    return _reverse_negatives(bits).astype(np.int64)


def _from_sort_keys(keys: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return, as float64, the values of type `dtype` that have these sort keys."""
    if dtype.kind != "f":
        return keys.astype(np.float64)
    bits = _reverse_negatives(keys.astype(f"i{dtype.itemsize}"))
    return bits.view(dtype).astype(np.float64)


def _reverse_negatives(bits: np.ndarray) -> np.ndarray:
    """Reverse the order of negative floats' bits, which as integers sort backwards. This is its own inverse."""
    all_but_sign_bit = np.iinfo(bits.dtype).max
    return np.where(bits < 0, bits ^ all_but_sign_bit, bits)


def _as_matrix(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def _quantile_positions(count: int) -> np.ndarray:
    """Return the (quantiles,) fractional rank of each quantile among `count` sorted values."""
    return _PROBABILITIES * (count - 1)


def _needed_ranks(count: int) -> np.ndarray:
    """Return the ranks of the minimum, the maximum, the value just below each quantile, and that just above each."""
    positions = _quantile_positions(count)
    extremes = [0, count - 1]
    return np.concatenate([extremes, np.floor(positions), np.ceil(positions)]).astype(np.int64)


def _assemble_stats(count: int, mean: np.ndarray, std: np.ndarray, order_statistics: np.ndarray) -> Stats:
    """Name the statistics, given the (ranks, width) values at `_needed_ranks`."""
    minimum = order_statistics[_MINIMUM]
    maximum = order_statistics[_MAXIMUM]
    below = order_statistics[_BELOW_QUANTILES]
    above = order_statistics[_ABOVE_QUANTILES]
    fractions = _quantile_positions(count) % 1
    quantiles = below + (above - below) * fractions[:, None]

    stats = {"min": minimum, "max": maximum, "mean": mean, "std": std, "count": np.array([count])}
    stats.update(zip(QUANTILES, quantiles, strict=True))
    return stats
