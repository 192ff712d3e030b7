"""What a dataset needs of a task in order to carry the scene, and so to outlive changes to the task.

Only tabletop tasks have such a scene. For any other, these functions give nothing.
"""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from manipkit.datasets.manifest import ArmDescription
from manipkit.runtime.assets import Asset
from manipkit.world.episode import Episode
from manipkit.world.observer import Arrays
from manipkit.world.task import Task


@runtime_checkable
class PortableDynamics(Protocol):
    """Dynamics that can be simulated and drawn again from a dataset alone."""

    def describe_scene(self) -> ArmDescription:
        """Give what a dataset must know beside the scene's file."""

    def scene_files(self) -> dict[str, Asset]:
        """Give the scene's file, by the name that the file has in a dataset."""

    def setting_files(self) -> Mapping[str, Asset]:
        """For each setting that names a file, give a copy to use in that file's place."""

    def implied_settings(self) -> Mapping[str, Any]:
        """Give the values that settings take if a user leaves them to the robot."""

    def describe_variations(self, states: np.ndarray) -> Arrays:
        """Describe how one episode's physics and appearance differ from the scene's."""

    def scene_difference(self, stored: Any) -> str | None:
        """Say how this scene differs from that of a dataset's dynamics, or return None if they agree."""


@runtime_checkable
class CarriedTask(Protocol):
    """A task that was made from what a dataset carries, and that only simulates and draws stored episodes."""

    def with_variations(self, variations: Arrays) -> Task:
        """Give the task of one stored episode."""


def is_carried(task: Task) -> bool:
    """Say whether a task was made from a dataset's scene, and not from the task's own code."""
    return isinstance(task, CarriedTask)


def task_of_episode(task: Task, episode: Episode) -> Task:
    """Give the task in which to prove and draw one episode, with that episode's own physics and appearance."""
    if episode.derived and isinstance(task, CarriedTask):
        return task.with_variations(episode.derived.variations)
    return task


def describe_scene(task: Task) -> ArmDescription | None:
    """Give what a dataset must know of the task's scene beside the scene's file."""
    return task.dynamics.describe_scene() if isinstance(task.dynamics, PortableDynamics) else None


def scene_files(task: Task) -> dict[str, Asset]:
    """Give the files that `describe_scene` names, by name."""
    return task.dynamics.scene_files() if isinstance(task.dynamics, PortableDynamics) else {}


def setting_files(task: Task) -> Mapping[str, Asset]:
    """For each of the task's settings that names a file, give a copy to use in that file's place."""
    return task.dynamics.setting_files() if isinstance(task.dynamics, PortableDynamics) else {}


def implied_settings(task: Task) -> Mapping[str, Any]:
    """Give the values that the task's settings take if a user leaves them to the robot."""
    return task.dynamics.implied_settings() if isinstance(task.dynamics, PortableDynamics) else {}


def describe_variations(task: Task, states: np.ndarray) -> Arrays:
    """Describe how one episode's physics and appearance differ from the scene's, for a dataset to keep."""
    return task.dynamics.describe_variations(states) if isinstance(task.dynamics, PortableDynamics) else {}
