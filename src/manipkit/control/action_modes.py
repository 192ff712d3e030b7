"""The action modes. Each works both ways: from an action to the motors' targets, and from a TCP target to an action."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from manipkit.control.plant import ArmState, PendingActions, Plant
from manipkit.geometry import poses

# What a unit action does.
JOINT_STEP_RAD = 0.05
TCP_STEP_M = 0.01
TCP_STEP_RAD = 0.05
TORQUE_SHARE = 0.2

_MAX_JOINT_SPEED_RAD_S = math.pi
# Every servo trails a moving target by the same time, so that the TCP keeps to its line.
_SERVO_LAG_S = 0.06
_FULL_TORQUE_ERROR_RAD = 0.05
# A target may run this far ahead of a blocked arm.
_MAX_TRACKING_ERROR_RAD = 0.3
_MAX_TRACKING_ERROR_M = 0.05


class ActionMode(ABC):
    """The meaning of an arm's actions, each of whose values lies in [-1, 1].

    Attributes:
        names: The name of each value of an action.
        unit: What a unit action does, in words. Checkpoints store this text, and refuse a task whose text differs.
        target_field: The field of the state that the actions move, if there is one.
    """

    unit: str
    target_field: str | None = None

    def __init__(self, plant: Plant) -> None:
        self.names = plant.joint_names
        self._plant = plant
        self._chain = plant.chain

    def configure_actuators(self) -> None:  # noqa: B027
        """Set the gains of the arm's actuators in the model. Until then they are plain motors."""

    @abstractmethod
    def decode(self, arm: ArmState, actions: np.ndarray) -> np.ndarray:
        """Turn (worlds, values) actions into (worlds, joints) actuator controls, and move the targets in `arm`."""

    @abstractmethod
    def encode(self, arm: ArmState, tcp_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Give the (worlds, values) actions that move the TCP in a straight line towards `tcp_targets`.

        Args:
            arm: The arm's present state.
            tcp_targets: (worlds, 7) poses in the base frame.
            pending: The actions that will take effect before these do.
        """


class Torque(ActionMode):
    """An action is a torque for each joint, on top of gravity compensation."""

    unit = f"{TORQUE_SHARE:g} of each joint's torque limit, on top of gravity compensation"

    # This is about all the bandwidth that a loop at this rate allows.
    _BANDWIDTH_RAD_S = 14.0
    _BANDWIDTH_FPS = 20
    _LOOKAHEAD_STEPS = 3

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        self._unit_torques = TORQUE_SHARE * plant.torque_limits

    def decode(self, arm: ArmState, actions: np.ndarray) -> np.ndarray:
        """Scale the actions to newton metres."""
        return actions * self._unit_torques

    def encode(self, arm: ArmState, tcp_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Use computed-torque control, critically damped, towards a pose a little way along the line."""
        positions, velocities = self._predict(arm, pending)
        waypoints = _step_towards(self._chain.forward_kinematics(positions), tcp_targets, self._LOOKAHEAD_STEPS)
        joint_targets = self._chain.inverse_kinematics(positions, waypoints).joint_positions

        bandwidth = self._BANDWIDTH_RAD_S * min(self._plant.fps / self._BANDWIDTH_FPS, 1)
        accelerations = bandwidth**2 * (joint_targets - positions) - 2 * bandwidth * velocities
        inertial_torques = (self._plant.mass_matrices(positions) * accelerations[:, None]).sum(axis=2)
        return _scale_into_unit_range((inertial_torques + self._plant.damping * velocities) / self._unit_torques)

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


class _PositionServo(ActionMode):
    def configure_actuators(self) -> None:
        """Make each actuator a servo that is stiff enough for the joint's torque, and overdamped for the inertia."""
        plant = self._plant
        inertia = plant.mass_matrices(plant.home[None])[0].diagonal()
        stiffness = np.maximum(plant.torque_limits / _FULL_TORQUE_ERROR_RAD, 4 * inertia / _SERVO_LAG_S**2)
        damping = np.maximum(stiffness * _SERVO_LAG_S - plant.damping, 0)
        plant.model.actuator_gainprm[plant.actuator_ids, 0] = stiffness
        plant.model.actuator_biasprm[plant.actuator_ids, 1:3] = -np.stack([stiffness, damping], axis=1)


class JointDelta(_PositionServo):
    """An action is a step of each joint's target. Users know this mode as `joint_target`."""

    unit = f"{JOINT_STEP_RAD:g} rad, added to each joint's target"
    target_field = "joint_target"

    def decode(self, arm: ArmState, actions: np.ndarray) -> np.ndarray:
        """Move the joints' targets, within their limits and not far from where the joints are."""
        targets = arm.joint_target + JOINT_STEP_RAD * actions
        positions = arm.joint_positions
        targets = targets.clip(positions - _MAX_TRACKING_ERROR_RAD, positions + _MAX_TRACKING_ERROR_RAD)
        arm.joint_target[:] = targets.clip(self._chain.low, self._chain.high)
        return arm.joint_target

    def encode(self, arm: ArmState, tcp_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Solve for the joints one step along the line."""
        joint_targets = arm.joint_target + JOINT_STEP_RAD * pending.actions.sum(axis=1)
        waypoints = _step_towards(self._chain.forward_kinematics(joint_targets), tcp_targets, 1)
        next_targets = self._chain.inverse_kinematics(joint_targets, waypoints).joint_positions
        return _scale_into_unit_range((next_targets - joint_targets) / JOINT_STEP_RAD)


class _Targets(NamedTuple):
    tcp: np.ndarray
    joints: np.ndarray
    reached: np.ndarray
    """Whether the joints' targets put the TCP at the TCP's target."""


class TcpDelta(_PositionServo):
    """An action is a step of the TCP's target, in the axes of the base. Users know this mode as `ee_delta`."""

    target_field = "tool_target"

    _TRANSLATION_ONLY = np.array([1.0, 1.0, 1.0, 0.0, 0.0, 0.0])
    _ROTATION_ONLY = 1 - _TRANSLATION_ONLY

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        self.names = ("dx", "dy", "dz")
        step = f"{TCP_STEP_M:g} m"
        if plant.rotates_tcp:
            self.names += ("rx", "ry", "rz")
            step += f" and {TCP_STEP_RAD:g} rad"
        self.unit = f"{step}, added to the tool's target in base axes"

    def decode(self, arm: ArmState, actions: np.ndarray) -> np.ndarray:
        """Move the TCP's target, and solve for the joints' targets.

        If an action would move the TCP out of reach, the translation is tried alone, and then the rotation alone. If
        both fail, the arm holds its pose. A step that would turn a joint too fast is shortened.
        """
        taken = actions.copy()
        targets = self._solve(arm, taken)

        if self._plant.rotates_tcp:
            for part in (self._TRANSLATION_ONLY, self._ROTATION_ONLY):
                if not targets.reached.all():
                    failed = ~targets.reached
                    taken[failed] = actions[failed] * part
                    self._solve_again(arm, taken, failed, targets)

        speed_ratios = self._speed_ratios(targets.joints - arm.joint_target)
        too_fast = targets.reached & (speed_ratios[:, 0] > 1)
        if too_fast.any():
            self._solve_again(arm, taken / speed_ratios, too_fast, targets)
            # Joints do not move in proportion to the TCP. What is left over, they make up in the next step.
            travel = targets.joints[too_fast] - arm.joint_target[too_fast]
            targets.joints[too_fast] = arm.joint_target[too_fast] + travel / self._speed_ratios(travel)

        np.copyto(arm.joint_target, targets.joints, where=targets.reached[:, None])
        np.copyto(arm.tcp_target, targets.tcp, where=targets.reached[:, None])
        return arm.joint_target

    def encode(self, arm: ArmState, tcp_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Step the TCP's target towards the poses, from where the pending actions will leave that target."""
        start = self._moved(arm.tcp_target, pending.actions.sum(axis=1))
        translations, rotvecs = _pose_difference(start, tcp_targets)
        actions = _scale_into_unit_range(translations / TCP_STEP_M)
        if self._plant.rotates_tcp:
            return np.hstack([actions, _scale_into_unit_range(rotvecs / TCP_STEP_RAD)])
        return actions

    def _solve(self, arm: ArmState, actions: np.ndarray) -> _Targets:
        tcp_targets = self._moved(arm.tcp_target, actions)
        self._limit_tracking_error(tcp_targets, arm.tcp_pose)
        np.maximum(tcp_targets[:, 2], self._plant.min_tcp_height_m, out=tcp_targets[:, 2])
        return _Targets(tcp_targets, *self._chain.inverse_kinematics(arm.joint_target, tcp_targets))

    def _solve_again(self, arm: ArmState, actions: np.ndarray, worlds: np.ndarray, targets: _Targets) -> None:
        """Replace the targets of the worlds in a mask by those that other actions lead to."""
        solved = self._solve(arm.select(worlds), actions[worlds])
        for values, new_values in zip(targets, solved, strict=True):
            values[worlds] = new_values

    def _limit_tracking_error(self, tcp_targets: np.ndarray, tcp_poses: np.ndarray) -> None:
        """Pull back, in place, the targets that have run too far ahead of a blocked arm."""
        lead = tcp_targets[:, :3] - tcp_poses[:, :3]
        too_far = np.einsum("ij,ij->i", lead, lead) > _MAX_TRACKING_ERROR_M**2
        if too_far.any():
            tcp_targets[too_far, :3] = tcp_poses[too_far, :3] + poses.clip_norm(lead[too_far], _MAX_TRACKING_ERROR_M)
        if self._plant.rotates_tcp:
            half_angle_cosines = np.abs(np.einsum("ij,ij->i", tcp_targets[:, 3:], tcp_poses[:, 3:]))
            too_far = half_angle_cosines < math.cos(_MAX_TRACKING_ERROR_RAD / 2)
            if too_far.any():
                steps = _MAX_TRACKING_ERROR_RAD / TCP_STEP_RAD
                tcp_targets[too_far, 3:] = _step_towards(tcp_poses[too_far], tcp_targets[too_far], steps)[:, 3:]

    def _moved(self, tcp_targets: np.ndarray, actions: np.ndarray) -> np.ndarray:
        moved = tcp_targets.copy()
        moved[:, :3] += TCP_STEP_M * actions[:, :3]
        if self._plant.rotates_tcp:
            moved[:, 3:] = poses.compose(poses.from_rotvec(TCP_STEP_RAD * actions[:, 3:]), tcp_targets[:, 3:])
        return moved

    def _speed_ratios(self, joint_steps: np.ndarray) -> np.ndarray:
        """Give, as (worlds, 1), how many times too fast each world's fastest joint would move, and at least 1."""
        max_step_rad = _MAX_JOINT_SPEED_RAD_S / self._plant.fps
        return np.maximum(np.abs(joint_steps).max(axis=1, keepdims=True) / max_step_rad, 1)


ACTION_MODES: dict[str, type[ActionMode]] = {"torque": Torque, "joint_target": JointDelta, "ee_delta": TcpDelta}


def _pose_difference(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the translations and the rotation vectors that lead from the poses `start` to the poses `end`."""
    rotations = poses.compose(end[:, 3:], poses.inverse(start[:, 3:]))
    return end[:, :3] - start[:, :3], poses.as_rotvec(rotations)


def _step_towards(start: np.ndarray, end: np.ndarray, steps: float) -> np.ndarray:
    """Give the poses that lie this many unit actions from `start` on the way to `end`."""
    translations, rotvecs = _pose_difference(start, end)
    positions = start[:, :3] + poses.clip_norm(translations, steps * TCP_STEP_M)
    rotations = poses.from_rotvec(poses.clip_norm(rotvecs, steps * TCP_STEP_RAD))
    return poses.pose(positions, poses.compose(rotations, start[:, 3:]))


def _scale_into_unit_range(actions: np.ndarray) -> np.ndarray:
    """Scale each action into [-1, 1]. Clipping would change the action's direction."""
    return actions / np.maximum(np.abs(actions).max(axis=1, keepdims=True), 1)
