"""One physics substep, solved by sequential impulses in the order that makes it agree with Chipmunk.

The T is the only dynamic body: the pusher is kinematic and the walls are static, so impulses change the T alone. It has
unit mass. Vectors are in the world frame, and velocities and impulses are in px/s.
"""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.bodies import PUSHER_SLOTS
from manipkit.pusht.engine.contacts import detect_pusher_contacts, detect_wall_contacts
from manipkit.pusht.engine.ordering import order_contacts, reset_broad_phase, update_block_bounds, update_pusher_bounds
from manipkit.pusht.plane import clamp, cross, dot, rotation_from_angle, scaled
from manipkit.runtime.jit import Record, inline, subroutine

_MAX_ITERATIONS = 10
_CONVERGED_IMPULSE = 1e-11  # An iteration that changes the impulses by less than this in total is the last.
_INVERSE_INERTIA = 1 / tee.INERTIA

_WALL_VELOCITY = 0j
_WALL_FRICTION = 0.0


@inline
def substep(bodies: Record, contacts: np.ndarray) -> bool:
    """Advance one world by `tee.DT`, and return whether the pusher or a wall touches the T.

    The positions are integrated first, as x += (v + v_bias) dt. The contacts at the new positions then give the
    velocities for the next substep. The pusher moves at `bodies.pusher_vel`, which the caller sets.

    Args:
        bodies: The world's `BODIES` record, which is updated in place.
        contacts: (SLOTS,) the world's `CONTACT` records, which are updated in place.
    """
    bodies.tick += 1

    linear_vel = bodies.linear_vel + bodies.bias_linear_vel
    angular_vel = bodies.angular_vel + bodies.bias_angular_vel
    if linear_vel != 0 or angular_vel != 0:
        bodies.cog += scaled(linear_vel, tee.DT)
        bodies.angle += angular_vel * tee.DT
        bodies.rotation = rotation_from_angle(bodies.angle)
        bodies.origin = bodies.cog - bodies.cog_body * bodies.rotation
        update_block_bounds(bodies)

    bodies.pusher_pos += scaled(bodies.pusher_vel, tee.DT)
    update_pusher_bounds(bodies)
    return _update_velocities(bodies, contacts)


@inline
def first_substep(bodies: Record, contacts: np.ndarray) -> bool:
    """Take the substep that gym-pusht takes after a reset, and return whether anything touches the T.

    It moves nothing, but it sets the bias velocity that starts to undo any overlap. The arguments are `substep`'s.
    """
    reset_broad_phase(bodies)
    bodies.tick += 1
    update_block_bounds(bodies)
    update_pusher_bounds(bodies)
    return _update_velocities(bodies, contacts)


@inline
def _update_velocities(bodies: Record, contacts: np.ndarray) -> bool:
    """Damp the T's velocity, then detect and solve its contacts. Return whether there are any."""
    bodies.linear_vel = scaled(bodies.linear_vel, bodies.velocity_retention)
    bodies.angular_vel *= bodies.velocity_retention
    bodies.bias_linear_vel = 0j
    bodies.bias_angular_vel = 0.0

    touches_pusher = detect_pusher_contacts(bodies, contacts)
    touches_wall = detect_wall_contacts(bodies, contacts)
    touched = touches_pusher or touches_wall
    if touched:
        order_contacts(bodies, contacts, touches_wall)
        _solve_contacts(bodies, contacts)
    return touched


@subroutine
def _solve_contacts(bodies: Record, contacts: np.ndarray) -> None:
    """Solve the contacts in `bodies.solve_order` by projected Gauss-Seidel, warm-started from the last substep."""
    for position in range(bodies.contact_count):
        contact = contacts[bodies.solve_order[position]]
        if contact.warm_start:
            _apply_impulse(bodies, contact, contact.normal_impulse, contact.tangent_impulse)

    for _ in range(_MAX_ITERATIONS):
        change = 0.0
        for position in range(bodies.contact_count):
            slot = bodies.solve_order[position]
            if slot < PUSHER_SLOTS:
                change += _solve_velocity(bodies, contacts[slot], bodies.pusher_vel, bodies.friction)
            else:
                change += _solve_velocity(bodies, contacts[slot], _WALL_VELOCITY, _WALL_FRICTION)
            change += _solve_overlap(bodies, contacts[slot])
        if change < _CONVERGED_IMPULSE:
            break


@inline
def _solve_velocity(bodies: Record, contact: Record, other_vel: complex, friction: float) -> float:
    """Stop the approach at one contact, and stop the sliding as far as friction allows.

    With v_n and v_t the contact point's speeds relative to the other shape, and m_n and m_t the effective masses, the
    accumulated impulses become

        j_n = max(j_n - m_n v_n, 0)
        j_t = clamp(j_t - m_t v_t, -friction j_n, friction j_n)

    Returns:
        How much the two impulses changed, as a sum of magnitudes.
    """
    relative_vel = bodies.linear_vel - other_vel
    normal_speed = dot(contact.normal, relative_vel) + bodies.angular_vel * contact.normal_lever
    normal_impulse = max(contact.normal_impulse - normal_speed * contact.normal_mass, 0.0)

    tangent_impulse = 0.0
    if friction > 0:
        tangent_speed = cross(contact.normal, relative_vel) + bodies.angular_vel * contact.tangent_lever
        sticking_impulse = contact.tangent_impulse - tangent_speed * contact.tangent_mass
        tangent_impulse = clamp(sticking_impulse, -friction * normal_impulse, friction * normal_impulse)

    normal_change = normal_impulse - contact.normal_impulse
    tangent_change = tangent_impulse - contact.tangent_impulse
    contact.normal_impulse = normal_impulse
    contact.tangent_impulse = tangent_impulse
    _apply_impulse(bodies, contact, normal_change, tangent_change)
    return abs(normal_change) + abs(tangent_change)


@inline
def _solve_overlap(bodies: Record, contact: Record) -> float:
    """Make the bias velocity separate one contact at `contact.bias_speed` or faster.

    With v_b the contact point's bias speed along the normal, the accumulated bias impulse becomes

        j_b = max(j_b + m_n (bias_speed - v_b), 0)

    Returns:
        The magnitude of the impulse's change.
    """
    speed = dot(contact.normal, bodies.bias_linear_vel) + bodies.bias_angular_vel * contact.normal_lever
    impulse = max(contact.bias_impulse + (contact.bias_speed - speed) * contact.normal_mass, 0.0)
    change = impulse - contact.bias_impulse
    contact.bias_impulse = impulse
    bodies.bias_linear_vel += scaled(contact.normal, change)
    bodies.bias_angular_vel += change * contact.normal_lever * _INVERSE_INERTIA
    return abs(change)


@inline
def _apply_impulse(bodies: Record, contact: Record, normal_impulse: float, tangent_impulse: float) -> None:
    """Apply an impulse to the T at a contact point, given along the contact's normal and tangent."""
    angular_impulse = normal_impulse * contact.normal_lever + tangent_impulse * contact.tangent_lever
    bodies.linear_vel += contact.normal * complex(normal_impulse, tangent_impulse)
    bodies.angular_vel += angular_impulse * _INVERSE_INERTIA
