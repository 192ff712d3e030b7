"""Picks objects up from above, and puts them down."""

from collections.abc import Callable

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.gripper import CLOSED
from manipkit.runtime.errors import UsageError
from manipkit.scene.manner import manner_of
from manipkit.scene.objects import Object
from manipkit.scene.relations import inside, on_top_of
from manipkit.scene.shapes import Marker
from manipkit.skills.grasp_choice import CLOSING_AXIS, Grasp, choose_grasp, choose_release
from manipkit.skills.routes import FUNNEL_M, route
from manipkit.skills.rules import Move, RuleSkill, at_height, norm, ramp

_FINGER_ROOM_M = 0.024  # The fingers open this much wider than the object, and no more, to miss its neighbours.
_CLEARANCE_M = 0.07  # By default the TCP, or the object that is carried, passes this far above its destination.
_SMALL_ARMS_CLEARANCE_M = 0.04
_CLEARANCE_RANGE_M = (0.025, 0.5)


class Pick(RuleSkill):
    """Comes down on an object from above, and closes the fingers. The skill is done while the grasp is firm.

    If the fingers close on nothing, or the object is dropped, the hand opens, rises and tries again.
    """

    revision = "pick2"
    steers_grasp_point = True

    # The fingers are around the object within these limits.
    _MAX_OFFSET_M = 0.012
    _MAX_SQUEEZE_M = 0.006  # How much narrower than the object the fingers may be.
    _MAX_MISALIGNMENT_RAD = 0.3
    _MAX_ABOVE_GRASP_M = 0.006
    # Over each of these ranges, the hand's goal rises from the grasp to the travel height.
    _MISALIGNMENT_RAMP_RAD = (0.1, 0.3)
    _WIDTH_ERROR_RAMP_M = (-0.008, -0.016)  # A negative error means that the fingers have yet to open.

    def __init__(self, arm: Arm, thing: Object, *, clearance: float | None = None) -> None:
        """Take the object, and how many metres above its top the TCP travels."""
        super().__init__(arm)
        self._clearance = _checked_clearance(arm, clearance)
        self._thing = checked_object(thing, "The object of a skill")

    def subtask(self, setup: np.ndarray) -> str:
        """Name the object."""
        return f"pick up the {self._thing.description(setup)}"

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which both pads press on the object."""
        return self.arm.is_grasping(state, self._thing, self.arm.gripper.firm_grasp)

    def moves(self, state: np.ndarray) -> list[Move]:
        """Close if the fingers are around the object. Otherwise travel to above the object, line up, and descend."""
        arm = self.arm
        manner = manner_of(state)
        grasp = choose_grasp(arm, state, self._thing)
        hand = arm.grasp_position(state)
        width = arm.gripper.width(state)
        open_width = np.minimum(grasp.width + manner.opening * _FINGER_ROOM_M, arm.gripper.max_width)

        offset = norm((hand - grasp.position)[:, :2])
        misalignment = arm.misalignment(state, grasp.orientation)
        # A fixed finger goes straight to the object's side, or the moving one would have to push the object over to it.
        sidestep = arm.gripper.grasp_offset(width) - arm.gripper.grasp_offset(np.minimum(grasp.width, width))
        closing_position = grasp.position + sidestep[:, None] * poses.rotate(grasp.orientation, CLOSING_AXIS)
        is_centered = np.minimum(offset, norm((hand - closing_position)[:, :2])) < self._MAX_OFFSET_M
        is_wide_enough = width > grasp.width - self._MAX_SQUEEZE_M
        is_aligned = misalignment < self._MAX_MISALIGNMENT_RAD
        # Fingers that have begun to close go on, even if a soft arm gives a little as they do.
        has_closed = ramp(open_width - width, 0, _FINGER_ROOM_M / 4)
        is_low = hand[:, 2] < grasp.position[:, 2] + self._MAX_ABOVE_GRASP_M * (1 + has_closed)
        is_around = is_centered & is_wide_enough & is_aligned & is_low

        # The hand stays high until it is over the object, turned, and open.
        not_centered = ramp(offset, *FUNNEL_M)
        not_aligned = ramp(misalignment, *self._MISALIGNMENT_RAMP_RAD)
        not_open = ramp(width - open_width, *self._WIDTH_ERROR_RAMP_M)
        not_ready = np.maximum.reduce([not_centered, not_aligned, not_open])
        travel_height = self._thing.top(state) + manner.clearance * self._clearance
        height = grasp.position[:, 2] + (travel_height - grasp.position[:, 2]) * not_ready
        waypoint = route(arm, state, at_height(grasp.position, height))
        width_on_the_way = self._width_on_the_way(state, grasp, offset, open_width)
        return [
            Move("grasp", is_around, closing_position, CLOSED, grasp.orientation),
            Move("approach", True, waypoint, width_on_the_way, grasp.orientation),
        ]

    def _width_on_the_way(
        self, state: np.ndarray, grasp: Grasp, offset: np.ndarray, open_width: np.ndarray
    ) -> np.ndarray:
        """Open fingers that rest closed only as they come near the object, unless they are open already."""
        if not self.arm.rests_closed:
            return open_width
        opening_offset = manner_of(state).opening_distance * self.arm.chain.reach
        is_opening = (offset < opening_offset) | (self.arm.gripper.width(state) > grasp.width / 2)
        return np.where(is_opening, open_width, CLOSED)


class Lift(RuleSkill):
    """Raises a held object straight up, and holds it there. The skill is never done, so it ends a sequence."""

    revision = "lift1"

    def __init__(self, arm: Arm, thing: Object, height: float) -> None:
        """Take the object, and how many metres above the table its bottom should be."""
        super().__init__(arm)
        self._thing = checked_object(thing, "The object of a skill")
        self._height = height

    def subtask(self, setup: np.ndarray) -> str:
        """Name the object."""
        return f"lift the {self._thing.description(setup)}"

    def moves(self, state: np.ndarray) -> list[Move]:
        """Move the hand by as much as the object has yet to rise."""
        tcp_pose = self.arm.tcp_pose(state)
        rise = self.arm.surroundings.table_height + self._height - self._thing.bottom(state)
        return [Move("lift", True, at_height(tcp_pose[:, :3], tcp_pose[:, 2] + rise), CLOSED, tcp_pose[:, 3:])]


class Place(RuleSkill):
    """Carries a held object into a container, onto a support or to a spot, lets go, and withdraws upwards."""

    revision = "place2"
    steers_grasp_point = True

    _FINGER_CLEARANCE_M = 0.01  # This far outside the object's footprint, the TCP is clear of the object.
    _MAX_DROP_M = 0.004  # The fingers let go once the object is this near to resting.
    _MAX_MISS_M = 0.008  # They do so this near to the destination,
    _AT_SPOT_M = 0.02  # and an object that then lies this near to a spot has arrived.
    _MISALIGNMENT_RAMP_RAD = (0.15, 0.4)

    def __init__(
        self,
        arm: Arm,
        thing: Object,
        *,
        into: Object | None = None,
        onto: Object | None = None,
        at: Callable[[np.ndarray], np.ndarray] | None = None,
        clearance: float | None = None,
    ) -> None:
        """Take the object, and where it goes.

        Args:
            arm: The arm that holds the object.
            thing: The object.
            into: A container.
            onto: A support, which may be a `Marker`.
            at: A function from a batch of states to (worlds, 2 or 3) positions in the world. Alone, it gives a spot
                on the table. With `into` or `onto`, it takes the place of that object's centre.
            clearance: How many metres above the top of its destination the object is carried.
        """
        super().__init__(arm)
        self._clearance = _checked_clearance(arm, clearance)
        if (into is not None and onto is not None) or (into is None and onto is None and at is None):
            raise UsageError("Place needs either into= or onto=, or at= for a spot on the table.")
        if isinstance(into, Marker):
            raise UsageError(f"The marker {into.name} is flat, so nothing goes into it. Give it as onto=.")
        self._thing = checked_object(thing, "The object of a skill")
        self._container = None if into is None else checked_object(into, "into= or onto=")
        self._support = None if onto is None else checked_object(onto, "into= or onto=")
        holder = self._container or self._support
        self._destination = at or holder.center  # type: ignore[union-attr]

    def subtask(self, setup: np.ndarray) -> str:
        """Name the object and its destination."""
        words = self._thing.description(setup)
        if self._container is not None:
            return f"put the {words} {self._container.preposition(setup)} the {self._container.description(setup)}"
        if self._support is not None:
            return f"put the {words} on the {self._support.description(setup)}"
        return f"put the {words} down"

    def is_finishing(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the object has arrived."""
        if self._container is not None:
            return inside(state, self._thing, self._container)
        if self._support is not None:
            return on_top_of(state, self._thing, self._support)
        is_on_table = self._thing.bottom(state) < self.arm.surroundings.table_height + 2 * self._MAX_DROP_M
        return is_on_table & (norm(self._to_destination(state)) < self._AT_SPOT_M)

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the object has arrived, and the fingers are clear."""
        has_arrived = self.is_finishing(state)
        if not has_arrived.any():
            return has_arrived
        hand = self.arm.grasp_position(state)
        is_above = hand[:, 2] > self._thing.top(state) + _usual_clearance(self.arm) / 2
        offset = norm((hand - self._thing.center(state))[:, :2])
        is_beside = offset > self._thing.radius(state) + self._FINGER_CLEARANCE_M
        return has_arrived & (is_above | is_beside)

    def moves(self, state: np.ndarray) -> list[Move]:
        """Lift, carry and lower a held object. Then open the fingers, and rise."""
        arm = self.arm
        thing = self._thing
        manner = manner_of(state)
        hand = arm.grasp_position(state)
        to_destination = self._to_destination(state)
        offset = norm(to_destination)

        # These are heights of the hand: with the object at rest, and with the object clear of the destination.
        hang = hand[:, 2] - thing.bottom(state)
        surface, top = self._heights(state)
        rest_height = np.maximum(surface + hang, arm.min_grasp_height)
        travel_height = top + manner.clearance * self._clearance + hang
        release_position = at_height(hand + to_destination, rest_height)

        closing_axis = poses.rotate(arm.tcp_pose(state)[:, 3:], CLOSING_AXIS)
        object_width = 2 * thing.half_extent(state, poses.rotate(poses.inverse(thing.orientation(state)), closing_axis))
        open_width = np.minimum(object_width + _FINGER_ROOM_M * 2 / 3, arm.gripper.max_width)
        is_open = arm.gripper.width(state) > open_width - _FINGER_ROOM_M / 3
        is_held = arm.is_grasping(state, thing, arm.gripper.firm_grasp)
        orientation = choose_release(arm, state, thing, release_position, open_width)

        not_aligned = ramp(arm.misalignment(state, orientation), *self._MISALIGNMENT_RAMP_RAD)
        not_ready = np.maximum(ramp(offset, *FUNNEL_M), not_aligned)
        goal = at_height(release_position, rest_height + (travel_height - rest_height) * not_ready)
        is_low = hand[:, 2] < rest_height + self._MAX_DROP_M
        is_there = (offset < self._MAX_MISS_M) | (self._container is not None)
        is_carrying = is_held & ~(self.is_finishing(state) & is_low & is_there)
        above = at_height(hand, thing.top(state) + _usual_clearance(arm))
        unturned = arm.tcp_pose(state)[:, 3:]
        return [
            Move("carry", is_carrying, route(arm, state, goal, load=thing), CLOSED, orientation),
            Move("release", is_held | ~is_open, hand, open_width, unturned),
            Move("withdraw", True, above, open_width, unturned),
        ]

    def _to_destination(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) horizontal vectors from the object's centre to where it should be."""
        vectors = np.zeros((len(state), 3))
        vectors[:, :2] = self._destination(state)[:, :2] - self._thing.center(state)[:, :2]
        return vectors

    def _heights(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the (worlds,) heights of the surface on which the object will rest, and of the destination's top."""
        if self._container is not None:
            return self._container.floor_height(state), self._container.top(state)
        top = self._support.top(state) if self._support else np.full(len(state), self.arm.surroundings.table_height)
        return top, top


def _usual_clearance(arm: Arm) -> float:
    return max(_CLEARANCE_M * arm.scale, _SMALL_ARMS_CLEARANCE_M)


def _checked_clearance(arm: Arm, clearance: float | None) -> float:
    if clearance is None:
        return _usual_clearance(arm)
    least, most = _CLEARANCE_RANGE_M
    if not least < clearance <= most:
        raise UsageError(f"A clearance is in metres, above {least} and up to {most}, not {clearance}.")
    return clearance


def checked_object(thing: object, subject: str) -> Object:
    """Refuse what is not an object. `subject` names the argument in the error."""
    if not isinstance(thing, Object):
        raise UsageError(f"{subject} must be an object of the scene, or a choice, and not {thing!r:.80}.")
    return thing
