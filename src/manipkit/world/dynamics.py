"""How a task's worlds move."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from manipkit.schema.signals import Signal
from manipkit.sim.base import Sim

StepTolerances = Mapping[str, float | np.ndarray]
"""For fields of a state, how far each value may be off."""


class Dynamics(ABC):
    """The physics of a task: the robot, the actions and the simulator."""

    robot_name: str
    """The `robot_type` of the task's datasets."""
    action: Signal
    state_type: np.dtype
    """The record that holds the state of one world."""
    uses_device = False
    """Whether the simulator runs on a GPU, and so wants large batches and does not survive a fork."""

    @abstractmethod
    def make_sim(self, worlds: int) -> Sim:
        """Make a simulator of this many worlds."""

    def clip(self, actions: np.ndarray) -> np.ndarray:
        """Return a policy's (worlds, ...) actions as they take effect, which is how they are stored."""
        return actions

    def command(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Convert (worlds, ...) actions into what `Sim.step` takes."""
        return actions

    def step_tolerances(self) -> StepTolerances:
        """Say how far rounding may move the result of one step. A sim without `set_state` gives no bounds."""
        return {}

    def has_stopped(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds that the simulator cannot step any further, whose episodes end here."""
        return np.zeros(len(state), bool)

    @abstractmethod
    def is_sound(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds whose physics is plausible. An unsound episode says nothing of the policy that played."""
