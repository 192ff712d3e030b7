"""Finds, compares and restores random generators: those that an env holds, and the global ones."""

import contextlib
import pickle
import random
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

RandomGenerator = np.random.Generator | np.random.RandomState | random.Random
"""The types of generator whose state can be saved and restored."""

_MAX_SEARCH_DEPTH = 5
_MAX_CONTAINER_LENGTH = 200  # A longer container is taken to hold data, and is not searched.


def find_generators(env: object) -> list[RandomGenerator]:
    """Find the generators that an env holds, by a breadth-first search of its attributes and their containers."""
    generators: list[RandomGenerator] = []
    visited_ids: set[int] = set()
    frontier = [env]
    for _ in range(_MAX_SEARCH_DEPTH):
        children: list[object] = []
        for node in frontier:
            if id(node) in visited_ids or isinstance(node, type | ModuleType):
                continue
            visited_ids.add(id(node))

            if isinstance(node, RandomGenerator):
                # A SystemRandom has no state to save.
                if not isinstance(node, random.SystemRandom):
                    generators.append(node)
            elif isinstance(node, Mapping | list | tuple):
                if len(node) <= _MAX_CONTAINER_LENGTH:
                    children += node.values() if isinstance(node, Mapping) else node
            else:
                children += getattr(node, "__dict__", {}).values()
        frontier = children
    return generators


def generator_states(env: object) -> list[bytes]:
    """Return the state of each generator that an env holds, pickled so that `==` can compare them."""
    return [pickle.dumps(_get_state(generator)) for generator in find_generators(env)]


@contextlib.contextmanager
def preserve_generators(generators: list[RandomGenerator]) -> Iterator[None]:
    """Restore the generators after the block, so that they will give the same numbers again."""
    states = [_get_state(generator) for generator in generators]
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            _set_state(generator, state)


def global_generator_state() -> tuple[Any, ...]:
    """Return the state of the global `random` and `np.random` generators, in a form that `==` can compare."""
    _algorithm, key_array, *position_and_cache = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(key_array).tobytes(), *position_and_cache


@contextlib.contextmanager
def preserve_global_generators(seed: int | None = None) -> Iterator[None]:
    """Restore the global `random` and `np.random` generators after the block.

    Args:
        seed: A seed to give both generators for the length of the block. With None, they start as they are.
    """
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    if seed is not None:
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


def _get_state(generator: RandomGenerator) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state()


def _set_state(generator: RandomGenerator, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)
