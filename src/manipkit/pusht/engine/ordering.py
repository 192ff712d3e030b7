"""The order in which simultaneous contacts are solved.

Ten solver iterations do not converge when the T is squeezed or held by friction, so the order changes the result.
Chipmunk's order is a side effect of its broad phase, a tree of bounding boxes. Each shape is a leaf with padded bounds,
and is inserted again whenever it leaves them. With only three moving shapes, this module need not keep the tree. It
keeps just the order of the leaves, and the substep in which each was last inserted.

The shapes are numbered bar, stem, pusher, so a piece's number is also the slot of its contact with the pusher. Bounds
are in px in the world frame.
"""

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.bodies import PIECE_COUNT, SHAPE_COUNT, WALL_COUNT, to_world, wall_slot
from manipkit.pusht.plane import scaled
from manipkit.pusht.tee import Box
from manipkit.runtime.jit import Record, inline, subroutine

_BAR, _STEM, _PUSHER = range(SHAPE_COUNT)
_FIRST, _MIDDLE, _LAST = range(SHAPE_COUNT)  # The positions in `leaf_order`.

# Bounds are padded by this fraction of the shape's size, or by this many seconds of its travel if that is more.
_PADDING = float(np.float32(0.1))

# gym-pusht creates its shapes with these padded bounds, and only then moves them to their start.
_BOUNDS_AT_CREATION = (
    Box(184.0, 297.0, 328.0, 333.0),
    Box(238.0, 321.0, 274.0, 429.0),
    Box(238.0, 382.0, 274.0, 418.0),
)


@inline
def reset_broad_phase(bodies: Record) -> None:
    """Put the broad phase in the state that Chipmunk's has when gym-pusht has just created its shapes."""
    for shape in range(SHAPE_COUNT):
        _store_bounds(bodies, shape, _BOUNDS_AT_CREATION[shape])
        bodies.inserted_tick[shape] = 0
        bodies.leaf_order[shape] = shape
    _reinsert(bodies, _STEM)


@inline
def update_block_bounds(bodies: Record) -> None:
    """Update the broad phase after the T has moved.

    A box of width w and height h at the angle a has an axis-aligned bounding box of width |cos a| w + |sin a| h and
    height |sin a| w + |cos a| h.
    """
    cos = abs(bodies.rotation.real)
    sin = abs(bodies.rotation.imag)
    for piece in range(PIECE_COUNT):
        box = tee.PIECES[piece]
        width = box.right - box.left
        height = box.bottom - box.top
        center = to_world(bodies, complex(box.left + width / 2, box.top + height / 2))
        size = complex(cos * width + sin * height, sin * width + cos * height)
        _update_bounds(bodies, piece, center, scaled(size, 0.5), bodies.linear_vel)


@inline
def update_pusher_bounds(bodies: Record) -> None:
    """Update the broad phase after the pusher has moved."""
    half_size = complex(tee.PUSHER_RADIUS, tee.PUSHER_RADIUS)
    _update_bounds(bodies, _PUSHER, bodies.pusher_pos, half_size, bodies.pusher_vel)


@inline
def _update_bounds(bodies: Record, shape: int, center: complex, half_size: complex, velocity: complex) -> None:
    """If a shape has left its padded bounds, give it new ones and insert it again."""
    low = center - half_size
    high = center + half_size
    bounds = _load_bounds(bodies, shape)
    if low.real < bounds.left or low.imag < bounds.top or high.real > bounds.right or high.imag > bounds.bottom:
        margin = scaled(half_size, 2 * _PADDING)
        travel = scaled(velocity, _PADDING)
        padded = Box(
            low.real + min(-margin.real, travel.real),
            low.imag + min(-margin.imag, travel.imag),
            high.real + max(margin.real, travel.real),
            high.imag + max(margin.imag, travel.imag),
        )
        _store_bounds(bodies, shape, padded)
        _reinsert(bodies, shape)


@subroutine
def _reinsert(bodies: Record, shape: int) -> None:
    """Move a shape to just before whichever of the other two shapes' bounds it would enlarge least."""
    order = bodies.leaf_order
    first_other = order[_MIDDLE] if order[_FIRST] == shape else order[_FIRST]
    last_other = order[_MIDDLE] if order[_LAST] == shape else order[_LAST]

    bounds = _load_bounds(bodies, shape)
    first_bounds = _load_bounds(bodies, first_other)
    last_bounds = _load_bounds(bodies, last_other)
    cost_with_first = _area(last_bounds) + _merged_area(first_bounds, bounds)
    cost_with_last = _area(first_bounds) + _merged_area(last_bounds, bounds)
    if cost_with_first == cost_with_last:
        cost_with_first = _proximity(first_bounds, bounds)
        cost_with_last = _proximity(last_bounds, bounds)

    if cost_with_last < cost_with_first:
        order[_FIRST] = first_other
        order[_MIDDLE] = shape
    else:
        order[_FIRST] = shape
        order[_MIDDLE] = first_other
    order[_LAST] = last_other
    bodies.inserted_tick[shape] = bodies.tick


@subroutine
def order_contacts(bodies: Record, contacts: np.ndarray, touches_wall: bool) -> None:
    """List the slots that touch in this substep in `bodies.solve_order`, in Chipmunk's order.

    Chipmunk visits the leaves in order. A pair of shapes comes up at the later of its two leaves, and each leaf lists
    its newest pair first.

    Args:
        bodies: The world's `BODIES` record.
        contacts: (SLOTS,) the world's `CONTACT` records, after collision detection.
        touches_wall: Whether any wall touches the T. If none does, the walls' slots are skipped.
    """
    bodies.contact_count = 0
    is_after_pusher = False
    for position in range(SHAPE_COUNT):
        shape = bodies.leaf_order[position]
        if shape == _PUSHER:
            _visit_pusher(bodies, contacts, position)
            is_after_pusher = True
        else:
            _visit_piece(bodies, contacts, shape, is_after_pusher, touches_wall)


@inline
def _visit_pusher(bodies: Record, contacts: np.ndarray, position: int) -> None:
    """List the pusher's contacts with the pieces that come before it, the more recently inserted piece first."""
    first = bodies.leaf_order[_FIRST]
    middle = bodies.leaf_order[_MIDDLE]
    if position == _MIDDLE:
        _append_if_touching(bodies, contacts, first)
    elif position == _LAST:
        middle_is_newer = bodies.inserted_tick[middle] >= bodies.inserted_tick[first]
        newer, older = (middle, first) if middle_is_newer else (first, middle)
        _append_if_touching(bodies, contacts, newer)
        _append_if_touching(bodies, contacts, older)


@inline
def _visit_piece(bodies: Record, contacts: np.ndarray, piece: int, is_after_pusher: bool, touches_wall: bool) -> None:
    """List a piece's contacts with the walls, and its contact with the pusher if the pusher came before it."""
    just_inserted = bodies.inserted_tick[piece] == bodies.tick
    walls_first = just_inserted or bodies.inserted_tick[piece] == bodies.inserted_tick[_PUSHER]

    if is_after_pusher and not walls_first:
        _append_if_touching(bodies, contacts, piece)
    if touches_wall:
        for index in range(WALL_COUNT):
            wall = WALL_COUNT - 1 - index if just_inserted else index
            slot = wall_slot(piece, wall)
            _append_if_touching(bodies, contacts, slot)
            _append_if_touching(bodies, contacts, slot + 1)
    if is_after_pusher and walls_first:
        _append_if_touching(bodies, contacts, piece)


@inline
def _append_if_touching(bodies: Record, contacts: np.ndarray, slot: int) -> None:
    if contacts[slot].tick == bodies.tick:
        bodies.solve_order[bodies.contact_count] = slot
        bodies.contact_count += 1


@inline
def _load_bounds(bodies: Record, shape: int) -> Box:
    low = bodies.bounds_min[shape]
    high = bodies.bounds_max[shape]
    return Box(low.real, low.imag, high.real, high.imag)


@inline
def _store_bounds(bodies: Record, shape: int, box: Box) -> None:
    bodies.bounds_min[shape] = complex(box.left, box.top)
    bodies.bounds_max[shape] = complex(box.right, box.bottom)


@inline
def _area(box: Box) -> float:
    return (box.right - box.left) * (box.bottom - box.top)


@inline
def _merged_area(a: Box, b: Box) -> float:
    """Return the area of the smallest box that holds both boxes."""
    width = max(a.right, b.right) - min(a.left, b.left)
    height = max(a.bottom, b.bottom) - min(a.top, b.top)
    return width * height


@inline
def _proximity(a: Box, b: Box) -> float:
    """Return twice the Manhattan distance between the centres of two boxes."""
    return abs(a.left + a.right - b.left - b.right) + abs(a.top + a.bottom - b.top - b.bottom)
