"""The interface through which the step loop drives a batched simulation."""

from typing import Any, Protocol

import numpy as np


class Sim(Protocol):
    """A batch of independent worlds that are stepped together, and reset one by one.

    Attributes:
        state: (worlds,) records of named fields, which are current after every reset and step. Do not write to them.
    """

    state: np.ndarray

    def reset(self, worlds: np.ndarray, setups: np.ndarray) -> None:
        """Start a new episode in some of the worlds, and leave the others as they are.

        Args:
            worlds: (n,) indices of the worlds to reset.
            setups: (n,) records, each with one world's initial conditions and physical parameters.
        """

    def step(self, commands: np.ndarray) -> None:
        """Advance every world by one control step.

        Args:
            commands: (worlds, command size) commands, whose meaning and units the task defines.
        """

    def suspend(self, worlds: np.ndarray) -> None:
        """Take note that the states of the worlds with these (n,) indices no longer matter, until they are reset."""

    def set_state(self, states: np.ndarray) -> None:
        """Put every world into a stored state. What a state does not hold, such as the solver's warm start, is kept.

        Args:
            states: (worlds,) records that were taken from `state`.
        """

    def snapshot(self) -> Any:
        """Return a copy of everything that the future of the worlds depends on."""

    def restore(self, snapshot: Any) -> None:
        """Go back to a `snapshot`, after which the same commands give the same states."""
