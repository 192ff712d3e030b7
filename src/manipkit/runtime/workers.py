"""Runs jobs in worker processes, in order and in bounded memory.

A job is a function without arguments that can be pickled.

The standard library's pools are not used. Their workers share one pipe, so if a worker dies while it is sending, the
pool waits forever for the rest of the message. Here each worker has a pipe of its own, whose far end no other process
holds, so a worker's death ends any read from its pipe.
"""

import atexit
import collections
import contextlib
import gc
import itertools
import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from manipkit.runtime.buffers import keep_freed_memory
from manipkit.runtime.errors import ManipkitError, check_count
from manipkit.runtime.interrupts import uninterrupted
from manipkit.runtime.threads import single_threaded, usable_cores

T = TypeVar("T")

Runner = Callable[[Iterable[Callable[[], Any]]], Generator[Any, None, None]]
"""A function that runs jobs, on this machine or on a cluster, and yields their results in order."""

# A fork inherits the loaded kernels, and needs no `__main__` guard in the caller's script. It is
# safe because jobs run only our own code, never a user's policy.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"

# Workers pause once this many results for each of them are under way or waiting for the caller.
_RESULTS_PER_WORKER = 3
# No job is pulled while a result is ready, so workers that outpace the caller run out of jobs now and then. A long
# queue makes that rare. Jobs that carry episodes are large, and only a few of those are queued.
_JOBS_PER_WORKER = 48
_MAX_QUEUED_BYTES = 1 << 20
_MAX_WORKERS = 1024
_POLL_INTERVAL_S = 0.1


def worker_count(requested: int | None) -> int:
    """Return the number of workers that a user asked for, or one for each usable core if `requested` is None.

    Raises:
        UsageError: If the number is out of range.
    """
    if requested is None:
        return usable_cores()
    check_count("workers", requested, 1, _MAX_WORKERS)
    return requested


def run_jobs(jobs: Iterable[Callable[[], T]], workers: int, warm_up: bool = True) -> Generator[T, None, None]:
    """Yield each job's result, in order. Closing the generator, or any exception, kills the workers at once.

    Args:
        jobs: Functions that can be pickled. Pulling the next one may be slow, so finished results are yielded first.
        workers: The most processes to start. With 1, every job runs in this process.
        warm_up: Whether to run the first job here, so that kernels compile once and not in every worker.

    Raises:
        ManipkitError: If a worker is killed.
        Exception: Whatever a job raises, at the point where its result would have been yielded.
    """
    jobs = iter(jobs)
    if workers == 1:
        yield from map(run_job, jobs)
        return

    if warm_up:
        yield from map(run_job, itertools.islice(jobs, 1))

    # Starting a process for a single job would only cost time.
    first_jobs = list(itertools.islice(jobs, 2))
    if len(first_jobs) < 2:
        yield from map(run_job, first_jobs)
        return

    with contextlib.closing(_Pool(workers)) as pool:
        for job in itertools.chain(first_jobs, jobs):
            pool.submit(job)
            while pool.has_result() or pool.is_full():
                yield pool.next_result()
        while not pool.is_empty():
            yield pool.next_result()


def run_job(job: Callable[[], T]) -> T:
    """Run a job in this process. Its kernels use one thread, because the other cores belong to other workers."""
    keep_freed_memory()
    with single_threaded():
        return job()


@dataclass
class _Request:
    """A pickled job and, once `answered` is set, the worker's pickled reply."""

    job: bytes
    reply: bytes = b""
    answered: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class _Failure:
    """The reply for a job that raised. A pickle of the error alone would lose its traceback."""

    error: BaseException
    traceback: str


class _WorkerError(Exception):
    """Shows a worker's traceback as the cause of its error."""


class _Pool:
    """A set of worker processes, which are started as jobs arrive.

    Each worker has a feeder thread in this process. The thread sends it jobs and receives its replies, so the worker
    keeps going while the caller is busy with an earlier result.
    """

    def __init__(self, workers: int) -> None:
        self._max_workers = workers
        self._processes: list[BaseProcess] = []
        self._feeders: list[threading.Thread] = []
        # Every request whose result the caller has not taken yet, oldest first.
        self._requests = collections.deque[_Request]()
        self._queued_bytes = 0
        # The requests that no worker has started on. None tells a feeder to stop.
        self._unsent = queue.SimpleQueue[_Request | None]()
        self._room_for_results = threading.Semaphore(_RESULTS_PER_WORKER * workers)
        # Python waits for its child processes as it exits, even if the caller never closed the generator.
        atexit.register(self.close)

    def submit(self, job: Callable[[], Any]) -> None:
        """Queue a job, and start another worker if there may be more."""
        request = _Request(pickle.dumps(job))
        self._requests.append(request)
        self._queued_bytes += len(request.job)
        self._unsent.put(request)
        if len(self._processes) < self._max_workers:
            self._start_worker()

    def is_empty(self) -> bool:
        """Say whether the caller has taken every result."""
        return not self._requests

    def is_full(self) -> bool:
        """Say whether enough jobs are queued that the caller should take a result before it submits another."""
        jobs_per_worker = len(self._requests) / self._max_workers
        if self._queued_bytes > _MAX_QUEUED_BYTES:
            return jobs_per_worker >= _RESULTS_PER_WORKER
        return jobs_per_worker >= _JOBS_PER_WORKER

    def has_result(self) -> bool:
        """Say whether the oldest job is done. If it is not, and a worker has died, raise `ManipkitError`."""
        if self._requests and self._requests[0].answered.is_set():
            return True
        if not all(process.is_alive() for process in self._processes):
            raise ManipkitError(
                "A worker process was killed, perhaps for lack of memory. Run it again, with fewer workers."
            )
        return False

    def next_result(self) -> Any:
        """Wait for the oldest job, and return its result or raise its error."""
        # Short waits let us notice a dead worker. On Windows they also let Ctrl-C through.
        while not self.has_result():
            self._requests[0].answered.wait(_POLL_INTERVAL_S)
        request = self._requests.popleft()
        self._queued_bytes -= len(request.job)
        self._room_for_results.release()

        result = pickle.loads(request.reply)
        if isinstance(result, _Failure):
            raise result.error from _WorkerError(result.traceback)
        return result

    def close(self) -> None:
        """Kill the workers, and stop their feeders."""
        atexit.unregister(self.close)
        for process in self._processes:
            process.kill()
        for _ in self._feeders:
            # A feeder may be waiting for room or for a request, so wake it from both.
            self._room_for_results.release()
            self._unsent.put(None)
        for process in self._processes:
            process.join()
        for feeder in self._feeders:
            # A process that a job forked can hold the pipe open for longer than its worker lives.
            feeder.join(_POLL_INTERVAL_S)

    def _start_worker(self) -> None:
        context: Any = multiprocessing.get_context(_START_METHOD)
        parent_end, worker_end = context.Pipe()
        process = context.Process(target=_worker_main, args=(worker_end,))
        # Python prints and then ignores a KeyboardInterrupt in one of the hooks that it runs around a fork.
        with uninterrupted(), worker_end, _frozen_garbage_collector():
            process.start()
            self._processes.append(process)

        feeder = threading.Thread(target=self._feed_worker, args=(process, parent_end), daemon=True)
        feeder.start()
        self._feeders.append(feeder)

    def _feed_worker(self, process: BaseProcess, connection: Connection) -> None:
        """Send one worker a job at a time and store its replies, until the pool closes or the worker dies."""
        try:
            while True:
                self._room_for_results.acquire()
                request = self._unsent.get()
                if request is None:
                    return
                connection.send_bytes(request.job)
                request.reply = connection.recv_bytes()
                request.answered.set()
        except (EOFError, OSError, MemoryError):
            # The worker is dead already, or its reply is lost. Either way `has_result` must find it dead.
            process.kill()
        finally:
            connection.close()


@contextlib.contextmanager
def _frozen_garbage_collector() -> Iterator[None]:
    """Keep a process that is forked in this block from collecting the garbage that it inherits.

    Freeing an object such as an FFmpeg scaler waits for its threads. They do not exist in the fork, which would hang.
    """
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _worker_main(connection: Connection) -> None:
    """Answer the parent's jobs, in a worker, until the parent kills it or dies."""
    _follow_parent()
    with contextlib.suppress(EOFError, OSError):
        while True:
            connection.send_bytes(_reply_to(connection.recv_bytes()))
    # An ordinary exit would wait for any thread that a job has left running.
    os._exit(1)


def _reply_to(pickled_job: bytes) -> bytes:
    """Run a job, and return its pickled result or a pickled `_Failure`."""
    try:
        result = run_job(pickle.loads(pickled_job))
        return pickle.dumps(result)
    except BaseException as error:
        return _pickled_failure(error)


def _pickled_failure(error: BaseException) -> bytes:
    traceback_text = "".join(traceback.format_exception(error))
    try:
        reply = pickle.dumps(_Failure(error, traceback_text))
        pickle.loads(reply)  # Some errors can be pickled, but not unpickled.
    except Exception:
        # Such errors come from other people's envs: they hold a lock, or their constructor takes several arguments.
        substitute = RuntimeError(f"{type(error).__name__}: {error}")
        reply = pickle.dumps(_Failure(substitute, traceback_text))
    return reply


def _follow_parent() -> None:
    """Make this worker leave Ctrl-C to its parent, and exit when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def exit_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
