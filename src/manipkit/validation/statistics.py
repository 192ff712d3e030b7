"""Stated statistics against the numeric data."""

import collections

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.stats import QUANTILES, Stats
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.placement import Placement
from manipkit.validation.rows import Moments, Rows
from manipkit.validation.stated_stats import MOMENTS, Stated


class Statistics:
    """Where a feature has an invalid or unknown value, its statistics cannot be judged."""

    def __init__(self, dataset: Dataset, stated: Stated) -> None:
        self._stated = stated
        self._names = [name for name in dataset.numeric if name in stated.whole or name in stated.each]
        self._blocks: dict[str, list[tuple[Moments, int]]] = collections.defaultdict(list)
        self._outside: dict[tuple[str, str], np.ndarray] = collections.defaultdict(lambda: np.zeros(1))

    def __call__(self, rows: Rows) -> None:
        for name in (name for name in self._names if name in rows.values):
            if name in self._stated.each:
                self._check_episodes(rows, name)
            if name in self._stated.whole:
                self._blocks[name].append((rows.moments(name).pooled(rows.lengths), int(rows.bounds[-1])))
                self._count_outside(name, rows.values[name])

    def finish(self, placement: Placement, findings: Findings) -> None:
        if not placement.complete:
            findings.skipped["statistics of the whole"] = "rows are missing or unlisted"
            return
        for name, blocks in self._blocks.items():
            stated, counts = self._stated.whole[name], np.array([count for _, count in blocks])
            actual = Moments(*map(np.hstack, zip(*(moments for moments, _ in blocks), strict=True))).pooled(counts)
            if np.isnan(actual.mean).any() or counts.sum() != placement.bounds[-1]:
                findings.skipped[f"statistics of {name}"] = "it has invalid or unknown values"
            elif name == "action" and (chunk := self._relative_chunk(placement.counts)):
                found, expected = f"a count of {stated['count'].flat[0]:.0f}, as in chunks of {chunk}", counts.sum()
                findings.add("stats-relative", found, expected, file=lerobot.STATS_PATH, feature=name)
                findings.skipped[f"statistics of {name}"] = "they are of relative actions"
            else:
                actual = _as_stated(actual, len(stated["mean"]))
                faults = _differences(stated, actual, counts.sum(keepdims=True))
                faults = faults or self._quantile_faults(name, actual, counts.sum(), len(placement.index))
                for _, fault in faults[:1]:
                    fault.file, fault.feature = lerobot.STATS_PATH, name
                    findings.take(fault)

    def _relative_chunk(self, lengths: np.ndarray) -> int | None:
        """LeRobot takes the statistics of relative actions over every chunk of one length. Only their count tells."""
        count, of_state = (
            float(self._stated.whole.get(name, {}).get("count", np.zeros(1)).flat[0])
            for name in ("action", "observation.state")
        )
        # Statistics that are merely stale have one count for both.
        if not count or not of_state or count == of_state:
            return None
        return chunk_with_count(count, lengths)

    def _check_episodes(self, rows: Rows, name: str) -> None:
        stated = {key: values[:, rows.listed] for key, values in self._stated.each[name].items()}
        for episode, fault in _differences(stated, _as_stated(rows.moments(name), len(stated["mean"])), rows.lengths):
            if rows.whole[episode]:
                fault.code = self._stated.each_code or fault.code
                fault.file, fault.feature, fault.episode = self._stated.each_file, name, rows.index[episode]
                self._stated.faults.append(fault)

    def _count_outside(self, name: str, values: np.ndarray) -> None:
        stated = self._stated.whole[name]
        # LeRobot reads its quantiles off a histogram, so one may miss a much repeated value by a bin.
        margin = (stated["max"] - stated["min"]) / 1000 + 1e-6 * np.abs(stated["mean"]) + 1e-9
        for key in stated.keys() & QUANTILES.keys():
            lower = QUANTILES[key] <= 0.5
            bounds = np.resize(stated[key] + (-margin if lower else margin), len(values)).tolist()
            beyond = np.less if lower else np.greater
            counts = [np.count_nonzero(beyond(row, bound)) for row, bound in zip(values, bounds, strict=True)]
            self._outside[name, key] = self._outside[name, key] + np.reshape(counts, (-1, len(margin))).mean(axis=0)

    def _quantile_faults(self, name: str, actual: Moments, rows: int, episodes: int) -> list[tuple[int, Fault]]:
        """A quantile may be a bound, as LeRobot's are: it is wrong if too much of the data lies outside it."""
        stated, faults = self._stated.whole[name], []
        margin = (actual.max - actual.min) / 1000 + 1e-5 * np.abs(actual.mean) + 1e-6
        previous = actual.min
        for key in (key for key in QUANTILES if key in stated):
            tail, shares = min(QUANTILES[key], 1 - QUANTILES[key]), self._outside[name, key] / rows
            # Each episode's own quantile can pass one row more than its share.
            too_many = shares > tail + min(tail, 0.05) + 0.01 + episodes / rows
            misplaced = ((stated[key] < previous - margin) | (stated[key] > actual.max + margin))[:, 0]
            for element in np.flatnonzero(too_many | misplaced)[:1]:
                found = f"{key} {stated[key][element, 0]:.6g} at element {element}"
                span = f"a value from {previous[element, 0]:.6g} to {actual.max[element, 0]:.6g}"
                share = f"{tail:.0%} of the data outside it, not {shares[element]:.0%}"
                faults.append((0, Fault("stats-quantile", found, share if too_many[element] else span)))
            previous = np.maximum(previous, stated[key])
        return faults


def rows_in_chunks(chunk: int, lengths: np.ndarray) -> int:
    """Count the rows of every stretch of `chunk` rows that lies within one episode, given the episodes' `lengths`."""
    return chunk * int(np.maximum(lengths - chunk + 1, 0).sum())


def chunk_with_count(count: float, lengths: np.ndarray) -> int | None:
    """Find the length of chunk for which `rows_in_chunks` gives `count`, if there is one."""
    for chunk in range(2, lengths.max() + 1):
        if count % chunk == 0 and rows_in_chunks(chunk, lengths) == count:
            return chunk
    return None


def _as_stated(actual: Moments, width: int) -> Moments:
    """Pools a matrix over all but its last axis, if its statistics were."""
    if len(actual.mean) == width:
        return actual
    low, high, mean, std = (each.reshape(-1, width, each.shape[1]) for each in actual)
    return Moments(
        low.min(axis=0), high.max(axis=0), mean.mean(axis=0), np.sqrt((std**2).mean(axis=0) + mean.var(axis=0))
    )


def _differences(stated: Stats, actual: Moments, counts: np.ndarray) -> list[tuple[int, Fault]]:
    """The first of each column. The tolerances allow for sums that were kept in float32."""
    size, variance = np.abs(actual.mean), actual.std**2
    ends = (actual.max - actual.min) / 1000 + 1e-5 * size + 1e-6
    allowed_variance = variance * (0.02 + 1 / np.maximum(counts - 1, 1)) + 2e-5 * size**2 + 1e-10
    wrong = np.stack(
        [
            np.abs(stated["min"] - actual.min) > ends,
            np.abs(stated["max"] - actual.max) > ends,
            np.abs(stated["mean"] - actual.mean) > 0.01 * actual.std + 1e-4 * size + 1e-6,
            (np.abs(stated["std"] ** 2 - variance) > allowed_variance) | (stated["std"] < 0),
        ]
    )
    known = ~np.isnan(actual.mean).any(axis=0)
    faults, stale = [], wrong.any(axis=(0, 1)) & known
    for column in np.flatnonzero(stale).tolist():
        moment, element = np.argwhere(wrong[..., column])[0]
        found = f"{MOMENTS[moment]} {stated[MOMENTS[moment]][element, column]:.6g} at element {element}"
        faults.append((column, Fault("stats-stale", found, f"{actual[moment][element, column]:.6g}")))
    if "count" in stated:
        miscounted = (np.abs(stated["count"][0] - counts) > 0) & ~stale & known
        for column in np.flatnonzero(miscounted).tolist():
            faults.append((column, Fault("stats-count", f"count {stated['count'][0, column]:.0f}", counts[column])))
    return faults
