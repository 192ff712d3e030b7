"""From an env's spaces to signals and dataset features."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from manipkit.runtime.errors import UsageError
from manipkit.schema.signals import Signal

_ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_SOURCE = "the env"

Path = tuple[Any, ...]
"""The keys and indices that lead to a part of an observation."""


def signal_of(space: spaces.Space, what: str) -> Signal:
    if not isinstance(space, _ARRAYS):
        raise UsageError(f"The env's {what} is a {type(space).__name__}, and only arrays of numbers can be recorded.")
    return Signal(space.shape or (), np.dtype(space.dtype).name, -math.inf, math.inf, "", _SOURCE)


def is_picture(signal: Signal) -> bool:
    return signal.dtype == "uint8" and len(signal.shape) == 3 and signal.shape[2] == 3 and min(signal.shape[:2]) >= 16


def features_of(space: spaces.Space) -> dict[str, tuple[Path, Signal]]:
    """Named as LeRobot names them when it evaluates a policy."""
    features = {}
    for path, part in _parts(space, ()):
        signal = signal_of(part, f"observation {'/'.join(map(str, path))}".strip())
        words = [re.sub(r"[^\w-]", "_", str(key)) for key in path]
        if is_picture(signal):
            words = words[words[:1] == ["pixels"] :]
            name = ".".join(["observation.images", *words]) if words else "observation.image"
        else:
            name = "observation.state" if words in ([], ["agent_pos"]) else ".".join(["observation", *words])
        if name in features:
            raise UsageError(f"Two parts of the env's observation would both be stored as {name}. Rename one.")
        features[name] = path, signal
    return features


def part_at(observation: Any, path: Path) -> Any:
    return part_at(observation[path[0]], path[1:]) if path else observation


def assembled(space: spaces.Space, parts: Mapping[Path, np.ndarray], path: Path = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: assembled(part, parts, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assembled(part, parts, (*path, index)) for index, part in enumerate(space))
    return parts[path]


def _parts(space: spaces.Space, path: Path) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, (*path, key))
    else:
        yield path, space
