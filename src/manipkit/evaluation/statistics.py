"""Intervals and tests for success rates."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple, Self

SIGNIFICANCE = 0.05
POWER = 0.8
"""The chance of finding a difference that is there, for which `episodes_to_tell` plans."""

_Z_95 = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)
_Z_POWER = NormalDist().inv_cdf(POWER)


def wilson_interval(successes: int, trials: int) -> list[float]:
    """Compute the 95% Wilson score interval of a success rate.

    Unlike the normal approximation, this interval does not shrink to a point at a rate of 0 or 100%.

    Returns:
        The lower and the upper bound, from 0 to 1.
    """
    z = _Z_95
    z_squared = z * z
    failures = trials - successes
    center = (successes + z_squared / 2) / (trials + z_squared)
    half_width = z * math.sqrt(successes * failures / trials + z_squared / 4) / (trials + z_squared)

    # Rounding would leave the bounds just off 0 and 1.
    lower = center - half_width if successes > 0 else 0.0
    upper = center + half_width if failures > 0 else 1.0
    return [lower, upper]


class Pairs(NamedTuple):
    """The outcomes of two runs on the same seeds. Only the seeds on which they disagree tell them apart."""

    total: int
    only_first: int
    """How many seeds the first run solved and the second did not."""
    only_second: int

    @classmethod
    def of(cls, first: Sequence[bool], second: Sequence[bool]) -> Self:
        """Count, given whether each run solved each seed."""
        outcomes = list(zip(first, second, strict=True))
        return cls(len(outcomes), outcomes.count((True, False)), outcomes.count((False, True)))

    @property
    def difference(self) -> float:
        """The second run's success rate less the first's."""
        return (self.only_second - self.only_first) / self.total

    def interval(self) -> list[float]:
        """Give Bonett and Price's 95% interval of the `difference`."""
        count = self.total + 2
        first = (self.only_first + 1) / count
        second = (self.only_second + 1) / count
        half_width = _Z_95 * math.sqrt((first + second - (second - first) ** 2) / count)
        return [max(second - first - half_width, -1.0), min(second - first + half_width, 1.0)]

    def p_value(self) -> float:
        """Test whether the runs differ either way, by McNemar's exact test."""
        return min(
            2 * _chance_of_at_most(min(self.only_first, self.only_second), self.only_first + self.only_second), 1
        )

    def p_value_of_drop(self) -> float:
        """Test whether the second run is worse, by the one-sided form of the same test."""
        return _chance_of_at_most(self.only_second, self.only_first + self.only_second)

    def episodes_to_tell(self, difference: float) -> int:
        """Estimate how many seeds it takes to find a true difference of this size, by Connor's formula.

        The runs are taken to disagree as often as they have so far.
        """
        gap = abs(difference)
        disagreement = max((self.only_first + self.only_second) / self.total, gap)
        spread = _Z_95 * math.sqrt(disagreement) + _Z_POWER * math.sqrt(disagreement - gap**2)
        # The exact test needs about one more disagreement in the right direction than the normal approximation does.
        return math.ceil((spread / gap) ** 2 + 1 / gap + 1)


def holm_adjusted(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, so that the chance of any false finding among them all is that of one test."""
    adjusted = [1.0] * len(p_values)
    largest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        largest = max(largest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(largest, 1.0)
    return adjusted


def _chance_of_at_most(heads: int, tosses: int) -> float:
    log_scale = math.lgamma(tosses + 1) - tosses * math.log(2)
    terms = (log_scale - math.lgamma(count + 1) - math.lgamma(tosses - count + 1) for count in range(heads + 1))
    return min(math.fsum(map(math.exp, terms)), 1.0)
