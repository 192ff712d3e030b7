"""Finds episodes that are in other units than the rest, by the size of their values or of their encoders' steps."""

import numpy as np

from manipkit.runtime.findings import Fault
from manipkit.validation.content.sketch import Sketch, Trace

_LEAST_RATIO = 5.0
# The two groups of episodes must lie this many times apart, with no episode between them.
_LEAST_GAP = 2.5
_AGREEING_SHARE = 0.7
_LEAST_RATIO_OF_FEW_VALUES = 20.0
_FEWEST_VALUES = 3
_KNOWN_RATIOS = {
    "degrees and radians": 180 / np.pi,
    "millimetres and metres": 1000.0,
    "centimetres and metres": 100.0,
    "encoder steps and degrees": 4096 / 360,
    "encoder steps and radians": 4096 / (2 * np.pi),
}
_KNOWN_RATIO_TOLERANCE = 0.25

_FEWEST_STEP_SIZES = 6
_STEP_TOLERANCE = 0.05
# Calibrating an arm again changes its steps by a few per cent.
_LEAST_STEP_RATIO = 1.08
_FEWEST_JOINTS_WITH_OTHER_STEPS = 2


def find_other_units(sketch: Sketch, traces: list[Trace]) -> Fault | None:
    """Find the smaller of two groups of episodes that differ in their units. Of equal groups, it is the later."""
    for trace in traces:
        fault = _by_magnitude(sketch, trace)
        if fault is not None:
            return fault
    return None if sketch.state is None else _by_encoder_steps(sketch, sketch.state)


def _by_magnitude(sketch: Sketch, trace: Trace) -> Fault | None:
    moments = trace.moments
    magnitudes = np.hypot(moments.mean, moments.std)
    is_used = (magnitudes > 0).all(axis=1) & moments.std.any(axis=1)
    if is_used.sum() < 2 or len(sketch.indices) < 2:
        return None
    logs = np.log(magnitudes[is_used])
    levels = np.median(logs - logs.mean(axis=1, keepdims=True), axis=0)
    is_odd = _minority_beyond_gap(levels, np.log(_LEAST_GAP))
    if is_odd is None:
        return None

    def log_ratios(values: np.ndarray) -> np.ndarray:
        return np.log(np.median(values[is_used][:, is_odd], axis=1) / np.median(values[is_used][:, ~is_odd], axis=1))

    # A change of unit scales nearly every value alike, and its motion as much as its size.
    ratios = log_ratios(magnitudes)
    ratio = np.median(ratios)
    agrees = np.abs(ratios - ratio) < max(abs(ratio) / 3, np.log(2))
    scales_motion = abs(np.nanmedian(log_ratios(moments.std)) - ratio) < abs(ratio) / 2
    least_ratio = _LEAST_RATIO if is_used.sum() >= _FEWEST_VALUES else _LEAST_RATIO_OF_FEW_VALUES
    if abs(ratio) < np.log(least_ratio) or agrees.mean() < _AGREEING_SHARE or not scales_motion:
        return None

    found = (
        f"values about {np.exp(abs(ratio)):.3g} times as {'large' if ratio > 0 else 'small'} as in the other episodes"
    )
    units, known_ratio = min(_KNOWN_RATIOS.items(), key=lambda item: abs(np.log(item[1]) - abs(ratio)))
    if abs(np.log(known_ratio) - abs(ratio)) < _KNOWN_RATIO_TOLERANCE:
        found += f", as between {units}"
    return _fault(sketch, trace, is_odd, np.flatnonzero(is_used)[agrees], found)


def _by_encoder_steps(sketch: Sketch, state: Trace) -> Fault | None:
    """Tell degrees from -100 to 100, whose values are of a size. Their encoders' steps differ."""
    if not any(name.endswith(".pos") for name in state.names):
        return None
    log_steps = np.log(_encoder_steps(state.points))
    groups = []
    for joint, own in enumerate(log_steps):
        is_known = np.isfinite(own)
        is_odd = _minority_beyond_gap(own[is_known], np.log(_LEAST_STEP_RATIO))
        if is_odd is not None:
            ratio = np.exp(np.median(own[is_known][is_odd]) - np.median(own[is_known][~is_odd]))
            groups.append((joint, np.flatnonzero(is_known)[is_odd], ratio))

    # A joint that moves fast may happen to show only every second step, but two joints do not at once.
    votes = np.bincount(np.concatenate([[], *(odd for _, odd, _ in groups)]).astype(int), minlength=len(sketch.indices))
    is_odd = votes >= _FEWEST_JOINTS_WITH_OTHER_STEPS
    are_swapped = len(groups) == 2 and abs(np.log(groups[0][2] * groups[1][2])) < np.log(_LEAST_STEP_RATIO) / 4
    if not is_odd.any() or are_swapped:
        return None
    joint, _, ratio = max(groups, key=lambda group: (is_odd[group[1]].sum(), abs(np.log(group[2]))))
    found = (
        f"encoder steps of {state.names[joint]} that are {ratio:.3g} times as large as in the other episodes, "
        "as between degrees and -100 to 100, or between two calibrations"
    )
    return _fault(sketch, state, is_odd, np.array([joint for joint, odd, _ in groups if is_odd[odd].any()]), found)


def _encoder_steps(points: np.ndarray) -> np.ndarray:
    """Give the (width, episodes) step of which all readings are whole multiples apart, or NaN if there is none."""
    gaps = np.diff(np.sort(points, axis=2).astype(float))
    gaps[gaps <= 1e-6 * np.abs(points).max(axis=2, keepdims=True)] = np.inf
    steps = gaps.min(axis=2, keepdims=True)
    multiples = np.where(gaps < 20 * steps, gaps / steps, 0)
    is_grid = (np.abs(multiples - multiples.round()) < _STEP_TOLERANCE).all(axis=2)
    return np.where(is_grid & (np.count_nonzero(multiples, axis=2) >= _FEWEST_STEP_SIZES), steps[..., 0], np.nan)


def _minority_beyond_gap(levels: np.ndarray, least_gap: float) -> np.ndarray | None:
    """Split some levels at their widest gap, and mark the smaller group. Give None if the gap is too narrow."""
    ordered = np.sort(levels)
    gaps = np.diff(ordered)
    if len(gaps) == 0 or not gaps.max() > least_gap:
        return None
    is_high = levels > ordered[gaps.argmax()]
    if 2 * is_high.sum() == len(levels):
        return is_high != is_high[0]
    return is_high if is_high.mean() < 0.5 else ~is_high


def _fault(sketch: Sketch, trace: Trace, is_odd: np.ndarray, places: np.ndarray, found: str) -> Fault:
    episodes = sketch.indices[is_odd]
    names = [trace.names[place] for place in places]
    return Fault(
        "episode-units",
        found,
        "one unit",
        None,
        episodes[0],
        feature=trace.feature,
        episodes=episodes,
        dimensions=names,
    )
