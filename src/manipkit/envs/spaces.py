"""What both adapters declare about a task."""

import numpy as np
from gymnasium import spaces

from manipkit.core.errors import unknown
from manipkit.core.signals import Signal

RENDER_MODES = ["rgb_array"]


def space_of(signal: Signal | dict[str, Signal]) -> spaces.Space:
    if isinstance(signal, dict):
        return spaces.Dict({name: space_of(part) for name, part in signal.items()})
    low, high = (np.full(signal.shape, bound, signal.dtype) for bound in (signal.low, signal.high))
    return spaces.Box(low, high, dtype=low.dtype.type)


def sources_of(signal: Signal | dict[str, Signal], key: str = "") -> dict[str, str]:
    """Nested keys are joined by `/`, and a bare Box has the key `observation`."""
    if not isinstance(signal, dict):
        return {key or "observation": signal.source}
    parts = (sources_of(part, f"{key}/{name}" if key else name) for name, part in signal.items())
    return {name: source for part in parts for name, source in part.items()}


def checked_render_mode(mode: str | None) -> str | None:
    if mode is not None and mode not in RENDER_MODES:
        raise unknown("render_mode", mode, RENDER_MODES)
    return mode
