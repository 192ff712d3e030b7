"""Turns a skill's target into the smooth, unhurried actions of a person who teleoperates the arm.

The speed falls with the distance that is left, as in human reaching, so long moves are fast and the last centimetre is
slow. The velocity follows its goal with a lag, which rounds every corner. All that this remembers is the latest
actions, and those are part of the state, so it can label any state.
"""

import numpy as np

from manipkit.control.base import pose_difference
from manipkit.control.plant import JointMotion
from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.scene.manner import manner_of

# Near its target, the TCP closes its distance at this rate.
_CLOSING_RATE_PER_S = 3.6
# Farther off, its speed is that from which it could brake to a stop in time, with these decelerations. They are
# multiples of the robot's usual speeds.
_BRAKING_PER_S = 0.27
_TURN_BRAKING_PER_S = 1.3
_MAX_SPEED_SHARE = 0.9  # Of the speed of a unit action, so that no delta action saturates.
_MAX_ABSOLUTE_SPEED_SHARE = 1.2

_LAG_S = 0.09
_TIME_TO_TOP_SPEED_S = 0.35
_LOOKAHEAD_S = 0.1
CLEAR_OF_STOPS_RAD = 0.045  # People do not drive a joint against its stop.

_FINGER_RATE_PER_S = 7.0
_MAX_FINGER_SPEED_M_S = 0.05
_CLOSURE_RANGE = (0.03, 0.985)  # People stop a little short of both ends.


def human_action(arm: Arm, state: np.ndarray, tcp_poses: np.ndarray, gripper_widths: np.ndarray) -> np.ndarray:
    """Give an arm's (worlds, values) actions towards (worlds, 7) poses in the world, and widths in metres."""
    motion = arm.controller.expected_motion(state)
    pace = manner_of(state).pace[:, None]
    wanted = _wanted_velocities(arm, motion.positions, poses.to_frame(arm.base_pose(state), tcp_poses), pace)

    period_s = 1 / arm.fps
    change = (wanted - motion.velocities) * -np.expm1(-period_s / _LAG_S)
    # Only speeding up is limited. A limit on braking would carry the arm past its target.
    top_speed = np.abs(motion.velocities).max(axis=1, keepdims=True)
    top_speed += arm.speeds.joint_rad_s * period_s / _TIME_TO_TOP_SPEED_S
    velocities = _slowed_to(motion.velocities + change, top_speed)
    closures = _closures(arm, state, gripper_widths) if arm.has_gripper else np.zeros(len(state))
    return arm.controller.action_for_motion(state, JointMotion(motion.positions, velocities), closures)


def _wanted_velocities(arm: Arm, joint_positions: np.ndarray, targets: np.ndarray, pace: np.ndarray) -> np.ndarray:
    """Give the (worlds, joints) velocities that move the TCP straight towards poses in the base frame."""
    speeds = arm.speeds
    start = arm.chain.forward_kinematics(joint_positions)
    translations, rotvecs = pose_difference(start, targets)
    linear = _velocities_towards(translations, speeds.tcp_m_s, _BRAKING_PER_S, pace)
    angular = _velocities_towards(rotvecs, speeds.tcp_rad_s, _TURN_BRAKING_PER_S, pace)

    orientations = poses.compose(poses.from_rotvec(angular * _LOOKAHEAD_S), start[:, 3:])
    waypoints = poses.pose(start[:, :3] + linear * _LOOKAHEAD_S, orientations)
    joint_waypoints = (
        arm.chain.narrowed(CLEAR_OF_STOPS_RAD).inverse_kinematics(joint_positions, waypoints).joint_positions
    )
    share = _MAX_ABSOLUTE_SPEED_SHARE if arm.controller.mode.is_absolute else _MAX_SPEED_SHARE
    return _slowed_to(arm.pace * (joint_waypoints - joint_positions) / _LOOKAHEAD_S, share * speeds.joint_rad_s)


def _velocities_towards(offsets: np.ndarray, usual_speed: float, braking_per_s: float, pace: np.ndarray) -> np.ndarray:
    distances = np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-9)
    braking_speeds = pace * np.sqrt(2 * braking_per_s * usual_speed * distances)
    speeds = np.minimum(np.minimum(_CLOSING_RATE_PER_S * distances, braking_speeds), _MAX_SPEED_SHARE * usual_speed)
    return offsets * (speeds / distances)


def _slowed_to(velocities: np.ndarray, top_speed: np.ndarray | float) -> np.ndarray:
    """Slow all joints alike, so that the fastest keeps to a top speed."""
    return velocities / np.maximum(np.abs(velocities).max(axis=1, keepdims=True) / top_speed, 1)


def _closures(arm: Arm, state: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Move the gripper's command a step towards the one for these widths."""
    gripper = arm.gripper
    commanded = arm.controller.commanded_closures(state["actions"][:, 0])
    commanded = np.where(state["step"] > 0, commanded, gripper.closure_at(gripper.joint_position(state)))
    remaining = gripper.closure_for(widths).clip(*_CLOSURE_RANGE) - commanded

    useful_closures = 1 - gripper.closure_for(np.array(gripper.max_width))
    top_speed = manner_of(state).finger_pace * _MAX_FINGER_SPEED_M_S * useful_closures / gripper.max_width
    step = remaining * -np.expm1(-_FINGER_RATE_PER_S / arm.fps)
    return (commanded + step.clip(-top_speed / arm.fps, top_speed / arm.fps)).clip(*_CLOSURE_RANGE)
