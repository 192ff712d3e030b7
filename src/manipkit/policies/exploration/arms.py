"""The random policy of the arm tasks."""

from typing import Any

import numpy as np

from manipkit.control.base import pose_difference
from manipkit.geometry import poses
from manipkit.policies.exploration.wandering import Wandering, smoothstep, within
from manipkit.robots.arm import Arm
from manipkit.tabletop.task import TabletopTask
from manipkit.world.observer import Arrays

_SUBTASK = "move about at random"

# A TCP passes a waypoint each time that it could cross this share of the workspace's diagonal at its usual speed.
_DIAGONALS_PER_WAYPOINT = 0.9
# A TCP stays this far above the table, and goes up to this share of the workspace's diagonal.
_TABLE_CLEARANCE_M = 0.01
_HEIGHT_IN_DIAGONALS = 0.5
_MAX_YAW_RAD = 0.9
_MAX_TILT_RAD = 0.25
# A small arm cannot point down when it is high up. So above the height of home, the tool leans away from the base.
_LEAN_RAD_PER_DIAGONAL = 3.5
_GRIPPER_PERIOD_S = 1.5
_LEAVING_START_S = 2.0  # In this time, the TCP goes over from where it started to its curve.


class WanderingArms(Wandering):
    """Moves each TCP about the space above its workspace, turns the tool, and opens and closes the gripper.

    It steers by the arm's action mode, so it takes the same path in every mode and at every rate.
    """

    def __init__(self, task: TabletopTask) -> None:
        self._scene = task.scene
        self._robot = task.robot
        self._fps = task.fps

    def act(self, observation: Any) -> np.ndarray:
        """Give each world's next action, from a batch of states."""
        arms = self._scene.arms.values()
        if self._steps == 0:
            self._first_state = observation.copy()
        self._steps += 1
        progress = smoothstep(min(self._steps / (_LEAVING_START_S * self._fps), 1))

        actions = []
        for arm in arms:
            tcp_poses = _interpolate(arm.tcp_pose(self._first_state), self._tcp_poses(arm, observation), progress)
            actions.append(arm.action_towards(observation, tcp_poses, self._widths(arm, progress)))
        return np.hstack(actions).astype(np.float32)

    def notes(self) -> Arrays:
        """Label every step, so that no dataset passes this motion off as following the instruction."""
        return {"subtask": np.full(len(self._seeds), _SUBTASK)}

    def _tcp_poses(self, arm: Arm, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) poses in the world that an arm's curve has reached."""
        workspace = self._robot.workspace_of(arm.name)
        diagonal_m = np.hypot(np.ptp(workspace.x), np.ptp(workspace.y))
        waypoints_per_step = arm.speeds.tcp_m_s / self._fps / (_DIAGONALS_PER_WAYPOINT * diagonal_m)
        x, y, z = self._noise(waypoints_per_step, f"{arm.prefix}position", 3).T
        turns = self._noise(waypoints_per_step, f"{arm.prefix}orientation", 3)

        base_poses = arm.base_pose(state)
        home_poses = poses.from_frame(base_poses, arm.home_pose)
        in_base = np.column_stack([within(*workspace.x, x), within(*workspace.y, y), np.zeros_like(z)])
        positions = poses.from_frame(self._scene.base_pose(state), in_base)
        positions[:, 2] = arm.min_tcp_height + within(_TABLE_CLEARANCE_M, _HEIGHT_IN_DIAGONALS * diagonal_m, z)
        rotations = poses.from_rotvec(turns * (_MAX_TILT_RAD, _MAX_TILT_RAD, _MAX_YAW_RAD))
        orientations = poses.compose(rotations, home_poses[:, 3:])

        above_home_m = np.maximum(positions[:, 2:] - home_poses[:, 2:3], 0)
        lean_axes = np.cross(positions - base_poses[:, :3], (0, 0, 1))
        lean_axes /= np.linalg.norm(lean_axes, axis=1, keepdims=True)
        leans = poses.from_rotvec(lean_axes * _LEAN_RAD_PER_DIAGONAL * above_home_m / diagonal_m)
        return poses.pose(positions, poses.compose(leans, orientations))

    def _widths(self, arm: Arm, progress: float) -> np.ndarray:
        if not arm.has_gripper:
            return np.zeros(len(self._seeds))
        noise = self._noise(1 / (_GRIPPER_PERIOD_S * self._fps), f"{arm.prefix}gripper", 1)[:, 0]
        first_widths = arm.gripper.width(self._first_state)
        return first_widths + progress * (within(0, arm.gripper.max_width, noise) - first_widths)


def _interpolate(start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
    """Give the (worlds, 7) poses that lie this share of the way from `start` to `end`."""
    translations, rotvecs = pose_difference(start, end)
    orientations = poses.compose(poses.from_rotvec(share * rotvecs), start[:, 3:])
    return poses.pose(start[:, :3] + share * translations, orientations)
