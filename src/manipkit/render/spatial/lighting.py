"""Blinn-Phong lighting of a tile, with MuJoCo's lights and materials."""

import math
from typing import Any

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial.records import DIRECTIONAL, LANES, NOTHING, ONE, SPOT, ZERO, single
from manipkit.render.spatial.shapes import either, least, most
from manipkit.runtime.jit import Record, subroutine, vectorised, widest

_TINY, _SHARPEST = single([1e-20, 128])
_SHADOW_OFFSET = 2.5  # In texels of the map, along the normal. It keeps a surface from shading itself.


@subroutine
def light(tile: Record, lights: np.ndarray, lamps: np.ndarray, shadow_maps: np.ndarray) -> None:
    """Sums what each light gives, in `diffuse_*` and `gloss_*`."""
    red = green = blue = ZERO
    for index in range(len(lights)):
        red, green, blue = space.add((red, green, blue), space.vector(lights[index].ambient))
    for lane in range(widest(LANES)):
        normal, own = (tile.nx[lane], tile.ny[lane], tile.nz[lane]), tile.emission[lane]
        # It is turned to face the camera, so that an inside or an open mesh is lit too.
        facing = space.dot(normal, (tile.x[lane], tile.y[lane], -ONE)) < ZERO
        length = math.sqrt(space.dot(normal, normal) + _TINY)
        tile.nx[lane], tile.ny[lane], tile.nz[lane] = space.scale(normal, either(facing, ONE, -ONE) / length)
        tile.diffuse_r[lane], tile.diffuse_g[lane], tile.diffuse_b[lane] = red + own, green + own, blue + own
        tile.gloss_r[lane] = tile.gloss_g[lane] = tile.gloss_b[lane] = ZERO
        tile.lit[lane] = ONE
    for index in range(len(lights)):
        if index <= len(shadow_maps) and len(shadow_maps):
            _shade(tile, lamps[index], shadow_maps, index)
        if lights[index].kind == DIRECTIONAL:
            _add_distant(tile, lights[index], lamps[index])
        else:
            _add_near(tile, lights[index], lamps[index])


@vectorised
def _add_distant(tile: Record, source: Record, lamp: Record) -> None:
    towards, diffuse, specular = (
        space.scale(space.vector(lamp.dir), -ONE),
        space.vector(source.diffuse),
        space.vector(source.specular),
    )
    for lane in range(widest(LANES)):
        _add_diffuse(tile, lane, towards, tile.lit[lane], diffuse)
    if space.dot(specular, specular) > 0 and _is_glossy(tile):
        for lane in range(widest(LANES)):
            _add_gloss(tile, lane, towards, tile.lit[lane], specular)


@vectorised
def _is_glossy(tile: Record) -> bool:
    count = np.int32(0)
    for lane in range(widest(LANES)):
        count = np.int32(count + ((tile.specular[lane] > ZERO) & (tile.slot[lane] != NOTHING)))
    return bool(count)


@vectorised
def _add_near(tile: Record, source: Record, lamp: Record) -> None:
    position, beam, (constant, linear, square) = (
        space.vector(lamp.pos),
        space.vector(lamp.dir),
        space.vector(source.attenuation),
    )
    diffuse, specular, is_spot = space.vector(source.diffuse), space.vector(source.specular), source.kind == SPOT
    edge, exponent = single(math.cos(math.radians(source.cutoff))), source.exponent
    for lane in range(widest(LANES)):
        towards = space.subtract(position, space.scale((tile.x[lane], tile.y[lane], -ONE), tile.depth[lane]))
        distance = math.sqrt(space.dot(towards, towards) + _TINY)
        towards = space.scale(towards, ONE / distance)
        on_axis = -space.dot(towards, beam)
        cone = either(is_spot, either(on_axis >= edge, _power(on_axis, exponent), ZERO), ONE)
        strength = tile.lit[lane] * cone / (constant + distance * (linear + distance * square))
        _add_diffuse(tile, lane, towards, strength, diffuse)
        _add_gloss(tile, lane, towards, strength, specular)


@vectorised
def _add_diffuse(tile: Record, lane: int, towards: space.Vector, strength: float, colour: space.Vector) -> None:
    share = strength * most(space.dot((tile.nx[lane], tile.ny[lane], tile.nz[lane]), towards), ZERO)
    tile.diffuse_r[lane] += share * colour[0]
    tile.diffuse_g[lane] += share * colour[1]
    tile.diffuse_b[lane] += share * colour[2]


@vectorised
def _add_gloss(tile: Record, lane: int, towards: space.Vector, strength: float, colour: space.Vector) -> None:
    normal, back = (tile.nx[lane], tile.ny[lane], tile.nz[lane]), (-tile.x[lane], -tile.y[lane], ONE)
    half = space.add(space.scale(towards, math.sqrt(space.dot(back, back))), back)
    aligned = most(space.dot(normal, half), ZERO) / math.sqrt(space.dot(half, half) + _TINY)
    share = strength * tile.specular[lane] * _power(aligned, _SHARPEST * tile.shininess[lane])
    share = either(space.dot(normal, towards) > ZERO, share, ZERO)
    tile.gloss_r[lane] += share * colour[0]
    tile.gloss_g[lane] += share * colour[1]
    tile.gloss_b[lane] += share * colour[2]


@vectorised
def _power(cosine: Any, exponent: Any) -> Any:
    """Near enough for a highlight: x^n is about exp(-n (1 - x)), and exp(-y) about (1 - y / 8)^8."""
    root = most(ONE - exponent * (ONE - cosine) * single(0.125), ZERO)
    root *= root
    root *= root
    return root * root


@subroutine
def _shade(tile: Record, lamp: Record, shadow_maps: np.ndarray, index: int) -> None:
    """How much of a light reaches each lane, blended over the four nearest texels of its map."""
    side = shadow_maps.shape[1]
    for lane in range(widest(LANES)):
        tile.lit[lane] = ONE
        if index == len(shadow_maps) or tile.slot[lane] == NOTHING:
            continue
        point = space.scale((tile.x[lane], tile.y[lane], -ONE), tile.depth[lane])
        offset = _SHADOW_OFFSET * lamp.texel * _project(lamp, 2, point)
        moved = space.add(point, space.scale((tile.nx[lane], tile.ny[lane], tile.nz[lane]), offset))
        depth = _project(lamp, 2, moved)
        x, y = _project(lamp, 0, moved) / depth + side / 2 - 0.5, _project(lamp, 1, moved) / depth + side / 2 - 0.5
        if depth > 0 and 0 <= x < side - 1 and 0 <= y < side - 1:
            for row in range(int(y), int(y) + 2):
                for column in range(int(x), int(x) + 2):
                    if 0 < shadow_maps[index, row, column] < depth:
                        tile.lit[lane] -= (1 - abs(x - column)) * (1 - abs(y - row))


@vectorised
def _project(lamp: Record, row: int, point: space.Vector) -> float:
    return space.dot(space.vector(lamp.to_map[row]), point) + lamp.to_map[row, 3]


@vectorised
def blend(tile: Record, only: int, opacity: Any) -> None:
    """Lays the lit surfaces over what `out_*` holds: those of one slot, or all if `only` is NOTHING."""
    for lane in range(widest(LANES)):
        shown = either(only == NOTHING, tile.slot[lane] != NOTHING, tile.slot[lane] == only)
        red = tile.red[lane] * tile.diffuse_r[lane] + tile.gloss_r[lane]
        green = tile.green[lane] * tile.diffuse_g[lane] + tile.gloss_g[lane]
        blue = tile.blue[lane] * tile.diffuse_b[lane] + tile.gloss_b[lane]
        tile.out_r[lane] = _over(shown, red, tile.out_r[lane], opacity)
        tile.out_g[lane] = _over(shown, green, tile.out_g[lane], opacity)
        tile.out_b[lane] = _over(shown, blue, tile.out_b[lane], opacity)


@vectorised
def _over(shown: bool, value: Any, under: Any, opacity: Any) -> Any:
    return either(shown, least(most(value, ZERO), ONE) * opacity + under * (ONE - opacity), under)
