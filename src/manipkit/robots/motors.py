"""The motors of one arm in a compiled scene: one for each joint, and then the gripper's."""

import numpy as np

from manipkit.control.plant import Plant
from manipkit.control.servos import SoftServos
from manipkit.control.units import GripperUnits
from manipkit.robots.gripper import Gripper


class Motors:
    """Finds an arm's motors in the model, and reads their encoders.

    Attributes:
        names: The name of each value of `readings`.
        joint_units: How `readings` writes the joints' positions.
        gripper_units: How `readings` writes the gripper's position.
        actuator_ids: The id of each motor's actuator.
        joint_ids: The id of the joint that each motor drives.
        servos: The arm's soft servos, or None if it has stiff ones.
    """

    def __init__(self, plant: Plant, gripper: Gripper | None, gripper_units: GripperUnits, prefix: str) -> None:
        """Take the arm, its gripper if it has one, and what the names of the arm's state fields begin with."""
        self.joint_units = plant.joint_units
        self.gripper_units = gripper_units
        self.names = plant.joint_units.names
        self.actuator_ids = plant.actuator_ids
        self.joint_ids = plant.joint_ids
        if gripper:
            self.names += (gripper_units.name,)
            self.actuator_ids = np.append(plant.actuator_ids, gripper.actuator_id)
            self.joint_ids = np.append(plant.joint_ids, gripper.joint_id)
        self.servos = SoftServos(plant.servo, len(self.names), plant.fps, prefix) if plant.servo else None
        self._gripper = gripper
        self._qpos_indices = plant.model.jnt_qposadr[self.joint_ids]

    def positions(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, motors) true positions, in radians or metres."""
        return state["qpos"][:, self._qpos_indices]

    def positions_for(self, readings: np.ndarray) -> np.ndarray:
        """Turn (frames, motors) values in the robot's own units into positions, in radians or metres."""
        joints = len(self.joint_units.names)
        positions = readings[:, :joints] / self.joint_units.per_radian
        if self._gripper is None:
            return positions
        closures = self.gripper_units.to_closures(readings[:, joints]).clip(0, 1)
        return np.column_stack([positions, self._gripper.joint_position_at(closures)])

    def readings(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, motors) positions as the encoders report them, in the robot's own units."""
        positions = self.positions(state)
        if self.servos:
            positions = self.servos.to_whole_steps(state, positions)
        units = self.joint_units
        joints = len(units.names)
        positions[:, :joints] = (positions[:, :joints] * units.per_radian).clip(units.low, units.high)
        if self._gripper:
            positions[:, joints] = self.gripper_units.from_closures(self._gripper.closure_at(positions[:, joints]))
        return positions
