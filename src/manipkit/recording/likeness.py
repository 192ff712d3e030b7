"""Tells which tasks can share a dataset, whose episodes must all have one robot, one rate and the same cameras."""

from collections.abc import Mapping
from typing import NamedTuple

from manipkit.runtime.errors import UsageError
from manipkit.schema.sizes import Size
from manipkit.world.task import Task

SEVERAL_TASKS_DEFAULTS = {"object_poses": False, "subtasks": True}
"""The defaults that every task has in a dataset of several, whatever its own are."""


class _Trait(NamedTuple):
    """Something that the tasks of a dataset must have in common."""

    noun: str
    value: str
    fix: str
    """What gives all tasks the same value."""


def require_alike(tasks: Mapping[str, Task], size: Size | None) -> None:
    """Check that tasks, which are given by name, can share a dataset whose images have this size, or else their own.

    Raises:
        UsageError: Two of the tasks differ. The message says how.
    """
    first, *others = tasks
    for other in others:
        difference = _difference(tasks, other, first, size)
        if difference:
            raise UsageError(f"{first} and {other} cannot share a dataset. {difference}")


def unlike_tasks(tasks: Mapping[str, Task], size: Size | None) -> dict[str, str]:
    """Find the tasks that cannot share a dataset with the most of the others, and say for each why not."""
    traits = {name: _traits(task, size) for name, task in tasks.items()}
    all_traits = list(traits.values())
    typical = max(traits, key=lambda name: all_traits.count(traits[name]))
    differences = {name: _difference(tasks, name, typical, size) for name in tasks}
    return {name: difference for name, difference in differences.items() if difference}


def _difference(tasks: Mapping[str, Task], name: str, other_name: str, size: Size | None) -> str | None:
    for trait, other in zip(_traits(tasks[name], size), _traits(tasks[other_name], size), strict=True):
        if trait.value != other.value:
            return f"{name} has {trait.noun} {trait.value}, and {other_name} has {other.value}. {trait.fix}."
    return None


def _traits(task: Task, size: Size | None) -> list[_Trait]:
    action = task.dynamics.action
    streams = sorted(task.observer.camera_streams(size).items())
    cameras = ", ".join(feature for feature, _ in streams) or "none"
    image_sizes = ", ".join(str(stream.size) for _, stream in streams)
    return [
        _Trait("the robot", task.dynamics.robot_name, "Give them one robot, such as with --set robot=so101"),
        _Trait("the rate", f"{task.fps} fps", "Give them one rate with --fps"),
        _Trait("the actions", f"{', '.join(action.names or ())} ({action.unit})", "Give another robot or action_mode"),
        _Trait("the cameras", cameras, "Give them the same with --set cameras=NAME,NAME"),
        _Trait("the image sizes", image_sizes, "Give them one size with --size"),
        _Trait("the setting", f"subtasks={task.observer.records_subtasks}", "Set it for all of them"),
    ]
