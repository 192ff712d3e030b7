"""Converts a task's observations to a network's inputs, and the network's outputs to actions.

Stored weights depend on these conversions, so they are part of the checkpoint format.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from manipkit.runtime.errors import UsageError
from manipkit.schema.trees import named_leaves
from manipkit.world.observer import Arrays
from manipkit.world.task import Task

VECTOR = "vector"
"""The name of the network input that holds everything but images."""
WORDS = "words"
"""The name of the network input that holds the instruction."""
ESTIMATES = "estimates"
"""The name under which a perception stage's estimates join the leaves of an observation."""

# Estimates are in units of about an object's size. Those below this size are also magnified, as precise work needs.
_FINE_ESTIMATE = 0.15
_MAX_DEPTH_M = 2.0
_TYPICAL_DEPTH_M = 0.5
_MIN_IMAGE_SIDE_PX = 16


class Processor:
    """The conversions that suit any task. A subclass can give one task better features.

    Vector observations are concatenated, each camera's channels are stacked, and actions are scaled to -1 to 1.

    The methods share two arguments:

    - `leaves` is a batch of observations from `flatten_observation`. Each array has a row for each world.
    - `history` is the (worlds, history_size) array that `next_history` returned a step ago, with NaN where an episode
      starts.

    Attributes:
        action_size: The length of one action.
        shapes: The shape of each leaf of an observation, by name.
        vectors: The names of the leaves that are vectors.
        cameras: For each camera, the names of the leaves that are its images, such as colour and depth.
    """

    history_size = 0
    """How many values `next_history` keeps for each world."""
    history_needs_observation = False
    """Whether `next_history` reads its `leaves`. If not, nothing is observed while a chunk is being executed."""

    def __init__(self, task: Task) -> None:
        """Sort a task's observations into vectors and images.

        Raises:
            UsageError: If the task observes a point cloud or a segmentation, or an image that is too small.
        """
        action = task.dynamics.action
        shapes = {name: signal.shape for name, signal in named_leaves(task.observer.signals)}
        self._describe(shapes, action.shape[0], action.low, action.high)

    def _describe(self, shapes: Mapping[str, tuple[int, ...]], action_size: int, low: Any, high: Any) -> None:
        self._action_low = low
        self._action_high = high
        self.action_size = action_size
        self.shapes = dict(shapes)
        self.vectors: list[str] = []
        self.cameras: dict[str, list[str]] = {}
        for name, shape in shapes.items():
            if name.startswith("pointcloud/") or name.endswith("/Segmentation"):
                raise UsageError(f"A network takes vectors and images, and {name} is neither. Set obs_mode=rgbd.")
            if len(shape) == 1:
                self.vectors.append(name)
            elif len(shape) == 3:
                self._add_image(name, shape)

    def _add_image(self, name: str, shape: tuple[int, ...]) -> None:
        height, width, _channels = shape
        if min(height, width) < _MIN_IMAGE_SIDE_PX:
            raise UsageError(
                f"The image {name} is too small for a network. Give it sides of {_MIN_IMAGE_SIDE_PX} px or more."
            )
        # Images under one parent key come from one camera. An image without a parent is a camera of its own.
        parent, _, _ = name.rpartition("/")
        camera = parent or name
        self.cameras.setdefault(camera, []).append(name)

    def inputs(self, leaves: Arrays, history: np.ndarray) -> dict[str, Any]:
        """Return the float32 `vector` under the key `VECTOR`, and the `images` unless `ESTIMATES` stand for those."""
        images = {} if ESTIMATES in leaves else self.images(leaves)
        return {VECTOR: self.vector(leaves, history).astype(np.float32), **images}

    def perception_inputs(self, leaves: Arrays, history: np.ndarray) -> dict[str, Any]:
        """Return the inputs from which a perception stage makes the `ESTIMATES`."""
        return self.inputs(leaves, history)

    def vector(self, leaves: Arrays, history: np.ndarray) -> np.ndarray:
        """Return the network's (worlds, size) vector input, before normalisation."""
        no_columns = np.empty((len(history), 0))  # For a task that observes only images.
        vectors = [leaves[name] for name in self.vectors]
        if ESTIMATES in leaves:
            vectors += [leaves[ESTIMATES], np.tanh(leaves[ESTIMATES] / _FINE_ESTIMATE)]
        return np.hstack([no_columns, *vectors])

    def images(self, leaves: Arrays) -> dict[str, Any]:
        """Return each camera's (worlds, height, width, channels) image, as floats centred near zero.

        They are tensors and not arrays, since the observed images may be on a GPU already.
        """
        stacked = {}
        for camera, names in self.cameras.items():
            layers = [_normalize_images(torch.as_tensor(leaves[name])) for name in names]
            stacked[camera] = torch.cat(layers, dim=3) if len(layers) > 1 else layers[0]
        return stacked

    def empty_history(self, worlds: int) -> np.ndarray:
        """Return the `history` of episodes that have just started."""
        return np.full((worlds, self.history_size), np.nan)

    def complete_history(self, history: np.ndarray) -> np.ndarray:
        """Put what precedes an episode in place of the NaN in a `history`, if the task has such values."""
        return history

    def next_history(self, leaves: Arrays, actions: np.ndarray) -> np.ndarray:
        """Return the next step's `history`, from this step's observations and (worlds, action size) actions."""
        return np.empty((len(actions), 0))

    def encode(self, leaves: Arrays, history: np.ndarray, chunks: np.ndarray) -> np.ndarray:
        """Convert (worlds, steps, action size) actions from the task's units to the network's normalised units."""
        low = self._action_low
        high = self._action_high
        return (2 * chunks - np.add(high, low)) / np.subtract(high, low)

    def decode(self, leaves: Arrays, history: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Convert (worlds, steps, action size) network outputs to the task's units. This is the inverse of `encode`."""
        low = self._action_low
        high = self._action_high
        return (outputs * np.subtract(high, low) + np.add(high, low)) / 2

    def actions(self, leaves: Arrays, history: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Decode (worlds, steps, action size) network outputs to float32 actions, clipped to the action space."""
        actions = self.decode(leaves, history, outputs)
        return actions.clip(self._action_low, self._action_high).astype(np.float32)


def flatten_observation(observation: Any) -> Arrays:
    """Return the arrays in an observation by name. Nested keys are joined by `/`, and a bare array is `observation`."""
    return dict(named_leaves(observation))


def _normalize_images(images: torch.Tensor) -> torch.Tensor:
    """Map colours from bytes to -1 to 1, or clip and centre depths in metres."""
    if images.dtype == torch.uint8:
        return images.float().mul_(2 / 255).sub_(1)
    return images.float().clip(-_MAX_DEPTH_M, _MAX_DEPTH_M) - _TYPICAL_DEPTH_M
