"""What an action mode is. Each works both ways: from an action to the motors' targets, and back."""

from abc import ABC, abstractmethod

import numpy as np

from manipkit.control.plant import ArmState, JointMotion, PendingActions, Plant
from manipkit.geometry import poses

# Every stiff servo trails a moving target by the same time, so that the TCP keeps to its line.
_SERVO_LAG_S = 0.06
_FULL_TORQUE_ERROR_RAD = 0.05

# An expert steers a soft arm by what it sees. It removes its error at this rate, but at most this share in one step.
_STEERING_RATE_PER_S = 9.0
_MAX_STEERING_GAIN = 0.7
# This lead is enough to carry a load, and keeps a blocked arm from pushing with all its force.
_MAX_STEERING_LEAD_RAD = 0.16


class ActionMode(ABC):
    """The meaning of an arm's actions.

    Attributes:
        names: The name of each value of an action.
        unit: What an action's values are, in words. Checkpoints store this text, and refuse a task whose text differs.
        is_absolute: Whether an action says where to go. Otherwise each value lies in [-1, 1], and zero does nothing.
        target_field: The field of the state that the actions move, if there is one.
    """

    unit: str
    is_absolute = False
    target_field: str | None = None

    def __init__(self, plant: Plant) -> None:
        self.names = plant.joint_names
        self._plant = plant
        self._chain = plant.chain

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the (values,) lowest and highest action."""
        ones = np.ones(len(self.names))
        return -ones, ones

    def step_sizes(self) -> np.ndarray:
        """In an absolute mode, give the (values,) change of an action in one step at the robot's usual speed."""
        raise NotImplementedError

    def idle(self, arm: ArmState) -> np.ndarray:
        """Give the (worlds, values) actions that leave the targets where they are."""
        return np.zeros((len(arm.joint_target), len(self.names)))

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


class PositionMode(ActionMode):
    """An action mode in which a servo drives each joint to a target."""

    def configure_actuators(self) -> None:
        """Make each actuator one of the robot's soft servos, or else stiff for its torque and overdamped."""
        plant = self._plant
        if plant.servo:
            stiffness = np.full(len(plant.joint_ids), plant.servo.stiffness)
            damping = np.zeros_like(stiffness)
        else:
            inertia = plant.mass_matrices(plant.home[None])[0].diagonal()
            stiffness = np.maximum(plant.torque_limits / _FULL_TORQUE_ERROR_RAD, 4 * inertia / _SERVO_LAG_S**2)
            damping = np.maximum(stiffness * _SERVO_LAG_S - plant.damping, 0)
        plant.model.actuator_gainprm[plant.actuator_ids, 0] = stiffness
        plant.model.actuator_biasprm[plant.actuator_ids, 1:3] = -np.stack([stiffness, damping], axis=1)

    @property
    def lag_s(self) -> float:
        """The time by which the joints trail targets that move steadily, in seconds."""
        plant = self._plant
        if plant.servo:
            return plant.servo.delay_s + float(plant.damping.mean()) / plant.servo.stiffness
        return _SERVO_LAG_S

    def travel_time(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Give the (worlds,) seconds that actions need to move the servos' targets between nearby joint positions."""
        if self._plant.servo and self.is_absolute:
            return np.zeros(len(start))
        return np.abs(end - start).max(axis=1) / self._plant.speeds.max_joint_rad_s

    @abstractmethod
    def commanded_joints(self, arm: ArmState, pending: PendingActions) -> np.ndarray:
        """Give the (worlds, joints) targets that the servos will have once the pending actions have taken effect."""

    @abstractmethod
    def encode_joints(self, arm: ArmState, joint_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Give the actions that move the servos' targets to (worlds, joints) positions, or as far as one action can."""

    def encode(self, arm: ArmState, tcp_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Solve for the joints' targets one step along the line."""
        commanded = self.commanded_joints(arm, pending)
        if self._plant.servo:
            joint_targets = self._steer_soft_arm(arm, commanded, tcp_targets)
        else:
            joint_targets = self._joints_along_line(commanded, tcp_targets, 1)
        if self.is_absolute or self._plant.servo:  # Otherwise the bounds of an action limit the speed.
            step_rad = self._plant.joint_step_rad
            joint_targets = commanded + step_rad * scale_into_unit_range((joint_targets - commanded) / step_rad)
        return self.encode_joints(arm, joint_targets, pending)

    def expected_motion(self, arm: ArmState, pending: PendingActions, latest_actions: np.ndarray) -> JointMotion:
        """Give the positions at which the joints will settle, and the velocities at which their targets last moved.

        Args:
            arm: The arm's present state.
            pending: The actions that have yet to take effect.
            latest_actions: (worlds, 2 or more, values) the actions that were sent last, with the latest first.
        """
        commanded = self.commanded_joints(arm, pending)
        one_action = np.ones(len(commanded), int)
        after_latest = self.commanded_joints(arm, PendingActions(latest_actions[:, :1], one_action))
        if self.is_absolute:
            step = after_latest - self.commanded_joints(arm, PendingActions(latest_actions[:, 1:2], one_action))
        else:
            step = after_latest - arm.joint_target
        positions = self._settled(arm, commanded) if self._plant.servo else commanded
        return JointMotion(positions, step * self._plant.fps)

    def encode_motion(self, arm: ArmState, motion: JointMotion, pending: PendingActions) -> np.ndarray:
        """Give the actions that go on from `expected_motion` for one step, at new velocities."""
        joint_targets = self.commanded_joints(arm, pending) + motion.velocities / self._plant.fps
        if self._plant.servo:
            joint_targets = _within_lead(joint_targets, motion.positions)
        return self.encode_joints(arm, joint_targets.clip(self._chain.low, self._chain.high), pending)

    def _settled(self, arm: ArmState, commanded: np.ndarray) -> np.ndarray:
        """Estimate where a soft arm's joints will come to rest under the commands so far."""
        return arm.joint_positions + self.lag_s * arm.joint_velocities + (commanded - arm.joint_target)

    def _steer_soft_arm(self, arm: ArmState, commanded: np.ndarray, tcp_targets: np.ndarray) -> np.ndarray:
        """Move the targets by a share of the error that will remain once the arm has settled.

        A soft arm hangs below its targets, by an amount that depends on the load, the friction and the backlash. As a
        person would, this makes up for all three without knowing any.
        """
        settled = self._settled(arm, commanded)
        gain = min(_STEERING_RATE_PER_S / self._plant.fps, _MAX_STEERING_GAIN)
        error = self._joints_along_line(settled, tcp_targets, 1 / gain) - settled
        return _within_lead(commanded + gain * error, settled)

    def _joints_along_line(self, start: np.ndarray, tcp_targets: np.ndarray, steps: float) -> np.ndarray:
        waypoints = step_towards(self._plant, self._chain.forward_kinematics(start), tcp_targets, steps)
        return self._chain.inverse_kinematics(start, waypoints).joint_positions

    def _approach(self, arm: ArmState, joint_targets: np.ndarray) -> None:
        """Move the servos' targets towards positions that may be far away.

        A stiff arm's controller limits the speed and the force. A soft servo takes any target, as the real one does.
        """
        if not self._plant.servo:
            travel = joint_targets - arm.joint_target
            joint_targets = arm.joint_target + travel / speed_ratios(self._plant, travel)
            joint_targets = near_positions(joint_targets, arm.joint_positions, self._plant)
        arm.joint_target[:] = joint_targets.clip(self._chain.low, self._chain.high)


def _within_lead(joint_targets: np.ndarray, settled: np.ndarray) -> np.ndarray:
    return joint_targets.clip(settled - _MAX_STEERING_LEAD_RAD, settled + _MAX_STEERING_LEAD_RAD)


def near_positions(joint_targets: np.ndarray, joint_positions: np.ndarray, plant: Plant) -> np.ndarray:
    """Pull back the joints' targets that have run too far ahead of a blocked arm."""
    lead_rad = plant.max_lead_rad
    return joint_targets.clip(joint_positions - lead_rad, joint_positions + lead_rad)


def speed_ratios(plant: Plant, joint_steps: np.ndarray) -> np.ndarray:
    """Give, as (worlds, 1), how many times too fast each world's fastest joint would move, and at least 1."""
    max_step_rad = plant.speeds.max_joint_rad_s / plant.fps
    return np.maximum(np.abs(joint_steps).max(axis=1, keepdims=True) / max_step_rad, 1)


def pose_difference(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the translations and the rotation vectors that lead from the poses `start` to the poses `end`."""
    rotations = poses.compose(end[:, 3:], poses.inverse(start[:, 3:]))
    return end[:, :3] - start[:, :3], poses.as_rotvec(rotations)


def step_towards(plant: Plant, start: np.ndarray, end: np.ndarray, steps: float) -> np.ndarray:
    """Give the poses that lie this many control steps from `start` on the way to `end`."""
    translations, rotvecs = pose_difference(start, end)
    positions = start[:, :3] + poses.clip_norm(translations, steps * plant.tcp_step_m)
    rotations = poses.from_rotvec(poses.clip_norm(rotvecs, steps * plant.tcp_step_rad))
    return poses.pose(positions, poses.compose(rotations, start[:, 3:]))


def scale_into_unit_range(actions: np.ndarray) -> np.ndarray:
    """Scale each action into [-1, 1]. Clipping would change the action's direction."""
    return actions / np.maximum(np.abs(actions).max(axis=1, keepdims=True), 1)
