"""Runs jobs in worker processes, in order and in bounded memory."""

import collections
import contextlib
import gc
import itertools
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from manipkit.core.buffers import keep_freed_memory
from manipkit.core.errors import ManipkitError, check_count
from manipkit.core.threads import single_threaded, usable_cores

T = TypeVar("T")

Runner = Callable[[Iterable[Callable[[], Any]]], Generator[Any, None, None]]
"""Yields each job's result, in order."""

# A fork inherits the loaded kernels, and needs no `__main__` guard in the caller's script. It is
# safe because jobs run only our own code, never a user's policy.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def worker_count(requested: int | None) -> int:
    if requested is None:
        return usable_cores()
    check_count("workers", requested, 1, 1024)
    return requested


def run_jobs(jobs: Iterable[Callable[[], T]], workers: int, warm_up: bool = True) -> Generator[T, None, None]:
    """Yield each job's result. Close the generator to stop early.

    To `warm_up` is to run the first job here, so that kernels compile once and not in every worker.
    """
    jobs = iter(jobs)
    for job in itertools.islice(jobs, None if workers == 1 else warm_up):
        yield run_job(job)
    queued = list(itertools.islice(jobs, 3 * workers))
    if len(queued) < 2:
        yield from map(run_job, queued)
        return
    context = multiprocessing.get_context(_START_METHOD)
    pool = ProcessPoolExecutor(min(workers, len(queued)), context, initializer=_follow_parent)
    try:
        with _garbage_left_alone():  # The first job forks every worker.
            running = collections.deque[Future[T]](pool.submit(run_job, job) for job in queued)
        while running:
            result = running.popleft().result()
            running.extend(pool.submit(run_job, job) for job in itertools.islice(jobs, 1))
            yield result
    except BrokenProcessPool:
        raise ManipkitError(
            "A worker process was killed, perhaps for lack of memory. Run it again, with fewer workers."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _garbage_left_alone() -> Iterator[None]:
    """A fork that freed this process's garbage could wait forever for threads, such as an FFmpeg scaler's."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def run_job(job: Callable[[], T]) -> T:
    """In a process that has one core to itself."""
    keep_freed_memory()
    with single_threaded():
        return job()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def exit_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
