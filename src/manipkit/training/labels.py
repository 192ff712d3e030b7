"""What the simulator can tell a perception stage about the scene in an image."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from manipkit.registry.entries import Entry
from manipkit.world.task import Task


class Labeller(ABC):
    """Labels states with *points* in each camera's image, and with *values* that a policy acts on.

    Attributes:
        point_count: How many points there are in each image.
        value_count: How many values there are. With 0, a policy acts on the points in the first camera.
    """

    point_count: int
    value_count: int

    @abstractmethod
    def estimates(self, states: np.ndarray) -> np.ndarray:
        """Give the (rows, size) estimates that a perfect perception stage would make."""

    @abstractmethod
    def points(self, states: np.ndarray) -> list[np.ndarray]:
        """Give each camera's (rows, points, 2) columns and rows, from -1 to 1, or NaN behind the camera.

        After the first `point_count` come those of the `bystanders`.
        """

    def bystanders(self, state: np.ndarray, rng: np.random.Generator) -> list[str]:
        """Describe the things in one state that another instruction could name. Finding them teaches their words."""
        return []

    def naming_words(self, state: np.ndarray) -> set[str]:
        """Give the words by which an instruction can name the labelled things in one state."""
        return set()


def labellers_for(entry: Entry, tasks: Sequence[Task], cameras: list[str]) -> Sequence[Labeller]:
    """Give a labeller for each task, all with the same points and values, or none if a task has no labels.

    Args:
        entry: The first task's entry in the catalogue.
        tasks: One task, or several with the same robot.
        cameras: The keys of the images in their observations.
    """
    # The labellers are named, and not imported, since an arm's needs MuJoCo and Push-T's needs its kernels.
    if entry.name == "pusht":
        return pkgutil.resolve_name("manipkit.training.pusht_labels:tee_labellers")(*tasks)
    if entry.is_tabletop:
        return pkgutil.resolve_name("manipkit.training.object_labels:object_labellers")(tasks, cameras)
    return []
