"""Tells which unit an SO-101's recording has. Degrees and -100 to 100 go by the same names.

The surest sign is the encoder. A reading changes by whole steps, and a step is 360/4095 of a degree. In the unit of
-100 to 100, it is 200 over the steps in that joint's calibrated range, so the readings give away the calibration too.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from manipkit.control.calibration import DEGREES_PER_STEP
from manipkit.control.units import FULL_SCALE, GRIPPER
from manipkit.runtime.errors import UsageError

_RANGES_IN_STEPS = np.arange(400, 4096.1, 0.25)  # A simulated arm's range need not be a whole number of steps.
_STEPS_IN_200_DEGREES = 200 / DEGREES_PER_STEP
_FEWEST_DIFFERENCES = 6
_MOST_DIFFERENCES = 100
_MOST_ERROR_IN_STEPS = 0.015  # Values that lie on no grid miss its steps by 0.25 on average.
_ROUNDING = 1e-3
# A follower that is driven against a stop reads this near to the end of its calibrated range, in degrees.
_AT_STOP_DEG = 2.0


class Readings(NamedTuple):
    """What the original shows of each of the robot's motors."""

    motors: Sequence[str]
    """The motors' names, such as `shoulder_pan`."""
    largest_states: np.ndarray
    """(motors,) the greatest size of a state, or zeros if none is known."""
    largest_actions: np.ndarray
    differences: np.ndarray
    """(samples, motors) differences between states."""

    @property
    def is_joint(self) -> np.ndarray:
        """The (motors,) mask of all but the grippers, which run from 0 to 100 in either unit."""
        return np.array([not motor.endswith(GRIPPER) for motor in self.motors])


def steps_in_full_scale(readings: Readings) -> np.ndarray:
    """Find how many encoder steps make -100 to 100 of each joint, and 0 to 100 of a gripper. NaN means unknown."""
    full_scales = np.where(readings.is_joint, 2 * FULL_SCALE, FULL_SCALE)
    return np.array([_steps_in_one(shares) for shares in (readings.differences / full_scales).T])


def tell_unit(readings: Readings, steps: np.ndarray, spans_deg: Mapping[str, float] | None) -> tuple[str, str]:
    """Give the joints' unit, and the reason for it.

    Args:
        readings: What the original shows.
        steps: The result of `steps_in_full_scale`.
        spans_deg: The user's calibration, if they gave one.

    Raises:
        UsageError: The values would fit either unit.
    """
    is_joint = readings.is_joint
    largest = np.maximum(readings.largest_states, readings.largest_actions)[is_joint]
    if largest.max() > FULL_SCALE + _ROUNDING:
        return "degrees", f"a joint reaches {largest.max():.1f}"

    known_steps = steps[is_joint & np.isfinite(steps)]
    if len(known_steps) > 1 and (np.abs(known_steps - _STEPS_IN_200_DEGREES) < 2).all():
        return "degrees", "the joints move by whole encoder steps in that unit"
    if len(set(known_steps)) > 1:
        return "normalized", "each joint moves by steps of its own size"
    if largest.max() > FULL_SCALE - _ROUNDING:
        return "normalized", "a joint stops at exactly 100"

    if spans_deg is not None:
        half_spans = np.array([spans_deg[motor] / 2 for motor in readings.motors])[is_joint]
        overshoots = readings.largest_states[is_joint] - half_spans
        if overshoots.max() > _AT_STOP_DEG:
            return "normalized", "in degrees, a joint would lie outside its calibrated range"
        is_at_stop_in_degrees = (overshoots > -_AT_STOP_DEG) & (half_spans < FULL_SCALE - 2 * _AT_STOP_DEG)
        if is_at_stop_in_degrees.sum() > 1:
            return "degrees", "the joints stop at the ends of their calibrated ranges"
    raise UsageError(
        "The dataset's joints could be in degrees or run from -100 to 100, and its values do not tell which. Give "
        "--set joint_units=degrees if it was recorded with use_degrees, which has been LeRobot's default since "
        "February 2026. Otherwise give --set joint_units=normalized."
    )


def _steps_in_one(differences: np.ndarray) -> float:
    """Find the number of steps into which 1 must be divided, for all of these differences to be whole steps."""
    sizes = np.unique(np.abs(differences).round(7))
    sizes = sizes[sizes > 0][:_MOST_DIFFERENCES]
    if len(np.unique(sizes.round(4))) < _FEWEST_DIFFERENCES:
        return np.nan
    in_steps = np.outer(_RANGES_IN_STEPS, sizes)
    # Counted in steps, the error of the true number is smaller than that of any multiple of it.
    errors = np.abs(in_steps - in_steps.round().clip(1)).mean(axis=1)
    steps = float(_RANGES_IN_STEPS[errors.argmin()])
    is_decimal_rounding = steps % 100 == 0
    return steps if errors.min() < _MOST_ERROR_IN_STEPS and not is_decimal_rounding else np.nan
