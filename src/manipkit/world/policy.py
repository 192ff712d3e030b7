"""The interface of anything that chooses actions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from manipkit.world.observer import Arrays, Observer


class Policy(ABC):
    """Chooses actions for a batch of worlds. Observations and actions have a row for each world."""

    revision = "1"
    """The name by which datasets and reports know an expert. Change it whenever the expert's actions change."""

    @property
    def settings(self) -> dict[str, Any]:
        """The task settings that the policy was made for, which become the defaults wherever the policy plays."""
        return {}

    def see(self, observer: Observer, state: np.ndarray) -> Any:
        """Give the policy's input. That is the task's observation, unless the policy is privileged."""
        return observer.observe(state)

    def reset(self, mask: np.ndarray) -> None:  # noqa: B027
        """Take note that new episodes start in the worlds where the (worlds,) mask is true."""

    def begin(self, seeds: Sequence[int], instructions: Sequence[str]) -> None:  # noqa: B027
        """Take each world's seed and instruction. This follows `reset` when a whole batch starts together."""

    def finish(self, worlds: Sequence[int]) -> None:  # noqa: B027
        """Take note that the episodes in these worlds have ended. Their actions are still asked for, and ignored."""

    @abstractmethod
    def act(self, observation: Any) -> np.ndarray:
        """Choose an action for each world, from what `see` gave."""

    def overruled(self, observation: Any, actions: np.ndarray) -> None:  # noqa: B027
        """Take note that these actions were executed in place of those that the policy just chose."""

    def is_finished(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds whose episode may end if it is solved. An expert may first want to put its arm away."""
        return np.ones(len(state), bool)

    def notes(self) -> Arrays:
        """Give (worlds,) labels for the actions just chosen, such as a phase, which are recorded beside them."""
        return {}

    def plans(self, world: int, observation: Any) -> list[dict[str, Any]]:
        """Describe the plans that the policy made in a world, whose episode ends at this observation.

        A policy that makes plans also notes a `plan_index`, which says which plan each action belongs to.
        """
        return []
