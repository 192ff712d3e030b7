"""Objects that the robot is meant to leave alone."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from manipkit.robots.arm import Arm, Fields
from manipkit.scene.objects import Object

_STARTS_FIELD = "distractor_starts"
_TAKEN_FIELD = "took_distractor"


class Distractors:
    """Watches whether the robot takes or shifts any of some objects. `Scene.leave_alone` makes one."""

    def __init__(self, things: Sequence[Object]) -> None:
        self._things = tuple(things)

    def __iter__(self) -> Iterator[Object]:
        return iter(self._things)

    def fields(self) -> Fields:
        """List the fields that hold where each object started, and whether any has been grasped."""
        return [(_STARTS_FIELD, "f8", (max(len(self._things), 1), 2)), (_TAKEN_FIELD, "?", ())]

    def note_start(self, setup: np.ndarray) -> None:
        """Write into a finished set-up where each object lies."""
        for index, thing in enumerate(self._things):
            setup[_STARTS_FIELD][index] = thing.position(setup)[:2]

    def track(self, state: np.ndarray, arms: Iterable[Arm]) -> None:
        """Note the worlds in which an arm holds one of the objects."""
        for arm in arms:
            if arm.has_gripper:
                for thing in self._things:
                    state[_TAKEN_FIELD] |= arm.is_grasping(state, thing, arm.gripper.firm_grasp)

    def were_taken(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which a gripper has held one of the objects, at any time so far."""
        return state[_TAKEN_FIELD].copy()

    def shift(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) greatest horizontal distance of one of the objects from its start, in metres."""
        shifts = np.zeros(len(state))
        for index, thing in enumerate(self._things):
            x, y = (thing.position(state)[:, :2] - state[_STARTS_FIELD][:, index]).T
            shifts = np.maximum(shifts, np.hypot(x, y))
        return shifts
