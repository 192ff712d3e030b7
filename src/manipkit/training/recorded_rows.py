"""Draws training batches from the rows and the videos of some datasets."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from manipkit.policies.learned.network_policy import NetworkPolicy, as_tensors
from manipkit.policies.learned.processor import WORDS
from manipkit.policies.learned.threads import map_microbatches
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import Size
from manipkit.training.augmentation import relit, shifted
from manipkit.training.dataset_steps import DatasetSteps
from manipkit.training.frame_cache import cached_frames
from manipkit.training.replay_buffer import ACTION_TARGET, concatenate_rows
from manipkit.world.observer import Arrays

_MOST_HELD_OUT_ROWS = 2048
_ROWS_AT_ONCE = 128


class RecordedRows:
    """The examples of `EndToEndCloning` in datasets that have the same features. Frames are decoded on first use."""

    def __init__(
        self,
        policy: NetworkPolicy,
        datasets: Sequence[DatasetSteps],
        weights: Sequence[float],
        sizes: Mapping[str, Size],
        progress: Progress,
    ) -> None:
        """Take how often each dataset is drawn from, and the size at which the policy sees each camera."""
        self._policy = policy
        self._datasets = datasets
        self._shares = np.divide(weights, sum(weights))
        self._sizes = sizes
        self._progress = progress

    def __len__(self) -> int:
        return sum(len(steps.training_rows) for steps in self._datasets)

    def sample(self, batch_size: int, rng: np.random.Generator) -> dict[str, Any]:
        """Draw rows of the training episodes, with their images shifted and lit anew."""
        counts = rng.multinomial(batch_size, self._shares)
        rows = [rng.choice(steps.training_rows, count) for steps, count in zip(self._datasets, counts, strict=True)]
        return self._batch(rows, rng)

    def held_out_error(self) -> float | None:
        """Give the mean error of the chunks in the held-out episodes, over that of always guessing their median."""
        actor = self._policy.actor
        predictions = []
        targets = []
        for number, steps in enumerate(self._datasets):
            held_out = steps.held_out_rows[:: len(steps.held_out_rows) // _MOST_HELD_OUT_ROWS + 1]
            for start in range(0, len(held_out), _ROWS_AT_ONCE):
                rows = [held_out[:0]] * len(self._datasets)
                rows[number] = held_out[start : start + _ROWS_AT_ONCE]
                batch = as_tensors(self._batch(rows, rng=None), actor.device)
                predictions += map_microbatches(torch.no_grad()(actor.__call__), batch, _ROWS_AT_ONCE // 2)
                targets.append(batch[ACTION_TARGET])
        if not targets:
            return None
        target = torch.cat(targets)
        error_of_guess = (target - target.median(dim=0).values).abs().mean().clamp(min=1e-6)
        return float((torch.cat(predictions) - target).abs().mean() / error_of_guess)

    def _batch(self, rows_of_datasets: Sequence[np.ndarray], rng: np.random.Generator | None) -> dict[str, Any]:
        """Gather some rows of each dataset. Without a generator, the images are left as they are."""
        policy = self._policy
        processor = policy.processor
        parts = []
        instructions = []
        for steps, frames, rows in zip(self._datasets, self._frames, rows_of_datasets, strict=True):
            part = {name: values[rows] for name, values in (steps.vectors | frames).items() if name in processor.shapes}
            parts.append(part | {ACTION_TARGET: steps.chunks(rows, policy.actor.architecture.chunk)})
            instructions += [steps.instructions[index] for index in steps.task_indices[rows].tolist()]

        leaves = concatenate_rows(parts)
        if rng is not None:
            leaves |= {camera: shifted(leaves[camera], rng) for camera in self._sizes}
        history = processor.empty_history(len(instructions))
        batch = processor.inputs(leaves, history)
        if rng is not None:
            batch |= {camera: relit(batch[camera], rng) for camera in processor.cameras}
        if policy.vocabulary is not None:
            batch[WORDS] = policy.vocabulary.encode(instructions)
        return batch | {ACTION_TARGET: processor.encode(leaves, history, leaves[ACTION_TARGET]).astype(np.float32)}

    @cached_property
    def _frames(self) -> list[Arrays]:
        return [
            {camera: cached_frames(steps.dataset, camera, size, self._progress) for camera, size in self._sizes.items()}
            for steps in self._datasets
        ]
