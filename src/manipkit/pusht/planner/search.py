"""Chooses the push that, followed by the best second push, gets the T to its goal in the fewest control steps."""

import functools
from dataclasses import dataclass

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import wrap_angle
from manipkit.pusht.planner.cost import GoalOffset, PushTable, cost_after_one_push, cost_after_two_pushes
from manipkit.pusht.planner.pose import Pose
from manipkit.pusht.planner.primitives import RAYS, STROKES_PX, PushEffects, simulate_pushes
from manipkit.pusht.planner.roadmap import NO_NODE, NODES, Roadmap

ORBIT_SPEED = 22.0
"""The pusher's top speed while it travels around the T, in px per control step."""
PUSH_SPEED = 14.0
"""The pusher's top speed while it pushes, in px per control step."""

_OVERHEAD_STEPS = 5.0  # What an attempt spends on stopping and starting, beyond covering its distances.

# Every second push is tried after only the most promising first pushes, ranked with extra weight on the cost-to-go.
_SHORTLIST_SIZE = 150
_SHORTLIST_HEURISTIC_WEIGHT = 1.5

# Penalties, in control steps. They are finite, so that there is always a push to choose.
_OUTSIDE_ARENA_PENALTY = 1000.0
_NO_ROUTE_PENALTY = 500.0

# A greedy search hardly minds how long a push takes, or whether the pusher brushes the T on its way.
_GREEDY_DURATION_WEIGHT = 0.05
_GREEDY_NO_ROUTE_PENALTY = 10.0

_NEAR_WALL_PX = 20.0  # With a corner of the T this close to a wall, the pushes are simulated again.
_ARENA_MARGIN_PX = 4.0  # The pusher's paths stay this far inside the arena.


@dataclass(frozen=True)
class Push:
    """A planned push and the route to it. Points are in px in the world frame, unless their name ends in `_body`."""

    route: list[complex]
    """The roadmap nodes to pass. The push starts from the last."""
    direction: complex
    """The unit vector along which the pusher pushes."""
    approach_px: float
    """The distance from the start of the push to first touch."""
    stroke_px: float
    """The distance that the pusher goes on after first touch."""
    touch_body: complex
    """The pusher's centre at first touch, in the T's body frame."""
    predicted: Pose
    """The T's pose after the push, as the engine simulated it."""
    is_route_blocked: bool
    """Whether the pusher is hemmed in, so that it must go straight to the start and brush the T on its way."""


class Search:
    """A search two pushes deep, for one set of physical parameters. It keeps no state between calls.

    Args:
        friction: The Coulomb coefficient between the pusher and the T.
        cog: The T's centre of gravity in its body frame, in px.
    """

    def __init__(self, friction: float, cog: complex) -> None:
        self._friction = friction
        self._cog = cog
        self._roadmap = Roadmap()

        origin_mid_arena = complex(tee.ARENA_SIZE, tee.ARENA_SIZE) / 2 - tee.CENTER
        push_steps = _OVERHEAD_STEPS + (STROKES_PX[:, None] + RAYS["approach_px"]) / PUSH_SPEED
        orbit_steps = self._roadmap.route_lengths[:, RAYS["node"]] / ORBIT_SPEED
        self._table = PushTable(
            effects=simulate_pushes(origin_mid_arena, 0.0, friction, cog),
            push_steps=push_steps.astype(np.float32),
            pusher_ends=RAYS["touch"] + RAYS["direction"] * STROKES_PX[:, None],
            nodes=NODES,
            orbit_steps=orbit_steps.astype(np.float32, order="C"),
        )

    def choose(self, pusher: complex, block: Pose, goal: Pose, tolerance_px: float, greedy: bool) -> Push:
        """Choose the next push.

        Args:
            pusher: The pusher's centre, in px in the world frame.
            block: The T's pose.
            goal: The pose that the T must reach.
            tolerance_px: The pose distance from the goal at which the T roughly counts as having arrived.
            greedy: Choose the push that reduces the error most, almost regardless of how long it takes, and do not
                look ahead.
        """
        nodes = block.to_world(NODES)
        is_usable = _is_inside_arena(nodes, _ARENA_MARGIN_PX)
        route_lengths, predecessors = self._roadmap.routes_from(block.to_body(pusher), is_usable)
        has_route = np.isfinite(route_lengths)
        # If there is nothing else to do, the pusher goes in a straight line to a node that has no route.
        travel_px = np.where(has_route, route_lengths, np.abs(nodes - pusher))
        push_costs = self._push_costs(block, travel_px, is_usable, has_route, greedy)

        effects = self._effects_at(block)
        offset = GoalOffset(
            shift=block.to_body(goal.center) - tee.CENTER,
            turn=wrap_angle(goal.angle - block.angle),
            tolerance_px=tolerance_px,
        )
        best = self._best_push(offset, effects, push_costs.ravel(), greedy)

        stroke, ray_index = divmod(best, len(RAYS))
        ray = RAYS[ray_index]
        return Push(
            route=_trace_route(nodes, predecessors, ray["node"]),
            direction=complex(ray["direction"]) * block.rotation,
            approach_px=float(ray["approach_px"]),
            stroke_px=float(STROKES_PX[stroke]),
            touch_body=complex(ray["touch"]),
            predicted=_pose_after(block, effects, stroke, ray_index),
            is_route_blocked=not has_route[ray["node"]],
        )

    def _push_costs(
        self, block: Pose, travel_px: np.ndarray, is_usable: np.ndarray, has_route: np.ndarray, greedy: bool
    ) -> np.ndarray:
        """Compute what it costs to travel to each push and make it, penalties included.

        Args:
            block: The T's pose.
            travel_px: (nodes,) how far the pusher must travel to each node.
            is_usable: (nodes,) whether each node lies inside the arena.
            has_route: (nodes,) whether the pusher can reach each node without brushing the T.
            greedy: Whether the search is greedy.

        Returns:
            (strokes, rays) costs in control steps.
        """
        ray_nodes = RAYS["node"]
        orbit_steps = travel_px / ORBIT_SPEED
        costs = self._table.push_steps + orbit_steps[ray_nodes]
        if greedy:
            costs *= _GREEDY_DURATION_WEIGHT

        ends_inside = _is_inside_arena(block.to_world(self._table.pusher_ends), _ARENA_MARGIN_PX)
        stays_inside = is_usable[ray_nodes] & ends_inside
        costs[~stays_inside] += _OUTSIDE_ARENA_PENALTY

        no_route_penalty = _GREEDY_NO_ROUTE_PENALTY if greedy else _NO_ROUTE_PENALTY
        costs += np.where(has_route[ray_nodes], 0.0, no_route_penalty)
        return costs

    def _effects_at(self, block: Pose) -> PushEffects:
        """Return what each push does from this pose: the table's effects, unless a wall is near."""
        outline = block.to_world(np.array(tee.OUTLINE))
        if _is_inside_arena(outline, tee.WALL_NEAR + _NEAR_WALL_PX).all():
            return self._table.effects
        return simulate_pushes(block.origin, block.angle, self._friction, self._cog)

    def _best_push(self, offset: GoalOffset, effects: PushEffects, push_costs: np.ndarray, greedy: bool) -> int:
        """Return the push with the least cost plus cost-to-go, as an index into the flat `push_costs`."""
        after_one = np.empty(len(push_costs), np.float32)
        cost_after_one_push(offset, effects, after_one.reshape(effects.turn.shape))
        if greedy:
            return int((push_costs + after_one).argmin())

        rank = push_costs + _SHORTLIST_HEURISTIC_WEIGHT * after_one
        cutoff = np.partition(rank, _SHORTLIST_SIZE)[_SHORTLIST_SIZE]
        shortlist = np.flatnonzero(rank <= cutoff)

        after_two = np.empty(len(shortlist), np.float32)
        scratch = np.empty(len(RAYS), np.float32)
        cost_after_two_pushes(offset, effects, self._table, shortlist, scratch, after_two)

        # A first push that finishes the job needs no second.
        cost_to_go = np.minimum(after_one[shortlist], after_two)
        return int(shortlist[(push_costs[shortlist] + cost_to_go).argmin()])


@functools.lru_cache(maxsize=8)
def shared_search(friction: float, cog: complex) -> Search:
    """Return the `Search` for these parameters. Worlds share it, because building one simulates every push."""
    return Search(friction, cog)


def _trace_route(nodes: np.ndarray, predecessors: np.ndarray, last_node: int) -> list[complex]:
    """Follow the predecessors back from a node, and return the route's positions from first to last."""
    route = []
    node = last_node
    while node != NO_NODE:
        route.append(complex(nodes[node]))
        node = predecessors[node]
    route.reverse()
    return route


def _pose_after(block: Pose, effects: PushEffects, stroke: int, ray: int) -> Pose:
    """Predict the T's pose after one push."""
    shift = complex(effects.shift_x[stroke, ray], effects.shift_y[stroke, ray])
    turn = float(effects.turn[stroke, ray])
    return Pose.from_center(block.to_world(tee.CENTER + shift), block.angle + turn)


def _is_inside_arena(points: np.ndarray, margin_px: float) -> np.ndarray:
    """Test which complex points of the world frame lie at least `margin_px` inside the arena."""
    middle = tee.ARENA_SIZE / 2
    limit = middle - margin_px
    return (np.abs(points.real - middle) <= limit) & (np.abs(points.imag - middle) <= limit)
