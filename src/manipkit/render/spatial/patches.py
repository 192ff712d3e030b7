"""Shades one patch of a tile: it picks a point of the geom in each pixel, lights those points, and paints them.

Light costs the most, and mostly varies slowly. So in a large antialiased image it is first computed at the corners of
the cells. A whole cell is *smooth* if its corners get much the same light, and its pixels then blend the corners'.
"""

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import lighting, occlusion, projection, textures, vectors, visibility
from manipkit.render.spatial.assets import Assets
from manipkit.render.spatial.frame import Frame
from manipkit.render.spatial.records import ALPHA, MESH, NOTHING
from manipkit.render.spatial.scratch import (
    CELL_COUNT,
    CELL_SIDE,
    FACET_BITS,
    FIRST_SUBSAMPLE,
    LAYER_COUNT,
    MAX_KEPT_PATCHES,
    SAMPLE_X,
    SAMPLE_Y,
    TILE_SIDE,
)
from manipkit.render.spatial.shapes import FAR
from manipkit.render.spatial.visibility import CORNER_PACKETS
from manipkit.runtime.jit import Record, float32, inline, subroutine
from manipkit.runtime.lanes import (
    Lanes,
    bit_count,
    clamp,
    floats,
    greatest,
    least,
    load,
    maximum,
    minimum,
    select,
    set_bits,
    store,
    store_where,
    to_bits,
)

_SUBSAMPLE_SHARE = 1 / (LAYER_COUNT - FIRST_SUBSAMPLE)
_MIN_WHOLE_CELLS = 3  # With fewer, lighting the corners saves nothing.
_MAX_SMOOTH_PIXEL_SIZE = 1 / 250  # With larger pixels, a thin shadow could pass between a cell's corners.
_MAX_SMOOTH_LIGHT_CHANGE = 0.05
_MAX_SMOOTH_NORMAL_CHANGE = 0.2

_GREEN = 1
_HIGHLIGHT = 3  # Where the highlight begins in the tile's `light`.
_X_IN_CELL = SAMPLE_X[0] / float32(CELL_SIDE)
_Y_IN_CELL = SAMPLE_Y[0] / float32(CELL_SIDE)


@subroutine
def shade(
    tile: Record,
    frame: Frame,
    assets: Assets,
    slot: int,
    reached_cells: int,
    edge_cells: int,
    occluder_list: np.ndarray,
    history: Record,
) -> None:
    """Add a geom's colour to the pixels that show it, if any do.

    Args:
        tile: The `TILE` record, whose samples have been traced.
        frame: The image.
        assets: The meshes and textures.
        slot: The geom's slot.
        reached_cells: A bit for each cell in which the geom was traced.
        edge_cells: A bit for each cell that has subsamples.
        occluder_list: Scratch space, with an integer for each slot.
        history: The tile's `TILE_HISTORY` record, to which the patch is added.
    """
    view = frame.geoms[slot]
    cells, min_depth, max_depth = _pick_points(tile, view, slot, reached_cells, edge_cells)
    if not cells:
        return

    occluder_count = 0
    if frame.options.soft_shadows or len(frame.shadow_maps):
        center, radius = _sphere_around(tile, frame.camera, min_depth, max_depth)
        if frame.options.soft_shadows:
            receiver = occlusion.receiver_on(view, slot, center, radius)
            softness = frame.lights[0].softness
            occluder_count = occlusion.find_occluders(frame.occluders, softness, receiver, occluder_list)
        if history.patch_count < MAX_KEPT_PATCHES:
            space.store((*center, radius), history.spheres[history.patch_count])
        history.patch_count += 1
    occluders = occluder_list[:occluder_count]

    smooth_cells = 0
    whole_cells = cells & ~edge_cells
    if _may_blend_light(frame, occluder_count) and bit_count(whole_cells) >= _MIN_WHOLE_CELLS:
        for packet in set_bits(CORNER_PACKETS):
            _take_samples(tile, view, packet)
        lighting.light_packets(tile, frame, view, occluders, CORNER_PACKETS)
        smooth_cells = whole_cells & _evenly_lit_cells(tile)
        _blend_corners(tile, smooth_cells)
    if cells != smooth_cells:
        lighting.light_packets(tile, frame, view, occluders, cells & ~smooth_cells)

    if view.shows_backdrop:
        textures.set_backdrop(tile, frame.backdrop, cells)
    elif view.texture != NOTHING:
        textures.set_albedo(tile, frame, assets, view, cells)
    _paint(tile, cells, bool(view.shows_backdrop) or view.texture != NOTHING, min(view.rgba[ALPHA], float32(1)))


@subroutine
def shade_background(tile: Record, frame: Frame, assets: Assets, edge_cells: int) -> None:
    """Start every pixel's colour as the sky's or the backdrop's, times the share of the pixel that shows no geom."""
    cells = 0
    for cell in range(CELL_COUNT):
        vectors.store_packet((0.0, 0.0, 0.0), tile.color, cell)
        cells |= (to_bits(_coverage(tile, NOTHING, cell, edge_cells) > 0) != 0) << cell
    if not cells:
        return
    if len(frame.backdrop):
        textures.set_backdrop(tile, frame.backdrop, cells)
    else:
        textures.set_sky(tile, frame.camera, assets, cells)
    for cell in set_bits(cells):
        color = space.scale(vectors.load_packet(tile.albedo, cell), _coverage(tile, NOTHING, cell, edge_cells))
        vectors.store_packet(color, tile.color, cell)


@inline
def _shows(tile: Record, packet: int, slot: int) -> Lanes:
    return load(tile.surface[packet]) >> FACET_BITS == slot


@inline
def _coverage(tile: Record, slot: int, cell: int, edge_cells: int) -> Lanes:
    if not edge_cells >> cell & 1:
        return select(_shows(tile, cell, slot), 1.0, 0.0)
    coverage = floats(0)
    for layer in range(FIRST_SUBSAMPLE, LAYER_COUNT):
        coverage += select(_shows(tile, layer * CELL_COUNT + cell, slot), _SUBSAMPLE_SHARE, 0.0)
    return coverage


@inline
def _pick_points(
    tile: Record, view: Record, slot: int, reached_cells: int, edge_cells: int
) -> tuple[int, float, float]:
    """Fill in the patch. Give a bit for each of its cells, and its least and greatest depth."""
    cells = 0
    min_depth = floats(FAR)
    max_depth = floats(0)
    for cell in set_bits(reached_cells):
        coverage = _coverage(tile, slot, cell, edge_cells)
        if not to_bits(coverage > 0):
            continue
        cells |= 1 << cell
        store(coverage, tile.coverage[cell])
        _take_samples(tile, view, cell)
        if edge_cells >> cell & 1:
            _take_subsamples(tile, view, slot, cell)
        depth = load(tile.patch_depth[cell])
        min_depth = minimum(min_depth, select(coverage > 0, depth, FAR))
        max_depth = maximum(max_depth, select(coverage > 0, depth, 0.0))
    return cells, least(min_depth), greatest(max_depth)


@inline
def _take_samples(tile: Record, view: Record, packet: int) -> None:
    """Make a packet of centres or corners the patch's points."""
    store(load(SAMPLE_X[packet]), tile.patch_x[packet])
    store(load(SAMPLE_Y[packet]), tile.patch_y[packet])
    store(load(tile.depth[packet]), tile.patch_depth[packet])
    if view.type == MESH:
        vectors.store_packet(vectors.load_packet(tile.mesh_normal, packet), tile.patch_normal, packet)
        for axis in range(2):
            store(load(tile.mesh_uv[axis, packet]), tile.patch_uv[axis, packet])


@inline
def _take_subsamples(tile: Record, view: Record, slot: int, cell: int) -> None:
    """Use a subsample where a pixel's centre shows another geom. A mesh's normals are summed, to smooth its creases."""
    needs_point = ~_shows(tile, cell, slot)
    normal = vectors.spread((0.0, 0.0, 0.0))
    for layer in range(FIRST_SUBSAMPLE, LAYER_COUNT):
        packet = layer * CELL_COUNT + cell
        shows_geom = _shows(tile, packet, slot)
        takes_point = needs_point & shows_geom
        store_where(takes_point, load(SAMPLE_X[packet]), tile.patch_x[cell])
        store_where(takes_point, load(SAMPLE_Y[packet]), tile.patch_y[cell])
        store_where(takes_point, load(tile.depth[packet]), tile.patch_depth[cell])
        if view.type == MESH:
            sample_normal = vectors.load_packet(tile.mesh_normal, packet)
            normal = vectors.select_vector(shows_geom, space.add(normal, sample_normal), normal)
            for axis in range(2):
                store_where(takes_point, load(tile.mesh_uv[axis, packet]), tile.patch_uv[axis, cell])
    vectors.store_packet(normal, tile.patch_normal, cell)


@inline
def _sphere_around(tile: Record, camera: Record, min_depth: float, max_depth: float) -> tuple[space.Vector, float]:
    """Bound the part of a tile's rays between two depths, in view coordinates."""
    half = float32(0.5)
    half_tile = float32(TILE_SIDE / 2)
    ray = projection.view_ray(tile, camera, half_tile, half_tile)
    half_depth = half * (max_depth - min_depth)
    sideways = half_tile * max_depth
    half_width = abs(ray[0]) * half_depth + sideways * camera.pixel_size[0]
    half_height = abs(ray[1]) * half_depth + sideways * camera.pixel_size[1]
    return space.scale(ray, half * (min_depth + max_depth)), space.norm((half_width, half_height, half_depth))


@inline
def _may_blend_light(frame: Frame, occluder_count: int) -> bool:
    has_small_pixels = frame.camera.pixel_size[1] < _MAX_SMOOTH_PIXEL_SIZE
    return frame.options.antialias and len(frame.shadow_maps) == 0 and (has_small_pixels or occluder_count == 0)


@inline
def _evenly_lit_cells(tile: Record) -> int:
    """Give a bit for each cell whose corners have much the same light and normal. Here the lanes are the cells."""
    normal_change = maximum(_change(tile.patch_normal[0]), _change(tile.patch_normal[1]))
    light_change = _change(tile.light[_GREEN]) + _change(tile.light[_HIGHLIGHT + _GREEN])
    return to_bits((light_change < _MAX_SMOOTH_LIGHT_CHANGE) & (normal_change < _MAX_SMOOTH_NORMAL_CHANGE))


@inline
def _change(values: np.ndarray) -> Lanes:
    top_left, top_right, bottom_left, bottom_right = visibility.at_corners(values)
    return abs(top_left - bottom_right) + abs(top_right - bottom_left)


@inline
def _blend_corners(tile: Record, cells: int) -> None:
    """Fill the tile's `light` in some cells from that at their corners."""
    for channel in range(len(tile.light)):
        top_left, top_right, bottom_left, bottom_right = visibility.at_corners(tile.light[channel])
        store(top_left, tile.light_terms[0])
        store(top_right - top_left, tile.light_terms[1])
        store(bottom_left - top_left, tile.light_terms[2])
        store(bottom_right - bottom_left - top_right + top_left, tile.light_terms[3])
        x = load(_X_IN_CELL)
        y = load(_Y_IN_CELL)
        for cell in set_bits(cells):
            constant, per_x, per_y, per_xy = tile.light_terms[:, cell]
            store(constant + x * per_x + y * (per_y + x * per_xy), tile.light[channel, cell])


@inline
def _paint(tile: Record, cells: int, has_albedo: bool, opacity: float) -> None:
    """Add the lit surface to the tile's colours. A translucent one also dims what lies behind it."""
    for cell in set_bits(cells):
        weight = load(tile.coverage[cell]) * opacity
        kept = 1 - weight if opacity < 1 else floats(1)
        for channel in range(3):
            color = load(tile.light[channel, cell])
            if has_albedo:
                color *= load(tile.albedo[channel, cell])
            color = clamp(color + load(tile.light[_HIGHLIGHT + channel, cell]), 0.0, 1.0)
            store(kept * load(tile.color[channel, cell]) + weight * color, tile.color[channel, cell])
