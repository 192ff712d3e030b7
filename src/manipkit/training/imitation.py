"""Supervised learning from a replay buffer, which behaviour cloning and DAgger share."""

import functools
import math

import numpy as np
import torch
from torch import Tensor, nn

from manipkit.policies.learned.networks import ActionMixture, Normalizer, mlp
from manipkit.policies.learned.policy import LearnedPolicy, as_tensors
from manipkit.policies.learned.processor import VECTOR
from manipkit.policies.learned.threads import map_microbatches
from manipkit.schema.trees import named_leaves
from manipkit.training.learner import Learner
from manipkit.training.replay_buffer import ACTION_TARGET, STATE_TARGET, ReplayBuffer
from manipkit.world.observer import Arrays
from manipkit.world.task import Task

_BATCH_WITH_CAMERAS = 64
_BATCH_WITHOUT_CAMERAS = 512
_PEAK_LEARNING_RATE = 2e-3
_WARM_UP_UPDATES = 100
_ADAM_BETAS = (0.9, 0.98)
_MAX_GRADIENT_NORM = 1.0
_STATE_PREDICTOR_WIDTHS = (128,)
_STATE_LOSS_WEIGHT = 2.0
_MIN_LAPLACE_SCALE = 0.01


class ImitationLearner(Learner):
    """Trains a student to predict the labelled actions in a replay buffer, which a subclass fills.

    If the student has cameras, an auxiliary loss makes its features predict the state, which speeds up training.

    Attributes:
        student: The policy being trained.
        buffer: The observations and labels to train on.
    """

    def __init__(self, student: LearnedPolicy, state_task: Task, updates: int, rounds: int) -> None:
        """Build the empty buffer, the auxiliary modules and the optimiser.

        Args:
            student: The policy to train.
            state_task: The student's task, observed as a state without noise. It gives the auxiliary loss its target.
            updates: The total number of gradient steps.
            rounds: How many rounds those steps are spread over.
        """
        self.student = student
        self.buffer = ReplayBuffer(student, state_task)
        self.rounds = rounds
        self._updates = updates
        self._batch_size = _BATCH_WITH_CAMERAS if student.has_cameras else _BATCH_WITHOUT_CAMERAS

        actor = student.actor
        self.modules = nn.ModuleDict({"actor": actor})
        if student.has_cameras:
            state_size = sum(signal.shape[0] for _, signal in named_leaves(state_task.observer.signals))
            self._state_normalizer = Normalizer(state_size)
            self._state_predictor = mlp(actor.feature_size, _STATE_PREDICTOR_WIDTHS, state_size)
            self.modules["state_normalizer"] = self._state_normalizer
            self.modules["state_predictor"] = self._state_predictor
        self.modules.to(actor.device)
        self.optimizer = torch.optim.AdamW(self.modules.parameters(), betas=_ADAM_BETAS, fused=True)

    def add_rows(self, rows: Arrays, fit_normalizers: bool) -> None:
        """Add training data to the buffer.

        Args:
            rows: Arrays from `ReplayBuffer.make_rows`.
            fit_normalizers: Whether to take the input statistics from these rows. Only the first round does so, since
                a later change of the statistics would undo some of what the network has learned.
        """
        self.buffer.add(rows)
        self.frames = len(self.buffer)
        if fit_normalizers:
            tensors = as_tensors(rows, self.student.actor.device)
            self.student.actor.normalizer.update(tensors[VECTOR])
            if self.student.has_cameras:
                self._state_normalizer.update(tensors[STATE_TARGET])

    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Take this round's share of the gradient steps, and return their mean loss."""
        first_update = round_index * self._updates // self.rounds
        end_update = (round_index + 1) * self._updates // self.rounds
        losses = []
        for update in range(first_update, end_update):
            self.set_learning_rate(self._scheduled_learning_rate(update))
            batch = as_tensors(self.buffer.sample(self._batch_size, rng), self.student.actor.device)
            losses.append(self._set_gradients(batch))
            nn.utils.clip_grad_norm_(self.modules.parameters(), _MAX_GRADIENT_NORM, foreach=True)
            self.optimizer.step()
        if not losses:  # There are fewer updates than rounds.
            return {}
        return {"loss": float(torch.stack(losses).mean())}

    def _scheduled_learning_rate(self, update: int) -> float:
        """A linear warm-up, and then a cosine decay to zero."""
        warm_up = (update + 1) / _WARM_UP_UPDATES
        decay = (1 + math.cos(math.pi * update / self._updates)) / 2
        return _PEAK_LEARNING_RATE * min(warm_up, decay)

    def _set_gradients(self, batch: dict[str, Tensor]) -> Tensor:
        """Give each parameter its gradient of the batch's loss, and return that loss.

        Microbatches are differentiated in parallel. Their gradients are summed in a fixed order, so that the result
        does not depend on which thread finishes first.
        """
        parameters = list(self.modules.parameters())

        def differentiate(microbatch: dict[str, Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
            batch_share = len(microbatch[ACTION_TARGET]) / self._batch_size
            loss = self._loss(microbatch) * batch_share
            return loss.detach(), torch.autograd.grad(loss, parameters, allow_unused=True)

        results = map_microbatches(differentiate, batch, self.student.microbatch_size)
        for index, parameter in enumerate(parameters):
            terms = [gradients[index] for _, gradients in results]
            if terms[0] is not None:
                # The fused optimiser pairs a gradient's elements with its parameter's by their places in memory.
                parameter.grad = functools.reduce(torch.add, terms).contiguous()
        return torch.stack([loss for loss, _ in results]).sum()

    def _loss(self, batch: dict[str, Tensor]) -> Tensor:
        actor = self.student.actor
        features, feature_maps = actor.encode(batch)
        loss = chunk_loss(actor.predict(features, feature_maps), batch[ACTION_TARGET])
        if self.student.has_cameras:
            state_errors = self._state_predictor(features) - self._state_normalizer(batch[STATE_TARGET])
            loss = loss + _STATE_LOSS_WEIGHT * state_errors.abs().mean()
        return loss


def chunk_loss(mixture: ActionMixture, target: Tensor) -> Tensor:
    """Measure how far predicted action chunks are from their labels.

    Args:
        mixture: The actor's prediction.
        target: (batch, steps, action size) labels, in the normalised units of `Processor.encode`.

    Returns:
        A scalar. With one mode it is the mean absolute error. With several it is the mixture's negative log
        likelihood, up to a constant.
    """
    _batch, modes, _steps, action_size = mixture.chunks.shape
    errors = (mixture.chunks - target[:, None]).abs().mean(dim=3)  # (batch, modes, steps)
    if modes == 1:
        return errors.mean()
    scales = _MIN_LAPLACE_SCALE + mixture.log_scales.exp()
    # The steps of a chunk are far from independent, so they are averaged, and together count as one action.
    log_likelihoods = -action_size * (errors / scales + scales.log()).mean(dim=2)
    return -(mixture.log_weights + log_likelihoods).logsumexp(dim=1).mean()
