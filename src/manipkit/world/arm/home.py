"""Finds the joint positions in which a task starts, for any arm."""

import math

import mujoco
import numpy as np

from manipkit.control.chain import Chain
from manipkit.geometry import poses
from manipkit.robots.cell import TABLE_HEIGHT, Cell
from manipkit.runtime.errors import UsageError

_SEEDS, _ITERATIONS = 60, 60
_CLEAR_OF_LIMITS_RAD = 0.35
_AS_HIGH_M = 0.15  # Summed over the joints. An elbow or a wrist that hangs down loses far more.


def find_home(cell: Cell, chain: Chain, pose: np.ndarray, any_roll: bool) -> np.ndarray:
    """They give the tool that pose with nothing in the way, elbow and wrist high, and clear of their limits."""
    model, seed = cell.model, cell.arm.seed
    seeds = np.vstack([seed, np.random.default_rng(0).uniform(seed - math.pi, seed + math.pi, (_SEEDS, len(chain)))])
    rolls = np.arange(4 if any_roll else 1) * math.pi / 2
    targets = poses.pose(pose[:3], poses.compose(pose[3:], poses.from_yaw(rolls)))
    starts = np.repeat(seeds.clip(chain.low, chain.high), len(rolls), axis=0)
    solutions, reached = chain.solve(starts, np.tile(targets, (len(seeds), 1)), _ITERATIONS)

    data, free = mujoco.MjData(model), []
    # Rounded, so that the same pose is chosen on any processor.
    for joints in np.unique(solutions[reached].round(7), axis=0):
        data.qpos[model.jnt_qposadr[cell.joints]] = joints
        mujoco.mj_fwdPosition(model, data)
        heights, touches = data.xanchor[cell.joints, 2], cell.is_robot[model.geom_bodyid[data.contact.geom]]
        if not (touches.sum(axis=1) == 1).any() and heights.min() > TABLE_HEIGHT - 0.01:
            free.append((heights.sum(), joints))
    if not free:
        raise UsageError(
            f"The arm {cell.arm.name} cannot point its tool as it must at {pose[:3]} m from its base, where the task "
            f"starts. Check that z of {cell.arm.site} points out of the flange, or use a larger arm."
        )
    highest = max(height for height, _ in free)
    high = (joints for height, joints in free if height > highest - _AS_HIGH_M)

    def cost(joints: np.ndarray) -> tuple[bool, float]:
        is_at_a_limit = np.minimum(joints - chain.low, chain.high - joints).min() < _CLEAR_OF_LIMITS_RAD
        return is_at_a_limit, np.abs(joints - seed).sum()

    return min(high, key=cost)
