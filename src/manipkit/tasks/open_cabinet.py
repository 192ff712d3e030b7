"""The arm opens a cabinet's door or drawer, by the handle."""

import math
from typing import Any, ClassVar, Literal, NamedTuple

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
from manipkit.scene.appearance import Look
from manipkit.scene.fitting import aim_base_camera, grip_scale, scale_mjcf
from manipkit.sensors.terms import POSE, TRACKER_NOISE_M
from manipkit.skills.rules import angle_between, norm, ramp
from manipkit.tabletop.settings import OptionalScale
from manipkit.world.observer import Arrays

# Every length in this file is for the UR5e, and is fitted to the robot's reach or to its gripper.
DOOR_GOAL_RAD = 1.0
DRAWER_GOAL_M = 0.15

_HANDLE_RADIUS_M = 0.008
_HANDLE_STANDOFF_M = 0.055
_DRAWER_TRAVEL_M = 0.18
_DOOR_DAMPING = 0.3
_DOOR_ARMATURE = 0.01
# A small arm's hand is hardly shorter than a large one's. So this much of the way to the cabinet does not shrink.
_HAND_LENGTH_M = 0.16
# These three are in the base frame, and the rest is in the world.
_TCP_START_M = (0.48, 0.0, 0.32)
_BASE_CAMERA_EYE_M = (0.3, 0.42, 0.45)
_BASE_CAMERA_TARGET_M = (0.7, 0.0, 0.22)
_OVERVIEW_EYE_M = (-0.8, 1.55, 1.7)
_OVERVIEW_TARGET_M = (-0.14, 0.0, 0.98)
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
    <default class="handle">
      <geom type="capsule" size="{handle_radius}" contype="2" rgba="0.85 0.68 0.3 1"/>
    </default>
  </default>
  <worldbody>
    <body name="cabinet" pos="{x} {y} 0" childclass="panel">
      <geom name="top" pos="0.095 0 0.432" size="0.095 0.17 0.008"/>
      <geom name="shelf" pos="0.095 0 0.3" size="0.09 0.16 0.005"/>
      <geom name="plinth" pos="0.095 0 0.02" size="0.09 0.16 0.02"/>
      <geom name="left_side" pos="0.095 0.164 0.212" size="0.095 0.006 0.212"/>
      <geom name="right_side" pos="0.095 -0.164 0.212" size="0.095 0.006 0.212"/>
      <geom name="back" pos="0.187 0 0.212" size="0.003 0.16 0.212"/>
      <body name="door" pos="-0.008 -0.168 0.17">
        <joint name="door" axis="0 0 1" range="0 110" damping="{door_damping}" armature="{door_armature}"/>
        <geom name="door_surface" class="front" pos="0 0.168 0" size="0.007 0.168 0.127"/>
        <geom name="door/handle" class="handle" fromto="-{standoff} 0.27 -0.02 -{standoff} 0.27 0.1"/>
        <geom name="door/handle_top" class="handle" fromto="-{standoff} 0.27 0.1 0 0.27 0.1"/>
        <geom name="door/handle_bottom" class="handle" fromto="-{standoff} 0.27 -0.02 0 0.27 -0.02"/>
        <site name="door" pos="-{standoff} 0.27 0.04" xyaxes="0 0 1 0 -1 0" group="4"/>
      </body>
      <body name="drawer" pos="-0.008 0 0.365">
        <joint name="drawer" type="slide" axis="-1 0 0" range="0 {drawer_travel}" damping="8"/>
        <geom name="drawer_front" class="front" size="0.007 0.168 0.062"/>
        <geom name="drawer_bottom" pos="0.095 0 -0.052" size="0.09 0.152 0.003"/>
        <geom name="drawer_left" pos="0.095 0.152 -0.01" size="0.09 0.003 0.045"/>
        <geom name="drawer_right" pos="0.095 -0.152 -0.01" size="0.09 0.003 0.045"/>
        <geom name="drawer_back" pos="0.185 0 -0.01" size="0.003 0.152 0.045"/>
        <geom name="drawer/handle" class="handle" fromto="-{standoff} -0.06 0 -{standoff} 0.06 0"/>
        <geom name="drawer/handle_left" class="handle" fromto="-{standoff} 0.06 0 0 0.06 0"/>
        <geom name="drawer/handle_right" class="handle" fromto="-{standoff} -0.06 0 0 -0.06 0"/>
        <site name="drawer" pos="-{standoff} 0 0" xyaxes="0 1 0 0 0 1" group="4"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""


class Attitude(NamedTuple):
    """How a hand differs from one that faces the handle and is level."""

    pitch_deg: float
    """How far the hand looks down."""
    is_upside_down: bool = False

    def apply(self, level: np.ndarray) -> np.ndarray:
        """Turn (..., 4) level orientations of the TCP into this attitude."""
        left = np.cross([0, 0, 1], poses.rotate(level, [0, 0, 1]))
        pitched = poses.compose(poses.from_rotvec(math.radians(self.pitch_deg) * left), level)
        return poses.compose(pitched, poses.from_yaw(math.pi if self.is_upside_down else 0.0))


# Not every wrist can hold a hand level so near the table. A robot starts in the first of these that it can.
_ATTITUDES = [Attitude(pitch, is_upside_down) for pitch in (0, 60, 30) for is_upside_down in (False, True)]
_START_ORIENTATIONS = np.array([attitude.apply(_POINTING_FORWARD) for attitude in _ATTITUDES])


class CabinetSettings(TabletopSettings):
    """The keywords of the cabinet task."""

    tunable_keys: ClassVar[tuple[str, ...]] = ("part", "dr_scale")

    part: Literal["door", "drawer"] = Field("door", description="door or drawer")


@register("open-cabinet", seconds=15, env_id="manipkit/OpenCabinet-v1")
class OpenCabinet(TabletopTask):
    """Open a cabinet's door or drawer by its handle."""

    settings_type = CabinetSettings
    settings: CabinetSettings

    def build(self, scene: Scene) -> None:
        """Add the cabinet, and point the gripper and the cameras at the cabinet's front."""
        scale = self.robot.scale
        # This is how much farther away the work lies, in the UR5e's metres.
        self._setback = np.array([_HAND_LENGTH_M * (1 / scale - 1), 0, 0])
        self._nominal_xy = _NOMINAL_XY_M + self._setback[:2]
        self.cabinet = scene.add(_make_cabinet(scene.fit(self._nominal_xy), scale, grip_scale(self.robot)))
        self.joint = self.cabinet.joint(self.settings.part)
        self.handle = self.cabinet.site(self.settings.part)
        self.goal_travel = DOOR_GOAL_RAD if self.settings.part == "door" else scale * DRAWER_GOAL_M

        scene.start_tcp_at(scale * (self._setback + _TCP_START_M), _START_ORIENTATIONS)
        aim_base_camera(scene, self._setback + _BASE_CAMERA_EYE_M, self._setback + _BASE_CAMERA_TARGET_M, 0.65)
        overview_eye = scene.fit(self._setback + _OVERVIEW_EYE_M)
        overview_target = scene.fit(self._setback / 2 + _OVERVIEW_TARGET_M)
        scene.camera("overview", eye=tuple(overview_eye.tolist()), target=tuple(overview_target.tolist()))

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Shift and turn the cabinet."""
        position = self.scene.fit(self._nominal_xy + rng.uniform(-1, 1, 2) * _MAX_SHIFT_M)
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
            "reach": -norm(self.handle.position(state) - self.arm.grasp_position(state)),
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


class CabinetSettingsV0(CabinetSettings):
    """The defaults of the first version."""

    dr_scale: OptionalScale = None
    look: Look = Field("wild", description="desk or wild")


@register("open-cabinet", seconds=15)
class OpenCabinetV0(OpenCabinet):
    """The first version of the cabinet task, which is not randomised unless a `dr_scale` is given."""

    settings_type = CabinetSettingsV0


class CabinetExpert(ArmExpert[OpenCabinet]):
    """Lines up in front of the handle, closes the fingers, and pulls along the handle's path."""

    revision = "grasp-and-pull-1"
    steers_grasp_point = True

    _STANDOFF_M = 0.08
    _HIGH_GRASP_M = 0.04  # A hand that looks down takes an upright handle this far above the middle, to clear its palm.
    _DOOR_LEAD_RAD = 0.035
    _DRAWER_LEAD_M = 0.01
    _LEAD_FPS = 20  # At a lower rate the lead grows, or the pull would be slower.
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
    _FIXED_JAW_SLACK_SHARE = 1 / 3  # Of the width. One jaw closes faster than the arm can centre the handle.

    def __init__(self, task: OpenCabinet) -> None:
        super().__init__(task)
        # The hand keeps the attitude in which it starts.
        self._attitude = _ATTITUDES[angle_between(_START_ORIENTATIONS, self.arm.home_pose[None, 3:]).argmin()]
        self._grasp_offset = np.zeros(3)
        if self._attitude.pitch_deg and task.settings.part == "door":
            self._grasp_offset[2] = self.arm.scale * self._HIGH_GRASP_M

        # The hand leads the handle by the same distance on any cabinet, since a soft arm needs that to pull.
        lead = self._DOOR_LEAD_RAD / self.arm.scale if task.settings.part == "door" else self._DRAWER_LEAD_M
        self._lead = lead * max(self._LEAD_FPS / task.fps, 1)

    def moves(self, state: np.ndarray) -> list[Move]:
        """Pull a held handle, and close if the handle is between the fingers. Otherwise line up and move in."""
        task = self.task
        arm = self.arm
        grasp = poses.pose(task.handle.position(state) + self._grasp_offset, self.orientation(state))
        offset = poses.to_frame(grasp, poses.pose(arm.grasp_position(state), arm.tcp_pose(state)[:, 3:]))
        misalignment = norm(poses.as_rotvec(offset[:, 3:]))

        if not arm.gripper.is_centered:
            slack = self._FIXED_JAW_SLACK_SHARE * arm.gripper.width(state)
            offset[:, 1] -= offset[:, 1].clip(-slack, slack)

        # These are measured as if the gripper had the size of the UR5e's.
        gripper_scale = grip_scale(task.robot)
        distance = norm(offset[:, :3]) / gripper_scale
        sideways = norm(offset[:, :2]) / gripper_scale
        width = arm.gripper.width(state) / gripper_scale

        is_not_empty = width > self._EMPTY_WIDTH_M
        is_held = (distance < self._MAX_HELD_DISTANCE_M) & (width < self._HOLDING_WIDTH_M) & is_not_empty
        is_around = (distance < self._MAX_DISTANCE_M) & (misalignment < self._MAX_MISALIGNMENT_RAD) & is_not_empty
        is_open = task.opened(state) > 1 + self._lead / task.goal_travel

        # The TCP stands off until it is in line with the handle, turned, and open.
        not_in_line = ramp(sideways, *self._SIDEWAYS_RAMP_M)
        not_aligned = ramp(misalignment, *self._MISALIGNMENT_RAMP_RAD)
        not_ready = np.where(width < self._MIN_OPEN_WIDTH_M, 1.0, np.maximum(not_in_line, not_aligned))
        standoff = np.outer(not_ready, [0, 0, -arm.scale * self._STANDOFF_M])
        return [
            Move("hold", is_held & is_open, grasp[:, :3], CLOSED),
            Move("pull", is_held, task.handle_position_after(state, self._lead) + self._grasp_offset, CLOSED),
            Move("grasp", is_around, grasp[:, :3], CLOSED),
            Move("approach", True, poses.from_frame(grasp, standoff)),
        ]

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Face the handle, which may turn between the pads, so the wrist follows only half of a door's swing."""
        handle_pose = self.task.handle.pose(state)
        facing = handle_pose[:, 3:]
        if self.task.settings.part == "door":
            facing = poses.compose(poses.from_yaw(-self.task.joint.position(state) / 2), facing)
        wanted = poses.pose(handle_pose[:, :3], self._attitude.apply(facing))
        return self.arm.nearest_orientations(state, wanted)


def _make_cabinet(position: np.ndarray, scale: float, gripper_scale: float) -> MjcfObject:
    """Make a cabinet for an arm of this scale. Its handles suit the gripper, and take the same force at any size."""
    x, y = position / scale  # `scale_mjcf` multiplies every length by the scale again.
    mjcf = _CABINET.format(
        x=x,
        y=y,
        handle_radius=_HANDLE_RADIUS_M * gripper_scale / scale,
        standoff=_HANDLE_STANDOFF_M * max(gripper_scale / scale, 1),
        drawer_travel=_DRAWER_TRAVEL_M * scale,
        door_damping=_DOOR_DAMPING * scale**2,
        door_armature=_DOOR_ARMATURE * scale**2,
    )
    return MjcfObject(scale_mjcf(mjcf, scale))
