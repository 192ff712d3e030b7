"""The action modes in which a policy gives the TCP's target, or a step of it."""

import math
from typing import NamedTuple

import numpy as np

from manipkit.control.base import PositionMode, pose_difference, scale_into_unit_range, speed_ratios, step_towards
from manipkit.control.plant import ArmState, PendingActions, Plant
from manipkit.geometry import poses


class TcpPose(PositionMode):
    """An action is the TCP's target, in the base frame. Users know this mode as `ee_pose`.

    The orientation is a rotation vector, in the axes of the base, that turns the robot's orientation for grasping from
    above into the target's. Measured from the base's own orientation, pointing down would be half a turn, at which a
    rotation vector jumps.
    """

    is_absolute = True
    target_field = "tool_target"

    _ITERATIONS = 12

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        self.names = ("x", "y", "z")
        self.unit = "the tool's target in the base frame, in m"
        if plant.rotates_tcp:
            self.names += ("rx", "ry", "rz")
            self.unit += ", and its turn from pointing down, in rad"

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the box above the table that the arm could reach at full stretch, and half a turn about each axis."""
        reach_m = math.ceil(100 * self._chain.reach) / 100
        high = np.array([reach_m] * 3 + [math.pi] * 3)[: len(self.names)]
        low = -high
        low[2] = self._plant.min_tcp_height_m
        return low, high

    def step_sizes(self) -> np.ndarray:
        """Give the TCP's usual step, in metres and then in radians."""
        return np.repeat([self._plant.tcp_step_m, self._plant.tcp_step_rad], 3)[: len(self.names)]

    def idle(self, arm: ArmState) -> np.ndarray:
        """Repeat the present target."""
        return self._as_actions(arm.tcp_target)

    def decode(self, arm: ArmState, actions: np.ndarray) -> np.ndarray:
        """Solve for the joints' targets. A pose that is out of reach leads to the nearest one within reach."""
        self._approach(arm, self._solve(arm, actions))
        arm.tcp_target[:] = self._chain.forward_kinematics(arm.joint_target)
        return arm.joint_target

    def commanded_joints(self, arm: ArmState, pending: PendingActions) -> np.ndarray:
        """Solve for the latest pending action, or else give the present targets."""
        if not pending.counts.any():
            return arm.joint_target
        return np.where(pending.counts[:, None] > 0, self._solve(arm, pending.actions[:, 0]), arm.joint_target)

    def encode_joints(self, arm: ArmState, joint_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Give the pose that these joint positions give."""
        return self._as_actions(self._chain.forward_kinematics(joint_targets)).clip(*self.bounds())

    def _solve(self, arm: ArmState, actions: np.ndarray) -> np.ndarray:
        if self._plant.rotates_tcp:
            orientations = poses.compose(poses.from_rotvec(actions[:, 3:]), self._plant.down)
        else:
            orientations = self._chain.forward_kinematics(self._plant.home[None])[:, 3:]
        targets = poses.pose(actions[:, :3], orientations)
        return self._chain.inverse_kinematics(arm.joint_target, targets, self._ITERATIONS).joint_positions

    def _as_actions(self, tcp_poses: np.ndarray) -> np.ndarray:
        if not self._plant.rotates_tcp:
            return tcp_poses[:, :3].copy()
        rotations = poses.compose(tcp_poses[:, 3:], poses.inverse(self._plant.down))
        return np.hstack([tcp_poses[:, :3], poses.as_rotvec(rotations)])


class _Targets(NamedTuple):
    tcp: np.ndarray
    joints: np.ndarray
    reached: np.ndarray
    """Whether the joints' targets put the TCP at the TCP's target."""


class TcpDelta(PositionMode):
    """An action is a step of the TCP's target, in the axes of the base. Users know this mode as `ee_delta`."""

    target_field = "tool_target"

    _TRANSLATION_ONLY = np.array([1.0, 1.0, 1.0, 0.0, 0.0, 0.0])
    _ROTATION_ONLY = 1 - _TRANSLATION_ONLY

    def __init__(self, plant: Plant) -> None:
        super().__init__(plant)
        self.names = ("dx", "dy", "dz")
        step = f"{plant.tcp_step_m:g} m"
        if plant.rotates_tcp:
            self.names += ("rx", "ry", "rz")
            step += f" and {plant.tcp_step_rad:g} rad"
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

        ratios = speed_ratios(self._plant, targets.joints - arm.joint_target)
        too_fast = targets.reached & (ratios[:, 0] > 1)
        if too_fast.any():
            self._solve_again(arm, taken / ratios, too_fast, targets)
            # Joints do not move in proportion to the TCP. What is left over, they make up in the next step.
            travel = targets.joints[too_fast] - arm.joint_target[too_fast]
            targets.joints[too_fast] = arm.joint_target[too_fast] + travel / speed_ratios(self._plant, travel)

        np.copyto(arm.joint_target, targets.joints, where=targets.reached[:, None])
        np.copyto(arm.tcp_target, targets.tcp, where=targets.reached[:, None])
        return arm.joint_target

    def travel_time(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Give the time that unit actions take, unless the joints' top speed makes it longer."""
        speeds = self._plant.speeds
        start_poses = self._chain.forward_kinematics(start)
        translations, rotvecs = pose_difference(start_poses, self._chain.forward_kinematics(end))
        times = np.maximum(super().travel_time(start, end), np.abs(translations).max(axis=1) / speeds.tcp_m_s)
        if self._plant.rotates_tcp:
            return np.maximum(times, np.abs(rotvecs).max(axis=1) / speeds.tcp_rad_s)
        return times

    def commanded_joints(self, arm: ArmState, pending: PendingActions) -> np.ndarray:
        """Solve for the pose at which the pending steps will leave the TCP's target."""
        if not pending.counts.any():
            return arm.joint_target
        tcp_targets = self._moved(arm.tcp_target, pending.actions.sum(axis=1))
        solved = self._chain.inverse_kinematics(arm.joint_target, tcp_targets).joint_positions
        return np.where(pending.counts[:, None] > 0, solved, arm.joint_target)

    def encode_joints(self, arm: ArmState, joint_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Step the TCP's target towards the pose that these joint positions give."""
        return self._encode_poses(arm, self._chain.forward_kinematics(joint_targets), pending)

    def encode(self, arm: ArmState, tcp_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Step straight towards the poses, since a stiff arm goes where its target is."""
        if self._plant.servo:
            return super().encode(arm, tcp_targets, pending)
        return self._encode_poses(arm, tcp_targets, pending)

    def _encode_poses(self, arm: ArmState, tcp_targets: np.ndarray, pending: PendingActions) -> np.ndarray:
        """Step the TCP's target towards the poses, from where the pending actions will leave that target."""
        start = self._moved(arm.tcp_target, pending.actions.sum(axis=1))
        translations, rotvecs = pose_difference(start, tcp_targets)
        actions = scale_into_unit_range(translations / self._plant.tcp_step_m)
        if self._plant.rotates_tcp:
            return np.hstack([actions, scale_into_unit_range(rotvecs / self._plant.tcp_step_rad)])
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
        too_far = np.einsum("ij,ij->i", lead, lead) > self._plant.max_lead_m**2
        if too_far.any():
            tcp_targets[too_far, :3] = tcp_poses[too_far, :3] + poses.clip_norm(lead[too_far], self._plant.max_lead_m)
        if self._plant.rotates_tcp:
            half_angle_cosines = np.abs(np.einsum("ij,ij->i", tcp_targets[:, 3:], tcp_poses[:, 3:]))
            too_far = half_angle_cosines < math.cos(self._plant.max_lead_rad / 2)
            if too_far.any():
                steps = self._plant.max_lead_rad / self._plant.tcp_step_rad
                tcp_targets[too_far, 3:] = step_towards(self._plant, tcp_poses[too_far], tcp_targets[too_far], steps)[
                    :, 3:
                ]

    def _moved(self, tcp_targets: np.ndarray, actions: np.ndarray) -> np.ndarray:
        moved = tcp_targets.copy()
        moved[:, :3] += self._plant.tcp_step_m * actions[:, :3]
        if self._plant.rotates_tcp:
            moved[:, 3:] = poses.compose(
                poses.from_rotvec(self._plant.tcp_step_rad * actions[:, 3:]), tcp_targets[:, 3:]
            )
        return moved
