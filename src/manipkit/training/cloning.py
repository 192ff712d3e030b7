"""Behaviour cloning of a policy that sees the state, from a dataset that manipkit recorded."""

import numpy as np

from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.training.imitation import ImitationLearner
from manipkit.training.replay_buffer import concatenate_rows
from manipkit.training.stored_episodes import StoredEpisodes
from manipkit.training.supervised import MAX_ROUNDS
from manipkit.world.task import Task


class BehaviorCloning(ImitationLearner):
    """Trains a student to repeat the actions in the solved episodes of a dataset."""

    stage = "Cloning"

    def __init__(self, student: LearnedPolicy, state_task: Task, updates: int, episodes: StoredEpisodes) -> None:
        """Prepare the learner. The episodes are not read until the first round."""
        super().__init__(student, state_task, updates, rounds=min(MAX_ROUNDS, updates))
        self._episodes = episodes

    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Take this round's gradient steps. The first round of a new or resumed run reads the dataset first."""
        if len(self.buffer) == 0:
            demonstrations = self._episodes.read(self.student.task, self.student.actor.architecture.chunk)
            rows = concatenate_rows([self.buffer.make_rows(*demonstration) for demonstration in demonstrations])
            self.add_rows(rows, fit_normalizers=round_index == 0)
        return super().learn(round_index, rng)
