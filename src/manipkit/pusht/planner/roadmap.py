"""Collision-free routes for the pusher around the T.

The roadmap is a visibility graph. Its nodes form a ring around the T, and two nodes are joined if the pusher can travel
straight between them without coming close to the T. Every push starts from a node.

Points are positions of the pusher's centre, in px in the T's body frame, so one roadmap serves every pose of the T.
"""

import math
from typing import NamedTuple

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import cross, length, pusher_gap, rotation_from_angle, scaled
from manipkit.runtime.jit import kernel, subroutine

NODE_GAP_PX = 13.0
"""The gap between the pusher's rim and the T at a node."""
NO_NODE = -1
"""The predecessor of a node that the pusher reaches in a straight line."""

_MIN_TRAVEL_GAP_PX = 10.0  # The least gap on the way between two nodes.
_NODE_SPACING_PX = 10.0
_CORNER_NODES_DEG = (15, 45, 75)  # Where nodes lie on the quarter circle around a convex corner.
_MIN_TRACE_STEP_PX = 2.0


class _Node(NamedTuple):
    position: complex
    inward: complex


def _nodes_along_edge(start: complex, end: complex, next_corner: complex) -> list[_Node]:
    """Place nodes beside one edge of the T's outline, and around the corner at its end."""
    standoff = tee.PUSHER_RADIUS + NODE_GAP_PX
    edge = end - start
    outward = -1j * edge / abs(edge)

    nodes = []
    count = round(abs(edge) / _NODE_SPACING_PX)
    for index in range(count):
        on_edge = start + edge * (index + 0.5) / count
        nodes.append(_Node(on_edge + standoff * outward, -outward))

    corner_is_convex = cross(edge, next_corner - end) > 0
    if corner_is_convex:
        for degrees in _CORNER_NODES_DEG:
            radial = outward * rotation_from_angle(math.radians(degrees))
            nodes.append(_Node(end + standoff * radial, -radial))
    else:
        diagonal = outward * rotation_from_angle(-math.pi / 4)
        nodes.append(_Node(end + standoff * math.sqrt(2) * diagonal, -diagonal))
    return nodes


def _make_ring() -> list[_Node]:
    """Place nodes all around the T, clockwise on the screen."""
    nodes = []
    corner_count = len(tee.OUTLINE)
    for index, start in enumerate(tee.OUTLINE):
        end = tee.OUTLINE[(index + 1) % corner_count]
        next_corner = tee.OUTLINE[(index + 2) % corner_count]
        nodes += _nodes_along_edge(start, end, next_corner)
    # Near a concave corner, the nodes beside one edge are too close to the other edge.
    return [node for node in nodes if pusher_gap(node.position) > NODE_GAP_PX - 1e-6]


_RING = _make_ring()
NODES = np.array([node.position for node in _RING])
"""(nodes,) the complex position of each node."""
NODE_INWARD = np.array([node.inward for node in _RING])
"""(nodes,) the complex unit vector from each node towards the T."""


class Roadmap:
    """Finds shortest routes that keep the pusher clear of the T.

    Attributes:
        route_lengths: (nodes, nodes) the length in px of the shortest route from each node to each other.
    """

    def __init__(self) -> None:
        self._link_lengths = np.empty((len(NODES), len(NODES)))
        for node, lengths in zip(NODES, self._link_lengths, strict=True):
            _straight_distances(node, NODES, lengths)

        all_usable = np.ones(len(NODES), bool)
        self.route_lengths = np.empty_like(self._link_lengths)
        for index, node in enumerate(NODES):
            self.route_lengths[index], _ = self.routes_from(node, all_usable)

    def routes_from(self, start: complex, is_usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the shortest route from a point to every node.

        Args:
            start: The pusher's centre, in px in the body frame.
            is_usable: (nodes,) whether a route may visit each node.

        Returns:
            Two (nodes,) arrays. The first has each route's length in px, or infinity if there is no route. The second
            has each node's predecessor on its route, or `NO_NODE`.
        """
        distances = np.empty(len(NODES))
        predecessors = np.empty(len(NODES), np.int64)
        _straight_distances(start, NODES, distances)
        _shorten_routes(self._link_lengths, is_usable, distances, predecessors)
        return distances, predecessors


@kernel
def _straight_distances(start: complex, nodes: np.ndarray, distances: np.ndarray) -> None:
    """Measure the straight line from a point to each node.

    Args:
        start: The pusher's centre, in px in the body frame.
        nodes: (nodes,) complex positions, in px in the body frame.
        distances: (nodes,) receives the lengths in px, or infinity where the T is in the way.
    """
    # A pusher that starts close to the T may still leave, as long as it gets hardly any closer.
    min_gap = min(_MIN_TRAVEL_GAP_PX, pusher_gap(start) - 0.5)
    for node in range(len(nodes)):
        distance = length(nodes[node] - start)
        distances[node] = distance if _is_path_clear(start, nodes[node], min_gap) else np.inf


@subroutine
def _is_path_clear(start: complex, end: complex, min_gap: float) -> bool:
    """Test whether the pusher stays `min_gap` px from the T along a segment.

    This is sphere tracing: the gap shrinks no faster than the pusher moves, so each step can be as long as the slack.
    """
    distance = length(end - start)
    traveled = 0.0
    while traveled < distance:
        position = start + scaled(end - start, traveled / distance)
        slack = pusher_gap(position) - min_gap
        if slack < 0:
            return False
        traveled += max(slack, _MIN_TRACE_STEP_PX)
    return True


@kernel
def _shorten_routes(
    link_lengths: np.ndarray, is_usable: np.ndarray, distances: np.ndarray, predecessors: np.ndarray
) -> None:
    """Find shortest routes by Bellman-Ford: d[node] = min(d[node], d[via] + link[via, node]), until none improves.

    Args:
        link_lengths: (nodes, nodes) the straight distances between nodes in px, or infinity where the T is in the way.
        is_usable: (nodes,) whether a route may visit each node.
        distances: (nodes,) the straight distances from the start, in px. The routes' lengths replace them.
        predecessors: (nodes,) receives each node's predecessor on its route, or `NO_NODE`.
    """
    node_count = len(is_usable)
    for node in range(node_count):
        predecessors[node] = NO_NODE
        if not is_usable[node]:
            distances[node] = np.inf

    improved = True
    while improved:
        improved = False
        for via in range(node_count):
            for node in range(node_count):
                distance = distances[via] + link_lengths[via, node]
                if distance < distances[node] - 1e-6 and is_usable[node]:
                    distances[node] = distance
                    predecessors[node] = via
                    improved = True
