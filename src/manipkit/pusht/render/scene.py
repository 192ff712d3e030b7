"""Draws the parts of the Push-T scene on the full-size canvas, in gym-pusht's colours.

A `pose` is a (3,) array of x, y and angle, and a `position` a (2,) array, in px and radians in the world frame.
"""

from typing import NamedTuple

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import ANGLE, box_corners_in_world, rotation_from_angle, to_point
from manipkit.pusht.render.raster import (
    SEGMENT_RADIUS,
    Canvas,
    Pixel,
    Quad,
    draw_segment,
    fill_disc,
    fill_quad,
    nearest_pixel,
)
from manipkit.runtime.jit import inline, kernel, subroutine

FLOOR, GOAL, WALL, BLOCK_EDGE, BLOCK, PUSHER_EDGE, PUSHER = range(7)
PALETTE = np.array(
    [
        (255, 255, 255),  # FLOOR
        (144, 238, 144),  # GOAL
        (211, 211, 211),  # WALL
        (119, 136, 153),  # BLOCK_EDGE
        (143, 163, 184),  # BLOCK
        (65, 105, 225),  # PUSHER_EDGE
        (78, 126, 255),  # PUSHER
    ],
    np.uint8,
)
"""(colours, 3) the RGB value of each palette index."""

_PUSHER_EDGE_PX = 4
_OUTLINE_MARGIN_PX = SEGMENT_RADIUS + 1  # How far past the T's corners its outline may be drawn.


class Region(NamedTuple):
    """A rectangle of pixels, on the canvas or in an image. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int


EMPTY_REGION = Region(0, 0, 0, 0)


@kernel
def draw_background(pixels: np.ndarray, is_row_sampled: np.ndarray, goal_poses: np.ndarray) -> None:
    """Draw what never moves: the goals, and then the walls.

    Args:
        pixels: (512, 512) palette indices, already filled with `FLOOR`, which are drawn on in place.
        is_row_sampled: (512,) whether to draw each row.
        goal_poses: (goals, 3) the poses of the goals to draw. There may be none.
    """
    canvas = Canvas(pixels, is_row_sampled)
    for goal in range(len(goal_poses)):
        draw_goal(canvas, goal_poses[goal])

    top_left = Pixel(tee.WALL_NEAR, tee.WALL_NEAR)
    top_right = Pixel(tee.WALL_FAR, tee.WALL_NEAR)
    bottom_left = Pixel(tee.WALL_NEAR, tee.WALL_FAR)
    bottom_right = Pixel(tee.WALL_FAR, tee.WALL_FAR)
    draw_segment(canvas, bottom_left, top_left, WALL)
    draw_segment(canvas, top_left, top_right, WALL)
    draw_segment(canvas, top_right, bottom_right, WALL)
    draw_segment(canvas, bottom_left, bottom_right, WALL)


@subroutine
def draw_goal(canvas: Canvas, pose: np.ndarray) -> None:
    """Draw the goal: a green T with no outline."""
    for piece in range(len(tee.PIECES)):
        fill_quad(canvas, _piece_quad(piece, pose), GOAL)


@inline
def draw_block(canvas: Canvas, pose: np.ndarray) -> None:
    """Draw the T: the bar and then the stem, each with its own outline."""
    for piece in range(len(tee.PIECES)):
        quad = _piece_quad(piece, pose)
        fill_quad(canvas, quad, BLOCK)
        for corner in range(len(quad)):
            next_corner = (corner + 1) % len(quad)
            draw_segment(canvas, quad[corner], quad[next_corner], BLOCK_EDGE)


@inline
def draw_pusher(canvas: Canvas, position: np.ndarray) -> None:
    """Draw the pusher: a blue disc with a darker rim."""
    center = nearest_pixel(to_point(position))
    fill_disc(canvas, center, tee.PUSHER_RADIUS, PUSHER_EDGE)
    fill_disc(canvas, center, tee.PUSHER_RADIUS - _PUSHER_EDGE_PX, PUSHER)


@subroutine
def tee_region(pose: np.ndarray) -> Region:
    """Return a region that holds every pixel that `draw_block` or `draw_goal` draws. It may extend off the canvas."""
    origin = to_point(pose)
    rotation = rotation_from_angle(pose[ANGLE])
    left, top = nearest_pixel(origin)
    right, bottom = left, top
    for corner in tee.OUTLINE:
        x, y = nearest_pixel(origin + corner * rotation)
        left = min(left, x)
        top = min(top, y)
        right = max(right, x)
        bottom = max(bottom, y)
    margin = _OUTLINE_MARGIN_PX
    return Region(left - margin, top - margin, right + 1 + margin, bottom + 1 + margin)


@inline
def pusher_region(position: np.ndarray) -> Region:
    """Return a region that holds every pixel that `draw_pusher` draws. It may extend off the canvas."""
    x, y = nearest_pixel(to_point(position))
    return Region(x - tee.PUSHER_RADIUS, y - tee.PUSHER_RADIUS, x + tee.PUSHER_RADIUS, y + tee.PUSHER_RADIUS)


@subroutine
def _piece_quad(piece: int, pose: np.ndarray) -> Quad:
    """Return the pixels at the corners of one piece of a T."""
    a, b, c, d = box_corners_in_world(tee.PIECES[piece], to_point(pose), rotation_from_angle(pose[ANGLE]))
    return nearest_pixel(a), nearest_pixel(b), nearest_pixel(c), nearest_pixel(d)
