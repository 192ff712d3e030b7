"""Geometry in space, for kernels. Vectors are tuples, and quaternions are tuples in the order w, x, y, z."""

import math
from typing import Any

from manipkit.runtime.jit import inline

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


@inline
def vector(values: Any) -> Vector:
    return values[0], values[1], values[2]


@inline
def quaternion(values: Any) -> Quaternion:
    return values[0], values[1], values[2], values[3]


@inline
def store(values: Any, out: Any) -> None:
    for i in range(len(values)):
        out[i] = values[i]


@inline
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scale(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@inline
def rotate(q: Quaternion, v: Vector) -> Vector:
    axis = q[1], q[2], q[3]
    twice = cross(add(axis, axis), v)
    return add(add(v, scale(twice, q[0])), cross(axis, twice))


@inline
def compose(a: Quaternion, b: Quaternion) -> Quaternion:
    """`b`, and then `a`."""
    u, v = (a[1], a[2], a[3]), (b[1], b[2], b[3])
    x, y, z = add(add(scale(v, a[0]), scale(u, b[0])), cross(u, v))
    return a[0] * b[0] - dot(u, v), x, y, z


@inline
def inverse(q: Quaternion) -> Quaternion:
    return q[0], -q[1], -q[2], -q[3]


@inline
def unit(values: Any) -> Quaternion:
    factor = 1 / math.sqrt(values[0] ** 2 + values[1] ** 2 + values[2] ** 2 + values[3] ** 2)
    return values[0] * factor, values[1] * factor, values[2] * factor, values[3] * factor


@inline
def about(axis: Vector, angle: float) -> Quaternion:
    x, y, z = scale(axis, math.sin(angle / 2))
    return math.cos(angle / 2), x, y, z


@inline
def turn_between(start: Quaternion, end: Quaternion) -> Vector:
    """The shorter way round, as an axis scaled by the angle."""
    w, x, y, z = compose(end, inverse(start))
    sine = norm((x, y, z))
    return scale((x, y, z), math.copysign(2.0, w) * (math.atan2(sine, abs(w)) / sine if sine > 1e-12 else 1.0))
