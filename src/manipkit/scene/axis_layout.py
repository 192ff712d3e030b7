"""Changes the layout that a task has drawn: where its objects start, and what else lies on the table."""

import itertools
import math

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.table import TABLE_HALF_SIZE_M
from manipkit.scene.axes import START_SHIFT_M, START_TURN_DEG
from manipkit.scene.bodies import Body
from manipkit.scene.items import hand_width
from manipkit.scene.placement import has_room, random_points, reachable_area
from manipkit.scene.scene import Scene

_MOVES_TRIED = 16
_PLACES_TRIED = 48
_SPREADS = (1.0, 1.3, 1.7, 2.3, 3.0)  # Clutter lies within reach if there is room, and otherwise ever farther out.
_GAP_HAND_WIDTHS = 0.5
_ROOM_FOR_JOINTS = 1.8  # A drawer or a door takes up more than its owner's footprint.
_ROOM_FOR_BASE_M = 0.35  # For the UR5e. It shrinks with a robot's reach.
_CIRCLES_ON_A_PATH = 6


def move_layout(scene: Scene, setup: np.ndarray, strength: int, rng: np.random.Generator) -> None:
    """Turn all of the task's objects together about the robot's base, and move them towards it or away.

    The objects keep their places among each other. One that an arm could reach stays where that arm can.
    """
    things = scene.task_objects
    if not things:
        return
    base_pose = scene.base_pose(setup)
    before = np.array([poses.to_frame(base_pose, thing.pose(setup)) for thing in things])
    middle = before[:, :2].mean(axis=0)
    bearing = math.atan2(middle[1], middle[0])
    outwards = np.array([math.cos(bearing), math.sin(bearing), 0.0])
    areas = [reachable_area(scene.robot, name) for name in scene.robot.arms]

    def fits(layout: np.ndarray) -> np.ndarray:
        """Mark, for each object, whether it is on the table and whether it is in each area."""
        marks = []
        for thing, place in zip(things, layout[:, None, :2], strict=True):
            marks.append([_is_on_table(scene, setup, place), *(has_room(setup, thing, area, place) for area in areas)])
        return np.array(marks)

    fitted_before = fits(before)
    for turn, shift in strength * rng.uniform(-1, 1, (_MOVES_TRIED, 2)):
        orientation = poses.from_yaw(math.radians(START_TURN_DEG) * turn)
        offset = poses.rotate(orientation, START_SHIFT_M * scene.robot.scale * shift * outwards)
        after = poses.from_frame(poses.pose(offset, orientation), before)
        if fits(after)[fitted_before].all():
            for thing, pose in zip(things, poses.from_frame(base_pose, after), strict=True):
                thing.pose(setup)[:] = pose
            return


def lay_out_clutter(scene: Scene, setup: np.ndarray, rng: np.random.Generator) -> None:
    """Draw the scene's clutter, and put it down clear of the task's objects and of the ways between them."""
    base_pose = scene.base_pose(setup)
    gap = _GAP_HAND_WIDTHS * hand_width(scene.robot)
    arm_names = list(scene.robot.arms)
    circles = _taken_room(scene, setup)
    for number, item in enumerate(scene.clutter):
        item.draw_among(setup, rng, [*scene.items, *scene.clutter[:number]])
        item.set_material(setup, 1.0, 1.0)
        radius = float(item.radius(setup))

        area = reachable_area(scene.robot, arm_names[rng.integers(len(arm_names))])
        points = random_points(area, rng, _PLACES_TRIED)
        middle = points.mean(axis=0)
        points = np.vstack([middle + spread * (points - middle) for spread in _SPREADS])
        clearances = np.min([np.linalg.norm(points - center, axis=1) - room for center, room in circles], axis=0)
        scores = np.where(_is_on_table(scene, setup, points, radius), np.minimum(clearances, radius + gap), -np.inf)
        point = points[scores.argmax()]
        item.place(setup, poses.from_frame(base_pose, (*point, 0.0))[:2], rng.uniform(-math.pi, math.pi))
        circles.append((point, radius))


def _taken_room(scene: Scene, setup: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """List circles in the base frame that cover the robot, the task's objects, and the ways between those."""

    def circle(thing: Body) -> tuple[np.ndarray, float]:
        center = poses.to_frame(scene.base_pose(setup), thing.position(setup))[:2]
        return center, float(thing.radius(setup)) * (_ROOM_FOR_JOINTS if thing.joints else 1)

    circles = [(np.array(base[:2]), _ROOM_FOR_BASE_M * scene.robot.scale) for base in scene.robot.arms.values()]
    circles += scene.clutter[0].keep_clear_of
    circles += map(circle, scene.task_objects)
    handled = [circle(thing) for thing in scene.task_objects if thing not in list(scene.distractors or ())]
    for (start, start_radius), (end, end_radius) in itertools.combinations(handled, 2):
        circles += [(center, min(start_radius, end_radius)) for center in np.linspace(start, end, _CIRCLES_ON_A_PATH)]
    return circles


def _is_on_table(scene: Scene, setup: np.ndarray, points: np.ndarray, margin: float = 0.03) -> np.ndarray:
    """Mark those of (points, 2) places in the base frame that are at least `margin` metres from the table's edge."""
    in_world = poses.from_frame(scene.base_pose(setup), np.column_stack([points, np.zeros(len(points))]))
    on_table = poses.to_frame(scene.table_pose(setup), in_world)[:, :2]
    return (np.abs(on_table) <= np.subtract(TABLE_HALF_SIZE_M, margin)).all(axis=1)
