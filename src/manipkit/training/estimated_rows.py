"""Training rows for an actor that acts on a perception stage's estimates. They need no images."""

from functools import cached_property

import numpy as np
import torch

from manipkit.policies.learned.network_policy import as_tensors
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import ESTIMATES, VECTOR
from manipkit.policies.learned.threads import map_microbatches
from manipkit.runtime.progress import Progress
from manipkit.training.drawn_rows import DrawnRows
from manipkit.training.replay_buffer import ACTION_TARGET
from manipkit.world.observer import Arrays

# Measuring the perception stage's errors takes about this share of the time that training it did.
_MEASURED_SHARE = 0.08
_MEASURED_AT_ONCE = 64


class EstimatedRows:
    """The true labels of some episodes, with errors that the trained perception stage makes in like states."""

    def __init__(self, policy: LearnedPolicy, data: DrawnRows, images_trained_on: int, progress: Progress) -> None:
        self._policy = policy
        self._data = data
        self._measured_count = max(round(_MEASURED_SHARE * images_trained_on), 1)
        self._progress = progress

    def __len__(self) -> int:
        return len(self._data)

    def sample(self, batch_size: int, rng: np.random.Generator) -> Arrays:
        """Draw rows, each with a random multiple of the error that was measured nearest to it."""
        rows = self._data.rows
        indices = rng.integers(len(rows.history), size=batch_size)
        measured_rows, errors = self._errors
        nearest = np.searchsorted((measured_rows[1:] + measured_rows[:-1]) / 2, indices)
        leaves = self._data.leaves(indices)
        leaves[ESTIMATES] += rng.uniform(-1, 1, (batch_size, 1)) * errors[nearest]

        processor = self._policy.processor
        history = rows.history[indices]
        targets = processor.encode(leaves, history, rows.chunks[indices])
        return {VECTOR: processor.vector(leaves, history).astype(np.float32), ACTION_TARGET: targets.astype(np.float32)}

    @cached_property
    def _errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Some evenly spaced rows, and the (rows, size) errors of the perception stage's estimates in them."""
        rows = self._data.rows
        actor = self._policy.actor
        assert actor.perception is not None
        estimate = torch.no_grad()(actor.perception.__call__)
        places = np.unique(np.linspace(0, len(rows.drawable) - 1, self._measured_count).astype(int))
        rng = np.random.default_rng(0)  # A resumed run must measure the same.
        estimates = []
        for start in range(0, len(places), _MEASURED_AT_ONCE):
            self._progress("Measuring perception", start, len(places))
            inputs = self._data.draw(places[start : start + _MEASURED_AT_ONCE], rng).inputs
            estimates += map_microbatches(estimate, as_tensors(inputs, actor.device), _MEASURED_AT_ONCE // 2)
        self._progress("Measuring perception", len(places), len(places))
        indices = rows.drawable[places]
        return indices, torch.cat(estimates).cpu().numpy() - rows.leaves[ESTIMATES][indices]
