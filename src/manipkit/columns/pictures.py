"""Draws an episode's pictures in bounded memory."""

from collections.abc import Callable, Iterator

import numpy as np

from manipkit.core.sizes import Size

_BYTES_AT_ONCE = 1 << 20  # So that they are still in the CPU's cache when they are read.


def frames(draw: Callable[[np.ndarray, Size], np.ndarray], states: np.ndarray, size: Size) -> Iterator[np.ndarray]:
    """The picture of each state, drawn a few at a time."""
    step = max(_BYTES_AT_ONCE // (size.width * size.height * 3), 1)
    for start in range(0, len(states), step):
        yield from draw(states[start : start + step], size)
