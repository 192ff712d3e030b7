"""Exact feature statistics, under LeRobot's names. Quantiles interpolate as NumPy's do."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_LEVELS = np.array(list(QUANTILES.values()))
_PROBES = 2048
BYTE_LEVELS = np.arange(256) / 255

Stats = dict[str, np.ndarray]
Batches = Callable[[], Iterable[Mapping[str, np.ndarray]]]


def array_stats(values: np.ndarray) -> Stats:
    """For rows that fit in memory."""
    rows = np.sort(_as_rows(values).astype(np.float64), axis=0)
    return _assemble(len(rows), rows.mean(axis=0), rows.std(axis=0), rows[_ranks(len(rows))])


def picture_stats(histogram: np.ndarray, frames: int, levels: np.ndarray = BYTE_LEVELS) -> Stats:
    """Per channel, from counts of each level. `count` is in frames."""
    pixels = int(histogram[0].sum())
    mean = (histogram * levels).sum(axis=1) / pixels
    std = np.sqrt((histogram * (levels - mean[:, None]) ** 2).sum(axis=1) / pixels)
    ranked = np.array([np.searchsorted(counts, _ranks(pixels), "right") for counts in histogram.cumsum(axis=1)])
    stats = _assemble(pixels, mean, std, levels[ranked.T])
    return {name: value.reshape(-1, 1, 1) if name != "count" else np.array([frames]) for name, value in stats.items()}


def streamed_stats(batches: Batches) -> dict[str, Stats]:
    """For any number of rows, in constant memory: `batches` is read about four times."""
    features: dict[str, list[_Dimension]] = {}
    for batch in batches():
        for name, values in batch.items():
            columns = _as_rows(values).T
            dimensions = features.setdefault(name, [_Dimension() for _ in columns])
            for dimension, column in zip(dimensions, columns, strict=True):
                dimension.measure(column)

    while searching := [(name, i) for name in features for i, each in enumerate(features[name]) if each.narrow()]:
        for batch in batches():
            for name, index in searching:
                features[name][index].probe(_as_rows(batch[name])[:, index])

    return {
        name: _assemble(
            dimensions[0].count,
            np.array([each.mean for each in dimensions]),
            np.array([np.sqrt(each.squares / each.count) for each in dimensions]),
            np.array([each.ranked() for each in dimensions]).T,
        )
        for name, dimensions in features.items()
    }


class _Dimension:
    """Finds the values of given ranks by narrowing, pass by pass, an interval around each."""

    def __init__(self) -> None:
        self.count, self.mean, self.squares = 0, 0.0, 0.0
        self._least, self._most = 2**63, -(2**63)
        self._intervals: list[tuple[int, int]] = []

    def measure(self, column: np.ndarray) -> None:
        self._dtype, keys, values = column.dtype, _keys(column), column.astype(np.float64)
        self._least, self._most = min(self._least, int(keys.min())), max(self._most, int(keys.max()))
        # Chan's update, which does not cancel as a plain sum of squares would.
        total, shift = self.count + len(values), float(values.mean()) - self.mean
        self.squares += float(values.var()) * len(values) + shift**2 * self.count * len(values) / total
        self.mean += shift * len(values) / total
        self.count = total

    def narrow(self) -> bool:
        """Use the last pass's counts, and lay out the next probes. Returns whether any are needed."""
        if not self._intervals:
            least, most = self._least, self._most
            self._intervals = [(least, least), (most, most)] + [(least, most)] * 2 * len(_LEVELS)
        elif self._open:
            for row, rank in enumerate(_ranks(self.count)):
                hit = int(np.searchsorted(self._at_most[row], rank, "right"))
                low = int(self._probes[row, hit - 1]) + 1 if hit else self._intervals[row][0]
                self._intervals[row] = low, int(self._probes[row, hit])
        self._open: bool = any(low < high for low, high in self._intervals)
        self._probes: np.ndarray = np.array([_spread(low, high) for low, high in self._intervals])
        self._at_most: np.ndarray = np.zeros(self._probes.shape, np.int64)
        return self._open

    def probe(self, column: np.ndarray) -> None:
        self._at_most += np.searchsorted(np.sort(_keys(column)), self._probes, "right")

    def ranked(self) -> np.ndarray:
        keys = np.array([low for low, _ in self._intervals])
        if self._dtype.kind != "f":
            return keys.astype(np.float64)
        return _flip(keys.astype(f"i{self._dtype.itemsize}")).view(self._dtype).astype(np.float64)


def _spread(low: int, high: int) -> np.ndarray:
    """Evenly spaced keys that end on `high`. The span may not fit a signed integer."""
    offsets = np.arange(_PROBES - 1, -1, -1, dtype=np.uint64) * np.uint64((high - low) // _PROBES + 1)
    return np.int64(high) - np.minimum(offsets, np.uint64(high - low)).view(np.int64)


def _keys(column: np.ndarray) -> np.ndarray:
    """Integers that sort as the values do."""
    if column.dtype.kind == "f":
        column = _flip(column.view(f"i{column.dtype.itemsize}"))
    return column.astype(np.int64)


def _flip(bits: np.ndarray) -> np.ndarray:
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _as_rows(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def _ranks(count: int) -> np.ndarray:
    """The least, the greatest, those just below each quantile, and those just above."""
    position = _LEVELS * (count - 1)
    return np.concatenate([[0, count - 1], np.floor(position), np.ceil(position)]).astype(np.int64)


def _assemble(count: int, mean: np.ndarray, std: np.ndarray, ranked: np.ndarray) -> Stats:
    below, above = ranked[2 : 2 + len(_LEVELS)], ranked[2 + len(_LEVELS) :]
    quantiles = below + (above - below) * (_LEVELS * (count - 1) % 1)[:, None]
    stats = {"min": ranked[0], "max": ranked[1], "mean": mean, "std": std, "count": np.array([count])}
    return stats | dict(zip(QUANTILES, quantiles, strict=True))
