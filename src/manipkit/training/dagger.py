"""DAgger: the student plays, a frozen teacher labels the states that it visits, and all the labels are kept."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import ESTIMATES
from manipkit.policies.learned.tensor_files import Tensors
from manipkit.runtime.seeding import training_seeds
from manipkit.training.estimated_rows import EstimatedRows
from manipkit.training.imitation import ImitationLearner
from manipkit.training.replay_buffer import action_chunks, concatenate_rows
from manipkit.training.teacher_play import EPISODES_PER_BATCH, LABEL, NoisyTeacher
from manipkit.world.observer import Arrays, Observer
from manipkit.world.policy import Policy
from manipkit.world.task import Task, judge

# The teacher takes every step of the first round, and ever fewer steps until this share of the rounds is over.
_ASSISTED_ROUNDS_SHARE = 0.4


class Dagger(ImitationLearner):
    """In each round, plays a batch of episodes that the teacher labels, and then trains on all the labels so far."""

    stage = "DAgger"
    collects_rows = True

    def __init__(
        self,
        student: LearnedPolicy,
        state_task: Task,
        updates: int,
        teacher: Policy,
        episodes: int,
        demonstrations: EstimatedRows | None = None,
    ) -> None:
        """Prepare the learner.

        Args:
            student: The policy to train.
            state_task: The student's task, observed as a state without noise.
            updates: The total number of gradient steps.
            teacher: A scripted expert or a learned state policy.
            episodes: The total number of episodes to play and label.
            demonstrations: Rows of the teacher's own episodes, which then fill half of each batch.
        """
        super().__init__(student, state_task, updates, rounds=math.ceil(episodes / EPISODES_PER_BATCH))
        self._teacher = teacher
        self._episodes = episodes
        self._demonstrations = demonstrations
        self._unsaved_rows: list[Arrays] = []

    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Play and label this round's episodes, and then take its gradient steps."""
        teacher_share = max(1 - round_index / (_ASSISTED_ROUNDS_SHARE * self.rounds), 0)
        remaining_episodes = self._episodes - round_index * EPISODES_PER_BATCH
        seeds = training_seeds(rng, min(EPISODES_PER_BATCH, remaining_episodes))
        episodes = _MixedPolicy(self.student, self._teacher, teacher_share, rng).play(seeds)
        steps = self.student.actor.architecture.chunk
        rows = concatenate_rows(
            [self.buffer.make_rows(each, action_chunks(each.notes[LABEL], steps), each.actions) for each in episodes]
        )
        self.add_rows(rows, fit_normalizers=round_index == 0)
        self._unsaved_rows.append(rows)
        solved = [judge(self.student.task, episode.states).solved.any() for episode in episodes]

        metrics = super().learn(round_index, rng)
        metrics["teacher_share"] = teacher_share
        metrics["solved_in_training"] = float(np.mean(solved))
        return metrics

    def sample(self, batch_size: int, rng: np.random.Generator) -> Arrays:
        """Draw rows from the buffer, and from any demonstrations."""
        if self._demonstrations is None:
            return super().sample(batch_size, rng)
        half = batch_size // 2
        return concatenate_rows([super().sample(half, rng), self._demonstrations.sample(batch_size - half, rng)])

    def take_unsaved_rows(self) -> list[Arrays]:
        """Return the labelled rows of each round since the last call."""
        rows = self._unsaved_rows
        self._unsaved_rows = []
        return rows

    def load_state_dict(self, state: Tensors, saved_rows: list[Arrays]) -> None:
        """Restore the networks and the optimiser, and refill the replay buffer."""
        super().load_state_dict(state, saved_rows)
        for rows in saved_rows:
            self.buffer.add(rows)


class _MixedPolicy(NoisyTeacher):
    """Takes the teacher's action or the student's at random."""

    def __init__(self, student: LearnedPolicy, teacher: Policy, teacher_share: float, rng: np.random.Generator) -> None:
        super().__init__(student, teacher, rng)
        self._teacher_share = teacher_share

    def reset(self, mask: np.ndarray) -> None:
        super().reset(mask)
        self._student.reset(mask)

    def begin(self, seeds: Sequence[int], instructions: Sequence[str]) -> None:
        self._student.begin(seeds, instructions)

    def finish(self, worlds: Sequence[int]) -> None:
        self._student.finish(worlds)

    def act(self, observation: Any) -> np.ndarray:
        self._leaves, _ = observation
        actions = super().act(observation)
        self._student.overruled(self._leaves, actions)
        return actions

    def notes(self) -> Arrays:
        if ESTIMATES in self._leaves:
            return super().notes() | {ESTIMATES: self._leaves[ESTIMATES]}
        return super().notes()

    def _student_leaves(self, observer: Observer, state: np.ndarray) -> Arrays:
        return self._student.perceive(observer.observe(state))

    def _choose(self, leaves: Arrays, labels: np.ndarray) -> np.ndarray:
        follows_teacher = self._rng.random((len(labels), 1)) < self._teacher_share
        if follows_teacher.all():
            return labels
        return np.where(follows_teacher, labels, self._student.act(leaves))
