"""The action mode in which a policy gives torques."""

import numpy as np

from manipkit.control.base import ActionMode, scale_into_unit_range, step_towards
from manipkit.control.plant import ArmState, PendingActions, Plant

TORQUE_SHARE = 0.2
"""The share of a joint's torque limit that a unit action applies."""


class Torque(ActionMode):
    """An action is a torque for each joint, on top of gravity compensation."""

    unit = f"{TORQUE_SHARE:g} of each joint's torque limit, on top of gravity compensation"

    # This is about all the bandwidth that a loop at this rate allows.
    _BANDWIDTH_RAD_S = 14.0
    _BANDWIDTH_FPS = 20
    _LOOKAHEAD_STEPS = 3  # At that rate or below. At a higher one, the same time.

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        self._unit_torques = TORQUE_SHARE * plant.torque_limits

    def decode(self, arm: ArmState, actions: np.ndarray) -> np.ndarray:
        """Scale the actions to newton metres."""
        return actions * self._unit_torques

    def encode(self, arm: ArmState, tcp_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Use computed-torque control, critically damped, towards a pose a little way along the line."""
        positions, velocities = self._predict(arm, pending)
        steps = self._LOOKAHEAD_STEPS * max(self._plant.fps / self._BANDWIDTH_FPS, 1)
        waypoints = step_towards(self._plant, self._chain.forward_kinematics(positions), tcp_targets, steps)
        joint_targets = self._chain.inverse_kinematics(positions, waypoints).joint_positions

        bandwidth = self._BANDWIDTH_RAD_S * min(self._plant.fps / self._BANDWIDTH_FPS, 1)
        accelerations = bandwidth**2 * (joint_targets - positions) - 2 * bandwidth * velocities
        inertial_torques = (self._plant.mass_matrices(positions) * accelerations[:, None]).sum(axis=2)
        return scale_into_unit_range((inertial_torques + self._plant.damping * velocities) / self._unit_torques)

    def _predict(self, arm: ArmState, pending: PendingActions) -> tuple[np.ndarray, np.ndarray]:
        """Predict the joints' positions and velocities once the pending torques have acted on a free arm."""
        positions = arm.joint_positions
        velocities = arm.joint_velocities
        period_s = 1 / self._plant.fps
        damping = self._plant.damping
        for slot in reversed(range(pending.counts.max())):
            torques = self.decode(arm, pending.actions[:, slot]) - damping * velocities
            mass_matrices = self._plant.mass_matrices(positions) + np.diag(damping) * period_s / 2
            accelerations = np.linalg.solve(mass_matrices, torques[..., None])[..., 0]
            time_s = np.where(slot < pending.counts, period_s, 0.0)[:, None]
            positions = positions + (velocities + accelerations * time_s / 2) * time_s
            velocities = velocities + accelerations * time_s
        return positions, velocities
