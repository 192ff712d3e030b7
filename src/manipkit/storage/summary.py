"""Sums up an episode as one row of an evaluation report or of a dataset's episode table."""

from typing import Any, NamedTuple

import numpy as np

from manipkit.runtime.errors import UsageError
from manipkit.world.episode import Episode
from manipkit.world.task import Ending, Outcome, Task, judge


class Summary(NamedTuple):
    """An episode's row, and which of the row's figures are 0 or 1, so that their mean over episodes is a rate."""

    row: dict[str, Any]
    milestones: tuple[str, ...]
    """The keys that say whether the episode ever met a milestone."""
    flags: tuple[str, ...]
    """The keys for which the task's `summarize` gave a bool."""


def summarize(task: Task, episode: Episode) -> Summary:
    """Sum up a whole episode."""
    outcome = judge(task, episode.states)
    solved_step = _solved_step(task, outcome)
    figures = task.summarize(episode)
    flags = {name: value for name, value in figures.items() if isinstance(value, bool | np.bool_)}
    row: dict[str, Any] = {
        "seed": episode.seed,
        "length": len(episode),
        "valid": bool(task.dynamics.is_sound(episode.states).all()),
        "solved": solved_step is not None,
        "solved_step": solved_step,
        "first_success_step": first_step(outcome.success),
    }
    for name in figures:
        if name in row or name in outcome.milestones:
            raise UsageError(f"An episode's row already has the key {name}. Rename that figure of `summarize`.")
    row |= {
        **{name: value for name, value in figures.items() if name not in flags},
        **{name: float(is_met.any()) for name, is_met in outcome.milestones.items()},
        **{name: float(value) for name, value in flags.items()},
    }
    return Summary(row, tuple(outcome.milestones), tuple(flags))


def summarize_until_solved(task: Task, episode: Episode) -> Summary:
    """Sum up an episode up to the step that solved the task, so that later steps make no difference."""
    summary = summarize(task, episode)
    solved_step = summary.row["solved_step"]
    if task.ending is Ending.BY_ITSELF or solved_step in (None, len(episode)):
        return summary
    return summarize(task, episode.truncated(solved_step))


def is_solved(task: Task, episode: Episode) -> bool:
    """Say whether an episode counts as solved."""
    return _solved_step(task, judge(task, episode.states)) is not None


def first_step(flags: np.ndarray) -> int | None:
    """Count the steps until a flag, which is given for every state, was first raised by one. None means never."""
    after_steps = flags[1:]
    return int(after_steps.argmax()) + 1 if after_steps.any() else None


def _solved_step(task: Task, outcome: Outcome) -> int | None:
    if task.ending is Ending.AT_TIME_LIMIT and not outcome.solved[-1]:
        return None
    return first_step(outcome.solved)
