"""Passes a long object from one gripper to another in the air. Each holds one end of the object, from above."""

import math
from collections.abc import Callable

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.robot import POINTING_DOWN
from manipkit.runtime.errors import UsageError
from manipkit.scene.objects import Object
from manipkit.scene.relations import inside
from manipkit.skills.composition import OnlyWhere, Sequence
from manipkit.skills.pose_choice import Candidates
from manipkit.skills.posed_handling import CarryTo, Condition, GraspAt, LetGo, TurnBack, holds_firmly
from manipkit.skills.reach import Retreat
from manipkit.skills.rules import at_height, norm
from manipkit.skills.skill import Skill

_END_SHARE = 0.76  # A hand holds the object this share of its half length from its centre.
_OFFERED_SHARE = 0.7  # The taker sets out once the object is this share of its half length from the meeting.
_LAYING_YAWS_RAD = np.arange(6) * math.tau / 6
_MAX_DROP_M = 0.004


class HandOver:
    """The skills with which one arm gives an object to another. Run `give()` and `take(...)` in a `Together`.

    Each hand's x axis, on whose side a wrist camera sits, points away from the other hand.
    """

    def __init__(
        self, giver: Arm, taker: Arm, thing: Object, meeting: Callable[[np.ndarray], np.ndarray], is_passed: Condition
    ) -> None:
        """Take the two arms, and what they pass.

        Args:
            giver: The arm that picks the object up.
            taker: The arm that takes it over.
            thing: An object that lies flat, and that is long enough along its x axis for two hands.
            meeting: A function from a batch of states to (worlds, 7) poses in the world. The object's centre goes to
                the position, with the giver's end along the pose's x axis, which must be level.
            is_passed: A function that marks the worlds in which the taker has held the object alone. A task keeps
                that in a variable, since the state of the physics does not show it once the object is put down.
        """
        if giver is taker:
            raise UsageError("A HandOver takes two different arms.")
        self._giver = giver
        self._taker = taker
        self._thing = thing
        self._meeting = meeting
        self._is_passed = is_passed
        self._let_go = LetGo(giver, thing)

    def give(self) -> Skill:
        """Grasp one end, hold the object out, let go once the taker holds it, and return to rest."""
        return Sequence(
            GraspAt(self._giver, self._thing, self._either_end),
            CarryTo(self._giver, self._thing, self._held_out, until=self._is_taken, verb="hold out"),
            self._let_go,
            Retreat(self._giver),
        )

    def take(self, then: Skill) -> Skill:
        """Wait for the object, grasp its free end, and keep still until the giver is clear. Then run `then`."""
        receive = Sequence(
            GraspAt(self._taker, self._thing, self._free_end),
            CarryTo(self._taker, self._thing, self._held_out, verb="take over"),
        )
        return OnlyWhere(self._is_over, then, otherwise=OnlyWhere(self._is_offered, receive))

    def _is_offered(self, state: np.ndarray) -> np.ndarray:
        distance = norm(self._thing.center(state) - self._meeting(state)[:, :3])
        is_near = distance < _OFFERED_SHARE * self._thing.bounds(state).half_size[..., 0]
        return (is_near & self._giver.is_grasping(state, self._thing)) | self._is_taken(state)

    def _is_taken(self, state: np.ndarray) -> np.ndarray:
        return holds_firmly(self._taker, state, self._thing) | self._is_passed(state)

    def _is_over(self, state: np.ndarray) -> np.ndarray:
        return self._is_passed(state) & self._let_go.is_done(state)

    def _either_end(self, state: np.ndarray) -> Candidates:
        lengthwise = self._lengthwise(state)
        return Candidates(np.stack([self._grasp(state, lengthwise), self._grasp(state, -lengthwise)], axis=1))

    def _free_end(self, state: np.ndarray) -> np.ndarray:
        return self._grasp(state, -self._towards_giver(state))

    def _held_out(self, state: np.ndarray) -> np.ndarray:
        """Give the object's pose at the meeting: level, on the face that is down, with the held end to the giver."""
        meeting = self._meeting(state)
        is_reversed = (self._towards_giver(state) * self._lengthwise(state)).sum(axis=1) < 0
        heading = poses.compose(meeting[:, 3:], poses.from_yaw(math.pi * is_reversed))
        return _lying_flat(state, self._thing, meeting[:, :3], heading)

    def _grasp(self, state: np.ndarray, to_end: np.ndarray) -> np.ndarray:
        """Give the poses of a hand over the end of the object that (worlds, 3) unit vectors point to."""
        position = self._thing.center(state) + _END_SHARE * self._thing.bounds(state).half_size[..., :1] * to_end
        # The fingertips must stay above the object's underside, or they would touch down first.
        least_height = self._giver.min_grasp_height - self._giver.surroundings.table_height
        position[:, 2] = np.maximum(position[:, 2], self._thing.bottom(state) + least_height)
        heading = poses.from_yaw(np.arctan2(to_end[:, 1], to_end[:, 0]))
        return poses.pose(position, poses.compose(heading, POINTING_DOWN))

    def _lengthwise(self, state: np.ndarray) -> np.ndarray:
        return poses.rotate(self._thing.orientation(state), (1.0, 0.0, 0.0))

    def _towards_giver(self, state: np.ndarray) -> np.ndarray:
        lengthwise = self._lengthwise(state)
        to_giver = self._giver.grasp_position(state) - self._thing.center(state)
        return np.where((lengthwise * to_giver).sum(axis=1, keepdims=True) > 0, lengthwise, -lengthwise)


class LayIn(Sequence):
    """Lays a long object that is held at one end flat in a container, turned as the arm finds easiest, and lets go."""

    def __init__(self, arm: Arm, thing: Object, container: Object) -> None:
        """Take the object, which is long along its x axis, and a container with room for it at any yaw."""
        self._thing = thing
        self._container = container
        carry = CarryTo(arm, thing, self._goals, until=self._is_down, verb="put down")
        super().__init__(carry, LetGo(arm, thing), TurnBack(arm))

    def _goals(self, state: np.ndarray) -> Candidates:
        half_thickness = self._thing.bounds(state).half_size[..., 1:].min(axis=-1)
        center = at_height(self._container.center(state), self._container.floor_height(state) + half_thickness)
        goals = [_lying_flat(state, self._thing, center, poses.from_yaw(yaw)) for yaw in _LAYING_YAWS_RAD]
        return Candidates(np.stack(goals, axis=1))

    def _is_down(self, state: np.ndarray) -> np.ndarray:
        is_low = self._thing.bottom(state) < self._container.floor_height(state) + _MAX_DROP_M
        return is_low & inside(state, self._thing, self._container)


def _lying_flat(state: np.ndarray, thing: Object, centers: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """Give an object's (worlds, 7) poses with the face down that is lowest now, and its x axis along the headings'."""
    _, y_height, z_height = poses.as_matrix(thing.orientation(state))[:, 2].T
    quarter_turns = np.round(np.arctan2(y_height, z_height) / (math.pi / 2))
    roll = poses.from_rotvec(np.outer(quarter_turns * math.pi / 2, (1.0, 0.0, 0.0)))
    orientations = poses.compose(headings, roll)
    return poses.pose(centers - poses.rotate(orientations, thing.bounds(state).center), orientations)
