"""An object that each episode picks from several."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from manipkit.runtime.errors import UsageError
from manipkit.scene.objects import Bounds, Grasps, Object


class Choice(Object):
    """Stands for whichever of several objects an episode picked, and can be used wherever an object can.

    Attributes:
        options: The objects to pick from.
    """

    def __init__(self, name: str, options: Sequence[Object]) -> None:
        self.name = name
        self.options = tuple(options)

    def index(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) place in `options` of the object that each episode picked."""
        return state[self.name]

    def pick(self, setup: np.ndarray, option: Object) -> None:
        """Make an episode pick this object, in place of the one that was drawn for it."""
        if option not in self.options:
            raise UsageError(f"The choice {self.name} can pick only one of its options, and not {option!r}.")
        setup[self.name] = self.options.index(option)

    def chosen(self, setup: np.ndarray) -> Object:
        """Give the object that one episode picked."""
        return self.options[int(setup[self.name])]

    def select(self, state: np.ndarray, read: Callable[[Object], ArrayLike]) -> np.ndarray:
        """Give each world the row of `read(option)` for the option that it picked."""
        if state.ndim == 0:
            return np.asarray(read(self.chosen(state)))
        values = np.array([read(option) for option in self.options])
        return values[self.index(state), np.arange(len(state))]

    def pose(self, state: np.ndarray) -> np.ndarray:
        """Give the chosen object's pose."""
        return self.select(state, lambda option: option.pose(state))

    def twist(self, state: np.ndarray) -> np.ndarray:
        """Give the chosen object's linear and angular velocity."""
        return self.select(state, lambda option: option.twist(state))

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the chosen object's bounds."""
        shape = (*state.shape, 3)
        center = self.select(state, lambda option: np.broadcast_to(option.bounds(state).center, shape))
        half_size = self.select(state, lambda option: np.broadcast_to(option.bounds(state).half_size, shape))
        return Bounds(center, half_size)

    def radius(self, state: np.ndarray) -> np.ndarray:
        """Give the chosen object's radius."""
        return self.select(state, lambda option: np.broadcast_to(option.radius(state), state.shape))

    def half_extent(self, state: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Give half of the chosen object's extent along these directions."""
        return self.select(state, lambda option: option.half_extent(state, directions))

    def grasps(self, state: np.ndarray) -> Grasps:
        """Give the chosen object's grasps."""
        worlds = np.arange(len(state))
        fields = zip(*(option.grasps(state) for option in self.options), strict=True)
        return Grasps(*(np.array(values)[self.index(state), worlds] for values in fields))

    def floor_height(self, state: np.ndarray) -> np.ndarray:
        """Give the height of the chosen object's floor."""
        return self.select(state, lambda option: option.floor_height(state))

    def pad_forces(self, state: np.ndarray, arm_name: str) -> np.ndarray:
        """Give the forces between the chosen object and the pads."""
        return self.select(state, lambda option: option.pad_forces(state, arm_name))

    def description(self, setup: np.ndarray) -> str:
        """Give the words for the chosen object."""
        return self.chosen(setup).description(setup)

    def place(self, setup: np.ndarray, position: ArrayLike, yaw: float | None = None) -> None:
        """Place the chosen object."""
        self.chosen(setup).place(setup, position, yaw)
