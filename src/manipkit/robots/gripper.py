"""A two-finger gripper in a compiled scene."""

import math
from typing import Protocol

import mujoco
import numpy as np

from manipkit.robots.robot import Fingers

OPEN = math.inf
"""The width that opens any gripper fully."""
CLOSED = 0.0
"""The width at which a gripper squeezes whatever is between the fingers."""


class Graspable(Protocol):
    """An object whose contacts with the pads are measured."""

    def pad_forces(self, state: np.ndarray, arm_name: str) -> np.ndarray:
        """Give the (worlds, 2) size of the force between the object and each pad of one arm, in newtons."""


class Gripper:
    """The gripper of one arm. The gripper's action says where the fingers should be, from open at -1 to closed at 1.

    Attributes:
        max_width: The width between the pads when the gripper is open, in metres.
        actuator_id: The id of the gripper's actuator in the model.
    """

    def __init__(self, fingers: Fingers, model: mujoco.MjModel, tool_prefix: str, arm_name: str) -> None:
        """Find the gripper's actuator and joint in a compiled scene.

        Args:
            fingers: The names and the sizes of the gripper's parts.
            model: The compiled scene.
            tool_prefix: What the names of this gripper's parts begin with in `model`.
            arm_name: The name of the arm that carries the gripper.
        """
        self.max_width = fingers.max_width_m
        self._arm_name = arm_name

        actuator = model.actuator(tool_prefix + fingers.actuator)
        self.actuator_id = actuator.id
        self._closed_control = actuator.ctrlrange[1]
        self._driver_address = model.joint(tool_prefix + fingers.driver_joint).qposadr[0]

        along, self._open_reach = fingers.link_m
        self._link_length = math.hypot(along, self._open_reach)
        self._open_angle = math.atan2(self._open_reach, along)

    def width(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) width between the pads, in metres."""
        driver_angle = state["qpos"][..., self._driver_address]
        reach = self._link_length * np.sin(self._open_angle - driver_angle)
        return self.max_width - 2 * (self._open_reach - reach)

    def pad_forces(self, state: np.ndarray, target: Graspable) -> np.ndarray:
        """Give the (worlds, 2) size of the force with which each pad presses on an object, in newtons."""
        return target.pad_forces(state, self._arm_name)

    def is_grasping(self, state: np.ndarray, target: Graspable, min_force: float = 0.0) -> np.ndarray:
        """Mark the worlds in which both pads press on an object with more than `min_force` newtons."""
        return self.pad_forces(state, target).min(axis=-1) > min_force

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """Turn (worlds,) actions into controls for the gripper's actuator."""
        return (actions + 1) / 2 * self._closed_control

    def encode(self, widths: np.ndarray) -> np.ndarray:
        """Give the (worlds,) actions that move the pads to about these widths, in metres."""
        return (1 - 2 * widths / self.max_width).clip(-1, 1)
