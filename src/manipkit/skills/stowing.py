"""Puts one object after another into the same container."""

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.scene.objects import Object
from manipkit.skills.composition import Sequence
from manipkit.skills.pick_and_place import Pick, Place

_CORNERS = np.array([(1, 1, 0), (-1, -1, 0), (1, -1, 0), (-1, 1, 0)])
_WALL_ROOM_SHARE = 0.62  # A spot lies this share of the gripper's width inside the container's outline.
_ENOUGH_ROOM_SHARE = 0.45  # Of the gripper's width. More room than this is no reason to prefer a spot.


class Stow(Sequence):
    """Picks an object up, and puts it into that corner of a container which has the most room."""

    def __init__(self, arm: Arm, thing: Object, container: Object) -> None:
        super().__init__(Pick(arm, thing), Place(arm, thing, into=container, at=self._roomiest_spot))
        self._thing = thing
        self._container = container

    def _roomiest_spot(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) position of the first spot that has room enough, or else of that with the most."""
        hand_width = self.arm.gripper.max_width
        container = self._container
        reach = np.maximum(container.bounds(state).half_size - _WALL_ROOM_SHARE * hand_width, 0)
        offsets = poses.rotate(container.orientation(state)[:, None], reach[..., None, :] * _CORNERS)
        spots = container.center(state)[:, None] + offsets

        obstacles = self.arm.surroundings.obstacles(state, self.arm.name)
        obstacles = obstacles.without(self._thing.center(state)).without(container.center(state))
        distances = np.linalg.norm((spots[:, :, None] - obstacles.centers[:, None])[..., :2], axis=3)
        gaps = np.where(obstacles.tops[:, None] > -np.inf, distances - obstacles.radii[:, None], np.inf)
        room = np.minimum(gaps.min(axis=2), _ENOUGH_ROOM_SHARE * hand_width)
        return spots[np.arange(len(state)), room.argmax(axis=1)]
