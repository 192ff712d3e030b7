"""Looks up the colours of textures and of the sky.

A texture is sampled in one mipmap level, which follows from a pixel's *resolution*: roughly how many pixels one repeat
of the texture spans there. An antialiased image blends the four nearest texels, and any other takes the nearest.
"""

from typing import NamedTuple

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import projection, vectors
from manipkit.render.spatial.assets import Assets
from manipkit.render.spatial.frame import Frame
from manipkit.render.spatial.projection import Rays
from manipkit.render.spatial.records import MESH
from manipkit.render.spatial.scratch import SAMPLE_X, SAMPLE_Y, TILE_SIDE
from manipkit.render.spatial.vectors import bilinear
from manipkit.runtime.jit import Record, inline, subroutine
from manipkit.runtime.lanes import (
    Lanes,
    clamp,
    floats,
    floor,
    floor_to_power_of_two,
    gather,
    ints,
    load,
    maximum,
    select,
    set_bits,
    sqrt,
    store,
)

_ALMOST_ONE = 0.99999
_MIN_GRAZING_COSINE = 0.05
# A level's side is the power of two at or below this many texels for each pixel.
_NEAREST_TEXELS_A_PIXEL = 2.0
_FILTERED_TEXELS_A_PIXEL = 1.4


class _Place(NamedTuple):
    """Where a pixel lies in a texture."""

    u: Lanes
    v: Lanes
    face: Lanes
    resolution: Lanes


@subroutine
def set_albedo(tile: Record, frame: Frame, assets: Assets, view: Record, cells: int) -> None:
    """Fill the tile's `albedo` in some cells with the colours of the patch's texture, mapped as MuJoCo maps it.

    Without texture coordinates, a 2D texture is projected along the geom's z axis, and a cube from the geom's centre.
    """
    texture = assets.textures[view.texture]
    is_filtered = frame.options.antialias
    rays = projection.tile_rays(tile, frame.camera, projection.axes_of(view))
    origin = space.vector(view.origin)
    scales = space.vector(view.texture_scales)
    repeat_u, repeat_v = view.texrepeat
    focal = 1 / frame.camera.pixel_size[1]
    longest_side = 2 * max(space.vector(view.half_extents))

    if texture.face_count > 1:
        for cell in set_bits(cells):
            ray, depth = _ray_and_depth(tile, rays, cell)
            point = space.multiply(space.add(origin, space.scale(ray, depth)), scales)
            _locate(tile, cell, texture, _on_cube(point, longest_side * focal / depth), is_filtered)
    elif view.type == MESH and assets.meshes[view.mesh_id].has_uv:
        for cell in set_bits(cells):
            u = load(tile.patch_uv[0, cell]) * repeat_u
            v = load(tile.patch_uv[1, cell]) * repeat_v
            resolution = longest_side * focal / repeat_u / load(tile.patch_depth[cell])
            _locate(tile, cell, texture, _Place(u, v, floats(0), resolution), is_filtered)
    else:
        u_per_meter = 0.5 * repeat_u * scales[0]
        v_per_meter = -0.5 * repeat_v * scales[1]
        repeat_pixels = focal / max(abs(u_per_meter), abs(v_per_meter))  # At depth 1.
        for cell in set_bits(cells):
            ray, depth = _ray_and_depth(tile, rays, cell)
            x, y, _ = space.add(origin, space.scale(ray, depth))
            # A slanted surface is foreshortened in one direction only. The root is the mean of both directions.
            resolution = repeat_pixels / depth * sqrt(maximum(abs(ray[2]), _MIN_GRAZING_COSINE))
            place = _Place(x * u_per_meter - 0.5, y * v_per_meter - 0.5, floats(0), resolution)
            _locate(tile, cell, texture, place, is_filtered)
    _fetch(tile, cells, texture, assets.texels, is_filtered)


@subroutine
def set_sky(tile: Record, camera: Record, assets: Assets, cells: int) -> None:
    """Fill the tile's `albedo` in some cells with the sky's colours, from the nearest texels of its finest level."""
    skybox = assets.textures[-1]
    rays = projection.tile_rays(tile, camera, projection.axes_of(camera))
    for cell in set_bits(cells):
        east, north, up = projection.ray_at(rays, load(SAMPLE_X[cell]), load(SAMPLE_Y[cell]))
        # A skybox has its top at +y, and the world has its top at +z.
        _locate(tile, cell, skybox, _on_cube((east, up, -north), floats(skybox.side)), False)
    _fetch(tile, cells, skybox, assets.texels, False)


@inline
def set_backdrop(tile: Record, backdrop: np.ndarray, cells: int) -> None:
    """Fill the tile's `albedo` in some cells with the backdrop's colours."""
    for cell in set_bits(cells):
        texel = load(backdrop[tile.top // TILE_SIDE, tile.left // TILE_SIDE, cell])
        vectors.store_packet(_unpack_color(texel), tile.albedo, cell)


@inline
def _ray_and_depth(tile: Record, rays: Rays, cell: int) -> tuple[space.Vector, Lanes]:
    return projection.ray_at(rays, load(tile.patch_x[cell]), load(tile.patch_y[cell])), load(tile.patch_depth[cell])


@inline
def _unpack_color(texel: Lanes) -> space.Vector:
    """Convert a packed colour to red, green and blue, from 0 to 1."""
    return _byte(texel, 0) * (1 / 255), _byte(texel, 1) * (1 / 255), _byte(texel, 2) * (1 / 255)


@inline
def _byte(texel: Lanes, index: int) -> Lanes:
    return floats(texel >> 8 * index & 255)


@inline
def _on_cube(direction: space.Vector, resolution: Lanes) -> _Place:
    """Find the place in a direction from a cube's centre.

    The faces are +x, -x, +y, -y, +z and -z, and each is oriented as in OpenGL. The direction's largest component, its
    major axis, picks the face. The other two are divided by it to give (s, t), from -1 to 1 across that face.
    """
    x, y, z = direction
    x_is_major = (abs(x) >= abs(y)) & (abs(x) >= abs(z))
    y_is_major = (abs(y) >= abs(z)) & ~x_is_major
    major = select(x_is_major, x, select(y_is_major, y, z))
    s = select(x_is_major, -z, x) / select(y_is_major, abs(major), major)
    t = select(y_is_major, z, -y) / select(y_is_major, major, abs(major))
    face = select(x_is_major, 0.0, select(y_is_major, 2.0, 4.0)) + select(major < 0, 1.0, 0.0)
    return _Place(_clamp_to_unit(0.5 * s + 0.5), _clamp_to_unit(0.5 * t + 0.5), face, resolution)


@inline
def _clamp_to_unit(value: Lanes) -> Lanes:
    """Clamp to [0, 1). NaN, which a lane that shows another geom may hold, becomes 0, so that its address is valid."""
    return clamp(value, 0.0, _ALMOST_ONE)


@inline
def _locate(tile: Record, cell: int, texture: Record, place: _Place, is_filtered: bool) -> None:
    """Note which texels a cell needs. A texture repeats with the period 1, and float32 holds its addresses exactly."""
    texels_a_pixel = _FILTERED_TEXELS_A_PIXEL if is_filtered else _NEAREST_TEXELS_A_PIXEL
    side = floor_to_power_of_two(clamp(texels_a_pixel * place.resolution, 1.0, texture.side))
    # The four texels that are blended begin half a texel up and to the left.
    shift = 0.5 if is_filtered else 0.0
    x = _clamp_to_unit(place.u - floor(place.u)) * side - shift
    y = _clamp_to_unit(place.v - floor(place.v)) * side - shift
    store(x - floor(x), tile.texel_fraction[0, cell])
    store(y - floor(y), tile.texel_fraction[1, cell])

    first_row = (texture.face_count + place.face) * side
    for corner in range(4 if is_filtered and not texture.is_gray else 1):
        column = _wrap(floor(x) + corner % 2, side)
        row = _wrap(floor(y) + corner // 2, side)
        store(ints((first_row + row) * side + column), tile.texel_address[corner, cell])


@inline
def _wrap(index: Lanes, side: Lanes) -> Lanes:
    return ints(index) & ints(side - 1)


@inline
def _fetch(tile: Record, cells: int, texture: Record, all_texels: np.ndarray, is_filtered: bool) -> None:
    """Turn the addresses that `_locate` noted into the tile's `albedo`. In a loop of their own, the reads overlap."""
    texels = all_texels[np.uint64(texture.first_texel) :]
    is_gray = texture.is_gray
    for cell in set_bits(cells):
        texel = gather(texels, load(tile.texel_address[0, cell]))
        x = load(tile.texel_fraction[0, cell])
        y = load(tile.texel_fraction[1, cell])
        if is_gray:
            gray = _byte(texel, 0)
            if is_filtered:
                gray = bilinear(gray, _byte(texel, 1), _byte(texel, 2), _byte(texel, 3), x, y)
            color = space.scale((gray, gray, gray), 1 / 255)
        else:
            color = _unpack_color(texel)
            if is_filtered:
                b = _unpack_color(gather(texels, load(tile.texel_address[1, cell])))
                c = _unpack_color(gather(texels, load(tile.texel_address[2, cell])))
                d = _unpack_color(gather(texels, load(tile.texel_address[3, cell])))
                red = bilinear(color[0], b[0], c[0], d[0], x, y)
                green = bilinear(color[1], b[1], c[1], d[1], x, y)
                color = (red, green, bilinear(color[2], b[2], c[2], d[2], x, y))
        vectors.store_packet(color, tile.albedo, cell)
