"""A pose of the T, and how far apart two are."""

import math
from typing import Self, TypeVar

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.coverage import coverage
from manipkit.pusht.plane import dot, rotor, wrapped
from manipkit.runtime.jit import kernel

Points = TypeVar("Points", complex, np.ndarray)

TURN_PX = 45.0  # A radian counts as this distance, about the T's radius of gyration.


class Pose:
    __slots__ = ("angle", "centre", "origin", "turn")

    def __init__(self, x: float, y: float, angle: float) -> None:
        self.origin, self.angle, self.turn = complex(x, y), angle, rotor(angle)
        self.centre = self.origin + tee.CENTRE * self.turn

    @classmethod
    def around(cls, centre: complex, angle: float) -> Self:
        origin = centre - tee.CENTRE * rotor(angle)
        return cls(origin.real, origin.imag, angle)

    def to_world(self, points: Points) -> Points:
        return self.origin + points * self.turn

    def to_body(self, point: complex) -> complex:
        return (point - self.origin) * self.turn.conjugate()

    def distance(self, other: "Pose") -> float:
        """Roughly how far the T's points are from where they are in `other`."""
        return math.hypot(abs(other.centre - self.centre), TURN_PX * wrapped(other.angle - self.angle))

    def progress(self, start: "Pose", end: "Pose") -> float:
        """How far this pose lies along the way from `start`, at 0, to `end`, at 1."""
        shift, turn = end.centre - start.centre, TURN_PX * wrapped(end.angle - start.angle)
        made = dot(self.centre - start.centre, shift) + TURN_PX * wrapped(self.angle - start.angle) * turn
        return made / max(dot(shift, shift) + turn * turn, 1e-9)

    def coverage(self, goal: "Pose") -> float:
        return _coverage(self.origin, self.turn, goal.origin, goal.turn)


@kernel
def _coverage(origin: complex, turn: complex, goal_origin: complex, goal_turn: complex) -> float:
    return coverage(origin, turn, goal_origin, goal_turn)
