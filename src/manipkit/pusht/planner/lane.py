"""The lane: a ring of stations round the T, in its frame, from which pushes start."""

import math

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import cross, length, pusher_gap, rotor, scaled
from manipkit.runtime.jit import kernel, subroutine

CLEARANCE_PX = 13.0  # Between the pusher's rim and the T, at a station.
_PASSING_PX = 10.0  # The least that it may be between two.
_SPACING_PX = 10.0

# In the order of `tee.OUTLINE`, each from its corner to the next.
EDGES = (
    "bar_top",
    "bar_right",
    "bar_under_right",
    "stem_right",
    "stem_end",
    "stem_left",
    "bar_under_left",
    "bar_left",
)


def _ring() -> list[tuple[complex, complex]]:
    """Each station, and the direction from it to the T."""
    reach, ring = tee.PUSHER_RADIUS + CLEARANCE_PX, []
    for index, start in enumerate(tee.OUTLINE):
        end, after = tee.OUTLINE[(index + 1) % 8], tee.OUTLINE[(index + 2) % 8]
        outward = -1j * (end - start) / abs(end - start)
        count = round(abs(end - start) / _SPACING_PX)
        ring += [(start + (end - start) * (i + 0.5) / count + reach * outward, -outward) for i in range(count)]
        if cross(end - start, after - end) > 0:
            around = [outward * rotor(math.radians(degrees)) for degrees in (15, 45, 75)]
            ring += [(end + reach * direction, -direction) for direction in around]
        else:
            diagonal = outward * rotor(-math.pi / 4)
            ring.append((end + reach * math.sqrt(2) * diagonal, -diagonal))
    return [(station, inward) for station, inward in ring if pusher_gap(station) > CLEARANCE_PX - 1e-6]


STATIONS, INWARD = (np.array(column) for column in zip(*_ring(), strict=True))


def nearest_edge(point: complex) -> tuple[str, complex]:
    """The edge closest to a point of the body frame, and the closest point on it."""
    candidates = []
    for index, start in enumerate(tee.OUTLINE):
        along = tee.OUTLINE[(index + 1) % 8] - start
        foot = start + along * min(max(((point - start) / along).real, 0.0), 1.0)
        candidates.append((EDGES[index], foot))
    return min(candidates, key=lambda candidate: abs(candidate[1] - point))


@kernel
def sight_lines(start: complex, stations: np.ndarray, distances: np.ndarray) -> None:
    """The distance to each station, or infinity where the T is in the way."""
    least_gap = min(_PASSING_PX, pusher_gap(start) - 0.5)
    for station in range(len(stations)):
        distance = length(stations[station] - start)
        distances[station] = distance if _is_clear(start, stations[station], least_gap) else np.inf


@subroutine
def _is_clear(start: complex, end: complex, least_gap: float) -> bool:
    distance, travelled = length(end - start), 0.0
    while travelled < distance:
        room = pusher_gap(start + scaled(end - start, travelled / distance)) - least_gap
        if room < 0:
            return False
        travelled += max(room, 2.0)
    return True


@kernel
def shortest_routes(hops: np.ndarray, usable: np.ndarray, distances: np.ndarray, previous: np.ndarray) -> None:
    """Lower the sight lines in `distances` to the shortest routes by way of usable stations."""
    for station in range(len(usable)):
        previous[station] = -1
        if not usable[station]:
            distances[station] = np.inf
    improved = True
    while improved:
        improved = False
        for via in range(len(usable)):
            for station in range(len(usable)):
                distance = distances[via] + hops[via, station]
                if distance < distances[station] - 1e-6 and usable[station]:
                    distances[station], previous[station], improved = distance, via, True


class Lane:
    """Routes that keep clear of the T."""

    def __init__(self) -> None:
        self._hops = np.empty((len(STATIONS), len(STATIONS)))
        for station, row in zip(STATIONS, self._hops, strict=True):
            sight_lines(station, STATIONS, row)
        everywhere = np.ones(len(STATIONS), bool)
        self.between = np.array([self.routes(station, everywhere)[0] for station in STATIONS])

    def routes(self, start: complex, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The way's length to each station, and the station before it on that way, or -1."""
        distances, previous = np.empty(len(STATIONS)), np.empty(len(STATIONS), np.int64)
        sight_lines(start, STATIONS, distances)
        shortest_routes(self._hops, usable, distances, previous)
        return distances, previous
