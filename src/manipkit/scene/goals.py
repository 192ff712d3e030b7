"""Goals that the TCP can reach, because each goal is worked out from joint positions."""

import math
from typing import NamedTuple

import numpy as np

from manipkit.robots.arm import Arm

_HALF_REGION_M = np.array([0.05, 0.05, 0.03])
_JOINT_SPREAD_RAD = math.radians(5)
_CANDIDATES = 16


class Goal(NamedTuple):
    """A point for the TCP."""

    position: np.ndarray
    """(3,) in the base frame, in metres."""
    joint_positions: np.ndarray
    """The (joints,) positions that put the TCP there."""
    is_fallback: bool
    """Whether no candidate lay in the region, so that the goal is the TCP's home."""


def draw_reachable_goal(arm: Arm, rng: np.random.Generator, scale: float) -> Goal:
    """Draw a goal in a box around the TCP's home. The box shrinks with the arm, and with a `scale` below 1.

    The goal is not uniform in space, and no path to it is promised to be free of collisions.
    """
    candidates = arm.home + scale * _JOINT_SPREAD_RAD * rng.uniform(-1, 1, (_CANDIDATES, len(arm.home)))
    candidates = candidates.clip(arm.chain.low, arm.chain.high)
    positions = arm.chain.forward_kinematics(candidates)[:, :3]
    home_position = arm.home_pose[:3]
    is_in_region = (np.abs(positions - home_position) <= scale * arm.scale * _HALF_REGION_M).all(axis=1)
    if not is_in_region.any():
        return Goal(home_position, arm.home, is_fallback=True)
    first = is_in_region.argmax()
    return Goal(positions[first], candidates[first], is_fallback=False)
