"""A task's scene in the page."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from manipkit.world.world import World


class Stage(ABC):
    """Of a world of one."""

    world: World

    @abstractmethod
    def begin(self) -> None:
        """A new episode has started."""

    @abstractmethod
    def show(self) -> None: ...

    @abstractmethod
    def add_goal_controls(self, moved: Callable[[], None]) -> None: ...

    @abstractmethod
    def add_hand_controls(self, touched: Callable[[], None]) -> None:
        """Those by which a person drives the robot."""

    @abstractmethod
    def wanted_action(self) -> np.ndarray:
        """What those ask for now."""
