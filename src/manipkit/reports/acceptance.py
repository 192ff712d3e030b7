"""Tests whether two sets of episodes could have come from the same process.

Each measure gets a two-sample Kolmogorov-Smirnov test. Its statistic, the *gap*, is the largest distance between the
two empirical cumulative distribution functions (CDFs). Its p-value comes from permuting the episodes between the two
sets, which stays valid with ties and for yes-or-no measures.
"""

import math
from dataclasses import dataclass

import numpy as np

from manipkit.world.observer import Arrays

FALSE_ALARM_RATE = 0.01
"""The highest probability of rejecting a sample that does come from the reference's process, over all measures."""
PERMUTATIONS = 19_999
"""How many random permutations give each p-value. The smallest p-value is 1 / (PERMUTATIONS + 1)."""
MAX_EPISODES = 3000
"""The most episodes that are tested of the sample, and of the reference."""
MAX_UNDETECTED_GAP = 1 / 3
"""A sample is accepted only if the test would have detected a gap of this size."""

METHOD_DESCRIPTION = (
    "A measure has one value for each episode, and its gap is the largest distance between the two cumulative "
    "distributions. Each measure gets a two-sample Kolmogorov-Smirnov test, with its p-value from "
    f"{PERMUTATIONS:,} seeded permutations of the episodes, which is valid with ties and for yes-or-no measures. "
    f"A measure has shifted if its p-value is at most {FALSE_ALARM_RATE:g} divided by the number of measures "
    f"(Bonferroni), so a sample of the same set-up is rejected at most {FALSE_ALARM_RATE:.0%} of the time."
)
"""The test, as a report's page explains it."""

_PERMUTATIONS_PER_BATCH = 500


@dataclass(frozen=True)
class Comparison:
    """The result of testing one measure."""

    measure: str
    mean: float | None
    """The mean of the sample's finite values, or None if it has none."""
    reference_mean: float | None
    """The mean of the reference's finite values, or None if it has none."""
    gap: float
    """The largest distance between the two CDFs, from 0 to 1."""
    p_value: float
    shifted: bool
    """Whether the p-value is so small that the two distributions are taken to differ."""


def compare(sample: Arrays, reference: Arrays) -> list[Comparison]:
    """Test each measure that both the sample and the reference have.

    Args:
        sample: The (episodes,) values of each measure. Episodes are taken to be independent. NaN sorts last.
        reference: The same for the reference, which may have a different number of episodes.

    Returns:
        A comparison for each shared measure, in the order of `sample`.
    """
    names = [name for name in sample if name in reference]
    sample_size = len(_subsample(sample[names[0]]))
    reference_size = len(_subsample(reference[names[0]]))

    # Going through the pooled episodes in sorted order, the difference of the CDFs rises by 1 / sample_size at each
    # episode of the sample, and falls by 1 / reference_size at each of the reference. Scaled, these are whole numbers.
    scale = sample_size * reference_size
    cdf_steps = np.repeat(np.array([reference_size, -sample_size], np.int32), [sample_size, reference_size])

    scaled_gaps = []
    tie_ends_by_measure = []
    for name in names:
        pooled = np.concatenate([_subsample(sample[name]), _subsample(reference[name])])
        order = np.argsort(pooled, kind="stable")
        tie_ends = _tie_ends(pooled)
        cdf_difference = cdf_steps[order].cumsum()
        scaled_gaps.append(np.abs(cdf_difference[tie_ends]).max())
        tie_ends_by_measure.append(tie_ends)
    p_values = _permutation_p_values(cdf_steps, tie_ends_by_measure, scaled_gaps)

    threshold = _p_value_threshold(len(names))
    return [
        Comparison(
            measure=name,
            mean=_finite_mean(sample[name]),
            reference_mean=_finite_mean(reference[name]),
            gap=int(scaled_gap) / scale,
            p_value=p_value,
            shifted=p_value <= threshold,
        )
        for name, scaled_gap, p_value in zip(names, scaled_gaps, p_values, strict=True)
    ]


def detectable_gap(episodes: int, reference_episodes: int, measures: int) -> float:
    """Compute the smallest gap that `compare` would call a shift.

    This is the Kolmogorov-Smirnov critical value, sqrt(-ln(alpha / 2) / 2 * (1 / n + 1 / m)), for n and m episodes and
    the p-value threshold alpha.

    Args:
        episodes: How many episodes the sample has.
        reference_episodes: How many the reference has.
        measures: How many measures are tested together.
    """
    n = min(episodes, MAX_EPISODES)
    m = min(reference_episodes, MAX_EPISODES)
    return math.sqrt(_squared_critical_coefficient(measures) * (1 / n + 1 / m))


def episodes_needed(measures: int) -> int:
    """Count the episodes that each side needs for a sample to be accepted, when `measures` measures are tested."""
    return math.ceil(2 * _squared_critical_coefficient(measures) / MAX_UNDETECTED_GAP**2)


def _permutation_p_values(
    cdf_steps: np.ndarray, tie_ends_by_measure: list[np.ndarray], scaled_gaps: list[np.integer]
) -> list[float]:
    """Estimate, for each measure, how often a random split of the pooled episodes has a gap at least as large.

    Args:
        cdf_steps: (pooled episodes,) each episode's step in the scaled difference of the CDFs.
        tie_ends_by_measure: Each measure's result of `_tie_ends`.
        scaled_gaps: Each measure's observed gap, on the scale of `cdf_steps`.
    """
    rng = np.random.default_rng(0)
    # The observed split counts as one, so no p-value is 0.
    counts = np.ones(len(scaled_gaps))
    for done in range(0, PERMUTATIONS, _PERMUTATIONS_PER_BATCH):
        batch_size = min(_PERMUTATIONS_PER_BATCH, PERMUTATIONS - done)
        shuffled_steps = rng.permuted(np.repeat(cdf_steps[:, None], batch_size, axis=1), axis=0)
        # Sorting shuffled steps by any measure would only shuffle them again, so one sum serves every measure.
        cdf_distances = np.abs(shuffled_steps.cumsum(axis=0, dtype=np.int32))
        for measure, tie_ends in enumerate(tie_ends_by_measure):
            permuted_gaps = cdf_distances[tie_ends].max(axis=0)
            counts[measure] += (permuted_gaps >= scaled_gaps[measure]).sum()
    return (counts / (PERMUTATIONS + 1)).tolist()


def _tie_ends(values: np.ndarray) -> np.ndarray:
    """Find the last position of each run of equal values, once they are sorted. The CDFs are compared only there."""
    _, tie_sizes = np.unique(values, return_counts=True)
    return tie_sizes.cumsum() - 1


def _p_value_threshold(measures: int) -> float:
    """Share the false alarm rate out among the measures, which is the Bonferroni correction."""
    return FALSE_ALARM_RATE / measures


def _squared_critical_coefficient(measures: int) -> float:
    return -math.log(_p_value_threshold(measures) / 2) / 2


def _subsample(values: np.ndarray) -> np.ndarray:
    """Take at most `MAX_EPISODES` evenly spaced values, as floats."""
    stride = math.ceil(len(values) / MAX_EPISODES)
    return values[::stride].astype(float)


def _finite_mean(values: np.ndarray) -> float | None:
    finite = values[np.isfinite(values)]
    if len(finite) == 0:
        return None
    return float(finite.mean())
