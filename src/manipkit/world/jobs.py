"""Episodes as parcels of work that can be sent to another process."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from manipkit.core.batches import batched
from manipkit.core.workers import worker_count
from manipkit.world.episode import Episode
from manipkit.world.task import Task

T = TypeVar("T")

Job = Callable[[], list[Episode]]

_EPISODES_PER_JOB = 4


def as_jobs(make: Callable[[list[T]], list[Episode]], items: Iterable[T]) -> Iterator[Job]:
    """Jobs that each make the episodes of a few items."""
    items = iter(items)
    # The first job runs before any worker starts, so it is kept short.
    for batch in itertools.chain(batched(itertools.islice(items, 1), 1), batched(items, _EPISODES_PER_JOB)):
        yield partial(make, batch)


def workers_for(task: Task, requested: int | None) -> int:
    count = worker_count(requested)
    return 1 if task.uses_a_device else count
