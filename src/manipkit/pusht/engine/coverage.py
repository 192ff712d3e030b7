"""Coverage: the exact fraction of the goal's area that the T overlaps."""

from manipkit.pusht import tee
from manipkit.pusht.plane import clamp, dot
from manipkit.pusht.tee import Box
from manipkit.runtime.jit import inline, subroutine

_ROUNDING_AREA = 1e-9  # px^2. Where nothing overlaps, the edges' integrals cancel only to rounding.


@subroutine
def coverage(origin: complex, rotation: complex, goal_origin: complex, goal_rotation: complex) -> float:
    """Compute the fraction of the goal that the T covers, from 0 to 1.

    In the goal's body frame, the goal is two axis-aligned boxes. Clamping the T's outline to one box flattens whatever
    lies outside onto the box's sides, so the clamped outline encloses exactly the overlap. By Green's theorem, that
    area is minus the integral of y dx around the clamped outline.

    Args:
        origin: The T's origin in the world frame, in px.
        rotation: The T's rotation, e^(i angle).
        goal_origin: The goal's origin in the world frame, in px.
        goal_rotation: The goal's rotation, e^(i angle).
    """
    relative_origin = (origin - goal_origin) * goal_rotation.conjugate()
    relative_rotation = rotation * goal_rotation.conjugate()
    between_centers = relative_origin + tee.CENTER * relative_rotation - tee.CENTER
    if dot(between_centers, between_centers) > (2 * tee.BOUNDING_RADIUS) ** 2:
        return 0.0

    area = 0.0
    start = relative_origin + tee.OUTLINE[-1] * relative_rotation
    for corner in tee.OUTLINE:
        end = relative_origin + corner * relative_rotation
        area -= _edge_integral(start, end, tee.BAR) + _edge_integral(start, end, tee.STEM)
        start = end
    if area > _ROUNDING_AREA:
        return min(area / tee.AREA, 1.0)
    return 0.0


@inline
def _edge_integral(start: complex, end: complex, box: Box) -> float:
    """Integrate depth dx along an edge that is clamped to a box, where depth is y - box.top. The result is in px^2."""
    start_x = clamp(start.real, box.left, box.right)
    end_x = clamp(end.real, box.left, box.right)
    if start_x == end_x:
        return 0.0
    width = end_x - start_x

    slope = (end.imag - start.imag) / (end.real - start.real)
    start_depth = start.imag + (start_x - start.real) * slope - box.top
    end_depth = start.imag + (end_x - start.real) * slope - box.top
    min_depth = min(start_depth, end_depth)
    max_depth = max(start_depth, end_depth)

    height = box.bottom - box.top
    clamped_min = clamp(min_depth, 0.0, height)
    clamped_max = clamp(max_depth, 0.0, height)
    if clamped_min == clamped_max:
        return width * clamped_min

    # The depth is linear in x, so the mean of the clamped depth is a weighted sum over three ranges of depth. Above the
    # box it is 0, inside the box it is the range's midpoint, and below the box it is the height.
    range_inside = clamped_max - clamped_min
    range_below = max(max_depth - height, 0.0)
    weighted_depth = range_inside * (clamped_min + clamped_max) / 2 + range_below * height
    return width * weighted_depth / (max_depth - min_depth)
