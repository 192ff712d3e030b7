"""Sensors that say whether two things touch."""

from functools import cached_property

import numpy as np

from manipkit.scene.bodies import Body


class Contact:
    """Tells whether an object touches another, the table or the robot. `Scene.contact` makes one."""

    def __init__(self, body: Body, other_body_name: str) -> None:
        """Take the object, and the name in the model of the other side's top-level body."""
        self._body = body
        self._other_body_name = other_body_name
        self.sensor_name = f"{other_body_name}/{body.name}"

    def sensor_attributes(self) -> dict[str, str]:
        """Give the MJCF attributes of the contact's sensor."""
        return {
            "name": self.sensor_name,
            "subtree1": self._other_body_name,
            "subtree2": self._body.name,
            "data": "found",
        }

    def is_touching(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which the two touched in the latest step. Before the first step, none are marked."""
        return state["sensors"][..., self._address] > 0

    @cached_property
    def _address(self) -> int:
        return self._body.scene_model.sensor_slice(self.sensor_name).start
