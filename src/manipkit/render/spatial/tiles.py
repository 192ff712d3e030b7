"""The kernel that draws pictures, a tile at a time."""

from typing import Any

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import lighting, meshes, surfaces, views
from manipkit.render.spatial.records import (
    FRAGMENT,
    HALF,
    LAMP,
    LANES,
    MESH,
    NOTHING,
    ONE,
    TILE,
    TILE_HEIGHT,
    TILE_WIDTH,
    VIEW,
    ZERO,
    single,
)
from manipkit.render.spatial.shapes import either
from manipkit.runtime import buffers
from manipkit.runtime.jit import Record, copy_bytes, inline, kernel, subroutine, vectorised, widest

Assets = tuple[np.ndarray, ...]
"""Meshes, vertices, faces and corners; textures and texels. The last texture is the sky."""

_COLUMN_OF = np.tile(np.arange(TILE_WIDTH, dtype=np.float32), TILE_HEIGHT)
_ROW_OF = np.repeat(np.arange(TILE_HEIGHT, dtype=np.float32), TILE_WIDTH)
_FULL = single(255)


def draw(assets: Assets, geoms: np.ndarray, lights: np.ndarray, *rest: np.ndarray) -> None:
    """Takes the arrays of `_draw` that have a row for each world. Each call has scratch space of its own."""
    count, depth, parts = geoms.shape[1], rest[-2], assets[0]
    scratch = (
        buffers.aligned((1,), TILE),
        buffers.aligned((3, TILE_HEIGHT, -(-depth.shape[2] // TILE_WIDTH) * TILE_WIDTH), np.dtype(np.int32)),
        np.empty(count, VIEW),
        np.empty(lights.shape[1], LAMP),
        np.empty((3, count), np.int32),
        np.empty((np.diff(parts["vertices"]).max(initial=0), 5)),
        np.empty(depth.shape[1:] if len(parts) else (0, 0), FRAGMENT),
    )
    _draw(assets, scratch, geoms, lights, *rest)


@kernel
def _draw(
    assets: Assets,
    scratch: tuple[np.ndarray, ...],
    all_geoms: np.ndarray,
    lights: np.ndarray,
    bodies: np.ndarray,
    cameras: np.ndarray,
    shadow_cameras: np.ndarray,
    shadow_maps: np.ndarray,
    rgb: np.ndarray,
    depth: np.ndarray,
    ids: np.ndarray,
) -> None:
    """`rgb` has three bytes a pixel in each row. It or `ids` is not drawn if it has no rows."""
    tiles, band, seen, lamps, lists, moved, fragments = scratch
    tile, (_, height, width) = tiles[0], depth.shape
    for world in range(len(cameras)):
        geoms, camera = all_geoms[world], cameras[world]
        in_sight = lists[0, : views.place_geoms(geoms, assets[0], bodies[world], camera, width, height, seen, lists[0])]
        views.place_lights(lights[world], bodies[world], camera, shadow_cameras[world], lamps)
        has_meshes = _rasterise(assets, geoms, seen, in_sight, camera, moved, fragments)
        sky_axes = _axes_in_world(camera)
        for top in range(0, height, TILE_HEIGHT):
            in_row = lists[1, : _select(in_sight, seen, False, top, TILE_HEIGHT, lists[1])]
            for left in range(0, width, TILE_WIDTH):
                in_tile = lists[2, : _select(in_row, seen, True, left, TILE_WIDTH, lists[2])]
                _start(tile, camera, left - width / 2, height / 2 - top)
                if has_meshes:
                    _load(tile, fragments, left, top)
                opaque = _trace_opaque(tile, geoms, seen, in_tile, single(camera.near))
                if rgb.shape[1]:
                    background = surfaces.count_lanes(tile, NOTHING)
                    if background:
                        surfaces.draw_sky(tile, sky_axes, assets[4][-1], assets[5])
                    if background < LANES:
                        for slot in in_tile[:opaque]:
                            _dress(tile, slot, geoms[slot], seen[slot], assets, camera)
                        lighting.light(tile, lights[world], lamps, shadow_maps[world])
                        lighting.blend(tile, NOTHING, ONE)
                for slot in in_tile[opaque:]:
                    surfaces.trace(tile, slot, geoms[slot].kind, seen[slot], single(camera.near))
                    if rgb.shape[1] and _dress(tile, slot, geoms[slot], seen[slot], assets, camera):
                        lighting.light(tile, lights[world], lamps, shadow_maps[world])
                        lighting.blend(tile, slot, geoms[slot].rgba[3])
                _store(tile, left, band)
            _flush(band, geoms, rgb[world, top:], depth[world, top:], ids[world, top:])


@subroutine
def _rasterise(
    assets: Assets,
    geoms: np.ndarray,
    seen: np.ndarray,
    slots: np.ndarray,
    camera: Record,
    moved: np.ndarray,
    fragments: np.ndarray,
) -> bool:
    any_drawn = False
    for slot in slots:
        if geoms[slot].kind == MESH:
            for fragment in fragments[: 0 if any_drawn else len(fragments)].reshape(-1):
                fragment.depth, fragment.slot = camera.far, NOTHING
            meshes.rasterise(
                slot, seen[slot], assets[0][geoms[slot].mesh], assets[1], assets[2], camera, moved, fragments
            )
            any_drawn = True
    return any_drawn


@inline
def _axes_in_world(camera: Record) -> tuple[space.Vector, space.Vector, space.Vector]:
    turn = space.quaternion(camera.pose[3:])
    right, up = space.rotate(turn, (1.0, 0.0, 0.0)), space.rotate(turn, (0.0, 1.0, 0.0))
    return _narrowed(right), _narrowed(up), _narrowed(space.cross(up, right))


@inline
def _narrowed(vector: space.Vector) -> Any:
    return single(vector[0]), single(vector[1]), single(vector[2])


@inline
def _select(slots: np.ndarray, seen: np.ndarray, by_column: bool, first: int, span: int, out: np.ndarray) -> int:
    count = 0
    for slot in slots:
        bounds = seen[slot].columns if by_column else seen[slot].rows
        out[count] = slot
        count += (bounds[0] < first + span) & (bounds[1] > first)
    return count


@vectorised
def _start(tile: Record, camera: Record, left: float, top: float) -> None:
    """Each lane's ray is (x, y, -1), through the centre of its pixel."""
    x, y, pixel, far = (
        single(left + 0.5),
        single(top - 0.5),
        single(1 / camera.focal),
        single(camera.far),
    )
    for lane in range(widest(LANES)):
        tile.x[lane], tile.y[lane] = (x + _COLUMN_OF[lane]) * pixel, (y - _ROW_OF[lane]) * pixel
        tile.depth[lane], tile.slot[lane] = far, NOTHING


@inline
def _load(tile: Record, fragments: np.ndarray, left: int, top: int) -> None:
    for row in range(min(TILE_HEIGHT, len(fragments) - top)):
        line = fragments[top + row, left : left + TILE_WIDTH]
        for column in range(len(line)):
            lane, fragment = row * TILE_WIDTH + column, line[column]
            tile.depth[lane], tile.slot[lane], tile.face[lane] = fragment.depth, fragment.slot, fragment.face


@inline
def _trace_opaque(tile: Record, geoms: np.ndarray, seen: np.ndarray, slots: np.ndarray, near: float) -> int:
    """Returns how many of `slots` are opaque."""
    for place in range(len(slots)):
        slot = slots[place]
        if geoms[slot].rgba[3] < 1:
            return place
        if not place or _reaches(tile, seen[slot].nearest):
            surfaces.trace(tile, slot, geoms[slot].kind, seen[slot], near)
    return len(slots)


@vectorised
def _reaches(tile: Record, depth: float) -> bool:
    count = np.int32(0)
    for lane in range(widest(LANES)):
        count = np.int32(count + (tile.depth[lane] > depth))
    return bool(count)


@inline
def _dress(tile: Record, slot: int, geom: Record, view: Record, assets: Assets, camera: Record) -> bool:
    """Gives the lanes that show this geom its normal and material. Returns whether there are any."""
    if not surfaces.count_lanes(tile, slot):
        return False
    parts, vertices, faces, corners, textures, texels = assets
    if geom.kind == MESH:
        meshes.interpolate(tile, slot, view, parts[geom.mesh], vertices, faces, corners)
    else:
        surfaces.orient(tile, slot, geom.kind, view)
    if geom.texture != NOTHING:
        is_mapped = geom.kind == MESH and parts[geom.mesh].mapped and textures[geom.texture].faces == 1
        surfaces.look_up(tile, geom, view, is_mapped, textures[geom.texture], texels, single(1 / camera.focal))
    surfaces.paint(tile, slot, geom)
    return True


@vectorised
def _store(tile: Record, left: int, band: np.ndarray) -> None:
    """`band` is a row of tiles: their depths, colours and slots, four bytes to each."""
    for lane in range(widest(LANES)):
        red, green, blue = space.add(
            space.scale((tile.out_r[lane], tile.out_g[lane], tile.out_b[lane]), _FULL), (HALF, HALF, HALF)
        )
        tile.texel[lane] = np.int32(red) | np.int32(green) << 8 | np.int32(blue) << 16
        tile.u[lane] = either(tile.slot[lane] == NOTHING, ZERO, tile.depth[lane])
    for row in range(TILE_HEIGHT):
        lane, column = row * TILE_WIDTH, np.uint32(left)
        copy_bytes(band[0, row, column:], tile.u[lane:], 4 * TILE_WIDTH)
        copy_bytes(band[1, row, column:], tile.texel[lane:], 4 * TILE_WIDTH)
        copy_bytes(band[2, row, column:], tile.slot[lane:], 4 * TILE_WIDTH)


@subroutine
def _flush(band: np.ndarray, geoms: np.ndarray, rgb: np.ndarray, depth: np.ndarray, ids: np.ndarray) -> None:
    """Whole rows at once, since memory takes a run of writes far faster than a tile's scattered ones."""
    height, width = depth.shape
    for row in range(min(TILE_HEIGHT, height)):
        copy_bytes(depth[row], band[0, row], 4 * width)
        if len(rgb):
            packed, line = band[1, row].view(np.uint8), rgb[row]
            for column in range(width):
                line[3 * column], line[3 * column + 1] = packed[4 * column], packed[4 * column + 1]
                line[3 * column + 2] = packed[4 * column + 2]
        if len(ids):
            slots, own = band[2, row], ids[row]
            for column in range(width):
                own[column] = 0 if slots[column] == NOTHING else geoms[np.uint32(slots[column])].id + 1
