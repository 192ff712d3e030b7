"""Rays against primitives, in float32 and in the geom's frame.

A `span` is the stretch of a ray that lies inside a convex shape, and is empty if it starts after it
ends. Distances are in units of the ray's direction, which makes them depths.
"""

import math
from typing import Any

from manipkit.geometry.space import Vector, cross, dot
from manipkit.render.spatial.records import FAR, ONE, ZERO, single
from manipkit.runtime.jit import vectorised

Span = tuple[Any, Any]
_TINY = single(1e-12)


@vectorised
def either(chosen: Any, value: Any, other: Any) -> Any:
    """Both are worked out first, so no branch is needed."""
    return value if chosen else other


@vectorised
def least(a: Any, b: Any) -> Any:
    return a if a < b else b


@vectorised
def most(a: Any, b: Any) -> Any:
    return a if a > b else b


@vectorised
def _ball(origin: Vector, ray: Vector, radius: float) -> Span:
    # The usual b^2 - 4ac cancels badly in float32 when a small shape is far away.
    square, moment = dot(ray, ray), cross(origin, ray)
    room, inverse = radius * radius * square - dot(moment, moment), ONE / square
    middle, half = -dot(origin, ray) * inverse, math.sqrt(most(room, ZERO)) * inverse
    return (middle - half if room >= ZERO else FAR), (middle + half if room >= ZERO else -FAR)


@vectorised
def _slab(origin: float, ray: float, half_width: float) -> Span:
    inverse = ONE / (ray if abs(ray) > _TINY else _TINY)
    first, second = (-half_width - origin) * inverse, (half_width - origin) * inverse
    return least(first, second), most(first, second)


@vectorised
def _overlap(a: Span, b: Span) -> Span:
    start, end = most(a[0], b[0]), least(a[1], b[1])
    return (start if start <= end else FAR), (end if start <= end else -FAR)


@vectorised
def plane_span(origin: Vector, ray: Vector, size: Vector) -> Span:
    """It can be seen only from the front."""
    depth = -origin[2] / least(ray[2], -_TINY)
    within = (abs(origin[0] + depth * ray[0]) <= size[0]) & (abs(origin[1] + depth * ray[1]) <= size[1])
    return (depth if within else FAR), -FAR


@vectorised
def ellipsoid_span(origin: Vector, ray: Vector, size: Vector) -> Span:
    x, y, z = ONE / size[0], ONE / size[1], ONE / size[2]
    return _ball((origin[0] * x, origin[1] * y, origin[2] * z), (ray[0] * x, ray[1] * y, ray[2] * z), ONE)


@vectorised
def cylinder_span(origin: Vector, ray: Vector, size: Vector) -> Span:
    across = ray[0] if abs(ray[0]) > _TINY else _TINY, ray[1], ZERO
    return _overlap(_ball((origin[0], origin[1], ZERO), across, size[0]), _slab(origin[2], ray[2], size[2]))


@vectorised
def capsule_span(origin: Vector, ray: Vector, size: Vector) -> Span:
    radius, half = size[0], size[2] - size[0]
    middle = cylinder_span(origin, ray, (radius, radius, half))
    top = _ball((origin[0], origin[1], origin[2] - half), ray, radius)
    bottom = _ball((origin[0], origin[1], origin[2] + half), ray, radius)
    return least(middle[0], least(top[0], bottom[0])), most(middle[1], most(top[1], bottom[1]))


@vectorised
def box_span(origin: Vector, ray: Vector, size: Vector) -> Span:
    x, y, z = _slab(origin[0], ray[0], size[0]), _slab(origin[1], ray[1], size[1]), _slab(origin[2], ray[2], size[2])
    return _overlap((most(x[0], y[0]), least(x[1], y[1])), z)


# Normals at a point of the surface. Neither their length nor their sign matters.


@vectorised
def plane_normal(point: Vector, size: Vector) -> Vector:
    return ZERO, ZERO, ONE


@vectorised
def ellipsoid_normal(point: Vector, size: Vector) -> Vector:
    return point[0] / (size[0] * size[0]), point[1] / (size[1] * size[1]), point[2] / (size[2] * size[2])


@vectorised
def cylinder_normal(point: Vector, size: Vector) -> Vector:
    on_end = abs(point[2]) - size[2] > math.sqrt(point[0] * point[0] + point[1] * point[1]) - size[0]
    return (ZERO if on_end else point[0]), (ZERO if on_end else point[1]), (ONE if on_end else ZERO)


@vectorised
def capsule_normal(point: Vector, size: Vector) -> Vector:
    half = size[2] - size[0]
    return point[0], point[1], point[2] - least(most(point[2], -half), half)


@vectorised
def box_normal(point: Vector, size: Vector) -> Vector:
    x, y, z = abs(point[0]) - size[0], abs(point[1]) - size[1], abs(point[2]) - size[2]
    outermost = most(x, most(y, z))
    return (ONE if x == outermost else ZERO), (ONE if y == outermost else ZERO), (ONE if z == outermost else ZERO)
