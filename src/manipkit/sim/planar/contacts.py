"""Finds where the pusher and the walls touch the T."""

import numpy as np

from manipkit.core import tee
from manipkit.core.jit import inline, subroutine
from manipkit.core.plane import box_distance, corners, cross, dot, scaled
from manipkit.sim.planar.bodies import MEMORY_TICKS, Record, wall_slot

# Overlap up to the slop is left alone, and a tenth of the rest is undone every 1/60 s. Chipmunk
# writes both constants in single precision.
_SLOP_PX = float(np.float32(0.1))
_BIAS_RATE = (1 - (float(np.float32(0.9)) ** 60) ** tee.DT) / tee.DT

_MIDDLE = complex(1, 1) * (tee.WALL_NEAR + tee.WALL_FAR) / 2
_HALF_SIDE = (tee.WALL_FAR - tee.WALL_NEAR) / 2
_INWARD = (1 + 0j, 1j, -1 + 0j, -1j)


@inline
def touch_pusher(bodies: Record, contacts: np.ndarray) -> bool:
    pusher_body = (bodies.pusher - bodies.origin) * bodies.turn.conjugate()
    if dot(pusher_body - tee.CENTRE, pusher_body - tee.CENTRE) > (tee.RADIUS + tee.PUSHER_RADIUS + 1) ** 2:
        return False
    touched = False
    for piece in range(2):
        distance, outward = box_distance(tee.PIECES[piece], pusher_body)
        if distance <= tee.PUSHER_RADIUS:
            normal, contact = -outward * bodies.turn, contacts[piece]
            point = bodies.pusher + scaled(normal, distance)
            _open(bodies, contact, point, normal, distance - tee.PUSHER_RADIUS, 0, contact.tick)
            touched = True
    return touched


@inline
def touch_walls(bodies: Record, contacts: np.ndarray) -> bool:
    off_middle = bodies.origin + tee.CENTRE * bodies.turn - _MIDDLE
    free = _HALF_SIDE - tee.WALL_RADIUS - tee.RADIUS - 1
    if abs(off_middle.real) < free and abs(off_middle.imag) < free:
        return False
    touched = False
    for wall in range(4):
        if dot(off_middle, _INWARD[wall]) <= -free:
            for piece in range(2):
                touched |= _touch_wall(bodies, contacts, piece, wall)
    return touched


@subroutine
def _touch_wall(bodies: Record, contacts: np.ndarray, piece: int, wall: int) -> bool:
    """The two ends of the edge that faces a wall can touch it."""
    points = corners(tee.PIECES[piece], bodies.origin, bodies.turn)
    normal = _INWARD[wall]
    on_wall = _MIDDLE - scaled(normal, _HALF_SIDE)
    from_wall = scaled(points[0] + points[2], 0.5) - on_wall
    if abs(cross(normal, from_wall)) > _HALF_SIDE + tee.PUSHER_RADIUS:
        return False
    # The pusher is unstoppable, so it can force a piece halfway through. The wall then expels it.
    outside = dot(normal, from_wall) < 0
    if outside:
        normal = -normal

    normal_body = normal * bodies.turn.conjugate()
    if abs(normal_body.imag) > abs(normal_body.real):
        edge = 0 if normal_body.imag > 0 else 2
    else:
        edge = 3 if normal_body.real > 0 else 1

    slot = wall_slot(piece, wall)
    last_touch = max(contacts[slot].tick, contacts[slot + 1].tick)
    touched = False
    for end in range(2):
        corner = (edge + 1 - end) % 4
        gap = dot(points[corner] - on_wall, normal) - tee.WALL_RADIUS
        if gap <= 0:
            _open(bodies, contacts[slot + end], points[corner], normal, gap, corner + 4 * outside, last_touch)
            touched = True
    return touched


@inline
def _open(
    bodies: Record,
    contact: Record,
    point: complex,
    normal: complex,
    gap: float,
    feature: int,
    last_touch: int,
) -> None:
    """Ready a contact for the solver. `last_touch` is when the same two shapes last met."""
    age = bodies.tick - last_touch
    if age > MEMORY_TICKS or contact.tick != last_touch or contact.feature != feature:
        contact.push = contact.drag = 0.0
    contact.continued = age == 1
    contact.tick = bodies.tick
    contact.feature = feature
    contact.normal = normal
    contact.normal_lever = cross(point - bodies.cog, normal)
    contact.tangent_lever = dot(point - bodies.cog, normal)
    contact.normal_mass = tee.MOMENT / (tee.MOMENT + contact.normal_lever * contact.normal_lever)
    contact.tangent_mass = tee.MOMENT / (tee.MOMENT + contact.tangent_lever * contact.tangent_lever)
    contact.bias_speed = -_BIAS_RATE * min(0.0, gap + _SLOP_PX)
    contact.bias_push = 0.0
