"""Episodes as parcels of work that can be sent to another process."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from manipkit.runtime.workers import worker_count
from manipkit.world.episode import Episode
from manipkit.world.task import Task

T = TypeVar("T")

Job = Callable[[], list[Episode]]

PAUSE = None
"""Among jobs, it says that the next one will be long in coming, so all earlier ones should be finished first."""

_MOST_EPISODES_PER_JOB = 4
_LONGEST_JOB_S = 2.0


class Pace:
    """Keeps jobs short when episodes are slow, since the work of an unfinished job is lost if the run is stopped."""

    def __init__(self) -> None:
        self.episodes_per_job = _MOST_EPISODES_PER_JOB

    def note(self, episodes: int, seconds: float) -> None:
        """Take note of how long a job took."""
        affordable = int(_LONGEST_JOB_S * episodes / max(seconds, 1e-9))
        self.episodes_per_job = min(max(affordable, 1), _MOST_EPISODES_PER_JOB)


def as_jobs(make: Callable[[list[T]], list[Episode]], items: Iterable[T], pace: Pace | None = None) -> Iterator[Job]:
    """Yield jobs that each make the episodes of a few items."""
    items = iter(items)
    pace = pace or Pace()
    # The first job runs before any worker starts, so it is kept short.
    batch = list(itertools.islice(items, 1))
    while batch:
        yield partial(make, batch)
        batch = list(itertools.islice(items, pace.episodes_per_job))


def workers_for(task: Task, requested: int | None) -> int:
    count = worker_count(requested)
    return 1 if task.uses_a_device else count
