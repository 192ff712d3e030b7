"""Cloning of a policy that learns what to look at from the actions alone."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from manipkit.policies.learned.network_policy import NetworkPolicy
from manipkit.policies.learned.processor import VECTOR
from manipkit.training.imitation import BATCH_WITHOUT_CAMERAS, chunk_loss
from manipkit.training.muon import Muon
from manipkit.training.perceiving import IMAGE_BATCH
from manipkit.training.replay_buffer import ACTION_TARGET
from manipkit.training.supervised import MAX_ROUNDS, SupervisedLearner

_ROWS_FOR_STATISTICS = 512


class Examples(Protocol):
    """Where the batches come from. Its length is the number of steps in it."""

    def __len__(self) -> int: ...

    def sample(self, batch_size: int, rng: np.random.Generator) -> dict[str, Any]:
        """Draw the actor's inputs, and the `ACTION_TARGET`."""

    def held_out_error(self) -> float | None:
        """Measure the policy in the episodes that `sample` never draws, if there are any."""


class EndToEndCloning(SupervisedLearner):
    """Trains the whole actor on the loss of its actions."""

    stage = "Cloning"
    validations = 4
    peak_learning_rate = 3e-3

    def __init__(self, policy: NetworkPolicy, examples: Examples, updates: int) -> None:
        batch_size = IMAGE_BATCH if policy.has_cameras else BATCH_WITHOUT_CAMERAS
        super().__init__({"actor": policy.actor}, updates, min(MAX_ROUNDS, updates), batch_size)
        self.optimizer = Muon(self.modules)
        self._actor = policy.actor
        self._examples = examples

    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Take this round's gradient steps. The first round also takes the statistics of the inputs."""
        self.frames = len(self._examples)
        if round_index == 0:
            vectors = self.sample(min(_ROWS_FOR_STATISTICS, self.frames), rng)[VECTOR]
            self._actor.normalizer.update(torch.as_tensor(vectors, device=self._actor.device))
        return super().learn(round_index, rng)

    def sample(self, batch_size: int, rng: np.random.Generator) -> dict[str, Any]:
        """Draw examples."""
        return self._examples.sample(batch_size, rng)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Give the loss of the actions."""
        return chunk_loss(self._actor.predict(*self._actor.encode(batch)), batch[ACTION_TARGET])

    def held_out_error(self) -> float | None:
        """Ask the examples."""
        return self._examples.held_out_error()
