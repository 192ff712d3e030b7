"""One finished episode."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from manipkit.world.observer import Arrays


@dataclass(frozen=True)
class Derived:
    """What an episode's task made of its states. It is stored, because the task may have changed when it is read."""

    columns: Arrays
    """The task's columns of a LeRobot dataset, with a row for each step."""
    metrics: Arrays
    """The task's metrics and milestones, with a row for each state."""
    outcome: dict[str, Any]
    """The episode's row in an evaluation report."""
    variations: Arrays
    """How the episode's physics and look differ from its scene's, as `scene/variations.py` lays them out."""

    @property
    def solved(self) -> bool:
        """Whether the episode was solved."""
        return self.outcome["solved"]


@dataclass(frozen=True)
class Episode:
    """A set-up, and the T actions and T + 1 states that followed. Images and every dataset layout derive from it."""

    task: str
    """The name of its task, as commands take it."""
    instruction: str
    seed: int
    setup: np.ndarray
    states: np.ndarray
    """Action t was chosen in state t, and led to state t + 1."""
    actions: np.ndarray
    notes: Arrays
    """The policy's labels, with a row for each action."""
    plans: list[dict[str, Any]]
    """The plans that the policy made, if it makes any."""
    commit: str
    """The commit of the manipkit that played it."""
    derived: Derived | None = None
    """It is None until the episode is recorded, and in datasets of format 1."""

    def __len__(self) -> int:
        return len(self.actions)

    def truncated(self, length: int) -> Self:
        """Return its first `length` steps, with the plans that had been made by then."""
        notes = {name: values[:length] for name, values in self.notes.items()}
        plans = self.plans
        if "plan_index" in notes:
            plans = plans[: notes["plan_index"].max() + 1]
        return replace(self, states=self.states[: length + 1], actions=self.actions[:length], notes=notes, plans=plans)
