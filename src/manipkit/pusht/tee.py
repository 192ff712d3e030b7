"""The dimensions and constants of the published Push-T benchmark.

Lengths are in pixels (px), angles in radians and times in seconds. Points and vectors are complex numbers, x + iy.
There are two frames:

- The world frame has its origin at the arena's top left corner, with x to the right and y down. A positive angle is
  therefore clockwise on the screen.
- The body frame moves with the T. Its origin is the middle of the bar's top edge, and its y axis runs down the stem.

A pose of the T is (x, y, angle): the body frame's origin and angle in the world frame.
"""

import math
from typing import NamedTuple


class Box(NamedTuple):
    """An axis-aligned rectangle, in px. As y points down, `top` is less than `bottom`."""

    left: float
    top: float
    right: float
    bottom: float


ARENA_SIZE = 512
"""The side of the square arena."""
WALL_NEAR = 5
"""The coordinate of the centre lines of the left and top walls."""
WALL_FAR = 506
"""The coordinate of the centre lines of the right and bottom walls."""
WALL_RADIUS = 2
"""Half the thickness of a wall."""
WALLS_CENTER = complex(WALL_NEAR + WALL_FAR, WALL_NEAR + WALL_FAR) / 2
"""The point midway between the walls, which is half a pixel from the arena's centre along each axis."""

PUSHER_RADIUS = 15

BAR = Box(-60.0, 0.0, 60.0, 30.0)
STEM = Box(-15.0, 30.0, 15.0, 120.0)
PIECES = (BAR, STEM)
"""The two convex pieces of the T, in the body frame."""
OUTLINE = (-60 + 0j, 60 + 0j, 60 + 30j, 15 + 30j, 15 + 120j, -15 + 120j, -15 + 30j, -60 + 30j)
"""The corners of the T in the body frame, clockwise on the screen from the bar's top left."""
AREA = 120.0 * 30.0 + 30.0 * 90.0
"""The area of the T, in px^2."""
CENTER = 45j
"""The centre of the T in the body frame. It is also the centre of gravity, unless an env sets `block_cog`."""
BOUNDING_RADIUS = abs(15 + 120j - CENTER)
"""The distance from the T's centre to its farthest point, a corner of the stem."""
INERTIA = 3000.0
"""The T's moment of inertia, in px^2. Its mass is 1."""

GOAL_POSE = (256.0, 256.0, math.pi / 4)
"""The pose that the T must reach, unless an env sets `goal_pose`."""
GOAL_PUSHER_POSITION = -25j
"""Where a goal state has the pusher, in the body frame: 10 px clear of the bar."""
SOLVED_GAP_PX = 10.0
"""The least gap between the pusher's rim and the T for an episode to count as solved."""

STIFFNESS = 100.0
"""The proportional gain of the pusher's PD law, `v += (STIFFNESS (target - x) - DAMPING v) DT`, in 1/s^2."""
DAMPING = 20.0
"""The derivative gain of the pusher's PD law, in 1/s."""
CONTROL_HZ = 10
SUBSTEPS = 10
"""The physics substeps in one control step. The PD law runs in every substep."""
DT = 1 / (CONTROL_HZ * SUBSTEPS)
"""The duration of a substep."""
