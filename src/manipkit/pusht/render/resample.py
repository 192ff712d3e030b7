"""Turns part of the canvas into RGB at another size, with the arithmetic of OpenCV's `resize`.

Resizing is a separable filter. Along each axis, a pixel of the image is a weighted sum of a few lines of the canvas,
which are rows or columns. One such line with its weight is a *tap*. With the row taps i and the column taps j,

    image[y, x] = sum over i and j of  weight_i weight_j PALETTE[canvas[line_i, line_j]]
"""

import numpy as np

from manipkit.pusht.render.scene import EMPTY_REGION, PALETTE, Region
from manipkit.pusht.tee import ARENA_SIZE
from manipkit.runtime.jit import inline, subroutine

TAP = np.dtype([("line", "u2"), ("weight", "i2")])
"""A row or column of the canvas, and its weight in fixed point, out of 2048."""

_UNIT_WEIGHT = 2048
_BILINEAR_TAPS = 2
_RED, _GREEN, _BLUE = range(3)


def bilinear_taps(size: int) -> np.ndarray:
    """Compute the taps that resize one axis to `size` pixels by linear interpolation between pixel centres.

    Returns:
        (size, 2) `TAP` records: for each pixel, the line before its centre and the line after.
    """
    centers = (np.arange(size) + 0.5) * (ARENA_SIZE / size) - 0.5
    centers = centers.astype(np.float32).clip(0, ARENA_SIZE - 1)
    line_before = np.floor(centers)
    fraction = centers - line_before

    taps = np.zeros((size, _BILINEAR_TAPS), TAP)
    taps["line"] = np.stack([line_before, np.ceil(centers)], axis=1)
    taps["weight"] = np.rint(np.stack([1 - fraction, fraction], axis=1) * _UNIT_WEIGHT)
    return taps


def area_taps(size: int) -> np.ndarray:
    """Compute the taps that shrink one axis to `size` pixels, each the average of the area that it covers.

    Args:
        size: At most 256. A pixel then has three taps or more, which is how `resample` tells them from bilinear taps.

    Returns:
        (size, taps) `TAP` records, in the order of their lines. Spare taps repeat the last line, with no weight.
    """
    lines_per_pixel = ARENA_SIZE / size
    start = np.arange(size)[:, None] * ARENA_SIZE / size
    end = start + lines_per_pixel
    lines = np.floor(start) + np.arange(int(np.ceil(lines_per_pixel)) + 1)
    overlap = (np.minimum(lines + 1, end) - np.maximum(lines, start)).clip(0)
    last_line = np.ceil(end - 1e-9) - 1

    taps = np.zeros(lines.shape, TAP)
    taps["line"] = np.minimum(lines, last_line)
    taps["weight"] = np.rint(overlap / lines_per_pixel * _UNIT_WEIGHT)
    return taps


@subroutine
def image_region(canvas_region: Region, column_taps: np.ndarray, row_taps: np.ndarray) -> Region:
    """Find a region of the image that holds every pixel that samples a region of the canvas.

    Args:
        canvas_region: The region of the canvas. It may extend off the canvas.
        column_taps: (width, taps) the image's horizontal taps.
        row_taps: (height, taps) the image's vertical taps.

    Returns:
        A region inside the image, or `EMPTY_REGION`.
    """
    left, right = _image_range(canvas_region.left, canvas_region.right, len(column_taps))
    top, bottom = _image_range(canvas_region.top, canvas_region.bottom, len(row_taps))
    if left < right and top < bottom:
        return Region(left, top, right, bottom)
    return EMPTY_REGION


@inline
def _image_range(start: int, stop: int, size: int) -> tuple[int, int]:
    """Scale a range of canvas lines, widened by a line each way, to an image axis of `size` pixels."""
    image_start = (start - 1) * size // ARENA_SIZE
    image_stop = (stop + 1) * size // ARENA_SIZE + 1
    return max(image_start, 0), min(image_stop, size)


@subroutine
def resample(
    pixels: np.ndarray, image: np.ndarray, region: Region, column_taps: np.ndarray, row_taps: np.ndarray
) -> None:
    """Compute one region of an image from the canvas.

    Args:
        pixels: (512, 512) the canvas's palette indices.
        image: (height, width, 3) uint8 RGB, whose region is overwritten.
        region: The region of the image to compute.
        column_taps: (width, taps) the image's horizontal taps.
        row_taps: (height, taps) the image's vertical taps, of the same filter.
    """
    left, top, right, bottom = region
    for y in range(top, bottom):
        span = image[y, left:right]
        if len(row_taps) == len(column_taps) == ARENA_SIZE:
            _full_size_span(pixels[y, left:right], span)
        elif row_taps.shape[1] == _BILINEAR_TAPS:
            _bilinear_span(pixels, span, column_taps[left:right], row_taps[y])
        else:
            _area_span(pixels, span, column_taps[left:right], row_taps[y])


@inline
def _full_size_span(colors: np.ndarray, span: np.ndarray) -> None:
    """Fill an (n, 3) span of one image row from (n,) palette indices, with no resizing."""
    for x in range(len(colors)):
        _set_pixel(span, x, colors[x])


@inline
def _bilinear_span(pixels: np.ndarray, span: np.ndarray, column_taps: np.ndarray, row_taps: np.ndarray) -> None:
    """Fill an (n, 3) span of one image row, from its (n, 2) column taps and its (2,) row taps.

    The two weights scale the result by 2^22. OpenCV shifts that out in three stages, of 4, 16 and 2 bits, and rounds
    only in the last.
    """
    top, bottom = row_taps[0], row_taps[1]
    top_row = pixels[top.line]
    bottom_row = pixels[bottom.line]
    for x in range(len(span)):
        left, right = column_taps[x, 0], column_taps[x, 1]
        top_left = top_row[left.line]
        top_right = top_row[right.line]
        bottom_left = bottom_row[left.line]
        bottom_right = bottom_row[right.line]

        # Most pixels sample a single colour. Comparing by bits takes one branch instead of three.
        differing_bits = (top_left ^ top_right) | (top_left ^ bottom_left) | (top_left ^ bottom_right)
        if differing_bits == 0:
            _set_pixel(span, x, top_left)
            continue

        for channel in range(3):
            upper = (PALETTE[top_left, channel] * left.weight + PALETTE[top_right, channel] * right.weight) >> 4
            lower = (PALETTE[bottom_left, channel] * left.weight + PALETTE[bottom_right, channel] * right.weight) >> 4
            blended = ((top.weight * upper) >> 16) + ((bottom.weight * lower) >> 16)
            span[x, channel] = (blended + 2) >> 2


@inline
def _area_span(pixels: np.ndarray, span: np.ndarray, column_taps: np.ndarray, row_taps: np.ndarray) -> None:
    """Fill an (n, 3) span of one image row with area averages, from its (n, taps) column taps and (taps,) row taps."""
    for x in range(len(span)):
        # Most pixels sample a single colour, and need no arithmetic.
        first_color = pixels[row_taps[0].line, column_taps[x, 0].line]
        differing_bits = 0
        for i in range(len(row_taps)):
            for j in range(column_taps.shape[1]):
                differing_bits |= pixels[row_taps[i].line, column_taps[x, j].line] ^ first_color
        if differing_bits == 0:
            _set_pixel(span, x, first_color)
            continue

        for channel in range(3):
            total = 0
            for i in range(len(row_taps)):
                for j in range(column_taps.shape[1]):
                    color = pixels[row_taps[i].line, column_taps[x, j].line]
                    total += PALETTE[color, channel] * row_taps[i].weight * column_taps[x, j].weight
            span[x, channel] = round(total / _UNIT_WEIGHT**2)


@inline
def _set_pixel(span: np.ndarray, x: int, color: int) -> None:
    red = PALETTE[color, _RED]
    green = PALETTE[color, _GREEN]
    blue = PALETTE[color, _BLUE]
    span[x, _RED] = red
    span[x, _GREEN] = green
    span[x, _BLUE] = blue
