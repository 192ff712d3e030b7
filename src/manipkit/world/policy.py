"""Anything that chooses actions."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from manipkit.world.task import Arrays


class Policy(ABC):
    """Batched: observations and actions have a row for each world."""

    privileged: ClassVar[bool] = False
    """Whether it is shown the task's `expert_view` in place of its observation."""

    def reset(self, mask: np.ndarray) -> None:  # noqa: B027
        """New episodes start in the worlds where `mask` is true."""

    @abstractmethod
    def act(self, observation: Any) -> np.ndarray: ...

    def notes(self) -> Arrays:
        """Labels for the actions just chosen, which are recorded beside them."""
        return {}

    def plans(self, world: int, observation: Any) -> list[dict[str, Any]]:
        """The record of what it set out to do in a world, whose episode ends at this observation."""
        return []
