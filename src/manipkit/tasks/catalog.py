"""The tasks by name. Nothing heavy is imported until one is made."""

from __future__ import annotations

import functools
import pkgutil
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import TYPE_CHECKING, Any

from gymnasium.envs.registration import parse_env_id, registry

from manipkit.runtime.errors import UsageError, unknown
from manipkit.runtime.extras import require_mujoco

if TYPE_CHECKING:
    from manipkit.world.task import Task

PLUGINS = "manipkit.tasks"  # The group of entry points.
_FOREIGN = "gym:"
_ARM_ADAPTERS = ("manipkit.envs.arm:ArmEnv", "manipkit.envs.arm:ArmVectorEnv")


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    envs: dict[str, str]
    """Gymnasium ids and their task classes. Commands use the first."""
    max_episode_steps: int
    expert: str | None
    """A policy class with `for_task` and `revision`."""
    adapters: tuple[str, str] = _ARM_ADAPTERS
    """The single and the vector env."""
    codec: str = "manipkit.policies.learned.processor:Processor"
    """How networks see it."""

    @property
    def env_id(self) -> str:
        return next(iter(self.envs))

    @property
    def is_foreign(self) -> bool:
        return self.env_id.startswith(_FOREIGN)

    def expert_type(self, mend: str) -> Any:
        if self.expert is None:
            raise UsageError(f"{self.name} has no expert. {mend}")
        return self.load(self.expert)

    def load(self, name: str) -> Any:
        """Import one of its classes, given as `module:name`. Those of an arm task need MuJoCo."""
        if self.adapters == _ARM_ADAPTERS:
            require_mujoco(f"The task {self.name}")
        try:
            return pkgutil.resolve_name(name)
        except ImportError as error:
            # An arm task with envs of its own shows what it needs only now.
            if str(error.name).partition(".")[0] == "mujoco":
                require_mujoco(f"The task {self.name}")
            raise


_OWN = (
    Entry(
        name="pusht",
        summary="Push a T-shaped block onto its goal with a round pusher.",
        envs={
            "manipkit/PushT-v0": "manipkit.pusht.task:PushT",
            "manipkit/PushTGoal-v0": "manipkit.pusht.goal:PushTGoal",
        },
        max_episode_steps=300,
        expert="manipkit.pusht.expert:PushTExpert",
        adapters=("manipkit.envs.single:TaskEnv", "manipkit.envs.vector:TaskVectorEnv"),
        codec="manipkit.policies.learned.pusht_processor:PushTProcessor",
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
    return [*_OWN, *_plugged_in()]


@functools.cache
def _plugged_in() -> list[Entry]:
    """One package's mistake must not stop `import manipkit`."""
    entries = list(_OWN)
    for point in sorted(metadata.entry_points(group=PLUGINS)):
        try:
            entry = Entry(name=point.name, **point.load())
            for other in entries:
                if entry.name == other.name or entry.env_id in other.envs or entry.envs.keys() & other.envs.keys():
                    raise ValueError(f"its name or an id is taken by {other.name}")
            for env_id in entry.envs:
                parse_env_id(env_id)
            entries.append(entry)
        except Exception as error:
            warnings.warn(f"The task {point.name} of {point.value} is left out: {error!r}", stacklevel=1)
    return entries[len(_OWN) :]


def is_foreign(name: str) -> bool:
    """Whether it is meant as a Gymnasium id."""
    return all(name != entry.name for entry in list_tasks()) and bool(
        re.search(r"-v\d+$|[/:]", name) or name in registry
    )


def find_or_adopt(name: str) -> Entry:
    return Entry(name, "", {_FOREIGN + name: ""}, 0, None) if is_foreign(name) else find(name)


def find(name: str) -> Entry:
    for entry in list_tasks():
        if entry.name == name:
            return entry
    raise unknown("task", name, (entry.name for entry in list_tasks()))


def entry_of(env_id: str) -> Entry:
    for entry in list_tasks():
        if env_id in entry.envs:
            return entry
    raise unknown("env", env_id, (env_id for entry in list_tasks() for env_id in entry.envs))


def task_type(env_id: str) -> type[Task]:
    """Import the class of a registered env's task. Raises UsageError if the task needs MuJoCo and there is none."""
    entry = entry_of(env_id)
    return entry.load(entry.envs[env_id])


def make_task(env_id: str, keywords: Mapping[str, Any]) -> Task:
    if env_id.startswith(_FOREIGN):
        from manipkit.foreign.task import ForeignSettings, ForeignTask

        return ForeignTask(env_id.removeprefix(_FOREIGN), ForeignSettings.read(keywords))
    kind = task_type(env_id)
    return kind(kind.settings_type.read(keywords))


def split_keywords(task: str, keywords: Mapping[str, Any] | None) -> tuple[dict[str, Any], Any]:
    """As `own_keywords`, but someone else's env takes them all."""
    settings = dict(keywords or {})
    return (settings, settings.get("max_episode_steps")) if is_foreign(task) else own_keywords(settings)


def own_keywords(keywords: Mapping[str, Any] | None) -> tuple[dict[str, Any], Any]:
    """Those of `gym.make` that are a task's settings, and the time limit if one is given."""
    settings = dict(keywords or {})
    if (mode := settings.pop("render_mode", None)) not in (None, "rgb_array"):
        raise unknown("render_mode", mode, ["rgb_array"])
    return settings, settings.pop("max_episode_steps", None)
