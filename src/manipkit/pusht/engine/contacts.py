"""Collision detection: finds where the pusher and the walls touch the T, and prepares those contacts for the solver.

A wall is a capsule: a line segment, thickened by `tee.WALL_RADIUS`. Points are in px in the world frame, unless their
name ends in `_body`.
"""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.bodies import (
    CONTACT_PERSISTENCE,
    CONTACTS_PER_WALL,
    PIECE_COUNT,
    WALL_COUNT,
    to_body,
    to_world,
    wall_slot,
)
from manipkit.pusht.plane import box_corners_in_world, box_distance, clamp, cross, dot, length, scaled
from manipkit.pusht.tee import Box
from manipkit.runtime.jit import Record, inline, subroutine

# Overlap up to the slop is left alone, and a tenth of the rest is undone every 1/60 s. Chipmunk writes both constants
# in single precision.
_SLOP_PX = float(np.float32(0.1))
_OVERLAP_LEFT_AFTER_1_S = float(np.float32(0.9)) ** 60
_BIAS_RATE = (1 - _OVERLAP_LEFT_AFTER_1_S**tee.DT) / tee.DT  # 1/s

_WALL_HALF_LENGTH = (tee.WALL_FAR - tee.WALL_NEAR) / 2
_WALL_INWARD = (1 + 0j, 1j, -1 + 0j, -1j)  # Each wall's unit normal, into the arena.

# Two bounds on where the T's centre is, each with a pixel to spare, rule out most contacts cheaply.
_PUSHER_REACH_PX = tee.BOUNDING_RADIUS + tee.PUSHER_RADIUS + 1
_WALL_FREE_PX = _WALL_HALF_LENGTH - tee.WALL_RADIUS - tee.BOUNDING_RADIUS - 1

# Edge k of a box runs from corner k to corner k + 1, in the order of `plane.box_corners_in_world`.
_TOP_EDGE, _RIGHT_EDGE, _BOTTOM_EDGE, _LEFT_EDGE = range(4)
_BOX_CORNERS = 4

_PUSHER_FEATURE = 0  # A disc has no corners to tell apart.


@inline
def detect_pusher_contacts(bodies: Record, contacts: np.ndarray) -> bool:
    """Prepare a contact for each piece of the T that the pusher touches, and return whether it touches any.

    The disc touches a box if the signed distance d from its centre to the box is at most its radius. The contact point
    is then on the box's outline, d along the normal from the disc's centre.

    Args:
        bodies: The world's `BODIES` record.
        contacts: (SLOTS,) the world's `CONTACT` records, which are updated in place.
    """
    pusher_body = to_body(bodies, bodies.pusher_pos)
    from_center = pusher_body - tee.CENTER
    if dot(from_center, from_center) > _PUSHER_REACH_PX**2:
        return False

    touched = False
    for piece in range(PIECE_COUNT):
        distance, outward_body = box_distance(tee.PIECES[piece], pusher_body)
        if distance <= tee.PUSHER_RADIUS:
            contact = contacts[piece]
            normal = -outward_body * bodies.rotation
            point = bodies.pusher_pos + scaled(normal, distance)
            gap = distance - tee.PUSHER_RADIUS
            _prepare_contact(bodies, contact, point, normal, gap, _PUSHER_FEATURE, contact.tick)
            touched = True
    return touched


@inline
def detect_wall_contacts(bodies: Record, contacts: np.ndarray) -> bool:
    """Prepare the contacts between the T and the walls, and return whether there are any.

    Args:
        bodies: The world's `BODIES` record.
        contacts: (SLOTS,) the world's `CONTACT` records, which are updated in place.
    """
    offset = to_world(bodies, tee.CENTER) - tee.WALLS_CENTER
    if abs(offset.real) < _WALL_FREE_PX and abs(offset.imag) < _WALL_FREE_PX:
        return False

    touched = False
    for wall in range(WALL_COUNT):
        is_near = dot(offset, _WALL_INWARD[wall]) <= -_WALL_FREE_PX
        if is_near:
            for piece in range(PIECE_COUNT):
                touched |= _collide_piece_with_wall(bodies, contacts, piece, wall)
    return touched


@subroutine
def _collide_piece_with_wall(bodies: Record, contacts: np.ndarray, piece: int, wall: int) -> bool:
    """Prepare up to two contacts between one piece and one wall, and return whether there are any.

    The piece's edge that faces the wall is clipped against the wall's segment. Each end of the part that they share is
    a contact, if the gap there is zero or less.
    """
    box = tee.PIECES[piece]
    inward = _WALL_INWARD[wall]
    wall_start = tee.WALLS_CENTER - _WALL_HALF_LENGTH * (1 + 1j) * inward
    wall_end = tee.WALLS_CENTER - _WALL_HALF_LENGTH * (1 - 1j) * inward
    distance, normal_body = _wall_separation(box, to_body(bodies, wall_start), to_body(bodies, wall_end))
    if distance > tee.WALL_RADIUS:
        return False

    # The pusher is unstoppable, so it can force a piece through. The wall then acts from outside.
    normal = normal_body * bodies.rotation
    is_outside = dot(normal, inward) <= 0
    if is_outside:
        wall_start, wall_end = wall_end, wall_start

    edge = _edge_facing_wall(normal_body)
    box_corners = box_corners_in_world(box, bodies.origin, bodies.rotation)
    edge_start = box_corners[edge]
    edge_end = box_corners[(edge + 1) % _BOX_CORNERS]

    slot = wall_slot(piece, wall)
    last_touch_tick = max(contacts[slot].tick, contacts[slot + 1].tick)
    touched = False
    for side in range(CONTACTS_PER_WALL):
        # The edge and the wall run in opposite directions, so the wall's start pairs with the edge's end.
        wall_tip = wall_start if side == 0 else wall_end
        corner = (edge + 1 - side) % _BOX_CORNERS
        on_edge = _project_onto_segment(edge_start, edge_end, wall_tip, normal)
        on_wall = _project_onto_segment(wall_start, wall_end, box_corners[corner], normal)
        gap = dot(on_edge - on_wall, normal) - tee.WALL_RADIUS
        if gap <= 0:
            feature = corner + _BOX_CORNERS if is_outside else corner
            _prepare_contact(bodies, contacts[slot + side], on_edge, normal, gap, feature, last_touch_tick)
            touched = True
    return touched


@inline
def _edge_facing_wall(normal_body: complex) -> int:
    """Return the edge of a box that a contact normal, pointing into the box, enters most squarely."""
    if abs(normal_body.imag) > abs(normal_body.real):
        return _TOP_EDGE if normal_body.imag > 0 else _BOTTOM_EDGE
    return _LEFT_EDGE if normal_body.real > 0 else _RIGHT_EDGE


@inline
def _wall_separation(box: Box, start: complex, end: complex) -> tuple[float, complex]:
    """Measure how far a box is from a wall's segment, by the separating axis test, all in the body frame.

    Returns:
        The distance in px, which is negative if they overlap, and the unit vector along which the box should move to
        get clear. A distance above `tee.WALL_RADIUS` may be an underestimate.
    """
    box_center = complex(box.left + box.right, box.top + box.bottom) / 2
    half_width = (box.right - box.left) / 2
    half_height = (box.bottom - box.top) / 2
    wall_normal = scaled((end - start) * 1j, 1 / (2 * _WALL_HALF_LENGTH))

    distance = -np.inf
    normal = 0j
    for axis in (wall_normal, -wall_normal, 1 + 0j, -1 + 0j, 1j, -1j):
        box_extent = abs(axis.real) * half_width + abs(axis.imag) * half_height
        separation = min(dot(axis, box_center - start), dot(axis, box_center - end)) - box_extent
        if separation > distance:
            distance = separation
            normal = axis

    # None of those axes gives the true distance between a corner of the box and an end of the segment.
    if 0 < distance <= tee.WALL_RADIUS:
        start_is_nearer = length(start - box_center) < length(end - box_center)
        near_tip, far_tip = (start, end) if start_is_nearer else (end, start)
        tip_distance, outward = box_distance(box, near_tip)
        if dot(outward, far_tip - near_tip) > 0:
            return tip_distance, -outward
    return distance, normal


@inline
def _project_onto_segment(start: complex, end: complex, point: complex, direction: complex) -> complex:
    """Project a point onto a segment along `direction`. If it would miss the segment, return the nearer end."""
    # The tiny term avoids 0 / 0 when the segment is parallel to the direction.
    fraction = cross(point - start, direction) / (cross(end - start, direction) + 1e-300)
    return start + scaled(end - start, clamp(fraction, 0.0, 1.0))


@inline
def _prepare_contact(
    bodies: Record,
    contact: Record,
    point: complex,
    normal: complex,
    gap: float,
    feature: int,
    last_touch_tick: int,
) -> None:
    """Fill in a contact for the solver, keeping its impulses if it continues a recent contact.

    With r the vector from the centre of gravity to the contact point, the lever arm along an axis u is r x u. The T has
    unit mass and the moment of inertia I, so its effective mass along u is I / (I + (r x u)^2).

    Args:
        bodies: The world's `BODIES` record.
        contact: The `CONTACT` record to fill in.
        point: The contact point on the T, in px in the world frame.
        normal: The unit normal into the T, in the world frame.
        gap: The distance between the two surfaces in px, which is zero or less.
        feature: Identifies the corner that touches.
        last_touch_tick: The substep in which the same two shapes last touched, at any of their slots.
    """
    age = bodies.tick - last_touch_tick
    is_new = age > CONTACT_PERSISTENCE or contact.tick != last_touch_tick or contact.feature != feature
    if is_new:
        contact.normal_impulse = 0.0
        contact.tangent_impulse = 0.0
    contact.warm_start = age == 1
    contact.tick = bodies.tick
    contact.feature = feature

    arm = point - bodies.cog
    contact.normal = normal
    contact.normal_lever = cross(arm, normal)
    contact.tangent_lever = dot(arm, normal)
    contact.normal_mass = tee.INERTIA / (tee.INERTIA + contact.normal_lever * contact.normal_lever)
    contact.tangent_mass = tee.INERTIA / (tee.INERTIA + contact.tangent_lever * contact.tangent_lever)

    contact.bias_speed = -_BIAS_RATE * min(0.0, gap + _SLOP_PX)
    contact.bias_impulse = 0.0
