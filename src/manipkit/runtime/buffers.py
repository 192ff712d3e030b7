"""Large arrays whose memory is used again once nothing refers to them.

The system hands out fresh pages one fault at a time, and zeroes them. For a batch of pictures that
can take longer than drawing it.
"""

import collections
import functools
import math
import weakref
from typing import Any

import numpy as np

_SMALLEST_BYTES = 1 << 17
_MOST_IDLE = 12

_idle = collections.deque[np.ndarray](maxlen=_MOST_IDLE)


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """As `np.empty`."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALLEST_BYTES:
        return np.empty(shape, dtype)
    # Every view of `owner` refers to it, and not to `memory`, because a memoryview stands between the two.
    owner = np.frombuffer((memory := _take(size)).data, dtype)
    weakref.finalize(owner, _idle.append, memory).atexit = False
    return owner.reshape(shape)


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, or every vector would straddle two."""
    memory = np.zeros(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: len(memory) - 64].view(dtype).reshape(shape)


@functools.cache  # Once is enough, and a fork inherits the effect.
def keep_freed_memory() -> None:
    """Stops glibc from giving an encoder's buffers back to the system after every episode.

    It keeps twice the largest block that it has seen freed, for blocks under 32 MiB. This one is never touched.
    """
    np.empty(31 << 20, np.uint8)


def _take(size: int) -> np.ndarray:
    """Each pop is atomic, so no two threads get the same memory."""
    for _ in range(len(_idle)):
        try:
            memory = _idle.pop()
        except IndexError:
            break
        if len(memory) == size:
            return memory
        _idle.appendleft(memory)
    return np.empty(size, np.uint8)
