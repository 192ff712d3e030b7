"""Blends footprints from front to back, and composites them with an image of the geoms.

A pixel starts with the colour C = 0 and the transmittance T = 1. Each splat in front of the pixel's geom then does

    C += T alpha colour
    T *= 1 - alpha

and the pixel's final colour is gain C + T geom_colour. The work is done in *tiles* of 8 x 8 pixels, whose pixels are
the *lanes* of vectorised loops. A *band* is one row of tiles, and threads share an image by bands.
"""

import math
from typing import Any

import numpy as np

from manipkit.render.spatial.renderer import Images
from manipkit.render.splats.projection import Footprints
from manipkit.render.splats.records import LANES, LOG_MIN_ALPHA, TILE, TILE_SIDE
from manipkit.render.splats.simd import BYTE_MAX, FAR, HALF, ONE, ZERO, float32, maximum, minimum, select
from manipkit.runtime import buffers
from manipkit.runtime.jit import Record, inline, inline_fastmath, kernel, subroutine, use_wide_vectors
from manipkit.runtime.threads import map_rows
from manipkit.schema.sizes import Size

_LANE_ROWS, _LANE_COLUMNS = np.indices((TILE_SIDE, TILE_SIDE), np.float32).reshape(2, LANES)
_TOP, _BOTTOM_END = range(2)  # The columns of `Footprints.rows`.

_MAX_ALPHA = float32(0.99)
_MIN_TRANSMITTANCE = float32(1e-3)  # Less light than this changes no byte of an image.
_EXP_SERIES = tuple(float32(1 / (math.factorial(power) * 16**power)) for power in range(5))  # Of exp(x / 16).

_BLENDS_PER_CUTOFF_UPDATE = 4
_MIN_PIXELS_PER_THREAD = 8_000
_CACHED_SPEEDUP = 10  # Bands that start from unoccluded tiles are quick, so a thread needs this many times more.

_TILE_PROGRESS = np.dtype(
    [
        ("cutoff_depth", "f4"),  # No splat beyond this depth can change the tile.
        ("blend_count", "i4"),
    ]
)


def blend_unoccluded(footprints: Footprints, size: Size) -> np.ndarray:
    """Blend all the footprints, as if there were no geoms.

    Returns:
        (bands, tiles in a band) `TILE` records, from which `composite` can start.
    """
    band_tops = np.arange(0, size.height, TILE_SIDE)
    tiles_per_band = math.ceil(size.width / TILE_SIDE)
    tiles = buffers.aligned_zeros((len(band_tops), tiles_per_band), TILE)

    def blend_bands(tops: np.ndarray, bands: np.ndarray) -> None:
        progress = np.empty(tiles_per_band, _TILE_PROGRESS)
        _blend_unoccluded(footprints.records, footprints.rows, progress, tops, bands)

    map_rows(blend_bands, band_tops, tiles, min_rows_per_thread=_min_bands_per_thread(size.width))
    return tiles


def composite(
    image: Images, footprints: Footprints, unoccluded: np.ndarray | None, gain: np.ndarray, floor_label: int
) -> None:
    """Blend the splats that lie in front of each pixel's geom over one world's image, in place.

    Where the splats stop more than half the light, the pixel takes the depth of the one that passes the half, and the
    segmentation label 0.

    Args:
        image: One world's colour, depth and segmentation. The colour may have a height of 0.
        footprints: The splats that its camera sees.
        unoccluded: The result of `blend_unoccluded` for these footprints, which spares most of the work, or None.
        gain: (3,) factors on the splats' red, green and blue.
        floor_label: The segmentation label of the floor, which hides no splat.
    """
    height, width = image.depth.shape
    band_tops = np.arange(0, height, TILE_SIDE)
    tiles_per_band = math.ceil(width / TILE_SIDE)

    def composite_bands(tops: np.ndarray, unoccluded_bands: np.ndarray) -> None:
        tiles = buffers.aligned_zeros((tiles_per_band,), TILE)
        progress = np.empty(tiles_per_band, _TILE_PROGRESS)
        _composite(*footprints, tiles, progress, gain, floor_label, *image, tops, unoccluded_bands)

    if unoccluded is None:
        no_tiles = np.empty((len(band_tops), 0), TILE)
        map_rows(composite_bands, band_tops, no_tiles, min_rows_per_thread=_min_bands_per_thread(width))
    else:
        map_rows(
            composite_bands, band_tops, unoccluded, min_rows_per_thread=_CACHED_SPEEDUP * _min_bands_per_thread(width)
        )


def _min_bands_per_thread(width: int) -> int:
    return math.ceil(_MIN_PIXELS_PER_THREAD / (TILE_SIDE * width))


@kernel
def _blend_unoccluded(
    footprints: np.ndarray, rows: np.ndarray, progress: np.ndarray, band_tops: np.ndarray, bands: np.ndarray
) -> None:
    """Blend every footprint into some bands of tiles, with no limit on its depth.

    Args:
        footprints: `Footprints.records`.
        rows: `Footprints.rows`.
        progress: Scratch space, with a `_TILE_PROGRESS` record for each tile of a band.
        band_tops: (bands,) first pixel row of each band.
        bands: The output (bands, tiles in a band) `TILE` records.
    """
    for band in range(len(band_tops)):
        for tile in bands[band]:
            tile.depth_limit[:] = FAR
            _clear_tile(tile)
        _blend_band(footprints, rows, band_tops[band], bands[band], progress)


@kernel
def _composite(
    footprints: np.ndarray,
    rows: np.ndarray,
    tiles: np.ndarray,
    progress: np.ndarray,
    gain: np.ndarray,
    floor_label: int,
    rgb: np.ndarray,
    depth: np.ndarray,
    ids: np.ndarray,
    band_tops: np.ndarray,
    unoccluded: np.ndarray,
) -> None:
    """Do the work of `composite` for some bands of an image.

    Args:
        footprints: `Footprints.records`.
        rows: `Footprints.rows`.
        tiles: Scratch space, with a `TILE` record for each tile of a band.
        progress: Scratch space, with a `_TILE_PROGRESS` record for each tile of a band.
        gain: (3,) factors on the splats' red, green and blue.
        floor_label: The segmentation label of the floor.
        rgb: (height, width, 3) bytes of the whole image, which are updated. The height may be 0.
        depth: (height, width) depths in metres, which are updated.
        ids: (height, width) segmentation labels, which are updated.
        band_tops: (bands,) first pixel row of each band.
        unoccluded: (bands, tiles in a band) records from `blend_unoccluded`, or (bands, 0) if there are none.
    """
    has_unoccluded = unoccluded.shape[1] > 0
    for band in range(len(band_tops)):
        top = band_tops[band]
        for column in range(len(tiles)):
            _set_depth_limits(tiles[column], depth[top:], ids[top:], column * TILE_SIDE, floor_label)
            if has_unoccluded:
                _start_from_unoccluded(tiles[column], unoccluded[band, column])
            else:
                _clear_tile(tiles[column])
        _blend_band(footprints, rows, top, tiles, progress)
        for column in range(len(tiles)):
            _write_tile(tiles[column], gain, rgb[top:], depth[top:], ids[top:], column * TILE_SIDE)


@inline_fastmath
def _set_depth_limits(tile: Record, depth: np.ndarray, ids: np.ndarray, left: int, floor_label: int) -> None:
    """Limit each lane to its geom's depth. `depth` and `ids` begin at the tile's top row."""
    tile.depth_limit[:] = ZERO  # So that the lanes beyond the image's edges take no splats.
    for row in range(min(TILE_SIDE, len(depth))):
        depths = depth[row, left : left + TILE_SIDE]
        labels = ids[row, left : left + TILE_SIDE]
        for column in range(len(depths)):
            hides_nothing = (labels[column] == 0) | (labels[column] == floor_label)
            tile.depth_limit[row * TILE_SIDE + column] = select(hides_nothing, FAR, depths[column])


@inline_fastmath
def _clear_tile(tile: Record) -> None:
    for lane in range(use_wide_vectors(LANES)):
        tile.red[lane] = ZERO
        tile.green[lane] = ZERO
        tile.blue[lane] = ZERO
        tile.transmittance[lane] = ONE
        tile.median_depth[lane] = ZERO
        tile.nearest[lane] = FAR
        tile.farthest[lane] = ZERO


@inline_fastmath
def _start_from_unoccluded(tile: Record, unoccluded: Record) -> None:
    """Settle the lanes whose geom lies behind all their splats, or in front of them all.

    The former copy the unoccluded result, and the latter stay clear. Both get the depth limit 0, so that only a lane
    whose geom lies among its splats is blended again.
    """
    for lane in range(use_wide_vectors(LANES)):
        limit = tile.depth_limit[lane]
        geom_is_behind = limit > unoccluded.farthest[lane]
        tile.red[lane] = select(geom_is_behind, unoccluded.red[lane], ZERO)
        tile.green[lane] = select(geom_is_behind, unoccluded.green[lane], ZERO)
        tile.blue[lane] = select(geom_is_behind, unoccluded.blue[lane], ZERO)
        tile.transmittance[lane] = select(geom_is_behind, unoccluded.transmittance[lane], ONE)
        tile.median_depth[lane] = select(geom_is_behind, unoccluded.median_depth[lane], ZERO)
        geom_is_in_front = limit <= unoccluded.nearest[lane]
        tile.depth_limit[lane] = select(geom_is_behind | geom_is_in_front, ZERO, limit)


@subroutine
def _blend_band(footprints: np.ndarray, rows: np.ndarray, top: int, tiles: np.ndarray, progress: np.ndarray) -> None:
    """Blend the footprints, from the front, into the tiles of the band that begins at the pixel row `top`."""
    band_cutoff_depth = ZERO
    for column in range(len(tiles)):
        progress[column].cutoff_depth = _cutoff_depth(tiles[column])
        progress[column].blend_count = 0
        band_cutoff_depth = max(band_cutoff_depth, progress[column].cutoff_depth)
    if band_cutoff_depth <= 0:
        return

    for index in range(len(footprints)):
        misses_band = (rows[index, _TOP] >= top + TILE_SIDE) | (rows[index, _BOTTOM_END] <= top)
        if misses_band:
            continue
        footprint = footprints[index]
        if footprint.depth >= band_cutoff_depth:
            return
        first_column, end_column = _touched_tiles(footprint, top)
        for column in range(first_column, end_column):
            tile_progress = progress[column]
            if footprint.occlusion_depth < tile_progress.cutoff_depth:
                _blend_footprint(tiles[column], footprint, column * TILE_SIDE, top)
                tile_progress.blend_count += 1
                if tile_progress.blend_count % _BLENDS_PER_CUTOFF_UPDATE == 0:
                    tile_progress.cutoff_depth = _cutoff_depth(tiles[column])


@inline
def _touched_tiles(footprint: Record, top: int) -> tuple[int, int]:
    """Return the first and the end of the tiles that a footprint touches in one band.

    A long, slanting footprint touches far fewer of them than its bounding box does.
    """
    center_x = footprint.x + footprint.shear * (top + TILE_SIDE / 2 - footprint.y)
    drift_within_band = abs(footprint.shear) * TILE_SIDE / 2
    half_width = math.sqrt(footprint.log_opacity - LOG_MIN_ALPHA) / footprint.falloff_x
    radius = drift_within_band + half_width
    left = max(center_x - radius, footprint.left)
    right = min(center_x + radius, footprint.right_end - 1)
    if left <= right:
        return int(left) // TILE_SIDE, int(right) // TILE_SIDE + 1
    return 0, 0


@inline_fastmath
def _cutoff_depth(tile: Record) -> Any:
    """Return the greatest depth limit among the lanes that still let light through, or 0 if none does."""
    # Positive floats compare as their bits do, and a maximum of integers compiles to vector instructions.
    limit_bits = tile.depth_limit.view(np.int32)
    max_bits = np.int32(0)
    for lane in range(use_wide_vectors(LANES)):
        lets_light_through = tile.transmittance[lane] > _MIN_TRANSMITTANCE
        max_bits = maximum(max_bits, select(lets_light_through, limit_bits[lane], np.int32(0)))
    return np.int32(max_bits).view(np.float32)


@inline_fastmath
def _blend_footprint(tile: Record, footprint: Record, left: int, top: int) -> None:
    """Blend one footprint behind those that a tile already holds. The tile's first pixel is at (`left`, `top`)."""
    first_dx = float32(left) + HALF - footprint.x
    first_dy = float32(top) + HALF - footprint.y
    # The fields are read here, since the compiler cannot tell that the loop's writes leave them alone.
    depth = footprint.depth
    falloff_x = footprint.falloff_x
    shear = footprint.shear
    falloff_y = footprint.falloff_y
    log_opacity = footprint.log_opacity
    red, green, blue = footprint.color[0], footprint.color[1], footprint.color[2]
    occlusion_depth = footprint.occlusion_depth

    for lane in range(use_wide_vectors(LANES)):
        dy = first_dy + _LANE_ROWS[lane]
        before = tile.transmittance[lane]
        u = falloff_x * (first_dx + _LANE_COLUMNS[lane] - shear * dy)
        v = falloff_y * dy
        log_alpha = log_opacity - u * u - v * v
        is_in_front = occlusion_depth < tile.depth_limit[lane]
        contributes = (log_alpha >= LOG_MIN_ALPHA) & is_in_front & (before > _MIN_TRANSMITTANCE)
        alpha = minimum(_exp(log_alpha), _MAX_ALPHA)
        weight = select(contributes, alpha * before, ZERO)
        tile.red[lane] += weight * red
        tile.green[lane] += weight * green
        tile.blue[lane] += weight * blue

        after = before - weight
        tile.transmittance[lane] = after
        passes_half = (before >= HALF) & (after < HALF)
        tile.median_depth[lane] = maximum(tile.median_depth[lane], select(passes_half, depth, ZERO))
        tile.nearest[lane] = minimum(tile.nearest[lane], select(contributes, occlusion_depth, FAR))
        tile.farthest[lane] = maximum(tile.farthest[lane], select(contributes, occlusion_depth, ZERO))


@inline_fastmath
def _exp(x: Any) -> Any:
    """Approximate exp(x) as exp(x / 16)^16, within 1e-5 from -6 to 0. The library's `exp` is not vectorised."""
    c0, c1, c2, c3, c4 = _EXP_SERIES
    value = c0 + x * (c1 + x * (c2 + x * (c3 + x * c4)))
    for _ in range(4):
        value *= value
    return value


@inline_fastmath
def _write_tile(tile: Record, gain: np.ndarray, rgb: np.ndarray, depth: np.ndarray, ids: np.ndarray, left: int) -> None:
    """Write a blended tile into the image. The arrays begin at the tile's top row, and `rgb` may have no rows."""
    rows_left, width = depth.shape
    for row in range(min(TILE_SIDE, rows_left)):
        for column in range(left, min(left + TILE_SIDE, width)):
            lane = row * TILE_SIDE + column - left
            if tile.median_depth[lane] > 0:
                depth[row, column] = tile.median_depth[lane]
                ids[row, column] = 0
            if len(rgb) and tile.transmittance[lane] < 1:
                pixel = rgb[row, column]
                for channel, splat_light in enumerate((tile.red[lane], tile.green[lane], tile.blue[lane])):
                    value = BYTE_MAX * gain[channel] * splat_light + tile.transmittance[lane] * pixel[channel]
                    pixel[channel] = minimum(value + HALF, BYTE_MAX)
