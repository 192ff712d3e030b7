"""Lowers a held object into a hole, or over a post."""

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.gripper import CLOSED
from manipkit.runtime.errors import UsageError
from manipkit.scene.manner import is_human, manner_of
from manipkit.scene.mating import insertion
from manipkit.scene.objects import Object
from manipkit.skills.pick_and_place import checked_object
from manipkit.skills.routes import FUNNEL_M, route
from manipkit.skills.rules import Move, RuleSkill, at_height, norm, ramp

_Z_AXIS = (0.0, 0.0, 1.0)
_TOLERANCE_RANGE_M = (0.0001, 0.01)

# These are heights of the object's lower end above the top of the mate.
_TRAVEL_HEIGHT_M = 0.02
_HOVER_HEIGHT_M = 0.004
_TOUCHING_HEIGHT_M = 0.001
_ENTERED_HEIGHT_M = -0.002

_CONTACT_GIVE_M = 0.001  # Soft contacts let parts that are pressed together overlap by this much.
_NEAR_MISS_M = 0.0015
_FUNNEL_SLOPE = 0.3
_LIGHT_PRESS_M = 0.002
_MAX_ENTRY_TILT_RAD = 0.2
_TILT_RAMP_RAD = (0.2, 0.4)
_LIFT_RAMP_M = (0.003, 0.02)
# The hand's target is at most this far below the hand, which limits the speed and the force. A person closes a gap
# more slowly.
_LEAD_M = 0.005
_HUMAN_LEAD_M = 0.01
_MAX_DROP_M = 0.003  # The fingers let go once the object is this near to its seat.
_SAFELY_IN_SHARE = 0.5  # Of the way in. From here an object that is let go slides down by itself.

_FINGER_ROOM_M = 0.016
_CLEAR_HEIGHT_M = 0.01  # The fingertips are clear this far above the two parts.


class Insert(RuleSkill):
    """Lowers a held object into or over an upright mate along the object's z axis, lets go, and withdraws upwards.

    The skill steers the object's lower end and not the hand, so it allows for a crooked grasp and for a soft arm. If
    the object catches on the mate's edge or wedges, the hand backs off, lines the object up again, and tries again.
    """

    revision = "insert1"
    steers_grasp_point = True

    def __init__(
        self,
        arm: Arm,
        thing: Object,
        *,
        into: Object | None = None,
        over: Object | None = None,
        tolerance: float = 0.001,
    ) -> None:
        """Take the object and its mate.

        Args:
            arm: The arm that holds the object.
            thing: The object, whose end that is farther from the palm goes first.
            into: A mate with a hole at its centre, such as a `Socket`.
            over: A mate that passes through the object, such as a `Post`.
            tolerance: How many metres off centre the object still fits, which is the difference of the two radii.
        """
        super().__init__(arm)
        if (into is None) == (over is None):
            raise UsageError("Insert needs either into= or over=.")
        least, most = _TOLERANCE_RANGE_M
        if not least <= tolerance <= most:
            raise UsageError(f"The tolerance of a fit is in metres, from {least} to {most}, and not {tolerance}.")
        self._thing = checked_object(thing, "The object of a skill")
        self._mate = checked_object(over if into is None else into, "into= or over=")
        self._is_hole = into is not None
        self._tolerance = tolerance
        self._finger_depth = arm.min_grasp_height - arm.surroundings.table_height

    def subtask(self, setup: np.ndarray) -> str:
        """Name the object and its mate."""
        words = self._thing.description(setup)
        mate_words = self._mate.description(setup)
        if self._is_hole:
            return f"insert the {words} into the {mate_words}"
        return f"slide the {words} over the {mate_words}"

    def is_finishing(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the object is so far in that it needs no hand."""
        return insertion(state, self._thing, self._mate) > _SAFELY_IN_SHARE

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the object is in, and the fingers are clear."""
        hand = self.arm.grasp_position(state)
        is_above = hand[:, 2] > self._clear_height(state)
        is_beside = norm((hand - self._thing.center(state))[:, :2]) > self._thing.radius(state) + _FINGER_ROOM_M
        return self.is_finishing(state) & (is_above | is_beside)

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Turn the hand so that the object is upright, and with the arm's base, so that the wrist keeps still."""
        arm = self.arm
        axis = self._axis_towards_palm(state)
        tilt = _tilt(axis)
        # An object that lies on the table has to be lifted before it can turn.
        lift = self._thing.bottom(state) - arm.surroundings.table_height
        turn = np.where(tilt > _MAX_ENTRY_TILT_RAD, tilt * ramp(lift, *_LIFT_RAMP_M), tilt)
        sines = np.cross(axis, _Z_AXIS)
        righting = poses.from_rotvec(sines * (turn / np.maximum(norm(sines), 1e-9))[:, None])

        shoulder = poses.from_frame(arm.base_pose(state), arm.chain.first_anchor)
        pan = _bearing(self._mate.center(state) - shoulder) - _bearing(self._thing.center(state) - shoulder)
        return poses.compose(poses.from_yaw(pan), poses.compose(righting, arm.tcp_pose(state)[:, 3:]))

    def moves(self, state: np.ndarray) -> list[Move]:
        """Carry the object to just above its mate, and lower it while it fits. Then open the fingers, and rise."""
        arm = self.arm
        hand = arm.grasp_position(state)
        axis = self._axis_towards_palm(state)
        end = self._thing.center(state) - self._thing.bounds(state).half_size[..., 2:] * axis
        in_line = hand + at_height(self._mate.center(state) - end, 0)
        offset = norm(in_line - hand)
        tilt = _tilt(axis)

        # These are heights of the hand: with the object's end at the top of the mate, and with the object seated.
        top = self._mate.top(state)
        hang = hand[:, 2] - end[:, 2]
        entry_height = top + hang
        seat_height = self._mate.floor_height(state) + hang
        if self._is_hole:
            seat_height = np.maximum(seat_height, top + self._finger_depth)

        # An object that leans wedges once its lean has used up the play on both sides.
        height = end[:, 2] - top
        play = self._tolerance + _CONTACT_GIVE_M
        has_entered = (height < _ENTERED_HEIGHT_M) & (offset < 2 * play)
        overlap = np.minimum(-height, 2 * self._thing.half_height(state))
        is_wedged = has_entered & (tilt * overlap > 2 * play)
        # A soft arm wanders whenever it turns back. So an object that is only a little off centre keeps coming down,
        # and rests lightly on the edge until it slips in.
        is_in_funnel = offset < self._tolerance + _NEAR_MISS_M + _FUNNEL_SLOPE * height.clip(0, _HOVER_HEIGHT_M)
        may_descend = np.where(has_entered, ~is_wedged, is_in_funnel & (tilt < _MAX_ENTRY_TILT_RAD))
        is_jammed = ~may_descend & (height < _TOUCHING_HEIGHT_M) & (offset < FUNNEL_M[0])

        is_held = arm.is_grasping(state, self._thing, arm.gripper.firm_grasp)
        is_binding = is_wedged | (offset > self._tolerance + _CONTACT_GIVE_M / 2)
        is_home = self.is_finishing(state) & (is_binding | (hand[:, 2] < seat_height + _MAX_DROP_M))
        is_working = is_held & ~is_home
        is_off_center = ~has_entered & (offset > self._tolerance)
        lowest = np.where(is_off_center, entry_height - _LIGHT_PRESS_M, seat_height)
        lowered = np.maximum(lowest, hand[:, 2] - (_HUMAN_LEAD_M if is_human(state) else _LEAD_M))
        hover_height = entry_height + _HOVER_HEIGHT_M
        not_ready = np.maximum(ramp(offset, *FUNNEL_M), ramp(tilt, *_TILT_RAMP_RAD))
        travel = at_height(in_line, hover_height + manner_of(state).clearance * _TRAVEL_HEIGHT_M * not_ready)

        # The fingers open about the object's axis, so that a fixed finger also comes away from the object.
        around = at_height(self._thing.center(state), hand[:, 2])
        open_width = np.minimum(2 * self._thing.radius(state) + _FINGER_ROOM_M, arm.gripper.max_width)
        is_open = arm.gripper.width(state) > open_width - _FINGER_ROOM_M / 2
        withdrawn = at_height(around, self._clear_height(state) + _TRAVEL_HEIGHT_M)
        as_it_is = arm.tcp_pose(state)[:, 3:]
        return [
            Move("insert", is_working & may_descend, at_height(in_line, lowered), CLOSED),
            Move("back off", is_working & is_jammed, at_height(in_line, hover_height), CLOSED),
            Move("carry", is_working, route(arm, state, travel, load=self._thing), CLOSED),
            Move("release", is_held | ~is_open, around, open_width, as_it_is),
            Move("withdraw", True, withdrawn, open_width, as_it_is),
        ]

    def _axis_towards_palm(self, state: np.ndarray) -> np.ndarray:
        """Give (worlds, 3) unit vectors along the object's z axis, from the end that goes in first to the other."""
        axis = poses.rotate(self._thing.orientation(state), _Z_AXIS)
        fingers = poses.rotate(self.arm.tcp_pose(state)[:, 3:], _Z_AXIS)
        return np.where((axis * fingers).sum(axis=1, keepdims=True) > 0, -axis, axis)

    def _clear_height(self, state: np.ndarray) -> np.ndarray:
        return np.maximum(self._thing.top(state), self._mate.top(state)) + _CLEAR_HEIGHT_M


def _tilt(axes: np.ndarray) -> np.ndarray:
    return np.arctan2(norm(axes[:, :2]), axes[:, 2])


def _bearing(vectors: np.ndarray) -> np.ndarray:
    return np.arctan2(vectors[:, 1], vectors[:, 0])
