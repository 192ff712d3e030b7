"""Finds where the pusher and the walls touch the T."""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.bodies import MEMORY_TICKS, Record, wall_slot
from manipkit.pusht.plane import box_distance, clamp, corners, cross, dot, length, scaled
from manipkit.pusht.tee import Box
from manipkit.runtime.jit import inline, subroutine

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
    """Up to two contacts, where the ends of the wall and of the edge that faces it overlap."""
    inward, back = _INWARD[wall], bodies.turn.conjugate()
    start, end = _MIDDLE - _HALF_SIDE * (1 + 1j) * inward, _MIDDLE - _HALF_SIDE * (1 - 1j) * inward
    box = tee.PIECES[piece]
    distance, normal_body = _separation(box, (start - bodies.origin) * back, (end - bodies.origin) * back)
    if distance > tee.WALL_RADIUS:
        return False
    normal = normal_body * bodies.turn
    # The pusher is unstoppable, so it can force a piece through. The wall then acts from outside.
    outside = dot(normal, inward) <= 0
    if outside:
        start, end = end, start

    if abs(normal_body.imag) > abs(normal_body.real):
        edge = 0 if normal_body.imag > 0 else 2
    else:
        edge = 3 if normal_body.real > 0 else 1
    points = corners(box, bodies.origin, bodies.turn)

    slot = wall_slot(piece, wall)
    last_touch, touched = max(contacts[slot].tick, contacts[slot + 1].tick), False
    for side in range(2):
        corner = (edge + 1 - side) % 4
        point = _level_with(points[edge], points[(edge + 1) % 4], end if side else start, normal)
        gap = dot(point - _level_with(start, end, points[corner], normal), normal) - tee.WALL_RADIUS
        if gap <= 0:
            _open(bodies, contacts[slot + side], point, normal, gap, corner + 4 * outside, last_touch)
            touched = True
    return touched


@inline
def _separation(box: Box, start: complex, end: complex) -> tuple[float, complex]:
    """From a segment to a box: the distance, negative in overlap, and the direction to part them."""
    middle = complex(box.left + box.right, box.top + box.bottom) / 2
    half_width, half_height = (box.right - box.left) / 2, (box.bottom - box.top) / 2
    across = scaled((end - start) * 1j, 1 / (2 * _HALF_SIDE))
    distance, normal = -np.inf, 0j
    for axis in (across, -across, 1 + 0j, -1 + 0j, 1j, -1j):
        extent = abs(axis.real) * half_width + abs(axis.imag) * half_height
        clear = min(dot(axis, middle - start), dot(axis, middle - end)) - extent
        if clear > distance:
            distance, normal = clear, axis
    if 0 < distance <= tee.WALL_RADIUS:
        # No edge's normal gives the true distance between a corner and the segment's end.
        tip, other = (start, end) if length(start - middle) < length(end - middle) else (end, start)
        to_tip, outward = box_distance(box, tip)
        if dot(outward, other - tip) > 0:
            return to_tip, -outward
    return distance, normal


@inline
def _level_with(start: complex, end: complex, point: complex, normal: complex) -> complex:
    """The point of a segment that lies along the normal from `point`, or else its nearer end."""
    share = cross(point - start, normal) / (cross(end - start, normal) + 1e-300)
    return start + scaled(end - start, clamp(share, 0.0, 1.0))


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
