"""One finished episode."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manipkit.schema.records import are_close
from manipkit.world.task import Arrays, Task

_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Derived:
    """What an episode's task made of its states. It is stored, because the task may have changed when it is read."""

    columns: Arrays
    """The task's columns of a LeRobot dataset, with a row for each step."""
    metrics: Arrays
    """The task's metrics, with a row for each state."""
    outcome: dict[str, Any]
    """Its row in an evaluation report."""
    variations: Arrays
    """See `Task.variations`."""

    @property
    def solved(self) -> bool:
        return self.outcome["solved"]

    def difference(self, other: "Derived") -> str | None:
        """Say how the other differs, as the end of a sentence about the episode, or return None."""
        if self.solved != other.solved:
            return "is judged otherwise"
        for own, theirs in ((self.columns, other.columns), (self.variations, other.variations)):
            for name in {**own, **theirs}:
                if name not in own or name not in theirs or not are_close(own[name], theirs[name], _TOLERANCE):
                    return f"gets another {name}"
        return None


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
    derived: Derived | None = None
    """It is None until the episode is recorded, and in datasets of format 1."""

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


def derived_of(task: Task, episode: Episode) -> Derived:
    """Return what was derived when the episode was recorded, or else derive it now."""
    return episode.derived or derive(task, episode)


def derive(task: Task, episode: Episode) -> Derived:
    """Work out all that a dataset holds of an episode beside its states, actions and pictures."""
    before = episode.states[:-1]
    after = episode.states[1:]
    columns = {name: as_column(values) for name, values in task.record(before, after).items()}
    columns["next.reward"] = task.reward(after).astype(np.float32)
    columns["next.success"] = task.success(after)
    return Derived(columns, task.metrics(episode.states), outcome(task, episode), task.variations(episode.states))


def as_column(values: np.ndarray) -> np.ndarray:
    """Flatten each step's values to float32. LeRobot stores a feature of one value as a scalar."""
    rows = values.reshape(len(values), -1).astype(np.float32)
    return rows[:, 0] if rows.shape[1] == 1 else rows


def plan_rows(episode_index: int, episode: Episode) -> list[dict[str, Any]]:
    return [{"episode_index": episode_index, "plan_index": index, **plan} for index, plan in enumerate(episode.plans)]
