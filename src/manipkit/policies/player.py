"""A task and a policy, named as users name them, ready to play episodes."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from manipkit.core.batches import batched
from manipkit.core.callables import load_callable, name_of
from manipkit.core.errors import UsageError
from manipkit.core.paths import user_path
from manipkit.policies.function import FunctionPolicy
from manipkit.policies.learned.checkpoint import open_checkpoint
from manipkit.policies.learned.loading import policy_in
from manipkit.tasks import catalog
from manipkit.world.episode import Episode
from manipkit.world.jobs import Job, as_jobs
from manipkit.world.policy import Policy
from manipkit.world.rollout import rollout
from manipkit.world.task import Task, Until

PolicySpec = str | os.PathLike[str] | Callable[[Any], Any]

_POLICY_BATCH, _DEVICE_BATCH = 20, 1024


class Player:
    def __init__(
        self,
        task: str,
        policy: PolicySpec,
        keywords: Mapping[str, Any] | None,
        blank_cameras: bool = False,
        on_cluster: bool = False,
    ) -> None:
        entry = catalog.find_or_adopt(task)
        settings, horizon = catalog.split_keywords(entry, keywords)
        is_function = callable(policy) or (isinstance(policy, str) and ":" in policy and not user_path(policy).exists())
        for own in catalog.list_tasks():
            if task in own.envs and not is_function:
                raise UsageError(f"{task} is an env of the task {own.name}. Give that name.")
        self._expert: Any = None
        self._given: Policy | None = None
        self._travels = False
        self.task: Task
        if policy == "expert":
            self._expert = entry.expert_type("Give --policy module:callable, or a task of `manipkit list`.")
            self.task = catalog.make_task(entry.env_id, settings)
            self.policy_name, self.planner = "expert", self._expert.revision
        elif callable(policy) or is_function:
            self.task = catalog.make_task(entry.env_id, settings)
            self.policy_name = self.planner = name_of(policy) if callable(policy) else str(policy)
            self._given = FunctionPolicy(policy if callable(policy) else load_callable(str(policy)), self.policy_name)
        else:
            checkpoint = open_checkpoint(policy, entry.name)
            self._given = learned = policy_in(checkpoint, task, settings)
            self.task, self._travels = learned.task, on_cluster
            self.policy_name, self.planner = checkpoint.folder.resolve().name, checkpoint.revision
            if blank_cameras and learned.codec.cameras:
                learned.blind, blank_cameras = True, False
        if blank_cameras:
            raise UsageError(f"Only a checkpoint that sees pictures can have them blanked, and {policy} is not one.")
        self.horizon = self.task.horizon_or(horizon)

    def policy(self) -> Policy:
        return self._given or self._expert.for_task(self.task)

    def jobs(self, seeds: Iterable[int], until: Until, start: int = 0, stop: int | None = None) -> Iterator[Job]:
        """Jobs that give the episodes of `seeds[start:stop]`, in order."""
        play = partial(_play, self.task, self.policy(), self.horizon, until)
        if self._given:
            jobs = _in_fixed_batches(play, seeds, start, stop)
        elif self.task.uses_a_device:
            jobs = (partial(play, batch) for batch in batched(itertools.islice(seeds, start, stop), _DEVICE_BATCH))
        else:
            play_expert = partial(_play_expert, self._expert, self.task, self.horizon, until)
            return as_jobs(play_expert, itertools.islice(seeds, start, stop))
        # Otherwise they are played in this process, with its threads and its GPU, and only the results are handed on.
        return jobs if self._travels else as_jobs(list, (episode for job in jobs for episode in job()))


def _in_fixed_batches(
    play: Callable[[list[int]], list[Episode]], seeds: Iterable[int], start: int, stop: int | None
) -> Iterator[Job]:
    """The same wherever a run starts and stops, since a network's output can depend on them in its last bits."""
    first = start - start % _POLICY_BATCH
    for batch in batched(itertools.islice(seeds, first, None), _POLICY_BATCH):
        if stop is not None and first >= stop:
            return
        yield partial(_play_part, play, batch, slice(max(start - first, 0), None if stop is None else stop - first))
        first += _POLICY_BATCH


def _play(task: Task, policy: Policy, horizon: int, until: Until, seeds: list[int]) -> list[Episode]:
    with policy.repeatable():
        return rollout(task, policy, seeds, horizon, until)


def _play_part(play: Callable[[list[int]], list[Episode]], seeds: list[int], part: slice) -> list[Episode]:
    return play(seeds)[part]


def _play_expert(expert: Any, task: Task, horizon: int, until: Until, seeds: list[int]) -> list[Episode]:
    return rollout(task, expert.for_task(task), seeds, horizon, until)
