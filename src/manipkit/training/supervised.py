"""The loop of gradient steps that every stage but PPO shares."""

import functools
import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from manipkit.policies.learned.network_policy import as_tensors
from manipkit.policies.learned.threads import map_microbatches
from manipkit.training.learner import Learner

MAX_ROUNDS = 100
"""The most rounds that a stage takes if it plays no episodes. A run can resume after any round."""

_WARM_UP_UPDATES = 100
_MAX_GRADIENT_NORM = 1.0


class SupervisedLearner(Learner):
    """Takes gradient steps on batches. A subclass draws the batches, defines the loss, and sets the optimiser."""

    peak_learning_rate = 2e-3

    def __init__(self, modules: Mapping[str, nn.Module], updates: int, rounds: int, batch_size: int) -> None:
        """Take the networks to train, and the number of gradient steps that are spread over the rounds."""
        self.modules = nn.ModuleDict(modules)
        self.rounds = rounds
        self._updates = updates
        self._batch_size = batch_size

    @abstractmethod
    def sample(self, batch_size: int, rng: np.random.Generator) -> Mapping[str, Any]:
        """Draw arrays or tensors with a row for each example."""

    @abstractmethod
    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Give the mean loss of a batch, or of a part of one. Several threads call this at once."""

    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Take this round's share of the gradient steps, and return their mean loss."""
        first_update = round_index * self._updates // self.rounds
        end_update = (round_index + 1) * self._updates // self.rounds
        device = next(self.modules.parameters()).device
        self.modules.zero_grad()  # The last gradients of an earlier stage must not move its weights any further.
        losses = []
        for update in range(first_update, end_update):
            self.set_learning_rate(self._scheduled_learning_rate(update))
            losses.append(self.set_gradients(as_tensors(self.sample(self._batch_size, rng), device)))
            nn.utils.clip_grad_norm_(self.modules.parameters(), _MAX_GRADIENT_NORM, foreach=True)
            self.optimizer.step()
        if not losses:  # There are fewer updates than rounds.
            return {}
        return {"loss": float(torch.stack(losses).mean())}

    def set_gradients(self, batch: dict[str, Tensor]) -> Tensor:
        """Give each parameter its gradient of the batch's loss, and return that loss.

        The batch's halves are differentiated in parallel. Their gradients are summed in a fixed order, so that the
        result does not depend on which thread finishes first.
        """
        parameters = list(self.modules.parameters())

        def differentiate(microbatch: dict[str, Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
            batch_share = len(next(iter(microbatch.values()))) / self._batch_size
            loss = self.loss(microbatch) * batch_share
            return loss.detach(), torch.autograd.grad(loss, parameters, allow_unused=True)

        results = map_microbatches(differentiate, batch, self._batch_size // 2)
        for index, parameter in enumerate(parameters):
            terms = [gradients[index] for _, gradients in results]
            if terms[0] is not None:
                # The fused optimiser pairs a gradient's elements with its parameter's by their places in memory.
                parameter.grad = functools.reduce(torch.add, terms).contiguous()
        return torch.stack([loss for loss, _ in results]).sum()

    def _scheduled_learning_rate(self, update: int) -> float:
        """A linear warm-up, and then a cosine decay to zero."""
        warm_up = (update + 1) / _WARM_UP_UPDATES
        decay = (1 + math.cos(math.pi * update / self._updates)) / 2
        return self.peak_learning_rate * min(warm_up, decay)
