"""Supervised learning from a replay buffer, which behaviour cloning and DAgger share."""

import numpy as np
import torch
from torch import Tensor

from manipkit.policies.learned.layers import Normalizer, mlp
from manipkit.policies.learned.network_policy import as_tensors
from manipkit.policies.learned.networks import ActionMixture
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import VECTOR
from manipkit.schema.trees import named_leaves
from manipkit.training.replay_buffer import ACTION_TARGET, STATE_TARGET, ReplayBuffer
from manipkit.training.supervised import SupervisedLearner
from manipkit.world.observer import Arrays
from manipkit.world.task import Task

BATCH_WITHOUT_CAMERAS = 512
ADAM_BETAS = (0.9, 0.98)

_BATCH_WITH_CAMERAS = 64
_STATE_PREDICTOR_WIDTHS = (128,)
_STATE_LOSS_WEIGHT = 2.0
_MIN_LAPLACE_SCALE = 0.01


class ImitationLearner(SupervisedLearner):
    """Trains a student to predict the labelled actions in a replay buffer, which a subclass fills.

    If the actor itself sees images, an auxiliary loss makes its features predict the state, which speeds up training.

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
        actor = student.actor
        batch_size = _BATCH_WITH_CAMERAS if student.actor_sees_images else BATCH_WITHOUT_CAMERAS
        super().__init__({"actor": actor}, updates, rounds, batch_size)
        self.student = student
        self.buffer = ReplayBuffer(student, state_task)

        if student.actor_sees_images:
            state_size = sum(signal.shape[0] for _, signal in named_leaves(state_task.observer.signals))
            self._state_normalizer = Normalizer(state_size)
            self._state_predictor = mlp(actor.feature_size, _STATE_PREDICTOR_WIDTHS, state_size)
            self.modules["state_normalizer"] = self._state_normalizer
            self.modules["state_predictor"] = self._state_predictor
        self.modules.to(actor.device)
        self.optimizer = torch.optim.AdamW(self.modules.parameters(), betas=ADAM_BETAS, fused=True)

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
            if self.student.actor_sees_images:
                self._state_normalizer.update(tensors[STATE_TARGET])

    def sample(self, batch_size: int, rng: np.random.Generator) -> Arrays:
        """Draw rows from the buffer."""
        return self.buffer.sample(batch_size, rng)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Add the auxiliary loss to that of the actions."""
        actor = self.student.actor
        features, feature_maps = actor.encode(batch)
        loss = chunk_loss(actor.predict(features, feature_maps), batch[ACTION_TARGET])
        if self.student.actor_sees_images:
            state_errors = self._state_predictor(features) - self._state_normalizer(batch[STATE_TARGET])
            loss = loss + _STATE_LOSS_WEIGHT * state_errors.abs().mean()
        return loss


def chunk_loss(mixture: ActionMixture, target: Tensor) -> Tensor:
    """Measure how far predicted action chunks are from their labels.

    Args:
        mixture: The actor's prediction.
        target: (batch, steps, action size) labels, in the normalised units of `Processor.encode`. A step with NaN
            has no label.

    Returns:
        A scalar. With one mode it is the mean absolute error. With several it is the mixture's negative log
        likelihood, up to a constant.
    """
    _batch, modes, _steps, action_size = mixture.chunks.shape
    is_labelled = ~target[:, None].isnan().any(dim=3)  # (batch, 1, steps)
    weights = is_labelled / is_labelled.sum(dim=2, keepdim=True)
    errors = (mixture.chunks - target[:, None].nan_to_num()).abs().mean(dim=3)  # (batch, modes, steps)
    if modes == 1:
        return (weights * errors).sum(dim=2).mean()
    scales = _MIN_LAPLACE_SCALE + mixture.log_scales.exp()
    # The steps of a chunk are far from independent, so they are averaged, and together count as one action.
    log_likelihoods = -action_size * (weights * (errors / scales + scales.log())).sum(dim=2)
    return -(mixture.log_weights + log_likelihoods).logsumexp(dim=1).mean()
