"""The controller that keeps one arm on its schedules, in a batch of worlds."""

import numpy as np

from manipkit.control.base import pose_difference
from manipkit.geometry import poses
from manipkit.recording.conversion.object_drift import ObjectDrift
from manipkit.recording.conversion.schedule import ArmSchedule
from manipkit.robots.arm import Arm

# The estimate moves by at most this share of its error in the time that an action takes to show, or it would ring.
_MAX_GAIN = 0.4
# These keep an arm that is blocked from pushing ever harder.
_MAX_SHIFT_M = 0.03
_MAX_TURN_RAD = 0.15


class ArmTracker:
    """Gives one arm's actions along a schedule for each world, and corrects the arm's drift from the stored motion.

    The *drift* is how much further the TCP is from its target than it was in the stored episode, because of a load,
    friction or backlash. The target is shifted by a running estimate of it. An action that only reaches its bounds
    causes no drift, so the estimate does not wind up. Drift is measured at the TCP, since an arm of seven joints may
    reach the same pose with another elbow.

    Args:
        arm: The arm, in a position mode.
        schedules: The arm's schedule in each world. Past its end, the arm holds its last target.
        correction_per_step: The share of the remaining drift that each step adds to the estimate.
        object_drift: What makes the arm follow objects that have left their stored paths, or None to ignore those.
    """

    def __init__(
        self, arm: Arm, schedules: list[ArmSchedule], correction_per_step: float, object_drift: ObjectDrift | None
    ) -> None:
        self._arm = arm
        self._object_drift = object_drift
        self._correction_per_step = correction_per_step
        # The worlds' schedules lie end to end in these arrays.
        self._lengths = np.array([len(schedule.closures) for schedule in schedules])
        self._first_rows = np.cumsum(self._lengths) - self._lengths
        self._joint_targets = np.concatenate([schedule.joint_targets for schedule in schedules])
        self._closures = np.concatenate([schedule.closures for schedule in schedules])
        joint_positions = np.concatenate([schedule.joint_positions for schedule in schedules])

        self._tcp_targets = arm.chain.forward_kinematics(self._joint_targets)
        tcp_poses = arm.chain.forward_kinematics(joint_positions)
        self._stored_translations, self._stored_rotvecs = pose_difference(tcp_poses, self._tcp_targets)
        self._shifts = np.zeros((len(schedules), 3))
        self._turns = np.zeros((len(schedules), 3))

    def act(self, state: np.ndarray) -> np.ndarray:
        """Give the arm's part of the next action of each world. Call this once for each step."""
        applied_steps = state["step"] - state["delay"] - 1
        self._update_drift(state, applied_steps)
        shifts = self._shifts
        if self._object_drift:
            shifts = shifts + self._object_drift.shifts(state, self._rows(applied_steps))

        rows = self._rows(state["step"])
        tcp_targets = self._tcp_targets[rows]
        orientations = poses.compose(poses.from_rotvec(self._turns), tcp_targets[:, 3:])
        corrected = poses.pose(tcp_targets[:, :3] + shifts, orientations)
        joint_targets = self._arm.chain.inverse_kinematics(self._joint_targets[rows], corrected).joint_positions
        return self._arm.controller.action_to_joints(state, joint_targets, self._closures[rows])

    def _update_drift(self, state: np.ndarray, applied_steps: np.ndarray) -> None:
        """Compare each state with the step of its schedule that has just taken effect."""
        view = self._arm.view(state)
        translations, rotvecs = pose_difference(view.tcp_pose, self._arm.chain.forward_kinematics(view.joint_target))

        rows = self._rows(applied_steps)
        shift_errors = translations - self._stored_translations[rows] - self._shifts
        turn_errors = rotvecs - self._stored_rotvecs[rows] - self._turns

        is_under_way = (applied_steps >= 0) & (applied_steps < self._lengths)
        gains = np.minimum(self._correction_per_step, _MAX_GAIN / (1 + state["delay"]))
        gains = np.where(is_under_way, gains, 0.0)[:, None]
        self._shifts = poses.clip_norm(self._shifts + gains * shift_errors, _MAX_SHIFT_M)
        self._turns = poses.clip_norm(self._turns + gains * turn_errors, _MAX_TURN_RAD)

    def _rows(self, steps: np.ndarray) -> np.ndarray:
        return self._first_rows + steps.clip(0, self._lengths - 1)
