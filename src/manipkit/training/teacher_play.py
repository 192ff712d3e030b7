"""A teacher that plays with noise on its actions, and labels each state with the action that it meant."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manipkit.control.units import GRIPPER
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import ESTIMATES, flatten_observation
from manipkit.runtime.progress import Progress
from manipkit.runtime.seeding import Streams, training_seeds
from manipkit.training.labels import Labeller
from manipkit.training.replay_buffer import action_chunks
from manipkit.training.stored_episodes import Demonstration
from manipkit.world.episode import Episode
from manipkit.world.observer import Arrays, Observer
from manipkit.world.policy import Policy
from manipkit.world.rollout import rollout
from manipkit.world.task import Task

EPISODES_PER_BATCH = 50
LABEL = "label"
"""The note that holds the teacher's action."""

_MAX_NOISE_STD = 0.5  # In the normalised units of `Processor.encode`.
# An episode that outlasts this share of the horizon is stuck, and would fill the training data with one state.
_HORIZON_SHARE = 0.6
_INSTRUCTIONS_DRAWN = 2000


class NoisyTeacher(Policy):
    """Takes the teacher's actions with noise, so that the student is shown how to recover from mistakes."""

    def __init__(
        self, student: LearnedPolicy, teacher: Policy, rng: np.random.Generator, labeller: Labeller | None = None
    ) -> None:
        """Take the student, whose units the noise has, and the labeller of a student with a perception stage."""
        self._student = student
        self._teacher = teacher
        self._rng = rng
        self._labeller = labeller
        # No camera shows that a grip has loosened, so a student would only learn to let go for no reason.
        names = student.task.dynamics.action.names or ("",) * student.processor.action_size
        self._is_noisy = np.array([GRIPPER not in name or student.actor.perception is None for name in names])

    def play(self, seeds: list[int]) -> list[Episode]:
        """Play one batch of episodes in the student's task."""
        task = self._student.task
        return rollout(task, self, seeds, round(_HORIZON_SHARE * task.horizon), "solved")

    def see(self, observer: Observer, state: np.ndarray) -> Any:
        """Give the student's leaves, and the teacher's observation."""
        # A learned teacher has a task of its own, which shows it the same state without cameras or noise.
        teacher = self._teacher
        teacher_observer = teacher.task.observer if isinstance(teacher, LearnedPolicy) else observer
        return self._student_leaves(observer, state), teacher.see(teacher_observer, state)

    def reset(self, mask: np.ndarray) -> None:
        """Give each episode its own level of noise. Squaring makes most levels low."""
        self._teacher.reset(mask)
        self._noise_std = _MAX_NOISE_STD * self._rng.random((len(mask), 1, 1)) ** 2
        self._history = self._student.processor.empty_history(len(mask))

    def act(self, observation: Any) -> np.ndarray:
        """Note the teacher's actions as the labels, and add noise to those that are taken."""
        leaves, teacher_observation = observation
        self._labels = self._teacher.act(teacher_observation)
        actions = self._add_noise(leaves, self._choose(leaves, self._labels))
        self._teacher.overruled(teacher_observation, actions)
        return actions

    def notes(self) -> Arrays:
        """Give the teacher's actions."""
        return {LABEL: self._labels}

    def _student_leaves(self, observer: Observer, state: np.ndarray) -> Arrays:
        leaves = flatten_observation(observer.observe_without_images(state))
        if self._labeller is not None:
            leaves[ESTIMATES] = self._labeller.estimates(state)
        return leaves

    def _choose(self, leaves: Arrays, labels: np.ndarray) -> np.ndarray:
        return labels

    def _add_noise(self, leaves: Arrays, actions: np.ndarray) -> np.ndarray:
        """The noise is added in the network's normalised units, so that one scale suits every task."""
        processor = self._student.processor
        normalized = processor.encode(leaves, self._history, actions[:, None])
        noisy = normalized + self._is_noisy * self._noise_std * self._rng.normal(size=normalized.shape)
        noisy_actions = processor.actions(leaves, self._history, noisy)[:, 0]
        self._history = processor.next_history(leaves, noisy_actions)
        return noisy_actions


class TeacherEpisodes:
    """Episodes of a `NoisyTeacher`, on which a student's perception stage is trained. They follow from the seed."""

    def __init__(
        self, student: LearnedPolicy, teacher: Policy, labeller: Labeller, count: int, seed: int, progress: Progress
    ) -> None:
        self._student = student
        self._teacher = teacher
        self._labeller = labeller
        self._count = count
        self._seed = seed
        self._progress = progress

    def read(self, task: Task, chunk_steps: int) -> Iterator[Demonstration]:
        """Play the episodes. No image is drawn for them."""
        rng = np.random.default_rng(self._seed)
        player = NoisyTeacher(self._student, self._teacher, rng, self._labeller)
        for played in range(0, self._count, EPISODES_PER_BATCH):
            self._progress("Playing the teacher", played, self._count)
            for episode in player.play(training_seeds(rng, min(EPISODES_PER_BATCH, self._count - played))):
                yield Demonstration(episode, action_chunks(episode.notes[LABEL], chunk_steps), episode.actions)
        self._progress("Playing the teacher", self._count, self._count)


def typical_instructions(task: Task, episodes: int) -> list[str]:
    """Draw the instructions of up to this many episodes, to learn their words from."""
    seeds = training_seeds(np.random.default_rng(0), min(episodes, _INSTRUCTIONS_DRAWN))
    return [task.instruction(task.sample(Streams(np.random.default_rng(seed)), {})) for seed in seeds]
