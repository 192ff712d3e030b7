"""Between a task's signals and a network's numbers. Stored weights depend on it, so it is part of their format."""

from typing import Any

import numpy as np
import torch

from manipkit.runtime.errors import UsageError
from manipkit.schema.trees import named_leaves
from manipkit.world.task import Arrays, Task

VECTOR = "vector"
_FARTHEST_M, _LEAST_SIDE_PX = 2.0, 16


class Processor:
    """For any task: vectors are joined, each camera's channels are stacked, and actions span -1 to 1.

    Observations are given as `leaves`. The `past` is what `remember` gave a step ago, or NaN as an episode starts.
    """

    past_size = 0

    def __init__(self, task: Task) -> None:
        self.low, self.high = task.action.low, task.action.high
        self.action_size = task.action.shape[0]
        self.vectors: list[str] = []
        self.cameras: dict[str, list[str]] = {}
        for name, signal in named_leaves(task.observation):
            if name.startswith("pointcloud/") or name.endswith("/Segmentation"):
                raise UsageError(f"A network takes vectors and pictures, and {name} is neither. Set obs_mode=rgbd.")
            if len(signal.shape) == 1:
                self.vectors.append(name)
            elif len(signal.shape) == 3:
                if min(signal.shape[:2]) < _LEAST_SIDE_PX:
                    raise UsageError(
                        f"{name} is too small for a network. Give it sides of {_LEAST_SIDE_PX} px or more."
                    )
                self.cameras.setdefault(name.rpartition("/")[0] or name, []).append(name)

    @classmethod
    def for_task(cls, task: Any) -> "Processor":
        return cls(task)

    def inputs(self, leaves: Arrays, past: np.ndarray) -> dict[str, Any]:
        return {VECTOR: self.vector(leaves, past).astype(np.float32), **self.pictures(leaves)}

    def vector(self, leaves: Arrays, past: np.ndarray) -> np.ndarray:
        return np.hstack([np.empty((len(past), 0)), *(leaves[name] for name in self.vectors)])

    def pictures(self, leaves: Arrays) -> dict[str, Any]:
        """As tensors, since they may be on a device already."""
        return {
            camera: torch.cat([_centred(torch.as_tensor(leaves[name])) for name in names], 3)
            for camera, names in self.cameras.items()
        }

    def no_past(self, worlds: int) -> np.ndarray:
        return np.full((worlds, self.past_size), np.nan)

    def remember(self, leaves: Arrays, actions: np.ndarray) -> np.ndarray:
        return np.empty((len(actions), 0))

    def encode(self, leaves: Arrays, chunks: np.ndarray) -> np.ndarray:
        """Actions of shape (worlds, steps, size) as the network should give them."""
        return (2 * chunks - np.add(self.high, self.low)) / np.subtract(self.high, self.low)

    def decode(self, leaves: Arrays, outputs: np.ndarray) -> np.ndarray:
        return (outputs * np.subtract(self.high, self.low) + np.add(self.high, self.low)) / 2

    def actions(self, leaves: Arrays, outputs: np.ndarray) -> np.ndarray:
        return self.decode(leaves, outputs).clip(self.low, self.high).astype(np.float32)


def leaves_of(observation: Any) -> Arrays:
    return dict(named_leaves(observation))


def _centred(pictures: torch.Tensor) -> torch.Tensor:
    if pictures.dtype == torch.uint8:
        return pictures * (2 / 255) - 1
    return pictures.float().clip(-_FARTHEST_M, _FARTHEST_M) - 0.5
