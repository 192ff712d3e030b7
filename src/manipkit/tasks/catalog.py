"""The tasks by name. Nothing heavy is imported until one is made."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from manipkit.core.errors import unknown

if TYPE_CHECKING:
    from manipkit.datasets.manifest import Recipe
    from manipkit.world.task import Task


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    envs: dict[str, str]
    """Gymnasium ids and their task classes. Commands use the first."""
    max_episode_steps: int
    expert: str
    """A policy class with `for_task` and `revision`."""

    @property
    def env_id(self) -> str:
        return next(iter(self.envs))


TASKS = (
    Entry(
        name="pusht",
        summary="Push a T-shaped block onto its goal with a round pusher.",
        envs={
            "manipkit/PushT-v0": "manipkit.tasks.pusht:PushT",
            "manipkit/PushTGoal-v0": "manipkit.tasks.pusht_goal:PushTGoal",
        },
        max_episode_steps=300,
        expert="manipkit.policies.pusht.expert:PushTExpert",
    ),
)


def list_tasks() -> list[Entry]:
    """Every task, with its Gymnasium ids."""
    return list(TASKS)


def find(name: str) -> Entry:
    for entry in TASKS:
        if entry.name == name:
            return entry
    raise unknown("task", name, (entry.name for entry in TASKS))


def make_task(env_id: str, keywords: Mapping[str, Any]) -> Task:
    task_type = pkgutil.resolve_name(next(entry.envs[env_id] for entry in TASKS if env_id in entry.envs))
    return task_type(task_type.settings_type.read(keywords))


def task_of(recipe: Recipe) -> Task:
    """The task that a dataset was recorded in."""
    return make_task(find(recipe.task).env_id, recipe.settings)
