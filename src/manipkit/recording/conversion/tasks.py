"""Decides whether an export is a conversion, and makes its two tasks. Importing this needs no MuJoCo."""

import math
from collections.abc import Mapping
from typing import Any

from manipkit.runtime.errors import UsageError
from manipkit.storage.scenes import PortableDynamics, implied_settings
from manipkit.storage.settings import refuse_other_episodes, stored_settings
from manipkit.storage.stored_task import StoredTask
from manipkit.storage.task_changes import installed_if_unchanged
from manipkit.storage.tasks import installed_task
from manipkit.tasks.catalog import is_foreign
from manipkit.world.task import Task

CONVERTING_KEYS = ("action_mode", "fps", "joint_units", "calibration")
"""The settings whose change makes an export a conversion."""
CONTROL_KEYS = (*CONVERTING_KEYS, "frame_skip")
"""The settings that a conversion may change, beside the visual ones."""


def converting_keys(task: Task) -> tuple[str, ...]:
    """Name the settings that convert a dataset of this task. Only an arm task has any."""
    return CONVERTING_KEYS if isinstance(task.dynamics, PortableDynamics) else ()


def conversion_tasks(
    stored: StoredTask, changes: Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[Task, Task] | None:
    """Make the task as it was recorded and the task to convert to, or return None if the changes convert nothing.

    Args:
        stored: One task of the dataset to convert.
        changes: The user's changes to the settings.
        overrides: The settings that even the original task cannot take from the dataset.

    Raises:
        UsageError: The dataset cannot be converted, or cannot be converted to these settings.
    """
    settings = {**stored.settings, **overrides}
    asked_keys = [key for key in CONVERTING_KEYS if key in changes and changes[key] != settings.get(key)]
    if not asked_keys:
        return None

    original = _original_task(stored, overrides, asked_keys[0])
    if "robot" in changes:  # Another robot may refuse the stored settings, with a message that names only those.
        same_control = installed_task(stored, {**dict.fromkeys(CONTROL_KEYS), "robot": changes["robot"]})
        refuse_other_episodes(original, same_control, {"robot": changes["robot"]})
    converted = installed_task(stored, {"frame_skip": None, **changes})
    if "frame_skip" not in changes:
        frame_skip = _frame_skip(original, converted)
        if frame_skip != implied_settings(converted)["frame_skip"]:
            converted = installed_task(stored, {**changes, "frame_skip": frame_skip})

    # A value may be the stored one in other words, such as the path of the same calibration.
    before = stored_settings(original)
    after = stored_settings(converted)
    if all(before[key] == after[key] for key in CONVERTING_KEYS):
        return None

    refuse_other_episodes(original, converted, changes, CONTROL_KEYS)
    if after["action_mode"] == "torque":
        raise UsageError(
            "A conversion cannot give torque actions, since it follows the stored motion with the arm's position "
            "servos. Set action_mode to joint_position, ee_pose, joint_target or ee_delta, or use `manipkit collect`."
        )
    return original, converted


def _original_task(stored: StoredTask, overrides: Mapping[str, Any], asked_key: str) -> Task:
    """Make the installed task, since the scene that a dataset carries cannot judge a new episode."""
    name = stored.name
    root = stored.root
    not_an_arm = UsageError(
        f"Another {asked_key} would change the episodes. Only those of manipkit's arm tasks can be converted, and "
        f"{root} was recorded in {name}. Use `manipkit collect` to record new ones."
    )
    if is_foreign(name) or (stored.description is not None and stored.description.arm is None):
        raise not_an_arm

    task, change = installed_if_unchanged(stored, overrides)
    if task is None:
        raise UsageError(
            f"Converting {root} needs the task {name} as it was recorded, to judge the new episodes. The installed "
            f"task has changed or is gone: {str(change).rstrip('.')}. Install the version that recorded the dataset."
        )
    if not converting_keys(task):  # A manifest of format 1 does not say whether its task has an arm.
        raise not_an_arm
    return task


def _frame_skip(original: Task, converted: Task) -> int:
    """Give the robot's own number of substeps at the new rate. If the source had chosen another, keep its time step."""
    frame_skip = stored_settings(original)["frame_skip"]
    if frame_skip == implied_settings(original)["frame_skip"]:
        return implied_settings(converted)["frame_skip"]
    return math.ceil(frame_skip * original.fps / converted.fps)
