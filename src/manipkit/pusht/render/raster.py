"""Fills shapes on a canvas of palette indices, covering the pixels that pygame would."""

from typing import NamedTuple

import numpy as np

from manipkit.pusht.tee import ARENA
from manipkit.runtime.jit import inline, subroutine

Pixel = tuple[int, int]
Quad = tuple[Pixel, Pixel, Pixel, Pixel]


class Canvas(NamedTuple):
    pixels: np.ndarray
    sampled: np.ndarray  # A flag a row. Rows that the picture will not sample are not drawn.


@inline
def nearest_pixel(point: complex) -> Pixel:
    return round(point.real), round(point.imag)


@inline
def _fill_span(canvas: Canvas, y: int, left: int, right: int, colour: int) -> None:
    row = canvas.pixels[y, max(left, 0) : max(right + 1, 0)]
    for x in range(len(row)):
        row[x] = colour


@inline
def _rows(top: int, bottom: int) -> range:
    return range(max(top, 0), min(bottom + 1, ARENA))


@inline
def _floor_ratio(numerator: int, denominator: int) -> int:
    """`//`, through the faster floating-point divider. Exact at the sizes used here."""
    return int(np.floor(numerator / denominator))


@subroutine
def fill_quad(canvas: Canvas, quad: Quad, colour: int) -> None:
    """A convex quadrilateral, with its outline."""
    top = min(quad[0][1], quad[1][1], quad[2][1], quad[3][1])
    bottom = max(quad[0][1], quad[1][1], quad[2][1], quad[3][1])
    for y in _rows(top, bottom):
        if canvas.sampled[y]:
            span = ARENA, -1
            span = _widen(span, quad[0], quad[1], y)
            span = _widen(span, quad[1], quad[2], y)
            span = _widen(span, quad[2], quad[3], y)
            span = _widen(span, quad[3], quad[0], y)
            _fill_span(canvas, y, span[0], span[1], colour)


@inline
def _widen(span: tuple[int, int], start: Pixel, end: Pixel, y: int) -> tuple[int, int]:
    """Stretch a row's span to where an edge crosses it."""
    (x0, y0), (x1, y1) = start, end
    if y0 == y1 or (y - y0) * (y - y1) > 0:
        return span
    x = x0 + _floor_ratio((y - y0) * (x1 - x0), y1 - y0)
    return min(span[0], x), max(span[1], x)


@subroutine
def fill_disc(canvas: Canvas, centre: Pixel, radius: int, colour: int) -> None:
    """A midpoint circle around the top left corner of the centre pixel."""
    x, middle = centre
    for y in _rows(middle - radius, middle + radius - 1):
        if canvas.sampled[y]:
            row = y - middle + 1 if y >= middle else middle - y
            half = int(np.sqrt(radius * radius - row * row) + 0.5)
            if half < row:
                half = int(np.sqrt(radius * radius - (row - 0.5) ** 2))
            _fill_span(canvas, y, x - half, x + half - 1, colour)


@subroutine
def stroke(canvas: Canvas, start: Pixel, end: Pixel, colour: int) -> None:
    """A segment of radius 2, which gym-pusht makes of a 4 px line, a quadrilateral and two caps."""
    (x0, y0), (x1, y1) = start, end
    run, rise = abs(x1 - x0), abs(y1 - y0)
    if run <= rise:
        _steep_line(canvas, start, end, colour)
    else:
        _shallow_line(canvas, start, end, colour)
    scale = 2 / np.sqrt(run * run + rise * rise)
    dx, dy = round(rise * scale), round(run * scale)
    sides = (x0 - dx, y0 - dy), (x0 + dx, y0 + dy), (x1 + dx, y1 + dy), (x1 - dx, y1 - dy)
    fill_quad(canvas, sides, colour)
    fill_disc(canvas, start, 2, colour)
    fill_disc(canvas, end, 2, colour)


@inline
def _steep_line(canvas: Canvas, start: Pixel, end: Pixel, colour: int) -> None:
    """Bresenham's line, widened by one pixel to the left and two to the right."""
    (x0, y0), (x1, y1) = start, end
    run, rise = abs(x1 - x0), abs(y1 - y0)
    for y in _rows(min(y0, y1), max(y0, y1)):
        if canvas.sampled[y]:
            across = _floor_ratio(2 * abs(y - y0) * run + rise - 1, 2 * rise)
            x = x0 + across if x1 > x0 else x0 - across
            _fill_span(canvas, y, x - 1, x + 2, colour)


@inline
def _shallow_line(canvas: Canvas, start: Pixel, end: Pixel, colour: int) -> None:
    """Bresenham's line, widened by one pixel upwards and two downwards."""
    (x0, y0), (x1, y1) = start, end
    run, rise = abs(x1 - x0), abs(y1 - y0)
    for y in _rows(min(y0, y1) - 1, max(y0, y1) + 2):
        if canvas.sampled[y]:
            # This row shows the part of the thin line that has climbed `level` to `level + 3` rows.
            level = y - 2 - y0 if y1 > y0 else y0 - y - 1
            first = 0 if level <= 0 else _floor_ratio((2 * level - 1) * run, 2 * rise) + 1
            last = run if level + 3 >= rise else _floor_ratio((2 * level + 7) * run, 2 * rise)
            left, right = (x0 + first, x0 + last) if x1 > x0 else (x0 - last, x0 - first)
            _fill_span(canvas, y, left, right, colour)
