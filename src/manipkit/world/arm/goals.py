"""Goals that the tool can reach, because each comes from joint positions that reach it."""

import math
from typing import NamedTuple

import numpy as np

from manipkit.world.arm.rig import Rig

REGION_M = np.array([0.05, 0.05, 0.03])
"""Half its sides, around the tool's nominal position and in base axes."""
_TRIES, _SPREAD_RAD = 16, math.radians(5)


class Goal(NamedTuple):
    position_base: np.ndarray
    witness: np.ndarray
    is_fallback: bool


def draw_goal(rig: Rig, rng: np.random.Generator, scale: float) -> Goal:
    """It is not uniform in space, and promises no path that is free of collisions."""
    joints = rig.home + scale * _SPREAD_RAD * rng.uniform(-1, 1, (_TRIES, len(rig.home)))
    joints = joints.clip(rig.chain.low, rig.chain.high)
    points, nominal = rig.chain.tool_pose(joints)[:, :3], rig.home_pose_base[:3]
    for inside in np.flatnonzero((np.abs(points - nominal) <= scale * REGION_M).all(axis=1)):
        return Goal(points[inside], joints[inside], False)
    return Goal(nominal, rig.home, True)
