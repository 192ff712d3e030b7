"""A pose of the T, and the distance between two poses."""

import math
from typing import Self, TypeVar

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.coverage import coverage
from manipkit.pusht.plane import dot, rotation_from_angle, wrap_angle
from manipkit.runtime.jit import kernel

Points = TypeVar("Points", complex, np.ndarray)

PX_PER_RADIAN = 45.0
"""The distance that a turn of one radian counts as. It is about the T's radius of gyration."""


class Pose:
    """A pose of the T in the world frame.

    Attributes:
        origin: The body frame's origin, in px.
        angle: The body frame's angle in radians, not wrapped.
        rotation: e^(i angle).
        center: The T's centre, in px.
    """

    __slots__ = ("angle", "center", "origin", "rotation")

    def __init__(self, x: float, y: float, angle: float) -> None:
        self.origin = complex(x, y)
        self.angle = angle
        self.rotation = rotation_from_angle(angle)
        self.center = self.origin + tee.CENTER * self.rotation

    @classmethod
    def from_center(cls, center: complex, angle: float) -> Self:
        """Make the pose that has the T's centre at `center`, in px in the world frame."""
        origin = center - tee.CENTER * rotation_from_angle(angle)
        return cls(origin.real, origin.imag, angle)

    def to_world(self, points: Points) -> Points:
        """Transform a point, or a complex array of any shape, from the body frame to the world frame."""
        return self.origin + points * self.rotation

    def to_body(self, point: complex) -> complex:
        """Transform a point from the world frame to the body frame."""
        return (point - self.origin) * self.rotation.conjugate()

    def distance(self, other: "Pose") -> float:
        """Estimate how far the T's points move between this pose and another, in px.

        The distance is sqrt(|shift|^2 + (PX_PER_RADIAN turn)^2), with the centre's shift and the wrapped turn.
        """
        shift = other.center - self.center
        arc = PX_PER_RADIAN * wrap_angle(other.angle - self.angle)
        return math.hypot(abs(shift), arc)

    def progress(self, start: "Pose", end: "Pose") -> float:
        """Project this pose onto the line from `start`, at 0, to `end`, at 1, in the metric of `distance`."""
        full_shift = end.center - start.center
        full_arc = PX_PER_RADIAN * wrap_angle(end.angle - start.angle)
        shift = self.center - start.center
        arc = PX_PER_RADIAN * wrap_angle(self.angle - start.angle)
        squared_length = dot(full_shift, full_shift) + full_arc * full_arc
        return (dot(shift, full_shift) + arc * full_arc) / max(squared_length, 1e-9)

    def coverage(self, goal: "Pose") -> float:
        """Compute the fraction of the goal's area that the T covers at this pose."""
        return _coverage(self.origin, self.rotation, goal.origin, goal.rotation)


@kernel
def _coverage(origin: complex, rotation: complex, goal_origin: complex, goal_rotation: complex) -> float:
    """Run the engine's `coverage` as compiled code. Called straight from Python, it would be interpreted."""
    return coverage(origin, rotation, goal_origin, goal_rotation)
