"""The steps of episodes, whose images are drawn again for each batch, with a new look every time."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import ESTIMATES, WORDS, flatten_observation
from manipkit.training.labels import Labeller
from manipkit.training.replay_buffer import ACTION_TARGET, concatenate_rows, history_before
from manipkit.training.stored_episodes import Demonstration
from manipkit.world.observer import Arrays
from manipkit.world.task import Task

# Nearer frames than this look alike, and a state takes far more memory than the rest of a row.
_DRAWN_FRAMES_PER_S = 8


class EpisodeSource(Protocol):
    """Episodes that a dataset stores, or that a teacher plays."""

    def read(self, task: Task, chunk_steps: int) -> Iterator[Demonstration]:
        """Yield the episodes with the fields that `task` needs in order to observe them."""


class TaskEpisodes(NamedTuple):
    """The episodes of one task."""

    policy: LearnedPolicy
    """The actor in that task."""
    episodes: EpisodeSource
    labeller: Labeller | None


class Rows(NamedTuple):
    """All steps of the episodes, task after task, and the states of those that can be drawn."""

    leaves: Arrays
    """The observed vectors, and with a labeller the true `ESTIMATES`."""
    history: np.ndarray
    chunks: np.ndarray
    episodes: np.ndarray
    """(rows,) the number of each step's episode."""
    instructions: list[str]
    """The instruction of each episode."""
    drawable: np.ndarray
    """(states,) the rows whose states are kept, in rising order."""
    states: list[np.ndarray]
    """Those states, for each task."""


class Drawn(NamedTuple):
    """A batch of rows with their images."""

    inputs: dict[str, Any]
    """The inputs of the network that sees the images."""
    instructions: list[str]
    states: list[np.ndarray]
    """The rows' states with their new looks, for each task."""


class DrawnRows:
    """Holds episodes for a policy with cameras. They are read when they are first needed."""

    def __init__(self, tasks: Sequence[TaskEpisodes]) -> None:
        self._tasks = tasks
        self._policy = tasks[0].policy

    def __len__(self) -> int:
        return len(self.rows.history)

    @cached_property
    def rows(self) -> Rows:
        """The steps."""
        stride = max(self._policy.task.fps // _DRAWN_FRAMES_PER_S, 1)
        all_leaves = []
        others = []
        instructions: list[str] = []
        kept_states = []
        for policy, episodes, labeller in self._tasks:
            task = policy.task
            states_of_task = []
            for episode, chunks, executed in episodes.read(task, policy.actor.architecture.chunk):
                states = episode.states[:-1]
                leaves = flatten_observation(task.observer.observe_without_images(states))
                if labeller is not None:
                    leaves[ESTIMATES] = labeller.estimates(states)
                all_leaves.append(leaves)
                is_drawable = np.arange(len(states)) % stride == 0
                states_of_task.append(states[is_drawable].astype(task.dynamics.state_type))
                # Only this task's processor knows what precedes its episodes.
                history = policy.processor.complete_history(history_before(policy.processor, leaves, executed))
                numbers = np.full(len(states), len(instructions))
                others.append({"history": history, "chunks": chunks, "episodes": numbers, "is_drawable": is_drawable})
                instructions.append(episode.instruction or task.instruction(episode.setup))
            kept_states.append(np.concatenate(states_of_task))
        rows = concatenate_rows(others)
        drawable = np.flatnonzero(rows.pop("is_drawable"))
        leaves = concatenate_rows(all_leaves)
        return Rows(leaves, instructions=instructions, drawable=drawable, states=kept_states, **rows)

    def leaves(self, indices: np.ndarray) -> Arrays:
        """Give `Rows.leaves` in some rows."""
        return {name: values[indices] for name, values in self.rows.leaves.items()}

    def random_places(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw places in `Rows.drawable`, in rising order."""
        return np.sort(rng.integers(len(self.rows.drawable), size=count))

    def draw(self, places: np.ndarray, rng: np.random.Generator) -> Drawn:
        """Draw the rows at these places in `Rows.drawable`, which must be in rising order."""
        rows = self.rows
        drawn_states = []
        observed = []
        first_place = 0
        for source, all_states in zip(self._tasks, rows.states, strict=True):
            own_places = places[(first_place <= places) & (places < first_place + len(all_states))]
            states = all_states[own_places - first_place]
            first_place += len(all_states)
            task = source.policy.task
            if len(states):
                states = task.with_new_looks(states, rng) if hasattr(task, "with_new_looks") else states
                observed.append(flatten_observation(task.observer.observe(states)))
            drawn_states.append(states)

        indices = rows.drawable[places]
        leaves = {name: _joined([each[name] for each in observed]) for name in observed[0]}
        inputs = self._policy.processor.perception_inputs(leaves, rows.history[indices])
        instructions = [rows.instructions[episode] for episode in rows.episodes[indices]]
        if self._policy.vocabulary is not None:
            inputs[WORDS] = self._policy.vocabulary.encode(instructions)
        return Drawn(inputs, instructions, drawn_states)

    def sample(self, batch_size: int, rng: np.random.Generator) -> dict[str, Any]:
        """Draw the inputs and the `ACTION_TARGET` of an actor that sees the images itself."""
        places = self.random_places(batch_size, rng)
        indices = self.rows.drawable[places]
        targets = self._policy.processor.encode(
            self.leaves(indices), self.rows.history[indices], self.rows.chunks[indices]
        )
        return self.draw(places, rng).inputs | {ACTION_TARGET: targets.astype(np.float32)}

    def held_out_error(self) -> float | None:
        """Give None, since the policy is validated in the simulator."""
        return None


def _joined(batches: list[Any]) -> Any:
    """Join arrays, or the tensors of images that were drawn on a GPU."""
    return torch.cat(batches) if isinstance(batches[0], torch.Tensor) else np.concatenate(batches)
