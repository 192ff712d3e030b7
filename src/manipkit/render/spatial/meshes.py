"""Rasterises the triangles of one mesh geom that lie in a tile.

Points are taken to *tile coordinates* (x d, y d, d), where d is the depth and (x, y) counts pixels from the middle of
the tile. The ray r = (x, y, 1) meets the triangle a, b, c if the three weights

    r . (b x c),  r . (c x a),  r . (a x b)

all have one sign. Divided by their sum, they are the barycentric coordinates of the hit. This also holds for a triangle
that crosses the near plane, so no triangle has to be clipped.
"""

from typing import NamedTuple

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import projection, vectors
from manipkit.render.spatial.assets import Assets
from manipkit.render.spatial.frame import Options
from manipkit.render.spatial.projection import DEPTH, Axes
from manipkit.render.spatial.scratch import (
    CELL_CENTER_X,
    CELL_CENTER_Y,
    CELL_COUNT,
    CELL_SIDE,
    CELLS_A_SIDE,
    CORNERS,
    FACET_BITS,
    LAYER_OFFSETS,
    SAMPLE_X,
    SAMPLE_Y,
    TILE_SIDE,
)
from manipkit.runtime.jit import Record, float32, inline, subroutine, uint32
from manipkit.runtime.lanes import (
    ALL_LANES,
    LANE_COUNT,
    Lanes,
    bit_count,
    clamp,
    floats,
    floor,
    greatest,
    ints,
    load,
    maximum,
    minimum,
    select,
    set_bits,
    store,
    store_where,
    to_bits,
)

_HALF_TILE = TILE_SIDE / 2
_TOLERANCE_PX = 0.001  # Bounds are this much too large, so that rounding loses no sample that lies on them.
_BOTH_CORNER_PACKETS = 0b11
_MAX_CELLS_TRIED_BLINDLY = 2
_FIRST_CELL_OF_EACH_ROW = 0x1111


class _Job(NamedTuple):
    """One mesh in one tile."""

    origin: space.Vector  # The camera's position, in the geom frame.
    axes: Axes  # Their dot products with an offset from there give its tile coordinates.
    near: float
    surface: int
    culls_back_faces: bool
    has_normals: bool
    has_uv: bool
    first_layer: int
    packets: int


@subroutine
def trace(
    tile: Record,
    camera: Record,
    options: Options,
    view: Record,
    slot: int,
    first_layer: int,
    packets: int,
    farthest: float,
    assets: Assets,
) -> None:
    """Do for a mesh what `primitives.trace` does for a primitive, and also set the samples' normals and uvs.

    Nothing that lies beyond the depth `farthest` is drawn.
    """
    mesh = assets.meshes[view.mesh_id]
    job = _Job(
        origin=space.vector(view.origin),
        axes=_tile_axes(tile, camera, view),
        near=camera.near,
        surface=slot << FACET_BITS,
        # Where the near plane cuts a mesh open, the camera sees its back faces.
        culls_back_faces=mesh.is_closed and view.min_depth >= camera.near,
        has_normals=options.color,
        has_uv=options.color and mesh.has_uv,
        first_layer=first_layer,
        packets=packets,
    )
    level = _level_of_detail(mesh, options.mesh_tolerance_px * view.min_depth * min(camera.pixel_size))
    for first_group in range(mesh.first_group[level], mesh.end_group[level], LANE_COUNT):
        for group_lane in set_bits(_boxes_in_tile(job, assets.group_boxes[first_group // LANE_COUNT], farthest)):
            first_cluster = (
                mesh.first_cluster[level] + (first_group + group_lane - mesh.first_group[level]) * LANE_COUNT
            )
            clusters = _boxes_in_tile(job, assets.cluster_boxes[first_cluster // LANE_COUNT], farthest)
            drawn_count = 0
            for cluster_lane in set_bits(clusters):
                cluster = assets.clusters[first_cluster + cluster_lane]
                for triangle in set_bits(_set_up_triangles(tile, job, cluster, farthest)):
                    _draw_triangle(tile, job, cluster, triangle)
                    drawn_count += 1
            if drawn_count > LANE_COUNT:  # These may hide much of what follows.
                farthest = farthest_depth(tile, first_layer, packets)


@inline
def farthest_depth(tile: Record, first_layer: int, packets: int) -> float:
    """Give the greatest depth among some packets of a tile."""
    farthest = floats(0)
    for bit in set_bits(packets):
        farthest = maximum(farthest, load(tile.depth[uint32(first_layer * CELL_COUNT + bit)]))
    return greatest(farthest)


@inline
def _level_of_detail(mesh: Record, max_cube_side: float) -> int:
    level = 0
    while level + 1 < len(mesh.cube_side) and mesh.cube_side[level + 1] <= max_cube_side:
        level += 1
    return level


@inline
def _tile_axes(tile: Record, camera: Record, view: Record) -> Axes:
    right, up, forward = projection.axes_of(view)
    middle_right, middle_up, _ = projection.view_ray(tile, camera, float32(_HALF_TILE), float32(_HALF_TILE))
    x_axis = space.scale(space.subtract(right, space.scale(forward, middle_right)), float32(1) / camera.pixel_size[0])
    y_axis = space.scale(space.subtract(space.scale(forward, middle_up), up), float32(1) / camera.pixel_size[1])
    return Axes(x_axis, y_axis, forward)


@inline
def _to_tile(job: _Job, positions: np.ndarray) -> space.Vector:
    """Convert (3, 16) positions in the geom frame to tile coordinates."""
    return projection.to_view(job.axes, space.subtract(vectors.load_vector(positions), job.origin))


@inline
def _boxes_in_tile(job: _Job, boxes: Record, farthest: float) -> int:
    """Give a bit for each of 16 bounding boxes that may be seen in the tile."""
    x, y, depth = _to_tile(job, boxes.center)
    half_extents = vectors.load_vector(boxes.half_extents)
    x_radius = space.dot(half_extents, space.absolute(job.axes.right))
    y_radius = space.dot(half_extents, space.absolute(job.axes.up))
    depth_radius = space.dot(half_extents, space.absolute(job.axes.forward))
    limit = (_HALF_TILE + _TOLERANCE_PX) * (depth + depth_radius)
    return to_bits((maximum(abs(x) - x_radius, abs(y) - y_radius) <= limit) & (depth - depth_radius < farthest))


@inline
def _set_up_triangles(tile: Record, job: _Job, cluster: Record, farthest: float) -> int:
    """Describe a cluster's triangles in the tile's record, and give a bit for each that may cover a sample."""
    a = _to_tile(job, cluster.position[0])
    b = _to_tile(job, cluster.position[1])
    c = _to_tile(job, cluster.position[2])
    # Differences keep the sign right for a triangle that is far smaller than its distance from the tile's middle.
    volume = space.dot(a, space.cross(space.subtract(b, a), space.subtract(c, a)))
    triangles = to_bits(volume < 0) if job.culls_back_faces else to_bits(volume != 0)
    triangles &= to_bits(minimum(minimum(a[DEPTH], b[DEPTH]), c[DEPTH]) < farthest)
    if triangles:
        triangles &= _find_packets(tile, job, a, b, c)
    if not triangles:
        return 0

    sign = select(volume < 0, -1.0, 1.0)
    for corner, (start, end, opposite) in enumerate(((b, c, a), (c, a, b), (a, b, c))):
        # This is 2 (start x end). In this form the triangle across the edge gets its exact opposite, so no crack opens.
        per_x, per_y, constant = space.scale(space.cross(space.add(start, end), space.subtract(end, start)), sign)
        store(per_x, tile.edges[corner, 0])
        store(per_y, tile.edges[corner, 1])
        store(constant, tile.edges[corner, 2])
        store(abs(per_x) + abs(per_y), tile.edge_slopes[corner])
        store(opposite[DEPTH], tile.corner_depth[corner])
        triangles &= to_bits(constant + (_HALF_TILE + _TOLERANCE_PX) * (abs(per_x) + abs(per_y)) >= 0)
    return triangles


@inline
def _find_packets(tile: Record, job: _Job, a: space.Vector, b: space.Vector, c: space.Vector) -> int:
    """Note the packets that have a sample within each triangle's bounds. Give a bit for each triangle that has any."""
    is_cut = minimum(minimum(a[DEPTH], b[DEPTH]), c[DEPTH]) < job.near
    ax, ay, _ = space.scale(a, 1 / a[DEPTH])
    bx, by, _ = space.scale(b, 1 / b[DEPTH])
    cx, cy, _ = space.scale(c, 1 / c[DEPTH])
    left, right = _range_in_tile(ax, bx, cx, is_cut)
    top, bottom = _range_in_tile(ay, by, cy, is_cut)

    triangles = 0
    for index in range(_layer_count(job)):
        layer = job.first_layer + index
        per_pixel = 1 / CELL_SIDE if layer == CORNERS else 1.0
        first_column, last_column = _samples_between(left, right, LAYER_OFFSETS[layer, 0], per_pixel)
        first_row, last_row = _samples_between(top, bottom, LAYER_OFFSETS[layer, 1], per_pixel)
        columns = ((2 << (last_column >> 2)) - (1 << (first_column >> 2))) * _FIRST_CELL_OF_EACH_ROW
        rows = (16 << (last_row & -CELLS_A_SIDE)) - (1 << (first_row & -CELLS_A_SIDE))
        packets = ints(_BOTH_CORNER_PACKETS) if layer == CORNERS else columns & rows
        has_samples = (first_column <= last_column) & (first_row <= last_row)
        packets = select(has_samples, packets & (job.packets >> CELL_COUNT * index & ALL_LANES), 0)
        store(packets, tile.packets[layer])
        triangles |= to_bits(packets != 0)
    return triangles


@inline
def _layer_count(job: _Job) -> int:
    return 4 if job.first_layer > CORNERS else 1 + (job.packets > ALL_LANES)


@inline
def _range_in_tile(a: Lanes, b: Lanes, c: Lanes, is_cut: Lanes) -> tuple[Lanes, Lanes]:
    """Bound three coordinates, in pixels from the tile's corner. What the near plane cuts may lie anywhere."""
    low = select(is_cut, 0.0, minimum(minimum(a, b), c) + (_HALF_TILE - _TOLERANCE_PX))
    high = select(is_cut, TILE_SIDE, maximum(maximum(a, b), c) + (_HALF_TILE + _TOLERANCE_PX))
    return clamp(low, 0.0, TILE_SIDE + 1), clamp(high, -1.0, TILE_SIDE)


@inline
def _samples_between(low: Lanes, high: Lanes, offset: float, per_pixel: float) -> tuple[Lanes, Lanes]:
    """Give the first and the last sample of a lattice that lie within a range."""
    return ints(-floor((offset - low) * per_pixel)), ints(floor((high - offset) * per_pixel))


@inline
def _draw_triangle(tile: Record, job: _Job, cluster: Record, triangle: int) -> None:
    touched_cells = ALL_LANES
    if bit_count(tile.packets[job.first_layer, triangle]) > _MAX_CELLS_TRIED_BLINDLY or job.first_layer > CORNERS:
        margins = space.scale(space.vector(tile.edge_slopes[:, triangle]), float32(CELL_SIDE / 2 + _TOLERANCE_PX))
        at_centers = _weights(tile, triangle, load(CELL_CENTER_X), load(CELL_CENTER_Y))
        touched_cells = to_bits(_least_of(space.add(at_centers, margins), 0.0) >= 0)

    for layer in range(job.first_layer, job.first_layer + _layer_count(job)):
        for bit in set_bits(tile.packets[layer, triangle] & (ALL_LANES if layer == CORNERS else touched_cells)):
            packet = uint32(layer * CELL_COUNT + bit)
            weights = _weights(tile, triangle, load(SAMPLE_X[packet]), load(SAMPLE_Y[packet]))
            barycentric = space.scale(weights, 1 / (weights[0] + weights[1] + weights[2]))
            depth = space.dot(barycentric, space.vector(tile.corner_depth[:, triangle]))
            is_shown = _least_of(weights, depth - job.near) >= 0
            is_shown &= depth < load(tile.depth[packet])
            store_where(is_shown, depth, tile.depth[packet])
            store_where(is_shown, job.surface + cluster.facet[triangle], tile.surface[packet])
            if not (job.has_normals and to_bits(is_shown)):
                continue

            for axis in range(3):
                normal = space.dot(barycentric, space.vector(cluster.normal[:, axis, triangle]))
                store_where(is_shown, normal, tile.mesh_normal[axis, packet])
            if job.has_uv:
                for axis in range(2):
                    uv = space.dot(barycentric, space.vector(cluster.uv[:, axis, triangle]))
                    store_where(is_shown, uv, tile.mesh_uv[axis, packet])


@inline
def _weights(tile: Record, triangle: int, x: Lanes, y: Lanes) -> space.Vector:
    """Give a triangle's three weights at (x, y) pixels from the tile's corner."""
    ray = (x - _HALF_TILE, y - _HALF_TILE, 1.0)
    return (
        space.dot(ray, space.vector(tile.edges[0, :, triangle])),
        space.dot(ray, space.vector(tile.edges[1, :, triangle])),
        space.dot(ray, space.vector(tile.edges[2, :, triangle])),
    )


@inline
def _least_of(weights: space.Vector, other: Lanes) -> Lanes:
    """Give the least of four values. One comparison with it is faster than four."""
    return minimum(minimum(weights[0], weights[1]), minimum(weights[2], other))
