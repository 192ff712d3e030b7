"""Inverts the pusher's PD law, so that the pusher follows a path without cutting corners.

Asking for an exact position on every step makes the velocity ring. So the controller steers the *look-ahead point*,
x + tau v, which lies a little ahead of the pusher along its velocity. The time tau is chosen so that the pusher always
ends a step on the line between its last two look-ahead points. If the same point is asked for twice, the pusher comes
to rest exactly there.

Points are in px in the world frame, and velocities are in px/s.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import clamp

_MAX_TARGET_OFFSET_PX = 99.0  # A relative action reaches 100 px.
_ACCELERATION = 7.0  # px per control step, per control step


class _StepResponse(NamedTuple):
    """Where one control step takes the look-ahead point: to x + offset_gain (target - x) + velocity_gain v."""

    lookahead_s: float
    offset_gain: float
    velocity_gain: float


def _step_response() -> _StepResponse:
    """Derive the look-ahead time tau and the gains from the PD law.

    A substep is linear in (x - target, v), so a control step is a power of its matrix. With the offset u = target - x,

        x' = x + x_per_u u + x_per_v v
        v' =     v_per_u u + v_per_v v

    Tau is the one time for which x' is a weighted mean of x + tau v and x' + tau v', with weights that depend on
    neither u nor v.
    """
    spring = tee.STIFFNESS * tee.DT
    decay = 1 - tee.DAMPING * tee.DT
    substep = np.array([[1 - spring * tee.DT, decay * tee.DT], [-spring, decay]])
    (x_per_x, x_per_v), (v_per_x, v_per_v) = np.linalg.matrix_power(substep, tee.SUBSTEPS).tolist()
    x_per_u = 1 - x_per_x
    v_per_u = -v_per_x

    tau = (x_per_u * v_per_v - x_per_v * v_per_u) / (v_per_x * x_per_u - x_per_x * v_per_u)
    return _StepResponse(lookahead_s=tau, offset_gain=x_per_u + tau * v_per_u, velocity_gain=x_per_v + tau * v_per_v)


_LOOKAHEAD_S, _OFFSET_GAIN, _VELOCITY_GAIN = _step_response()


def lookahead_point(pusher: complex, velocity: complex) -> complex:
    """Return the look-ahead point of a pusher with this position and velocity."""
    return pusher + _LOOKAHEAD_S * velocity


def target_for(waypoint: complex, pusher: complex, velocity: complex) -> complex:
    """Compute the PD target that takes the look-ahead point to `waypoint` in one step, as far as the limits allow."""
    offset = (waypoint - pusher - _VELOCITY_GAIN * velocity) / _OFFSET_GAIN
    return clip_target(pusher + offset, pusher)


def clip_target(target: complex, pusher: complex) -> complex:
    """Limit a PD target to what a relative action can reach from the pusher, and then to the arena."""
    offset = target - pusher
    distance = abs(offset)
    if distance > _MAX_TARGET_OFFSET_PX:
        target = pusher + offset * _MAX_TARGET_OFFSET_PX / distance
    return clip_to_arena(target)


def clip_to_arena(point: complex) -> complex:
    """Return the point of the arena that is nearest to `point`."""
    return complex(clamp(point.real, 0.0, tee.ARENA_SIZE), clamp(point.imag, 0.0, tee.ARENA_SIZE))


def waypoints_along(path: Sequence[complex], start_speed: float, top_speed: float) -> Iterator[complex]:
    """Time a path with a trapezoidal speed profile.

    Args:
        path: The corners of a polyline, starting from where the look-ahead point is.
        start_speed: The speed from which to accelerate, in px per control step.
        top_speed: The speed limit, in px per control step.

    Yields:
        A waypoint for each control step. The last is the path's end. A path of no length has none.
    """
    leg_lengths = [abs(end - start) for start, end in itertools.pairwise(path)]
    corner_distances = [0.0, *itertools.accumulate(leg_lengths)]
    path_length = corner_distances[-1]

    # The profile has a whole number of steps, so it overshoots, and is scaled down to end exactly at the path's end.
    speeds = _trapezoidal_speeds(path_length, start_speed, top_speed)
    profile_length = math.fsum(speeds)

    corner = 1  # The corner at the end of the current leg.
    for covered in itertools.accumulate(speeds):
        distance = min(covered / profile_length, 1.0) * path_length
        # Skip the legs that have been passed, and any that have no length.
        while corner_distances[corner] < distance or corner_distances[corner] == corner_distances[corner - 1]:
            corner += 1
        leg_start = corner_distances[corner - 1]
        fraction = (distance - leg_start) / (corner_distances[corner] - leg_start)
        yield path[corner - 1] + (path[corner] - path[corner - 1]) * fraction


def _trapezoidal_speeds(distance: float, start_speed: float, top_speed: float) -> list[float]:
    """Return the speed at each step of the shortest profile that covers `distance` and slows down for its end."""
    speeds: list[float] = []
    while sum(speeds) < distance - 1e-6:
        step_count = len(speeds) + 1
        speeds = []
        for step in range(step_count):
            accelerating = start_speed + _ACCELERATION * (step + 1)
            braking = _ACCELERATION * (step_count - step)
            speeds.append(min(top_speed, accelerating, braking))
    return speeds
