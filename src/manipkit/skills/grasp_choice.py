"""Chooses how to turn the hand to grasp from above, and to let go: by fit, by reach, and by the room around."""

import math
from typing import NamedTuple

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.scene.manner import manner_of
from manipkit.scene.objects import Object
from manipkit.skills.rules import home_orientation, ramp, wrapped

CLOSING_AXIS = (0.0, 1.0, 0.0)
"""The direction along which the fingers close, in the TCP's frame."""

_STEEPEST_CLOSING_AXIS = 0.7  # The sine of the steepest slope along which the fingers are taken to close.
_LEAST_FINGER_ROOM_M = 0.012
_ROUND_TURNS = np.arange(12) * math.tau / 12  # The turns that are tried on an object that is alike from all sides.
_ROUNDNESS = 1.15  # Such an object is at most this much wider in one direction than in another.
_MIN_ROOM_IN_JOINT_RAD = 0.25
_TURN_LEAD_S = 0.18  # The hand's turn trails its target by about this long.

# A grasp's cost is the turn of the wrist in radians, and these.
_COST_PER_TURN_LEFT = 0.3  # This keeps the hand to the grasp that it has begun.
_COST_OF_NO_ROOM = 6.0
_ROOM_RAMP_M = (0.012, -0.012)
_COST_OUT_OF_REACH = 20.0
_COST_TOO_WIDE = 50.0


class Grasp(NamedTuple):
    """One grasp for each world."""

    position: np.ndarray
    """(worlds, 3) where `arm.grasp_position` goes, in the world."""
    orientation: np.ndarray
    """(worlds, 4) the TCP's quaternion in the world."""
    width: np.ndarray
    """(worlds,) the object's width between the fingers, in metres."""


def choose_grasp(arm: Arm, state: np.ndarray, thing: Object) -> Grasp:
    """Give the grasp that fits the fingers, that the wrist can turn to, and that keeps clear of other objects."""
    manner = manner_of(state)
    grasps = thing.grasps(state)
    position = grasps.position.copy()
    position[:, 2] += manner.grasp_height * np.minimum(thing.top(state) - position[:, 2], arm.gripper.max_width / 4)
    position[:, 2] = np.maximum(position[:, 2], arm.min_grasp_height)

    preferred_heading = _natural_heading(arm, state, position) + manner.twist
    headings, widths = _candidates(state, thing, grasps.closing_axes, grasps.widths, preferred_heading)
    is_too_wide = widths + _LEAST_FINGER_ROOM_M > arm.gripper.max_width
    costs = _costs(arm, state, thing, position, headings, widths)
    costs += np.where(is_too_wide, _COST_TOO_WIDE * widths / arm.gripper.max_width, 0)
    best = (np.arange(len(state)), costs.argmin(axis=1))
    return Grasp(position, _orientation(arm, state, position, headings[best]), widths[best])


def choose_release(arm: Arm, state: np.ndarray, thing: Object, position: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Give the TCP's (worlds, 4) quaternions on the way to a position where the fingers must open to a width.

    The wrist takes its last angle at once, and then the hand swings with the base, as under a person's control. The
    fingers then close towards the base, so they take the swing's outward pull square on, and nothing creeps.
    """
    turns = manner_of(state).twist[:, None] + _ROUND_TURNS
    headings = _natural_heading(arm, state, position)[:, None] + turns
    costs = _costs(arm, state, thing, position, headings, width[:, None])
    best_turn = turns[np.arange(len(state)), costs.argmin(axis=1)]
    hand = arm.grasp_position(state)
    ahead = hand + poses.clip_norm(position - hand, _TURN_LEAD_S * arm.speeds.tcp_m_s)
    return _orientation(arm, state, ahead, _natural_heading(arm, state, ahead) + best_turn)


def _costs(
    arm: Arm, state: np.ndarray, thing: Object, position: np.ndarray, headings: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Give the (worlds, candidates) costs of having the hand at a position with each of these headings."""
    turns = wrapped(headings - _natural_heading(arm, state, position)[:, None])
    costs = np.abs(turns - manner_of(state).twist[:, None])
    costs += _COST_PER_TURN_LEFT * np.abs(wrapped(headings - heading_of(arm.tcp_pose(state)[:, 3:])[:, None]))
    costs += _COST_OUT_OF_REACH * ~_wrist_can_turn(arm, turns)
    return costs + _COST_OF_NO_ROOM * ramp(_room_beside(arm, state, thing, position, headings, widths), *_ROOM_RAMP_M)


def _natural_heading(arm: Arm, state: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Give the (worlds,) headings that the hand has at these positions if its wrist keeps still as the base pans."""
    x, y, _ = (poses.to_frame(arm.base_pose(state), positions) - arm.chain.first_anchor).T
    home_x, home_y, _ = arm.home_pose[:3] - arm.chain.first_anchor
    return heading_of(home_orientation(arm, state)) + np.arctan2(y, x) - math.atan2(home_y, home_x)


def heading_of(orientations: np.ndarray) -> np.ndarray:
    """Give the (worlds,) angles about the vertical along which the fingers close, for quaternions of the TCP."""
    axes = poses.rotate(orientations, CLOSING_AXIS)
    return np.arctan2(axes[:, 1], axes[:, 0])


def _candidates(
    state: np.ndarray, thing: Object, axes: np.ndarray, widths: np.ndarray, preferred_heading: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the (worlds, candidates) headings of the closing axis, and the object's width along each."""
    is_level = np.abs(axes[..., 2]) < _STEEPEST_CLOSING_AXIS
    level_widths = np.where(is_level, widths, np.inf)
    headings = np.arctan2(axes[..., 1], axes[..., 0])

    # An object is round if it is as wide across a diagonal as across two level axes. It may lean a little.
    narrowest = level_widths.min(axis=1)
    is_square = (level_widths < _ROUNDNESS * narrowest[:, None]).sum(axis=1) > 1
    level_axes = axes * is_level[..., None]
    diagonals = level_axes.sum(axis=1)
    diagonals /= np.maximum(np.linalg.norm(diagonals, axis=1, keepdims=True), 1e-9)
    directions = np.concatenate([level_axes, diagonals[:, None]], axis=1)
    directions = poses.rotate(poses.inverse(thing.orientation(state))[:, None], directions)
    *along_axes, along_diagonal = (thing.half_extent(state, directions[:, index]) for index in range(4))
    is_round = is_square & (along_diagonal < _ROUNDNESS * np.max(along_axes, axis=0))
    round_widths = np.repeat(np.where(is_round, narrowest, np.inf)[:, None], len(_ROUND_TURNS), axis=1)
    level_widths[is_round] = np.inf
    return (
        np.hstack([headings, headings + math.pi, preferred_heading[:, None] + _ROUND_TURNS]),
        np.hstack([level_widths, level_widths, round_widths]),
    )


def _wrist_can_turn(arm: Arm, turns: np.ndarray) -> np.ndarray:
    """Mark the turns about the vertical from the hand's natural heading that keep the last joint within its range."""
    positions = arm.home[-1] + arm.wrist_direction * turns
    room = np.minimum(positions - arm.chain.low[-1], arm.chain.high[-1] - positions)
    return room > _MIN_ROOM_IN_JOINT_RAD


def _room_beside(
    arm: Arm, state: np.ndarray, thing: Object, position: np.ndarray, headings: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Give the (worlds, candidates) least distance between the hand at each grasp and any other object."""
    obstacles = arm.surroundings.obstacles(state, arm.name).without(thing.center(state))
    east, north, _ = (obstacles.centers - position[:, None]).transpose(2, 0, 1)[:, :, None]
    cos = np.cos(headings)[..., None]
    sin = np.sin(headings)[..., None]
    # These are in the frame of a TCP that points down. They have an axis for the candidates, and one for the obstacles.
    along_fingers = east * cos + north * sin + arm.gripper.grasp_offset(widths)[..., None]
    across_fingers = north * cos - east * sin
    depths = (obstacles.tops - position[:, 2:])[:, None] + arm.gripper.grasp_depth
    room = arm.outline.distance(np.stack([across_fingers, along_fingers], axis=-1), depths) - obstacles.radii[:, None]

    is_low = obstacles.tops < position[:, 2:] - (arm.min_grasp_height - arm.surroundings.table_height)
    holds_thing = np.hypot(east, north) < obstacles.radii[:, None]
    return np.where(is_low[:, None] | holds_thing, np.inf, room).min(axis=2)


def _orientation(arm: Arm, state: np.ndarray, positions: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """Point down with these headings, and lean away from the base as far as that is a turn about the closing axis."""
    home = home_orientation(arm, state)
    orientations = poses.compose(poses.from_yaw(headings - heading_of(home)), home)
    angles = manner_of(state).lean
    outwards = positions - poses.from_frame(arm.base_pose(state), arm.chain.first_anchor)
    bearing = np.arctan2(outwards[:, 1], outwards[:, 0])
    lean_axes = np.column_stack([np.sin(bearing), -np.cos(bearing), np.zeros(len(state))])
    alignment = (poses.rotate(orientations, CLOSING_AXIS) * lean_axes).sum(axis=1)
    return poses.compose(poses.from_rotvec(lean_axes * (angles * alignment**2)[:, None]), orientations)
