"""DAgger: the pupil plays, a frozen teacher labels the very states that it visits, and all labels are kept."""

from typing import Any

import numpy as np

from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import leaves_of
from manipkit.runtime.seeding import training_seeds
from manipkit.training.imitation import Imitation
from manipkit.training.learner import Tensors
from manipkit.training.lessons import joined
from manipkit.world.policy import Policy
from manipkit.world.rollout import rollout
from manipkit.world.task import Arrays, Task

_WORLDS = 50
_HELPED_SHARE = 0.4  # Of the rounds. In them the teacher takes over, less and less often.
_MOST_NOISE = 0.5
# An episode that takes longer is stuck, and would fill the lessons with one state.
_HORIZON_SHARE = 0.6


class Dagger(Imitation):
    stage, gathers = "DAgger", True

    def __init__(self, pupil: LearnedPolicy, state_task: Task, updates: int, teacher: Policy, episodes: int) -> None:
        super().__init__(pupil, state_task, updates, -(-episodes // _WORLDS))
        self._teacher, self._episodes = teacher, episodes
        self._gathered: list[Arrays] = []

    def learn(self, number: int, rng: np.random.Generator) -> dict[str, float]:
        task, worlds = self.pupil.task, min(_WORLDS, self._episodes - number * _WORLDS)
        pair = _Pair(self.pupil, self._teacher, max(1 - number / (_HELPED_SHARE * self.rounds), 0), rng)
        episodes = rollout(task, pair, training_seeds(rng, worlds), round(_HORIZON_SHARE * task.horizon), "solved")
        rows = joined([self.lessons.rows(episode, episode.notes["label"]) for episode in episodes])
        self.lessons.add(rows)
        self._gathered.append(rows)
        self.frames = len(self.lessons)
        if number == 0:
            self.standardise(rows)
        solved = float(np.mean([task.solved(episode.states).any() for episode in episodes]))
        return super().learn(number, rng) | {"teacher_share": pair.helped, "solved_in_training": solved}

    def take_gathered(self) -> list[Arrays]:
        gathered, self._gathered = self._gathered, []
        return gathered

    def restore(self, state: Tensors, gathered: list[Arrays]) -> None:
        super().restore(state, gathered)
        for rows in gathered:
            self.lessons.add(rows)


class _Pair(Policy):
    """Takes the teacher's action or the pupil's, with noise that shows the pupil how to recover."""

    def __init__(self, pupil: LearnedPolicy, teacher: Policy, helped: float, rng: np.random.Generator) -> None:
        self._pupil, self._teacher, self.helped, self._rng = pupil, teacher, helped, rng

    def see(self, task: Task, state: np.ndarray) -> Any:
        # A learned teacher has a task of its own, which shows it the same state without cameras or noise.
        return task.observe(state), self._teacher.see(getattr(self._teacher, "task", task), state)

    def reset(self, mask: np.ndarray) -> None:
        self._pupil.reset(mask)
        self._teacher.reset(mask)
        self._noise = _MOST_NOISE * self._rng.random((len(mask), 1, 1)) ** 2

    def act(self, observation: Any) -> np.ndarray:
        (own, teachers), codec = observation, self._pupil.codec
        self._labels = self._teacher.act(teachers)
        is_helped = self._rng.random((len(self._labels), 1)) < self.helped
        chosen = self._labels if is_helped.all() else np.where(is_helped, self._labels, self._pupil.act(own))
        outputs = codec.encode(leaves_of(own), chosen[:, None])
        actions = codec.actions(leaves_of(own), outputs + self._noise * self._rng.normal(size=outputs.shape))[:, 0]
        self._pupil.overruled(own, actions)
        self._teacher.overruled(teachers, actions)
        return actions

    def notes(self) -> Arrays:
        return {"label": self._labels}
