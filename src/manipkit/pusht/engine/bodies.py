"""The solver's records, and how the T is placed."""

from typing import Any

import numpy as np

from manipkit.pusht.plane import rotor
from manipkit.runtime.jit import inline

Record = Any  # One element of a structured array. Kernels reach its fields as attributes.

# Every possible contact has a fixed slot: the pusher on each piece, then two corners of each
# piece on each wall.
PUSHER_SLOTS = 2
SLOTS = PUSHER_SLOTS + 2 * 4 * 2

BODIES = np.dtype(
    [
        ("pusher", "c16"),
        ("pusher_vel", "c16"),
        ("cog", "c16"),  # The T moves as its centre of gravity and angle,
        ("angle", "f8"),
        ("origin", "c16"),  # and its body frame follows from those.
        ("turn", "c16"),
        ("vel", "c16"),
        ("spin", "f8"),
        ("bias_vel", "c16"),  # These undo overlap for one substep and carry no momentum.
        ("bias_spin", "f8"),
        ("tick", "i8"),
        ("cog_body", "c16"),
        ("friction", "f8"),
        ("retention", "f8"),  # The share of the T's velocity that outlasts a substep.
        ("bounds", "f8", (3, 4)),  # The rest is for `ordering`.
        ("filed_at", "i8", 3),
        ("lineup", "i8", 3),
        ("queue", "i1", SLOTS),
        ("queued", "i8"),
    ],
    align=True,
)

CONTACT = np.dtype(
    [
        ("tick", "i8"),  # When it last touched.
        ("feature", "i8"),  # Which corner touched, so that another inherits no impulse.
        ("normal", "c16"),  # Into the T.
        ("normal_lever", "f8"),  # The torque of a unit impulse along the normal,
        ("tangent_lever", "f8"),  # and of one across it.
        ("normal_mass", "f8"),
        ("tangent_mass", "f8"),
        ("bias_speed", "f8"),
        ("push", "f8"),  # The impulses so far: along the normal, across it, and against overlap.
        ("drag", "f8"),
        ("bias_push", "f8"),
        ("continued", "i8"),  # Whether it touched in the substep before, too.
    ]
)

# A contact that returns within this many substeps starts from its old impulse.
MEMORY_TICKS = 3


@inline
def wall_slot(piece: int, wall: int) -> int:
    """The first of the two. The walls are left, top, right and bottom."""
    return PUSHER_SLOTS + 2 * (4 * piece + wall)


@inline
def place(bodies: Record, pusher: complex, origin: complex, angle: float) -> None:
    """Put both bodies at rest, with no memory of earlier contacts."""
    bodies.pusher = pusher
    bodies.origin = origin
    bodies.angle = angle
    bodies.turn = rotor(angle)
    bodies.cog = origin + bodies.cog_body * bodies.turn
    bodies.pusher_vel = bodies.vel = bodies.bias_vel = 0j
    bodies.spin = bodies.bias_spin = 0.0
    bodies.tick += MEMORY_TICKS + 1
