"""Whether two sets of episodes could have come from one process."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from manipkit.world.task import Arrays

FALSE_ALARM_RATE = 0.01
PERMUTATIONS = 19_999
MOST_EPISODES = 3000  # Of each side.
LARGEST_UNSEEN_GAP = 1 / 3
"""A sample is accepted only if the test would have shown a gap of this size between the cumulative distributions."""
_AT_ONCE = 500

METHOD = (
    "Each measure gets a two-sample Kolmogorov-Smirnov test over episodes, with its p-value from "
    f"{PERMUTATIONS:,} seeded permutations, which is valid with ties and for yes-or-no measures. The threshold is "
    f"{FALSE_ALARM_RATE:g} divided by the number of measures (Bonferroni), so a sample of the same set-up is "
    f"rejected at most {FALSE_ALARM_RATE:.0%} of the time."
)


@dataclass(frozen=True)
class Comparison:
    measure: str
    mean: float | None
    reference_mean: float | None
    gap: float
    """The largest difference between the two cumulative distributions."""
    p_value: float
    shifted: bool


def outcome_measures(rows: Sequence[dict[str, Any]], reasons: Sequence[str]) -> Arrays:
    """Rows of `summarise` as columns. A step that never came is NaN, which sorts last."""
    names = [name for name in rows[0] if name not in ("seed", "length", "releases")]
    measures = {name: np.array([row[name] for row in rows], float) for name in names}
    for reason in reasons:
        measures[f"releases: {reason}"] = np.array([row["releases"].count(reason) for row in rows], float)
    return measures


def compare(sample: Arrays, reference: Arrays) -> list[Comparison]:
    """Test each measure that both have. Their episodes are the independent units."""
    names = [name for name in sample if name in reference]
    pairs = [(_thinned(sample[name]), _thinned(reference[name])) for name in names]
    n, m = map(len, pairs[0])
    threshold = FALSE_ALARM_RATE / len(names)

    # Each episode of the sample steps the difference of the distributions up, and each of the reference down.
    steps = np.repeat(np.array([m, -n], np.int32), [n, m])
    rankings = [_ranking(np.concatenate(pair)) for pair in pairs]
    observed = [np.abs(steps[order].cumsum()[ends]).max() for order, ends in rankings]
    as_large, rng = np.ones(len(names)), np.random.default_rng(0)
    for done in range(0, PERMUTATIONS, _AT_ONCE):
        shuffled = rng.permuted(np.repeat(steps[:, None], min(_AT_ONCE, PERMUTATIONS - done), 1), axis=0)
        # Shuffled labels are in no order, so one walk serves every measure.
        walk = np.abs(shuffled.cumsum(axis=0, dtype=np.int32))
        as_large += [(walk[ends].max(axis=0) >= gap).sum() for (_, ends), gap in zip(rankings, observed, strict=True)]
    p_values = (as_large / (PERMUTATIONS + 1)).tolist()
    return [
        Comparison(name, _mean(sample[name]), _mean(reference[name]), int(gap) / (n * m), p, p <= threshold)
        for name, gap, p in zip(names, observed, p_values, strict=True)
    ]


def detectable_gap(episodes: int, reference_episodes: int, measures: int) -> float:
    """Compute the smallest gap between two cumulative distributions that `compare` would call a shift.

    It is the Kolmogorov-Smirnov critical value, sqrt(-ln(a / 2) / 2 * (1 / n + 1 / m)), at the threshold a.
    """
    n = min(episodes, MOST_EPISODES)
    m = min(reference_episodes, MOST_EPISODES)
    return math.sqrt(_squared_critical_value(measures) * (1 / n + 1 / m))


def episodes_needed(measures: int) -> int:
    """Count the episodes of each side that make `detectable_gap` small enough to accept a sample."""
    return math.ceil(2 * _squared_critical_value(measures) / LARGEST_UNSEEN_GAP**2)


def _squared_critical_value(measures: int) -> float:
    threshold = FALSE_ALARM_RATE / measures
    return -math.log(threshold / 2) / 2


def _thinned(values: np.ndarray) -> np.ndarray:
    return values[:: -(-len(values) // MOST_EPISODES)].astype(float)


def _ranking(pooled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of the values, and the place in it of the last of each run of equal ones."""
    return np.argsort(pooled, kind="stable"), np.unique(pooled, return_counts=True)[1].cumsum() - 1


def _mean(values: np.ndarray) -> float | None:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else None
