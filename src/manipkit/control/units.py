"""The names and units in which users see an arm's joints and gripper: radians, or those that LeRobot records."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from manipkit.control.parameters import JointUnitName, MotorUnits

GRIPPER = "gripper"
"""The name of the gripper's value in an action, and of its motor in a calibration."""
FULL_SCALE = 100.0
"""The value at the end of a motor's range, in the units that are not degrees."""


@dataclass(frozen=True)
class JointUnits:
    """How the positions of an arm's joints are written."""

    names: tuple[str, ...]
    unit: str
    per_radian: np.ndarray
    """(joints,) how many of the units make a radian."""
    low: np.ndarray
    """(joints,) the lowest value that a joint can be sent to, in these units."""
    high: np.ndarray


@dataclass(frozen=True)
class GripperUnits:
    """How the position of a gripper is written. A closure runs from 0 when fully open to 1 when closed."""

    name: str = GRIPPER
    open_value: float = -1.0
    closed_value: float = 1.0
    open_closure: float = 0.0
    """The closure that `open_value` stands for. A user's calibration may open the gripper more or less than ours."""

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest value."""
        return min(self.open_value, self.closed_value), max(self.open_value, self.closed_value)

    def to_closures(self, values: np.ndarray) -> np.ndarray:
        """Turn values into closures."""
        shares = (values - self.open_value) / (self.closed_value - self.open_value)
        return self.open_closure + shares * (1 - self.open_closure)

    def from_closures(self, closures: np.ndarray) -> np.ndarray:
        """Turn closures into values, within the bounds."""
        shares = (closures - self.open_closure) / (1 - self.open_closure)
        return (self.open_value + shares * (self.closed_value - self.open_value)).clip(*self.bounds)


def radians(joint_names: Sequence[str], low: np.ndarray, high: np.ndarray) -> JointUnits:
    """Describe joints with these limits in radians. A joint that has no limit can be sent a full turn either way."""
    low = np.where(np.isfinite(low), low, -math.tau)
    high = np.where(np.isfinite(high), high, math.tau)
    return JointUnits(tuple(joint_names), "rad", np.ones(len(joint_names)), low, high)


def lerobot_joint_units(
    in_radians: JointUnits, motors: MotorUnits, unit: JointUnitName, spans_deg: Mapping[str, float]
) -> JointUnits:
    """Describe joints as LeRobot records them, with zero in the middle of each range.

    Args:
        in_radians: The joints' names and limits.
        motors: The spans of a typical arm.
        unit: Degrees, or -100 to 100 of each joint's span.
        spans_deg: The whole span of each motor of the user's own arm, by name, or nothing without a calibration.
    """
    low = in_radians.low
    high = in_radians.high
    half_spans = np.radians(motors.half_spans_deg)
    if spans_deg:
        half_spans = np.radians([spans_deg[name] / 2 for name in in_radians.names])
        low = np.maximum(low, -half_spans)  # LeRobot writes the calibrated range to the motors as their limits.
        high = np.minimum(high, half_spans)

    names = tuple(f"{name}.pos" for name in in_radians.names)
    if unit == "degrees":
        return JointUnits(names, "deg", np.full(len(names), math.degrees(1)), np.degrees(low), np.degrees(high))
    limits = np.full(len(names), FULL_SCALE)
    return JointUnits(names, "-100 to 100 of each joint's range", FULL_SCALE / half_spans, -limits, limits)


def lerobot_gripper_units(travel_rad: float, spans_deg: Mapping[str, float]) -> GripperUnits:
    """Describe a gripper as LeRobot records it, from 0 when closed to 100 at the end of its calibrated span."""
    span_rad = math.radians(spans_deg[GRIPPER]) if spans_deg else travel_rad
    return GripperUnits(f"{GRIPPER}.pos", FULL_SCALE, 0.0, open_closure=1 - span_rad / travel_rad)
