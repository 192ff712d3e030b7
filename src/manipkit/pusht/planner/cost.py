"""The cost-to-go after one push and after two: an estimate of the control steps that are still needed.

The inner loops are in single precision throughout, so that twice as many values fit in a vector register.
"""

from typing import NamedTuple

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import dot, rotation_from_angle, wrap_angle
from manipkit.pusht.planner.pose import PX_PER_RADIAN
from manipkit.pusht.planner.primitives import PushEffects
from manipkit.runtime.jit import inline, kernel

# The weights of the heuristic, in control steps.
_STEPS_IF_OUTSIDE_TOLERANCE = np.float32(10)
_STEPS_PER_ROOT_PX = np.float32(7)
_STEPS_PER_PX = np.float32(0.1)


class GoalOffset(NamedTuple):
    """The motion that would put the T on its goal, in the T's body frame."""

    shift: complex
    """The shift of the T's centre, in px."""
    turn: float
    """The change of angle, in [-pi, pi)."""
    tolerance_px: float
    """The pose distance from the goal at which the T roughly counts as having arrived."""


class PushTable(NamedTuple):
    """What is known of every candidate push away from the walls, in the T's body frame before the push."""

    effects: PushEffects
    push_steps: np.ndarray
    """(strokes, rays) float32 control steps that each push takes, from its node to its release."""
    pusher_ends: np.ndarray
    """(strokes, rays) the complex position where each push leaves the pusher, in px."""
    nodes: np.ndarray
    """(nodes,) the complex positions of the roadmap's nodes, in px."""
    orbit_steps: np.ndarray
    """(nodes, rays) float32 control steps of travel from each node to the start of each ray."""


@kernel
def cost_after_one_push(offset: GoalOffset, effects: PushEffects, costs: np.ndarray) -> None:
    """Compute the heuristic cost-to-go after each push.

    Args:
        offset: The motion that the T needs before the push.
        effects: What each push does from the T's pose.
        costs: (strokes, rays) receives the float32 costs, in control steps.
    """
    stroke_count, ray_count = costs.shape
    for stroke in range(stroke_count):
        for ray in range(ray_count):
            costs[stroke, ray] = _heuristic(offset, effects, stroke, ray)


@kernel
def cost_after_two_pushes(
    offset: GoalOffset,
    effects: PushEffects,
    table: PushTable,
    first_pushes: np.ndarray,
    scratch: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Compute the cost-to-go after each of some first pushes, by looking one more push ahead.

    The cost is the minimum, over all second pushes, of the steps to orbit to that push, the steps to make it, and the
    heuristic cost-to-go after it. The second push is assumed to meet no wall.

    Args:
        offset: The motion that the T needs before the first push.
        effects: What each first push does from the T's pose.
        table: The second pushes.
        first_pushes: (n,) the first pushes, as flat indices into (strokes, rays).
        scratch: (rays,) float32 space to work in.
        costs: (n,) receives the float32 costs, in control steps.
    """
    _, ray_count = effects.turn.shape
    for index in range(len(first_pushes)):
        stroke, ray = divmod(first_pushes[index], ray_count)
        shift = complex(effects.shift_x[stroke, ray], effects.shift_y[stroke, ray])
        turn = float(effects.turn[stroke, ray])

        # Express the goal and the pusher in the body frame that the T has after the first push.
        to_new_frame = rotation_from_angle(-turn)
        remaining = GoalOffset(
            (offset.shift - shift) * to_new_frame, wrap_angle(offset.turn - turn), offset.tolerance_px
        )
        pusher = (table.pusher_ends[stroke, ray] - tee.CENTER - shift) * to_new_frame + tee.CENTER

        costs[index] = _cheapest_push_cost(remaining, table, _nearest_node(table.nodes, pusher), scratch)


@inline
def _cheapest_push_cost(offset: GoalOffset, table: PushTable, node: int, ray_costs: np.ndarray) -> float:
    """Minimise orbit steps + push steps + heuristic over every push, with the pusher at `node`.

    Each ray's best stroke is found first, in the (rays,) scratch array `ray_costs`, so that the inner loop is an
    element-wise minimum that can be vectorised.
    """
    stroke_count, ray_count = table.push_steps.shape
    for ray in range(ray_count):
        ray_costs[ray] = np.inf
    for stroke in range(stroke_count):
        for ray in range(ray_count):
            cost = table.push_steps[stroke, ray] + _heuristic(offset, table.effects, stroke, ray)
            ray_costs[ray] = min(ray_costs[ray], cost)

    orbit_steps = table.orbit_steps[node]
    cheapest = np.inf
    for ray in range(ray_count):
        cheapest = min(cheapest, ray_costs[ray] + orbit_steps[ray])
    return cheapest


@inline
def _heuristic(offset: GoalOffset, effects: PushEffects, stroke: int, ray: int) -> np.float32:
    """Estimate the control steps that are still needed after one push.

    With e the pose distance in px that the push leaves, the estimate is

        10 clamp(e / tolerance - 1/2, 0, 1) + 7 sqrt(e) + 0.1 e

    The first term charges for another attempt as soon as the T is outside the tolerance at all.

    The estimate must err high. Otherwise a token push now and the real push later looks as good as the real push now,
    and the expert puts the real push off for ever.
    """
    error_x = np.float32(offset.shift.real) - effects.shift_x[stroke, ray]
    error_y = np.float32(offset.shift.imag) - effects.shift_y[stroke, ray]
    angle_error = abs(np.float32(offset.turn) - effects.turn[stroke, ray])
    arc = np.float32(PX_PER_RADIAN) * min(angle_error, np.float32(2 * np.pi) - angle_error)
    error = np.sqrt(error_x * error_x + error_y * error_y + arc * arc)

    ramp = error * np.float32(1 / offset.tolerance_px) - np.float32(0.5)
    outside = min(max(ramp, np.float32(0)), np.float32(1))
    return _STEPS_IF_OUTSIDE_TOLERANCE * outside + _STEPS_PER_ROOT_PX * np.sqrt(error) + _STEPS_PER_PX * error


@inline
def _nearest_node(nodes: np.ndarray, point: complex) -> int:
    nearest = 0
    min_squared_distance = np.inf
    for node in range(len(nodes)):
        offset = nodes[node] - point
        squared_distance = dot(offset, offset)
        if squared_distance < min_squared_distance:
            nearest = node
            min_squared_distance = squared_distance
    return nearest
