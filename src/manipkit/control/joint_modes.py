"""The action modes in which a policy gives each joint's target, or a step of it."""

import numpy as np

from manipkit.control.base import PositionMode, near_positions, scale_into_unit_range
from manipkit.control.plant import ArmState, PendingActions, Plant


class JointPosition(PositionMode):
    """An action is each joint's target, in the robot's own units. Users know this mode as `joint_position`."""

    is_absolute = True
    target_field = "joint_target"

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        self._units = plant.joint_units
        self.names = self._units.names
        self.unit = f"each joint's target, in {self._units.unit}"

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the joints' limits."""
        return self._units.low, self._units.high

    def step_sizes(self) -> np.ndarray:
        """Give a joint's usual step, in the robot's own units."""
        return self._plant.joint_step_rad * self._units.per_radian

    def idle(self, arm: ArmState) -> np.ndarray:
        """Repeat the present targets."""
        return (arm.joint_target + arm.joint_offsets) * self._units.per_radian

    def decode(self, arm: ArmState, actions: np.ndarray) -> np.ndarray:
        """Convert the targets to radians."""
        self._approach(arm, actions / self._units.per_radian - arm.joint_offsets)
        return arm.joint_target

    def commanded_joints(self, arm: ArmState, pending: PendingActions) -> np.ndarray:
        """Give the targets of the latest pending action, or else the present ones."""
        is_pending = pending.counts[:, None] > 0
        return np.where(
            is_pending, pending.actions[:, 0] / self._units.per_radian - arm.joint_offsets, arm.joint_target
        )

    def encode_joints(self, arm: ArmState, joint_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Convert the targets to the robot's own units."""
        return ((joint_targets + arm.joint_offsets) * self._units.per_radian).clip(*self.bounds())


class JointDelta(PositionMode):
    """An action is a step of each joint's target. Users know this mode as `joint_target`."""

    target_field = "joint_target"

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        self._step_rad = plant.joint_step_rad
        self.unit = f"{self._step_rad:g} rad, added to each joint's target"

    def decode(self, arm: ArmState, actions: np.ndarray) -> np.ndarray:
        """Move the joints' targets, within their limits and not far from where the joints are."""
        targets = arm.joint_target + self._step_rad * actions
        targets = near_positions(targets, arm.joint_positions, self._plant)
        arm.joint_target[:] = targets.clip(self._chain.low, self._chain.high)
        return arm.joint_target

    def travel_time(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Give the time that unit actions take."""
        return np.abs(end - start).max(axis=1) / self._plant.speeds.joint_rad_s

    def commanded_joints(self, arm: ArmState, pending: PendingActions) -> np.ndarray:
        """Add the pending steps to the present targets."""
        return arm.joint_target + self._step_rad * pending.actions.sum(axis=1)

    def encode_joints(self, arm: ArmState, joint_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Step towards the positions, with every joint slowed alike if any has too far to go."""
        return scale_into_unit_range((joint_targets - self.commanded_joints(arm, pending)) / self._step_rad)
