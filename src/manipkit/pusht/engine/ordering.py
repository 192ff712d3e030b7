"""The order in which simultaneous contacts are solved.

Ten iterations do not converge when the T is squeezed or held by friction, so order changes the
result. Chipmunk's order falls out of its broad phase: each shape has padded bounds, and is filed
again whenever it leaves them. With three moving shapes, all that matters of that is their line-up
and when each was last filed.
"""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.bodies import Record, wall_slot
from manipkit.pusht.plane import scaled
from manipkit.pusht.tee import Box
from manipkit.runtime.jit import inline, subroutine

_STEM, _PUSHER = 1, 2  # The bar is shape 0.
_PADDING = float(np.float32(0.1))  # Of a shape's size, or in seconds of its travel if that is more.

# gym-pusht creates its shapes here and only then moves them to their start.
_CREATED_AT = (
    Box(184.0, 297.0, 328.0, 333.0),
    Box(238.0, 321.0, 274.0, 429.0),
    Box(238.0, 382.0, 274.0, 418.0),
)


@inline
def start_lineup(bodies: Record) -> None:
    for shape in range(3):
        _store_bounds(bodies, shape, _CREATED_AT[shape])
        bodies.filed_at[shape] = 0
        bodies.lineup[shape] = shape
    _file(bodies, _STEM)


@inline
def track_block(bodies: Record) -> None:
    cos, sin = abs(bodies.turn.real), abs(bodies.turn.imag)
    for piece in range(2):
        box = tee.PIECES[piece]
        width, height = box.right - box.left, box.bottom - box.top
        middle = bodies.origin + complex(box.left + width / 2, box.top + height / 2) * bodies.turn
        half = complex(cos * width + sin * height, sin * width + cos * height)
        _track(bodies, piece, middle, scaled(half, 0.5), bodies.vel)


@inline
def track_pusher(bodies: Record) -> None:
    _track(bodies, _PUSHER, bodies.pusher, complex(tee.PUSHER_RADIUS, tee.PUSHER_RADIUS), bodies.pusher_vel)


@inline
def _track(bodies: Record, shape: int, middle: complex, half: complex, vel: complex) -> None:
    low, high, held = middle - half, middle + half, _bounds(bodies, shape)
    if low.real < held.left or low.imag < held.top or high.real > held.right or high.imag > held.bottom:
        pad, ahead = scaled(half, 2 * _PADDING), scaled(vel, _PADDING)
        padded = Box(
            low.real + min(-pad.real, ahead.real),
            low.imag + min(-pad.imag, ahead.imag),
            high.real + max(pad.real, ahead.real),
            high.imag + max(pad.imag, ahead.imag),
        )
        _store_bounds(bodies, shape, padded)
        _file(bodies, shape)


@subroutine
def _file(bodies: Record, shape: int) -> None:
    """Move a shape to just before whichever other one's bounds it would enlarge least."""
    lineup = bodies.lineup
    first = lineup[1] if lineup[0] == shape else lineup[0]
    last = lineup[1] if lineup[2] == shape else lineup[2]
    own, a, b = _bounds(bodies, shape), _bounds(bodies, first), _bounds(bodies, last)
    with_first, with_last = _area(b, b) + _area(a, own), _area(a, a) + _area(b, own)
    if with_first == with_last:
        with_first, with_last = _apart(a, own), _apart(b, own)
    lineup[0], lineup[1] = (first, shape) if with_last < with_first else (shape, first)
    lineup[2] = last
    bodies.filed_at[shape] = bodies.tick


@subroutine
def queue_contacts(bodies: Record, contacts: np.ndarray, on_wall: bool) -> None:
    """List the touching slots. Each comes up with the later of its shapes, newest pairing first."""
    bodies.queued = 0
    lineup, filed_at = bodies.lineup, bodies.filed_at
    after_pusher = False
    for position in range(3):
        shape = lineup[position]
        if shape == _PUSHER:
            after_pusher = True
            swap = position == 2 and filed_at[lineup[1]] >= filed_at[lineup[0]]
            for earlier in range(position):
                _enqueue(bodies, contacts, lineup[1 - earlier if swap else earlier])
            continue
        just_filed = filed_at[shape] == bodies.tick
        walls_first = just_filed or filed_at[shape] == filed_at[_PUSHER]
        if after_pusher and not walls_first:
            _enqueue(bodies, contacts, shape)
        for wall in range(4 if on_wall else 0):
            slot = wall_slot(shape, 3 - wall if just_filed else wall)
            _enqueue(bodies, contacts, slot)
            _enqueue(bodies, contacts, slot + 1)
        if after_pusher and walls_first:
            _enqueue(bodies, contacts, shape)


@inline
def _enqueue(bodies: Record, contacts: np.ndarray, slot: int) -> None:
    if contacts[slot].tick == bodies.tick:
        bodies.queue[bodies.queued] = slot
        bodies.queued += 1


@inline
def _bounds(bodies: Record, shape: int) -> Box:
    held = bodies.bounds
    return Box(held[shape, 0], held[shape, 1], held[shape, 2], held[shape, 3])


@inline
def _store_bounds(bodies: Record, shape: int, box: Box) -> None:
    held = bodies.bounds
    held[shape, 0], held[shape, 1], held[shape, 2], held[shape, 3] = box


@inline
def _area(a: Box, b: Box) -> float:
    """Of the box around both."""
    return (max(a.right, b.right) - min(a.left, b.left)) * (max(a.bottom, b.bottom) - min(a.top, b.top))


@inline
def _apart(a: Box, b: Box) -> float:
    return abs(a.left + a.right - b.left - b.right) + abs(a.top + a.bottom - b.top - b.bottom)
