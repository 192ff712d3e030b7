"""Turns part of a canvas into RGB at another size, with the arithmetic of OpenCV's `resize`."""

import numpy as np

from manipkit.pusht.render.scene import PALETTE, Region
from manipkit.pusht.tee import ARENA
from manipkit.runtime.jit import inline, subroutine

# An axis's taps have a row for each pixel of the picture: the canvas lines that it mixes, and
# their weights out of _ONE.
TAP = np.dtype([("line", "u2"), ("weight", "i2")])
_ONE = 2048


def bilinear_taps(size: int) -> np.ndarray:
    position = ((np.arange(size) + 0.5) * (ARENA / size) - 0.5).astype(np.float32).clip(0, ARENA - 1)
    before = np.floor(position)
    taps = np.zeros((size, 2), TAP)
    taps["line"] = np.stack([before, np.ceil(position)], axis=1)
    taps["weight"] = np.rint(np.stack([1 - (position - before), position - before], axis=1) * _ONE)
    return taps


def area_taps(size: int) -> np.ndarray:
    """For sizes up to 256, which take at least three taps."""
    scale = ARENA / size
    start = np.arange(size)[:, None] * ARENA / size
    lines = np.floor(start) + np.arange(int(np.ceil(scale)) + 1)
    overlap = (np.minimum(lines + 1, start + scale) - np.maximum(lines, start)).clip(0)
    taps = np.zeros(lines.shape, TAP)
    taps["line"] = np.minimum(lines, np.ceil(start + scale - 1e-9) - 1)
    taps["weight"] = np.rint(overlap / scale * _ONE)
    return taps


@subroutine
def affected(region: Region, columns: np.ndarray, rows: np.ndarray) -> Region:
    """The part of the picture that samples a region of the canvas."""
    left, right = _affected_lines(region[0], region[2], columns)
    top, bottom = _affected_lines(region[1], region[3], rows)
    return (left, top, right, bottom) if left < right and top < bottom else (0, 0, 0, 0)


@inline
def _affected_lines(start: int, stop: int, taps: np.ndarray) -> tuple[int, int]:
    size = len(taps)
    return max((start - 1) * size // ARENA, 0), min((stop + 1) * size // ARENA + 1, size)


@subroutine
def resample(canvas: np.ndarray, picture: np.ndarray, part: Region, columns: np.ndarray, rows: np.ndarray) -> None:
    left, top, right, bottom = part
    for y in range(top, bottom):
        line = picture[y, left:right]
        if len(rows) == len(columns) == ARENA:
            _copy_line(canvas[y, left:right], line)
        elif rows.shape[1] == 2:
            _bilinear_line(canvas, line, columns[left:right], rows[y])
        else:
            _area_line(canvas, line, columns[left:right], rows[y])


@inline
def _copy_line(colours: np.ndarray, line: np.ndarray) -> None:
    for x in range(len(colours)):
        _paint(line, x, colours[x])


@inline
def _bilinear_line(canvas: np.ndarray, line: np.ndarray, columns: np.ndarray, row: np.ndarray) -> None:
    above, below = canvas[row[0].line], canvas[row[1].line]
    for x in range(len(line)):
        left, right = columns[x, 0], columns[x, 1]
        a, b, c, d = above[left.line], above[right.line], below[left.line], below[right.line]
        if (a ^ b) | (a ^ c) | (a ^ d) == 0:
            _paint(line, x, a)
            continue
        for channel in range(3):
            upper = (PALETTE[a, channel] * left.weight + PALETTE[b, channel] * right.weight) >> 4
            lower = (PALETTE[c, channel] * left.weight + PALETTE[d, channel] * right.weight) >> 4
            line[x, channel] = ((row[0].weight * upper >> 16) + (row[1].weight * lower >> 16) + 2) >> 2


@inline
def _area_line(canvas: np.ndarray, line: np.ndarray, columns: np.ndarray, row: np.ndarray) -> None:
    for x in range(len(line)):
        first, mixed = canvas[row[0].line, columns[x, 0].line], 0
        for i in range(len(row)):
            for j in range(columns.shape[1]):
                mixed |= canvas[row[i].line, columns[x, j].line] ^ first
        if not mixed:
            _paint(line, x, first)
            continue
        for channel in range(3):
            total = 0
            for i in range(len(row)):
                for j in range(columns.shape[1]):
                    colour = canvas[row[i].line, columns[x, j].line]
                    total += PALETTE[colour, channel] * row[i].weight * columns[x, j].weight
            line[x, channel] = round(total / _ONE**2)


@inline
def _paint(line: np.ndarray, x: int, colour: int) -> None:
    red, green, blue = PALETTE[colour, 0], PALETTE[colour, 1], PALETTE[colour, 2]
    line[x, 0], line[x, 1], line[x, 2] = red, green, blue
