"""The steps of stored episodes, whose images are drawn again for each batch, with a new look every time."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import ESTIMATES, WORDS, flatten_observation
from manipkit.training.labels import Labeller
from manipkit.training.replay_buffer import ACTION_TARGET, concatenate_rows, history_before
from manipkit.training.stored_episodes import StoredEpisodes
from manipkit.world.observer import Arrays

# Nearer frames than this look alike, and a state takes far more memory than the rest of a row.
_DRAWN_FRAMES_PER_S = 8


class Rows(NamedTuple):
    """All steps of the episodes, and the states of those that can be drawn."""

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
    states: np.ndarray


class DrawnRows:
    """Holds a dataset's solved episodes for a policy with cameras. They are read when they are first needed."""

    def __init__(self, policy: LearnedPolicy, episodes: StoredEpisodes, labeller: Labeller | None) -> None:
        self._policy = policy
        self._episodes = episodes
        self._labeller = labeller

    def __len__(self) -> int:
        return len(self.rows.history)

    @cached_property
    def rows(self) -> Rows:
        """The steps."""
        task = self._policy.task
        stride = max(task.fps // _DRAWN_FRAMES_PER_S, 1)
        all_leaves = []
        others = []
        instructions = []
        for number, (episode, chunks, executed) in enumerate(
            self._episodes.read(task, self._policy.actor.architecture.chunk)
        ):
            states = episode.states[:-1]
            leaves = flatten_observation(task.observer.observe_without_images(states))
            if self._labeller is not None:
                leaves[ESTIMATES] = self._labeller.estimates(states)
            is_drawable = np.arange(len(states)) % stride == 0
            all_leaves.append(leaves)
            instructions.append(episode.instruction or task.instruction(episode.setup))
            others.append(
                {
                    "history": history_before(self._policy.processor, leaves, executed),
                    "chunks": chunks,
                    "episodes": np.full(len(states), number),
                    "is_drawable": is_drawable,
                    "states": states[is_drawable].astype(task.dynamics.state_type),
                }
            )
        rows = concatenate_rows(others)
        drawable = np.flatnonzero(rows.pop("is_drawable"))
        return Rows(concatenate_rows(all_leaves), instructions=instructions, drawable=drawable, **rows)

    def leaves(self, indices: np.ndarray) -> Arrays:
        """Give `Rows.leaves` in some rows."""
        return {name: values[indices] for name, values in self.rows.leaves.items()}

    def draw(self, places: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, Any]]:
        """Draw the rows at these places in `Rows.drawable`.

        Returns:
            The states with their new looks, and the inputs of the network that sees the images.
        """
        rows = self.rows
        indices = rows.drawable[places]
        task = self._policy.task
        states = rows.states[places]
        if hasattr(task, "with_new_looks"):
            states = task.with_new_looks(states, rng)
        leaves = flatten_observation(task.observer.observe(states))
        inputs = self._policy.processor.perception_inputs(leaves, rows.history[indices])
        if self._policy.vocabulary is not None:
            inputs[WORDS] = self._policy.vocabulary.encode([rows.instructions[each] for each in rows.episodes[indices]])
        return states, inputs

    def sample(self, batch_size: int, rng: np.random.Generator) -> dict[str, Any]:
        """Draw the inputs and the `ACTION_TARGET` of an actor that sees the images itself."""
        places = rng.integers(len(self.rows.drawable), size=batch_size)
        _, batch = self.draw(places, rng)
        indices = self.rows.drawable[places]
        targets = self._policy.processor.encode(
            self.leaves(indices), self.rows.history[indices], self.rows.chunks[indices]
        )
        return batch | {ACTION_TARGET: targets.astype(np.float32)}

    def held_out_error(self) -> float | None:
        """Give None, since the policy is validated in the simulator."""
        return None
