"""Behaviour cloning from a dataset that manipkit recorded."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from manipkit.datasets.manifest import stated_fps
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress
from manipkit.storage.archive import stored_episodes
from manipkit.storage.stored_task import StoredTask
from manipkit.storage.summary import is_solved
from manipkit.storage.task_changes import layout_change, physics_change, scene_change
from manipkit.storage.tasks import add_missing_fields
from manipkit.training.imitation import ImitationLearner
from manipkit.training.replay_buffer import concatenate_rows
from manipkit.validation.edits import find_first_edit
from manipkit.validation.output_changes import output_change
from manipkit.world.observer import Arrays
from manipkit.world.task import Task

_MAX_ROUNDS = 100
_EPISODES_REPLAYED = 3  # To check the physics of a dataset that does not describe its task.


class BehaviorCloning(ImitationLearner):
    """Trains a student to repeat the actions in the solved episodes of a dataset."""

    stage = "Cloning"

    def __init__(
        self, student: LearnedPolicy, state_task: Task, updates: int, stored: StoredTask, progress: Progress
    ) -> None:
        """Prepare the learner. The dataset is not read until the first round.

        Args:
            student: The policy to train.
            state_task: The student's task, observed as a state without noise.
            updates: The total number of gradient steps.
            stored: The dataset's task whose episodes are cloned.
            progress: Is told how many episodes have been read.
        """
        super().__init__(student, state_task, updates, rounds=min(_MAX_ROUNDS, updates))
        self._stored = stored
        self._progress = progress

    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Take this round's gradient steps. The first round of a new or resumed run reads the dataset first."""
        if len(self.buffer) == 0:
            self.add_rows(self._read_solved_episodes(), fit_normalizers=round_index == 0)
        return super().learn(round_index, rng)

    def _read_solved_episodes(self) -> Arrays:
        task = self.student.task
        total = self._stored.manifest.episodes
        episode_rows = []
        for index, stored in enumerate(stored_episodes(self._stored.root, self._stored.manifest)):
            self._progress("Reading episodes", index, total)
            if stored.task != self._stored.name:
                continue
            episode = add_missing_fields(task, replace(stored, actions=task.dynamics.clip(stored.actions)))
            solved = episode.derived.solved if episode.derived else is_solved(task, episode)
            if solved:  # A failed episode does not show how the task is done.
                episode_rows.append(self.buffer.make_rows(episode, labels=episode.actions))
        self._progress("Reading episodes", total, total)
        return concatenate_rows(episode_rows)


def check_dataset(root: Path, task: Task, stored: StoredTask, renders_images: bool) -> None:
    """Check that a dataset's stored episodes are fit to clone.

    Cloning reads the stored simulator states, and not the dataset's rows. So the rows must still match those states,
    and the installed task must read them as the recording task did.

    Args:
        root: The dataset's folder.
        task: The installed task, with the dataset's settings.
        stored: That task as the dataset stores it.
        renders_images: Whether the policy will see images, in which case the scene must be unchanged too.

    Raises:
        UsageError: If the dataset is unfinished or was edited, or if the task has changed since it was recorded.
    """
    if not stored.manifest.finished:
        raise UsageError(f"The run that wrote {root} was stopped. Run it again, which also finishes the dataset.")
    edit = find_first_edit(root)
    if edit:
        raise UsageError(
            f"The rows of {root} were changed after manipkit wrote them. {edit} `train bc` learns from the episodes "
            "as they were recorded, and would ignore that change. Train on the original, or use LeRobot's trainers."
        )
    change = _task_change(task, stored, renders_images)
    if change:
        raise UsageError(
            f"The task {stored.name} has changed since {root} was recorded: {change}. A policy would not see "
            "these episodes as they happened. Record new ones, or use LeRobot's trainers."
        )


def _task_change(task: Task, stored: StoredTask, renders_images: bool) -> str | None:
    """Say how the task differs from the one that recorded the dataset, or return None."""
    recorded_fps = stated_fps(stored.root, stored.manifest)
    if recorded_fps != task.fps:
        return f"its fps is {task.fps}, and was {recorded_fps}"

    episodes = stored.first_episodes(_EPISODES_REPLAYED)
    change = layout_change(task, episodes[0]) if episodes else None
    if change is not None or not renders_images:
        return change

    change = scene_change(task, stored)
    if change is None:
        change = output_change(task, stored)
    if change is None and stored.description is None:
        change = physics_change(task, episodes, stored.manifest)
    return change
