"""Intersects lanes of rays with primitives and gives their normals, in the geom frame.

A ray is the points origin + t ray. Its *span* in a convex shape is the range of t, from entry to exit, over which it is
inside. A ray that misses has a span that starts after it ends. A pixel's ray is scaled so that t is the depth.

Every shape is centred on the origin and described by `half_extents`, half the sides of its bounding box in metres.
Cylinders and capsules lie along z. A normal is not normalised, and points outwards. Where two faces meet, it turns
from one's to the other's over the distance `bevel`, which must be above 0.
"""

from manipkit.geometry.space import Vector, cross, dot, multiply
from manipkit.runtime.jit import inline
from manipkit.runtime.lanes import Lanes, floats, maximum, minimum, select, sqrt

FAR = 1e30
"""A depth beyond every surface."""

Span = tuple[Lanes, Lanes]
"""The depths at which a ray enters and leaves a shape."""

_TINY = 1e-18


@inline
def _nonzero(value: Lanes) -> Lanes:
    return value + _TINY  # Any other value of a ray is far too large for this to change it.


@inline
def _span_if(hits: Lanes, start: Lanes, end: Lanes) -> Span:
    return select(hits, start, FAR), select(hits, end, -FAR)


@inline
def _sphere_span(origin: Vector, ray: Vector, radius: float) -> Span:
    """Solve |o + t d| = r, as t = (-o . d +- sqrt(r^2 |d|^2 - |o x d|^2)) / |d|^2.

    The usual discriminant, b^2 - 4ac, cancels badly in float32 when a small shape is far away.
    """
    ray_squared = dot(ray, ray)
    moment = cross(origin, ray)
    discriminant = radius * radius * ray_squared - dot(moment, moment)
    inverse = 1.0 / ray_squared
    middle = -dot(origin, ray) * inverse
    half_chord = sqrt(maximum(discriminant, 0.0)) * inverse
    return _span_if(discriminant >= 0.0, middle - half_chord, middle + half_chord)


@inline
def _slab_span(origin: float, ray: Lanes, half_width: float) -> Span:
    """Solve |o + t d| <= half_width along one axis."""
    inverse = 1.0 / _nonzero(ray)
    half_span = half_width * abs(inverse)
    return -origin * inverse - half_span, -origin * inverse + half_span


@inline
def _intersection(first: Span, second: Span) -> Span:
    first_start, first_end = first
    second_start, second_end = second
    start = maximum(first_start, second_start)
    end = minimum(first_end, second_end)
    return _span_if(start <= end, start, end)


@inline
def plane_span(origin: Vector, ray: Vector, half_extents: Vector) -> Span:
    """Intersect a ray with a rectangle in z = 0. It is seen only from above, so the span has an entry and no exit."""
    origin_x, origin_y, origin_z = origin
    ray_x, ray_y, ray_z = ray
    half_x, half_y, _ = half_extents
    depth = -origin_z / minimum(ray_z, -_TINY)
    is_inside = (abs(origin_x + depth * ray_x) <= half_x) & (abs(origin_y + depth * ray_y) <= half_y)
    return select(is_inside, depth, FAR), floats(-FAR)


@inline
def ellipsoid_span(origin: Vector, ray: Vector, half_extents: Vector) -> Span:
    """Intersect a ray with an ellipsoid or a sphere, by scaling both until it is the unit sphere."""
    half_x, half_y, half_z = half_extents
    scales = (1.0 / half_x, 1.0 / half_y, 1.0 / half_z)
    return _sphere_span(multiply(origin, scales), multiply(ray, scales), 1.0)


@inline
def cylinder_span(origin: Vector, ray: Vector, half_extents: Vector) -> Span:
    """Intersect a ray with a cylinder: the part of a circle in x and y that lies within a slab in z."""
    origin_x, origin_y, origin_z = origin
    ray_x, ray_y, ray_z = ray
    radius, _, half_length = half_extents
    circle = _sphere_span((origin_x, origin_y, 0.0), (_nonzero(ray_x), ray_y, 0.0), radius)
    return _intersection(circle, _slab_span(origin_z, ray_z, half_length))


@inline
def capsule_span(origin: Vector, ray: Vector, half_extents: Vector) -> Span:
    """Intersect a ray with a capsule: the union of a cylinder and a sphere at each of its ends."""
    x, y, z = origin
    radius, _, half_height = half_extents
    half_length = half_height - radius
    shaft_start, shaft_end = cylinder_span(origin, ray, (radius, radius, half_length))
    top_start, top_end = _sphere_span((x, y, z - half_length), ray, radius)
    bottom_start, bottom_end = _sphere_span((x, y, z + half_length), ray, radius)
    start = minimum(shaft_start, minimum(top_start, bottom_start))
    end = maximum(shaft_end, maximum(top_end, bottom_end))
    return start, end


@inline
def box_span(origin: Vector, ray: Vector, half_extents: Vector) -> Span:
    """Intersect a ray with a box: the intersection of three slabs."""
    x_start, x_end = _slab_span(origin[0], ray[0], half_extents[0])
    y_start, y_end = _slab_span(origin[1], ray[1], half_extents[1])
    z_span = _slab_span(origin[2], ray[2], half_extents[2])
    xy_span = (maximum(x_start, y_start), minimum(x_end, y_end))
    return _intersection(xy_span, z_span)


@inline
def ellipsoid_normal(point: Vector, half_extents: Vector) -> Vector:
    """Return the normal at a point of an ellipsoid with semi-axes a, b and c: (x / a^2, y / b^2, z / c^2)."""
    x, y, z = point
    a, b, c = half_extents
    return x / (a * a), y / (b * b), z / (c * c)


@inline
def cylinder_normal(point: Vector, half_extents: Vector, bevel: Lanes) -> Vector:
    """Return the normal at a point of a cylinder: axial on a cap, and radial on the side."""
    x, y, z = point
    radius, _, half_length = half_extents
    distance = sqrt(x * x + y * y + _TINY)
    radial_excess = distance - radius
    axial_excess = abs(z) - half_length
    largest = maximum(radial_excess, axial_excess)
    radial = _face_weight(radial_excess, largest, bevel) / distance
    return radial * x, radial * y, _with_sign(_face_weight(axial_excess, largest, bevel), z)


@inline
def capsule_normal(point: Vector, half_extents: Vector) -> Vector:
    """Return the normal at a point of a capsule, which leads there from the nearest point of the capsule's axis."""
    x, y, z = point
    radius, _, half_height = half_extents
    half_length = half_height - radius
    nearest_z = minimum(maximum(z, -half_length), half_length)
    return x, y, z - nearest_z


@inline
def box_normal(point: Vector, half_extents: Vector, bevel: Lanes) -> Vector:
    """Return the normal at a point of a box: the axis along which the point lies furthest out."""
    x, y, z = point
    excess_x = abs(x) - half_extents[0]
    excess_y = abs(y) - half_extents[1]
    excess_z = abs(z) - half_extents[2]
    largest = maximum(excess_x, maximum(excess_y, excess_z))
    return (
        _with_sign(_face_weight(excess_x, largest, bevel), x),
        _with_sign(_face_weight(excess_y, largest, bevel), y),
        _with_sign(_face_weight(excess_z, largest, bevel), z),
    )


@inline
def _face_weight(excess: Lanes, largest_excess: Lanes, bevel: Lanes) -> Lanes:
    return maximum(excess - largest_excess + bevel, 0.0)


@inline
def _with_sign(magnitude: Lanes, sign: Lanes) -> Lanes:
    return select(sign < 0, -magnitude, magnitude)
