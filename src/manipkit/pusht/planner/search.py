"""Chooses the push that, with the best one after it, leaves the fewest steps to go."""

import functools
from dataclasses import dataclass

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import wrapped
from manipkit.pusht.planner.lane import STATIONS, Lane
from manipkit.pusht.planner.pose import Pose
from manipkit.pusht.planner.pushes import RAYS, STROKES_PX, Effects, simulate_pushes
from manipkit.pusht.planner.scoring import Menu, Wanted, steps_after_one, steps_after_two

ORBIT_SPEED, PUSH_SPEED = 22.0, 14.0  # px a step

_BOUT_STEPS = 5.0  # What a bout spends on stopping and starting, beyond its distances.
_SHORTLIST = 150  # First pushes for which every second push is tried.
_NEAR_WALL_PX = 20.0
_MARGIN_PX = 4.0  # The pusher's paths stay this far inside the arena.
_LAST_RESORT = 1000.0  # steps


@dataclass(frozen=True)
class Push:
    route: list[complex]
    """Stations to pass, in the world. The push starts from the last."""
    direction: complex
    approach_px: float
    stroke_px: float
    touch_body: complex
    """The pusher's centre at first touch."""
    predicted: Pose
    forced: bool
    """The pusher is hemmed in, and will brush the T on its way."""


class Search:
    def __init__(self, friction: float, cog: complex) -> None:
        self._friction, self._cog = friction, cog
        self._lane = Lane()
        self._menu = Menu(
            effects=simulate_pushes(complex(tee.ARENA, tee.ARENA) / 2 - tee.CENTRE, 0.0, friction, cog),
            push_steps=(_BOUT_STEPS + (STROKES_PX[:, None] + RAYS["approach"]) / PUSH_SPEED).astype("f4"),
            ends=RAYS["touch"] + RAYS["direction"] * STROKES_PX[:, None],
            stations=STATIONS,
            orbit_steps=(self._lane.between[:, RAYS["station"]] / ORBIT_SPEED).astype("f4", order="C"),
        )

    def choose(self, pusher: complex, block: Pose, goal: Pose, tolerance_px: float, greedy: bool) -> Push:
        """With `greedy`, the push that does most for the error, however long it takes."""
        stations = block.to_world(STATIONS)
        usable = _inside(stations)
        distances, previous = self._lane.routes(block.to_body(pusher), usable)
        reachable = np.isfinite(distances)
        # An unreachable station is gone for in a straight line, if there is nothing else to do.
        orbit_steps = np.where(reachable, distances, np.abs(stations - pusher)) / ORBIT_SPEED
        spent = (self._menu.push_steps + orbit_steps[RAYS["station"]]) * (0.05 if greedy else 1)
        spent += _LAST_RESORT * (~usable[RAYS["station"]] | ~_inside(block.to_world(self._menu.ends)))
        spent += (10 if greedy else _LAST_RESORT / 2) * ~reachable[RAYS["station"]]

        effects = self._effects_at(block)
        wanted = Wanted(block.to_body(goal.centre) - tee.CENTRE, wrapped(goal.angle - block.angle), tolerance_px)
        stroke, index = divmod(self._cheapest(wanted, effects, spent.ravel(), greedy), len(RAYS))

        ray, route = RAYS[index], list[complex]()
        station = ray["station"]
        while station >= 0:
            route.insert(0, complex(stations[station]))
            station = previous[station]
        x, y, turn = (float(values[stroke, index]) for values in effects)
        return Push(
            route=route,
            direction=complex(ray["direction"]) * block.turn,
            approach_px=float(ray["approach"]),
            stroke_px=float(STROKES_PX[stroke]),
            touch_body=complex(ray["touch"]),
            predicted=Pose.around(block.to_world(tee.CENTRE + complex(x, y)), block.angle + turn),
            forced=not reachable[ray["station"]],
        )

    def _effects_at(self, block: Pose) -> Effects:
        if _inside(block.to_world(np.array(tee.OUTLINE)), tee.WALL_NEAR + _NEAR_WALL_PX).all():
            return self._menu.effects
        return simulate_pushes(block.origin, block.angle, self._friction, self._cog)

    def _cheapest(self, wanted: Wanted, effects: Effects, spent: np.ndarray, greedy: bool) -> int:
        after_one = np.empty(len(spent), np.float32)
        steps_after_one(wanted, effects, after_one.reshape(effects.x.shape))
        if greedy:
            return int((spent + after_one).argmin())
        promise = spent + 1.5 * after_one
        firsts = np.flatnonzero(promise <= np.partition(promise, _SHORTLIST)[_SHORTLIST])
        after_two = np.empty(len(firsts), np.float32)
        steps_after_two(wanted, effects, self._menu, firsts, np.empty(len(RAYS), np.float32), after_two)
        return int(firsts[(spent[firsts] + np.minimum(after_one[firsts], after_two)).argmin()])


search_for = functools.lru_cache(maxsize=8)(Search)


def _inside(points: np.ndarray, margin: float = _MARGIN_PX) -> np.ndarray:
    half = tee.ARENA / 2
    return (np.abs(points.real - half) <= half - margin) & (np.abs(points.imag - half) <= half - margin)
