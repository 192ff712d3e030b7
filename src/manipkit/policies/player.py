"""A task and a policy, named as users name them, ready to play episodes."""

import itertools
import os
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from manipkit.core.batches import batched
from manipkit.core.callables import load_callable, name_of
from manipkit.core.errors import UsageError, check_count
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

# LeRobot's float32 timestamps leave its tolerance not far beyond this.
LONGEST_EPISODE = 10_000
_FUNCTION_BATCH = 20


class Player:
    def __init__(
        self, task: str, policy: PolicySpec, keywords: Mapping[str, Any] | None, blank_cameras: bool = False
    ) -> None:
        entry, settings = catalog.find(task), dict(keywords or {})
        horizon = settings.pop("max_episode_steps", None)
        settings.pop("render_mode", None)  # A `gym.make` keyword that changes no episode.
        self._expert = pkgutil.resolve_name(entry.expert)
        self._local: Policy | None = None
        self.task: Task
        if policy == "expert":
            self.task = catalog.make_task(entry.env_id, settings)
            self.policy_name, self.planner = "expert", self._expert.revision
        elif callable(policy) or (isinstance(policy, str) and ":" in policy and not user_path(policy).exists()):
            self.task = catalog.make_task(entry.env_id, settings)
            self.policy_name = self.planner = name_of(policy) if callable(policy) else policy
            self._local = FunctionPolicy(policy if callable(policy) else load_callable(policy), self.policy_name)
        else:
            checkpoint = open_checkpoint(policy, task)
            self._local = learned = policy_in(checkpoint, task, settings)
            self.task, self.policy_name, self.planner = (
                learned.task,
                checkpoint.folder.resolve().name,
                checkpoint.revision,
            )
            if blank_cameras and learned.codec.cameras:
                learned.blind, blank_cameras = True, False
        if blank_cameras:
            raise UsageError(f"Only a checkpoint that sees pictures can have them blanked, and {policy} is not one.")
        self.horizon = self.task.horizon if horizon is None else horizon
        check_count("max_episode_steps", self.horizon, 1, LONGEST_EPISODE)

    def policy(self) -> Policy:
        return self._local or self._expert.for_task(self.task)

    def jobs(self, seeds: Iterable[int], until: Until, start: int = 0, stop: int | None = None) -> Iterator[Job]:
        """Jobs that give the episodes of `seeds[start:stop]`, in order."""
        if self._local:
            return as_jobs(list, self._play_here(self._local, seeds, until, start, stop))
        play = partial(_play_expert, self._expert, self.task, self.horizon, until)
        return as_jobs(play, itertools.islice(seeds, start, stop))

    def _play_here(
        self, policy: Policy, seeds: Iterable[int], until: Until, start: int, stop: int | None
    ) -> Iterator[Episode]:
        """A network or a user's function stays in this process, with its threads and its GPU.

        It sees the same batches wherever a run starts and stops, since a network's output can
        depend on them in its last bits.
        """
        skipped = start % _FUNCTION_BATCH
        batches = batched(itertools.islice(seeds, start - skipped, None), _FUNCTION_BATCH)
        episodes = (each for batch in batches for each in rollout(self.task, policy, batch, self.horizon, until))
        return itertools.islice(episodes, skipped, None if stop is None else skipped + stop - start)


def _play_expert(expert: Any, task: Task, horizon: int, until: Until, seeds: list[int]) -> list[Episode]:
    return rollout(task, expert.for_task(task), seeds, horizon, until)
