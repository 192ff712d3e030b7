"""Casts a tile's rays at one primitive geom, and gives the normals where they hit it."""

from collections.abc import Callable

from manipkit.geometry import space
from manipkit.render.spatial import projection, shapes, vectors
from manipkit.render.spatial.records import BOX, CAPSULE, CYLINDER, PLANE
from manipkit.render.spatial.scratch import CELL_COUNT, FACET_BITS, SAMPLE_X, SAMPLE_Y
from manipkit.render.spatial.shapes import FAR
from manipkit.runtime.jit import Record, inline, subroutine, uint32
from manipkit.runtime.lanes import Lanes, load, select, set_bits, store_where

# Where two geoms have a face in common, the first keeps it. Otherwise rounding would speckle it with both.
_CLEARLY_NEARER = 1 - 5e-6


def _make_trace_loop(shape_span: Callable[..., shapes.Span]) -> Callable[..., None]:
    """Give each shape a loop of its own, so that the compiler prepares only that shape's constants before it."""

    @subroutine
    def trace_shape(tile: Record, camera: Record, view: Record, slot: int, first_layer: int, packets: int) -> None:
        origin = space.vector(view.origin)
        half_extents = space.vector(view.half_extents)
        rays = projection.tile_rays(tile, camera, projection.axes_of(view))
        near = camera.near
        for bit in set_bits(packets):
            packet = uint32(first_layer * CELL_COUNT + bit)
            ray = projection.ray_at(rays, load(SAMPLE_X[packet]), load(SAMPLE_Y[packet]))
            start, end = shape_span(origin, ray, half_extents)
            # A ray that enters the shape before the near plane shows the inside of its far wall.
            depth = select(start >= near, start, select(end >= near, end, FAR))
            is_nearest = depth < _CLEARLY_NEARER * load(tile.depth[packet])
            store_where(is_nearest, depth, tile.depth[packet])
            store_where(is_nearest, slot << FACET_BITS, tile.surface[packet])

    return trace_shape


_trace_plane = _make_trace_loop(shapes.plane_span)
_trace_box = _make_trace_loop(shapes.box_span)
_trace_cylinder = _make_trace_loop(shapes.cylinder_span)
_trace_capsule = _make_trace_loop(shapes.capsule_span)
_trace_ellipsoid = _make_trace_loop(shapes.ellipsoid_span)


@inline
def trace(tile: Record, camera: Record, view: Record, slot: int, first_layer: int, packets: int) -> None:
    """Give a geom's depth and surface to each sample whose ray meets it before anything that was traced earlier.

    Args:
        tile: The `TILE` record.
        camera: The `CAMERA_VIEW` record.
        view: The geom's `GEOM_VIEW` record. A sphere is traced as an ellipsoid.
        slot: The geom's slot.
        first_layer: The layer from whose first packet `packets` counts.
        packets: A bit for each packet to trace, in up to four layers.
    """
    if view.type == BOX:
        _trace_box(tile, camera, view, slot, first_layer, packets)
    elif view.type == PLANE:
        _trace_plane(tile, camera, view, slot, first_layer, packets)
    elif view.type == CYLINDER:
        _trace_cylinder(tile, camera, view, slot, first_layer, packets)
    elif view.type == CAPSULE:
        _trace_capsule(tile, camera, view, slot, first_layer, packets)
    else:
        _trace_ellipsoid(tile, camera, view, slot, first_layer, packets)


@inline
def normal_at(view: Record, point: space.Vector, bevel: Lanes) -> space.Vector:
    """Give a primitive's normal at a point of its surface, as `shapes` defines it."""
    half_extents = space.vector(view.half_extents)
    if view.type == BOX:
        return shapes.box_normal(point, half_extents, bevel)
    if view.type == PLANE:
        return vectors.spread((0.0, 0.0, 1.0))
    if view.type == CYLINDER:
        return shapes.cylinder_normal(point, half_extents, bevel)
    if view.type == CAPSULE:
        return shapes.capsule_normal(point, half_extents)
    return shapes.ellipsoid_normal(point, half_extents)
