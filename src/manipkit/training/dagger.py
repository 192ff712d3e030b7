"""DAgger: the student plays, a frozen teacher labels the states that it visits, and all the labels are kept."""

import math
from typing import Any

import numpy as np

from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import flatten_observation
from manipkit.policies.learned.tensor_files import Tensors
from manipkit.runtime.seeding import training_seeds
from manipkit.training.imitation import ImitationLearner
from manipkit.training.replay_buffer import action_chunks, concatenate_rows
from manipkit.world.episode import Episode
from manipkit.world.observer import Arrays, Observer
from manipkit.world.policy import Policy
from manipkit.world.rollout import rollout
from manipkit.world.task import Task, judge

_EPISODES_PER_ROUND = 50
# The teacher takes every step of the first round, and ever fewer steps until this share of the rounds is over.
_ASSISTED_ROUNDS_SHARE = 0.4
_MAX_NOISE_STD = 0.5  # In the normalised units of `Processor.encode`.
# An episode that outlasts this share of the horizon is stuck, and would fill the replay buffer with one state.
_HORIZON_SHARE = 0.6
_LABEL = "label"


class Dagger(ImitationLearner):
    """In each round, plays a batch of episodes that the teacher labels, and then trains on all the labels so far."""

    stage = "DAgger"
    collects_rows = True

    def __init__(self, student: LearnedPolicy, state_task: Task, updates: int, teacher: Policy, episodes: int) -> None:
        """Prepare the learner.

        Args:
            student: The policy to train.
            state_task: The student's task, observed as a state without noise.
            updates: The total number of gradient steps.
            teacher: A scripted expert or a learned state policy.
            episodes: The total number of episodes to play and label.
        """
        super().__init__(student, state_task, updates, rounds=math.ceil(episodes / _EPISODES_PER_ROUND))
        self._teacher = teacher
        self._episodes = episodes
        self._unsaved_rows: list[Arrays] = []

    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Play and label this round's episodes, and then take its gradient steps."""
        teacher_share = max(1 - round_index / (_ASSISTED_ROUNDS_SHARE * self.rounds), 0)
        episodes = self._play(round_index, teacher_share, rng)
        steps = self.student.actor.architecture.chunk
        rows = concatenate_rows(
            [self.buffer.make_rows(each, action_chunks(each.notes[_LABEL], steps), each.actions) for each in episodes]
        )
        self.add_rows(rows, fit_normalizers=round_index == 0)
        self._unsaved_rows.append(rows)
        solved = [judge(self.student.task, episode.states).solved.any() for episode in episodes]

        metrics = super().learn(round_index, rng)
        metrics["teacher_share"] = teacher_share
        metrics["solved_in_training"] = float(np.mean(solved))
        return metrics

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

    def _play(self, round_index: int, teacher_share: float, rng: np.random.Generator) -> list[Episode]:
        task = self.student.task
        remaining_episodes = self._episodes - round_index * _EPISODES_PER_ROUND
        seeds = training_seeds(rng, min(_EPISODES_PER_ROUND, remaining_episodes))
        policy = _MixedPolicy(self.student, self._teacher, teacher_share, rng)
        horizon = round(_HORIZON_SHARE * task.horizon)
        return rollout(task, policy, seeds, horizon, "solved")


class _MixedPolicy(Policy):
    """Takes the teacher's action or the student's at random, and notes the teacher's as the label.

    Noise is added to the action taken, so that the student is shown how to recover from mistakes.
    """

    def __init__(self, student: LearnedPolicy, teacher: Policy, teacher_share: float, rng: np.random.Generator) -> None:
        self._student = student
        self._teacher = teacher
        self._teacher_share = teacher_share
        self._rng = rng

    def see(self, observer: Observer, state: np.ndarray) -> Any:
        # A learned teacher has a task of its own, which shows it the same state without cameras or noise.
        teacher = self._teacher
        teacher_observer = teacher.task.observer if isinstance(teacher, LearnedPolicy) else observer
        return observer.observe(state), teacher.see(teacher_observer, state)

    def reset(self, mask: np.ndarray) -> None:
        self._student.reset(mask)
        self._teacher.reset(mask)
        # Each episode has its own level of noise. Squaring makes most levels low.
        self._noise_std = _MAX_NOISE_STD * self._rng.random((len(mask), 1, 1)) ** 2
        self._history = self._student.processor.empty_history(len(mask))

    def act(self, observation: Any) -> np.ndarray:
        student_observation, teacher_observation = observation
        self._labels = self._teacher.act(teacher_observation)
        follows_teacher = self._rng.random((len(self._labels), 1)) < self._teacher_share
        if follows_teacher.all():
            actions = self._labels
        else:
            actions = np.where(follows_teacher, self._labels, self._student.act(student_observation))

        actions = self._add_noise(student_observation, actions)
        self._student.overruled(student_observation, actions)
        self._teacher.overruled(teacher_observation, actions)
        return actions

    def notes(self) -> Arrays:
        return {_LABEL: self._labels}

    def _add_noise(self, observation: Any, actions: np.ndarray) -> np.ndarray:
        """The noise is added in the network's normalised units, so that one scale suits every task."""
        processor = self._student.processor
        leaves = flatten_observation(observation)
        normalized = processor.encode(leaves, self._history, actions[:, None])
        noisy = normalized + self._noise_std * self._rng.normal(size=normalized.shape)
        noisy_actions = processor.actions(leaves, self._history, noisy)[:, 0]
        self._history = processor.next_history(leaves, noisy_actions)
        return noisy_actions
