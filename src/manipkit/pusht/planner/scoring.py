"""Estimates, in control steps, of what is left to do after one push and after two."""

from typing import NamedTuple

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.plane import dot, rotor, wrapped
from manipkit.pusht.planner.pose import TURN_PX
from manipkit.pusht.planner.pushes import Effects
from manipkit.runtime.jit import inline, kernel

# Single precision throughout, so that the inner loops are twice as wide.
_F = np.float32


class Wanted(NamedTuple):
    """The motion that would put the T on its goal, in the T's frame."""

    shift: complex
    turn: float
    tolerance_px: float


class Menu(NamedTuple):
    """What holds for every push in the open."""

    effects: Effects
    push_steps: np.ndarray  # (stroke, ray)
    ends: np.ndarray  # (stroke, ray): where the pusher stops, in the T's frame before the push.
    stations: np.ndarray
    orbit_steps: np.ndarray  # (station, ray)


@inline
def _steps_left(wanted: Wanted, effects: Effects, stroke: int, ray: int) -> np.float32:
    """A bout for being outside the tolerance at all, and more with the error.

    It must err high. If it does not, a token push now and the real one later looks as good as the
    real one now, and the expert puts it off for ever.
    """
    dx, dy = _F(wanted.shift.real) - effects.x[stroke, ray], _F(wanted.shift.imag) - effects.y[stroke, ray]
    turn = abs(_F(wanted.turn) - effects.angle[stroke, ray])
    arc = _F(TURN_PX) * min(turn, _F(2 * np.pi) - turn)
    error = np.sqrt(dx * dx + dy * dy + arc * arc)
    outside = min(max(error * _F(1 / wanted.tolerance_px) - _F(0.5), _F(0)), _F(1))
    return _F(10) * outside + _F(7) * np.sqrt(error) + _F(0.1) * error


@kernel
def steps_after_one(wanted: Wanted, effects: Effects, steps: np.ndarray) -> None:
    for stroke in range(steps.shape[0]):
        for ray in range(steps.shape[1]):
            steps[stroke, ray] = _steps_left(wanted, effects, stroke, ray)


@kernel
def steps_after_two(
    wanted: Wanted, effects: Effects, menu: Menu, firsts: np.ndarray, by_ray: np.ndarray, steps: np.ndarray
) -> None:
    """For each first push, given as a flat index, the steps that the best second one takes and leaves."""
    strokes, rays = effects.x.shape
    for first in range(len(firsts)):
        stroke, ray = divmod(firsts[first], rays)
        shift, turn = (
            complex(effects.x[stroke, ray], effects.y[stroke, ray]),
            float(effects.angle[stroke, ray]),
        )
        rest = Wanted((wanted.shift - shift) * rotor(-turn), wrapped(wanted.turn - turn), wanted.tolerance_px)
        pusher = (menu.ends[stroke, ray] - tee.CENTRE - shift) * rotor(-turn) + tee.CENTRE
        orbit_steps = menu.orbit_steps[_nearest(menu.stations, pusher)]
        for ray in range(rays):
            by_ray[ray] = np.inf
        for stroke in range(strokes):
            for ray in range(rays):
                total = menu.push_steps[stroke, ray] + _steps_left(rest, menu.effects, stroke, ray)
                by_ray[ray] = min(by_ray[ray], total)
        best = np.inf
        for ray in range(rays):
            best = min(best, by_ray[ray] + orbit_steps[ray])
        steps[first] = best


@inline
def _nearest(points: np.ndarray, point: complex) -> int:
    nearest, least = 0, np.inf
    for index in range(len(points)):
        squared = dot(points[index] - point, points[index] - point)
        if squared < least:
            nearest, least = index, squared
    return nearest
