"""Cloning in two stages, where the simulator can label the images.

First the perception stage learns the labels. Then the actor learns to act on them, as far off as that stage's
estimates are. It needs no images for that, and so gets through a hundred times as many steps in the same time.
"""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from manipkit.policies.learned.keypoints import KeypointEncoder, View
from manipkit.policies.learned.network_policy import as_tensors
from manipkit.policies.learned.policy import LearnedPolicy
from manipkit.policies.learned.processor import ESTIMATES, VECTOR, WORDS
from manipkit.policies.learned.words import split_words
from manipkit.training.drawn_rows import DrawnRows
from manipkit.training.estimated_rows import EstimatedRows
from manipkit.training.imitation import ADAM_BETAS, BATCH_WITHOUT_CAMERAS, chunk_loss
from manipkit.training.labels import Labeller
from manipkit.training.muon import Muon
from manipkit.training.replay_buffer import ACTION_TARGET
from manipkit.training.supervised import MAX_ROUNDS, SupervisedLearner
from manipkit.world.observer import Arrays

IMAGE_BATCH = 32

_POINTS = "points"
_VALUES = "values"
_BYSTANDERS = "bystanders"
_ROWS_FOR_STATISTICS = 512

# A point counts as in view up to here, since part of its object then shows.
_FARTHEST_IN_VIEW = 1.25
_POSITION_WEIGHT = 10.0
_VALUE_WEIGHT = 4.0

# A policy skips the words that it does not know, so a new wording reaches it with gaps. To prepare it for those, this
# share of the instructions lose each word that names no object with this chance.
_GAPPED_SHARE = 0.3
_GAP_CHANCE = 0.5


class PerceptionLearner(SupervisedLearner):
    """Trains the perception stage on images that are drawn anew for each batch."""

    stage = "Perception"
    validations = 0
    peak_learning_rate = 6e-3

    def __init__(self, policy: LearnedPolicy, data: DrawnRows, labellers: Sequence[Labeller], updates: int) -> None:
        """Take the labeller of each of the data's tasks."""
        assert policy.actor.perception is not None
        self._perception = policy.actor.perception
        super().__init__({"perception": self._perception}, updates, min(MAX_ROUNDS, updates), IMAGE_BATCH)
        self.optimizer = Muon(self.modules)
        self._policy = policy
        self._data = data
        self._labellers = labellers
        self._architecture = policy.actor.architecture

    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Take this round's gradient steps. The first round also takes the statistics of the inputs and the labels."""
        self.frames = len(self._data)
        if round_index == 0:
            batch = as_tensors(self.sample(min(_ROWS_FOR_STATISTICS, self.frames), rng), self._policy.actor.device)
            self._perception.normalizer.update(batch[VECTOR])
            self._perception.value_normalizer.update(batch[_VALUES])
        return super().learn(round_index, rng)

    def sample(self, batch_size: int, rng: np.random.Generator) -> dict[str, Any]:
        """Draw images with their labels."""
        rows = self._data.rows
        places = self._data.random_places(batch_size, rng)
        batch, instructions, states_of_tasks = self._data.draw(places, rng)
        tasks = [pair for pair in zip(self._labellers, states_of_tasks, strict=True) if len(pair[1])]
        points = [np.stack(labeller.points(states), axis=1) for labeller, states in tasks]
        batch[_POINTS] = np.concatenate(points).astype(np.float32)
        values = rows.leaves[ESTIMATES][rows.drawable[places], : self._architecture.labelled_values]
        batch[_VALUES] = values.astype(np.float32)

        vocabulary = self._policy.vocabulary
        if vocabulary is None:
            return batch
        scenes = [(labeller, state) for labeller, states in tasks for state in states]
        for row in np.flatnonzero(rng.random(batch_size) < _GAPPED_SHARE):
            labeller, state = scenes[row]
            instructions[row] = _with_gaps(instructions[row], labeller.naming_words(state), rng)
        batch[WORDS] = vocabulary.encode(instructions)
        descriptions = [text for labeller, state in scenes for text in labeller.bystanders(state, rng)]
        if descriptions:
            words = vocabulary.encode(descriptions)
            batch[_BYSTANDERS] = words.reshape(batch_size, -1, words.shape[1])
        return batch

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Add up the losses of the points in each camera, and that of the values."""
        perception = self._perception
        percept = perception.perceive(batch)
        count = self._architecture.labelled_points
        losses = []
        encoders = cast(Iterable[KeypointEncoder], perception.vision.encoders)
        for view, encoder, points in zip(percept.views, encoders, batch[_POINTS].unbind(1), strict=True):
            scores = view.scores[:, :count]
            if _BYSTANDERS in batch:
                assert perception.vision.instructions is not None
                # A bystander is looked for as if it were the first of the named objects.
                queries = encoder.queries[0] + perception.vision.instructions.describe(batch[_BYSTANDERS])
                scores = torch.cat([scores, encoder.score(view.feature_map, queries)], dim=1)
            losses.append(_cell_loss(view, scores, points[:, : scores.shape[1]]))
            losses.append(_POSITION_WEIGHT * _position_loss(view.positions[:, :count], points[:, :count]))

        if self._architecture.labelled_values:
            errors = (percept.values - perception.value_normalizer(batch[_VALUES])).abs()
            # Under the plain Laplace likelihood, the hard cases would be given up and the easy ones would rule.
            weights = percept.spreads.detach().sqrt()
            losses.append(_VALUE_WEIGHT * (weights * (errors / percept.spreads + percept.spreads.log())).mean())
        return torch.stack(losses).sum()


class ActingOnEstimates(SupervisedLearner):
    """Trains the actor on `EstimatedRows`."""

    stage = "Cloning"
    validations = 2

    def __init__(self, policy: LearnedPolicy, rows: EstimatedRows, updates: int) -> None:
        super().__init__({"actor": policy.actor}, updates, min(MAX_ROUNDS, updates), BATCH_WITHOUT_CAMERAS)
        self.optimizer = torch.optim.AdamW(self.modules.parameters(), betas=ADAM_BETAS, fused=True)
        self._policy = policy
        self._rows = rows

    def learn(self, round_index: int, rng: np.random.Generator) -> dict[str, float]:
        """Take this round's gradient steps. The first round also takes the statistics of the inputs."""
        self.frames = len(self._rows)
        if round_index == 0:
            vectors = self.sample(_ROWS_FOR_STATISTICS * 20, rng)[VECTOR]
            self._policy.actor.normalizer.update(torch.as_tensor(vectors, device=self._policy.actor.device))
        return super().learn(round_index, rng)

    def sample(self, batch_size: int, rng: np.random.Generator) -> Arrays:
        """Draw rows."""
        return self._rows.sample(batch_size, rng)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Give the loss of the actions."""
        actor = self._policy.actor
        return chunk_loss(actor.predict(*actor.encode(batch)), batch[ACTION_TARGET])


def _with_gaps(instruction: str, kept_words: set[str], rng: np.random.Generator) -> str:
    return " ".join(word for word in split_words(instruction) if word in kept_words or rng.random() > _GAP_CHANCE)


def _is_in_view(points: Tensor) -> Tensor:
    return (points.abs() < _FARTHEST_IN_VIEW).all(dim=-1)  # NaN is not.


def _cell_loss(view: View, scores: Tensor, points: Tensor) -> Tensor:
    """Give the cross-entropy of the scores with the four cells around each point, or with being out of view."""
    first = view.cells[0]
    last = view.cells[-1]
    height, width = view.feature_map.shape[2:]
    places = (
        (points.nan_to_num().clamp(first, last) - first) / (last - first) * first.new_tensor([width - 1, height - 1])
    )
    columns, rows = (
        (1 - (places[..., axis, None] - torch.arange(count, device=points.device)).abs()).clamp(min=0)
        for axis, count in enumerate((width, height))
    )
    is_in_view = _is_in_view(points)[..., None]
    shares = torch.cat([(rows[..., None] * columns[..., None, :]).flatten(2) * is_in_view, ~is_in_view], dim=2)
    return -(shares * scores.log_softmax(dim=2)).sum(dim=2).mean()


def _position_loss(positions: Tensor, points: Tensor) -> Tensor:
    return ((positions - points.nan_to_num()).abs() * _is_in_view(points)[..., None]).mean()
