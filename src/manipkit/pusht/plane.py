"""Plane geometry on complex numbers, callable from kernels and from Python.

A point or vector is x + iy. A rotation by the angle a is the unit complex number e^(ia): multiplying by it rotates a
vector, and multiplying by its conjugate rotates the vector back.
"""

import math

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.tee import Box
from manipkit.runtime.jit import inline

ANGLE = 2
"""The index of the angle in a pose array, (x, y, angle)."""


@inline
def to_point(values: np.ndarray) -> complex:
    """Return x + iy from an array that starts with x and y, such as a position or a pose."""
    return complex(values[0], values[1])


@inline
def dot(a: complex, b: complex) -> float:
    """Return the dot product, a_x b_x + a_y b_y."""
    return a.real * b.real + a.imag * b.imag


@inline
def cross(a: complex, b: complex) -> float:
    """Return the cross product, a_x b_y - a_y b_x. It is positive if `b` lies clockwise of `a` on the screen."""
    return a.real * b.imag - a.imag * b.real


@inline
def scaled(vector: complex, factor: float) -> complex:
    """Return `vector * factor`, without the two products with zero that a complex multiplication would make."""
    return complex(vector.real * factor, vector.imag * factor)


@inline
def length(vector: complex) -> float:
    """Return `abs(vector)`, without the slow overflow guard of `hypot`."""
    return math.sqrt(dot(vector, vector))


@inline
def rotation_from_angle(angle: float) -> complex:
    """Return the rotation by `angle` radians, e^(i angle)."""
    return complex(math.cos(angle), math.sin(angle))


@inline
def wrap_angle(angle: float) -> float:
    """Wrap an angle in radians into [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


@inline
def clamp(value: float, low: float, high: float) -> float:
    """Limit `value` to the interval [low, high]. The planner calls this from Python, where `min` and `max` are slow."""
    if value < low:
        value = low
    return high if value > high else value


@inline
def box_corners_in_world(box: Box, origin: complex, rotation: complex) -> tuple[complex, complex, complex, complex]:
    """Transform the corners of a box from the body frame to the world frame.

    Args:
        box: A box in the body frame.
        origin: The body frame's origin in the world frame, in px.
        rotation: The body frame's rotation, e^(i angle).

    Returns:
        The corners in px, clockwise on the screen from the box's top left.
    """
    return (
        origin + complex(box.left, box.top) * rotation,
        origin + complex(box.right, box.top) * rotation,
        origin + complex(box.right, box.bottom) * rotation,
        origin + complex(box.left, box.bottom) * rotation,
    )


@inline
def box_distance(box: Box, point: complex) -> tuple[float, complex]:
    """Compute the signed distance from a point to the outline of a box, both in the same frame.

    Returns:
        The distance in px, which is negative inside the box, and its gradient: the outward unit normal.
    """
    nearest = complex(clamp(point.real, box.left, box.right), clamp(point.imag, box.top, box.bottom))
    offset = point - nearest
    distance = length(offset)
    if distance > 0:
        return distance, scaled(offset, 1 / distance)

    # The point is inside, so the nearest side is the one whose distance is least negative.
    distance = box.top - point.imag
    outward = -1j
    if point.real - box.right > distance:
        distance = point.real - box.right
        outward = 1 + 0j
    if point.imag - box.bottom > distance:
        distance = point.imag - box.bottom
        outward = 1j
    if box.left - point.real > distance:
        distance = box.left - point.real
        outward = -1 + 0j
    return distance, outward


@inline
def pusher_gap(pusher_body: complex) -> float:
    """Compute the gap in px between the pusher's rim and the T. It is negative if they overlap.

    Args:
        pusher_body: The pusher's centre in the T's body frame, in px.
    """
    to_bar, _ = box_distance(tee.BAR, pusher_body)
    to_stem, _ = box_distance(tee.STEM, pusher_body)
    return min(to_bar, to_stem) - tee.PUSHER_RADIUS
