"""A two-finger gripper in a compiled scene."""

import math
from typing import Protocol

import mujoco
import numpy as np

from manipkit.robots.robot import Fingers

OPEN = math.inf
"""The width that opens any gripper as far as is of use."""
CLOSED = 0.0
"""The width at which a gripper squeezes whatever is between the fingers."""

_TABLE_POINTS = 129


class Graspable(Protocol):
    """An object whose contacts with the pads are measured."""

    def pad_forces(self, state: np.ndarray, arm_name: str) -> np.ndarray:
        """Give the (worlds, 2) size of the force between the object and each pad of one arm, in newtons."""


class Gripper:
    """The gripper of one arm. Its *closure* runs from 0 when it is fully open to 1 when it is closed.

    Attributes:
        max_width: The widest opening that is of use in a grasp, in metres.
        grasp_depth: How far behind the TCP the fingers hold an object best, in metres.
        firm_grasp: The force of each pad from which a skill takes a grasp to be firm, in newtons.
        is_centered: Whether the point between the pads is always the TCP. It is not if one finger is fixed.
        actuator_id: The id of the gripper's actuator in the model.
        joint_id: The id of the joint whose position gives the width.
        start_positions: For an index into `qpos`, where that joint of the gripper starts.
    """

    def __init__(self, fingers: Fingers, model: mujoco.MjModel, tool_prefix: str, arm_name: str) -> None:
        """Find the gripper's actuator and joints in a compiled scene.

        Args:
            fingers: The names and the sizes of the gripper's parts.
            model: The compiled scene.
            tool_prefix: What the names of this gripper's parts begin with in `model`.
            arm_name: The name of the arm that carries the gripper.
        """
        self.max_width = fingers.max_width_m
        self.grasp_depth = fingers.grasp_depth_m
        self.firm_grasp = fingers.firm_grasp_n
        self.is_centered = fingers.fixed_jaw_y_m is None and not fingers.grasp_depth_m
        self.actuator_id = model.actuator(tool_prefix + fingers.actuator).id
        self.joint_id = model.joint(tool_prefix + fingers.driver_joint).id
        self.start_positions = {
            int(model.joint(tool_prefix + joint).qposadr[0]): position for joint, position in fingers.start.items()
        }
        self._fingers = fingers
        self._arm_name = arm_name
        self._driver_address = model.jnt_qposadr[self.joint_id]

        # This table inverts the width curve. A jaw that swings far back stops getting wider, so that part is flat.
        self._table_closures = np.linspace(1, 0, _TABLE_POINTS)
        positions = self.joint_position_at(self._table_closures)
        self._table_widths = np.maximum.accumulate(fingers.width(positions))

    def joint_position(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) position of the joint that drives the fingers."""
        return state["qpos"][..., self._driver_address]

    def width(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) width between the pads, in metres."""
        return self._fingers.width(self.joint_position(state))

    def grasp_point(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) point between the pads at which an object is held best, in the TCP's frame."""
        points = np.zeros((*state.shape, 3))
        points[..., 2] = -self.grasp_depth
        points[..., 1] = self.grasp_offset(self.width(state))
        return points

    def grasp_offset(self, widths: np.ndarray) -> np.ndarray:
        """Give the y of the point between the pads in the TCP's frame, at these widths. All are in metres."""
        if self._fingers.fixed_jaw_y_m is None:
            return np.zeros_like(widths)
        return self._fingers.fixed_jaw_y_m + widths.clip(0, self.max_width) / 2

    def pad_forces(self, state: np.ndarray, target: Graspable) -> np.ndarray:
        """Give the (worlds, 2) size of the force with which each pad presses on an object, in newtons."""
        return target.pad_forces(state, self._arm_name)

    def is_grasping(self, state: np.ndarray, target: Graspable, min_force: float = 0.0) -> np.ndarray:
        """Mark the worlds in which both pads press on an object with more than `min_force` newtons."""
        return self.pad_forces(state, target).min(axis=-1) > min_force

    def closure_at(self, joint_positions: np.ndarray) -> np.ndarray:
        """Give the closures at these positions of the joint that drives the fingers."""
        open_position, closed_position = self._fingers.travel
        return (joint_positions - open_position) / (closed_position - open_position)

    def joint_position_at(self, closures: np.ndarray) -> np.ndarray:
        """Give the positions of the joint that drives the fingers, at these closures."""
        open_position, closed_position = self._fingers.travel
        return open_position + closures * (closed_position - open_position)

    def closure_for(self, widths: np.ndarray) -> np.ndarray:
        """Give the (worlds,) closures that move the pads to about these widths, in metres."""
        closures = np.interp(np.minimum(widths, self.max_width), self._table_widths, self._table_closures)
        return np.where(widths <= CLOSED, 1.0, closures)

    def control_for(self, closures: np.ndarray) -> np.ndarray:
        """Give the (worlds,) controls of the gripper's actuator that command these closures."""
        open_control, closed_control = self._fingers.controls
        return open_control + closures * (closed_control - open_control)
