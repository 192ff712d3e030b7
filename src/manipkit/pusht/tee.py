"""The dimensions of the published Push-T benchmark, in pixels, with y pointing down.

Points and vectors in the plane are complex numbers, x + iy, so multiplying by e^(ia) turns by a.
"""

import math
from typing import NamedTuple


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


ARENA = 512
WALL_NEAR, WALL_FAR, WALL_RADIUS = 5, 506, 2
PUSHER_RADIUS = 15

# The T in its body frame. A pose is the frame's origin and angle.
BAR = Box(-60.0, 0.0, 60.0, 30.0)
STEM = Box(-15.0, 30.0, 15.0, 120.0)
PIECES = (BAR, STEM)
OUTLINE = (-60 + 0j, 60 + 0j, 60 + 30j, 15 + 30j, 15 + 120j, -15 + 120j, -15 + 30j, -60 + 30j)
AREA = 120.0 * 30.0 + 30.0 * 90.0
CENTRE = 45j  # The centre of gravity, unless an env is given another.
RADIUS = abs(15 + 120j - CENTRE)  # No point of the T is farther from CENTRE.
MOMENT = 3000.0  # The mass is 1.

GOAL_POSE = (256.0, 256.0, math.pi / 4)
PARKING_SPOT = -25j  # In the body frame: where a goal has the pusher, 10 px clear of the bar.
SOLVED_GAP_PX = 10.0  # How clear of the T the pusher must be, for an episode to count as solved.

# The pusher's PD law, `v += (STIFFNESS (target - x) - DAMPING v) dt`, runs every substep.
STIFFNESS, DAMPING = 100.0, 20.0
CONTROL_HZ, SUBSTEPS = 10, 10
DT = 1 / (CONTROL_HZ * SUBSTEPS)
