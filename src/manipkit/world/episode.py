"""One finished episode."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manipkit.world.task import Arrays, Task


@dataclass(frozen=True)
class Episode:
    """Pictures, rewards and every dataset layout derive from this."""

    seed: int
    setup: np.ndarray
    states: np.ndarray
    """T + 1 of them. Action t was chosen in state t and led to state t + 1."""
    actions: np.ndarray
    notes: Arrays
    plans: list[dict[str, Any]]
    commit: str
    """Of the manipkit that played it."""

    def __len__(self) -> int:
        return len(self.actions)


def first_step(reached: np.ndarray) -> int | None:
    """How many steps it took until a flag, given for every state, was first raised by one."""
    return int(reached[1:].argmax()) + 1 if reached[1:].any() else None


def summarise(task: Task, episode: Episode) -> dict[str, Any]:
    """The episode's row in an evaluation report or an episode table."""
    solved_step = first_step(task.solved(episode.states)) if is_solved(task, episode) else None
    return {
        "seed": episode.seed,
        "length": len(episode),
        "valid": bool(task.valid(episode.states).all()),
        "solved": solved_step is not None,
        "solved_step": solved_step,
        "first_success_step": first_step(task.success(episode.states)),
        "bouts": len(episode.plans),
        "releases": [plan["outcome.release_reason"] for plan in episode.plans],
        **task.measures(episode.states),
    }


def outcome(task: Task, episode: Episode) -> dict[str, Any]:
    """Its summary up to the step at which it was solved, which is the same however long it then went on."""
    if task.ends_itself:
        return summarise(task, episode)
    length = (is_solved(task, episode) and first_step(task.solved(episode.states))) or len(episode)
    notes = {name: values[:length] for name, values in episode.notes.items()}
    plans = episode.plans[: notes["plan_index"].max() + 1] if "plan_index" in notes else episode.plans
    states, actions = episode.states[: length + 1], episode.actions[:length]
    return summarise(task, replace(episode, states=states, actions=actions, notes=notes, plans=plans))


def is_solved(task: Task, episode: Episode) -> bool:
    return bool(task.solved(episode.states[1 if task.ends_on_success else -1 :]).any())


def plan_rows(episode_index: int, episode: Episode) -> list[dict[str, Any]]:
    return [{"episode_index": episode_index, "plan_index": index, **plan} for index, plan in enumerate(episode.plans)]
