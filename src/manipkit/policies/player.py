"""A task and a policy, named as users name them, ready to play episodes."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Protocol

from manipkit.files.paths import user_path
from manipkit.policies.batch_size import play_first_batch
from manipkit.policies.function import as_policy
from manipkit.policies.learned.checkpoint import open_checkpoint
from manipkit.policies.learned.loading import policy_in
from manipkit.runtime.batches import batched
from manipkit.runtime.callables import load_object, name_of
from manipkit.runtime.errors import UsageError
from manipkit.storage.jobs import PAUSE, Job, Pace, as_jobs
from manipkit.tasks import catalog
from manipkit.world.episode import Episode
from manipkit.world.policy import Policy
from manipkit.world.rollout import rollout
from manipkit.world.task import Task, Until

POLICY_BATCH = 20
_DEVICE_BATCH = 1024
_SLOW_BATCH_S = 8


class PolicyObject(Protocol):
    """A policy with a memory. If it has a `reset` method, that is called whenever episodes start."""

    def act(self, observation: Any, /) -> Any: ...


PolicySpec = str | os.PathLike[str] | Callable[[Any], Any] | PolicyObject


class Player:
    """Makes the task and the policy, and turns seeds into jobs."""

    task: Task

    def __init__(
        self,
        task: str,
        policy: PolicySpec,
        keywords: Mapping[str, Any] | None,
        blank_cameras: bool = False,
        on_cluster: bool = False,
    ) -> None:
        entry = catalog.find_or_adopt(task)
        settings, horizon = catalog.split_keywords(task, keywords)
        is_users_code = _is_users_code(policy)
        for own in catalog.list_tasks():
            if task in own.envs and not is_users_code:
                raise UsageError(f"{task} is an env of the task {own.name}. Give that name.")
        self._expert: Any = None
        self._given: Policy | None = None
        self._travels = False
        self.batch_size = POLICY_BATCH
        """How many episodes a policy other than an expert plays at once."""
        self.is_known_by_content = False
        """Whether `planner` is a hash of the policy itself, and not just its name."""
        if is_users_code:
            self.policy_name = self.planner = policy if isinstance(policy, str) else name_of(policy)
            self._given = as_policy(load_object(policy) if isinstance(policy, str) else policy, self.policy_name)
            if not entry.is_foreign:
                settings = catalog.task_type(entry.env_id).overlaid(self._given.settings, settings)
            self.task = catalog.make_task(entry.env_id, settings)
        elif policy == "expert":
            self._expert = entry.expert_type("Give --policy module:callable, or a task of `manipkit list`.")
            self.task = catalog.make_task(entry.env_id, settings)
            self.policy_name, self.planner = "expert", self._expert.revision
        else:
            assert isinstance(policy, str | os.PathLike)
            checkpoint = open_checkpoint(policy, entry.name)
            self._given = learned = policy_in(checkpoint, task, settings)
            self.task, self._travels = learned.task, on_cluster
            self.policy_name, self.planner = checkpoint.folder.resolve().name, checkpoint.revision
            self.is_known_by_content = True
            if blank_cameras and learned.codec.cameras:
                learned.blind, blank_cameras = True, False
        if blank_cameras:
            raise UsageError(f"Only a checkpoint that sees pictures can have them blanked, and {policy} is not one.")
        self.horizon = self.task.horizon_or(horizon)

    @property
    def plays_in_fixed_batches(self) -> bool:
        """Whether an episode may depend on the others in its batch. An expert's never does."""
        return self._given is not None

    def policy(self) -> Policy:
        return self._given or self._expert.for_task(self.task)

    def jobs(
        self,
        seeds: Iterable[int],
        until: Until,
        start: int = 0,
        stop: int | None = None,
        pace: Pace | None = None,
        may_shrink_batches: bool = False,
    ) -> Iterator[Job | None]:
        """Yield the jobs that give the episodes of `seeds[start:stop]` in order, and `PAUSE` before a long wait.

        With `may_shrink_batches`, which is for a run from the first seed, a slow first batch lowers `batch_size`.
        """
        play = partial(rollout, self.task, self.policy(), horizon=self.horizon, until=until)
        if self._given and may_shrink_batches and not self.is_known_by_content:
            batches = self._in_short_batches(play, iter(seeds), stop)
        elif self._given:
            batches = _in_fixed_batches(play, seeds, self.batch_size, start, stop)
        elif self.task.uses_a_device:
            batches = (partial(play, batch) for batch in batched(itertools.islice(seeds, start, stop), _DEVICE_BATCH))
        else:
            play_expert = partial(_play_expert, self._expert, self.task, self.horizon, until)
            return as_jobs(play_expert, itertools.islice(seeds, start, stop), pace)
        return batches if self._travels else _played_here(batches, pace)

    def _in_short_batches(
        self, play: Callable[..., list[Episode]], seeds: Iterator[int], stop: int | None
    ) -> Iterator[Job]:
        first_seeds = list(itertools.islice(seeds, self.batch_size))

        def play_first() -> list[Episode]:
            episodes = play_first_batch(play, first_seeds, self.horizon)
            self.batch_size = len(episodes)
            return episodes[:stop]

        yield play_first
        yield from _in_fixed_batches(play, itertools.chain(first_seeds, seeds), self.batch_size, self.batch_size, stop)


def _is_users_code(policy: PolicySpec) -> bool:
    if isinstance(policy, str):
        return ":" in policy and not user_path(policy).exists()
    return not isinstance(policy, os.PathLike)


def _played_here(batches: Iterable[Job], pace: Pace | None) -> Iterator[Job | None]:
    """Play each batch in this process, with its threads and its GPU, and hand on only the results."""
    for play in batches:
        started = time.monotonic()
        episodes = play()
        was_slow = time.monotonic() - started > _SLOW_BATCH_S
        yield from as_jobs(list, episodes, pace)
        if was_slow:
            yield PAUSE


def _in_fixed_batches(
    play: Callable[[list[int]], list[Episode]], seeds: Iterable[int], size: int, start: int, stop: int | None
) -> Iterator[Job]:
    """The same wherever a run starts and stops, since a network's output can depend on them in its last bits."""
    first = start - start % size
    for batch in batched(itertools.islice(seeds, first, None), size):
        if stop is not None and first >= stop:
            return
        yield partial(_play_part, play, batch, slice(max(start - first, 0), None if stop is None else stop - first))
        first += size


def _play_part(play: Callable[[list[int]], list[Episode]], seeds: list[int], part: slice) -> list[Episode]:
    return play(seeds)[part]


def _play_expert(expert: Any, task: Task, horizon: int, until: Until, seeds: list[int]) -> list[Episode]:
    return rollout(task, expert.for_task(task), seeds, horizon, until)
