"""The training data of behaviour cloning and DAgger: observations, and the actions that they should lead to."""

from typing import Any

import numpy as np

from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import ESTIMATES, VECTOR, Processor, flatten_observation
from manipkit.world.episode import Episode
from manipkit.world.observer import Arrays
from manipkit.world.task import Task

# An unfinished training stores its rows under these keys.
ACTION_TARGET = "target"
"""The key of the (rows, steps, action size) labels, in the normalised units of `Processor.encode`."""
STATE_TARGET = "hint"
"""The key of the (rows, size) state vectors that the auxiliary loss predicts. Only a policy with cameras has them."""
_SIM_STATE = "state"


class ReplayBuffer:
    """A growing set of rows, one for each env step, from which training batches are sampled.

    Images are not kept. A row holds the simulator's state, from which they are rendered again for each batch.
    """

    def __init__(self, student: LearnedPolicy, state_task: Task) -> None:
        """Make an empty buffer.

        Args:
            student: The policy that the rows are for.
            state_task: The student's task, observed as a state without noise. It gives the `STATE_TARGET`.
        """
        self._task = student.task
        self._processor = student.processor
        self._draws_images = student.actor_sees_images
        self._state_task = state_task
        self._state_processor = Processor(state_task)
        self._sim_state_dtype: Any = None
        if self._draws_images:
            self._sim_state_dtype = student.task.dynamics.make_sim(1).state.dtype

        # Rows stay in the blocks in which they were added, so that adding never copies the earlier ones.
        self._blocks: list[Arrays] = []
        self._block_starts = np.zeros(1, int)  # The index of each block's first row, and then the total.

    def __len__(self) -> int:
        return int(self._block_starts[-1])

    def make_rows(self, episode: Episode, chunks: np.ndarray, executed: np.ndarray) -> Arrays:
        """Turn an episode into one row for each step, without adding them to the buffer.

        Args:
            episode: The states that were visited, with any `ESTIMATES` of them among its notes.
            chunks: (steps, chunk, action size) actions that the policy should take from there, in the task's units.
            executed: (steps, action size) the actions that really led from each state to the next.

        Returns:
            Arrays by key: the network's `VECTOR` input and the `ACTION_TARGET`. With cameras, there are also the
            `STATE_TARGET` and the simulator's states.
        """
        processor = self._processor
        states = episode.states[:-1]
        leaves = flatten_observation(self._task.observer.observe_without_images(states))
        if ESTIMATES in episode.notes:
            leaves[ESTIMATES] = episode.notes[ESTIMATES]
        history = history_before(processor, leaves, executed)
        rows: Arrays = {
            VECTOR: processor.vector(leaves, history).astype(np.float32),
            ACTION_TARGET: processor.encode(leaves, history, chunks).astype(np.float32),
        }
        if self._draws_images:
            state_leaves = flatten_observation(self._state_task.observer.observe(states))
            rows[STATE_TARGET] = self._state_processor.vector(state_leaves, history).astype(np.float32)
            # The states are records, which a safetensors file can hold only as bytes.
            rows[_SIM_STATE] = states.astype(self._sim_state_dtype).view(np.uint8).reshape(len(states), -1)
        return rows

    def add(self, rows: Arrays) -> None:
        """Add rows that `make_rows` made."""
        new_total = len(self) + len(rows[ACTION_TARGET])
        self._blocks.append(rows)
        self._block_starts = np.append(self._block_starts, new_total)

    def sample(self, batch_size: int, rng: np.random.Generator) -> Arrays:
        """Draw rows uniformly, with replacement. The batch holds the actor's inputs, images too, and the targets."""
        indices = np.sort(rng.integers(len(self), size=batch_size))
        batch = self._gather(indices)
        if self._draws_images:
            states = batch.pop(_SIM_STATE).view(self._sim_state_dtype)[:, 0]
            leaves = flatten_observation(self._task.observer.observe(states))
            batch.update(self._processor.images(leaves))
        return batch

    def _gather(self, sorted_indices: np.ndarray) -> Arrays:
        block_of_row = self._block_starts.searchsorted(sorted_indices, side="right") - 1
        block_numbers, group_starts = np.unique(block_of_row, return_index=True)
        index_groups = np.split(sorted_indices, group_starts[1:])

        gathered = []
        for block_number, indices in zip(block_numbers, index_groups, strict=True):
            indices_in_block = indices - self._block_starts[block_number]
            gathered.append({key: values[indices_in_block] for key, values in self._blocks[block_number].items()})
        return concatenate_rows(gathered)


def history_before(processor: Processor, leaves: Arrays, executed: np.ndarray) -> np.ndarray:
    """Give the (steps, size) history that a policy would have had in each step of one episode."""
    return np.vstack([processor.empty_history(1), processor.next_history(leaves, executed)[:-1]])


def action_chunks(labels: np.ndarray, steps: int, is_disturbed: np.ndarray | None = None) -> np.ndarray:
    """Give the (rows, steps, action size) chunk that starts at each of one episode's (rows, action size) labels.

    A chunk that would run past the end repeats the last label. What follows a disturbed action answers a push that
    nobody could foresee, and is NaN.
    """
    indices = np.minimum(np.arange(len(labels))[:, None] + np.arange(steps), len(labels) - 1)
    chunks = labels[indices].astype(np.float32)
    if is_disturbed is not None:
        chunks[:, 1:][np.logical_or.accumulate(is_disturbed[indices[:, :-1]], axis=1)] = np.nan
    return chunks


def concatenate_rows(blocks: list[Arrays]) -> Arrays:
    """Join blocks of rows that have the same keys."""
    return {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
