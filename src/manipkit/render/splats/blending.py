"""The kernels that blend footprints from front to back, a band of tiles at a time."""

import math
from typing import Any

import numpy as np

from manipkit.render.spatial.records import FAR, HALF, ONE, ZERO, single
from manipkit.render.spatial.renderer import Pictures
from manipkit.render.spatial.shapes import either, least, most
from manipkit.render.splats.projection import Footprints
from manipkit.render.splats.records import LANES, LOG_FAINTEST, TILE, TILE_SIDE
from manipkit.runtime import buffers
from manipkit.runtime.jit import Record, inline, kernel, subroutine, vectorised, widest
from manipkit.runtime.threads import map_rows
from manipkit.schema.sizes import Size

_ROW_OF, _COLUMN_OF = np.indices((TILE_SIDE, TILE_SIDE), np.float32).reshape(2, LANES)
_MOST_ALPHA, _FULL = single([0.99, 255])
_DARK = single(1e-3)  # Less light than this changes no byte of a picture.
_SERIES = tuple(single([1 / (math.factorial(power) * 16**power) for power in range(5)]))
_BLENDS_PER_LOOK = 4
_PIXELS_PER_THREAD = 8_000

_STATE = np.dtype([("reach", "f4"), ("blends", "i4")])
"""Of a tile: the depth beyond which no splat can change it."""


def blend_all(footprints: Footprints, size: Size) -> np.ndarray:
    """The tiles of a picture of the splats alone."""
    tops = np.arange(0, size.height, TILE_SIDE)
    tiles = buffers.aligned((len(tops), -(-size.width // TILE_SIDE)), TILE)

    def blend(tops: np.ndarray, bands: np.ndarray) -> None:
        _blend_all(*footprints, np.empty(bands.shape[1], _STATE), tops, bands)

    map_rows(blend, tops, tiles, grain=_bands_per_thread(size.width))
    return tiles


def lay_over(picture: Pictures, footprints: Footprints, whole: np.ndarray | None, gain: np.ndarray, floor: int) -> None:
    """Changes one world's picture. `whole` is from `blend_all`, and spares most of the work.

    The geom with the id `floor` hides no splat.
    """
    height, width = picture.depth.shape
    tops, columns = np.arange(0, height, TILE_SIDE), -(-width // TILE_SIDE)

    def lay(tops: np.ndarray, known: np.ndarray) -> None:
        scratch = buffers.aligned((columns,), TILE), np.empty(columns, _STATE)
        _lay_over(*footprints, *scratch, gain, floor, *picture, tops, known)

    if whole is None:
        map_rows(lay, tops, np.empty((len(tops), 0), TILE), grain=_bands_per_thread(width))
    else:
        map_rows(lay, tops, whole, grain=10 * _bands_per_thread(width))


def _bands_per_thread(width: int) -> int:
    return -(-_PIXELS_PER_THREAD // (TILE_SIDE * width))


@kernel
def _blend_all(
    footprints: np.ndarray, rows: np.ndarray, states: np.ndarray, tops: np.ndarray, bands: np.ndarray
) -> None:
    for band in range(len(tops)):
        for tile in bands[band]:
            tile.limit[:] = FAR
            _clear(tile)
        _blend_band(footprints, rows, tops[band], bands[band], states)


@kernel
def _lay_over(
    footprints: np.ndarray,
    rows: np.ndarray,
    tiles: np.ndarray,
    states: np.ndarray,
    gain: np.ndarray,
    floor: int,
    rgb: np.ndarray,
    depth: np.ndarray,
    ids: np.ndarray,
    tops: np.ndarray,
    whole: np.ndarray,
) -> None:
    for band in range(len(tops)):
        top = tops[band]
        for column in range(len(tiles)):
            _set_limits(tiles[column], depth[top:], ids[top:], column * TILE_SIDE, floor)
            if whole.shape[1]:
                _recall(tiles[column], whole[band, column])
            else:
                _clear(tiles[column])
        _blend_band(footprints, rows, top, tiles, states)
        for column in range(len(tiles)):
            _store(tiles[column], gain, rgb[top:], depth[top:], ids[top:], column * TILE_SIDE)


@vectorised
def _set_limits(tile: Record, depth: np.ndarray, ids: np.ndarray, left: int, floor: int) -> None:
    tile.limit[:] = ZERO
    for row in range(min(TILE_SIDE, len(depth))):
        depths, geoms = depth[row, left : left + TILE_SIDE], ids[row, left : left + TILE_SIDE]
        for column in range(len(depths)):
            is_open = (geoms[column] == 0) | (geoms[column] == floor)
            tile.limit[row * TILE_SIDE + column] = either(is_open, FAR, depths[column])


@vectorised
def _clear(tile: Record) -> None:
    for lane in range(widest(LANES)):
        tile.red[lane] = tile.green[lane] = tile.blue[lane] = tile.surface[lane] = tile.farthest[lane] = ZERO
        tile.clear[lane], tile.nearest[lane] = ONE, FAR


@vectorised
def _recall(tile: Record, whole: Record) -> None:
    """Only a pixel whose geom lies among its splats needs blending again."""
    for lane in range(widest(LANES)):
        limit = tile.limit[lane]
        is_behind = limit > whole.farthest[lane]
        tile.red[lane] = either(is_behind, whole.red[lane], ZERO)
        tile.green[lane] = either(is_behind, whole.green[lane], ZERO)
        tile.blue[lane] = either(is_behind, whole.blue[lane], ZERO)
        tile.clear[lane] = either(is_behind, whole.clear[lane], ONE)
        tile.surface[lane] = either(is_behind, whole.surface[lane], ZERO)
        tile.limit[lane] = either(is_behind | (limit <= whole.nearest[lane]), ZERO, limit)


@subroutine
def _blend_band(footprints: np.ndarray, rows: np.ndarray, top: int, tiles: np.ndarray, states: np.ndarray) -> None:
    reach = ZERO
    for column in range(len(tiles)):
        states[column].reach, states[column].blends = _reach(tiles[column]), 0
        reach = max(reach, states[column].reach)
    for index in range(len(footprints) if reach > 0 else 0):
        if (rows[index, 0] >= top + TILE_SIDE) | (rows[index, 1] <= top):
            continue
        footprint = footprints[index]
        if footprint.depth >= reach:
            return
        first, end = _tiles_touched(footprint, top)
        for column in range(first, end):
            state = states[column]
            if footprint.behind < state.reach:
                _blend(tiles[column], footprint, column * TILE_SIDE, top)
                state.blends += 1
                if state.blends % _BLENDS_PER_LOOK == 0:
                    state.reach = _reach(tiles[column])


@inline
def _tiles_touched(footprint: Record, top: int) -> tuple[int, int]:
    """A long, slanting splat touches far fewer in one band than its box does."""
    middle = footprint.x + footprint.slope * (top + TILE_SIDE / 2 - footprint.y)
    radius = abs(footprint.slope) * TILE_SIDE / 2 + math.sqrt(footprint.log_opacity - LOG_FAINTEST) / footprint.across
    left, right = max(middle - radius, footprint.columns[0]), min(middle + radius, footprint.columns[1] - 1)
    return (int(left) // TILE_SIDE, int(right) // TILE_SIDE + 1) if left <= right else (0, 0)


@vectorised
def _reach(tile: Record) -> Any:
    # Positive floats compare as their bits do, and a maximum of integers compiles to vector instructions.
    most_bits, bits = np.int32(0), tile.limit.view(np.int32)
    for lane in range(widest(LANES)):
        most_bits = most(most_bits, either(tile.clear[lane] > _DARK, bits[lane], np.int32(0)))
    return np.int32(most_bits).view(np.float32)


@vectorised
def _blend(tile: Record, footprint: Record, left: int, top: int) -> None:
    x, y, depth = single(left) + HALF - footprint.x, single(top) + HALF - footprint.y, footprint.depth
    across, slope, down, log_opacity = footprint.across, footprint.slope, footprint.down, footprint.log_opacity
    red, green, blue, behind = footprint.colour[0], footprint.colour[1], footprint.colour[2], footprint.behind
    for lane in range(widest(LANES)):
        dy, before = y + _ROW_OF[lane], tile.clear[lane]
        u, v = across * (x + _COLUMN_OF[lane] - slope * dy), down * dy
        log_alpha = log_opacity - u * u - v * v
        counts = (log_alpha >= LOG_FAINTEST) & (behind < tile.limit[lane]) & (before > _DARK)
        share = either(counts, least(_exp(log_alpha), _MOST_ALPHA) * before, ZERO)
        tile.red[lane] += share * red
        tile.green[lane] += share * green
        tile.blue[lane] += share * blue
        tile.clear[lane] = before - share
        tile.surface[lane] = most(tile.surface[lane], either((before >= HALF) & (before - share < HALF), depth, ZERO))
        tile.nearest[lane] = least(tile.nearest[lane], either(counts, behind, FAR))
        tile.farthest[lane] = most(tile.farthest[lane], either(counts, behind, ZERO))


@vectorised
def _exp(power: Any) -> Any:
    """As exp(power / 16) ** 16, within 1e-5 from -6 to 0. The library's does not compile to vector instructions."""
    value = _SERIES[0] + power * (_SERIES[1] + power * (_SERIES[2] + power * (_SERIES[3] + power * _SERIES[4])))
    for _ in range(4):
        value *= value
    return value


@vectorised
def _store(tile: Record, gain: np.ndarray, rgb: np.ndarray, depth: np.ndarray, ids: np.ndarray, left: int) -> None:
    """`rgb` may have no rows."""
    for row in range(min(TILE_SIDE, len(depth))):
        for column in range(left, min(left + TILE_SIDE, depth.shape[1])):
            lane = row * TILE_SIDE + column - left
            if tile.surface[lane] > 0:
                depth[row, column], ids[row, column] = tile.surface[lane], 0
            if len(rgb) and tile.clear[lane] < 1:
                pixel = rgb[row, column]
                for channel, own in enumerate((tile.red[lane], tile.green[lane], tile.blue[lane])):
                    pixel[channel] = least(
                        _FULL * gain[channel] * own + tile.clear[lane] * pixel[channel] + HALF, _FULL
                    )
