"""Plane geometry on complex numbers, for kernels and for Python."""

import math

from manipkit.pusht import tee
from manipkit.pusht.tee import Box
from manipkit.runtime.jit import inline


@inline
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@inline
def cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real


@inline
def scaled(a: complex, factor: float) -> complex:
    """`a * factor`, without the two products with zero that a complex multiplication makes."""
    return complex(a.real * factor, a.imag * factor)


@inline
def length(a: complex) -> float:
    """`abs(a)`, without the slow overflow guard of hypot."""
    return math.sqrt(dot(a, a))


@inline
def rotor(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


@inline
def wrapped(angle: float) -> float:
    """The same direction in [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


@inline
def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inline
def corners(box: Box, origin: complex, turn: complex) -> tuple[complex, complex, complex, complex]:
    """Where a box of the body frame lies in the world, clockwise on the screen from its top left."""
    return (
        origin + complex(box.left, box.top) * turn,
        origin + complex(box.right, box.top) * turn,
        origin + complex(box.right, box.bottom) * turn,
        origin + complex(box.left, box.bottom) * turn,
    )


@inline
def box_distance(box: Box, point: complex) -> tuple[float, complex]:
    """The distance to a box's outline, negative inside, and the unit vector along which it grows."""
    offset = point - complex(clamp(point.real, box.left, box.right), clamp(point.imag, box.top, box.bottom))
    distance = length(offset)
    if distance > 0:
        return distance, scaled(offset, 1 / distance)
    distance, outward = box.top - point.imag, -1j
    if point.real - box.right > distance:
        distance, outward = point.real - box.right, 1 + 0j
    if point.imag - box.bottom > distance:
        distance, outward = point.imag - box.bottom, 1j
    if box.left - point.real > distance:
        distance, outward = box.left - point.real, -1 + 0j
    return distance, outward


@inline
def pusher_gap(pusher_body: complex) -> float:
    """From the pusher's rim to the T, given its centre in the body frame. Negative in overlap."""
    to_bar, to_stem = box_distance(tee.BAR, pusher_body)[0], box_distance(tee.STEM, pusher_body)[0]
    return min(to_bar, to_stem) - tee.PUSHER_RADIUS
