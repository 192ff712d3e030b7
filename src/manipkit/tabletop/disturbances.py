"""Pushes that take an arm off its path, so that demonstrations show how to recover.

A push is added to the action after the policy has chosen it, as when someone bumps the teleoperator's hand. So an
episode stores what the policy commanded. Each push follows from the episode's seed and the step, on any machine.
"""

from collections.abc import Sequence

import numpy as np

from manipkit.robots.arm import Arm
from manipkit.runtime.seeding import uniform_noise

_PERIOD_S = 1.2  # There is one push at a random time in each period.
_PUSH_S = 0.2
_MOST_SPEED_RATIO = 1.5  # The strongest push moves each value this many times as fast as the robot usually does.


class Disturbances:
    """Gives the pushes of a robot's episodes. A gripper is never pushed."""

    def __init__(self, arms: Sequence[Arm], action_size: int, strength: float, fps: int) -> None:
        self._period = round(_PERIOD_S * fps)
        self._duration = max(round(_PUSH_S * fps), 1)
        self._largest = np.zeros(action_size)
        for arm in arms:
            mode = arm.controller.mode
            values = slice(arm.controller.first_action, arm.controller.first_action + len(mode.names))
            self._largest[values] = strength * _MOST_SPEED_RATIO * (mode.step_sizes() if mode.is_absolute else 1)

    def __call__(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, values) offsets of the actions that are taken in these states."""
        period, step_in_period = np.divmod(state["step"], self._period)
        start_share, size = (uniform_noise(state["noise_seed"], period, "push", 2).T + 1) / 2
        direction = uniform_noise(state["noise_seed"], period, "push direction", len(self._largest))
        start = np.floor(start_share * (self._period - self._duration + 1))
        is_pushed = (start <= step_in_period) & (step_in_period < start + self._duration)
        return np.where(is_pushed[:, None], size[:, None] * direction * self._largest, 0.0)
