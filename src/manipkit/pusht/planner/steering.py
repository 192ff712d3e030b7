"""Inverts the pusher's PD law, so that it follows a path without cutting corners.

Asking for an exact position on every step makes the velocity ring. So we steer the *anchor*, a
point a little ahead of the pusher along its velocity, chosen such that the pusher always ends a
step on the line between its last two anchors. Repeat an anchor, and it comes to rest exactly there.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import clamp

_LONGEST_LEAD_PX = 99.0  # A relative action reaches 100.
_ACCELERATION = 7.0  # px a step, each step


def _step_response() -> tuple[float, float, float]:
    """The anchor's lead in seconds, and how far a step moves it per px of lead and per px/s."""
    kick, drag = tee.STIFFNESS * tee.DT, 1 - tee.DAMPING * tee.DT
    substep = np.array([[1 - kick * tee.DT, drag * tee.DT], [-kick, drag]])
    (x_x, x_v), (v_x, v_v) = np.linalg.matrix_power(substep, tee.SUBSTEPS).tolist()
    x_lead, v_lead = 1 - x_x, -v_x
    ahead = (x_lead * v_v - x_v * v_lead) / (v_x * x_lead - x_x * v_lead)
    return ahead, x_lead + ahead * v_lead, x_v + ahead * v_v


_AHEAD_S, _PER_LEAD, _PER_VELOCITY = _step_response()


def anchor(pusher: complex, velocity: complex) -> complex:
    return pusher + _AHEAD_S * velocity


def target_for(waypoint: complex, pusher: complex, velocity: complex) -> complex:
    """The action that brings the anchor to `waypoint` in one step, as far as the limits allow."""
    return within_limits(pusher + (waypoint - pusher - _PER_VELOCITY * velocity) / _PER_LEAD, pusher)


def within_limits(target: complex, pusher: complex) -> complex:
    if abs(target - pusher) > _LONGEST_LEAD_PX:
        target = pusher + (target - pusher) * _LONGEST_LEAD_PX / abs(target - pusher)
    return inside_arena(target)


def inside_arena(point: complex) -> complex:
    return complex(clamp(point.real, 0.0, tee.ARENA), clamp(point.imag, 0.0, tee.ARENA))


def glide(path: Sequence[complex], speed: float, top_speed: float) -> Iterator[complex]:
    """A waypoint a step along a path, speeding up from `speed` and slowing down for its end."""
    marks = [0.0, *itertools.accumulate(abs(b - a) for a, b in itertools.pairwise(path))]
    speeds: list[float] = []
    while sum(speeds) < marks[-1] - 1e-6:
        steps = len(speeds) + 1
        speeds = [
            min(top_speed, speed + _ACCELERATION * (step + 1), _ACCELERATION * (steps - step)) for step in range(steps)
        ]
    leg = 1
    for covered in itertools.accumulate(speeds):
        distance = min(covered / math.fsum(speeds), 1.0) * marks[-1]
        while marks[leg] < distance or marks[leg] == marks[leg - 1]:
            leg += 1
        share = (distance - marks[leg - 1]) / (marks[leg] - marks[leg - 1])
        yield path[leg - 1] + (path[leg] - path[leg - 1]) * share
