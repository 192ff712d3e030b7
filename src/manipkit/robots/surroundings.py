"""What an arm has to steer clear of."""

from typing import NamedTuple, Protocol

import numpy as np


class Obstacles(NamedTuple):
    """Upright cylinders that stand on the table. All values are in metres, in the world."""

    centers: np.ndarray
    """(worlds, obstacles, 3) the centre of the thing that each cylinder holds."""
    radii: np.ndarray
    """(worlds, obstacles)"""
    tops: np.ndarray
    """(worlds, obstacles) the height of each cylinder's top. That of an obstacle to ignore is minus infinity."""

    def without(self, centers: np.ndarray) -> "Obstacles":
        """Ignore, in each world, the obstacle that has this (worlds, 3) centre."""
        is_same = (self.centers == centers[:, None]).all(axis=2)
        return self._replace(tops=np.where(is_same, -np.inf, self.tops))


class Surroundings(Protocol):
    """The scene around an arm."""

    @property
    def table_height(self) -> float:
        """The height of the table top in the world, in metres."""

    def obstacles(self, state: np.ndarray, arm_name: str) -> Obstacles:
        """Give the objects, and the hands of all arms but the one of this name."""
