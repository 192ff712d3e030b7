"""Runs jobs in worker processes, in order and in bounded memory.

Each worker has a pipe of its own, whose far end no other process holds, so that a worker's death ends any read
from it. The standard pools share one pipe, and wait forever for the rest of a dead worker's message.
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
from manipkit.runtime.threads import single_threaded, usable_cores

T = TypeVar("T")

Runner = Callable[[Iterable[Callable[[], Any]]], Generator[Any, None, None]]
"""Yields each job's result, in order."""

# A fork inherits the loaded kernels, and needs no `__main__` guard in the caller's script. It is
# safe because jobs run only our own code, never a user's policy.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_RESULTS_PER_WORKER = 3
# No job is pulled while a result is ready, so workers that outpace the caller run out of jobs now and then. A long
# queue makes that rare. Jobs that carry episodes are large, and only a few of those are queued.
_JOBS_PER_WORKER = 48
_MOST_QUEUED_BYTES = 1 << 20
_POLL_S = 0.1


def worker_count(requested: int | None) -> int:
    """Check the number of workers that a user asked for. The default is one for each usable core."""
    if requested is None:
        return usable_cores()
    check_count("workers", requested, 1, 1024)
    return requested


def run_jobs(jobs: Iterable[Callable[[], T]], workers: int, warm_up: bool = True) -> Generator[T, None, None]:
    """Yield each job's result, in order. Closing the generator, or any exception, kills the workers at once.

    Args:
        jobs: Functions that can be pickled. Pulling one may be slow, so a result that is ready is yielded first.
        workers: The most processes to start. With 1, every job runs in this process.
        warm_up: Whether to run the first job here, so that kernels compile once and not in every worker.

    Raises:
        ManipkitError: If a worker is killed. What a job raises is raised in the place of its result.
    """
    jobs = iter(jobs)
    if workers == 1:
        yield from map(run_job, jobs)
        return
    if warm_up:
        yield from map(run_job, itertools.islice(jobs, 1))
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
    """Run a job in this process, on the one core that a worker has to itself."""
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
    """Worker processes, each with a thread here that keeps it working while the caller is busy."""

    def __init__(self, workers: int) -> None:
        self._most_workers = workers
        self._processes: list[BaseProcess] = []
        self._threads: list[threading.Thread] = []
        self._requests = collections.deque[_Request]()
        self._queued_bytes = 0
        self._unsent = queue.SimpleQueue[_Request | None]()
        self._room_for_results = threading.Semaphore(_RESULTS_PER_WORKER * workers)
        # Python waits for its child processes as it exits, even if the caller never closed the generator.
        atexit.register(self.close)

    def submit(self, job: Callable[[], Any]) -> None:
        request = _Request(pickle.dumps(job))
        self._requests.append(request)
        self._queued_bytes += len(request.job)
        self._unsent.put(request)
        if len(self._processes) < self._most_workers:
            self._start_worker()

    def is_empty(self) -> bool:
        return not self._requests

    def is_full(self) -> bool:
        jobs_per_worker = len(self._requests) / self._most_workers
        if self._queued_bytes > _MOST_QUEUED_BYTES:
            return jobs_per_worker >= _RESULTS_PER_WORKER
        return jobs_per_worker >= _JOBS_PER_WORKER

    def has_result(self) -> bool:
        """Say whether the oldest job is done. If it is not and a worker has died, raise."""
        if self._requests and self._requests[0].answered.is_set():
            return True
        if not all(process.is_alive() for process in self._processes):
            raise ManipkitError(
                "A worker process was killed, perhaps for lack of memory. Run it again, with fewer workers."
            )
        return False

    def next_result(self) -> Any:
        # The wait is also cut into pieces because Ctrl-C does not interrupt it on Windows.
        while not self.has_result():
            self._requests[0].answered.wait(_POLL_S)
        request = self._requests.popleft()
        self._queued_bytes -= len(request.job)
        self._room_for_results.release()
        result = pickle.loads(request.reply)
        if isinstance(result, _Failure):
            raise result.error from _WorkerError(result.traceback)
        return result

    def close(self) -> None:
        atexit.unregister(self.close)
        for process in self._processes:
            process.kill()
        for _ in self._threads:
            self._room_for_results.release()
            self._unsent.put(None)
        for process in self._processes:
            process.join()
        for thread in self._threads:
            # A process that a job forked can hold the pipe open for longer than its worker lives.
            thread.join(_POLL_S)

    def _start_worker(self) -> None:
        context: Any = multiprocessing.get_context(_START_METHOD)
        own_end, workers_end = context.Pipe()
        process = context.Process(target=_work, args=(workers_end,))
        with workers_end, _garbage_left_alone():
            process.start()
            self._processes.append(process)
        thread = threading.Thread(target=self._keep_working, args=(process, own_end), daemon=True)
        thread.start()
        self._threads.append(thread)

    def _keep_working(self, process: BaseProcess, connection: Connection) -> None:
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
def _garbage_left_alone() -> Iterator[None]:
    """A fork that freed this process's garbage could wait forever for threads, such as an FFmpeg scaler's."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _work(connection: Connection) -> None:
    """Answer the parent's jobs, in a worker, until the parent kills it or dies."""
    _follow_parent()
    with contextlib.suppress(EOFError, OSError):
        while True:
            connection.send_bytes(_reply_to(connection.recv_bytes()))
    # An ordinary exit would wait for any thread that a job has left running.
    os._exit(1)


def _reply_to(job: bytes) -> bytes:
    try:
        return pickle.dumps(run_job(pickle.loads(job)))
    except BaseException as error:
        return _pickled_failure(error)


def _pickled_failure(error: BaseException) -> bytes:
    text = "".join(traceback.format_exception(error))
    try:
        reply = pickle.dumps(_Failure(error, text))
        pickle.loads(reply)
    except Exception:
        # Such errors come from other people's envs: one holds a lock, or has a constructor of several arguments.
        reply = pickle.dumps(_Failure(RuntimeError(f"{type(error).__name__}: {error}"), text))
    return reply


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def exit_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
