"""What both the single and the vector env declare about a task."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces

from manipkit.schema.trees import named_leaves


def space_of(signals: Any) -> spaces.Space:
    """Make the space of a signal, or of a dict of signals, whose keys keep their order."""
    if isinstance(signals, dict):
        return spaces.Dict([(name, space_of(part)) for name, part in signals.items()])
    low = np.full(signals.shape, signals.low, signals.dtype)
    high = np.full(signals.shape, signals.high, signals.dtype)
    return spaces.Box(low, high, dtype=low.dtype.type)


def batch_space(space: Any, worlds: int) -> spaces.Space:
    """Batch a space as Gymnasium does, but with shared bounds, which would take more memory than a batch of images."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(name, batch_space(part, worlds)) for name, part in space.items()])
    batch = copy.copy(space)
    batch._shape = (worlds, *space.shape)
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(batch, name, np.broadcast_to(getattr(space, name), batch.shape))
    return batch


def sources_of(signals: Any) -> dict[str, str]:
    """Say for each key of an observation where a real robot would get the values."""
    return {key: signal.source for key, signal in named_leaves(signals)}
