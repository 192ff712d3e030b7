"""Lights a tile by the Blinn-Phong model, with MuJoCo's lights and materials.

All vectors are in the camera frame. Take the unit normal n, the unit direction l to a light, and the unit vector h
halfway between l and the direction to the camera. Summing over the lights,

    diffuse   = emission + sum(light.ambient) + sum(strength light.diffuse max(n . l, 0))
    highlight = sum(strength light.specular specular max(n . h, 0)^(128 shininess)), where n . l > 0
    colour    = albedo diffuse + highlight

A light's strength is the product of its visibility from the surface, its spotlight cone and its attenuation.
"""

import math
from typing import Any

import numpy as np

from manipkit.geometry import space
from manipkit.render.simd import ONE, ZERO, float32, maximum, minimum, select
from manipkit.render.spatial.records import DIRECTIONAL, LANES, NOTHING, SPOT
from manipkit.runtime.jit import Record, inline, inline_fastmath, subroutine, use_wide_vectors

_TINY = float32(1e-20)
_MAX_SPECULAR_EXPONENT = float32(128)
_NORMAL_OFFSET_TEXELS = 2.5  # A point is moved this far along its normal, so that no surface shadows itself.
_COLUMN, _ROW, _DEPTH = range(3)  # The rows of a light's `shadow_matrix`.


@subroutine
def light_tile(tile: Record, lights: np.ndarray, light_views: np.ndarray, shadow_maps: np.ndarray) -> None:
    """Sum the light that reaches each lane, into the tile's `diffuse_*` and `highlight_*`.

    Args:
        tile: The `TILE` record, whose lanes know their depths, normals and materials.
        lights: (lights,) `LIGHT` records of one world.
        light_views: (lights,) `LIGHT_VIEW` records.
        shadow_maps: (maps, side, side) depths in metres, as the first lights see them.
    """
    ambient = (ZERO, ZERO, ZERO)
    for index in range(len(lights)):
        ambient = space.add(ambient, space.vector(lights[index].ambient))
    for lane in range(use_wide_vectors(LANES)):
        _face_camera(tile, lane)
        _reset_light(tile, lane, ambient)

    map_count = len(shadow_maps)
    for index in range(len(lights)):
        if index < map_count:
            _find_shadows(tile, light_views[index], shadow_maps[index])
        elif index == map_count and map_count > 0:  # This light and the rest cast no shadows.
            _clear_shadows(tile)

        if lights[index].type == DIRECTIONAL:
            _add_directional_light(tile, lights[index], light_views[index])
        else:
            _add_positional_light(tile, lights[index], light_views[index])


@inline
def _normal(tile: Record, lane: int) -> space.Vector:
    return tile.normal_x[lane], tile.normal_y[lane], tile.normal_z[lane]


@inline
def _ray(tile: Record, lane: int) -> space.Vector:
    return tile.ray_x[lane], tile.ray_y[lane], -ONE


@inline
def _face_camera(tile: Record, lane: int) -> None:
    """Normalise a lane's normal and flip it towards the camera, so that a geom's inside or an open mesh is lit too."""
    normal = _normal(tile, lane)
    faces_camera = space.dot(normal, _ray(tile, lane)) < ZERO
    length = math.sqrt(space.dot(normal, normal) + _TINY)
    unit_normal = space.scale(normal, select(faces_camera, ONE, -ONE) / length)
    tile.normal_x[lane], tile.normal_y[lane], tile.normal_z[lane] = unit_normal


@inline
def _reset_light(tile: Record, lane: int, ambient: space.Vector) -> None:
    red, green, blue = ambient
    emission = tile.emission[lane]
    tile.diffuse_r[lane] = red + emission
    tile.diffuse_g[lane] = green + emission
    tile.diffuse_b[lane] = blue + emission
    tile.highlight_r[lane] = ZERO
    tile.highlight_g[lane] = ZERO
    tile.highlight_b[lane] = ZERO
    tile.visibility[lane] = ONE


@inline_fastmath
def _add_directional_light(tile: Record, light: Record, view: Record) -> None:
    """Add a light that comes from the same direction everywhere, and does not fade."""
    to_light = space.scale(space.vector(view.dir), -ONE)
    diffuse = space.vector(light.diffuse)
    specular = space.vector(light.specular)
    for lane in range(use_wide_vectors(LANES)):
        _add_diffuse(tile, lane, to_light, tile.visibility[lane], diffuse)
    if space.dot(specular, specular) > 0 and _has_specular_surface(tile):
        for lane in range(use_wide_vectors(LANES)):
            _add_highlight(tile, lane, to_light, tile.visibility[lane], specular)


@inline_fastmath
def _has_specular_surface(tile: Record) -> bool:
    # Counting in 32 bits compiles to vector instructions, which an early return would prevent.
    count = np.int32(0)
    for lane in range(use_wide_vectors(LANES)):
        is_specular = (tile.specular[lane] > ZERO) & (tile.slot[lane] != NOTHING)
        count = np.int32(count + is_specular)
    return bool(count)


@inline_fastmath
def _add_positional_light(tile: Record, light: Record, view: Record) -> None:
    """Add a point light or a spotlight.

    At the distance d, either is divided by constant + linear d + quadratic d^2. At the angle a from its axis, a
    spotlight is also multiplied by cos(a)^exponent within its cutoff, and by 0 beyond it.
    """
    position = space.vector(view.pos)
    spot_axis = space.vector(view.dir)
    constant, linear, quadratic = space.vector(light.attenuation)
    diffuse = space.vector(light.diffuse)
    specular = space.vector(light.specular)
    is_spot = light.type == SPOT
    cos_cutoff = float32(math.cos(math.radians(light.cutoff)))
    exponent = light.exponent
    for lane in range(use_wide_vectors(LANES)):
        offset = space.subtract(position, space.scale(_ray(tile, lane), tile.depth[lane]))
        distance = math.sqrt(space.dot(offset, offset) + _TINY)
        to_light = space.scale(offset, ONE / distance)
        cos_angle = -space.dot(to_light, spot_axis)
        spot_factor = select(cos_angle >= cos_cutoff, _approximate_power(cos_angle, exponent), ZERO)
        cone = select(is_spot, spot_factor, ONE)
        strength = tile.visibility[lane] * cone / (constant + distance * (linear + distance * quadratic))
        _add_diffuse(tile, lane, to_light, strength, diffuse)
        _add_highlight(tile, lane, to_light, strength, specular)


@inline_fastmath
def _add_diffuse(tile: Record, lane: int, to_light: space.Vector, strength: float, color: space.Vector) -> None:
    red, green, blue = color
    intensity = strength * maximum(space.dot(_normal(tile, lane), to_light), ZERO)
    tile.diffuse_r[lane] += intensity * red
    tile.diffuse_g[lane] += intensity * green
    tile.diffuse_b[lane] += intensity * blue


@inline_fastmath
def _add_highlight(tile: Record, lane: int, to_light: space.Vector, strength: float, color: space.Vector) -> None:
    red, green, blue = color
    normal = _normal(tile, lane)
    to_camera = (-tile.ray_x[lane], -tile.ray_y[lane], ONE)
    # Two vectors of the same length add up to one that lies halfway between them.
    halfway = space.add(space.scale(to_light, math.sqrt(space.dot(to_camera, to_camera))), to_camera)
    cosine = maximum(space.dot(normal, halfway), ZERO) / math.sqrt(space.dot(halfway, halfway) + _TINY)
    exponent = _MAX_SPECULAR_EXPONENT * tile.shininess[lane]
    intensity = strength * tile.specular[lane] * _approximate_power(cosine, exponent)
    intensity = select(space.dot(normal, to_light) > ZERO, intensity, ZERO)
    tile.highlight_r[lane] += intensity * red
    tile.highlight_g[lane] += intensity * green
    tile.highlight_b[lane] += intensity * blue


@inline_fastmath
def _approximate_power(cosine: Any, exponent: Any) -> Any:
    """Approximate cosine^exponent, closely enough for a highlight.

    Near x = 1, x^n is about exp(-n (1 - x)), and exp(-y) is about (1 - y / 8)^8.
    """
    eighth_root = maximum(ONE - exponent * (ONE - cosine) * float32(0.125), ZERO)
    fourth_root = eighth_root * eighth_root
    square_root = fourth_root * fourth_root
    return square_root * square_root


@subroutine
def _find_shadows(tile: Record, view: Record, shadow_map: np.ndarray) -> None:
    """Set the share of one light that reaches each lane, by percentage-closer filtering.

    A lane's surface point is projected into the (side, side) shadow map. Each of the four texels around it that holds
    something nearer to the light takes away its bilinear weight. A point outside the map is fully lit.
    """
    side = len(shadow_map)
    for lane in range(use_wide_vectors(LANES)):
        tile.visibility[lane] = ONE
        if tile.slot[lane] == NOTHING:
            continue
        point = space.scale(_ray(tile, lane), tile.depth[lane])
        offset = _NORMAL_OFFSET_TEXELS * view.shadow_texel_size * _project(view, _DEPTH, point)
        lifted = space.add(point, space.scale(_normal(tile, lane), offset))
        depth = _project(view, _DEPTH, lifted)
        x = _project(view, _COLUMN, lifted) / depth + side / 2 - 0.5
        y = _project(view, _ROW, lifted) / depth + side / 2 - 0.5
        if depth > 0 and 0 <= x < side - 1 and 0 <= y < side - 1:
            for row in range(int(y), int(y) + 2):
                for column in range(int(x), int(x) + 2):
                    if 0 < shadow_map[row, column] < depth:
                        tile.visibility[lane] -= (1 - abs(x - column)) * (1 - abs(y - row))


@inline_fastmath
def _project(view: Record, row: int, point: space.Vector) -> float:
    """Multiply (x, y, z, 1) by one row of a light's shadow matrix."""
    return space.dot(space.vector(view.shadow_matrix[row]), point) + view.shadow_matrix[row, 3]


@inline_fastmath
def _clear_shadows(tile: Record) -> None:
    for lane in range(use_wide_vectors(LANES)):
        tile.visibility[lane] = ONE


@inline_fastmath
def blend(tile: Record, slot: int, opacity: Any) -> None:
    """Blend lit surfaces over the tile's `color_*`, as opacity surface + (1 - opacity) colour.

    Args:
        tile: The `TILE` record, after `light_tile`.
        slot: The geom whose lanes are blended, or NOTHING for those of every geom.
        opacity: From 0 to 1.
    """
    for lane in range(use_wide_vectors(LANES)):
        is_shown = select(slot == NOTHING, tile.slot[lane] != NOTHING, tile.slot[lane] == slot)
        red = tile.albedo_r[lane] * tile.diffuse_r[lane] + tile.highlight_r[lane]
        green = tile.albedo_g[lane] * tile.diffuse_g[lane] + tile.highlight_g[lane]
        blue = tile.albedo_b[lane] * tile.diffuse_b[lane] + tile.highlight_b[lane]
        tile.color_r[lane] = _blend_channel(is_shown, red, tile.color_r[lane], opacity)
        tile.color_g[lane] = _blend_channel(is_shown, green, tile.color_g[lane], opacity)
        tile.color_b[lane] = _blend_channel(is_shown, blue, tile.color_b[lane], opacity)


@inline_fastmath
def _blend_channel(is_shown: bool, surface: Any, behind: Any, opacity: Any) -> Any:
    clamped = minimum(maximum(surface, ZERO), ONE)
    return select(is_shown, clamped * opacity + behind * (ONE - opacity), behind)
