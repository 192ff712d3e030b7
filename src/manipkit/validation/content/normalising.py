"""Finds values that a policy's normalisation would blow up.

LeRobot divides by the standard deviation, or by half of the span from the 1st to the 99th percentile. If that is 0, it
divides by 1e-8.
"""

from collections.abc import Collection

import numpy as np

from manipkit.runtime.findings import Findings
from manipkit.validation.content.joints import fault_of_values
from manipkit.validation.content.sketch import Sketch, Trace

_EPSILON = 1e-8
_MOST_NORMALISED = 25
# Quantiles leave 2% of the values outside by design, so there it takes more to be a warning.
_HARMFUL_BY_QUANTILES = 50
# A value only trembles if it varies by less than this share of what its feature's other values do.
_TREMOR = 1e-3
# In fewer episodes, a value that is drawn anew for each may not have shown its range.
_FEWEST_EPISODES = 4
_QUANTILES = (0.01, 0.99)


def check_normalising(
    sketch: Sketch, trace: Trace, sample: np.ndarray, explained: Collection[str], findings: Findings
) -> None:
    """Report the values of the state or the action that normalising would make huge.

    Args:
        sketch: The episodes.
        trace: The state or the action.
        sample: The feature's (width, rows) values in rows that were drawn evenly from all.
        explained: The names of the values that have another finding, which is the cause.
        findings: Where a fault is recorded.
    """
    moments = trace.moments
    pooled = moments.pooled(sketch.lengths)
    is_judged = ~np.isin(trace.names, list(explained))[:, None]
    is_constant = pooled.min == pooled.max
    by_deviation = np.maximum(moments.max - pooled.mean, pooled.mean - moments.min) / (pooled.std + _EPSILON)

    sample = sample[:, np.isfinite(sample).all(axis=0)].astype(float)
    low, high = np.quantile(sample, _QUANTILES, axis=1, method="nearest", keepdims=True)
    middle = (low + high) / 2
    by_quantiles = 2 * np.maximum(moments.max - middle, middle - moments.min) / np.maximum(high - low, _EPSILON)

    def describe_outliers(place: int) -> str:
        sizes = {"the deviation": by_deviation[place].max(), "quantiles": by_quantiles[place].max()}
        return "reaching " + " and ".join(
            f"{size:.3g} by {way}" for way, size in sizes.items() if size > _MOST_NORMALISED
        )

    has_outliers = (np.maximum(by_deviation, by_quantiles) > _MOST_NORMALISED) & ~is_constant & is_judged
    fault = fault_of_values("normalised-outliers", sketch, trace, has_outliers, describe_outliers, "a few at most")
    if fault is not None:
        is_harmful = (by_deviation > _MOST_NORMALISED) | (by_quantiles > _HARMFUL_BY_QUANTILES)
        fault.severity = "warning" if (is_harmful & has_outliers).any() else "note"
        findings.add_fault(fault)

    if len(sketch.indices) < _FEWEST_EPISODES or is_constant.all():
        return
    deviations = np.where(is_constant, 0, pooled.std)
    is_tremor = deviations < _TREMOR * np.median(deviations[~is_constant])
    is_tremor &= is_judged & ~has_outliers.any(axis=1, keepdims=True)
    fault = fault_of_values(
        "normalised-constant",
        sketch,
        trace,
        np.broadcast_to(is_tremor, has_outliers.shape),
        lambda place: f"at {pooled.mean[place, 0]:.4g} with a deviation of {deviations[place, 0]:.2g}",
        "a value that varies",
    )
    if fault is not None:
        # Zeros are padding, and stay zeros on the robot. A constant action comes out of a policy as it went in.
        is_harmless = is_constant & ((pooled.mean == 0) | (trace is sketch.action))
        fault.severity = "note" if is_harmless[is_tremor].all() else "warning"
        findings.add_fault(fault)
