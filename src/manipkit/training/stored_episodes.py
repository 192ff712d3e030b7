"""Reads the episodes that a dataset of manipkit's stores, for cloning."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from manipkit.datasets.manifest import Manifest, stated_fps
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress
from manipkit.storage.archive import stored_episodes
from manipkit.storage.stored_task import StoredTask
from manipkit.storage.summary import is_solved
from manipkit.storage.task_changes import layout_change, physics_change, scene_change
from manipkit.storage.tasks import add_missing_fields
from manipkit.training.replay_buffer import action_chunks
from manipkit.validation.edits import find_first_edit
from manipkit.validation.output_changes import output_change
from manipkit.world.episode import Episode
from manipkit.world.task import Task

_EPISODES_REPLAYED = 3  # To check the physics of a dataset that does not describe its task.


class Demonstration(NamedTuple):
    """One episode to learn from."""

    episode: Episode
    chunks: np.ndarray
    """(steps, chunk, action size) what was commanded from each step on, as `action_chunks` gives it."""
    executed: np.ndarray
    """(steps, action size) the actions with their disturbances."""


class StoredEpisodes:
    """The solved episodes of one of a dataset's tasks. A failed episode does not show how the task is done."""

    def __init__(self, stored: StoredTask, recorded_task: Task, progress: Progress) -> None:
        """Take the dataset's task, and the installed task with that one's settings."""
        self._stored = stored
        self._dynamics = recorded_task.dynamics
        self._progress = progress

    def read(self, task: Task, chunk_steps: int) -> Iterator[Demonstration]:
        """Yield the episodes with the fields that `task` needs in order to observe them."""
        stored = self._stored
        dynamics = self._dynamics
        total = stored.manifest.episodes
        for index, episode in enumerate(stored_episodes(stored.root, stored.manifest)):
            self._progress("Reading episodes", index, total)
            if episode.task != stored.name:
                continue
            episode = add_missing_fields(task, replace(episode, actions=dynamics.clip(episode.actions)))
            if episode.derived.solved if episode.derived else is_solved(task, episode):
                executed = dynamics.clip(dynamics.command(episode.states[:-1], episode.actions))
                is_disturbed = (executed != episode.actions).any(axis=1)
                yield Demonstration(episode, action_chunks(episode.actions, chunk_steps, is_disturbed), executed)
        self._progress("Reading episodes", total, total)


def check_dataset(root: Path, manifest: Manifest) -> None:
    """Refuse a dataset that is unfinished, or whose rows no longer match the stored states that cloning reads."""
    if not manifest.finished:
        raise UsageError(f"The run that wrote {root} was stopped. Run it again, which also finishes the dataset.")
    edit = find_first_edit(root)
    if edit:
        raise UsageError(
            f"The rows of {root} were changed after manipkit wrote them. {edit} `train bc` learns from the episodes "
            "as they were recorded, and would ignore that change. Train on the original, or give --learn-from rows."
        )


def check_task(root: Path, task: Task, stored: StoredTask, renders_images: bool) -> None:
    """Check that the installed task reads a dataset's stored states as the recording task did.

    Args:
        root: The dataset's folder.
        task: The installed task, with the dataset's settings.
        stored: That task as the dataset stores it.
        renders_images: Whether the policy will see images, in which case the scene must be unchanged too.

    Raises:
        UsageError: If the task has changed since the dataset was recorded.
    """
    change = _task_change(task, stored, renders_images)
    if change:
        raise UsageError(
            f"The task {stored.name} has changed since {root} was recorded: {change}. A policy would not see "
            "these episodes as they happened. Record new ones, or give --learn-from rows."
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
