"""Finds keypoints in images. An instruction decides what each keypoint looks for.

A CNN gives each cell of an image a feature vector, and each keypoint has a *query*. The keypoint lies where the
features match its query best. A query is a learned vector, to which the words that concern the keypoint are added. So
"red cube" looks for red and for cubes, in any sentence and in any place.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from manipkit.policies.learned.layers import Inputs
from manipkit.policies.learned.processor import WORDS
from manipkit.policies.learned.words import PADDING

_PATCH_PX = 4
_FINE_CHANNELS = 32
_CHANNELS = 48
_TEXT_CHANNELS = 32
_TEXT_WINDOW = 5
_QUERY_STD = 0.1
# A position is averaged under a sharper softmax than the scores are trained for. Of two candidates it then takes the
# better, and not a place between them.
_SHARPNESS = 2.0
_OFFSET_SCALE = 0.05
# These bring a keypoint's outputs to about the range of a normalised input.
_POSITION_SCALE = 2.0
_DESCRIPTOR_SCALE = 0.5


class View(NamedTuple):
    """What is found in one camera's images. Places are columns and rows, which run from -1 to 1 across the image."""

    positions: Tensor
    """(batch, keypoints, 2)"""
    scores: Tensor
    """(batch, keypoints, cells + 1) the logit of each cell. The last is that of being out of view."""
    cells: Tensor
    """(cells, 2) the place of each cell's centre."""
    feature_map: Tensor
    """(batch, channels, height / 4, width / 4)"""
    features: Tensor
    """(batch, size) each keypoint's position, how likely it is to be in view, and what the image looks like there."""


class Seen(NamedTuple):
    """What is found in all cameras."""

    features: Tensor
    """(batch, `KeypointVision.feature_size`)"""
    views: list[View]


class KeypointEncoder(nn.Module):
    """The CNN of one camera. It has cells of 4 px, and a coarser branch that tells each cell what lies around it."""

    def __init__(self, image_channels: int, keypoints: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(image_channels, _FINE_CHANNELS, _PATCH_PX, stride=_PATCH_PX)
        self.fine = nn.Conv2d(_FINE_CHANNELS, _FINE_CHANNELS, 3, padding=1)
        self.down = nn.Conv2d(_FINE_CHANNELS, _CHANNELS, 3, stride=2, padding=1)
        self.coarse = nn.ModuleList(nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=1) for _ in range(2))
        self.lateral = nn.Conv2d(_FINE_CHANNELS, _CHANNELS, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, a=1 if layer in (*self.coarse, self.lateral) else 0)
        self.queries = nn.Parameter(_QUERY_STD * torch.randn(keypoints, _CHANNELS))
        self.offsets = nn.Parameter(torch.zeros(keypoints, _CHANNELS, 2))
        self.absence = nn.Parameter(torch.zeros(()))

    def forward(self, images: Tensor, word_queries: Tensor | None) -> View:
        """Find the keypoints in (batch, height, width, channels) images, given (batch, keypoints, channels) queries."""
        fine = self.fine(self.patches(images.permute(0, 3, 1, 2)).relu_()).relu_()
        coarse = self.down(fine).relu_()
        for layer in self.coarse:
            coarse = coarse + layer(coarse).relu_()
        feature_map = (self.lateral(fine) + functional.interpolate(coarse, fine.shape[2:])).relu_()

        queries = self.queries.expand(len(images), -1, -1) if word_queries is None else self.queries + word_queries
        scores = self.score(feature_map, queries)
        attention = (_SHARPNESS * scores[..., :-1]).softmax(dim=2)
        descriptors = attention @ _by_cell(feature_map)
        cells = _cell_centers(feature_map, images)
        positions = attention @ cells + _OFFSET_SCALE * torch.einsum("bkc,kcx->bkx", descriptors, self.offsets)
        presence = 1 - scores.softmax(dim=2)[..., -1:]
        found = torch.cat([_POSITION_SCALE * positions, _DESCRIPTOR_SCALE * descriptors], dim=2)
        return View(positions, scores, cells, feature_map, torch.cat([presence, presence * found], dim=2).flatten(1))

    def score(self, feature_map: Tensor, queries: Tensor) -> Tensor:
        """Give the (batch, queries, cells + 1) logits of `View.scores` for any (batch, queries, channels) queries."""
        matches = queries @ _by_cell(feature_map).mT
        return torch.cat([matches, self.absence.expand(*matches.shape[:2], 1)], dim=2)


class InstructionEncoder(nn.Module):
    """Gives each keypoint the sum of the words that concern it, which it tells by the words around them."""

    def __init__(self, vocabulary_size: int, keypoints: int) -> None:
        super().__init__()
        self.meanings = nn.Embedding(vocabulary_size + 1, _CHANNELS, padding_idx=PADDING)
        self.roles = nn.Embedding(vocabulary_size + 1, _TEXT_CHANNELS, padding_idx=PADDING)
        with torch.no_grad():
            self.meanings.weight *= _QUERY_STD
        self.context = nn.ModuleList(
            nn.Conv1d(_TEXT_CHANNELS, _TEXT_CHANNELS, _TEXT_WINDOW, padding=_TEXT_WINDOW // 2) for _ in range(2)
        )
        self.gates = nn.Linear(_TEXT_CHANNELS, keypoints)

    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """Turn (batch, words) numbers into (batch, keypoints, channels) queries, and a (batch, size) summary."""
        is_word = (words != PADDING)[:, None]
        roles = self.roles(words).mT
        for layer in self.context:
            roles = roles + layer(roles).relu() * is_word
        queries = self.gates(roles.mT).sigmoid().mT @ self.meanings(words)
        return queries, roles.sum(dim=2) / is_word.sum(dim=2).clamp(min=1)

    def describe(self, words: Tensor) -> Tensor:
        """Give the (..., channels) query for a (..., words) description, all of whose words concern it."""
        return self.meanings(words).sum(dim=-2)


class KeypointVision(nn.Module):
    """Finds the same keypoints in every camera.

    Attributes:
        feature_size: The length of `Seen.features`.
    """

    map_channels = _CHANNELS

    def __init__(self, image_channels: Mapping[str, int], keypoints: int, vocabulary_size: int) -> None:
        """Take each camera's number of channels by its name. With no words, there is no instruction."""
        super().__init__()
        self.cameras = list(image_channels)
        self.encoders = nn.ModuleList(KeypointEncoder(channels, keypoints) for channels in image_channels.values())
        self.instructions = InstructionEncoder(vocabulary_size, keypoints) if vocabulary_size else None
        self.feature_size = len(self.cameras) * keypoints * (3 + _CHANNELS) + (_TEXT_CHANNELS if vocabulary_size else 0)

    def forward(self, inputs: Inputs) -> Seen:
        """Find the keypoints in a batch."""
        queries = None
        features = []
        if self.instructions is not None:
            queries, summary = self.instructions(inputs[WORDS])
            features.append(summary)
        views = [encoder(inputs[camera], queries) for camera, encoder in zip(self.cameras, self.encoders, strict=True)]
        return Seen(torch.cat([*features, *(view.features for view in views)], dim=1), views)


def _by_cell(feature_map: Tensor) -> Tensor:
    """Give (batch, cells, channels), which for a map with its channels last in memory is no copy."""
    return feature_map.permute(0, 2, 3, 1).flatten(1, 2)


def _cell_centers(feature_map: Tensor, images: Tensor) -> Tensor:
    rows, columns = (
        (torch.arange(cells, device=images.device) + 0.5) * (2 * _PATCH_PX / pixels) - 1
        for cells, pixels in zip(feature_map.shape[2:], images.shape[1:3], strict=True)
    )
    return torch.cartesian_prod(rows, columns).flip(1)
