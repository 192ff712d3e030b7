"""Behaviour cloning from a dataset of ours."""

from pathlib import Path

import numpy as np

from manipkit.core.batches import batched
from manipkit.core.progress import Progress
from manipkit.datasets.manifest import Manifest
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.training.imitation import Imitation
from manipkit.training.lessons import joined
from manipkit.world.archive import stored_episodes
from manipkit.world.episode import is_solved
from manipkit.world.replay import proved
from manipkit.world.task import Arrays, Task

_ROUNDS, _REPLAYED_AT_ONCE = 100, 100


class Cloning(Imitation):
    stage = "Cloning"

    def __init__(
        self, pupil: LearnedPolicy, state_task: Task, updates: int, root: Path, manifest: Manifest, progress: Progress
    ) -> None:
        super().__init__(pupil, state_task, updates, min(_ROUNDS, updates))
        self._root, self._manifest, self._progress = root, manifest, progress

    def learn(self, number: int, rng: np.random.Generator) -> dict[str, float]:
        if not self.lessons:
            self.lessons.add(rows := self._replay())
            self.frames = len(self.lessons)
            if number == 0:
                self.standardise(rows)
        return super().learn(number, rng)

    def _replay(self) -> Arrays:
        """Only solved episodes show how it is done."""
        task, parts, done = self.pupil.task, [], 0
        for batch in batched(stored_episodes(self._root, self._manifest), _REPLAYED_AT_ONCE):
            self._progress("Replaying", done, self._manifest.episodes)
            parts += [self.lessons.rows(each, each.actions) for each in proved(task, batch) if is_solved(task, each)]
            done += len(batch)
        self._progress("Replaying", done, done)
        return joined(parts)
