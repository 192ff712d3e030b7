"""What the step loop needs of a backend."""

from typing import Any, Protocol

import numpy as np


class Sim(Protocol):
    state: np.ndarray
    """One record of named fields a world, current after every reset and step. Do not write to it."""

    def reset(self, worlds: np.ndarray, setups: np.ndarray) -> None:
        """Start the worlds with these indices afresh, each from its set-up and parameters."""

    def step(self, commands: np.ndarray) -> None:
        """Advance every world by one control step."""

    def resume(self, states: np.ndarray) -> None:
        """Go on from these stored states, one for each world. What they do not hold, such as warm starts, is kept."""

    def snapshot(self) -> Any:
        """Everything that the future depends on, for `restore`."""

    def restore(self, snapshot: Any) -> None: ...
