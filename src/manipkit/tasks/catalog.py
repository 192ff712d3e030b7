"""The tasks by name. Nothing heavy is imported until one is made."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from manipkit.core.errors import UsageError, unknown
from manipkit.tasks.carried import with_carried_files

if TYPE_CHECKING:
    from manipkit.datasets.manifest import Recipe
    from manipkit.world.task import Task

FILES_FOLDER = "meta/manipkit"  # Where a dataset keeps the files that its settings name.


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    envs: dict[str, str]
    """Gymnasium ids and their task classes. Commands use the first."""
    max_episode_steps: int
    expert: str
    """A policy class with `for_task` and `revision`."""
    adapters: tuple[str, str] = ("manipkit.envs.arm:ArmEnv", "manipkit.envs.arm:ArmVectorEnv")
    """The single and the vector env."""
    codec: str = "manipkit.policies.learned.codec:Codec"
    """How networks see it."""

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
        adapters=("manipkit.envs.single:TaskEnv", "manipkit.envs.vector:TaskVectorEnv"),
        codec="manipkit.policies.pusht.codec:PushTCodec",
    ),
    Entry(
        name="push-puck",
        summary="Push a puck to a goal on the table with a UR5e arm.",
        envs={"manipkit/PushPuck-v0": "manipkit.tasks.push_puck:PushPuck"},
        max_episode_steps=200,
        expert="manipkit.policies.arm.push_puck:PushPuckExpert",
    ),
    Entry(
        name="open-cabinet",
        summary="Open a cabinet's door or drawer by its handle.",
        envs={"manipkit/OpenCabinet-v0": "manipkit.tasks.open_cabinet:OpenCabinet"},
        max_episode_steps=300,
        expert="manipkit.policies.arm.open_cabinet:OpenCabinetExpert",
    ),
    Entry(
        name="lift-bottle",
        summary="Grasp a bottle and hold it at a goal, in a randomised cell.",
        envs={
            "manipkit/LiftBottle-v0": "manipkit.tasks.lift.task:LiftBottle",
            "manipkit/LiftBottleState-v0": "manipkit.tasks.lift.task:LiftBottleState",
        },
        max_episode_steps=300,
        expert="manipkit.policies.arm.lift_bottle:LiftBottleExpert",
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


def entry_of(env_id: str) -> Entry:
    for entry in TASKS:
        if env_id in entry.envs:
            return entry
    raise unknown("env", env_id, (env_id for entry in TASKS for env_id in entry.envs))


def task_type(env_id: str) -> type[Task]:
    return pkgutil.resolve_name(entry_of(env_id).envs[env_id])


def make_task(env_id: str, keywords: Mapping[str, Any]) -> Task:
    kind = task_type(env_id)
    return kind(kind.settings_type.read(keywords))


def task_of(recipe: Recipe, root: Path, changes: Mapping[str, Any] | None = None) -> Task:
    """The task that the dataset in `root` was recorded in."""
    env_id = find(recipe.task).env_id
    settings = with_carried_files(task_type(env_id), recipe.settings, root / FILES_FOLDER)
    return make_task(env_id, {**settings, **(changes or {})})


def refuse_other_episodes(recorded: Task, changed: Task, changes: Mapping[str, Any]) -> None:
    for key in changes.keys() - set(changed.looks):
        if getattr(recorded.settings, key) != getattr(changed.settings, key):
            raise UsageError(
                f"Another {key} would change the episodes, which are only replayed. Use collect for that. "
                f"These can be set: {', '.join(changed.looks)}."
            )
