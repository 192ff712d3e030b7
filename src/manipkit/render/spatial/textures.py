"""Looks up the colours of textures and of the sky.

A texture is sampled in one mipmap level, which follows from a pixel's *resolution*: roughly how many pixels one repeat
of the texture spans there. An antialiased image blends the four nearest texels, and any other takes the nearest.
"""

from typing import NamedTuple

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import projection
from manipkit.render.spatial.assets import Assets
from manipkit.render.spatial.frame import Frame
from manipkit.render.spatial.records import MESH
from manipkit.render.spatial.vectors import bilinear
from manipkit.runtime.jit import Record, inline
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
    sqrt,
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


@inline
def texture_color(tile: Record, frame: Frame, assets: Assets, view: Record, cell: int) -> space.Vector:
    """Give the red, green and blue of a patch's texture in one cell, from 0 to 1, mapped as MuJoCo maps it.

    Without texture coordinates, a 2D texture is projected along the geom's z axis, and a cube from the geom's centre.
    """
    texture = assets.textures[view.texture]
    rays = projection.tile_rays(tile, frame.camera, projection.axes_of(view))
    ray = projection.ray_at(rays, load(tile.patch_x[cell]), load(tile.patch_y[cell]))
    depth = load(tile.patch_depth[cell])
    point = space.multiply(space.add(space.vector(view.origin), space.scale(ray, depth)), view.texture_scales)
    pixels_per_meter = 1 / (depth * frame.camera.pixel_size[1])
    longest_side = np.float32(2) * max(space.vector(view.half_extents))

    if texture.face_count > 1:
        place = _on_cube(point, longest_side * pixels_per_meter)
    elif view.type == MESH and assets.meshes[view.mesh_id].has_uv:
        u = load(tile.patch_uv[0, cell]) * view.texrepeat[0]
        v = load(tile.patch_uv[1, cell]) * view.texrepeat[1]
        place = _Place(u, v, floats(0), longest_side / view.texrepeat[0] * pixels_per_meter)
    else:
        place = _on_plane(view, point, ray, pixels_per_meter)
    return _sample(texture, assets.texels, place, frame.options.antialias)


@inline
def sky_color(tile: Record, camera: Record, assets: Assets, x: Lanes, y: Lanes) -> space.Vector:
    """Give the sky's colour at (x, y) pixels from a tile's corner, from the nearest texel of its finest level."""
    skybox = assets.textures[-1]
    east, north, up = projection.ray_at(projection.tile_rays(tile, camera, projection.axes_of(camera)), x, y)
    # A skybox has its top at +y, and the world has its top at +z.
    return _sample(skybox, assets.texels, _on_cube((east, up, -north), floats(skybox.side)), False)


@inline
def unpack_color(texel: Lanes) -> space.Vector:
    """Convert a packed colour to red, green and blue, from 0 to 1."""
    return _byte(texel, 0) * (1 / 255), _byte(texel, 1) * (1 / 255), _byte(texel, 2) * (1 / 255)


@inline
def _byte(texel: Lanes, index: int) -> Lanes:
    return floats(texel >> 8 * index & 255)


@inline
def _on_plane(view: Record, point: space.Vector, ray: space.Vector, pixels_per_meter: Lanes) -> _Place:
    x, y, _ = point
    half_repeat_u = np.float32(0.5) * view.texrepeat[0]
    half_repeat_v = np.float32(0.5) * view.texrepeat[1]
    repeats_per_meter = max(abs(half_repeat_u * view.texture_scales[0]), abs(half_repeat_v * view.texture_scales[1]))
    # A slanted surface is foreshortened in one direction only. The root is the geometric mean of both directions.
    foreshortening = sqrt(maximum(abs(ray[2]), _MIN_GRAZING_COSINE))
    resolution = pixels_per_meter * foreshortening / repeats_per_meter
    return _Place(x * half_repeat_u - 0.5, -y * half_repeat_v - 0.5, floats(0), resolution)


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
def _sample(texture: Record, all_texels: np.ndarray, place: _Place, is_filtered: bool) -> space.Vector:
    """Read a texture, which repeats with the period 1. Float32 holds the addresses exactly."""
    texels = all_texels[np.uint64(texture.first_texel) :]
    texels_a_pixel = _FILTERED_TEXELS_A_PIXEL if is_filtered else _NEAREST_TEXELS_A_PIXEL
    side = floor_to_power_of_two(clamp(texels_a_pixel * place.resolution, 1.0, texture.side))
    # The four texels that are blended begin half a texel up and to the left.
    shift = 0.5 / side if is_filtered else floats(0)
    u = place.u - shift
    v = place.v - shift
    x = _clamp_to_unit(u - floor(u)) * side
    y = _clamp_to_unit(v - floor(v)) * side
    column = floor(x)
    row = floor(y)
    first_row = (texture.face_count + place.face) * side
    texel = gather(texels, ints((first_row + row) * side + column))

    if texture.is_gray:
        gray = _byte(texel, 0)
        if is_filtered:
            gray = bilinear(gray, _byte(texel, 1), _byte(texel, 2), _byte(texel, 3), x - column, y - row)
        return gray * (1 / 255), gray * (1 / 255), gray * (1 / 255)
    if not is_filtered:
        return unpack_color(texel)

    next_column = select(column + 1 < side, column + 1, 0.0)
    next_row = select(row + 1 < side, row + 1, 0.0)
    a = unpack_color(texel)
    b = unpack_color(gather(texels, ints((first_row + row) * side + next_column)))
    c = unpack_color(gather(texels, ints((first_row + next_row) * side + column)))
    d = unpack_color(gather(texels, ints((first_row + next_row) * side + next_column)))
    red = bilinear(a[0], b[0], c[0], d[0], x - column, y - row)
    green = bilinear(a[1], b[1], c[1], d[1], x - column, y - row)
    blue = bilinear(a[2], b[2], c[2], d[2], x - column, y - row)
    return red, green, blue
