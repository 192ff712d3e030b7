"""Slides an object over the table, with closed fingers or with a rod."""

from typing import NamedTuple

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.surroundings import Obstacles
from manipkit.runtime.errors import UsageError
from manipkit.scene.manner import is_human
from manipkit.scene.objects import Object
from manipkit.skills.grasp_choice import heading_of
from manipkit.skills.pick_and_place import checked_object
from manipkit.skills.routes import FUNNEL_M, route
from manipkit.skills.rules import Move, RuleSkill, at_height, norm, ramp, wrapped
from manipkit.skills.waiting import closing_gently

_ROD_RADIUS_M = 0.01
_FINGERTIPS_RADIUS_SHARE = 1 / 6  # Of the gripper's width. Closed fingertips are about this thick.
_CLOSED_SHARE = 0.25  # Of the gripper's width. Wider fingers stay above the object.
_TOLERANCE_RANGE_M = (0.005, 0.5)

_RUN_UP_M = 0.012  # The tool comes down this far behind the object.
_ROOM_ABOVE_TABLE_M = 0.003
_ROOM_ABOVE_OBJECT_M = 0.015
_MAX_PUSH_HEIGHT_M = 0.006  # Above the height at which the tool pushes.

# The tool's target is this far ahead of the tool, which sets the speed. A person closes a gap more slowly.
_LEAD_M = 0.008
_HUMAN_LEAD_M = 0.06
_LEAST_LEAD_M = 0.004
_STOP_SHARE = 0.35  # Of the tolerance. A push that is under way goes on until the object is this near to the goal.

# The tool's error is the angle, at the object's centre, between the tool and the point right behind the object.
_BACKING_OFF_RAMP_RAD = (0.12, 0.35)  # Over this range of errors, the tool stops pushing and draws back.
_MAX_CIRCLING_RAD = 1.2  # With a larger error, the tool passes over the object and not round it.
_CIRCLING_LEAD_RAD = 0.5

# These turns from the straight line to the goal are tried, and the one of least cost is taken. A turn costs its angle.
_DETOURS_RAD = np.radians(np.arange(-120, 121, 3))
_ROOM_BESIDE_OBJECT_M = 0.014
_ROOM_BESIDE_TOOL_M = 0.006
_COST_PER_M_TOO_CLOSE = 400.0
_COST_PER_RAD_OF_CIRCLING = 0.4  # This keeps the tool to the detour that it has begun.

_QUARTER_TURNS_RAD = np.arange(4) * np.pi / 2
_COST_PER_RAD_FROM_HOME = 0.5  # This keeps the wrist from winding up as the tool circles.


class _Polar(NamedTuple):
    """Where a point lies from the object's centre, seen from above."""

    distance: np.ndarray
    bearing: np.ndarray


class Push(RuleSkill):
    """Gets behind an object, pushes it to a goal without lifting it, and withdraws.

    The tool pushes low and through the object's centre, and aims afresh in every state, so it corrects a box that
    veers off. The object goes round any other object that lies in its way.
    """

    revision = "push1"
    steers_grasp_point = True

    def __init__(self, arm: Arm, thing: Object, to: Object, *, tolerance: float = 0.01) -> None:
        """Take the object, a goal such as a `Marker`, and within how many metres their centres must end."""
        super().__init__(arm)
        self._thing = checked_object(thing, "The object of a skill")
        self._goal = checked_object(to, "The goal of a push")
        least, most = _TOLERANCE_RANGE_M
        if not least <= tolerance <= most:
            raise UsageError(f"The tolerance of a push is in metres, from {least} to {most}, and not {tolerance}.")
        self._tolerance = tolerance

    def subtask(self, setup: np.ndarray) -> str:
        """Name the object and its goal."""
        return f"push the {self._thing.description(setup)} to the {self._goal.description(setup)}"

    def is_finishing(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the object has arrived."""
        return self._from_object(state, self._goal.center(state)).distance < self._tolerance

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the object has arrived, and the tool is clear of it."""
        tool = self.arm.grasp_position(state)
        is_above = tool[:, 2] > self._travel_height(state) - _ROOM_ABOVE_OBJECT_M
        reach = self._thing.radius(state) + tip_radius(self.arm) + 2 * _RUN_UP_M
        return self.is_finishing(state) & (is_above | (self._from_object(state, tool).distance > reach))

    def moves(self, state: np.ndarray) -> list[Move]:
        """Push if the tool is low and about behind the object. Otherwise travel there, and come down."""
        arm = self.arm
        position = arm.grasp_position(state)
        tool = self._from_object(state, position)
        goal = self._from_object(state, self._goal.center(state))
        behind = self._choose_bearing(state, goal, tool) + np.pi
        error = wrapped(behind - tool.bearing)
        push_height = arm.min_grasp_height + _ROOM_ABOVE_TABLE_M
        travel_height = self._travel_height(state)

        # Near the object and low, the tool circles to the point behind the object, and presses in as it gets there.
        clear_distance = self._touching_distance(state, tool.bearing) + _RUN_UP_M
        lead = np.minimum(_HUMAN_LEAD_M if is_human(state) else _LEAD_M, goal.distance + _LEAST_LEAD_M)
        pressing_distance = tool.distance - lead
        backing_off = ramp(np.abs(error), *_BACKING_OFF_RAMP_RAD)
        distance = pressing_distance + (clear_distance - pressing_distance) * backing_off
        sideways = tool.distance * error.clip(-_CIRCLING_LEAD_RAD, _CIRCLING_LEAD_RAD)
        is_low = position[:, 2] < push_height + _MAX_PUSH_HEIGHT_M
        is_beside = is_low & (tool.distance < clear_distance + _RUN_UP_M) & (np.abs(error) < _MAX_CIRCLING_RAD)
        has_arrived = goal.distance < self._tolerance
        is_last_stretch = (goal.distance > _STOP_SHARE * self._tolerance) & (backing_off < 1)
        is_pushing = is_beside & ~has_open_fingers(arm, state) & (~has_arrived | is_last_stretch)
        pushing = self._to_world(state, _Polar(distance, tool.bearing), push_height)
        pushing += sideways[:, None] * _level_vectors(tool.bearing + np.pi / 2)

        # On its way, the tool stays high until it is past the object, over the run-up point, and closed.
        run_up_distance = self._touching_distance(state, behind) + _RUN_UP_M
        run_up = self._to_world(state, _Polar(run_up_distance, behind), push_height)
        not_centered = ramp(norm((position - run_up)[:, :2]), *FUNNEL_M)
        not_past = ramp(clear_distance - tool.distance, _RUN_UP_M / 2, _RUN_UP_M)
        not_ready = np.maximum.reduce([not_centered, not_past, has_open_fingers(arm, state)])
        approach = at_height(run_up, push_height + (travel_height - push_height) * not_ready)

        # A tool that rose while it touched the object would drag the object's edge up.
        is_touching = is_low & (tool.distance < clear_distance - _RUN_UP_M / 2)
        away = _Polar(np.maximum(tool.distance, clear_distance), tool.bearing)
        grip = closing_gently(arm, state)
        orientation = self._facing(state, np.where(has_arrived, tool.bearing, behind))
        return [
            Move("push", is_pushing, pushing, grip, orientation),
            Move(
                "back off",
                is_touching,
                self._to_world(state, away, push_height + _MAX_PUSH_HEIGHT_M / 2),
                grip,
                orientation,
            ),
            Move("withdraw", has_arrived, self._to_world(state, away, travel_height), grip, orientation),
            Move("approach", True, route(arm, state, approach), grip, orientation),
        ]

    def _facing(self, state: np.ndarray, bearing: np.ndarray) -> np.ndarray:
        """Point down, with a flat side of the closed fingers square to a bearing. A corner would push askew."""
        home = self.orientation(state)
        if not self.arm.has_gripper:
            return home
        present_turn = wrapped(heading_of(self.arm.tcp_pose(state)[:, 3:]) - heading_of(home))
        turns = wrapped((bearing - heading_of(home))[:, None] + _QUARTER_TURNS_RAD)
        costs = np.abs(turns - present_turn[:, None]) + _COST_PER_RAD_FROM_HOME * np.abs(turns)
        return poses.compose(poses.from_yaw(turns[np.arange(len(state)), costs.argmin(axis=1)]), home)

    def _choose_bearing(self, state: np.ndarray, goal: _Polar, tool: _Polar) -> np.ndarray:
        """Give the (worlds,) direction to push in, which leaves room for the object ahead and for the tool behind."""
        center = self._thing.center(state)
        obstacles = self.arm.surroundings.obstacles(state, self.arm.name)
        obstacles = obstacles.without(center).without(self._goal.center(state))
        bearings = goal.bearing[:, None] + _DETOURS_RAD
        too_close = self._too_close(state, obstacles, bearings, goal)

        is_near = tool.distance < self._thing.radius(state) + tip_radius(self.arm) + 3 * _RUN_UP_M
        circling = np.where(is_near[:, None], np.abs(wrapped(bearings + np.pi - tool.bearing[:, None])), 0)
        costs = np.abs(_DETOURS_RAD) + _COST_PER_RAD_OF_CIRCLING * circling + _COST_PER_M_TOO_CLOSE * too_close
        return bearings[np.arange(len(state)), costs.argmin(axis=1)]

    def _too_close(self, state: np.ndarray, obstacles: Obstacles, bearings: np.ndarray, goal: _Polar) -> np.ndarray:
        """Give, as (worlds, bearings), by how many metres the object or the tool comes too close to an obstacle."""
        # Arrays here have an axis for the worlds, one for the bearings, and one for the obstacles.
        east, north, _ = (obstacles.centers - self._thing.center(state)[:, None]).transpose(2, 0, 1)[:, :, None]
        cos = np.cos(bearings)[..., None]
        sin = np.sin(bearings)[..., None]
        ahead = east * cos + north * sin
        aside = north * cos - east * sin
        radii = obstacles.radii[:, None]
        object_radius = np.reshape(self._thing.radius(state), (-1, 1, 1))

        # A goal may lie near an obstacle. The object then needs no more room than it will have there.
        remaining = goal.distance[:, None, None]
        goal_bearing = goal.bearing[:, None, None]
        room_at_goal = np.hypot(east - remaining * np.cos(goal_bearing), north - remaining * np.sin(goal_bearing))
        needed = np.minimum(radii + object_radius + _ROOM_BESIDE_OBJECT_M, room_at_goal)
        passing_distance = np.hypot(np.maximum(ahead - remaining, 0), aside)
        object_too_close = np.where(ahead > 0, needed - passing_distance, 0)

        run_up_distance = object_radius + tip_radius(self.arm) + _RUN_UP_M
        tool_too_close = radii + tip_radius(self.arm) + _ROOM_BESIDE_TOOL_M - np.hypot(ahead + run_up_distance, aside)
        too_close = np.maximum(object_too_close, 0) + np.maximum(tool_too_close, 0)
        return np.where(obstacles.tops[:, None] > -np.inf, too_close, 0).max(axis=2)

    def _from_object(self, state: np.ndarray, points: np.ndarray) -> _Polar:
        east, north, _ = (points - self._thing.center(state)).T
        return _Polar(np.hypot(east, north), np.arctan2(north, east))

    def _to_world(self, state: np.ndarray, point: _Polar, height: float | np.ndarray) -> np.ndarray:
        return at_height(self._thing.center(state) + point.distance[:, None] * _level_vectors(point.bearing), height)

    def _touching_distance(self, state: np.ndarray, bearing: np.ndarray) -> np.ndarray:
        """Give the (worlds,) distance from the object's centre within which a tool at this bearing may touch it."""
        directions = poses.rotate(poses.inverse(self._thing.orientation(state)), _level_vectors(bearing))
        return self._thing.half_extent(state, directions) + tip_radius(self.arm)

    def _travel_height(self, state: np.ndarray) -> np.ndarray:
        hang = self.arm.min_grasp_height - self.arm.surroundings.table_height
        return self._thing.top(state) + hang + _ROOM_ABOVE_OBJECT_M


def tip_radius(arm: Arm) -> float:
    """Give the radius in metres of the rod's tip, or of the closed fingertips."""
    return _FINGERTIPS_RADIUS_SHARE * arm.gripper.max_width if arm.has_gripper else _ROD_RADIUS_M


def has_open_fingers(arm: Arm, state: np.ndarray) -> np.ndarray:
    """Mark the worlds in which the fingers are too far apart to push with. A rod has none."""
    if not arm.has_gripper:
        return np.zeros(len(state), bool)
    return arm.gripper.width(state) > _CLOSED_SHARE * arm.gripper.max_width


def _level_vectors(bearings: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(bearings), np.sin(bearings), np.zeros(len(bearings))])
