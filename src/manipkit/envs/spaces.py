"""What both adapters declare about a task."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces

from manipkit.runtime.errors import unknown
from manipkit.schema.trees import named_leaves

RENDER_MODES = ["rgb_array"]


def space_of(signal: Any) -> spaces.Space:
    """Keys keep their order."""
    if isinstance(signal, dict):
        return spaces.Dict([(name, space_of(part)) for name, part in signal.items()])
    low, high = (np.full(signal.shape, bound, signal.dtype) for bound in (signal.low, signal.high))
    return spaces.Box(low, high, dtype=low.dtype.type)


def batched(space: Any, worlds: int) -> spaces.Space:
    """As Gymnasium's `batch_space`, whose bounds for a batch of pictures would take more memory than the pictures."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(name, batched(part, worlds)) for name, part in space.items()])
    batch = copy.copy(space)
    batch._shape = (worlds, *space.shape)
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(batch, name, np.broadcast_to(getattr(space, name), batch.shape))
    return batch


def sources_of(signals: Any) -> dict[str, str]:
    return {key: signal.source for key, signal in named_leaves(signals)}


def checked_render_mode(mode: str | None) -> str | None:
    if mode is not None and mode not in RENDER_MODES:
        raise unknown("render_mode", mode, RENDER_MODES)
    return mode
