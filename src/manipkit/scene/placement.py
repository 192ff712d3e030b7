"""Puts objects in random places on the table."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.robot import Region, Robot
from manipkit.runtime.errors import UsageError
from manipkit.scene.bodies import Body
from manipkit.scene.choice import Choice
from manipkit.scene.items import hand_width
from manipkit.scene.objects import Object
from manipkit.scene.ranges import dr_scale_of

_CANDIDATES = 32
_ATTEMPTS = 100
_ROOMY_WORKSPACE = 12  # In square hand widths. This holds a container and four items.
_SECTOR_HALF_ANGLE_RAD = math.radians(55)
_LOW_HAND_M = 0.1  # A hand that rests lower than this above its base could touch an object.
_RESTING_HAND_RADIUS_M = 0.03
_RESTING_HAND_SETBACKS_M = (0.0, 0.04, 0.08)  # The hand and the wrist lie this far from the TCP towards the base.


class Sector(NamedTuple):
    """A part of a ring on the table, around an arm's base."""

    radius: tuple[float, float]
    """The least and the greatest distance from the centre, in metres."""
    angle: tuple[float, float]
    """The least and the greatest angle from straight ahead towards the left, in radians."""
    center: tuple[float, float] = (0.0, 0.0)
    """x and y in metres from the robot's base."""


class _Circle(NamedTuple):
    """The room that an object needs, and where it should lie."""

    radius: float
    preferred_region: Region | None


def reachable_area(robot: Robot, arm_name: str | None = None) -> Region | Sector:
    """Give an area with room for a container and four items, in which an arm can grasp. By default that is the first.

    This is the arm's workspace if that is large enough. Otherwise it is what the workspace covers as the arm turns.
    """
    arm_name = next(iter(robot.arms)) if arm_name is None else arm_name
    workspace = robot.workspace_of(arm_name)
    (near, far), (right, left) = workspace
    if (far - near) * (left - right) >= _ROOMY_WORKSPACE * hand_width(robot) ** 2:
        return workspace
    x, y, _ = robot.arms[arm_name]
    radius = (near - x, math.hypot(far - x, max(left - y, y - right)))
    return Sector(radius, (-_SECTOR_HALF_ANGLE_RAD, _SECTOR_HALF_ANGLE_RAD), (x, y))


def resting_footprint(robot: Robot, arms: Mapping[str, Arm]) -> list[tuple[np.ndarray, float]]:
    """Give circles in the base frame that cover each hand which rests low over the table."""
    circles = []
    for name, arm in arms.items():
        tcp = arm.rest_pose[:2]
        if arm.rest_pose[2] < _LOW_HAND_M:
            for setback in _RESTING_HAND_SETBACKS_M:
                center = robot.arms[name][:2] + tcp * (1 - setback / np.linalg.norm(tcp))
                circles.append((center, _RESTING_HAND_RADIUS_M))
    return circles


def scatter(
    setup: np.ndarray,
    objects: Sequence[Object],
    region: Region | Sector,
    rng: np.random.Generator,
    gap: float = 0.03,
    max_yaw: float = math.pi,
    avoid: Sequence[Object] = (),
    where: Callable[[np.ndarray], np.ndarray] | None = None,
) -> None:
    """Put objects on the table at random, without overlaps, in one episode's set-up.

    They keep clear of a hand that rests low over the table. All but distractors keep to the task's `work_area`, or
    as near to it as the region and the other objects allow.
    A `dr_scale` below 1 draws the objects towards one fixed layout, so that the curriculum starts easy.

    Args:
        setup: The set-up, which is changed.
        objects: The objects to place. Give the largest first.
        region: Where their origins may lie, relative to the robot's base. That may be `robot.workspace`, or
            `reachable_area(robot)` if they need more room.
        rng: The episode's random generator.
        gap: The least distance between two objects' outlines, in metres, which leaves room for the fingers.
        max_yaw: Each object is turned about the vertical by up to this many radians either way.
        avoid: Objects that are placed already, from which these keep the same gap.
        where: A function that marks those of (points, 2) places in the base frame at which an object may lie.

    Raises:
        UsageError: The objects do not fit into the region.
    """
    if isinstance(objects, Object) or isinstance(avoid, Object):
        raise UsageError("scatter takes a list of objects, even if there is only one.")
    if not isinstance(region, Region | Sector) or any(low > high for low, high in region[:2]):
        raise UsageError(f"scatter takes a Region(x=(low, high), y=(low, high)) or a Sector, and not {region!r:.80}.")
    if not objects:
        return
    scale = dr_scale_of(setup)
    first_body = _body_of(objects[0], setup)
    base_pose = setup["mocap"][first_body.scene_model.mount_mocap]
    radii = [float(thing.radius(setup)) + gap / 2 for thing in objects]
    obstacles = [
        (poses.to_frame(base_pose, thing.position(setup))[:2], float(thing.radius(setup)) + gap / 2) for thing in avoid
    ]
    obstacles += [(center, radius - gap / 2) for center, radius in first_body.keep_clear_of]
    circles = [
        _Circle(radius, _body_of(thing, setup).preferred_region) for thing, radius in zip(objects, radii, strict=True)
    ]

    nominal = _draw_layout(circles, obstacles, region, where, np.random.default_rng(0)) if scale < 1 else None
    layout = _points_at(region, np.array(_draw_layout(circles, obstacles, region, where, rng, nominal, scale)))
    yaws = scale * rng.uniform(-max_yaw, max_yaw, len(objects))
    for thing, (x, y), yaw in zip(objects, layout, yaws, strict=True):
        thing.place(setup, poses.from_frame(base_pose, (x, y, 0.0))[:2], yaw)


def random_points(region: Region | Sector, rng: np.random.Generator, count: int) -> np.ndarray:
    """Draw (count, 2) places in the base frame, evenly over a region."""
    low, high = _coordinate_limits(region)
    return _points_at(region, rng.uniform(low, high, (count, 2)))


def has_room(setup: np.ndarray, thing: Object, region: Region | Sector, points: np.ndarray) -> np.ndarray:
    """Mark those of (points, 2) places in the base frame that are in a region, and keep an object off a low hand."""
    coordinates = points
    if isinstance(region, Sector):
        x, y = (points - region.center).T
        coordinates = np.column_stack([x**2 + y**2, np.arctan2(y, x)])
    low, high = _coordinate_limits(region)
    is_within = ((low <= coordinates) & (coordinates <= high)).all(axis=1)
    return is_within & _is_clear(points, float(thing.radius(setup)), _body_of(thing, setup).keep_clear_of)


def _is_clear(points: np.ndarray, radius: float, circles: Sequence[tuple[np.ndarray, float]]) -> np.ndarray:
    is_clear = np.ones(len(points), bool)
    for center, other_radius in circles:
        is_clear &= np.linalg.norm(points - center, axis=1) >= radius + other_radius
    return is_clear


def _draw_layout(
    circles: list[_Circle],
    obstacles: list[tuple[np.ndarray, float]],
    region: Region | Sector,
    where: Callable[[np.ndarray], np.ndarray] | None,
    rng: np.random.Generator,
    nominal: list[np.ndarray] | None = None,
    scale: float = 1.0,
) -> list[np.ndarray]:
    """Give a centre in the region's own coordinates for each circle. They are placed in turn, anew at a dead end."""
    low, high = _coordinate_limits(region)
    for attempt in range(_ATTEMPTS):
        # A large object in the middle of a small work area may leave the others no room.
        follows_preferences = attempt < _ATTEMPTS // 2
        placed = list(obstacles)
        layout = []
        for index, (radius, preferred_region) in enumerate(circles):
            candidates = rng.uniform(low, high, (_CANDIDATES, 2))
            if nominal is not None:
                candidates = nominal[index] + scale * (candidates - nominal[index])
            points = _points_at(region, candidates)
            is_clear = _is_clear(points, radius, placed)
            if where is not None:
                is_clear &= where(points)
            if not is_clear.any():
                break
            chosen = is_clear.argmax()
            if preferred_region is not None and follows_preferences:
                chosen = np.where(is_clear, _distances_to(preferred_region, points), np.inf).argmin()
            placed.append((points[chosen], radius))
            layout.append(candidates[chosen])
        else:
            return layout
    if nominal is not None:  # A crowded layout may leave no room to vary.
        return nominal
    raise UsageError(
        f"The {len(circles)} objects do not fit into {region}. Give a larger region, a smaller gap, or fewer objects."
    )


def _distances_to(region: Region, points: np.ndarray) -> np.ndarray:
    """Give how far each of (points, 2) places lies outside a region."""
    return np.linalg.norm(points - points.clip(*_coordinate_limits(region)), axis=1)


def _coordinate_limits(region: Region | Sector) -> np.ndarray:
    """Give the least and the greatest coordinates. The squared radius and the angle cover a sector evenly."""
    if isinstance(region, Sector):
        return np.transpose([np.square(region.radius), region.angle])
    return np.transpose([region.x, region.y])


def _points_at(region: Region | Sector, coordinates: np.ndarray) -> np.ndarray:
    """Turn (points, 2) coordinates of a region into x and y in the base frame."""
    if not isinstance(region, Sector):
        return coordinates
    squared_radii, angles = coordinates.T
    return np.array(region.center) + (np.sqrt(squared_radii) * np.array([np.cos(angles), np.sin(angles)])).T


def _body_of(thing: Object, setup: np.ndarray) -> Body:
    while isinstance(thing, Choice):
        thing = thing.chosen(setup)
    assert isinstance(thing, Body)
    return thing
