"""What a Push-T picture shows, at 512 x 512."""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import corners, rotor
from manipkit.pusht.render.raster import Canvas, Quad, fill_disc, fill_quad, nearest_pixel, stroke
from manipkit.runtime.jit import inline, kernel, subroutine

Region = tuple[int, int, int, int]  # Left, top, right and bottom; the last two are exclusive.

FLOOR, GOAL, WALL, BLOCK_EDGE, BLOCK, PUSHER_EDGE, PUSHER = range(7)
PALETTE = np.array(
    [
        (255, 255, 255),
        (144, 238, 144),
        (211, 211, 211),
        (119, 136, 153),
        (143, 163, 184),
        (65, 105, 225),
        (78, 126, 255),
    ],
    np.uint8,
)


@kernel
def draw_backdrop(pixels: np.ndarray, every_row: np.ndarray, goal_poses: np.ndarray) -> None:
    """The walls, and the goals given, on a canvas of floor."""
    canvas = Canvas(pixels, every_row)
    for goal in range(len(goal_poses)):
        draw_goal(canvas, goal_poses[goal])
    near, far = tee.WALL_NEAR, tee.WALL_FAR
    for start, end in (
        ((near, far), (near, near)),
        ((near, near), (far, near)),
        ((far, near), (far, far)),
        ((near, far), (far, far)),
    ):
        stroke(canvas, start, end, WALL)


@subroutine
def draw_goal(canvas: Canvas, pose: np.ndarray) -> None:
    for piece in range(2):
        fill_quad(canvas, _quad(piece, pose), GOAL)


@inline
def draw_block(canvas: Canvas, pose: np.ndarray) -> None:
    for piece in range(2):
        quad = _quad(piece, pose)
        fill_quad(canvas, quad, BLOCK)
        for corner in range(4):
            stroke(canvas, quad[corner], quad[(corner + 1) % 4], BLOCK_EDGE)


@inline
def draw_pusher(canvas: Canvas, position: np.ndarray) -> None:
    centre = nearest_pixel(complex(position[0], position[1]))
    fill_disc(canvas, centre, tee.PUSHER_RADIUS, PUSHER_EDGE)
    fill_disc(canvas, centre, tee.PUSHER_RADIUS - 4, PUSHER)


@subroutine
def tee_region(pose: np.ndarray) -> Region:
    origin, turn = complex(pose[0], pose[1]), rotor(pose[2])
    left, top = right, bottom = nearest_pixel(origin)
    for corner in tee.OUTLINE:
        x, y = nearest_pixel(origin + corner * turn)
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    return left - 3, top - 3, right + 4, bottom + 4


@inline
def pusher_region(position: np.ndarray) -> Region:
    x, y = nearest_pixel(complex(position[0], position[1]))
    return x - tee.PUSHER_RADIUS, y - tee.PUSHER_RADIUS, x + tee.PUSHER_RADIUS, y + tee.PUSHER_RADIUS


@subroutine
def _quad(piece: int, pose: np.ndarray) -> Quad:
    a, b, c, d = corners(tee.PIECES[piece], complex(pose[0], pose[1]), rotor(pose[2]))
    return nearest_pixel(a), nearest_pixel(b), nearest_pixel(c), nearest_pixel(d)
