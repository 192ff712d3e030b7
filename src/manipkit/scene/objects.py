"""The interface of everything that a task puts on the table."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manipkit.geometry import poses

MAX_GRASP_DEPTH_M = 0.03
"""A tall object is held no farther than this below its top, so that it stays clear of the gripper's palm."""


class Bounds(NamedTuple):
    """A box around an object, in the object's own frame. Each array is (3,) or (worlds, 3), in metres."""

    center: np.ndarray
    half_size: np.ndarray


class Grasps(NamedTuple):
    """The ways to hold an object from above between two fingers: one across each axis of the object's bounds."""

    position: np.ndarray
    """(worlds, 3) where the TCP goes, in the world."""
    closing_axes: np.ndarray
    """(worlds, 3, 3) with a unit vector in each row, in the world, along which the fingers could close."""
    widths: np.ndarray
    """(worlds, 3) the object's width along each of those, in metres. It is infinite if the axis cannot be used."""


class Object(ABC):
    """Something in the scene, with a pose, bounds, grasps, and words for instructions.

    Methods that take a `state` give a row for each world. Those about poses and sizes also take one set-up, and then
    give a single value. Positions are in metres in the world frame, and quaternions are (w, x, y, z).
    """

    name: str

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"

    @abstractmethod
    def pose(self, state: np.ndarray) -> np.ndarray:
        """Give the object's (worlds, 7) position and quaternion."""

    @abstractmethod
    def twist(self, state: np.ndarray) -> np.ndarray:
        """Give the object's (worlds, 6) linear velocity in the world frame, then angular velocity in its own frame."""

    @abstractmethod
    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box around the object, in the object's frame."""

    @abstractmethod
    def pad_forces(self, state: np.ndarray, arm_name: str) -> np.ndarray:
        """Give the (worlds, 2) size of the force between the object and each pad of one arm, in newtons."""

    @abstractmethod
    def description(self, setup: np.ndarray) -> str:
        """Give the words for the object in one episode's instruction, such as "red cube"."""

    @abstractmethod
    def place(self, setup: np.ndarray, position: ArrayLike, yaw: float | None = None) -> None:
        """Say where the object starts in one episode.

        Args:
            setup: The episode's set-up, which is changed.
            position: x and y in the world, to leave the object resting on the table, or x, y and z.
            yaw: The turn about the vertical, in radians. None leaves the orientation unchanged.
        """

    def synonyms(self, setup: np.ndarray) -> list[str]:
        """Give the ways to name the object in one episode, of which the first is its description."""
        return [self.description(setup)]

    def preposition(self, setup: np.ndarray) -> str:
        """Say whether things lie "in" or "on" the object, if it is a container."""
        return "in"

    def position(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) position of the object's origin."""
        return self.pose(state)[..., :3]

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Give the object's (worlds, 4) quaternion."""
        return self.pose(state)[..., 3:]

    def velocity(self, state: np.ndarray) -> np.ndarray:
        """Give the object's (worlds, 3) linear velocity, in metres per second."""
        return self.twist(state)[..., :3]

    def angular_velocity(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) angular velocity in the object's frame, in radians per second."""
        return self.twist(state)[..., 3:]

    def center(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) position of the centre of the object's bounds."""
        return poses.from_frame(self.pose(state), self.bounds(state).center)

    def half_height(self, state: np.ndarray) -> np.ndarray:
        """Give half of the (worlds,) height that the object takes up in its present orientation."""
        vertical = poses.rotate(poses.inverse(self.orientation(state)), (0.0, 0.0, 1.0))
        return self.half_extent(state, vertical)

    def half_extent(self, state: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Give half of the object's (worlds,) extent along (worlds, 3) unit vectors of the object's frame."""
        return (np.abs(directions) * self.bounds(state).half_size).sum(axis=-1)

    def top(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) height of the object's highest point in the world."""
        return self.center(state)[..., 2] + self.half_height(state)

    def bottom(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) height of the object's lowest point in the world."""
        return self.center(state)[..., 2] - self.half_height(state)

    def radius(self, state: np.ndarray) -> np.ndarray:
        """Give the radius of the upright object's footprint about the origin, in metres."""
        bounds = self.bounds(state)
        return np.linalg.norm((np.abs(bounds.center) + bounds.half_size)[..., :2], axis=-1)

    def floor_height(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) height of a container's inner floor in the world. By default that is its lowest point."""
        return self.bottom(state)

    def grasps(self, state: np.ndarray) -> Grasps:
        """Give the ways to hold the object from above."""
        position = self.center(state)
        position[:, 2] += np.maximum(self.half_height(state) - MAX_GRASP_DEPTH_M, 0)
        closing_axes = poses.as_matrix(self.orientation(state)).transpose(0, 2, 1)
        widths = np.broadcast_to(2 * self.bounds(state).half_size, position.shape)
        return Grasps(position, closing_axes, widths)
