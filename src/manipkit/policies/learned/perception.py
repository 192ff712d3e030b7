"""The perception stage, which estimates from images what the simulator's labels say of the scene."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from manipkit.policies.learned.card import Architecture
from manipkit.policies.learned.keypoints import KeypointVision, View
from manipkit.policies.learned.layers import Inputs, Normalizer, mlp
from manipkit.policies.learned.processor import VECTOR

_FREE_KEYPOINTS = 2  # These have no labels. They learn to watch whatever else helps, such as the fingers.
_ESTIMATOR_WIDTHS = (160, 160, 160)
_LEAST_SPREAD = 0.01


class Percept(NamedTuple):
    """All that training needs of one pass."""

    views: list[View]
    values: Tensor
    """(batch, values) the estimates, as `Perception.value_normalizer` would give their labels."""
    spreads: Tensor
    """(batch, values) the expected size of each one's error."""


class Perception(nn.Module):
    """Finds the labelled points in each image, and from those and the robot's state estimates the labelled values."""

    def __init__(self, architecture: Architecture, input_shapes: Mapping[str, Sequence[int]]) -> None:
        """Build a network with random weights, for `Inputs` of these shapes."""
        super().__init__()
        self._points = architecture.labelled_points
        values = architecture.labelled_values
        image_channels = {name: shape[-1] for name, shape in input_shapes.items() if name != VECTOR}
        keypoints = self._points + (_FREE_KEYPOINTS if values else 0)
        self.vision = KeypointVision(image_channels, keypoints, len(architecture.vocabulary))

        (vector_size,) = input_shapes[VECTOR]
        self.normalizer = Normalizer(vector_size)
        self.value_normalizer = Normalizer(values)
        self.estimator = mlp(vector_size + self.vision.feature_size, _ESTIMATOR_WIDTHS, 2 * values) if values else None

    def perceive(self, inputs: Inputs) -> Percept:
        """Run the whole network on a batch."""
        seen = self.vision(inputs)
        if self.estimator is None:
            nothing = seen.features[:, :0]
            return Percept(seen.views, nothing, nothing)
        outputs = self.estimator(torch.cat([self.normalizer(inputs[VECTOR]), seen.features], dim=1))
        values, raw_spreads = outputs.chunk(2, dim=1)
        return Percept(seen.views, values, _LEAST_SPREAD + nn.functional.softplus(raw_spreads))

    def forward(self, inputs: Inputs) -> Tensor:
        """Give the (batch, size) estimates: the labelled values, or if there are none, the first camera's points."""
        percept = self.perceive(inputs)
        if self.estimator is None:
            return percept.views[0].positions[:, : self._points].flatten(1)
        return self.value_normalizer.invert(percept.values)
