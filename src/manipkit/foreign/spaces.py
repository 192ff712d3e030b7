"""From an env's spaces to signals and dataset features."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from manipkit.runtime.errors import UsageError
from manipkit.schema.signals import Signal

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_MIN_IMAGE_SIDE_PX = 16

KeyPath = tuple[Any, ...]
"""The keys and indices that lead to a part of an observation."""


class Feature(NamedTuple):
    """One array of an observation."""

    path: KeyPath
    signal: Signal


def signal_of(space: spaces.Space, subject: str) -> Signal:
    """Describe a space of arrays. Any other kind of space raises an error, in which `subject` names the space."""
    if not isinstance(space, _ARRAY_SPACES):
        raise UsageError(
            f"The env's {subject} is a {type(space).__name__}, and only arrays of numbers can be recorded."
        )
    dtype = np.dtype(space.dtype).name
    return Signal(space.shape or (), dtype, low=-math.inf, high=math.inf, unit="", source="the env")


def is_image(signal: Signal) -> bool:
    """Say whether an array is an RGB image that a video can hold."""
    if signal.dtype != "uint8" or len(signal.shape) != 3:
        return False
    height, width, channels = signal.shape
    return channels == 3 and min(height, width) >= _MIN_IMAGE_SIDE_PX


def features_of(space: spaces.Space) -> dict[str, Feature]:
    """List the arrays of an observation space, under the names that LeRobot gives them during an evaluation."""
    features = {}
    for path, leaf in _leaves(space, ()):
        signal = signal_of(leaf, f"observation {'/'.join(map(str, path))}".strip())
        name = _feature_name(path, is_image(signal))
        if name in features:
            raise UsageError(f"Two parts of the env's observation would both be stored as {name}. Rename one.")
        features[name] = Feature(path, signal)
    return features


def part_at(observation: Any, path: KeyPath) -> Any:
    """Give the part of an observation that a path leads to."""
    for key in path:
        observation = observation[key]
    return observation


def assemble(space: spaces.Space, parts: Mapping[KeyPath, np.ndarray], path: KeyPath = ()) -> Any:
    """Put arrays together, by their paths, into the dicts and tuples of a space."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(subspace, parts, (*path, key)) for key, subspace in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(subspace, parts, (*path, index)) for index, subspace in enumerate(space))
    return parts[path]


def _feature_name(path: KeyPath, is_an_image: bool) -> str:
    words = [re.sub(r"[^\w-]", "_", str(key)) for key in path]
    if not is_an_image:
        return "observation.state" if words in ([], ["agent_pos"]) else ".".join(["observation", *words])
    if words[:1] == ["pixels"]:
        words = words[1:]
    return ".".join(["observation.images", *words]) if words else "observation.image"


def _leaves(space: spaces.Space, path: KeyPath) -> Iterator[tuple[KeyPath, spaces.Space]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield path, space
        return
    subspaces = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    for key, subspace in subspaces:
        yield from _leaves(subspace, (*path, key))
