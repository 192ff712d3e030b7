"""3D vectors and quaternions for compiled kernels.

Kernels cannot allocate arrays, so both are plain tuples, which the compiler keeps in registers. Quaternions are in the
order w, x, y, z, as in MuJoCo. Angles are in radians, and rotations follow the right-hand rule. Python code can call
these functions too.
"""

import math
from typing import Any

from manipkit.runtime.jit import inline

Vector = tuple[float, float, float]
"""The components x, y, z."""

Quaternion = tuple[float, float, float, float]
"""The components w, x, y, z. A quaternion that stands for a rotation has unit length."""


@inline
def vector(values: Any) -> Vector:
    """Return the first three values of an array or a tuple as a vector."""
    return values[0], values[1], values[2]


@inline
def quaternion(values: Any) -> Quaternion:
    """Return the first four values of an array or a tuple as a quaternion, without normalising them."""
    return values[0], values[1], values[2], values[3]


@inline
def store(values: Any, out: Any) -> None:
    """Write a tuple's values to the start of `out`, a 1D array that is at least as long."""
    for i in range(len(values)):
        out[i] = values[i]


@inline
def add(a: Vector, b: Vector) -> Vector:
    """Return `a + b`."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def subtract(a: Vector, b: Vector) -> Vector:
    """Return `a - b`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scale(a: Vector, factor: float) -> Vector:
    """Return `a * factor`."""
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def multiply(a: Vector, b: Vector) -> Vector:
    """Multiply two vectors component by component."""
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def absolute(a: Vector) -> Vector:
    """Return the absolute value of each component."""
    return abs(a[0]), abs(a[1]), abs(a[2])


@inline
def dot(a: Vector, b: Vector) -> float:
    """Return the dot product of two vectors."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product `a x b`."""
    x = a[1] * b[2] - a[2] * b[1]
    y = a[2] * b[0] - a[0] * b[2]
    z = a[0] * b[1] - a[1] * b[0]
    return x, y, z


@inline
def norm(a: Vector) -> float:
    """Return the Euclidean length of a vector."""
    return math.sqrt(dot(a, a))


@inline
def rotate(q: Quaternion, v: Vector) -> Vector:
    """Rotate the vector `v` by the unit quaternion `q`.

    If `q` is a body's orientation, this takes a vector from the body's frame to its parent's frame.
    """
    # With q = (w, u) and t = 2u x v, the result is v + wt + u x t.
    w = q[0]
    u = (q[1], q[2], q[3])
    t = cross(add(u, u), v)
    return add(add(v, scale(t, w)), cross(u, t))


@inline
def compose(a: Quaternion, b: Quaternion) -> Quaternion:
    """Return the quaternion product `a * b`, which rotates by `b` first and then by `a`."""
    a_w = a[0]
    b_w = b[0]
    a_xyz = (a[1], a[2], a[3])
    b_xyz = (b[1], b[2], b[3])
    w = a_w * b_w - dot(a_xyz, b_xyz)
    x, y, z = add(add(scale(b_xyz, a_w), scale(a_xyz, b_w)), cross(a_xyz, b_xyz))
    return w, x, y, z


@inline
def inverse(q: Quaternion) -> Quaternion:
    """Return the rotation that undoes the unit quaternion `q`, which is its conjugate."""
    return q[0], -q[1], -q[2], -q[3]


@inline
def unit_quaternion(values: Any) -> Quaternion:
    """Return the first four values of an array or a tuple as a quaternion, scaled to unit length."""
    factor = 1 / math.sqrt(values[0] ** 2 + values[1] ** 2 + values[2] ** 2 + values[3] ** 2)
    return values[0] * factor, values[1] * factor, values[2] * factor, values[3] * factor


@inline
def from_axis_angle(axis: Vector, angle: float) -> Quaternion:
    """Return the rotation by `angle` radians about the unit vector `axis`."""
    x, y, z = scale(axis, math.sin(angle / 2))
    return math.cos(angle / 2), x, y, z


@inline
def rotvec_between(start: Quaternion, end: Quaternion) -> Vector:
    """Return the shortest rotation from one orientation to another, as a rotation vector.

    Args:
        start: The first orientation, as a unit quaternion.
        end: The second orientation, as a unit quaternion in the same frame.

    Returns:
        The axis of the rotation in that frame, scaled by the angle in radians. The angle is at most pi.
    """
    w, x, y, z = compose(end, inverse(start))
    sin_half_angle = norm((x, y, z))
    # The half angle over its sine tends to 1 as the angle tends to 0.
    ratio = math.atan2(sin_half_angle, abs(w)) / sin_half_angle if sin_half_angle > 1e-12 else 1.0
    # A quaternion and its negative are the same rotation. The one with w >= 0 goes the shorter way round.
    return scale((x, y, z), math.copysign(2.0, w) * ratio)
