"""Spreads a kernel's batch over threads.

numba's own `parallel=True` is not used: its threading layers either spin while idle or abort in
a forked child, and Gymnasium's AsyncVectorEnv and PyTorch's data loaders both fork.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar

import numpy as np

from manipkit.runtime.errors import UsageError

_threaded = ContextVar("threaded", default=True)


def usable_cores() -> int:
    """The cores that this process may run on, or MANIPKIT_THREADS if that is set."""
    if chosen := os.environ.get("MANIPKIT_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise UsageError(f"MANIPKIT_THREADS must be a whole number from 1, not {chosen!r}.")
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """How many threads a batch may use here."""
    return usable_cores() if _threaded.get() else 1


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """For callers that already keep every core busy."""
    token = _threaded.set(False)
    try:
        yield
    finally:
        _threaded.reset(token)


def map_rows(kernel: Callable[..., None], *arrays: np.ndarray, grain: int) -> None:
    """Call `kernel(*arrays)`, cut along the first axis into parts of at least `grain` rows."""
    rows = len(arrays[0])
    if rows < 2 * grain or not _threaded.get():
        kernel(*arrays)
        return
    parts = min(rows // grain, usable_cores())
    first, *others = (
        [array[rows * part // parts : rows * (part + 1) // parts] for array in arrays] for part in range(parts)
    )
    futures = [thread_pool().submit(kernel, *part) for part in others]
    try:
        kernel(*first)
    finally:
        wait(futures)
    for future in futures:
        future.result()


def thread_pool() -> ThreadPoolExecutor:
    """Return this process's threads, one for each usable core. They sleep while they are idle."""
    return _pool(os.getpid())


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool a process, because threads do not survive a fork."""
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="manipkit")
