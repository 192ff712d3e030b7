"""The records that hold the engine's state between substeps.

Vectors are in the world frame and in px, unless their name ends in `_body`. The T has unit mass, so an impulse is in
px/s.
"""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import rotation_from_angle
from manipkit.runtime.jit import Record, inline

PIECE_COUNT = len(tee.PIECES)
SHAPE_COUNT = PIECE_COUNT + 1
"""The number of moving shapes: the T's pieces and the pusher."""
WALL_COUNT = 4
"""The walls are numbered left, top, right, bottom."""
CONTACTS_PER_WALL = 2
"""A piece touches a wall at up to two points, the ends of one edge."""

PUSHER_SLOTS = PIECE_COUNT
"""Every possible contact has a fixed slot. The first slots hold the pusher's contact with each piece."""
SLOTS = PUSHER_SLOTS + PIECE_COUNT * WALL_COUNT * CONTACTS_PER_WALL
"""The number of contact slots in a world. The walls' slots follow the pusher's: see `wall_slot`."""

CONTACT_PERSISTENCE = 3
"""A contact that returns within this many substeps starts from its old impulse."""

BODIES = np.dtype(
    [
        ("pusher_pos", "c16"),
        ("pusher_vel", "c16"),
        # The T is integrated as its centre of gravity and its angle.
        ("cog", "c16"),
        ("angle", "f8"),
        # Its body frame follows from those two. The rotation is e^(i angle).
        ("origin", "c16"),
        ("rotation", "c16"),
        # The T's velocity at its centre of gravity, in px/s and rad/s.
        ("linear_vel", "c16"),
        ("angular_vel", "f8"),
        # The bias velocity undoes overlap. It lasts for one substep and carries no momentum.
        ("bias_linear_vel", "c16"),
        ("bias_angular_vel", "f8"),
        ("tick", "i8"),  # A clock that counts substeps, and never goes back.
        ("cog_body", "c16"),
        ("friction", "f8"),  # The Coulomb coefficient between the pusher and the T.
        ("velocity_retention", "f8"),  # The fraction of the T's velocity that is left after a substep.
        # The broad phase of each moving shape, which `ordering` explains.
        ("bounds_min", "c16", SHAPE_COUNT),
        ("bounds_max", "c16", SHAPE_COUNT),
        ("inserted_tick", "i8", SHAPE_COUNT),
        ("leaf_order", "i8", SHAPE_COUNT),
        # The first `contact_count` entries are the slots that touch, in the order in which they are solved.
        ("solve_order", "i1", SLOTS),
        ("contact_count", "i8"),
    ],
    align=True,
)
"""The pusher and the T of one world. Kernels call such a record `bodies`."""

CONTACT = np.dtype(
    [
        ("tick", "i8"),  # The substep in which the contact last touched.
        ("feature", "i8"),  # Identifies the corner that touched, so that another corner inherits no impulse.
        ("normal", "c16"),  # A unit vector into the T. The tangent is i times the normal.
        # The lever arms about the centre of gravity: the torque of a unit force along the normal and the tangent.
        ("normal_lever", "f8"),
        ("tangent_lever", "f8"),
        # The effective masses: the impulse that changes the contact point's speed by 1 px/s.
        ("normal_mass", "f8"),
        ("tangent_mass", "f8"),
        ("bias_speed", "f8"),  # The speed at which the overlap should shrink, in px/s.
        # The impulses accumulated so far. The bias impulse acts on the bias velocity alone.
        ("normal_impulse", "f8"),
        ("tangent_impulse", "f8"),
        ("bias_impulse", "f8"),
        ("warm_start", "i8"),  # 1 if the same two shapes also touched in the previous substep.
    ]
)
"""One contact slot. A world has a (SLOTS,) array of them, which kernels call `contacts`."""


@inline
def wall_slot(piece: int, wall: int) -> int:
    """Return the first of the two consecutive slots for the contacts between a piece of the T and a wall."""
    return PUSHER_SLOTS + CONTACTS_PER_WALL * (WALL_COUNT * piece + wall)


@inline
def to_body(bodies: Record, point: complex) -> complex:
    """Transform a point from the world frame to the T's body frame."""
    return (point - bodies.origin) * bodies.rotation.conjugate()


@inline
def to_world(bodies: Record, point_body: complex) -> complex:
    """Transform a point from the T's body frame to the world frame."""
    return bodies.origin + point_body * bodies.rotation


@inline
def place(bodies: Record, pusher_pos: complex, origin: complex, angle: float) -> None:
    """Put the pusher and the T at rest, and make every earlier contact expire.

    Args:
        bodies: The world to change. Its `cog_body` must already be set.
        pusher_pos: The pusher's centre in the world frame, in px.
        origin: The T's origin in the world frame, in px.
        angle: The T's angle in radians.
    """
    bodies.pusher_pos = pusher_pos
    bodies.origin = origin
    bodies.angle = angle
    bodies.rotation = rotation_from_angle(angle)
    bodies.cog = to_world(bodies, bodies.cog_body)

    bodies.pusher_vel = 0j
    bodies.linear_vel = 0j
    bodies.angular_vel = 0.0
    bodies.bias_linear_vel = 0j
    bodies.bias_angular_vel = 0.0

    bodies.tick += CONTACT_PERSISTENCE + 1
