"""A scene's objects and arms as obstacles that skills steer clear of."""

from collections.abc import Mapping, Sequence

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.surroundings import Obstacles
from manipkit.scene.bodies import Body
from manipkit.scene.shapes import Marker

_HAND_LENGTH_M = 0.1  # Another arm's hand is taken to fill a cylinder that is as wide as it is over this length.


class SceneSurroundings:
    """Gives a cylinder around each solid object, and one of endless height around each other arm's hand."""

    def __init__(self, objects: Sequence[Body], arms: Mapping[str, Arm], table_height: float) -> None:
        self.table_height = table_height
        self._solids = [thing for thing in objects if not isinstance(thing, Marker)]
        self._arms = arms

    def obstacles(self, state: np.ndarray, arm_name: str) -> Obstacles:
        """Give the objects, and the hands of all arms but the one of this name."""
        other_arms = [arm for name, arm in self._arms.items() if name != arm_name]
        shape = (len(state), len(self._solids) + len(other_arms))
        centers = np.empty((*shape, 3))
        radii = np.empty(shape)
        tops = np.full(shape, np.inf)
        for index, thing in enumerate(self._solids):
            # The rows of the rotation matrix are the world's axes in the object's frame.
            world_axes = poses.as_matrix(thing.orientation(state)).transpose(1, 0, 2)
            half_x, half_y, half_z = thing.half_extent(state, world_axes)
            centers[:, index] = thing.center(state)
            radii[:, index] = np.maximum(thing.radius(state), np.maximum(half_x, half_y))
            tops[:, index] = centers[:, index, 2] + half_z
        for index, arm in enumerate(other_arms, len(self._solids)):
            centers[:, index] = poses.from_frame(arm.tcp_pose(state), (0.0, 0.0, -_HAND_LENGTH_M / 2))
            radii[:, index] = arm.outline.radius(np.array(_HAND_LENGTH_M))
        return Obstacles(centers, radii, tops)
