"""The random generators that an env holds, however indirectly, and the global ones."""

import contextlib
import pickle
import random
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

_DEPTH, _LONGEST_CONTAINER = 5, 200


def generators_of(env: object) -> list[Any]:
    found, seen, layer = list[Any](), set[int](), [env]
    for _ in range(_DEPTH):
        holders, layer = layer, []
        for holder in holders:
            if id(holder) in seen or isinstance(holder, type | ModuleType):
                continue
            seen.add(id(holder))
            if isinstance(holder, np.random.Generator | np.random.RandomState | random.Random):
                found += [] if isinstance(holder, random.SystemRandom) else [holder]
            elif isinstance(holder, Mapping | list | tuple):
                if len(holder) <= _LONGEST_CONTAINER:
                    layer += holder.values() if isinstance(holder, Mapping) else holder
            else:
                layer += getattr(holder, "__dict__", {}).values()
    return found


def states_of(env: object) -> list[bytes]:
    """For comparing."""
    return [pickle.dumps(_state(each)) for each in generators_of(env)]


@contextlib.contextmanager
def held(generators: list[Any]) -> Iterator[None]:
    """What is drawn in the block will be drawn again."""
    states = list(map(_state, generators))
    try:
        yield
    finally:
        for each, state in zip(generators, states, strict=True):
            if isinstance(each, np.random.Generator):
                each.bit_generator.state = state
            else:
                each.setstate(state) if isinstance(each, random.Random) else each.set_state(state)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def global_random_state() -> tuple[Any, ...]:
    _, keys, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(keys).tobytes(), *rest


@contextlib.contextmanager
def global_generators(seed: int | None = None) -> Iterator[None]:
    """Seeds Python's and NumPy's for the block, if asked, and leaves the caller's as they were."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    if seed is not None:
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
