"""Finds the way for a hand that travels: over the objects in its path, and round its base and the other arm."""

from collections.abc import Iterable

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.surroundings import Obstacles
from manipkit.scene.manner import manner_of
from manipkit.scene.objects import Object
from manipkit.skills.rules import norm, ramp, wrapped

FUNNEL_M = (0.005, 0.03)
"""Over this range of horizontal distances from its goal, a hand stops keeping high, and comes down."""

_ROOM_ABOVE_M = 0.016
_ROOM_BESIDE_M = 0.008
_ROOM_ABOVE_TABLE_M = 0.008
_SHORTEST_RUN_M = 0.004  # A hand that is too low, and beside an obstacle already, climbs as if it had this far to go.
_MAX_CLIMB_M = 0.45  # Times the arm's scale. The hand goes round whatever is taller.
_LONG_MOVE_M = (0.04, 0.14)  # Over this range of distances, a person's move becomes curved.
_INNER_RADIUS_SHARE = 0.9  # A travelling hand keeps this share of its distance at home from the arm's first joint.


def route(
    arm: Arm, state: np.ndarray, goals: np.ndarray, ignored: Iterable[Object] = (), load: Object | None = None
) -> np.ndarray:
    """Give the point for which `arm.grasp_position` should head, on its way to a goal.

    The way is like a string that is pulled taut over the obstacles. It depends on the state alone.

    Args:
        arm: The arm that travels, with its fingers pointing about downwards.
        state: A batch of states.
        goals: (worlds, 3) positions in the world.
        ignored: Objects that are not in the way.
        load: The object that the hand carries, which has to clear the obstacles too.

    Returns:
        (worlds, 3) positions in the world. Near the goal, and where the way is free and direct, they are the goals.
    """
    manner = manner_of(state)
    table_height = arm.surroundings.table_height
    hand = arm.grasp_position(state)
    obstacles = arm.surroundings.obstacles(state, arm.name)
    for thing in ignored:
        obstacles = obstacles.without(thing.center(state))

    # From here on, each obstacle is grown by the size of the hand, so that the hand is a point.
    overlaps = obstacles.tops - np.minimum(hand[:, 2], goals[:, 2])[:, None]
    hand_radii = arm.outline.radius(overlaps) + norm(hand - arm.tcp_position(state))[:, None]
    hang = np.full(len(state), arm.min_grasp_height - table_height)
    if load is not None:
        obstacles = obstacles.without(load.center(state))
        hand_radii = np.maximum(hand_radii, np.reshape(load.radius(state), (-1, 1)))
        hang = np.maximum(hang, hand[:, 2] - load.bottom(state))
    is_tall = obstacles.tops > table_height + _MAX_CLIMB_M * arm.scale
    obstacles = obstacles._replace(
        radii=obstacles.radii + hand_radii + _ROOM_BESIDE_M,
        tops=obstacles.tops + (hang + manner.clearance * _ROOM_ABOVE_M)[:, None],
    )

    to_goal = goals - hand
    distance = np.maximum(norm(to_goal[:, :2]), 1e-9)
    curviness = ramp(distance, *_LONG_MOVE_M)
    bearing = np.arctan2(to_goal[:, 1], to_goal[:, 0]) + manner.bend * curviness
    bearing = _bearing_clear_of_base(arm, state, hand, goals, bearing)
    if is_tall.any():
        bearing = _bearing_round(obstacles, is_tall, hand, bearing, distance, arm.base_pose(state))

    lowest = table_height + hang + _ROOM_ABOVE_TABLE_M
    slope = to_goal[:, 2] / distance + manner.arch * curviness
    needed_slope = _slope_over(obstacles, ~is_tall, hand, goals, bearing, distance, lowest)
    slope = np.maximum(slope, needed_slope)

    directions = np.column_stack([np.cos(bearing), np.sin(bearing), slope])
    return hand + directions * (norm(to_goal) / norm(directions))[:, None]


def _bearing_clear_of_base(
    arm: Arm, state: np.ndarray, hand: np.ndarray, goals: np.ndarray, bearing: np.ndarray
) -> np.ndarray:
    """Turn a bearing that passes close to the first joint, where the joints have to race, onto a circle round it."""
    pivot = poses.from_frame(arm.base_pose(state), arm.chain.first_anchor)
    to_pivot = (pivot - hand)[:, :2]
    to_goal = (goals - hand)[:, :2]
    home_radius = np.linalg.norm((arm.home_pose[:3] - arm.chain.first_anchor)[:2])
    radius = np.minimum(norm(to_goal - to_pivot), _INNER_RADIUS_SHARE * home_radius)
    half_angle = np.arcsin(np.minimum(radius / norm(to_pivot), 1))

    inwards = np.arctan2(to_pivot[:, 1], to_pivot[:, 0])
    side = np.sign(wrapped(np.arctan2(to_goal[:, 1], to_goal[:, 0]) - inwards))
    is_beyond_tangent = norm(to_goal) > norm(to_pivot) * np.cos(half_angle)
    cuts_circle = is_beyond_tangent & (side * wrapped(bearing - inwards) < half_angle)
    return np.where(cuts_circle, inwards + side * half_angle, bearing)


def _slope_over(
    obstacles: Obstacles,
    can_climb: np.ndarray,
    hand: np.ndarray,
    goals: np.ndarray,
    bearing: np.ndarray,
    distance: np.ndarray,
    lowest: np.ndarray,
) -> np.ndarray:
    """Give the least slope that clears every obstacle on the way, and that lifts the hand to the `lowest` height."""
    ahead, aside = _along_and_across(obstacles.centers - hand[:, None], bearing)
    half_chords = np.sqrt(np.maximum(obstacles.radii**2 - aside**2, 0))
    entries = ahead - half_chords
    exits = np.minimum(ahead + half_chords, distance[:, None])
    is_on_way = can_climb & np.isfinite(obstacles.tops) & (half_chords > 0) & (exits > 0) & (entries < exits)

    # A goal may lie beside an obstacle, or in one such as a bowl, so the heights give way to the goal's in the end.
    keeps_high = ramp(distance, *FUNNEL_M)
    goal_heights = goals[:, 2:]
    heights = np.where(is_on_way, obstacles.tops, goal_heights)
    climbs = goal_heights + (heights - goal_heights) * keeps_high[:, None] - hand[:, 2:]
    runs = np.maximum(np.where(climbs > 0, entries, exits), _SHORTEST_RUN_M)
    is_above_goal = heights > goal_heights
    slopes = np.where(is_on_way & ((climbs > 0) | is_above_goal) & (keeps_high[:, None] > 0), climbs / runs, -np.inf)

    lift = (lowest - hand[:, 2]) * keeps_high
    return np.maximum(slopes.max(axis=1, initial=-np.inf), np.where(lift > 0, lift / _SHORTEST_RUN_M, -np.inf))


def _bearing_round(
    obstacles: Obstacles,
    is_tall: np.ndarray,
    hand: np.ndarray,
    bearing: np.ndarray,
    distance: np.ndarray,
    base_poses: np.ndarray,
) -> np.ndarray:
    """Turn the bearing to the tangent of the nearest tall obstacle on the way, on the side of the arm's own base."""
    ahead, aside = _along_and_across(obstacles.centers - hand[:, None], bearing)
    holds_goal = np.hypot(ahead - distance[:, None], aside) < obstacles.radii
    is_on_way = is_tall & ~holds_goal & (np.abs(aside) < obstacles.radii) & (ahead > 0) & (ahead < distance[:, None])
    nearest = (np.arange(len(hand)), np.where(is_on_way, ahead, np.inf).argmin(axis=1))

    _, base_aside = _along_and_across(base_poses[:, None, :3] - hand[:, None], bearing)
    side = np.sign(base_aside[:, 0] - aside[nearest])
    half_angle = np.arcsin(np.minimum(obstacles.radii[nearest] / np.hypot(ahead, aside)[nearest], 1))
    turn = np.arctan2(aside[nearest], ahead[nearest]) + side * half_angle
    return bearing + np.where(is_on_way[nearest], turn, 0)


def _along_and_across(offsets: np.ndarray, bearing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split (worlds, n, 3) offsets into their (worlds, n) parts along each world's bearing, and to the left of it."""
    cos = np.cos(bearing)[:, None]
    sin = np.sin(bearing)[:, None]
    return offsets[..., 0] * cos + offsets[..., 1] * sin, offsets[..., 1] * cos - offsets[..., 0] * sin
