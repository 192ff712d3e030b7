"""Reads which tasks a user asks `collect` or `eval` for, and gives each of those tasks its keywords."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from manipkit.registry.entries import ALL_TASKS, list_tasks
from manipkit.runtime.errors import UsageError
from manipkit.runtime.extras import require_mujoco
from manipkit.tasks.catalog import find_or_adopt, is_foreign, task_type

TaskSpec = str | Sequence[str]
"""Tasks as users give them: one name, names with commas between them, a list of names, or `"all"`."""


def task_names(tasks: TaskSpec) -> list[str]:
    """List the names that a user gave, in order. `"all"` stands for every arm task.

    Raises:
        UsageError: There is no name, or a name is unknown or is given twice.
    """
    if tasks == ALL_TASKS:
        return [entry.name for entry in list_tasks() if entry.is_tabletop]
    given = tasks.split(",") if isinstance(tasks, str) else tasks
    is_list_of_texts = isinstance(given, Sequence) and all(isinstance(name, str) and name.strip() for name in given)
    if not is_list_of_texts or not given:
        raise UsageError(f"Give a task's name, several names such as pick-place,push-puck, or all, and not {tasks!r}.")

    names = [name.strip() for name in given]
    for name in names:
        if name == ALL_TASKS:
            raise UsageError(f"Give {ALL_TASKS} by itself, and not in a list of tasks.")
        if names.count(name) > 1:
            raise UsageError(f"The task {name} is given twice. Give it once.")
        find_or_adopt(name)
    return names


def require_arm_task(name: str) -> None:
    """Refuse, for `--like`, a task that has no arm or whose simulator is not installed."""
    if not find_or_adopt(name).is_tabletop:
        raise UsageError(f"--like is for the arm tasks of `manipkit list`, and {name} is not one.")
    require_mujoco(f"The task {name}")


def keywords_of_tasks(names: Sequence[str], keywords: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Give each of these installed tasks its share of a user's keywords, as `share_keywords` does."""
    return share_keywords(keywords, {name: _setting_names(name) for name in names})


def share_keywords(keywords: Mapping[str, Any], known_keys: Mapping[str, Collection[str]]) -> dict[str, dict[str, Any]]:
    """Give each keyword to the tasks that have such a setting.

    A keyword that is no task's setting goes to all of them. It is either one of Gymnasium's own, such as
    `max_episode_steps`, or a mistake that the first task will report.

    Args:
        keywords: The user's keywords.
        known_keys: The names of each task's settings, by the task's name.

    Returns:
        The keywords of each task, by the task's name.
    """
    known_to_any = set().union(*known_keys.values())
    shares = {}
    for name, own_keys in known_keys.items():
        shares[name] = {key: value for key, value in keywords.items() if key in own_keys or key not in known_to_any}
    return shares


def _setting_names(task: str) -> Collection[str]:
    if is_foreign(task):  # Someone else's env does not declare its keywords.
        return ()
    return task_type(find_or_adopt(task).env_id).settings_type.model_fields.keys()
