"""The candidate pushes, and their effects on the T as the engine simulates them.

A push is a straight motion of the pusher, given by a ray and a stroke. The *ray* starts at a node of the roadmap and
points at the T. The *stroke* is how far the pusher goes on along the ray after it first touches the T.

Away from the walls, a push has the same effect in the T's body frame wherever the T lies. So one table of effects
serves almost every decision.
"""

import math
from typing import NamedTuple

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.bodies import BODIES, CONTACT, SLOTS, place, to_body, to_world
from manipkit.pusht.engine.solver import first_substep, substep
from manipkit.pusht.plane import pusher_gap, rotation_from_angle, scaled
from manipkit.pusht.planner.roadmap import NODE_GAP_PX, NODE_INWARD, NODES
from manipkit.runtime.jit import Record, inline, kernel

_RAY_ANGLES_DEG = (-44, -22, 0, 22, 44)  # From a node's inward direction.
_MAX_APPROACH_PX = 3 * NODE_GAP_PX  # A ray that has not reached the T by then is dropped.
_TOUCH_GAP_PX = 1e-3

_START_OVERLAP_PX = 0.05  # A simulated push starts this far along its ray, so that it is already in contact.
_SLIPPED_GAP_PX = 2


class _StrokeSeries(NamedTuple):
    """Strokes that one simulation covers, since each is the start of the next."""

    px_per_substep: float
    substeps: tuple[int, ...]
    """The number of substeps in each stroke, in increasing order."""


# Short strokes need precision, so they are simulated in short substeps.
_STROKE_SERIES = (
    _StrokeSeries(0.25, (3, 5, 7, 9, 12, 15, 19, 24)),
    _StrokeSeries(3.0, (3, 4, 5, 6, 8, 10, 12, 15, 18, 21, 25, 29, 34, 40, 46, 53)),
)
STROKES_PX = np.concatenate([series.px_per_substep * np.array(series.substeps) for series in _STROKE_SERIES])
"""(strokes,) the length of each stroke, in increasing order."""

RAY = np.dtype(
    [
        ("node", "i8"),  # The index of the node where the ray starts.
        ("direction", "c16"),  # A unit vector.
        ("approach_px", "f8"),  # The distance from the node to first touch.
        ("touch", "c16"),  # The pusher's centre at first touch.
    ]
)
"""A ray, in px in the T's body frame."""


def _approach_distance(start: complex, direction: complex) -> float | None:
    """Find by sphere tracing how far the pusher travels before it touches the T, or return None if it misses."""
    distance = 0.0
    while True:
        gap = pusher_gap(start + direction * distance)
        if gap <= _TOUCH_GAP_PX:
            return distance
        if distance >= _MAX_APPROACH_PX:
            return None
        distance += gap


def _make_rays() -> np.ndarray:
    """Cast a fan of rays from every node, and keep those that hit the T."""
    rays = []
    for node, (start, inward) in enumerate(zip(NODES.tolist(), NODE_INWARD.tolist(), strict=True)):
        for degrees in _RAY_ANGLES_DEG:
            direction = inward * rotation_from_angle(math.radians(degrees))
            approach_px = _approach_distance(start, direction)
            if approach_px is not None:
                touch = start + direction * approach_px
                rays.append((node, direction, approach_px, touch))
    return np.array(rays, RAY)


RAYS = _make_rays()
"""(rays,) `RAY` records."""


class PushEffects(NamedTuple):
    """How each push moves the T: (strokes, rays) float32 arrays, in the T's body frame before the push."""

    shift_x: np.ndarray
    """The shift of the T's centre along x, in px."""
    shift_y: np.ndarray
    """The shift of the T's centre along y, in px."""
    turn: np.ndarray
    """The change of the T's angle, in radians."""


def simulate_pushes(origin: complex, angle: float, friction: float, cog: complex) -> PushEffects:
    """Simulate every candidate push from one pose of the T, with the walls.

    Args:
        origin: The T's origin in the world frame, in px.
        angle: The T's angle in radians.
        friction: The Coulomb coefficient between the pusher and the T.
        cog: The T's centre of gravity in its body frame, in px.
    """
    bodies = np.zeros(1, BODIES)
    bodies["friction"] = friction
    bodies["cog_body"] = cog
    contacts = np.zeros(SLOTS, CONTACT)

    table = np.empty((len(PushEffects._fields), len(STROKES_PX), len(RAYS)), np.float32)
    first_stroke = 0
    for series in _STROKE_SERIES:
        strokes = slice(first_stroke, first_stroke + len(series.substeps))
        effects = PushEffects(*table[:, strokes])
        _simulate_series(
            bodies, contacts, origin, angle, RAYS, series.px_per_substep, np.array(series.substeps), effects
        )
        first_stroke = strokes.stop
    return PushEffects(*table)


@kernel
def _simulate_series(
    all_bodies: np.ndarray,
    contacts: np.ndarray,
    origin: complex,
    angle: float,
    rays: np.ndarray,
    px_per_substep: float,
    stroke_substeps: np.ndarray,
    effects: PushEffects,
) -> None:
    """Drive the pusher along each ray at a constant speed, and note the T's motion at the end of each stroke.

    A stroke fails if the pusher slips off or sinks into the T, or crushes the T into a wall. That stroke and all the
    longer ones get the effect of the last stroke that did not fail.

    Args:
        all_bodies: (1,) a `BODIES` record to work in, with its friction and centre of gravity set.
        contacts: (SLOTS,) `CONTACT` records to work in.
        origin: The T's origin before each push, in px in the world frame.
        angle: The T's angle before each push, in radians.
        rays: (rays,) `RAY` records.
        px_per_substep: The pusher's speed.
        stroke_substeps: (strokes,) the number of substeps in each stroke, in increasing order.
        effects: (strokes, rays) arrays, which receive the results.
    """
    bodies = all_bodies[0]
    rotation = rotation_from_angle(angle)
    for ray_index in range(len(rays)):
        ray = rays[ray_index]
        start_body = ray.touch + scaled(ray.direction, _START_OVERLAP_PX)
        place(bodies, origin + start_body * rotation, origin, angle)
        bodies.pusher_vel = scaled(ray.direction * rotation, px_per_substep / tee.DT)
        first_substep(bodies, contacts)

        # Even a valid push overlaps by as much as a substep's travel, since contacts are solved after the move.
        min_gap = -px_per_substep - 1
        max_wall_depth = _wall_depth(bodies) + px_per_substep + 1

        shift = 0j
        turn = 0.0
        substeps_done = 0
        is_valid = True
        for stroke in range(len(stroke_substeps)):
            if is_valid:
                for _ in range(stroke_substeps[stroke] - substeps_done):
                    substep(bodies, contacts)
                substeps_done = stroke_substeps[stroke]
                gap = pusher_gap(to_body(bodies, bodies.pusher_pos))
                is_valid = min_gap < gap < _SLIPPED_GAP_PX and _wall_depth(bodies) < max_wall_depth
            if is_valid:
                shift = (to_world(bodies, tee.CENTER) - origin) * rotation.conjugate() - tee.CENTER
                turn = bodies.angle - angle
            effects.shift_x[stroke, ray_index] = shift.real
            effects.shift_y[stroke, ray_index] = shift.imag
            effects.turn[stroke, ray_index] = turn


@inline
def _wall_depth(bodies: Record) -> float:
    """Measure how far the T's deepest corner lies past the inner face of a wall, in px, or 0 if none does."""
    near_face = tee.WALL_NEAR + tee.WALL_RADIUS
    far_face = tee.WALL_FAR - tee.WALL_RADIUS
    depth = 0.0
    for corner in tee.OUTLINE:
        point = to_world(bodies, corner)
        depth = max(depth, near_face - min(point.real, point.imag), max(point.real, point.imag) - far_face)
    return depth
