"""Picks objects up from above, and puts them down. These skills do not steer around other objects."""

import math

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.gripper import CLOSED, OPEN
from manipkit.runtime.errors import UsageError
from manipkit.scene.objects import Object
from manipkit.scene.relations import inside, on_top_of
from manipkit.scene.shapes import Marker
from manipkit.skills.rules import Move, RuleSkill, at_height, least_turn, norm, ramp

_FINGER_ROOM_M = 0.024  # The fingers open this much wider than the object, and no more, to miss its neighbours.
_CLEARANCE_M = 0.07  # By default the TCP, or the object that is carried, passes this far above its destination.
_SMALL_ARMS_CLEARANCE_M = 0.04
_MAX_CLEARANCE_M = 0.5
_STEEPEST_CLOSING_AXIS = 0.7  # The sine of the steepest slope along which the fingers are taken to close.
_CLOSING_AXIS = (0.0, 1.0, 0.0)  # In the TCP's frame.

# An offset is the horizontal distance to the destination. Over this range of offsets, the TCP's target rises from
# the destination to the travel height.
_OFFSET_RAMP_M = (0.005, 0.03)
# A TCP that has a larger offset than this, and is this far below the travel height, rises before it moves on.
_BESIDE_M = 0.03
_BELOW_TRAVEL_M = 0.025


class Pick(RuleSkill):
    """Comes down on an object from above, and closes the fingers. The skill is done while the grasp is firm."""

    revision = "pick1"
    steers_grasp_point = True

    # The fingers are around the object within these limits.
    _MAX_OFFSET_M = 0.012
    _MAX_SQUEEZE_M = 0.006  # How much narrower than the object the fingers may be.
    _MAX_MISALIGNMENT_RAD = 0.3
    _MAX_ABOVE_GRASP_M = 0.006
    # Over each of these ranges, the TCP's target rises from the grasp to the travel height.
    _MISALIGNMENT_RAMP_RAD = (0.1, 0.3)
    _WIDTH_ERROR_RAMP_M = (-0.008, -0.016)  # A negative error means that the fingers have yet to open.

    def __init__(self, arm: Arm, thing: Object, *, clearance: float | None = None) -> None:
        """Take the object, and how many metres above its top the TCP travels."""
        super().__init__(arm)
        self._clearance = _checked_clearance(arm, clearance)
        self._thing = _checked_object(thing, "The object of a skill")

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which both pads press on the object."""
        return self.arm.is_grasping(state, self._thing, self.arm.gripper.firm_grasp)

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Point down, with the fingers across the object."""
        turn, _ = self._choose_grasp(state)
        return poses.compose(poses.from_yaw(turn), super().orientation(state))

    def moves(self, state: np.ndarray) -> list[Move]:
        """Close if the fingers are around the object. Otherwise rise clear, line up above the object, and descend."""
        tcp = self.arm.grasp_position(state)
        grasp = self._thing.grasps(state).position
        grasp[:, 2] = np.maximum(grasp[:, 2], self.arm.min_grasp_height)
        _, object_width = self._choose_grasp(state)
        open_width = np.minimum(object_width + _FINGER_ROOM_M, self.arm.gripper.max_width)

        offset = norm((tcp - grasp)[:, :2])
        misalignment = self.arm.misalignment(state, self.orientation(state))
        room = self.arm.gripper.width(state) - object_width
        is_centered = offset < self._MAX_OFFSET_M
        is_wide_enough = room > -self._MAX_SQUEEZE_M
        is_aligned = misalignment < self._MAX_MISALIGNMENT_RAD
        # Fingers that have begun to close go on, even if a soft arm gives a little as they do.
        has_closed = ramp(open_width - self.arm.gripper.width(state), 0, _FINGER_ROOM_M / 4)
        is_low = tcp[:, 2] < grasp[:, 2] + self._MAX_ABOVE_GRASP_M * (1 + has_closed)
        is_around = is_centered & is_wide_enough & is_aligned & is_low

        # The TCP stays high until it is over the object, turned, and open.
        travel_height = self._thing.top(state) + self._clearance
        width_error = room + object_width - open_width
        not_centered = ramp(offset, *_OFFSET_RAMP_M)
        not_aligned = ramp(misalignment, *self._MISALIGNMENT_RAMP_RAD)
        not_open = ramp(width_error, *self._WIDTH_ERROR_RAMP_M)
        not_ready = np.maximum.reduce([not_centered, not_aligned, not_open])
        height = grasp[:, 2] + (travel_height - grasp[:, 2]) * not_ready
        return [
            Move("grasp", is_around, grasp, CLOSED),
            Move("rise", _is_low_and_beside(tcp, offset, travel_height), at_height(tcp, travel_height), open_width),
            Move("approach", True, at_height(grasp, height), open_width),
        ]

    def _choose_grasp(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the turn about the vertical, and the object's width, of the grasp that fits with the least turn."""
        grasps = self._thing.grasps(state)
        home_axis = poses.rotate(super().orientation(state), _CLOSING_AXIS)
        home_angle = np.arctan2(home_axis[:, 1], home_axis[:, 0])
        angles = np.arctan2(grasps.closing_axes[..., 1], grasps.closing_axes[..., 0])
        turns = least_turn(angles - home_angle[:, None])

        is_level = np.abs(grasps.closing_axes[..., 2]) < _STEEPEST_CLOSING_AXIS
        fits = grasps.widths + _FINGER_ROOM_M / 2 <= self.arm.gripper.max_width
        costs = np.where(fits, np.abs(turns), math.pi + grasps.widths)
        best = np.where(is_level, costs, np.inf).argmin(axis=1)
        worlds = np.arange(len(state))
        return turns[worlds, best], grasps.widths[worlds, best]


class Place(RuleSkill):
    """Carries a held object into a container or onto a support, lets go, and withdraws upwards."""

    revision = "place1"
    steers_grasp_point = True

    _FINGER_CLEARANCE_M = 0.01  # This far outside the object's footprint, the TCP is clear of the object.
    _MAX_DROP_M = 0.004  # The fingers let go once the object is this near to resting.

    def __init__(
        self,
        arm: Arm,
        thing: Object,
        *,
        into: Object | None = None,
        onto: Object | None = None,
        clearance: float | None = None,
    ) -> None:
        """Take the object, and either the container `into` or the support `onto`, which may be a `Marker`.

        The object is carried `clearance` metres above the top of its destination.
        """
        super().__init__(arm)
        self._clearance = _checked_clearance(arm, clearance)
        if (into is None) == (onto is None):
            raise UsageError("Place needs either into= or onto=.")
        if isinstance(into, Marker):
            raise UsageError(f"The marker {into.name} is flat, so nothing goes into it. Give it as onto=.")
        self._thing = _checked_object(thing, "The object of a skill")
        self._destination = _checked_object(onto if into is None else into, "into= or onto=")
        self._is_container = into is not None

    def is_finishing(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the object has arrived."""
        has_arrived = inside if self._is_container else on_top_of
        return has_arrived(state, self._thing, self._destination)

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the object has arrived, and the fingers are clear."""
        tcp = self.arm.grasp_position(state)
        is_above = tcp[:, 2] > self._thing.top(state) + _usual_clearance(self.arm) / 2
        offset = norm((tcp - self._thing.center(state))[:, :2])
        is_beside = offset > self._thing.radius(state) + self._FINGER_CLEARANCE_M
        return self.is_finishing(state) & (is_above | is_beside)

    def moves(self, state: np.ndarray) -> list[Move]:
        """Lift, carry and lower a held object. Then open the fingers, and rise."""
        thing = self._thing
        tcp = self.arm.grasp_position(state)
        to_destination = self._destination.center(state) - thing.center(state)
        offset = norm(to_destination[:, :2])

        # These are heights of the TCP: with the object at rest, and with the object clear of the destination.
        tcp_above_bottom = tcp[:, 2] - thing.bottom(state)
        top = self._destination.top(state)
        surface = self._destination.floor_height(state) if self._is_container else top
        rest_height = np.maximum(surface + tcp_above_bottom, self.arm.min_grasp_height)
        travel_height = top + self._clearance + tcp_above_bottom

        is_held = self.arm.is_grasping(state, thing, self.arm.gripper.firm_grasp)
        is_down = self.is_finishing(state) & (tcp[:, 2] < rest_height + self._MAX_DROP_M)
        is_low_and_beside = _is_low_and_beside(tcp, offset, travel_height)
        height = rest_height + (travel_height - rest_height) * ramp(offset, *_OFFSET_RAMP_M)

        closing_axis = poses.rotate(self.arm.tcp_pose(state)[:, 3:], _CLOSING_AXIS)
        axis_in_object = poses.rotate(poses.inverse(thing.orientation(state)), closing_axis)
        object_width = 2 * thing.half_extent(state, axis_in_object)
        open_width = np.minimum(object_width + _FINGER_ROOM_M, self.arm.gripper.max_width)
        is_open = self.arm.gripper.width(state) > open_width - _FINGER_ROOM_M / 2
        return [
            Move("lift", is_held & ~is_down & is_low_and_beside, at_height(tcp, travel_height), CLOSED),
            Move("carry", is_held & ~is_down, at_height(tcp + to_destination, height), CLOSED),
            Move("release", is_held | ~is_open, tcp, open_width),
            Move("withdraw", True, at_height(tcp, thing.top(state) + _usual_clearance(self.arm)), open_width),
        ]


class Retreat(RuleSkill):
    """Opens the fingers, and takes the TCP up and back home. The skill is never done, so it ends a sequence."""

    revision = "retreat1"

    def moves(self, state: np.ndarray) -> list[Move]:
        """Rise first, so as to pass over what lies on the table."""
        tcp = self.arm.tcp_position(state)
        home = poses.from_frame(self.arm.base_pose(state), self.arm.home_pose[:3])
        return [
            Move("rise", tcp[:, 2] < home[:, 2] - _usual_clearance(self.arm), at_height(tcp, home[:, 2]), OPEN),
            Move("retreat", True, home, OPEN),
        ]


def _is_low_and_beside(tcp: np.ndarray, offset: np.ndarray, travel_height: np.ndarray) -> np.ndarray:
    """Mark the worlds in which the TCP has to rise first, or the straight way might hit the destination."""
    return (offset > _BESIDE_M) & (tcp[:, 2] < travel_height - _BELOW_TRAVEL_M)


def _usual_clearance(arm: Arm) -> float:
    return max(_CLEARANCE_M * arm.scale, _SMALL_ARMS_CLEARANCE_M)


def _checked_clearance(arm: Arm, clearance: float | None) -> float:
    if clearance is None:
        return _usual_clearance(arm)
    if not _BELOW_TRAVEL_M < clearance <= _MAX_CLEARANCE_M:
        raise UsageError(
            f"A clearance is in metres, above {_BELOW_TRAVEL_M} and up to {_MAX_CLEARANCE_M}, not {clearance}."
        )
    return clearance


def _checked_object(thing: object, subject: str) -> Object:
    if not isinstance(thing, Object):
        raise UsageError(f"{subject} must be an object of the scene, or a choice, and not {thing!r:.80}.")
    return thing
