"""A policy that learned from a dataset's rows, and takes observations as that dataset's features."""

import numpy as np

from manipkit.policies.learned.card import ActionCoding, Architecture
from manipkit.policies.learned.contract import Contract
from manipkit.policies.learned.network_policy import NetworkPolicy
from manipkit.policies.learned.networks import Actor
from manipkit.policies.learned.processor import VECTOR, Processor
from manipkit.runtime.errors import UsageError
from manipkit.world.observer import Arrays


class DatasetProcessor(Processor):
    """Has the network predict a joint's targets as offsets from its reading, which are small and alike in any pose."""

    def __init__(self, contract: Contract, coding: ActionCoding) -> None:
        (action_size,) = contract.action.shape
        shapes = {name: spec.shape for name, spec in contract.observation.items()}
        self._describe(shapes, action_size, coding.low, coding.high)
        self._state = coding.state
        self._is_offset = np.array([place is not None for place in coding.follows])
        self._places = [place for place in coding.follows if place is not None]
        self._center = np.array(coding.center)
        self._scale = np.array(coding.scale)

        lengths = {len(values) for values in (coding.follows, coding.center, coding.scale, coding.low, coding.high)}
        state_size, *_ = shapes.get(coding.state or "", (0,))
        if lengths != {action_size} or max(self._places, default=-1) >= state_size:
            raise UsageError("The checkpoint's action_coding does not fit its contract. Restore its card from a copy.")

    def encode(self, leaves: Arrays, history: np.ndarray, chunks: np.ndarray) -> np.ndarray:
        """Convert (worlds, steps, action size) actions from the dataset's units to the network's."""
        return (chunks - self._origins(leaves, len(chunks))) / self._scale

    def decode(self, leaves: Arrays, history: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Convert (worlds, steps, action size) outputs to the dataset's units."""
        return self._origins(leaves, len(outputs)) + outputs * self._scale

    def _origins(self, leaves: Arrays, worlds: int) -> np.ndarray:
        origins = np.tile(self._center, (worlds, 1))
        if self._state is not None:
            origins[:, self._is_offset] += leaves[self._state][:, self._places]
        return origins[:, None]


def new_dataset_policy(contract: Contract, coding: ActionCoding, architecture: Architecture) -> NetworkPolicy:
    """Build an untrained policy. Its weights are drawn from torch's global generator."""
    processor = DatasetProcessor(contract, coding)
    input_shapes: dict[str, tuple[int, ...]] = {VECTOR: (sum(processor.shapes[name][0] for name in processor.vectors),)}
    input_shapes |= {camera: processor.shapes[name] for camera, (name, *_) in processor.cameras.items()}
    return NetworkPolicy(Actor(architecture, input_shapes, processor.action_size), processor)
