"""Chooses among poses of the hand by what the arm can reach, with inverse kinematics.

A pose of the hand is that of the point between the pads, with the TCP's axes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.runtime.errors import UsageError
from manipkit.skills.rules import angle_between, norm

_ITERATIONS = 14
# Inverse kinematics takes the shortest way, which may end at a limit of the wrist. So it starts from both of these
# turns of the last joint.
_SEED_TURNS_RAD = (-math.pi / 2, math.pi / 2)
_WRIST_ROOM_RAD = 0.1  # The last joint keeps this far from its limits, so that no action saturates.
_COST_PER_M = 50.0  # Missing a position by 1 cm is as bad as missing an orientation by half a radian.
_COST_PER_RAD_OF_TRAVEL = 0.03  # This keeps the arm to the pose that it has begun to move to.
_MAX_TURN_LEAD_RAD = 1.5


class Candidates(NamedTuple):
    """Several poses in each world, of which any would do."""

    poses: np.ndarray
    """(worlds, candidates, 7) in the world."""
    costs: np.ndarray | float = 0.0
    """(worlds, candidates) how much each is disliked. A cost of 0.1 weighs as much as missing the pose by 0.1 rad."""


PoseFunction = Callable[[np.ndarray], np.ndarray | Candidates]
"""A function from a batch of states to (worlds, 7) poses in the world, or to candidates."""


class ChosenPose(NamedTuple):
    """The best candidate of each world."""

    pose: np.ndarray
    """(worlds, 7) the candidate, in the world."""
    orientation: np.ndarray
    """(worlds, 4) the quaternion nearest to the candidate's that the arm can hold there."""
    turn_towards: np.ndarray
    """(worlds, 4) the quaternion to head for now. It leads to `orientation` by a way within the joints' limits."""
    number: np.ndarray
    """(worlds,) which candidate it is."""


def as_candidates(given: np.ndarray | Candidates, worlds: int) -> Candidates:
    """Check what a `PoseFunction` returned, and make a single pose for each world into candidates."""
    candidates = given if isinstance(given, Candidates) else Candidates(np.reshape(given, (len(given), 1, -1)))
    shape = np.shape(candidates.poses)
    if len(shape) != 3 or shape[0] != worlds or shape[2] != 7:
        raise UsageError(
            f"A skill's function must give poses of shape ({worlds}, 7) for {worlds} worlds, or Candidates with poses "
            f"of shape ({worlds}, candidates, 7)."
        )
    return candidates


def reach_costs(arm: Arm, state: np.ndarray, hand_poses: np.ndarray) -> np.ndarray:
    """Give, as (worlds, candidates), by how much the arm would miss (worlds, candidates, 7) poses in the world.

    The cost is the angle that is missed in radians, plus 0.5 for each centimetre. It is near 0 for a pose within reach.
    """
    _, misses = _solve(arm, state, hand_poses)
    return misses.min(axis=2)


def choose_pose(arm: Arm, state: np.ndarray, candidates: Candidates) -> ChosenPose:
    """Give the pose of the hand whose own cost, plus the arm's miss, is the least."""
    solutions, misses = _solve(arm, state, candidates.poses)
    present = arm.joint_positions(state)
    travel = np.linalg.norm(solutions - present[:, None, None], axis=-1)
    costs = misses + _COST_PER_RAD_OF_TRAVEL * travel + np.expand_dims(candidates.costs, -1)

    worlds = np.arange(len(state))
    index, seed = np.unravel_index(costs.reshape(len(state), -1).argmin(axis=1), costs.shape[1:])
    solution = solutions[worlds, index, seed]
    waypoint = present + poses.clip_norm(solution - present, _MAX_TURN_LEAD_RAD)
    base_pose = arm.base_pose(state)
    orientation = poses.from_frame(base_pose, arm.chain.forward_kinematics(solution))[:, 3:]
    on_the_way = poses.from_frame(base_pose, arm.chain.forward_kinematics(waypoint))[:, 3:]
    # The shortest turn is the plainest, but it is safe only while the wrist has less than half a turn to go.
    is_long_turn = np.abs(solution - present)[:, -1:] > _MAX_TURN_LEAD_RAD
    turn_towards = np.where(is_long_turn, on_the_way, orientation)
    return ChosenPose(candidates.poses[worlds, index], orientation, turn_towards, index)


def _solve(arm: Arm, state: np.ndarray, hand_poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the (worlds, candidates, seeds, joints) solutions, and the (worlds, candidates, seeds) cost of each miss."""
    shape = (*hand_poses.shape[:2], len(_SEED_TURNS_RAD))
    tcp_positions = poses.from_frame(hand_poses, -arm.gripper.grasp_point(state)[:, None])
    in_base = poses.to_frame(arm.base_pose(state)[:, None], poses.pose(tcp_positions, hand_poses[..., 3:]))
    targets = np.broadcast_to(in_base[:, :, None], (*shape, 7)).reshape(-1, 7)
    seeds = np.tile(arm.home, (*shape, 1))
    seeds[..., -1] += _SEED_TURNS_RAD
    seeds = seeds.clip(arm.chain.low, arm.chain.high).reshape(len(targets), -1)

    solutions = arm.chain.inverse_kinematics(seeds, targets, _ITERATIONS).joint_positions
    solutions[:, -1] = solutions[:, -1].clip(arm.chain.low[-1] + _WRIST_ROOM_RAD, arm.chain.high[-1] - _WRIST_ROOM_RAD)
    reached = arm.chain.forward_kinematics(solutions)
    misses = angle_between(reached[:, 3:], targets[:, 3:]) + _COST_PER_M * norm(reached[:, :3] - targets[:, :3])
    return solutions.reshape(*shape, -1), misses.reshape(shape)
