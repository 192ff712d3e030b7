"""Makes tasks and their experts by name. A task's code is imported only when that task is made."""

import pkgutil
import re
from collections.abc import Mapping
from typing import Any, cast

import gymnasium as gym

from manipkit.registry.entries import Entry, list_tasks
from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.runtime.extras import require_mujoco
from manipkit.world.observer import checked_render_mode
from manipkit.world.policy import Policy
from manipkit.world.settings import TaskSettings
from manipkit.world.task import Ending, Task

_FOREIGN_PREFIX = "gym:"


def is_foreign(name: str) -> bool:
    """Say whether a name is meant as the Gymnasium id of someone else's env."""
    if any(name == entry.name for entry in list_tasks()):
        return False
    return bool(re.search(r"-v\d+$|[/:]", name)) or name in gym.registry


def is_foreign_task(task: Task) -> bool:
    """Say whether a task is someone else's env, without the slow import of `ForeignTask`."""
    return task.ending is Ending.BY_ITSELF  # No other kind of task ends so.


def find(name: str) -> Entry:
    """Find a task by the name that commands take."""
    for entry in list_tasks():
        if entry.name == name:
            return entry
    raise unknown_name_error("task", name, (entry.name for entry in list_tasks()))


def find_or_adopt(name: str) -> Entry:
    """Find a task by name, or describe someone else's env as one."""
    if is_foreign(name):
        return Entry(name, summary="", envs={_FOREIGN_PREFIX + name: ""}, max_episode_steps=0, is_tabletop=False)
    return find(name)


def entry_of(env_id: str) -> Entry:
    """Find the task that has this Gymnasium id."""
    known_ids: list[str] = []
    for entry in list_tasks():
        if env_id in entry.envs:
            return entry
        known_ids += entry.envs
    raise unknown_name_error("env", env_id, known_ids)


def task_type(env_id: str) -> type[Task]:
    """Import the class of an env's task.

    Raises:
        UsageError: The task needs MuJoCo, and there is none.
    """
    if env_id.startswith(_FOREIGN_PREFIX):
        from manipkit.foreign.task import ForeignTask

        return ForeignTask
    entry = entry_of(env_id)
    task_class = _load(entry, entry.envs[env_id])
    if not isinstance(task_class, type) or not issubclass(task_class, Task):
        raise UsageError(f"The task {entry.name} must be a subclass of TabletopTask, and {task_class!r} is not.")
    settings_type = task_class.settings_type
    if not isinstance(settings_type, type) or not issubclass(settings_type, TaskSettings):
        raise UsageError(f"{task_class.__name__}.settings_type must be a subclass of TabletopSettings.")
    return task_class


def make_task(env_id: str, keywords: Mapping[str, Any]) -> Task:
    """Make an env's task from the `gym.make` keywords."""
    task_class: Any = task_type(env_id)
    settings = task_class.settings_type.from_keywords(keywords)
    if env_id.startswith(_FOREIGN_PREFIX):
        return task_class(env_id.removeprefix(_FOREIGN_PREFIX), settings)
    return task_class(settings)


def default_time_limit(env_id: str, task: Task) -> int:
    """Give Gymnasium's limit on the steps of an env's episodes. An arm's episodes last equally long at any rate."""
    entry = entry_of(env_id)
    if not entry.is_tabletop:
        return entry.max_episode_steps
    return max(round(entry.max_episode_steps * task.horizon / type(task).horizon), 1)


def make_expert(entry: Entry, task: Task, fix: str) -> Policy:
    """Make a task's scripted expert. If there is none, the error ends with `fix`, which says what to do instead."""
    expert = _load(entry, entry.expert)(task) if entry.expert else task.expert()
    if expert is None:
        raise UsageError(f"{entry.name} has no expert. {fix}")
    if not isinstance(expert, Policy):
        raise UsageError(f"The expert of {entry.name} must be a skill, such as a Sequence, and not {expert!r:.80}.")
    if not entry.is_tabletop:
        return expert
    from manipkit.skills.composition import with_idle_arms

    return with_idle_arms(expert, cast("Any", task).scene.arms.values())


def split_keywords(task: str, keywords: Mapping[str, Any] | None) -> tuple[dict[str, Any], Any]:
    """Split `gym.make` keywords as `own_keywords` does, except that someone else's env takes them all."""
    settings = dict(keywords or {})
    if is_foreign(task):
        return settings, settings.get("max_episode_steps")
    return own_keywords(settings)


def own_keywords(keywords: Mapping[str, Any] | None) -> tuple[dict[str, Any], Any]:
    """Split `gym.make` keywords into a task's settings, and the time limit or None."""
    settings = dict(keywords or {})
    checked_render_mode(settings.pop("render_mode", None))
    return settings, settings.pop("max_episode_steps", None)


def _load(entry: Entry, target: str | type) -> Any:
    if not isinstance(target, str):
        return target
    if entry.is_tabletop:
        require_mujoco(f"The task {entry.name}")
    try:
        return pkgutil.resolve_name(target)
    except ImportError as error:
        package, _, _ = (error.name or "").partition(".")
        if package == "mujoco":
            require_mujoco(f"The task {entry.name}")
        if package == "manipkit":
            raise UsageError(
                f"The task {entry.name} was written for another version of manipkit: {error}. CHANGELOG.md says how "
                "to port it."
            ) from error
        raise
