"""The arm opens a cabinet's door or its drawer, by the handle."""

from typing import Literal

import numpy as np
from pydantic import Field

from manipkit.geometry import poses
from manipkit.robots.cell import TABLE_HEIGHT
from manipkit.runtime.seeding import Streams
from manipkit.schema.signals import Signal
from manipkit.world.arm.observer import COMMAND, POSE, TRACKER, TRACKER_NOISE_M, XYZ
from manipkit.world.arm.settings import ArmSettings
from manipkit.world.arm.task import ArmTask
from manipkit.world.task import Arrays

OPEN = {"door": 1.0, "drawer": 0.15}  # In radians, and in metres.
_SHIFT_M, _TURN_RAD = (0.03, 0.08), 0.2

# The cabinet's origin is at the foot of its front, which faces -x. Its parts do not collide with one another.
_OBJECTS = f"""
<mujoco>
  <default>
    <default class="panel"><geom type="box" contype="2" rgba="0.93 0.92 0.88 1" density="400"/></default>
    <default class="front"><geom type="box" contype="2" rgba="0.3 0.47 0.55 1" density="400"/></default>
    <default class="handle"><geom type="capsule" size="0.008" contype="2" rgba="0.85 0.68 0.3 1"/></default>
  </default>
  <worldbody>
    <body name="cabinet" mocap="true" pos="0.2 -0.03 {TABLE_HEIGHT}" childclass="panel">
      <geom name="top" pos="0.095 0 0.432" size="0.095 0.17 0.008"/>
      <geom name="shelf" pos="0.095 0 0.3" size="0.09 0.16 0.005"/>
      <geom name="plinth" pos="0.095 0 0.02" size="0.09 0.16 0.02"/>
      <geom name="left_side" pos="0.095 0.164 0.212" size="0.095 0.006 0.212"/>
      <geom name="right_side" pos="0.095 -0.164 0.212" size="0.095 0.006 0.212"/>
      <geom name="back" pos="0.187 0 0.212" size="0.003 0.16 0.212"/>
      <body name="door" pos="-0.008 -0.168 0.17">
        <joint name="door" axis="0 0 1" range="0 110" damping="0.3" armature="0.01"/>
        <geom name="door_surface" class="front" pos="0 0.168 0" size="0.007 0.168 0.127"/>
        <geom name="door/handle" class="handle" fromto="-0.055 0.27 -0.02 -0.055 0.27 0.1"/>
        <geom name="door/handle_top" class="handle" fromto="-0.055 0.27 0.1 0 0.27 0.1"/>
        <geom name="door/handle_bottom" class="handle" fromto="-0.055 0.27 -0.02 0 0.27 -0.02"/>
        <site name="door" pos="-0.055 0.27 0.04" xyaxes="0 0 1 0 -1 0" group="4"/>
      </body>
      <body name="drawer" pos="-0.008 0 0.365">
        <joint name="drawer" type="slide" axis="-1 0 0" range="0 0.18" damping="8"/>
        <geom name="drawer_front" class="front" size="0.007 0.168 0.062"/>
        <geom name="drawer_bottom" pos="0.095 0 -0.052" size="0.09 0.152 0.003"/>
        <geom name="drawer_left" pos="0.095 0.152 -0.01" size="0.09 0.003 0.045"/>
        <geom name="drawer_right" pos="0.095 -0.152 -0.01" size="0.09 0.003 0.045"/>
        <geom name="drawer_back" pos="0.185 0 -0.01" size="0.003 0.152 0.045"/>
        <geom name="drawer/handle" class="handle" fromto="-0.055 -0.06 0 -0.055 0.06 0"/>
        <geom name="drawer/handle_left" class="handle" fromto="-0.055 0.06 0 0 0.06 0"/>
        <geom name="drawer/handle_right" class="handle" fromto="-0.055 -0.06 0 0 -0.06 0"/>
        <site name="drawer" pos="-0.055 0 0" xyaxes="0 1 0 0 0 1" group="4"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""


class CabinetSettings(ArmSettings):
    part: Literal["door", "drawer"] = Field("door", description="door or drawer")


class OpenCabinet(ArmTask):
    settings_type = CabinetSettings
    horizon, tunable = 300, ("part",)
    tool, rotates = "gripper", True
    home_base = (0.48, 0.0, 0.32)
    home_axes = poses.from_matrix(np.array([[0, 0, 1], [0, -1, 0], [1, 0, 0]]))  # Pointing along x, camera on top.
    cameras = {  # noqa: RUF012
        "base_camera": {"eye": (0.3, 0.42, 0.45), "target": (0.7, 0.0, 0.22)},
        "overview": {"eye": (-0.8, 1.55, 1.7), "target": (-0.14, 0.0, 0.98)},
    }
    signals = {  # noqa: RUF012
        "handle_pos": Signal.vector(XYZ, "m", TRACKER, noise=TRACKER_NOISE_M),
        "goal_travel": Signal.vector(("travel",), "rad or m", COMMAND),
        "cabinet_pose": Signal.vector(POSE, "m", "privileged: the cabinet's exact pose"),
        "travel": Signal.vector(("position", "speed"), "rad or m", "privileged: the joint that has no encoder"),
    }

    settings: CabinetSettings

    @property
    def instruction(self) -> str:  # type: ignore[override]
        return f"Open the cabinet's {self.settings.part}."

    def objects(self) -> str:
        return _OBJECTS

    def place(self, setup: np.ndarray, streams: Streams) -> None:
        cabinet = setup["mocap"][self.rig.mocap("cabinet")]
        cabinet[:2] += streams.layout.uniform(-1, 1, 2) * _SHIFT_M
        cabinet[3:] = poses.from_yaw(streams.layout.uniform(-_TURN_RAD, _TURN_RAD))

    def sense(self, state: np.ndarray) -> Arrays:
        part = self.settings.part
        return {
            "handle_pos": self.grasp_pose(state)[:, :3],
            "goal_travel": np.full((len(state), 1), OPEN[part]),
            "cabinet_pose": state["mocap"][:, self.rig.mocap("cabinet")],
            "travel": np.hstack([state["qpos"][:, self.rig.qpos(part)], state["qvel"][:, self.rig.qvel(part)]]),
        }

    def grasp_pose(self, state: np.ndarray, further: float | np.ndarray = 0.0) -> np.ndarray:
        """Where the tool holds the handle, with the part opened `further` than it is."""
        qpos = state["qpos"].copy()
        qpos[:, self.rig.qpos(self.settings.part)] += further
        return self.rig.site_pose(self.settings.part, qpos, state["mocap"])

    def goal_position(self, state: np.ndarray) -> np.ndarray:
        return self.grasp_pose(state, (1 - self._opened(state)[:, None]) * OPEN[self.settings.part])[:, :3]

    def rewards(self, state: np.ndarray) -> Arrays:
        reach = np.linalg.norm(self.grasp_pose(state)[:, :3] - state["tool_pose"][:, :3], axis=1)
        return {"reach": -reach, "open": np.minimum(self._opened(state), 1) - 1, "success": 1.0 * self.success(state)}

    def success(self, state: np.ndarray) -> np.ndarray:
        return (self._opened(state) >= 1) & self.valid(state)

    def metrics(self, state: np.ndarray) -> Arrays:
        return {"opened": self._opened(state)}

    def measures(self, states: np.ndarray) -> dict[str, float]:
        x, y, _ = self.grasp_pose(states[:1])[0, :3].tolist()
        return {"start_x": x, "start_y": y, "final_opened": float(self._opened(states)[-1])}

    def _opened(self, state: np.ndarray) -> np.ndarray:
        """As a share of what counts as open."""
        return state["qpos"][:, self.rig.qpos(self.settings.part)][:, 0] / OPEN[self.settings.part]
