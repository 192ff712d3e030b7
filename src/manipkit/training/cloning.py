"""Behaviour cloning from a dataset of ours."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np

from manipkit.datasets.manifest import Manifest, stated_fps
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress
from manipkit.storage.archive import stored_episodes
from manipkit.storage.task_changes import layout_change, physics_change, scene_change
from manipkit.storage.tasks import in_task
from manipkit.training.imitation import Imitation
from manipkit.training.lessons import joined
from manipkit.validation.as_written import writing_change
from manipkit.validation.edits import first_edit
from manipkit.world.episode import is_solved
from manipkit.world.task import Arrays, Task

_ROUNDS = 100
_EPISODES_PROVED = 3


class Cloning(Imitation):
    stage = "Cloning"

    def __init__(
        self, pupil: LearnedPolicy, state_task: Task, updates: int, root: Path, manifest: Manifest, progress: Progress
    ) -> None:
        super().__init__(pupil, state_task, updates, min(_ROUNDS, updates))
        self._root, self._manifest, self._progress = root, manifest, progress

    def learn(self, number: int, rng: np.random.Generator) -> dict[str, float]:
        if not self.lessons:
            rows = self._read_episodes()
            self.lessons.add(rows)
            self.frames = len(self.lessons)
            if number == 0:
                self.standardise(rows)
        return super().learn(number, rng)

    def _read_episodes(self) -> Arrays:
        """Only solved episodes show how it is done."""
        task = self.pupil.task
        total = self._manifest.episodes
        parts = []
        for index, stored in enumerate(stored_episodes(self._root, self._manifest)):
            self._progress("Reading episodes", index, total)
            episode = in_task(task, replace(stored, actions=task.obeyed(stored.actions)))
            solved = episode.derived.solved if episode.derived else is_solved(task, episode)
            if solved:
                parts.append(self.lessons.rows(episode, episode.actions))
        self._progress("Reading episodes", total, total)
        return joined(parts)


def refuse_unfit_dataset(task: Task, root: Path, manifest: Manifest, draws_pictures: bool) -> None:
    """Cloning learns from the stored episodes, so they must be what the rows show, and `task` must understand them."""
    if not manifest.finished:
        raise UsageError(f"The run that wrote {root} was stopped. Run it again, which also finishes the dataset.")
    edit = first_edit(root)
    if edit:
        raise UsageError(
            f"The rows of {root} were changed after manipkit wrote them. {edit} `train bc` learns from the episodes "
            "as they were recorded, and would ignore that. Train on the original, or use LeRobot's trainers."
        )
    episodes = list(itertools.islice(stored_episodes(root, manifest), _EPISODES_PROVED))
    change = layout_change(task, episodes[0])
    fps = stated_fps(root, manifest)
    if fps != task.fps:
        change = f"its fps is {task.fps}, and was {fps}"
    if change is None and draws_pictures:
        change = scene_change(task, root, manifest) or writing_change(task, root, manifest)
        if change is None and manifest.task is None:
            change = physics_change(task, episodes, manifest)
    if change:
        raise UsageError(
            f"The task {manifest.recipe.task} has changed since {root} was recorded: {change}. A policy would not see "
            "these episodes as they happened. Record new ones, or use LeRobot's trainers."
        )
