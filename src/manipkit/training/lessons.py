"""What an actor should do in which states. Pictures are not kept: they are drawn again for each batch."""

from typing import Any

import numpy as np

from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import VECTOR, Processor, leaves_of
from manipkit.world.episode import Episode
from manipkit.world.task import Arrays, Task

TARGET, HINT, _STATE = "target", "hint", "state"


class Lessons:
    def __init__(self, pupil: LearnedPolicy, state_task: Task) -> None:
        """With cameras, the state as `state_task` shows it is a hint, which the eyes also learn to tell."""
        self._task, self._codec, self._chunk = pupil.task, pupil.codec, pupil.actor.architecture.chunk
        self._state_task, self._state_codec = state_task, Processor(state_task)
        self._state_type: Any = pupil.codec.cameras and pupil.task.make_sim(1).state.dtype
        self._parts: list[Arrays] = []
        self._starts = np.zeros(1, int)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def rows(self, episode: Episode, labels: np.ndarray) -> Arrays:
        """One for each step. Chunks that would run past the end repeat the last label."""
        states, codec, steps = episode.states[:-1], self._codec, np.arange(len(episode))
        leaves = leaves_of(self._task.observe(states))
        past = np.vstack([codec.no_past(1), codec.remember(leaves, episode.actions)[:-1]])
        chunks = labels[np.minimum(steps[:, None] + np.arange(self._chunk), steps[-1])]
        rows = {VECTOR: codec.vector(leaves, past), TARGET: codec.encode(leaves, chunks)}
        if codec.cameras:
            rows[HINT] = self._state_codec.vector(leaves_of(self._state_task.observe(states)), past)
        rows = {name: values.astype(np.float32) for name, values in rows.items()}
        if codec.cameras:
            rows[_STATE] = states.astype(self._state_type).view(np.uint8).reshape(len(states), -1)
        return rows

    def add(self, rows: Arrays) -> None:
        self._parts.append(rows)
        self._starts = np.append(self._starts, len(self) + len(rows[TARGET]))

    def sample(self, size: int, rng: np.random.Generator) -> Arrays:
        chosen = np.sort(rng.integers(len(self), size=size))
        parts, firsts = np.unique(self._starts.searchsorted(chosen, "right") - 1, return_index=True)
        split = zip(parts, np.split(chosen, firsts[1:]), strict=True)
        picks = [(self._parts[part], own - self._starts[part]) for part, own in split]
        batch = {name: np.concatenate([part[name][own] for part, own in picks]) for name in self._parts[0]}
        if _STATE in batch:
            states = batch.pop(_STATE).view(self._state_type)[:, 0]
            batch |= self._codec.pictures(leaves_of(self._task.observe(states)))
        return batch


def joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
