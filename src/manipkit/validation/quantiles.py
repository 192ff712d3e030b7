"""Compares a feature's stated quantiles with its data, and ranks an error by what it does to normalised values.

Before 0.7, LeRobot stated the mean of the episodes' quantiles, which lies too far inside. Now it states bounds, which
lie outside and do no harm.
"""

import numpy as np

from manipkit.datasets.stats import QUANTILES, Stats
from manipkit.runtime.findings import Fault
from manipkit.validation.rows import Moments

# The share of the data beyond a quantile may be double what it should be, provided that the excess is at most this.
_MAX_EXCESS_SHARE = 0.05
# This further share is always allowed.
_SHARE_TOLERANCE = 0.01
# Normalising should take the true 1st and 99th percentiles to -1 and 1. It is a warning if one gets beyond this.
_HARMFUL_REACH = 2.0


def find_wrong_quantile(
    stated: Stats, actual: Moments, sample: np.ndarray, names: list[str], margin: np.ndarray, pooling_excess: float
) -> Fault | None:
    """Find a quantile that is impossible, which is an error, or else the worst that has too much data beyond it.

    Args:
        stated: The feature's (width, 1) statistics.
        actual: The (width, 1) moments of its data.
        sample: The feature's values in some rows, as (values, rows). If the statistics pool a matrix, there are more
            values than their width.
        names: The name of each of the width's values.
        margin: (width, 1) how far a quantile may miss a value.
        pooling_excess: A further share of the data that may lie beyond a quantile.
    """
    keys = [key for key in QUANTILES if key in stated]
    lowest = actual.min
    for key in keys:
        is_impossible = (stated[key] < lowest - margin) | (stated[key] > actual.max + margin)
        if is_impossible.any():
            place = int(is_impossible.argmax())
            expected = f"a value from {lowest[place, 0]:.6g} to {actual.max[place, 0]:.6g}"
            found = f"{key} {stated[key][place, 0]:.6g} for {names[place]}"
            return Fault("stats-quantile", found, expected, dimensions=[names[place]], severity="error")
        lowest = np.maximum(lowest, stated[key])
    if not keys:
        return None

    sample = np.hstack(np.split(sample, len(sample) // len(margin))).astype(float)
    excesses = np.zeros((len(keys), len(margin)))
    for row, key in enumerate(keys):
        level = QUANTILES[key]
        right_share = min(level, 1 - level)
        is_beyond = sample < stated[key] - margin if level <= 0.5 else sample > stated[key] + margin
        allowed_share = right_share + min(right_share, _MAX_EXCESS_SHARE) + _SHARE_TOLERANCE + pooling_excess
        excesses[row] = is_beyond.mean(axis=1) - allowed_share
    is_wrong = (excesses > 0).any(axis=0)
    if not is_wrong.any():
        return None

    low_key, high_key = keys[0], keys[-1]
    true_ends = np.quantile(sample, [QUANTILES[low_key], QUANTILES[high_key]], axis=1)
    low, high = stated[low_key].ravel(), stated[high_key].ravel()
    reaches = np.abs(2 * (true_ends - low) / np.maximum(high - low, 1e-8) - 1).max(axis=0)
    place = int(np.where(is_wrong, reaches, -1).argmax())
    key = keys[excesses[:, place].argmax()]
    found = (
        f"{key} {stated[key][place, 0]:.6g} for {names[place]}, "
        f"whose normalised values then reach {reaches[place]:.3g} in place of 1"
    )
    expected = f"{np.quantile(sample[place], QUANTILES[key]):.6g}"
    wrong_names = [names[place] for place in np.flatnonzero(is_wrong)]
    is_harmful = reaches[place] > _HARMFUL_REACH
    return Fault(
        "stats-quantile", found, expected, dimensions=wrong_names, severity="warning" if is_harmful else "note"
    )
