"""The exact share of the goal that the T covers."""

from manipkit.pusht import tee
from manipkit.pusht.plane import clamp, dot
from manipkit.pusht.tee import Box
from manipkit.runtime.jit import inline, subroutine


@subroutine
def coverage(origin: complex, turn: complex, goal_origin: complex, goal_turn: complex) -> float:
    """By Green's theorem, in the goal's frame, where its two pieces are upright boxes.

    Clamping an outline to a box flattens whatever lies outside onto the box's sides, so the area
    that the clamped outline encloses is that of the overlap.
    """
    origin = (origin - goal_origin) * goal_turn.conjugate()
    turn = turn * goal_turn.conjugate()
    apart = origin + tee.CENTRE * turn - tee.CENTRE
    if dot(apart, apart) > (2 * tee.RADIUS) ** 2:
        return 0.0
    area = 0.0
    start = origin + tee.OUTLINE[-1] * turn
    for corner in tee.OUTLINE:
        end = origin + corner * turn
        area -= _area_under(start, end, tee.BAR) + _area_under(start, end, tee.STEM)
        start = end
    # Where nothing overlaps, the edges cancel only to rounding.
    return min(area / tee.AREA, 1.0) if area > 1e-9 else 0.0


@inline
def _area_under(start: complex, end: complex, box: Box) -> float:
    """The integral over x, along an edge clamped to the box, of its depth below the box's top."""
    x0, x1 = clamp(start.real, box.left, box.right), clamp(end.real, box.left, box.right)
    if x0 == x1:
        return 0.0
    slope = (end.imag - start.imag) / (end.real - start.real)
    depth0 = start.imag + (x0 - start.real) * slope - box.top
    depth1 = start.imag + (x1 - start.real) * slope - box.top
    low, high, height = min(depth0, depth1), max(depth0, depth1), box.bottom - box.top
    enter, leave = clamp(low, 0.0, height), clamp(high, 0.0, height)
    if enter == leave:
        return (x1 - x0) * enter
    within, below = leave - enter, max(high - height, 0.0)
    return (x1 - x0) * (within * (enter + leave) / 2 + below * height) / (high - low)
