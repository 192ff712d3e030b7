"""An object that each episode picks from several."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from manipkit.runtime.errors import UsageError
from manipkit.scene.objects import Bounds, Grasps, Object


class Choice(Object):
    """Stands for whichever of several objects an episode picked, and can be used wherever an object can.

    Shapes, units and frames are those of `Object`. A method that takes a `state` gives a row for each world, and each
    row is that of the option which the world's episode picked.

    Attributes:
        options: The objects to pick from.
    """

    def __init__(self, name: str, options: Sequence[Object]) -> None:
        self.name = name
        self.options = tuple(options)

    def index(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) index in `options` of the object that each episode picked."""
        return state[self.name]

    def pick(self, setup: np.ndarray, option: Object) -> None:
        """Make an episode pick this object, in place of the one that was drawn."""
        if option not in self.options:
            raise UsageError(f"The choice {self.name} can pick only one of its options, and not {option!r}.")
        setup[self.name] = self.options.index(option)

    def chosen(self, setup: np.ndarray) -> Object:
        """Give the object that one episode picked."""
        return self.options[int(setup[self.name])]

    def select(self, state: np.ndarray, read: Callable[[Object], ArrayLike]) -> np.ndarray:
        """Read every option, and give each world the row of the option that the world's episode picked.

        Args:
            state: A batch of states, or one set-up.
            read: A function from an option to (worlds, ...) values, or to a single value for a set-up.
        """
        if state.ndim == 0:
            return np.asarray(read(self.chosen(state)))
        values = np.array([read(option) for option in self.options])
        return values[self.index(state), np.arange(len(state))]

    def pose(self, state: np.ndarray) -> np.ndarray:
        """Give the chosen object's (worlds, 7) position in metres and quaternion, in the world."""
        return self.select(state, lambda option: option.pose(state))

    def twist(self, state: np.ndarray) -> np.ndarray:
        """Give the chosen object's (worlds, 6) linear velocity in the world, then angular velocity in its own frame."""
        return self.select(state, lambda option: option.twist(state))

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box around the chosen object, as (worlds, 3) arrays in that object's frame, in metres."""
        shape = (*state.shape, 3)
        center = self.select(state, lambda option: np.broadcast_to(option.bounds(state).center, shape))
        half_size = self.select(state, lambda option: np.broadcast_to(option.bounds(state).half_size, shape))
        return Bounds(center, half_size)

    def radius(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) radius of the chosen object's upright footprint, in metres."""
        return self.select(state, lambda option: np.broadcast_to(option.radius(state), state.shape))

    def half_extent(self, state: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Give half of the chosen object's (worlds,) extent along (worlds, 3) unit vectors of that object's frame."""
        return self.select(state, lambda option: option.half_extent(state, directions))

    def grasps(self, state: np.ndarray) -> Grasps:
        """Give the ways to hold the chosen object from above, with a row for each world."""
        grasps = [option.grasps(state) for option in self.options]
        picked = (self.index(state), np.arange(len(state)))
        return Grasps(
            position=np.array([grasp.position for grasp in grasps])[picked],
            closing_axes=np.array([grasp.closing_axes for grasp in grasps])[picked],
            widths=np.array([grasp.widths for grasp in grasps])[picked],
        )

    def floor_height(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) height of the chosen container's inner floor in the world, in metres."""
        return self.select(state, lambda option: option.floor_height(state))

    def pad_forces(self, state: np.ndarray, arm_name: str) -> np.ndarray:
        """Give the (worlds, 2) size of the force between the chosen object and each pad of one arm, in newtons."""
        return self.select(state, lambda option: option.pad_forces(state, arm_name))

    def description(self, setup: np.ndarray) -> str:
        """Give the words for the chosen object in one episode's instruction."""
        return self.chosen(setup).description(setup)

    def synonyms(self, setup: np.ndarray) -> list[str]:
        """Give the ways to name the chosen object in one episode."""
        return self.chosen(setup).synonyms(setup)

    def preposition(self, setup: np.ndarray) -> str:
        """Say whether things lie "in" or "on" the chosen object."""
        return self.chosen(setup).preposition(setup)

    def place(self, setup: np.ndarray, position: ArrayLike, yaw: float | None = None) -> None:
        """Start the chosen object at x, y or x, y, z in the world, in metres, and perhaps at a yaw in radians."""
        self.chosen(setup).place(setup, position, yaw)
