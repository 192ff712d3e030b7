"""Gives a tile's lanes their colours before lighting: from materials, textures and the sky.

A texture is sampled at the nearest texel of one mipmap level. The level follows from a lane's *resolution*: roughly how
many pixels one repeat of the texture spans there. Each lookup first writes an address into `tile.texel` for every lane,
whatever geom the lane shows, and then replaces the addresses with the colours that they hold.
"""

import math
from typing import Any

import numpy as np

from manipkit.geometry import space
from manipkit.render.simd import HALF, ONE, TWO, ZERO, float32, maximum, minimum, select
from manipkit.render.spatial import projection
from manipkit.render.spatial.projection import Axes
from manipkit.render.spatial.records import LANES, NOTHING, PLANE
from manipkit.runtime.jit import Record, inline, inline_fastmath, subroutine, use_wide_vectors

_WHITE_TEXEL = np.int32(-1)
_BYTE_TO_UNIT = float32(1 / 255)
_EXPONENT_BITS = np.int32(0x7F800000)
_ALMOST_ONE = float32(0.99999)
_MIN_GRAZING_COSINE = float32(0.05)

# Face f of a mipmap level begins face_count + f squares into the texture's block. That number is the face's page.
_FLAT_PAGE = float32(1)
_FIRST_CUBE_PAGE = float32(6)
_POSITIVE_X_FACE = float32(0)
_POSITIVE_Y_FACE = float32(2)
_POSITIVE_Z_FACE = float32(4)


@inline_fastmath
def set_material(tile: Record, slot: int, geom: Record) -> None:
    """Give a geom's albedo and material to the lanes that show it.

    The albedo is the geom's colour. If the geom has a texture, that is multiplied by the texels that `sample_texture`
    left in the tile.
    """
    red, green, blue = space.vector(geom.rgba)
    specular = geom.specular
    shininess = geom.shininess
    emission = geom.emission
    is_untextured = geom.texture == NOTHING
    for lane in range(use_wide_vectors(LANES)):
        shows_geom = tile.slot[lane] == slot
        texel_r, texel_g, texel_b = _unpack_texel(select(is_untextured, _WHITE_TEXEL, tile.texel[lane]))
        tile.albedo_r[lane] = select(shows_geom, red * texel_r, tile.albedo_r[lane])
        tile.albedo_g[lane] = select(shows_geom, green * texel_g, tile.albedo_g[lane])
        tile.albedo_b[lane] = select(shows_geom, blue * texel_b, tile.albedo_b[lane])
        tile.specular[lane] = select(shows_geom, specular, tile.specular[lane])
        tile.shininess[lane] = select(shows_geom, shininess, tile.shininess[lane])
        tile.emission[lane] = select(shows_geom, emission, tile.emission[lane])


@inline_fastmath
def _unpack_texel(texel: Any) -> space.Vector:
    """Convert a packed colour to red, green and blue, from 0 to 1."""
    red = np.int32(texel & 255)
    green = np.int32(texel >> 8 & 255)
    blue = np.int32(texel >> 16 & 255)
    return float32(red) * _BYTE_TO_UNIT, float32(green) * _BYTE_TO_UNIT, float32(blue) * _BYTE_TO_UNIT


@subroutine
def sample_texture(
    tile: Record, geom: Record, view: Record, uses_uv: bool, texture: Record, texels: np.ndarray, pixel_size: float
) -> None:
    """Fill `tile.texel` with the packed colours of a geom's texture, mapped as MuJoCo maps it.

    Without texture coordinates, a 2D texture is projected along the geom's z axis, and a cube from the geom's centre.

    Args:
        tile: The `TILE` record, whose lanes know their depths.
        geom: The `GEOM` record.
        view: The geom's `GEOM_VIEW` record.
        uses_uv: Whether to use the mesh's texture coordinates, which are in `tile.u` and `tile.v`.
        texture: The geom's `TEXTURE` record.
        texels: `Assets.texels`.
        pixel_size: A pixel's width on the image plane, which is 1 / focal length.
    """
    if uses_uv:
        _address_by_uv(tile, geom, view, texture.side, pixel_size)
    elif texture.face_count == 1:
        _address_by_planar_projection(tile, geom, view, texture.side, pixel_size)
    else:
        _address_by_cube_projection(tile, geom, view, texture.side, pixel_size)
    _fetch_texels(tile, texture, texels)


@inline
def _address_by_uv(tile: Record, geom: Record, view: Record, side: float, pixel_size: float) -> None:
    repeat_u = geom.texrepeat[0]
    repeat_v = geom.texrepeat[1]
    geom_pixels = _longest_side(view) / pixel_size  # At depth 1.
    for lane in range(use_wide_vectors(LANES)):
        u = tile.u[lane] * repeat_u
        v = tile.v[lane] * repeat_v
        resolution = geom_pixels / (tile.depth[lane] * repeat_u)
        tile.texel[lane] = _texel_address(u, v, _FLAT_PAGE, side, resolution)


@inline
def _address_by_planar_projection(tile: Record, geom: Record, view: Record, side: float, pixel_size: float) -> None:
    origin_x, origin_y, _ = space.vector(view.origin)
    axes = projection.axes_in_geom(view)
    scale_x, scale_y, _ = _texture_scales(geom, view)
    u_per_meter = HALF * geom.texrepeat[0] * scale_x
    v_per_meter = -HALF * geom.texrepeat[1] * scale_y
    repeat_pixels = ONE / (pixel_size * maximum(abs(u_per_meter), abs(v_per_meter)))  # At depth 1.
    for lane in range(use_wide_vectors(LANES)):
        ray_x, ray_y, ray_z = _lane_ray(tile, lane, axes)
        depth = tile.depth[lane]
        u = (origin_x + depth * ray_x) * u_per_meter - HALF
        v = (origin_y + depth * ray_y) * v_per_meter - HALF
        # A slanted surface is foreshortened in one direction only. The root is the geometric mean of both directions.
        foreshortening = math.sqrt(maximum(abs(ray_z), _MIN_GRAZING_COSINE))
        tile.texel[lane] = _texel_address(u, v, _FLAT_PAGE, side, repeat_pixels * foreshortening / depth)


@inline
def _address_by_cube_projection(tile: Record, geom: Record, view: Record, side: float, pixel_size: float) -> None:
    origin = space.vector(view.origin)
    axes = projection.axes_in_geom(view)
    scale_x, scale_y, scale_z = _texture_scales(geom, view)
    geom_pixels = _longest_side(view) / pixel_size  # At depth 1.
    for lane in range(use_wide_vectors(LANES)):
        x, y, z = space.add(origin, space.scale(_lane_ray(tile, lane, axes), tile.depth[lane]))
        resolution = geom_pixels / tile.depth[lane]
        tile.texel[lane] = _cube_texel_address(x * scale_x, y * scale_y, z * scale_z, side, resolution)


@inline_fastmath
def _lane_ray(tile: Record, lane: int, axes: Axes) -> space.Vector:
    """Compute a lane's ray with fused multiply-adds, which the loops that call this do not otherwise use."""
    return projection.lane_ray(tile, lane, axes)


@inline
def _longest_side(view: Record) -> float:
    half_x, half_y, half_z = space.vector(view.half_extents)
    return TWO * maximum(half_x, maximum(half_y, half_z))


@inline
def _texture_scales(geom: Record, view: Record) -> space.Vector:
    """Return the factors that map a geom's bounding box to [-1, 1], or 1 for an axis that is textured in metres."""
    half_x, half_y, half_z = space.vector(view.half_extents)
    is_plane = geom.type == PLANE
    is_endless_in_x = is_plane and geom.size[0] <= 0
    is_endless_in_y = is_plane and geom.size[1] <= 0
    return (
        ONE if geom.texuniform or is_endless_in_x else ONE / half_x,
        ONE if geom.texuniform or is_endless_in_y else ONE / half_y,
        ONE if geom.texuniform or is_plane else ONE / half_z,
    )


@subroutine
def draw_sky(tile: Record, world_axes: Axes, skybox: Record, texels: np.ndarray) -> None:
    """Set the colour of every lane to the sky's, from the skybox's finest level.

    Args:
        tile: The `TILE` record.
        world_axes: The camera's axes in the world frame, in float32.
        skybox: The sky's `TEXTURE` record.
        texels: `Assets.texels`.
    """
    side = skybox.side
    for lane in range(use_wide_vectors(LANES)):
        x, y, z = _lane_ray(tile, lane, world_axes)
        # A skybox has its top at +y, and the world has its top at +z.
        tile.texel[lane] = _cube_texel_address(x, z, -y, side, side)
    _fetch_texels(tile, skybox, texels)
    for lane in range(use_wide_vectors(LANES)):
        tile.color_r[lane], tile.color_g[lane], tile.color_b[lane] = _unpack_texel(tile.texel[lane])


@inline_fastmath
def _texel_address(u: Any, v: Any, page: Any, finest_side: Any, resolution: Any) -> Any:
    """Return the index of the texel at (u, v), which repeat with period 1, within a texture's block.

    The level's side is the power of two at or below twice the resolution. Float32 holds the index exactly.
    """
    wanted_side = float32(minimum(maximum(TWO * resolution, ONE), finest_side))
    # Clearing a float's mantissa rounds it down to a power of two.
    side = np.int32(wanted_side.view(np.int32) & _EXPONENT_BITS).view(np.float32)
    column = np.floor(_clamp_to_unit(u - np.floor(u)) * side)
    row = np.floor(_clamp_to_unit(v - np.floor(v)) * side)
    return np.int32((page * side + row) * side + column)


@inline_fastmath
def _clamp_to_unit(value: Any) -> Any:
    """Clamp to [0, 1). NaN, which a lane that shows another geom may hold, becomes 0, so that its address is valid."""
    return minimum(maximum(value, ZERO), _ALMOST_ONE)


@inline_fastmath
def _cube_texel_address(x: Any, y: Any, z: Any, finest_side: Any, resolution: Any) -> Any:
    """Return the index of the texel in the direction (x, y, z) from a cube's centre.

    The faces are +x, -x, +y, -y, +z and -z, and each is oriented as in OpenGL. The direction's largest component, its
    major axis, picks the face. The other two are divided by it to give (s, t), from -1 to 1 across that face.
    """
    x_is_major = (abs(x) >= abs(y)) & (abs(x) >= abs(z))
    y_is_major = (abs(y) >= abs(z)) & (not x_is_major)
    major = _select_by_axis(x_is_major, y_is_major, x, y, z)
    s = select(x_is_major, -z / major, x / select(y_is_major, abs(major), major))
    t = select(y_is_major, z / major, -y / abs(major))
    positive_face = _select_by_axis(x_is_major, y_is_major, _POSITIVE_X_FACE, _POSITIVE_Y_FACE, _POSITIVE_Z_FACE)
    face = positive_face + select(major < ZERO, ONE, ZERO)
    u = _clamp_to_unit(HALF * s + HALF)
    v = _clamp_to_unit(HALF * t + HALF)
    return _texel_address(u, v, _FIRST_CUBE_PAGE + face, finest_side, resolution)


@inline_fastmath
def _select_by_axis(x_is_major: bool, y_is_major: bool, for_x: Any, for_y: Any, for_z: Any) -> Any:
    for_y_or_z = select(y_is_major, for_y, for_z)
    return select(x_is_major, for_x, for_y_or_z)


@inline_fastmath
def _fetch_texels(tile: Record, texture: Record, texels: np.ndarray) -> None:
    """Replace each address in `tile.texel` with the packed colour that it holds."""
    block = texels[texture.first_texel :]
    for lane in range(use_wide_vectors(LANES)):
        tile.texel[lane] = block[np.uint32(tile.texel[lane])]
