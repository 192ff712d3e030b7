"""Policies with no goal, which give a world model its data: `random` wanders smoothly, and `play` chains skills.

Independent random actions would only shake an arm about the middle of its range. `random` follows a smooth curve
through random waypoints instead. The episode's seed decides all that is drawn, so no episode depends on its batch.
"""

from typing import Any, cast

import numpy as np

from manipkit.policies.exploration.wandering import WanderingActions
from manipkit.registry.entries import Entry
from manipkit.runtime.errors import UsageError
from manipkit.world.policy import Policy
from manipkit.world.task import Task


def random_policy(entry: Entry, task: Task) -> Policy:
    """Make the random policy of a task.

    Raises:
        UsageError: The task has no arm, and its actions have no known bounds.
    """
    if entry.is_tabletop:
        from manipkit.policies.exploration.arms import WanderingArms  # This needs MuJoCo.

        return WanderingArms(cast("Any", task))
    action = task.dynamics.action
    if len(action.shape) != 1 or not np.isfinite(np.subtract(action.high, action.low)).all():
        raise UsageError("The random policy is for the tasks of `manipkit list`. Give --policy module:callable.")
    return WanderingActions(action, task.fps)


def play_policy(entry: Entry, task: Task) -> Policy:
    """Make the policy under which a task's first arm plays, while any other waits.

    Raises:
        UsageError: The task has no arm.
    """
    if not entry.is_tabletop:
        raise UsageError(f"The play policy is for the arm tasks, and {entry.name} is not one. Give --policy random.")
    from manipkit.policies.exploration.play import Play  # This needs MuJoCo.
    from manipkit.skills.composition import with_idle_arms

    tabletop_task = cast("Any", task)
    return with_idle_arms(Play(tabletop_task.arm, tabletop_task.scene), tabletop_task.scene.arms.values())
