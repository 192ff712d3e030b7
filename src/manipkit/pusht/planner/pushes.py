"""The candidate pushes, and what the engine says that each one does.

A push is a ray from a station, held for a stroke. Away from the walls its effect in the T's own
frame is the same wherever the T lies, so one table of effects serves almost every decision.
"""

import math
from typing import NamedTuple

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.bodies import BODIES, CONTACT, SLOTS, Record, place
from manipkit.pusht.engine.solver import settle, substep
from manipkit.pusht.plane import pusher_gap, rotor, scaled
from manipkit.pusht.planner.lane import CLEARANCE_PX, INWARD, STATIONS
from manipkit.runtime.jit import inline, kernel

_SLANTS_DEG = (-44, -22, 0, 22, 44)

# Short strokes are simulated in short substeps: (px a substep, the substeps that end a stroke).
_GRADES = (
    (0.25, (3, 5, 7, 9, 12, 15, 19, 24)),
    (3.0, (3, 4, 5, 6, 8, 10, 12, 15, 18, 21, 25, 29, 34, 40, 46, 53)),
)
STROKES_PX = np.array([advance * count for advance, counts in _GRADES for count in counts])

RAY = np.dtype([("station", "i8"), ("direction", "c16"), ("approach", "f8"), ("touch", "c16")])


def _rays() -> np.ndarray:
    rays = []
    for index, (station, inward) in enumerate(zip(STATIONS.tolist(), INWARD.tolist(), strict=True)):
        for slant in _SLANTS_DEG:
            direction, approach = inward * rotor(math.radians(slant)), 0.0
            while (gap := pusher_gap(station + direction * approach)) > 1e-3 and approach < 3 * CLEARANCE_PX:
                approach += gap
            if gap <= 1e-3:
                rays.append((index, direction, approach, station + direction * approach))
    return np.array(rays, RAY)


RAYS = _rays()


class Effects(NamedTuple):
    """Arrays of (stroke, ray), in the T's frame before the push."""

    x: np.ndarray  # How far `tee.CENTRE` moves,
    y: np.ndarray
    angle: np.ndarray  # and how far the T turns.


def simulate_pushes(origin: complex, angle: float, friction: float, cog: complex) -> Effects:
    bodies, contacts = np.zeros(1, BODIES), np.zeros(SLOTS, CONTACT)
    bodies["friction"], bodies["cog_body"] = friction, cog
    effects = np.empty((3, len(STROKES_PX), len(RAYS)), np.float32)
    row = 0
    for advance, counts in _GRADES:
        rows = slice(row, row := row + len(counts))
        _simulate(bodies, contacts, origin, angle, RAYS, advance, np.array(counts), *effects[:, rows])
    return Effects(*effects)


@kernel
def _simulate(
    all_bodies: np.ndarray,
    contacts: np.ndarray,
    origin: complex,
    angle: float,
    rays: np.ndarray,
    advance: float,
    counts: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    angles: np.ndarray,
) -> None:
    bodies, turn = all_bodies[0], rotor(angle)
    for index in range(len(rays)):
        ray = rays[index]
        place(bodies, origin + (ray.touch + scaled(ray.direction, 0.05)) * turn, origin, angle)
        bodies.pusher_vel = scaled(ray.direction * turn, advance / tee.DT)
        settle(bodies, contacts)
        shift, turned = 0j, 0.0
        done, sound, deepest = 0, True, _wall_depth(bodies) + advance + 1
        for stroke in range(len(counts)):
            for _ in range(counts[stroke] - done if sound else 0):
                substep(bodies, contacts)
            # A stroke that slips off, or crushes the T into a wall, keeps the effect of the one before.
            gap = pusher_gap((bodies.pusher - bodies.origin) * bodies.turn.conjugate())
            sound = sound and -advance - 1 < gap < 2 and _wall_depth(bodies) < deepest
            if sound:
                shift = (bodies.origin + tee.CENTRE * bodies.turn - origin) * turn.conjugate() - tee.CENTRE
                turned = bodies.angle - angle
            done = counts[stroke]
            x[stroke, index], y[stroke, index], angles[stroke, index] = shift.real, shift.imag, turned


@inline
def _wall_depth(bodies: Record) -> float:
    near, far, depth = tee.WALL_NEAR + tee.WALL_RADIUS, tee.WALL_FAR - tee.WALL_RADIUS, 0.0
    for corner in tee.OUTLINE:
        point = bodies.origin + corner * bodies.turn
        depth = max(depth, near - min(point.real, point.imag), max(point.real, point.imag) - far)
    return depth
