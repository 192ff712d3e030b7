"""One finished episode."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from manipkit.world.observer import Arrays


@dataclass(frozen=True)
class Derived:
    """What a task made of an episode's states. Datasets store this, since the task may change before they are read."""

    columns: Arrays
    """The task's columns of a LeRobot dataset, with a row for each step."""
    metrics: Arrays
    """The task's metrics and milestones, with a row for each state."""
    outcome: dict[str, Any]
    """The episode's row in an evaluation report."""
    variations: Arrays
    """How the episode's physics and appearance differ from the scene's, as `scene/variations.py` lays them out."""

    @property
    def solved(self) -> bool:
        """Whether the episode was solved."""
        return self.outcome["solved"]


@dataclass(frozen=True)
class Episode:
    """A set-up, and the T actions and T + 1 states that followed. Images and dataset layouts derive from these."""

    task: str
    """The name by which commands know the task."""
    instruction: str
    seed: int
    setup: np.ndarray
    states: np.ndarray
    """Action t was chosen in state t, and led to state t + 1."""
    actions: np.ndarray
    notes: Arrays
    """The policy's labels, with a row for each action."""
    plans: list[dict[str, Any]]
    """The plans that the policy made. Most policies make none."""
    commit: str
    """The commit of the manipkit that played the episode."""
    derived: Derived | None = None
    """What the task made of the states, or None until the episode is recorded, and in datasets of format 1."""

    def __len__(self) -> int:
        return len(self.actions)

    def truncated(self, length: int) -> Self:
        """Return the episode's first `length` steps, with the plans that had been made by then."""
        notes = {name: values[:length] for name, values in self.notes.items()}
        plans = self.plans
        if "plan_index" in notes:
            plans = plans[: notes["plan_index"].max() + 1]
        return replace(self, states=self.states[: length + 1], actions=self.actions[:length], notes=notes, plans=plans)
