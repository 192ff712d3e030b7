"""Supervised learning from lessons, which behaviour cloning and DAgger share."""

import functools
import math

import numpy as np
import torch
from torch import Tensor, nn

from manipkit.policies.learned.networks import Standardiser, mlp
from manipkit.policies.learned.policy import LearnedPolicy, as_tensors
from manipkit.policies.learned.processor import VECTOR, leaves_of
from manipkit.policies.learned.threads import map_parts
from manipkit.training.learner import Learner
from manipkit.training.lessons import HINT, TARGET, Lessons
from manipkit.world.task import Arrays, Task

_PEAK_RATE, _WARM_UP = 2e-3, 100
_HINT_WEIGHT = 2.0
_LEAST_SPREAD = 0.01


class Imitation(Learner):
    def __init__(self, pupil: LearnedPolicy, state_task: Task, updates: int, rounds: int) -> None:
        self.pupil, self.lessons = pupil, Lessons(pupil, state_task)
        self.rounds, self._updates = rounds, updates
        actor, self._has_eyes = pupil.actor, bool(pupil.codec.cameras)
        self._batch = 64 if self._has_eyes else 512
        self.modules = nn.ModuleDict({"actor": actor})
        if self._has_eyes:
            size = sum(signal.shape[0] for signal in leaves_of(state_task.observation).values())
            self.modules.update({"hints": Standardiser(size), "guesser": mlp(actor.feature_size, [128], size)})
        self.modules.to(actor.standardiser.mean.device)
        self.optimiser = torch.optim.AdamW(self.modules.parameters(), betas=(0.9, 0.98), fused=True)

    def standardise(self, rows: Arrays) -> None:
        tensors = as_tensors(rows, self.pupil.actor)
        self.pupil.actor.standardiser.show(tensors[VECTOR])
        if self._has_eyes:
            self.modules["hints"].show(tensors[HINT])  # type: ignore[operator]

    def learn(self, number: int, rng: np.random.Generator) -> dict[str, float]:
        losses = []
        for update in range(number * self._updates // self.rounds, (number + 1) * self._updates // self.rounds):
            share = min((update + 1) / _WARM_UP, (1 + math.cos(math.pi * update / self._updates)) / 2)
            self.optimiser.param_groups[0]["lr"] = _PEAK_RATE * share
            batch = as_tensors(self.lessons.sample(self._batch, rng), self.pupil.actor)
            losses.append(self._set_gradients(batch))
            nn.utils.clip_grad_norm_(self.modules.parameters(), 1.0, foreach=True)
            self.optimiser.step()
        return {"loss": float(torch.stack(losses).mean())} if losses else {}

    def _set_gradients(self, batch: dict[str, Tensor]) -> Tensor:
        """Give each parameter its gradient of the batch's loss, summed over parts in a fixed order. Return the loss."""
        parameters = list(self.modules.parameters())

        def differentiate(part: dict[str, Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
            loss = self._loss(part) * (len(part[TARGET]) / self._batch)
            return loss.detach(), torch.autograd.grad(loss, parameters, allow_unused=True)

        losses, gradients = zip(*map_parts(differentiate, batch, self.pupil.rows_per_thread), strict=True)
        for parameter, of_each_part in zip(parameters, zip(*gradients, strict=True), strict=True):
            if of_each_part[0] is not None:
                # The fused optimiser pairs a gradient with its parameter by their places in memory.
                parameter.grad = functools.reduce(torch.add, of_each_part).contiguous()
        return torch.stack(losses).sum()

    def _loss(self, batch: dict[str, Tensor]) -> Tensor:
        features, maps = self.pupil.actor.perceive(batch)
        loss = chunk_loss(*self.pupil.actor.propose(features, maps), batch[TARGET])
        if self._has_eyes:
            missed = self.modules["guesser"](features) - self.modules["hints"](batch[HINT])
            loss = loss + _HINT_WEIGHT * missed.abs().mean()
        return loss


def chunk_loss(chunks: Tensor, log_weights: Tensor, log_spreads: Tensor, target: Tensor) -> Tensor:
    """The mean absolute error. With several modes, the negative log likelihood of a mixture of Laplace laws."""
    errors = (chunks - target[:, None]).abs().mean(3)
    if chunks.shape[1] == 1:
        return errors.mean()
    spreads = _LEAST_SPREAD + log_spreads.exp()
    # The steps of a chunk are far from independent, so together they count as one action.
    log_likelihoods = -target.shape[2] * (errors / spreads + spreads.log()).mean(2)
    return -(log_weights + log_likelihoods).logsumexp(1).mean()
