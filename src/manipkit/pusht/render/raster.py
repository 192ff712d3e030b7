"""Fills shapes on a canvas of palette indices, covering the same pixels that pygame would.

Coordinates are whole pixels of the canvas, with y down. Shapes are clipped to the canvas, and a `color` is an index
into the palette.
"""

from typing import NamedTuple

import numpy as np

from manipkit.pusht.tee import ARENA_SIZE
from manipkit.runtime.jit import inline, subroutine

SEGMENT_RADIUS = 2
"""Half the thickness of the segments that `draw_segment` draws, in px."""


class Pixel(NamedTuple):
    """The column and row of a pixel, which may lie outside the canvas."""

    x: int
    y: int


Quad = tuple[Pixel, Pixel, Pixel, Pixel]
"""The corners of a convex quadrilateral, in order around it."""


class Canvas(NamedTuple):
    """A full-size drawing of the arena."""

    pixels: np.ndarray
    """(512, 512) uint8 palette indices, by row and then column."""
    is_row_sampled: np.ndarray
    """(512,) whether the resized image reads each row. The other rows are not drawn."""


@inline
def nearest_pixel(point: complex) -> Pixel:
    """Round a point of the world frame to a pixel of the canvas."""
    return Pixel(round(point.real), round(point.imag))


@subroutine
def fill_quad(canvas: Canvas, quad: Quad, color: int) -> None:
    """Fill a convex quadrilateral and its outline, row by row, between the edges that cross each row."""
    a, b, c, d = quad
    top = min(a.y, b.y, c.y, d.y)
    bottom = max(a.y, b.y, c.y, d.y)
    for y in _rows(top, bottom):
        if canvas.is_row_sampled[y]:
            left, right = ARENA_SIZE, -1  # An empty span.
            left, right = _widen_to_edge(left, right, a, b, y)
            left, right = _widen_to_edge(left, right, b, c, y)
            left, right = _widen_to_edge(left, right, c, d, y)
            left, right = _widen_to_edge(left, right, d, a, y)
            _fill_span(canvas, y, left, right, color)


@inline
def _widen_to_edge(left: int, right: int, start: Pixel, end: Pixel, y: int) -> tuple[int, int]:
    """Widen a span of row `y` to take in the column where an edge crosses that row, if it does."""
    if start.y == end.y or (y - start.y) * (y - end.y) > 0:
        return left, right
    x = start.x + _floor_divide((y - start.y) * (end.x - start.x), end.y - start.y)
    return min(left, x), max(right, x)


@subroutine
def fill_disc(canvas: Canvas, center: Pixel, radius: int, color: int) -> None:
    """Fill a disc about the top left corner of the pixel `center`, as the midpoint circle algorithm would.

    The algorithm's result is computed in closed form, so that rows can be skipped. The k-th row from the centre,
    counting from 1, has a half-width of round(sqrt(r^2 - k^2)). Nearer the top and the bottom, where that is less than
    k, it has floor(sqrt(r^2 - (k - 1/2)^2)).
    """
    for y in _rows(center.y - radius, center.y + radius - 1):
        if canvas.is_row_sampled[y]:
            row = y - center.y + 1 if y >= center.y else center.y - y
            half_width = int(np.sqrt(radius * radius - row * row) + 0.5)
            if half_width < row:
                half_width = int(np.sqrt(radius * radius - (row - 0.5) ** 2))
            _fill_span(canvas, y, center.x - half_width, center.x + half_width - 1, color)


@subroutine
def draw_segment(canvas: Canvas, start: Pixel, end: Pixel, color: int) -> None:
    """Draw a thick segment as gym-pusht does: a 4 px line, a quadrilateral over it, and a round cap on each end."""
    run = abs(end.x - start.x)
    rise = abs(end.y - start.y)
    if run <= rise:
        _draw_steep_line(canvas, start, end, color)
    else:
        _draw_shallow_line(canvas, start, end, color)

    # The offset ignores the signs of the run and the rise, so it is not always at right angles to the segment.
    scale = SEGMENT_RADIUS / np.sqrt(run * run + rise * rise)
    offset_x = round(rise * scale)
    offset_y = round(run * scale)
    quad = (
        Pixel(start.x - offset_x, start.y - offset_y),
        Pixel(start.x + offset_x, start.y + offset_y),
        Pixel(end.x + offset_x, end.y + offset_y),
        Pixel(end.x - offset_x, end.y - offset_y),
    )
    fill_quad(canvas, quad, color)

    fill_disc(canvas, start, SEGMENT_RADIUS, color)
    fill_disc(canvas, end, SEGMENT_RADIUS, color)


@inline
def _draw_steep_line(canvas: Canvas, start: Pixel, end: Pixel, color: int) -> None:
    """Draw Bresenham's line, widened by one pixel to the left and two to the right.

    After k rows, the thin line has moved k run / rise columns, rounded to the nearest with halves rounded down.
    """
    run = abs(end.x - start.x)
    rise = abs(end.y - start.y)
    for y in _rows(min(start.y, end.y), max(start.y, end.y)):
        if canvas.is_row_sampled[y]:
            columns_moved = _floor_divide(2 * abs(y - start.y) * run + rise - 1, 2 * rise)
            x = start.x + columns_moved if end.x > start.x else start.x - columns_moved
            _fill_span(canvas, y, x - 1, x + 2, color)


@inline
def _draw_shallow_line(canvas: Canvas, start: Pixel, end: Pixel, color: int) -> None:
    """Draw Bresenham's line, widened by one pixel upwards and two downwards.

    The thin line has moved k rows from (k - 1/2) run / rise columns after its start until (k + 1/2) run / rise. Each
    row of the thick line shows four consecutive rows of the thin one.
    """
    run = abs(end.x - start.x)
    rise = abs(end.y - start.y)
    for y in _rows(min(start.y, end.y) - 1, max(start.y, end.y) + 2):
        if canvas.is_row_sampled[y]:
            # Both the rows and the columns are counted from the line's start.
            first_row = y - 2 - start.y if end.y > start.y else start.y - y - 1
            last_row = first_row + 3
            first_column = 0 if first_row <= 0 else _floor_divide((2 * first_row - 1) * run, 2 * rise) + 1
            last_column = run if last_row >= rise else _floor_divide((2 * last_row + 1) * run, 2 * rise)
            if end.x > start.x:
                left, right = start.x + first_column, start.x + last_column
            else:
                left, right = start.x - last_column, start.x - first_column
            _fill_span(canvas, y, left, right, color)


@inline
def _fill_span(canvas: Canvas, y: int, left: int, right: int, color: int) -> None:
    """Fill row `y` from column `left` to column `right`, both included."""
    span = canvas.pixels[y, max(left, 0) : max(right + 1, 0)]
    for x in range(len(span)):
        span[x] = color


@inline
def _rows(top: int, bottom: int) -> range:
    """Return the canvas's rows from `top` to `bottom`, both included."""
    return range(max(top, 0), min(bottom + 1, ARENA_SIZE))


@inline
def _floor_divide(numerator: int, denominator: int) -> int:
    """Compute `numerator // denominator` with the faster floating-point divider, which is exact at these sizes."""
    return int(np.floor(numerator / denominator))
