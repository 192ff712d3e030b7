"""Works out all that a dataset holds of an episode beside the states, actions and images."""

import numpy as np

from manipkit.schema.records import are_close
from manipkit.storage.scenes import describe_variations
from manipkit.storage.summary import summarize_until_solved
from manipkit.world.episode import Derived, Episode
from manipkit.world.task import Task, judge, total_reward

_TOLERANCE = 1e-5


def derive(task: Task, episode: Episode) -> Derived:
    """Have a task observe and judge every state of an episode."""
    states = episode.states
    outcome = judge(task, states)
    recorded = task.observer.record(states[:-1], states[1:])
    columns = {name: as_column(values) for name, values in recorded.items()}
    columns["next.reward"] = total_reward(task, states, outcome)[1:].astype(np.float32)
    columns["next.success"] = outcome.success[1:]
    return Derived(
        columns=columns,
        metrics=outcome.metrics | outcome.milestones,
        outcome=summarize_until_solved(task, episode).row,
        variations=describe_variations(task, states),
    )


def derived_of(task: Task, episode: Episode) -> Derived:
    """Return the `Derived` that was stored with the episode, or else derive one now."""
    return episode.derived or derive(task, episode)


def derived_difference(present: Derived, stored: Derived) -> str | None:
    """Say how what is derived now differs from what is stored, as the end of a sentence about the episode."""
    if present.solved != stored.solved:
        return "is judged otherwise"
    for arrays, stored_arrays in ((present.columns, stored.columns), (present.variations, stored.variations)):
        for name in {**arrays, **stored_arrays}:
            is_in_both = name in arrays and name in stored_arrays
            if not is_in_both or not are_close(arrays[name], stored_arrays[name], _TOLERANCE):
                return f"gets another {name}"
    return None


def as_column(values: np.ndarray) -> np.ndarray:
    """Flatten each step's values to float32. LeRobot stores a feature of one value as a scalar."""
    rows = values.reshape(len(values), -1).astype(np.float32)
    return rows[:, 0] if rows.shape[1] == 1 else rows
