"""Runs jobs on a Ray cluster, in order and in bounded memory. Nothing passes through a shared disk."""

import collections
import contextlib
import functools
import itertools
import os
import socket
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from manipkit.runtime.assets import post
from manipkit.runtime.errors import ManipkitError, UsageError
from manipkit.runtime.extras import require
from manipkit.runtime.provenance import versions
from manipkit.runtime.workers import Runner, run_job, run_jobs

T = TypeVar("T")

_RETRIES, _JOBS_PER_CORE = 10, 3
_MAY_DIFFER = ("python", "platform")  # Ray itself holds Python to one version.


@contextlib.contextmanager
def runner_for(workers: int, address: str | None) -> Iterator[Runner]:
    """This machine's cores, or else the cluster at `address`."""
    if address is None:
        yield partial(run_jobs, workers=workers)
        return
    require("ray", "A cluster", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")  # Or `auto` waits 14 minutes for a cluster that has died.
    import ray

    if ray.is_initialized():  # The caller's own connection is theirs to close.
        yield _run_on_cluster
        return
    try:
        if address != "auto":
            _knock(address)
        ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (OSError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"Cannot join a Ray cluster at {address}: {str(error).rstrip('.')}. Give HOST:PORT from one of its nodes, "
            "ray://HOST:PORT from elsewhere, or auto."
        ) from None
    try:
        yield _run_on_cluster
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray would go on trying a wrong address for minutes."""
    parts = urlsplit(address if "//" in address else f"//{address}")
    if not parts.hostname or not parts.port:
        raise ValueError("it has no port")
    socket.create_connection((parts.hostname, parts.port), timeout=10).close()


def _run_on_cluster(jobs: Iterable[Callable[[], T]]) -> Generator[T, None, None]:
    import ray

    # A job depends on nothing but its arguments, so one that is run again gives the same result.
    remote, jobs, running = ray.remote(num_cpus=1, max_retries=_RETRIES)(_run), iter(jobs), collections.deque[Any]()
    sending = post.set(functools.cache(lambda parcel: partial(_fetch, ray.put(parcel.read()))))
    try:
        for taken in itertools.count():
            if taken % 100 == 0:  # A cluster may grow.
                window = _JOBS_PER_CORE * max(int(ray.cluster_resources().get("CPU", 1)), 1)
            running.extend(
                remote.remote(job, versions()) for job in itertools.islice(jobs, max(window - len(running), 0))
            )
            if not running:
                return
            yield ray.get(running.popleft())
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), ManipkitError):
            raise cause from None
        reason = str(error).strip().splitlines()[-1]
        raise ManipkitError(
            f"The cluster failed: {reason} Each node needs this manipkit. Mend that, and run it again."
        ) from None
    finally:
        post.reset(sending)
        for pending in running:
            ray.cancel(pending)


def _fetch(reference: Any) -> bytes:
    import ray

    return ray.get(reference)


def _run(job: Callable[[], T], expected: dict[str, str]) -> T:
    for name, own in versions().items():
        if own != expected[name] and name not in _MAY_DIFFER:
            raise UsageError(
                f"The node {socket.gethostname()} has {name} {own}, and this machine {expected[name]}. Their episodes "
                "could differ, so install the same on both."
            )
    return run_job(job)
