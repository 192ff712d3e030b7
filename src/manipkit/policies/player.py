"""A task and a policy, named as users name them, ready to play episodes."""

import itertools
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from manipkit.core.batches import batched
from manipkit.core.callables import load_callable, name_of
from manipkit.core.errors import UsageError, check_count
from manipkit.policies.function import FunctionPolicy
from manipkit.tasks import catalog
from manipkit.world.episode import Episode
from manipkit.world.jobs import Job, as_jobs
from manipkit.world.policy import Policy
from manipkit.world.rollout import Until, rollout
from manipkit.world.task import Task

PolicySpec = str | Callable[[Any], Any]

# LeRobot's float32 timestamps leave its tolerance not far beyond this.
LONGEST_EPISODE = 10_000
_FUNCTION_BATCH = 20


class Player:
    def __init__(self, task: str, policy: PolicySpec, keywords: Mapping[str, Any] | None) -> None:
        entry, settings = catalog.find(task), dict(keywords or {})
        horizon = settings.pop("max_episode_steps", None)
        settings.pop("render_mode", None)  # A `gym.make` keyword that changes no episode.
        self.task = catalog.make_task(entry.env_id, settings)
        self.horizon = self.task.horizon if horizon is None else horizon
        check_count("max_episode_steps", self.horizon, 1, LONGEST_EPISODE)

        self._expert = pkgutil.resolve_name(entry.expert)
        self._function: Policy | None = None
        self.policy_name = policy if isinstance(policy, str) else name_of(policy)
        self.planner = self.policy_name
        if callable(policy):
            self._function = FunctionPolicy(policy, self.policy_name)
        elif policy == "expert":
            self.planner = self._expert.revision
        elif ":" in str(policy):
            self._function = FunctionPolicy(load_callable(policy), policy)
        else:
            raise UsageError(f"Unknown policy {policy!r}. Give expert, or a function as module:callable.")

    def jobs(self, seeds: Iterable[int], until: Until, start: int = 0, stop: int | None = None) -> Iterator[Job]:
        """Jobs that give the episodes of `seeds[start:stop]`, in order."""
        if self._function:
            return as_jobs(list, self._play_here(self._function, seeds, until, start, stop))
        play = partial(_play_expert, self._expert, self.task, self.horizon, until)
        return as_jobs(play, itertools.islice(seeds, start, stop))

    def _play_here(
        self, policy: Policy, seeds: Iterable[int], until: Until, start: int, stop: int | None
    ) -> Iterator[Episode]:
        """A user's function stays in this process, with its threads and its GPU.

        It sees the same batches wherever a run starts and stops, since a network's output can
        depend on them in its last bits.
        """
        skipped = start % _FUNCTION_BATCH
        batches = batched(itertools.islice(seeds, start - skipped, None), _FUNCTION_BATCH)
        episodes = (each for batch in batches for each in rollout(self.task, policy, batch, self.horizon, until))
        return itertools.islice(episodes, skipped, None if stop is None else skipped + stop - start)


def _play_expert(expert: Any, task: Task, horizon: int, until: Until, seeds: list[int]) -> list[Episode]:
    return rollout(task, expert.for_task(task), seeds, horizon, until)
