"""The figures that say how a robot is controlled, as plain data. They need no MuJoCo."""

import math
from dataclasses import dataclass
from typing import Literal

ActionModeName = Literal["joint_position", "ee_pose", "joint_target", "ee_delta", "torque"]
JointUnitName = Literal["degrees", "normalized"]


@dataclass(frozen=True)
class Speeds:
    """How fast an arm is driven. The first three are the speeds of unit actions in the delta modes, and of experts."""

    tcp_m_s: float = 0.2
    tcp_rad_s: float = 1.0
    joint_rad_s: float = 1.0
    max_joint_rad_s: float = math.pi
    """No joint's target moves faster than this."""


@dataclass(frozen=True)
class Servo:
    """A hobby servo: a proportional position loop that knows nothing of gravity.

    The arm's MJCF gives each joint its friction, damping and stall torque. The last two set the top speed.
    """

    stiffness: float
    """In newton metres per radian."""
    delay_s: float
    """How long a command takes to reach the motor."""
    backlash_deg: float
    """How far a command has to turn back before the joint follows."""
    encoder_steps: int
    """The number of steps in a turn. Commands and readings are whole steps."""


@dataclass(frozen=True)
class MotorUnits:
    """How LeRobot records an arm: each joint and then the gripper as `NAME.pos`, with the gripper from 0 to 100."""

    half_spans_deg: tuple[float, ...]
    """How far each joint of a typical arm turns either way. In normalized units, that is 100."""
    default: JointUnitName = "degrees"
