"""What the teacher, the visual policy and their critics see. Every vector is in the base frame."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from manipkit.geometry import poses
from manipkit.runtime.errors import UsageError
from manipkit.schema.signals import Signal
from manipkit.sensors.cameras import DEFAULT_CAMERAS
from manipkit.world.arm.observer import (
    COMMAND,
    ENCODERS,
    JOINT_NOISE_RAD,
    SPEED_NOISE_RAD_S,
    TRACKER,
    TRACKER_NOISE_M,
    XYZ,
    Observer,
)
from manipkit.world.task import Arrays, Observation

if TYPE_CHECKING:
    from manipkit.tasks.lift.task import LiftBottle

WRIST = "hand_camera"
_NOISE = dict.fromkeys(("qpos", "joint_pos"), JOINT_NOISE_RAD) | dict.fromkeys(("qvel", "joint_vel"), SPEED_NOISE_RAD_S)
_NOISE |= dict.fromkeys(("tool_to_bottle", "bottle_to_goal", "opening", "tool_pos"), TRACKER_NOISE_M)
_GOAL = Signal.vector(XYZ, "m", COMMAND)


class LiftObserver(Observer):
    _task: LiftBottle

    def known_cameras(self) -> dict[str, dict[str, Any]]:
        known = super().known_cameras()
        return known | {WRIST: known[WRIST] | {"width": 320, "height": 200}} if self._mode == "default" else known

    def signals(self) -> Any:
        if self._mode != "default":
            return super().signals()
        if not self._task.settings.visual:
            joints = self._rig.robot_joint_names
            parts = {
                "qpos": Signal.vector(joints, "rad", ENCODERS),
                "qvel": Signal.vector(joints, "rad/s", ENCODERS),
                "tool_to_bottle": Signal.vector(XYZ, "m", TRACKER),
                "bottle_to_goal": Signal.vector(XYZ, "m", COMMAND),
                "last_action": Signal.vector(self._rig.action_names, "", "the controller"),
            }
            return Signal.joined(parts).single_precision()
        if WRIST not in self.cameras:
            raise UsageError(
                f"This env shows the picture of {WRIST}, which has been dropped. Keep it, or give an obs_mode."
            )
        if any(camera.add_segmentation for camera in self.cameras.values()):
            raise UsageError("add_segmentation needs a visual obs_mode, such as rgbd. The default shows colour alone.")
        pictures = {
            key: Signal.picture(self.cameras[name].size, self.cameras[name].source)
            for key, name in self._pictures().items()
        }
        return {
            "proprio": Signal.joined(self.robot_signals).single_precision(),
            "goal": _GOAL.single_precision(),
            **pictures,
        }

    def observe(self, state: np.ndarray) -> Observation:
        if self._mode != "default":
            return super().observe(state)
        if not self._task.settings.visual:
            return _joined(self.noisy(state, self._teacher_parts(state), _NOISE))
        scene = self.scene(state)
        pictures = {key: self.shoot(scene, name, self.cameras[name]).rgb for key, name in self._pictures().items()}
        return {"proprio": self._proprio(state), "goal": self._goal(state), **pictures}

    def critic(self, state: np.ndarray) -> np.ndarray:
        """Free of noise. Its first part is what the teacher sees."""
        parts = self._teacher_parts(state)
        if self._task.settings.visual:
            sensed, back = self._task.sense(state), poses.inverse(self._task.base_pose(state)[:, 3:])
            quat, twist = poses.compose(back, sensed["bottle_quat"]), sensed["bottle_twist"]
            parts |= {
                "bottle_quat": quat,
                "velocity": poses.rotate(back, twist[:, :3]),
                "spin": poses.rotate(quat, twist[:, 3:]),
                "tool_pose": state["tool_pose_base"],
                "pad_forces": self._task.pad_forces(state),
                "goal": self._goal(state),
                **{name: state["bottle"][name][:, None] for name in ("mass_kg", "friction", "radius_m")},
            }
        return _joined(parts)

    def recorded(self) -> dict[str, Signal]:
        """The goal is part of the state, since that is the only vector that every LeRobot policy is given."""
        state = Signal.joined(self.robot_signals | {"goal": _GOAL})
        return {"observation.state": state, "goal": _GOAL, "next_goal": _GOAL}

    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        goal = self._goal(before)
        state = np.hstack([self._proprio(before), goal])
        return {"observation.state": state, "goal": goal, "next_goal": self._goal(after)}

    def _pictures(self) -> dict[str, str]:
        """The wrist's, and that of any camera that was added, or that `cameras` names."""
        hidden = (WRIST,) if self._task.settings.cameras else DEFAULT_CAMERAS
        return {"rgb": WRIST} | {f"rgb_{name}": name for name in self.cameras if name not in hidden}

    def _teacher_parts(self, state: np.ndarray) -> Arrays:
        rig, sensed, back = self._rig, self._task.sense(state), poses.inverse(self._task.base_pose(state)[:, 3:])
        qpos = state["qpos"][:, rig.robot_qpos]
        qpos[:, : len(rig.home)] -= rig.home
        return {
            "qpos": qpos,
            "qvel": state["qvel"][:, rig.robot_dofs],
            "tool_to_bottle": poses.rotate(back, sensed["bottle_pos"] - state["tool_pose"][:, :3]),
            "bottle_to_goal": poses.rotate(back, sensed["goal_pos"] - sensed["bottle_pos"]),
            "last_action": state["actions"][:, 0],
        }

    def _proprio(self, state: np.ndarray) -> np.ndarray:
        parts = {name: state[name] for name in ("joint_pos", "joint_vel")}
        parts |= {"opening": self._task.opening(state)[:, None], "tool_pos": state["tool_pose_base"][:, :3]}
        return _joined(self.noisy(state, parts, _NOISE))

    def _goal(self, state: np.ndarray) -> np.ndarray:
        return poses.to_frame(self._task.base_pose(state), self._task.sense(state)["goal_pos"]).astype(np.float32)


def _joined(parts: Arrays) -> np.ndarray:
    return np.concatenate(list(parts.values()), axis=1, dtype=np.float32)
