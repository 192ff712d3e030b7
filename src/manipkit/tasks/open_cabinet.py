"""The arm opens a cabinet's door or drawer, by the handle."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from manipkit.authoring import (
    CLOSED,
    ArmExpert,
    Episode,
    EpisodeRng,
    MjcfObject,
    Move,
    Observations,
    Outcome,
    Role,
    Scene,
    TabletopSettings,
    TabletopTask,
    Term,
    register,
)
from manipkit.geometry import poses
from manipkit.sensors.terms import POSE, TRACKER_NOISE_M
from manipkit.skills.rules import norm, ramp
from manipkit.tabletop.settings import OptionalScale
from manipkit.world.observer import Arrays

GOAL_TRAVEL = {"door": 1.0, "drawer": 0.15}
"""How far each part has to move to count as open, in radians and in metres."""

_NOMINAL_XY_M = np.array([0.2, -0.03])
_MAX_SHIFT_M = (0.03, 0.08)
_MAX_YAW_RAD = 0.2
_POINTING_FORWARD = poses.from_matrix([[0, 0, 1], [0, -1, 0], [1, 0, 0]])  # The wrist camera is then on top.

# The cabinet's origin is at the foot of the front, which faces -x. The parts do not collide with one another.
# Each part has a joint of its own name, and a site of that name at the pose in which the TCP holds its handle.
_CABINET = """
<mujoco>
  <default>
    <default class="panel"><geom type="box" contype="2" rgba="0.93 0.92 0.88 1" density="400"/></default>
    <default class="front"><geom type="box" contype="2" rgba="0.3 0.47 0.55 1" density="400"/></default>
    <default class="handle"><geom type="capsule" size="0.008" contype="2" rgba="0.85 0.68 0.3 1"/></default>
  </default>
  <worldbody>
    <body name="cabinet" pos="0.2 -0.03 0" childclass="panel">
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


class CabinetSettings(TabletopSettings):
    """The keywords of the cabinet task, which is not randomised unless a `dr_scale` is given."""

    tunable_keys: ClassVar[tuple[str, ...]] = ("part", "dr_scale")

    dr_scale: OptionalScale = None
    part: Literal["door", "drawer"] = Field("door", description="door or drawer")


@register("open-cabinet", seconds=15)
class OpenCabinet(TabletopTask):
    """Open a cabinet's door or drawer by its handle."""

    settings_type = CabinetSettings
    settings: CabinetSettings

    def build(self, scene: Scene) -> None:
        """Add the cabinet, and point the gripper and the cameras at the cabinet's front."""
        self.cabinet = scene.add(MjcfObject(_CABINET))
        self.joint = self.cabinet.joint(self.settings.part)
        self.handle = self.cabinet.site(self.settings.part)
        self.goal_travel = GOAL_TRAVEL[self.settings.part]
        scene.start_tcp_at((0.48, 0.0, 0.32), _POINTING_FORWARD)
        scene.camera("base_camera", eye=(0.3, 0.42, 0.45), target=(0.7, 0.0, 0.22))
        scene.camera("overview", eye=(-0.8, 1.55, 1.7), target=(-0.14, 0.0, 0.98))

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Shift and turn the cabinet."""
        position = _NOMINAL_XY_M + rng.uniform(-1, 1, 2) * _MAX_SHIFT_M
        self.cabinet.place(setup, position, yaw=rng.uniform(-_MAX_YAW_RAD, _MAX_YAW_RAD))

    def instruction(self, setup: np.ndarray) -> str:
        """Name the part to open."""
        return f"Open the cabinet's {self.settings.part}."

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the part has moved far enough."""
        opened = self.opened(state)
        return Outcome(success=opened >= 1, metrics={"opened": opened})

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the handle, and having the part open."""
        return {
            "reach": -norm(self.handle.position(state) - self.arm.tcp_position(state)),
            "open": np.minimum(outcome.metrics["opened"], 1) - 1,
            "success": outcome.success.astype(float),
        }

    def observations(self) -> Observations:
        """Observe the handle, and how far the part should move."""

        def goal_travel(state: np.ndarray) -> np.ndarray:
            return np.full(len(state), self.goal_travel)

        def travel(state: np.ndarray) -> np.ndarray:
            return np.column_stack([self.joint.position(state), self.joint.velocity(state)])

        terms = [
            Term("handle_pos", self.handle.position, noise=TRACKER_NOISE_M),
            Term("goal_travel", goal_travel, components=("travel",), unit="rad or m", role=Role.COMMAND, frame=None),
            Term(
                "cabinet_pose",
                self.cabinet.pose,
                components=POSE,
                role=Role.PRIVILEGED,
                source="the cabinet's exact pose",
            ),
            Term(
                "travel",
                travel,
                components=("position", "speed"),
                unit="rad or m",
                role=Role.PRIVILEGED,
                frame=None,
                source="the joint that has no encoder",
            ),
        ]
        return Observations(terms)

    def summarize(self, episode: Episode) -> dict[str, Any]:
        """Give where the handle started in the world, and how far the part was open at the end."""
        x, y, _ = self.handle.position(episode.states[:1])[0].tolist()
        return {"start_x": x, "start_y": y, "final_opened": float(self.opened(episode.states[-1]))}

    def expert(self) -> "CabinetExpert":
        """Make the scripted expert."""
        return CabinetExpert(self)

    def opened(self, state: np.ndarray) -> np.ndarray:
        """Give how far the part is open, as a (worlds,) share of `goal_travel`."""
        return self.joint.position(state) / self.goal_travel

    def handle_position_after(self, state: np.ndarray, travel: float | np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) position that the handle would have if the part were opened further by `travel`."""
        qpos = state["qpos"].copy()
        qpos[:, self.joint.qpos_index] += travel
        return self.handle.pose(state, qpos)[:, :3]

    def goal_position(self, state: np.ndarray) -> np.ndarray:
        """Give where the handle will be once the part is open, for the viewer to mark."""
        return self.handle_position_after(state, (1 - self.opened(state)) * self.goal_travel)


class CabinetExpert(ArmExpert[OpenCabinet]):
    """Lines up in front of the handle, closes the fingers, and pulls along the handle's path."""

    revision = "grasp-and-pull-1"

    _STANDOFF_M = 0.08
    _PULL_LEAD: ClassVar = {"door": 0.035, "drawer": 0.01}  # In radians and in metres.
    # With the fingers between these widths, they hold the handle. Below the first, they have missed.
    _EMPTY_WIDTH_M = 0.008
    _HOLDING_WIDTH_M = 0.022
    _MAX_HELD_DISTANCE_M = 0.025  # From the TCP to the handle.
    # The fingers are around the handle within these limits.
    _MAX_DISTANCE_M = 0.008
    _MAX_MISALIGNMENT_RAD = 0.15
    # Over each of these ranges, and below this width, the TCP's target backs off from the handle to the standoff.
    _SIDEWAYS_RAMP_M = (0.01, 0.025)
    _MISALIGNMENT_RAMP_RAD = (0.1, 0.25)
    _MIN_OPEN_WIDTH_M = 0.05

    def moves(self, state: np.ndarray) -> list[Move]:
        """Pull a held handle, and close if the handle is between the fingers. Otherwise line up and move in."""
        task = self.task
        grasp = poses.pose(task.handle.position(state), self.orientation(state))
        offset = poses.to_frame(grasp, self.arm.tcp_pose(state))
        distance = norm(offset[:, :3])
        sideways = norm(offset[:, :2])
        misalignment = norm(poses.as_rotvec(offset[:, 3:]))
        width = self.arm.gripper.width(state)

        is_not_empty = width > self._EMPTY_WIDTH_M
        is_held = (distance < self._MAX_HELD_DISTANCE_M) & (width < self._HOLDING_WIDTH_M) & is_not_empty
        is_around = (distance < self._MAX_DISTANCE_M) & (misalignment < self._MAX_MISALIGNMENT_RAD) & is_not_empty
        lead = self._PULL_LEAD[task.settings.part]
        is_open = task.opened(state) > 1 + lead / task.goal_travel

        # The TCP stands off until it is in line with the handle, turned, and open.
        not_in_line = ramp(sideways, *self._SIDEWAYS_RAMP_M)
        not_aligned = ramp(misalignment, *self._MISALIGNMENT_RAMP_RAD)
        not_ready = np.where(width < self._MIN_OPEN_WIDTH_M, 1.0, np.maximum(not_in_line, not_aligned))
        standoff = np.outer(not_ready, [0, 0, -self._STANDOFF_M])
        return [
            Move("hold", is_held & is_open, grasp[:, :3], CLOSED),
            Move("pull", is_held, task.handle_position_after(state, lead), CLOSED),
            Move("grasp", is_around, grasp[:, :3], CLOSED),
            Move("approach", True, poses.from_frame(grasp, standoff)),
        ]

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Face the handle, which may turn between the pads, so the wrist follows only half of a door's swing."""
        handle_orientation = self.task.handle.pose(state)[:, 3:]
        if self.task.settings.part == "drawer":
            return handle_orientation
        return poses.compose(poses.from_yaw(-self.task.joint.position(state) / 2), handle_orientation)
