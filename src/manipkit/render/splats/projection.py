"""From Gaussians in space to their footprints in one picture, nearest first."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from manipkit.geometry import space
from manipkit.render.splats.records import FOOTPRINT, LOG_FAINTEST
from manipkit.render.splats.scan import Scan
from manipkit.runtime.jit import Record, inline, kernel, vectorised
from manipkit.runtime.threads import map_rows

# As in the paper's rasteriser, which scans are fitted through.
_BLUR_PX2 = 0.3
_WIDEST_SLANT = 1.3

_MARGIN_PX = math.sqrt(-2 * LOG_FAINTEST * _BLUR_PX2)
_GROUND_SLACK_M, _GROUND_SLACK_PX = 0.03, 4
_SPLATS_PER_THREAD = 4_000


class Footprints(NamedTuple):
    records: np.ndarray
    rows: np.ndarray
    """Their first and end rows again, close together, since every band of tiles searches them."""


def project(scan: Scan, is_ground: np.ndarray, lens: np.ndarray) -> Footprints:
    """A splat that `is_ground` covers only what lies well behind it, and so nothing that stands on it."""
    in_sight = np.empty(len(scan.balls), bool)
    map_rows(partial(_cull, lens), scan.balls, in_sight, grain=25 * _SPLATS_PER_THREAD)
    chosen = np.flatnonzero(in_sight)
    records = np.empty(len(chosen), FOOTPRINT)
    arrays = scan.balls, scan.shapes, scan.harmonics, is_ground
    map_rows(partial(_project, lens, *arrays), chosen, records, grain=_SPLATS_PER_THREAD)
    # Positive floats sort as their bits do. With the place below them, ties keep the file's order in the fastest sort.
    keys = records["depth"].view(np.int32).astype(np.int64) << 32 | np.arange(len(records))
    order = np.sort(keys[records["depth"] > 0]) & 0xFFFFFFFF
    records = records.view(np.uint8).reshape(-1, FOOTPRINT.itemsize).take(order, axis=0).view(FOOTPRINT)[:, 0]
    return Footprints(records, np.ascontiguousarray(records["rows"]))


@vectorised
def _seen(lens: Record, offset: space.Vector) -> space.Vector:
    return (
        space.dot(offset, space.vector(lens.right)),
        space.dot(offset, space.vector(lens.down)),
        space.dot(offset, space.vector(lens.forward)),
    )


@inline
def _widest(lens: Record) -> tuple[float, float]:
    return _WIDEST_SLANT * lens.width / 2 / lens.focal, _WIDEST_SLANT * lens.height / 2 / lens.focal


@kernel
def _cull(lenses: np.ndarray, balls: np.ndarray, in_sight: np.ndarray) -> None:
    lens = lenses[0]
    unit, (slant_x, slant_y) = space.norm(space.vector(lens.forward)), _widest(lens)
    reach_x, reach_y = unit * math.hypot(1, slant_x), unit * math.hypot(1, slant_y)
    edge_x, edge_y = (lens.width / 2 + _MARGIN_PX) / lens.focal, (lens.height / 2 + _MARGIN_PX) / lens.focal
    for index in range(len(balls)):
        x, y, depth = _seen(lens, space.subtract(space.vector(balls[index]), space.vector(lens.eye)))
        radius = balls[index, 3]
        in_sight[index] = (
            (radius > 0)
            & (depth > lens.near)
            & (depth < lens.far)
            & (abs(x) < edge_x * depth + reach_x * radius)
            & (abs(y) < edge_y * depth + reach_y * radius)
        )


@kernel
def _project(
    lenses: np.ndarray,
    balls: np.ndarray,
    shapes: np.ndarray,
    harmonics: np.ndarray,
    is_ground: np.ndarray,
    chosen: np.ndarray,
    footprints: np.ndarray,
) -> None:
    """One that covers no pixel's centre gets the depth 0."""
    lens = lenses[0]
    unit = space.norm(space.vector(lens.forward))
    for place in range(len(chosen)):
        index, footprint = chosen[place], footprints[place]
        offset = space.subtract(space.vector(balls[index]), space.vector(lens.eye))
        if _outline(lens, _seen(lens, offset), shapes[index], footprint):
            _colour(harmonics[index], space.scale(offset, 1 / space.norm(offset)), footprint)
            slack = unit * balls[index, 3] + _GROUND_SLACK_M + _GROUND_SLACK_PX * footprint.depth / lens.focal
            footprint.behind = footprint.depth + is_ground[index] * slack
        else:
            footprint.depth = 0


@vectorised
def _outline(lens: Record, centre: space.Vector, shape: np.ndarray, footprint: Record) -> bool:
    """The covariance in the picture is J W S S' W' J', where S holds the axes and J is the projection's Jacobian."""
    x, y, depth = centre
    widest_x, widest_y = _widest(lens)
    slant_x, slant_y = min(max(x / depth, -widest_x), widest_x), min(max(y / depth, -widest_y), widest_y)
    pixels, xx, xy, yy = lens.focal / depth, _BLUR_PX2, 0.0, _BLUR_PX2
    for axis in range(3):
        right, down, forward = _seen(lens, space.vector(shape[3 * axis :]))
        across, along = pixels * (right - slant_x * forward), pixels * (down - slant_y * forward)
        xx, xy, yy = xx + across * across, xy + across * along, yy + along * along

    column, row, room = lens.width / 2 + pixels * x, lens.height / 2 + pixels * y, 2 * (shape[9] - LOG_FAINTEST)
    left, end_column = _covered(column, math.sqrt(room * xx), lens.width)
    top, end_row = _covered(row, math.sqrt(room * yy), lens.height)
    footprint.x, footprint.y, footprint.depth, footprint.log_opacity = column, row, depth, shape[9]
    footprint.slope, footprint.down = xy / yy, math.sqrt(0.5 / yy)
    footprint.across = math.sqrt(0.5 / max(xx - xy * xy / yy, _BLUR_PX2))
    space.store((left, end_column), footprint.columns), space.store((top, end_row), footprint.rows)
    return left < end_column and top < end_row


@vectorised
def _covered(middle: float, radius: float, count: float) -> tuple[int, int]:
    """The range of the pixels whose centres lie within."""
    return int(min(max(middle - radius + 0.5, 0), count)), int(min(max(middle + radius + 0.5, 0), count))


@vectorised
def _colour(terms: np.ndarray, towards: space.Vector, footprint: Record) -> None:
    """Real spherical harmonics, with the Condon-Shortley phase, by degree and then by order."""
    x, y, z = towards
    xx, yy, zz = x * x, y * y, z * z
    colour = _summed((0.5, 0.5, 0.5), terms, (0.28209479,))
    if len(terms) > 1:
        colour = _summed(colour, terms[1:], space.scale((-y, z, -x), 0.48860251))
    if len(terms) > 4:
        second = (
            1.09254843 * x * y,
            -1.09254843 * y * z,
            0.31539157 * (3 * zz - 1),
            -1.09254843 * x * z,
            0.54627422 * (xx - yy),
        )
        colour = _summed(colour, terms[4:], second)
    if len(terms) > 9:
        third = (
            -0.59004359 * y * (3 * xx - yy),
            2.89061144 * x * y * z,
            -0.45704580 * y * (5 * zz - 1),
            0.37317633 * z * (5 * zz - 3),
            -0.45704580 * x * (5 * zz - 1),
            1.44530572 * z * (xx - yy),
            -0.59004359 * x * (xx - 3 * yy),
        )
        colour = _summed(colour, terms[9:], third)
    space.store((max(colour[0], 0.0), max(colour[1], 0.0), max(colour[2], 0.0)), footprint.colour)


@vectorised
def _summed(colour: space.Vector, terms: np.ndarray, weights: Any) -> space.Vector:
    for term in range(len(weights)):
        colour = space.add(colour, space.scale(space.vector(terms[term]), weights[term]))
    return colour
