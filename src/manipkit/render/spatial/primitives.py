"""Casts a tile's rays at one primitive geom, and sets the normals where they hit it.

Each shape has loops of its own, since a branch on the shape inside a shared loop would keep it from being vectorised.
"""

from collections.abc import Callable

from manipkit.geometry import space
from manipkit.render.simd import FAR, minimum, select
from manipkit.render.spatial import projection, shapes
from manipkit.render.spatial.records import BOX, CAPSULE, CYLINDER, LANES, MESH, PLANE
from manipkit.runtime.jit import Record, inline_fastmath, subroutine, use_wide_vectors


def _make_trace_loop(shape_span: Callable[..., shapes.Span]) -> Callable[..., None]:
    @inline_fastmath
    def trace_shape(tile: Record, slot: int, view: Record, near: float) -> None:
        origin = space.vector(view.origin)
        axes = projection.axes_in_geom(view)
        half_extents = space.vector(view.half_extents)
        for lane in range(use_wide_vectors(LANES)):
            start, end = shape_span(origin, projection.lane_ray(tile, lane, axes), half_extents)
            # A ray that enters the shape before the near plane shows the inside of its far wall.
            far_wall = select(end >= near, end, FAR)
            depth = select(start >= near, start, far_wall)
            depth_so_far = tile.depth[lane]
            nearest_slot = select(depth < depth_so_far, slot, tile.slot[lane])
            tile.depth[lane] = minimum(depth, depth_so_far)
            tile.slot[lane] = nearest_slot

    return trace_shape


def _make_normal_loop(shape_normal: Callable[..., space.Vector]) -> Callable[..., None]:
    @inline_fastmath
    def set_shape_normals(tile: Record, slot: int, view: Record) -> None:
        origin = space.vector(view.origin)
        axes = projection.axes_in_geom(view)
        half_extents = space.vector(view.half_extents)
        for lane in range(use_wide_vectors(LANES)):
            shows_geom = tile.slot[lane] == slot
            point = space.add(origin, space.scale(projection.lane_ray(tile, lane, axes), tile.depth[lane]))
            right, up, forward = projection.to_view(axes, shape_normal(point, half_extents))
            tile.normal_x[lane] = select(shows_geom, right, tile.normal_x[lane])
            tile.normal_y[lane] = select(shows_geom, up, tile.normal_y[lane])
            tile.normal_z[lane] = select(shows_geom, -forward, tile.normal_z[lane])

    return set_shape_normals


_trace_plane = _make_trace_loop(shapes.plane_span)
_trace_box = _make_trace_loop(shapes.box_span)
_trace_cylinder = _make_trace_loop(shapes.cylinder_span)
_trace_capsule = _make_trace_loop(shapes.capsule_span)
_trace_ellipsoid = _make_trace_loop(shapes.ellipsoid_span)

_set_plane_normals = _make_normal_loop(shapes.plane_normal)
_set_box_normals = _make_normal_loop(shapes.box_normal)
_set_cylinder_normals = _make_normal_loop(shapes.cylinder_normal)
_set_capsule_normals = _make_normal_loop(shapes.capsule_normal)
_set_ellipsoid_normals = _make_normal_loop(shapes.ellipsoid_normal)


@subroutine
def trace(tile: Record, slot: int, geom_type: int, view: Record, near: float) -> None:
    """Give a geom's depth and slot to each lane whose ray meets it before anything that was traced earlier.

    Args:
        tile: The `TILE` record.
        slot: The geom's slot.
        geom_type: The geom's type. A sphere is traced as an ellipsoid. A mesh is skipped, since it is rasterised.
        view: The geom's `GEOM_VIEW` record.
        near: The depth of the near plane, in metres.
    """
    if geom_type == PLANE:
        _trace_plane(tile, slot, view, near)
    elif geom_type == BOX:
        _trace_box(tile, slot, view, near)
    elif geom_type == CYLINDER:
        _trace_cylinder(tile, slot, view, near)
    elif geom_type == CAPSULE:
        _trace_capsule(tile, slot, view, near)
    elif geom_type != MESH:
        _trace_ellipsoid(tile, slot, view, near)


@subroutine
def set_normals(tile: Record, slot: int, geom_type: int, view: Record) -> None:
    """Set the normals, in the camera frame, of the lanes that show a primitive. The arguments are as for `trace`."""
    if geom_type == PLANE:
        _set_plane_normals(tile, slot, view)
    elif geom_type == BOX:
        _set_box_normals(tile, slot, view)
    elif geom_type == CYLINDER:
        _set_cylinder_normals(tile, slot, view)
    elif geom_type == CAPSULE:
        _set_capsule_normals(tile, slot, view)
    else:
        _set_ellipsoid_normals(tile, slot, view)
