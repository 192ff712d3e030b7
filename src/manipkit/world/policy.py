"""Anything that chooses actions."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from manipkit.world.task import Arrays, Task


class Policy(ABC):
    """Batched: observations and actions have a row for each world."""

    @property
    def settings(self) -> dict[str, Any]:
        """The task's settings that it was made for, which are the defaults where it plays."""
        return {}

    def see(self, task: Task, state: np.ndarray) -> Any:
        """What it acts on. A privileged policy takes more than the task's observation."""
        return task.observe(state)

    def reset(self, mask: np.ndarray) -> None:  # noqa: B027
        """New episodes start in the worlds where `mask` is true."""

    @abstractmethod
    def act(self, observation: Any) -> np.ndarray: ...

    def overruled(self, observation: Any, actions: np.ndarray) -> None:  # noqa: B027
        """Other actions were taken than those that it just chose."""

    def notes(self) -> Arrays:
        """Labels for the actions just chosen, which are recorded beside them."""
        return {}

    def plans(self, world: int, observation: Any) -> list[dict[str, Any]]:
        """The record of what it set out to do in a world, whose episode ends at this observation."""
        return []
