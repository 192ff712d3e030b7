"""The kernel that draws images, one tile at a time.

For each image, it sorts the geoms that are in sight and rasterises the meshes. For each tile, it then

1. traces the opaque primitives that may overlap the tile, from the front;
2. shades what each lane shows, over the sky;
3. traces, shades and blends each translucent primitive, from the back.

A *band* is one row of tiles. Finished tiles collect in a band's buffer, which is then copied to the image.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from manipkit.geometry import space
from manipkit.render.simd import BYTE_MAX, HALF, ONE, ZERO, float32, select
from manipkit.render.spatial import lighting, materials, meshes, primitives, projection, views
from manipkit.render.spatial.assets import Assets
from manipkit.render.spatial.projection import Axes
from manipkit.render.spatial.records import (
    ALPHA,
    FRAGMENT,
    GEOM_VIEW,
    LANES,
    LIGHT_VIEW,
    MESH,
    NOTHING,
    TILE,
    TILE_HEIGHT,
    TILE_WIDTH,
    VERTEX_VIEW,
)
from manipkit.runtime import buffers
from manipkit.runtime.jit import Record, copy_bytes, inline, inline_fastmath, kernel, subroutine, use_wide_vectors

_LANE_COLUMNS = np.tile(np.arange(TILE_WIDTH, dtype=np.float32), TILE_HEIGHT)
_LANE_ROWS = np.repeat(np.arange(TILE_HEIGHT, dtype=np.float32), TILE_WIDTH)

# The layers of a band's buffer. Each has four bytes a pixel: a float32 depth, a packed colour and an int32 slot.
_BAND_LAYERS = 3
_DEPTH_LAYER, _COLOR_LAYER, _SLOT_LAYER = range(_BAND_LAYERS)
_BYTES_PER_PIXEL = 4


class _Scratch(NamedTuple):
    """The kernel's working memory, since a kernel cannot allocate."""

    tiles: np.ndarray  # (1,) TILE
    band: np.ndarray  # (layers, TILE_HEIGHT, the width rounded up to whole tiles)
    geom_views: np.ndarray  # (slots,) GEOM_VIEW
    light_views: np.ndarray  # (lights,) LIGHT_VIEW
    slot_lists: np.ndarray  # (3, slots): room for the slots that overlap the image, the band and the tile
    vertex_views: np.ndarray  # (vertices of the largest mesh,) VERTEX_VIEW
    z_buffer: np.ndarray  # (height, width) FRAGMENT, or empty if the model has no meshes


class _World(NamedTuple):
    """What every tile of one world's image is drawn from."""

    geoms: np.ndarray
    geom_views: np.ndarray
    lights: np.ndarray
    light_views: np.ndarray
    shadow_maps: np.ndarray
    camera: Record
    camera_axes: Axes  # In the world frame.


def draw_images(
    assets: Assets,
    geoms: np.ndarray,
    lights: np.ndarray,
    body_poses: np.ndarray,
    cameras: np.ndarray,
    shadow_cameras: np.ndarray,
    shadow_maps: np.ndarray,
    rgb: np.ndarray,
    depth: np.ndarray,
    ids: np.ndarray,
) -> None:
    """Draw one image of each world. Each call has scratch space of its own, so threads may call this at once.

    Args:
        assets: The model's meshes and textures.
        geoms: (worlds, slots) `GEOM` records.
        lights: (worlds, lights) `LIGHT` records, with those that have shadow maps first.
        body_poses: (worlds, bodies, 7) poses in the world frame.
        cameras: (worlds,) `CAMERA` records.
        shadow_cameras: (worlds, maps) `CAMERA` records. With no maps, no shadows are drawn.
        shadow_maps: (worlds, maps, side, side) depths in metres, from those cameras.
        rgb: The output (worlds, height, 3 width) colour bytes. With a height of 0, nothing is shaded.
        depth: The output (worlds, height, width) depths in metres, with 0 for the background.
        ids: The output (worlds, height, width) geom ids + 1, with 0 for the background. Its height may be 0.
    """
    _, height, width = depth.shape
    _, slot_count = geoms.shape
    _, light_count = lights.shape
    band_width = math.ceil(width / TILE_WIDTH) * TILE_WIDTH
    vertex_counts = assets.meshes["end_vertex"] - assets.meshes["first_vertex"]
    scratch = _Scratch(
        tiles=buffers.aligned_zeros((1,), TILE),
        band=buffers.aligned_zeros((_BAND_LAYERS, TILE_HEIGHT, band_width), np.dtype(np.int32)),
        geom_views=np.empty(slot_count, GEOM_VIEW),
        light_views=np.empty(light_count, LIGHT_VIEW),
        slot_lists=np.empty((3, slot_count), np.int32),
        vertex_views=np.empty(vertex_counts.max(initial=0), VERTEX_VIEW),
        z_buffer=np.empty((height, width) if len(assets.meshes) else (0, 0), FRAGMENT),
    )
    _draw_images(assets, scratch, geoms, lights, body_poses, cameras, shadow_cameras, shadow_maps, rgb, depth, ids)


@kernel
def _draw_images(
    assets: Assets,
    scratch: _Scratch,
    geoms: np.ndarray,
    lights: np.ndarray,
    body_poses: np.ndarray,
    cameras: np.ndarray,
    shadow_cameras: np.ndarray,
    shadow_maps: np.ndarray,
    rgb: np.ndarray,
    depth: np.ndarray,
    ids: np.ndarray,
) -> None:
    """Fill `rgb`, `depth` and `ids` by the steps in the module's docstring. `draw_images` describes the arguments."""
    _, height, width = depth.shape
    has_color = rgb.shape[1] > 0
    tile = scratch.tiles[0]
    geom_views = scratch.geom_views
    light_views = scratch.light_views
    image_slots = scratch.slot_lists[0]
    band_slots = scratch.slot_lists[1]
    tile_slots = scratch.slot_lists[2]

    for index in range(len(cameras)):
        camera = cameras[index]
        poses = body_poses[index]
        views.view_lights(lights[index], poses, camera, shadow_cameras[index], light_views)
        count = views.view_geoms(geoms[index], assets.meshes, poses, camera, width, height, geom_views, image_slots)
        in_image = image_slots[:count]
        has_meshes = _rasterize_meshes(assets, scratch, geoms[index], in_image, camera)
        camera_axes = _axes_in_world(camera)
        world = _World(geoms[index], geom_views, lights[index], light_views, shadow_maps[index], camera, camera_axes)

        for top in range(0, height, TILE_HEIGHT):
            count = _select_for_band(in_image, geom_views, top, band_slots)
            in_band = band_slots[:count]
            for left in range(0, width, TILE_WIDTH):
                _start_tile(tile, camera, left - width / 2, height / 2 - top)
                if has_meshes:
                    _load_z_buffer(tile, scratch.z_buffer, left, top)
                count = _select_for_tile(in_band, geom_views, left, tile_slots)
                _draw_tile(tile, tile_slots[:count], world, assets, has_color)
                _store_tile(tile, left, scratch.band)
            _write_band(scratch.band, world.geoms, rgb[index, top:], depth[index, top:], ids[index, top:])


@inline
def _draw_tile(tile: Record, slots: np.ndarray, world: _World, assets: Assets, has_color: bool) -> None:
    """Trace and shade the geoms that may overlap a tile. `slots` lists them in the order of `views.view_geoms`."""
    near = float32(world.camera.near)
    opaque_count = _trace_opaque(tile, world.geoms, world.geom_views, slots, near)
    if has_color:
        background_lanes = _count_lanes(tile, NOTHING)
        if background_lanes > 0:
            materials.draw_sky(tile, world.camera_axes, assets.textures[-1], assets.texels)
        if background_lanes < LANES:
            for slot in slots[:opaque_count]:
                _set_surface(tile, slot, world.geoms[slot], world.geom_views[slot], assets, world.camera)
            lighting.light_tile(tile, world.lights, world.light_views, world.shadow_maps)
            lighting.blend(tile, NOTHING, ONE)

    for slot in slots[opaque_count:]:
        geom = world.geoms[slot]
        view = world.geom_views[slot]
        primitives.trace(tile, slot, geom.type, view, near)
        if not has_color:
            continue
        is_seen = _set_surface(tile, slot, geom, view, assets, world.camera)
        if is_seen:
            lighting.light_tile(tile, world.lights, world.light_views, world.shadow_maps)
            lighting.blend(tile, slot, geom.rgba[ALPHA])


@inline
def _axes_in_world(camera: Record) -> Axes:
    right, up, forward = projection.axes_from_quat(space.quaternion(camera.pose[3:]))
    return Axes(_to_float32(right), _to_float32(up), _to_float32(forward))


@inline
def _to_float32(vector: space.Vector) -> Any:
    x, y, z = vector
    return float32(x), float32(y), float32(z)


@subroutine
def _rasterize_meshes(assets: Assets, scratch: _Scratch, geoms: np.ndarray, slots: np.ndarray, camera: Record) -> bool:
    """Draw the meshes among `slots` into the z-buffer. Return False, and leave it stale, if there are none."""
    z_buffer = scratch.z_buffer
    has_meshes = False
    for slot in slots:
        if geoms[slot].type != MESH:
            continue
        if not has_meshes:
            for fragment in z_buffer.reshape(-1):
                fragment.depth = camera.far
                fragment.slot = NOTHING
            has_meshes = True
        view = scratch.geom_views[slot]
        mesh = assets.meshes[geoms[slot].mesh_id]
        meshes.rasterize(slot, view, mesh, assets.vertices, assets.faces, camera, scratch.vertex_views, z_buffer)
    return has_meshes


@inline
def _select_for_band(slots: np.ndarray, geom_views: np.ndarray, top: int, out: np.ndarray) -> int:
    """Copy to `out` the slots of the geoms that may overlap the band that begins at `top`. Return their number."""
    count = 0
    for slot in slots:
        view = geom_views[slot]
        overlaps = (view.top < top + TILE_HEIGHT) & (view.bottom_end > top)
        # Every slot is written, and the next one overwrites it unless it overlaps. So the loop has no branch.
        out[count] = slot
        count += overlaps
    return count


@inline
def _select_for_tile(slots: np.ndarray, geom_views: np.ndarray, left: int, out: np.ndarray) -> int:
    """Copy to `out` the slots of the geoms that may overlap the tile that begins at `left`. Return their number."""
    count = 0
    for slot in slots:
        view = geom_views[slot]
        overlaps = (view.left < left + TILE_WIDTH) & (view.right_end > left)
        out[count] = slot
        count += overlaps
    return count


@inline_fastmath
def _start_tile(tile: Record, camera: Record, corner_x: float, corner_y: float) -> None:
    """Aim each lane's ray through the centre of its pixel, and mark the lane as showing nothing.

    The tile's top left corner lies `corner_x` pixels to the right of the image's centre, and `corner_y` above it.
    """
    first_x = float32(corner_x + 0.5)
    first_y = float32(corner_y - 0.5)
    pixel_size = float32(1 / camera.focal)
    far = float32(camera.far)
    for lane in range(use_wide_vectors(LANES)):
        tile.ray_x[lane] = (first_x + _LANE_COLUMNS[lane]) * pixel_size
        tile.ray_y[lane] = (first_y - _LANE_ROWS[lane]) * pixel_size
        tile.depth[lane] = far
        tile.slot[lane] = NOTHING


@inline
def _load_z_buffer(tile: Record, z_buffer: np.ndarray, left: int, top: int) -> None:
    for row in range(min(TILE_HEIGHT, len(z_buffer) - top)):
        fragments = z_buffer[top + row, left : left + TILE_WIDTH]
        for column in range(len(fragments)):
            lane = row * TILE_WIDTH + column
            fragment = fragments[column]
            tile.depth[lane] = fragment.depth
            tile.slot[lane] = fragment.slot
            tile.face[lane] = fragment.face


@inline
def _trace_opaque(tile: Record, geoms: np.ndarray, geom_views: np.ndarray, slots: np.ndarray, near: float) -> int:
    """Trace the opaque geoms, which come first in `slots`, skipping those that are hidden. Return their number."""
    for index in range(len(slots)):
        slot = slots[index]
        if geoms[slot].rgba[ALPHA] < 1:
            return index
        if index == 0 or _any_lane_deeper(tile, geom_views[slot].min_depth):
            primitives.trace(tile, slot, geoms[slot].type, geom_views[slot], near)
    return len(slots)


@inline_fastmath
def _any_lane_deeper(tile: Record, depth: float) -> bool:
    # Counting in 32 bits compiles to vector instructions, which an early return would prevent.
    count = np.int32(0)
    for lane in range(use_wide_vectors(LANES)):
        count = np.int32(count + (tile.depth[lane] > depth))
    return bool(count)


@inline_fastmath
def _count_lanes(tile: Record, slot: int) -> Any:
    count = np.int32(0)
    for lane in range(use_wide_vectors(LANES)):
        count = np.int32(count + (tile.slot[lane] == slot))
    return count


@inline
def _set_surface(tile: Record, slot: int, geom: Record, view: Record, assets: Assets, camera: Record) -> bool:
    """Give a geom's normal, albedo and material to the lanes that show it. Return whether there are any."""
    if _count_lanes(tile, slot) == 0:
        return False
    if geom.type == MESH:
        mesh = assets.meshes[geom.mesh_id]
        meshes.interpolate(tile, slot, view, mesh, assets.vertices, assets.faces, assets.corners)
    else:
        primitives.set_normals(tile, slot, geom.type, view)
    if geom.texture != NOTHING:
        texture = assets.textures[geom.texture]
        uses_uv = geom.type == MESH and assets.meshes[geom.mesh_id].has_uv and texture.face_count == 1
        materials.sample_texture(tile, geom, view, uses_uv, texture, assets.texels, float32(1 / camera.focal))
    materials.set_material(tile, slot, geom)
    return True


@inline_fastmath
def _store_tile(tile: Record, left: int, band: np.ndarray) -> None:
    """Copy a finished tile's depths, colours and slots into the band's buffer, from the column `left`."""
    # The tile has no more use for `texel` and `u`, so they hold the packed colours and the output depths.
    for lane in range(use_wide_vectors(LANES)):
        red = np.int32(tile.color_r[lane] * BYTE_MAX + HALF)
        green = np.int32(tile.color_g[lane] * BYTE_MAX + HALF)
        blue = np.int32(tile.color_b[lane] * BYTE_MAX + HALF)
        tile.texel[lane] = red | green << 8 | blue << 16
        tile.u[lane] = select(tile.slot[lane] == NOTHING, ZERO, tile.depth[lane])

    column = np.uint32(left)  # An unsigned index spares numba's test for a negative one.
    row_bytes = _BYTES_PER_PIXEL * TILE_WIDTH
    for row in range(TILE_HEIGHT):
        lane = row * TILE_WIDTH
        copy_bytes(band[_DEPTH_LAYER, row, column:], tile.u[lane:], row_bytes)
        copy_bytes(band[_COLOR_LAYER, row, column:], tile.texel[lane:], row_bytes)
        copy_bytes(band[_SLOT_LAYER, row, column:], tile.slot[lane:], row_bytes)


@subroutine
def _write_band(band: np.ndarray, geoms: np.ndarray, rgb: np.ndarray, depth: np.ndarray, ids: np.ndarray) -> None:
    """Copy the band's buffer into the first rows of `rgb`, `depth` and `ids`, turning slots into geom ids + 1.

    Whole rows are written at once, since memory takes a run of writes far faster than a tile's scattered ones.
    """
    rows_left, width = depth.shape
    for row in range(min(TILE_HEIGHT, rows_left)):
        copy_bytes(depth[row], band[_DEPTH_LAYER, row], _BYTES_PER_PIXEL * width)
        if len(rgb):
            packed = band[_COLOR_LAYER, row].view(np.uint8)
            rgb_row = rgb[row]
            for column in range(width):
                rgb_row[3 * column] = packed[_BYTES_PER_PIXEL * column]
                rgb_row[3 * column + 1] = packed[_BYTES_PER_PIXEL * column + 1]
                rgb_row[3 * column + 2] = packed[_BYTES_PER_PIXEL * column + 2]
        if len(ids):
            slots = band[_SLOT_LAYER, row]
            ids_row = ids[row]
            for column in range(width):
                ids_row[column] = 0 if slots[column] == NOTHING else geoms[np.uint32(slots[column])].id + 1
