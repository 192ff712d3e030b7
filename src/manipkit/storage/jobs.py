"""Divides the making of episodes into short jobs, which worker processes can run."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Self, TypeVar

from manipkit.runtime.workers import worker_count
from manipkit.world.episode import Episode
from manipkit.world.task import Task

T = TypeVar("T")

Job = Callable[[], list[Episode]]
"""A function that makes a few episodes. It can be pickled, and so sent to another process."""

PAUSE = None
"""A marker in a stream of jobs. The next job will be slow to arrive, so all earlier jobs should be finished first."""

_MAX_EPISODES_PER_JOB = 4
_MAX_JOB_DURATION_S = 2.0
_MAX_ARM_EPISODES_PER_JOB = 128
_MAX_ARM_JOB_DURATION_S = 10.0
_LEAST_JOBS_FOR_EACH_WORKER = 4


class Pace:
    """Keeps jobs short when episodes are slow, since the work of an unfinished job is lost if the run is stopped.

    Args:
        max_episodes_per_job: The size of a job while episodes are quick.
        max_duration_s: How long a job should take at most.

    Attributes:
        episodes_per_job: How many episodes the next job should make.
    """

    def __init__(
        self, max_episodes_per_job: int = _MAX_EPISODES_PER_JOB, max_duration_s: float = _MAX_JOB_DURATION_S
    ) -> None:
        self._max_duration_s = max_duration_s
        self.episodes_per_job = min(max_episodes_per_job, _MAX_EPISODES_PER_JOB)
        self._max_episodes_per_job = max_episodes_per_job

    @classmethod
    def for_arm(cls, episodes: int, workers: int) -> Self:
        """Let the jobs of a long run grow, since a step of an arm's expert costs little more for many worlds."""
        share = min(episodes // (_LEAST_JOBS_FOR_EACH_WORKER * workers), _MAX_ARM_EPISODES_PER_JOB)
        return cls(share, _MAX_ARM_JOB_DURATION_S) if share > _MAX_EPISODES_PER_JOB else cls()

    def record_duration(self, episodes: int, seconds: float) -> None:
        """Set the size of the next jobs, given that a job took `seconds` to make this many episodes."""
        episodes_in_time = int(self._max_duration_s * episodes / max(seconds, 1e-9))
        self.episodes_per_job = min(max(episodes_in_time, 1), self._max_episodes_per_job)


def split_into_jobs(
    make_episodes: Callable[[list[T]], list[Episode]], items: Iterable[T], pace: Pace | None = None
) -> Iterator[Job]:
    """Split items into small batches, and yield a job for each batch.

    Args:
        make_episodes: A function that makes the episodes of a batch of items. It must be possible to pickle it.
        items: One item for each episode, such as its seed.
        pace: Sets the size of each batch, and may change between jobs. Without it, batches have the largest size.
    """
    remaining = iter(items)
    if pace is None:
        pace = Pace()
    # The first job runs before any worker starts, so it is kept short.
    batch = list(itertools.islice(remaining, 1))
    while batch:
        yield partial(make_episodes, batch)
        batch = list(itertools.islice(remaining, pace.episodes_per_job))


def workers_for(tasks: Iterable[Task], requested: int | None) -> int:
    """Return how many worker processes to use. Tasks that run on a device, such as a GPU, get one.

    Args:
        tasks: The tasks whose episodes the workers will make.
        requested: The number that the user asked for, or None for one worker on each core.

    Raises:
        UsageError: If `requested` is out of range, even for tasks that ignore it.
    """
    count = worker_count(requested)
    return 1 if any(task.dynamics.uses_device for task in tasks) else count
