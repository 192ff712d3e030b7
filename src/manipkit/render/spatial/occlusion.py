"""Soft shadows and contact shading, from the distances between a point and the geoms near it.

A geom's *silhouette* is what the light sees of it. It is taken as the intersection of six slabs that run along the
light, which is exact for a box, and close to the convex hull for any other shape. The shadow fades across the
silhouette's edge, over a penumbra that widens with the distance from the geom.

*Contact shading* is the loss of the room's diffuse light near a geom. It reaches about as far as the geom is high above
the point's surface. For it, and to tell on which side of a geom a point lies, a mesh is taken as a rounded box.

A robot's link has many small geoms, so its few collision shapes cast its shadows as *proxies*.
"""

import math
from typing import NamedTuple

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import projection, vectors
from manipkit.render.spatial.projection import Axes
from manipkit.render.spatial.records import BOX, CYLINDER, ELLIPSOID, MESH, NOTHING, PLANE
from manipkit.render.spatial.scratch import SLAB_COUNT
from manipkit.runtime.jit import Record, float32, inline, subroutine, uint32
from manipkit.runtime.lanes import (
    LANE_COUNT,
    Lanes,
    clamp,
    floats,
    greatest,
    least,
    load,
    maximum,
    minimum,
    set_bits,
    sqrt,
    store,
    to_bits,
)

_LEAST_PENUMBRA_M = 0.0012  # Half of its width where a geom touches the surface.
_REACH_IN_SIZES = 1.0
_MAX_REACH_M = 0.22
_CONTACT_STRENGTH = 0.45  # The share of the diffuse light that is lost at the foot of a wall.
_MIN_SIZE_M = 0.005  # A geom that is thinner than this in two directions, such as a screw, shades nothing.
_MIN_PLANE_SIZE_M = 2.0  # A smaller plane is a label or a picture on something else, and no wall.
_ENDLESS = 1e9
_ALL = -1  # In place of a lane, this stands for all 16 geoms of a record.

# An entry of a list of occluders is the geom's index in the table, shifted left past these two flags.
_CASTS_SHADOW = 1
_SHADES_CONTACT = 2
_FLAG_BITS = 2


class Receiver(NamedTuple):
    """A part of a geom's surface that may be shaded."""

    center: space.Vector
    """That of a sphere around it, in view coordinates."""
    radius: float
    slot: int
    whole_body_id: int
    """Occluders with the same one do not shade it, since a proxy or a mesh's rounded box may enclose it."""
    reach: float
    """No contact shading reaches it from farther than this."""


@inline
def receiver_on(view: Record, slot: int, center: space.Vector, radius: float) -> Receiver:
    """Describe the part of a geom's surface that lies within a sphere."""
    return Receiver(center, radius, slot, view.whole_body_id, _reach(view))


@inline
def any_receiver(center: space.Vector, radius: float) -> Receiver:
    """Describe whatever may lie within a sphere."""
    return Receiver(center, radius, NOTHING, NOTHING, float32(_MAX_REACH_M))


@inline
def _middle_size(view: Record) -> float:
    x, y, z = space.vector(view.half_extents)
    return 2 * max(min(x, y), min(max(x, y), z))


@inline
def _reach(view: Record) -> float:
    return float32(min(_REACH_IN_SIZES * _middle_size(view), _MAX_REACH_M))


@subroutine
def add_occluder(table: np.ndarray, count: int, view: Record, slot: int, light: Record, meshes: np.ndarray) -> int:
    """Put a geom after the first `count` in a table of `OCCLUDERS`, if it shades anything. Return the new count."""
    if not view.is_occluder or _middle_size(view) < (_MIN_PLANE_SIZE_M if view.type == PLANE else _MIN_SIZE_M):
        return count
    occluders = table[count // LANE_COUNT]
    lane = count % LANE_COUNT
    if lane == 0:
        store(NOTHING, occluders.slot)
    occluders.slot[lane] = slot
    occluders.whole_body_id[lane] = view.whole_body_id
    space.store(view.origin, occluders.origin[:, lane])
    space.store(view.right, occluders.right[:, lane])
    space.store(view.up, occluders.up[:, lane])
    space.store(view.forward, occluders.forward[:, lane])

    half_x, half_y, half_z = space.vector(view.half_extents)
    is_sharp = view.type == BOX or view.type == PLANE or view.type == CYLINDER
    rounding = 0.0 if is_sharp else min(half_x, half_y, half_z)
    space.store((half_x - rounding, half_y - rounding, half_z - rounding), occluders.core[:, lane])
    occluders.core_radius[lane] = half_x if view.type == CYLINDER else _ENDLESS
    occluders.rounding[lane] = rounding
    occluders.reach[lane] = _reach(view)

    to_light = space.scale(projection.from_view(projection.axes_of(view), space.vector(light.dir)), -1.0)
    space.store(to_light, occluders.to_light[:, lane])
    _set_silhouette(occluders, lane, view, to_light, meshes)
    return count + 1


@inline
def _set_silhouette(occluders: Record, lane: int, view: Record, to_light: space.Vector, meshes: np.ndarray) -> None:
    """Fit three slabs along the edges of the geom's bounding box, and three that halve the angles between those."""
    x, y, z = to_light
    # With these signs the three normals point all round, so that their differences lie between them.
    a = _unit((0.0, z, -y), math.copysign(1.0, x))
    b = _unit((-z, 0.0, x), math.copysign(1.0, y))
    c = _unit((y, -x, 0.0), math.copysign(1.0, z))
    between = (_unit(space.subtract(a, b), 1.0), _unit(space.subtract(b, c), 1.0), _unit(space.subtract(c, a), 1.0))

    least_half_width = _ENDLESS
    for slab, normal in enumerate((a, b, c, *between)):
        low, high = _extent_along(view, normal, meshes)
        if normal == (0.0, 0.0, 0.0):  # The light runs along these edges, so they bound nothing.
            low = -_ENDLESS
            high = _ENDLESS
        half_width = -_ENDLESS if view.type == PLANE else (high - low) / 2  # A plane lets the light through.
        space.store(normal, occluders.slab_normal[slab, :, lane])
        occluders.slab_middle[slab, lane] = (low + high) / 2
        occluders.slab_half_width[slab, lane] = half_width
        least_half_width = min(least_half_width, half_width)
    occluders.least_half_width[lane] = least_half_width


@inline
def _unit(vector: space.Vector, sign: float) -> space.Vector:
    length = space.norm(vector)
    return space.scale(vector, sign / length if length > 1e-4 else 0.0)


@inline
def _extent_along(view: Record, direction: space.Vector, meshes: np.ndarray) -> tuple[float, float]:
    """Give the least and the greatest dot product of a geom's points with a unit vector."""
    if view.type == MESH:
        outline = meshes[view.mesh_id].outline
        first = space.dot(vectors.load_packet(outline, 0), direction)
        second = space.dot(vectors.load_packet(outline, 1), direction)
        return float(least(minimum(first, second))), float(greatest(maximum(first, second)))

    x, y, z = space.absolute(space.multiply(direction, space.vector(view.half_extents)))
    radius, _, half_height = space.vector(view.half_extents)
    if view.type == BOX or view.type == PLANE:
        extent = x + y + z
    elif view.type == CYLINDER:
        extent = math.sqrt(x * x + y * y) + z
    elif view.type == ELLIPSOID:
        extent = math.sqrt(x * x + y * y + z * z)
    else:
        extent = radius + (half_height - radius) * abs(direction[2])
    return -extent, extent


@inline
def _value(field: np.ndarray, lane: int) -> Lanes:
    """Read a (16,) field of an `OCCLUDERS` record: for one geom, or with `_ALL` for each in its own lane."""
    return load(field) if lane == _ALL else floats(field[uint32(lane)])


@inline
def _vector(field: np.ndarray, lane: int) -> space.Vector:
    return _value(field[0], lane), _value(field[1], lane), _value(field[2], lane)


@inline
def _axes(occluders: Record, lane: int) -> Axes:
    return Axes(_vector(occluders.right, lane), _vector(occluders.up, lane), _vector(occluders.forward, lane))


@inline
def _to_geom_frame(occluders: Record, lane: int, point: space.Vector) -> space.Vector:
    return space.add(_vector(occluders.origin, lane), projection.from_view(_axes(occluders, lane), point))


@inline
def _to_core(occluders: Record, lane: int, point: space.Vector) -> space.Vector:
    """Give the vector from a point in the geom frame to the nearest point of the geom's core."""
    x, y, z = point
    if lane == _ALL or occluders.core_radius[uint32(lane)] < _ENDLESS:
        inwards = minimum(_value(occluders.core_radius, lane) / sqrt(x * x + y * y), 1.0)
        x *= inwards
        y *= inwards
    half_x, half_y, half_z = _vector(occluders.core, lane)
    nearest = (clamp(x, -half_x, half_x), clamp(y, -half_y, half_y), clamp(z, -half_z, half_z))
    return space.subtract(nearest, point)


@inline
def _outside_slabs(occluders: Record, lane: int, point: space.Vector, slab_count: int) -> Lanes:
    """Give how far a point in the geom frame lies outside the first slabs of the silhouette. It is negative inside."""
    distance = floats(-_ENDLESS)
    for slab in range(slab_count):
        offset = space.dot(point, _vector(occluders.slab_normal[slab], lane)) - _value(
            occluders.slab_middle[slab], lane
        )
        distance = maximum(distance, abs(offset) - _value(occluders.slab_half_width[slab], lane))
    return distance


@inline
def _may_any_shade(occluders: Record, softness: float, center: space.Vector, radius: float) -> bool:
    """Make a quick and loose form of the tests in `find_occluders`, which rules out most records."""
    x, y, z = space.subtract(space.absolute(center), vectors.load_vector(occluders.core))
    least_gap = maximum(maximum(x, y), z) - load(occluders.rounding)
    most_gap = maximum(x, 0.0) + maximum(y, 0.0) + maximum(z, 0.0) + load(occluders.core[0])
    is_near = least_gap < load(occluders.reach) + radius
    margin = _LEAST_PENUMBRA_M + radius + softness * (most_gap + radius)
    return to_bits(is_near | (_outside_slabs(occluders, _ALL, center, 2) < margin)) != 0


@subroutine
def find_occluders(table: np.ndarray, softness: float, receiver: Receiver, found: np.ndarray) -> int:
    """List the geoms of a table that may shade a receiver at the start of `found`, and return their number.

    Here the lanes are the geoms. Every test allows for the receiver's radius, so a geom that is left out has no effect.
    """
    count = 0
    for index in range(len(table)):
        occluders = table[index]
        center = _to_geom_frame(occluders, _ALL, receiver.center)
        if not _may_any_shade(occluders, softness, center, receiver.radius):
            continue
        to_core = _to_core(occluders, _ALL, center)
        gap = vectors.length(to_core) - load(occluders.rounding)
        is_near = gap < minimum(load(occluders.reach), receiver.reach) + receiver.radius
        penumbra = _LEAST_PENUMBRA_M + softness * (maximum(gap, 0.0) + receiver.radius)
        is_behind = space.dot(to_core, vectors.load_vector(occluders.to_light)) > -receiver.radius
        is_in_shadow = is_behind & (_outside_slabs(occluders, _ALL, center, SLAB_COUNT) < penumbra + receiver.radius)

        slots = load(occluders.slot)
        others = to_bits((slots != NOTHING) & (slots != receiver.slot))
        if receiver.whole_body_id != NOTHING:
            others &= to_bits(load(occluders.whole_body_id) != receiver.whole_body_id)
        near = to_bits(is_near)
        shadowing = to_bits(is_in_shadow)
        for lane in set_bits(others & (near | shadowing)):
            flags = (near >> lane & 1) * _SHADES_CONTACT | (shadowing >> lane & 1) * _CASTS_SHADOW
            found[count] = (index * LANE_COUNT + lane) << _FLAG_BITS | flags
            count += 1
    return count


@inline
def visibilities(
    table: np.ndarray, found: np.ndarray, softness: float, view: Record, point: space.Vector, normal: space.Vector
) -> tuple[Lanes, Lanes]:
    """Give the shares of the soft light, and of the diffuse light, that reach points of a geom.

    Args:
        table: The `OCCLUDERS` records.
        found: What `find_occluders` listed for the points.
        softness: The soft light's.
        view: The geom's `GEOM_VIEW` record.
        point: The points, in view coordinates.
        normal: The unit normals there.
    """
    shadow = floats(0)
    diffuse_share = floats(1)
    max_reach = _reach(view)
    for entry in found:
        index = uint32(entry) >> _FLAG_BITS
        occluders = table[index // LANE_COUNT]
        lane = index % LANE_COUNT
        local_point = _to_geom_frame(occluders, lane, point)
        local_normal = projection.from_view(_axes(occluders, lane), normal)
        to_core = _to_core(occluders, lane, local_point)
        distance = vectors.length(to_core)
        per_distance = 1 / distance
        gap = maximum(distance - occluders.rounding[lane], 0.0)
        # What is flush with the surface, or lower, shades nothing.
        top = space.dot(_vector(occluders.core, lane), space.absolute(local_normal)) + occluders.rounding[lane]
        height = maximum(top - space.dot(local_point, local_normal), 1e-9)

        if entry & _SHADES_CONTACT:
            reach = minimum(_REACH_IN_SIZES * height, min(occluders.reach[lane], max_reach))
            nearness = maximum(1 - gap / reach, 0.0)
            elevation = clamp(1 + space.dot(to_core, local_normal) * per_distance, 0.0, 1.5)
            diffuse_share *= 1 - _CONTACT_STRENGTH * elevation * nearness * nearness
        if entry & _CASTS_SHADOW:
            per_penumbra = 1 / (_LEAST_PENUMBRA_M + softness * gap)
            darkest = minimum(occluders.least_half_width[lane] * per_penumbra, 1.0)
            outside = _outside_slabs(occluders, lane, local_point, SLAB_COUNT)
            hidden = clamp(0.5 - 0.5 * per_penumbra * outside, 0.0, darkest)
            is_behind = 4 * per_distance * space.dot(to_core, _vector(occluders.to_light, lane))
            shadow += hidden * clamp(minimum(is_behind, height * (0.5 / _LEAST_PENUMBRA_M)), 0.0, 1.0)

    # A sum is right for parts that lie side by side, as a bowl's do. The smooth step rounds the penumbra's two ends.
    shadow = minimum(shadow, 1.0)
    return 1 - shadow * shadow * (3 - 2 * shadow), diffuse_share
