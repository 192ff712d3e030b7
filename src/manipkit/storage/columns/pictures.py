"""Draws an episode's pictures in bounded memory."""

from collections.abc import Iterator

import numpy as np

from manipkit.world.task import CameraStream

_BYTES_AT_ONCE = 1 << 20  # So that they are still in the CPU's cache when they are read.


def frames(feed: CameraStream, states: np.ndarray) -> Iterator[np.ndarray]:
    """The picture of each state, drawn a few at a time."""
    step = max(_BYTES_AT_ONCE // (feed.size.width * feed.size.height * 3), 1)
    for start in range(0, len(states), step):
        yield from feed.draw(states[start : start + step])
