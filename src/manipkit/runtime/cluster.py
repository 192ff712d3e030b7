"""Runs jobs on a Ray cluster, in order and in bounded memory. The nodes need no shared disk."""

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

from manipkit.runtime.assets import Asset, Fetch, asset_uploader
from manipkit.runtime.errors import ManipkitError, UsageError
from manipkit.runtime.extras import require_extra
from manipkit.runtime.provenance import versions
from manipkit.runtime.workers import Runner, run_job, run_jobs

T = TypeVar("T")

_MAX_RETRIES = 10
_JOBS_PER_CORE = 3
_RESULTS_BETWEEN_CORE_COUNTS = 100
_CONNECT_TIMEOUT_S = 10
# Ray itself makes sure that all nodes run one version of Python.
_VERSIONS_THAT_MAY_DIFFER = ("python", "platform")


@contextlib.contextmanager
def job_runner(workers: int, address: str | None) -> Iterator[Runner]:
    """Provide a function that runs jobs, either on this machine or on a Ray cluster.

    Args:
        workers: The number of processes to use on this machine. A cluster ignores it.
        address: The cluster's address: `auto`, `HOST:PORT` or `ray://HOST:PORT`. None runs the jobs on this machine.

    Raises:
        UsageError: If Ray is not installed, or the cluster cannot be joined.
    """
    if address is None:
        yield partial(run_jobs, workers=workers)
        return

    require_extra("ray", "A cluster", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # With Ray's default, the address `auto` waits 14 minutes for a cluster that has died.
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")
    import ray

    if ray.is_initialized():  # The caller opened this connection, so it is theirs to close.
        yield _run_on_cluster
        return

    _connect(address)
    try:
        yield _run_on_cluster
    finally:
        ray.shutdown()


def _connect(address: str) -> None:
    import ray

    try:
        if address != "auto":
            _check_reachable(address)
        ray.init(address, log_to_driver=False, logging_level="ERROR")
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).rstrip(".")
        raise UsageError(
            f"Cannot join a Ray cluster at {address}: {reason}. On one of the cluster's nodes, give auto or HOST:PORT. "
            "On any other machine, give ray://HOST:PORT."
        ) from None


def _check_reachable(address: str) -> None:
    """Fail at once if nothing listens at the address. Ray would go on trying it for minutes."""
    url = urlsplit(address if "//" in address else f"//{address}")
    if not url.hostname or not url.port:
        raise ValueError("the address needs both a host and a port")
    socket.create_connection((url.hostname, url.port), timeout=_CONNECT_TIMEOUT_S).close()


def _run_on_cluster(jobs: Iterable[Callable[[], T]]) -> Generator[T, None, None]:
    """Yield each job's result in order, keeping a few jobs in flight for every core of the cluster."""
    import ray

    # Retrying is safe: a job depends only on its arguments, so a second run gives the same result.
    remote_function = ray.remote(num_cpus=1, max_retries=_MAX_RETRIES)(_run_on_node)
    unsent = iter(jobs)
    in_flight = collections.deque[Any]()
    # The cache uploads each asset once, however many jobs hold it.
    uploader_token = asset_uploader.set(functools.cache(_upload))
    try:
        for num_results in itertools.count():
            if num_results % _RESULTS_BETWEEN_CORE_COUNTS == 0:  # A cluster may grow.
                max_in_flight = _JOBS_PER_CORE * _count_cores()
            free_slots = max(max_in_flight - len(in_flight), 0)
            for job in itertools.islice(unsent, free_slots):
                in_flight.append(remote_function.remote(job, versions()))
            if not in_flight:
                return
            yield ray.get(in_flight.popleft())
    except ray.exceptions.RayError as error:
        raise _as_manipkit_error(error) from None
    finally:
        asset_uploader.reset(uploader_token)
        for pending in in_flight:
            ray.cancel(pending)


def _count_cores() -> int:
    import ray

    return max(int(ray.cluster_resources().get("CPU", 1)), 1)


def _as_manipkit_error(ray_error: Exception) -> ManipkitError:
    """Return the `ManipkitError` that a job raised, or else one that summarises Ray's error."""
    cause = getattr(ray_error, "cause", None)
    if isinstance(cause, ManipkitError):
        return cause
    last_line = str(ray_error).strip().splitlines()[-1]
    return ManipkitError(
        f"The cluster failed: {last_line} Check that every node has this version of manipkit, and run it again."
    )


def _upload(asset: Asset) -> Fetch:
    """Put an asset in Ray's object store, and return a function with which any node can download it."""
    import ray

    return partial(_download, ray.put(asset.read()))


def _download(reference: Any) -> bytes:
    import ray

    return ray.get(reference)


def _run_on_node(job: Callable[[], T], driver_versions: dict[str, str]) -> T:
    """Run a job on a node, provided that the node has the same libraries as the machine that sent the job."""
    for name, node_version in versions().items():
        if node_version != driver_versions[name] and name not in _VERSIONS_THAT_MAY_DIFFER:
            raise UsageError(
                f"The node {socket.gethostname()} has {name} {node_version}, and this machine {driver_versions[name]}. "
                "Their episodes could differ, so install the same version on both."
            )
    return run_job(job)
