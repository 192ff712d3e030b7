"""Finds what each sample of a tile shows.

The centres of the pixels are always traced. For antialiasing, so are the corners of the cells. A cell is *whole* if its
centres and corners all show one surface. Any other is an *edge cell*, and four more samples are traced in its pixels.
"""

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import meshes, primitives, projection
from manipkit.render.spatial.assets import Assets
from manipkit.render.spatial.frame import Frame
from manipkit.render.spatial.records import MESH, NOTHING
from manipkit.render.spatial.scratch import (
    CELL_CENTER_X,
    CELL_CENTER_Y,
    CELL_COUNT,
    CENTERS,
    CORNERS_OF_CELLS,
    FIRST_CORNER_PACKET,
    FIRST_SUBSAMPLE,
)
from manipkit.runtime.jit import Record, inline, subroutine, uint32
from manipkit.runtime.lanes import (
    ALL_LANES,
    LANE_COUNT,
    Lanes,
    load,
    make_permutation,
    minimum,
    set_bits,
    store,
    to_bits,
)

CORNER_PACKETS = 0b11 << FIRST_CORNER_PACKET
_top_left, _top_right, _bottom_left, _bottom_right = map(make_permutation, CORNERS_OF_CELLS.tolist())


@inline
def packets_of(cells: int, first_layer: int, antialias: bool) -> int:
    """Give a bit for each packet that some cells need, counted from the centres or from the first subsamples."""
    if first_layer == FIRST_SUBSAMPLE:
        return cells | cells << CELL_COUNT | cells << 2 * CELL_COUNT | cells << 3 * CELL_COUNT
    return cells | CORNER_PACKETS if antialias else cells


@subroutine
def trace_opaque(
    tile: Record, frame: Frame, assets: Assets, slots: np.ndarray, first_layer: int, cells: int, reached: np.ndarray
) -> None:
    """Find the nearest opaque geom at the samples of some cells.

    Args:
        tile: The `TILE` record.
        frame: The image.
        assets: The meshes.
        slots: The opaque geoms that may overlap the tile, from the front.
        first_layer: `CENTERS`, which takes in the corners if the image is antialiased, or `FIRST_SUBSAMPLE`.
        cells: A bit for each cell to trace.
        reached: For each of `slots`, the bits of the cells in which it was traced are set here.
    """
    all_packets = packets_of(cells, first_layer, frame.options.antialias)
    farthest = frame.camera.far
    for bit in set_bits(all_packets):
        packet = uint32(first_layer * CELL_COUNT + bit)
        store(farthest, tile.depth[packet])
        store(NOTHING, tile.surface[packet])

    is_farthest_known = True
    unreached_cells = cells
    for index in range(len(slots)):
        view = frame.geoms[slots[index]]
        if not is_farthest_known:
            farthest = meshes.farthest_depth(tile, first_layer, all_packets)
            is_farthest_known = True
        in_reach = cells & cells_in_reach(tile, frame.camera, view, farthest)
        if in_reach:
            packets = packets_of(in_reach, first_layer, frame.options.antialias)
            trace(tile, frame, slots[index], first_layer, packets, farthest, assets)
            reached[index] |= in_reach
            unreached_cells &= ~in_reach
            is_farthest_known = unreached_cells != 0  # While any cell is empty, the farthest depth stays as it is.


@inline
def trace(
    tile: Record, frame: Frame, slot: int, first_layer: int, packets: int, farthest: float, assets: Assets
) -> None:
    """Trace one geom of any type. `meshes.trace` describes the arguments."""
    view = frame.geoms[slot]
    if view.type == MESH:
        meshes.trace(tile, frame.camera, frame.options, view, slot, first_layer, packets, farthest, assets)
    else:
        primitives.trace(tile, frame.camera, view, slot, first_layer, packets)


@inline
def cells_in_reach(tile: Record, camera: Record, view: Record, farthest: float) -> int:
    """Give a bit for each cell in which a ray may meet a geom's bounding box before the depth `farthest`.

    Here the lanes are the cells. By the separating axis theorem, the line o + t d meets a box with the half extents h
    if |o x d|_x <= h_y |d_z| + h_z |d_y|, and likewise for y and z.
    """
    rays = projection.tile_rays(tile, camera, projection.axes_of(view))
    ray = projection.ray_at(rays, load(CELL_CENTER_X), load(CELL_CENTER_Y))
    ray_margin = space.vector(view.ray_margin)
    x, y, z = space.add(space.absolute(ray), ray_margin)
    half_x, half_y, half_z = space.vector(view.half_extents)
    moment = space.subtract(space.absolute(space.cross(space.vector(view.origin), ray)), view.moment_margin)
    limits = (half_y * z + half_z * y, half_z * x + half_x * z, half_x * y + half_y * x)
    room_x, room_y, room_z = space.subtract(limits, moment)

    closed = space.scale(space.add(space.multiply(ray, space.vector(view.inwards)), ray_margin), farthest)
    spare_x, spare_y, spare_z = space.subtract(closed, space.vector(view.gap))
    # One comparison with the least of them is faster than six.
    return to_bits(minimum(minimum(minimum(room_x, room_y), room_z), minimum(minimum(spare_x, spare_y), spare_z)) >= 0)


@inline
def find_edge_cells(tile: Record) -> int:
    """Give a bit for each cell that is not whole."""
    top_left, top_right, bottom_left, bottom_right = at_corners(tile.surface)
    whole = to_bits((top_left == top_right) & (top_left == bottom_left) & (top_left == bottom_right))
    for cell in set_bits(whole):
        surface = at_corner(tile.surface, CORNERS_OF_CELLS[0, cell])
        if to_bits(load(tile.surface[CENTERS * CELL_COUNT + cell]) != surface):
            whole ^= 1 << cell
    return ALL_LANES ^ whole


@inline
def at_corners(values: np.ndarray) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Give the values of a (packets, 16) array at the four `CORNERS_OF_CELLS`. Here the lanes are the cells."""
    first = load(values[FIRST_CORNER_PACKET])
    second = load(values[FIRST_CORNER_PACKET + 1])
    return (
        _top_left(first, second),
        _top_right(first, second),
        _bottom_left(first, second),
        _bottom_right(first, second),
    )


@inline
def at_corner(values: np.ndarray, corner: int) -> float:
    """Give the value of a (packets, 16) array at one of the 25 corners."""
    return values[FIRST_CORNER_PACKET + uint32(corner) // LANE_COUNT, uint32(corner) % LANE_COUNT]
