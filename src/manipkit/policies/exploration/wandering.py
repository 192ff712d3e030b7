"""Smooth random curves, and the policy whose actions follow one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manipkit.runtime.seeding import uniform_noise
from manipkit.schema.signals import Signal
from manipkit.world.observer import Observer
from manipkit.world.policy import Policy

_ACTION_PERIOD_S = 1.0  # The actions pass a waypoint this often.


def smooth_noise(seeds: np.ndarray, positions: np.ndarray, purpose: str, width: int) -> np.ndarray:
    """Give points of a Catmull-Rom spline through waypoints that are uniform in [-1, 1].

    Args:
        seeds: (worlds,) the seed of each world's episode.
        positions: (worlds,) how far along its spline each world is, counted in waypoints from 0.
        purpose: What the noise is for. Each purpose gets another spline.
        width: The number of dimensions.

    Returns:
        (worlds, width) values in [-1, 1].
    """
    index = positions.astype(np.int64)
    before, start, end, after = (uniform_noise(seeds, index + offset, purpose, width) for offset in range(4))
    start_slope = (end - before) / 2
    end_slope = (after - start) / 2

    share = (positions - index)[:, None]
    between_waypoints = start + (end - start) * smoothstep(share)
    bulge = share * (1 - share) * ((1 - share) * start_slope - share * end_slope)
    return (between_waypoints + bulge).clip(-1, 1)


def within(low: Any, high: Any, noise: np.ndarray) -> np.ndarray:
    """Map values from [-1, 1] to a range."""
    return low + (high - low) * (noise + 1) / 2


def smoothstep(share: Any) -> Any:
    """Go from 0 to 1 as `share` does, but start and end at rest."""
    return share * share * (3 - 2 * share)


class Wandering(Policy):
    """Knows each world's seed, and counts the steps of the episodes."""

    revision = "random1"

    def see(self, observer: Observer, state: np.ndarray) -> np.ndarray:
        """Take the state itself."""
        return state

    def begin(self, seeds: Sequence[int], instructions: Sequence[str]) -> None:
        """Take each episode's seed."""
        self._seeds = np.array(seeds, np.uint64)
        self._steps = 0

    def _noise(self, waypoints_per_step: float, purpose: str, width: int) -> np.ndarray:
        positions = np.full(len(self._seeds), self._steps * waypoints_per_step)
        return smooth_noise(self._seeds, positions, purpose, width)


class WanderingActions(Wandering):
    """Moves each value of the action smoothly between its bounds."""

    def __init__(self, action: Signal, fps: int) -> None:
        self._action = action
        self._fps = fps

    def act(self, observation: Any) -> np.ndarray:
        """Give each world's next action."""
        (size,) = self._action.shape
        self._steps += 1
        noise = self._noise(1 / (_ACTION_PERIOD_S * self._fps), "action", size)
        return within(np.array(self._action.low), np.array(self._action.high), noise)
