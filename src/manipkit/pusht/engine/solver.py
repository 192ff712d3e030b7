"""One substep of sequential impulses, in the order that makes it agree with Chipmunk."""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.bodies import PUSHER_SLOTS, Record
from manipkit.pusht.engine.contacts import touch_pusher, touch_walls
from manipkit.pusht.engine.ordering import queue_contacts, start_lineup, track_block, track_pusher
from manipkit.pusht.plane import clamp, cross, dot, rotor, scaled
from manipkit.runtime.jit import inline, subroutine

_ITERATIONS = 10
_SETTLED = 1e-11  # An iteration that changes no impulse by more than this is the last.
_INVERSE_MOMENT = 1 / tee.MOMENT


@inline
def substep(bodies: Record, contacts: np.ndarray) -> bool:
    """Move, find contacts, then solve for the next velocities. Returns whether anything touches."""
    bodies.tick += 1
    vel, spin = bodies.vel + bodies.bias_vel, bodies.spin + bodies.bias_spin
    if vel != 0 or spin != 0:
        bodies.cog += scaled(vel, tee.DT)
        bodies.angle += spin * tee.DT
        bodies.turn = rotor(bodies.angle)
        bodies.origin = bodies.cog - bodies.cog_body * bodies.turn
        track_block(bodies)
    bodies.pusher += scaled(bodies.pusher_vel, tee.DT)
    track_pusher(bodies)
    return _collide(bodies, contacts)


@inline
def settle(bodies: Record, contacts: np.ndarray) -> bool:
    """gym-pusht's substep after a reset. It moves nothing, but an overlap starts to be undone."""
    start_lineup(bodies)
    bodies.tick += 1
    track_block(bodies)
    track_pusher(bodies)
    return _collide(bodies, contacts)


@inline
def _collide(bodies: Record, contacts: np.ndarray) -> bool:
    bodies.vel = scaled(bodies.vel, bodies.retention)
    bodies.spin *= bodies.retention
    bodies.bias_vel = 0j
    bodies.bias_spin = 0.0
    on_pusher, on_wall = touch_pusher(bodies, contacts), touch_walls(bodies, contacts)
    if on_pusher or on_wall:
        queue_contacts(bodies, contacts, on_wall)
        _solve(bodies, contacts)
    return on_pusher or on_wall


@subroutine
def _solve(bodies: Record, contacts: np.ndarray) -> None:
    for position in range(bodies.queued):
        contact = contacts[bodies.queue[position]]
        if contact.continued:
            _apply(bodies, contact, contact.push, contact.drag)
    for _ in range(_ITERATIONS):
        change = 0.0
        for position in range(bodies.queued):
            slot = bodies.queue[position]
            if slot < PUSHER_SLOTS:
                change += _relax(bodies, contacts[slot], bodies.pusher_vel, bodies.friction)
            else:
                change += _relax(bodies, contacts[slot], 0j, 0.0)
            change += _relax_overlap(bodies, contacts[slot])
        if change < _SETTLED:
            break


@inline
def _relax(bodies: Record, contact: Record, other_vel: complex, friction: float) -> float:
    """Stop the approach, and the sliding as far as friction allows. Returns the impulse added."""
    relative = bodies.vel - other_vel
    parting = dot(contact.normal, relative) + bodies.spin * contact.normal_lever
    push = max(contact.push - parting * contact.normal_mass, 0.0)
    drag = 0.0
    if friction > 0:
        sliding = cross(contact.normal, relative) + bodies.spin * contact.tangent_lever
        drag = clamp(contact.drag - sliding * contact.tangent_mass, -friction * push, friction * push)
    more_push, more_drag = push - contact.push, drag - contact.drag
    contact.push, contact.drag = push, drag
    _apply(bodies, contact, more_push, more_drag)
    return abs(more_push) + abs(more_drag)


@inline
def _relax_overlap(bodies: Record, contact: Record) -> float:
    parting = dot(contact.normal, bodies.bias_vel) + bodies.bias_spin * contact.normal_lever
    push = max(contact.bias_push + (contact.bias_speed - parting) * contact.normal_mass, 0.0)
    more = push - contact.bias_push
    contact.bias_push = push
    bodies.bias_vel += scaled(contact.normal, more)
    bodies.bias_spin += more * contact.normal_lever * _INVERSE_MOMENT
    return abs(more)


@inline
def _apply(bodies: Record, contact: Record, push: float, drag: float) -> None:
    bodies.vel += contact.normal * complex(push, drag)
    bodies.spin += (push * contact.normal_lever + drag * contact.tangent_lever) * _INVERSE_MOMENT
