"""Pushes that take an arm off its path, so that demonstrations show how to recover.

A push is added to the action after the policy has chosen it, as when someone bumps the teleoperator's hand. So an
episode stores what the policy commanded. Each push follows from the episode's seed and the step, on any machine.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manipkit.robots.arm import Arm
from manipkit.runtime.seeding import uniform_noise
from manipkit.scene.manner import Style

_PUSH_S = 0.2


class _Schedule(NamedTuple):
    period_s: float
    """There is one push at a random time in each period."""
    most_steps: float
    """The strongest push adds this many of the robot's usual steps to each value."""


_FOR_DIRECT_STYLE = _Schedule(period_s=1.2, most_steps=1.5)
# A person goes along with a push for a moment, and comes back slowly. Under the other schedule they never finish.
_FOR_HUMAN_STYLE = _Schedule(period_s=3.0, most_steps=0.5)


class Disturbances:
    """Gives the pushes of a robot's episodes. A gripper is never pushed."""

    def __init__(self, arms: Sequence[Arm], action_size: int, strength: float, style: Style, fps: int) -> None:
        schedule = _FOR_HUMAN_STYLE if style == "human" else _FOR_DIRECT_STYLE
        self._period = round(schedule.period_s * fps)
        self._duration = max(round(_PUSH_S * fps), 1)
        self._largest = np.zeros(action_size)
        for arm in arms:
            mode = arm.controller.mode
            values = slice(arm.controller.first_action, arm.controller.first_action + len(mode.names))
            self._largest[values] = strength * schedule.most_steps * (mode.step_sizes() if mode.is_absolute else 1)

    def __call__(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, values) offsets of the actions that are taken in these states."""
        period, step_in_period = np.divmod(state["step"], self._period)
        start_share, size = (uniform_noise(state["noise_seed"], period, "push", 2).T + 1) / 2
        direction = uniform_noise(state["noise_seed"], period, "push direction", len(self._largest))
        start = np.floor(start_share * (self._period - self._duration + 1))
        is_pushed = (start <= step_in_period) & (step_in_period < start + self._duration)
        return np.where(is_pushed[:, None], size[:, None] * direction * self._largest, 0.0)
