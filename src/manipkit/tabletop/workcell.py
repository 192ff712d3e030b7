"""A compiled scene with the robot's arms and the cameras. A workcell needs none of a task's code."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import mujoco
import numpy as np

from manipkit.control import units
from manipkit.control.action_modes import ACTION_MODES
from manipkit.control.calibration import check_motors
from manipkit.control.kinematics import KinematicChain
from manipkit.control.plant import Plant
from manipkit.control.units import GripperUnits, JointUnits
from manipkit.render.splats.scan import check_scan_file
from manipkit.robots.arm import Arm, ArmParts
from manipkit.robots.arm_files import ArmModel, load_own_arm, load_user_arm
from manipkit.robots.gripper import Gripper
from manipkit.robots.home import find_home
from manipkit.robots.makers_model import bundle_makers_model
from manipkit.robots.robot import Robot, name_prefix
from manipkit.runtime.assets import Asset
from manipkit.runtime.extras import require_extra
from manipkit.scene.arena import TABLE_ARENA
from manipkit.scene.backdrops import bundle_photos, read_backdrops
from manipkit.scene.model import SceneModel, compile_scene
from manipkit.scene.robot_meshes import RobotMeshes
from manipkit.scene.scan import PlacedScan
from manipkit.scene.source import SceneSource
from manipkit.tabletop.camera_rig import CameraRig
from manipkit.tabletop.workcell_settings import WorkcellSettings

SCENES_KEPT_BY_A_WORKER = 64
"""How many compiled scenes a worker keeps. The tasks of a dataset take turns, so all of theirs should fit."""


@dataclass(frozen=True)
class Blueprint:
    """All that a workcell is compiled from, apart from the user's settings. A dataset carries the same."""

    source: SceneSource
    robot: Robot
    default_fps: int
    """The rate of the task with this robot, unless the settings give another."""
    cameras: Mapping[str, Mapping[str, Any]]
    """The settings of every camera that can be asked for by name."""
    default_cameras: tuple[str, ...]
    home_pose: np.ndarray | None = None
    """The (7,) pose in which each TCP starts, in its arm's base frame, or (poses, 7) to try in turn."""
    home: np.ndarray | None = None
    """The (joints,) positions that give that pose, if they are known already."""
    file: Asset | None = None
    """The archive that `source` was read from, if the blueprint comes from a dataset."""
    robot_file: Asset | None = None
    """The file in which the robot travels, if the robot is a user's."""
    mesh_archive: Asset | None = None
    """The file in which a user's object travels, if the `objects` keyword names one."""


@dataclass(frozen=True)
class Workcell:
    """What every episode of a tabletop task shares."""

    blueprint: Blueprint
    settings: WorkcellSettings
    scene_model: SceneModel
    robot_name: str
    home: np.ndarray
    """The (joints,) positions in which each arm nominally starts."""
    camera_rig: CameraRig
    files: Mapping[str, Asset]
    """For each setting that names a file, a copy to use in that file's place on any machine."""

    @property
    def model(self) -> mujoco.MjModel:
        """The nominal model."""
        return self.scene_model.model

    @property
    def fps(self) -> int:
        """The number of actions in a second."""
        return self.settings.fps or self.blueprint.default_fps

    @property
    def substeps(self) -> int:
        """The number of physics steps in each control step."""
        assert self.settings.frame_skip is not None
        return self.settings.frame_skip

    @cached_property
    def arms(self) -> dict[str, Arm]:
        """The robot's arms by name, in the order of their actions."""
        arms = {}
        first_action = 0
        for parts in self.scene_model.arms:
            arms[parts.name] = self._make_arm(parts, first_action)
            first_action += len(arms[parts.name].controller.action_names)
        return arms

    @cached_property
    def robot_joints(self) -> dict[str, int]:
        """The id of each of the robot's joints, by observation name: an arm's own joints, and then its tool's."""
        names = [self.model.joint(joint).name for joint in range(self.model.njnt)]
        joints = {}
        for parts in self.scene_model.arms:
            with_tool_prefix = [joint for joint, name in enumerate(names) if name.startswith(parts.tool_prefix)]
            tool_joints = [joint for joint in with_tool_prefix if joint not in parts.joint_ids]
            for joint in [*parts.joint_ids, *tool_joints]:
                _, _, own_name = names[joint].partition("/")
                joints[self.arms[parts.name].prefix + own_name] = joint
        return joints

    @cached_property
    def robot_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices of `robot_joints` in `qpos`, and in `qvel`."""
        joint_ids = list(self.robot_joints.values())
        return self.model.jnt_qposadr[joint_ids], self.model.jnt_dofadr[joint_ids]

    def with_live_model(self, live_model: mujoco.MjModel) -> Self:
        """Return a workcell whose kinematics and images follow a single env's own, editable model."""
        scene_model = replace(self.scene_model, live_model=live_model)
        camera_rig = self.camera_rig
        if live_model is not self.scene_model.live_model:
            camera_rig = replace(camera_rig, scene_model=scene_model)
        return replace(self, scene_model=scene_model, camera_rig=camera_rig)

    def _make_arm(self, parts: ArmParts, first_action: int) -> Arm:
        robot = self.blueprint.robot
        chain = parts.read_chain(self.scene_model.present_model)
        joint_units, gripper_units = self._units(parts, chain)
        min_tcp_height = TABLE_ARENA.table_height + robot.tool.min_height_m
        base_height = self.model.body_pos[parts.base_body, 2] + parts.offset[2]
        plant = Plant(
            model=self.model,
            chain=chain,
            joint_names=parts.joint_names,
            joint_ids=parts.joint_ids,
            actuator_ids=parts.actuator_ids,
            home=self.home,
            rotates_tcp=robot.rotates_tcp,
            min_tcp_height_m=min_tcp_height - base_height,
            fps=self.fps,
            speeds=robot.speeds,
            servo=robot.servo,
            joint_units=joint_units,
            down=np.array(robot.home_orientation),
        )
        fingers = robot.tool.fingers
        return Arm(
            parts=parts,
            plant=plant,
            action_mode=ACTION_MODES[self.settings.action_mode or robot.action_mode](plant),
            gripper=Gripper(fingers, self.model, parts.tool_prefix, parts.name) if fingers else None,
            gripper_units=gripper_units,
            first_action=first_action,
            min_tcp_height=min_tcp_height,
            scale=robot.scale,
        )

    def _units(self, parts: ArmParts, chain: KinematicChain) -> tuple[JointUnits, GripperUnits]:
        robot = self.blueprint.robot
        in_radians = units.radians(parts.joint_names, chain.low, chain.high)
        if robot.motor_units is None or robot.tool.fingers is None:
            return in_radians, GripperUnits()

        prefix = name_prefix(parts.name)
        calibration = self.settings.calibration or {}
        spans_deg = {name.removeprefix(prefix): span for name, span in calibration.items() if name.startswith(prefix)}
        unit = self.settings.joint_units or robot.motor_units.default
        open_position, closed_position = robot.tool.fingers.travel
        return (
            units.lerobot_joint_units(in_radians, robot.motor_units, unit, spans_deg),
            units.lerobot_gripper_units(abs(open_position - closed_position), spans_deg),
        )


def compile_workcell(blueprint: Blueprint, settings: WorkcellSettings, files: Mapping[str, Asset]) -> Workcell:
    """Compile a scene under the user's settings.

    Args:
        blueprint: The scene and its robot.
        settings: The user's settings, with those that they left to the robot filled in.
        files: Files to read in place of those that the settings name, which a worker may not be able to see.
    """
    uses_device = settings.backend == "warp"
    if uses_device:
        require_extra("gpu", "The warp backend", "mujoco_warp")
    robot = blueprint.robot
    arm_model = _load_arm(robot, settings, files.get("arm_mjcf"))
    if settings.calibration is not None:
        motors = [name_prefix(arm) + motor for arm in robot.arms for motor in (*arm_model.joint_names, units.GRIPPER)]
        check_motors(settings.calibration, motors, robot.name)

    assert settings.fps is not None
    assert settings.frame_skip is not None
    timestep_s = 1 / (settings.fps * settings.frame_skip)
    compensates_gravity = robot.servo is None or settings.action_mode == "torque"
    scene_model = compile_scene(blueprint.source, robot, arm_model, timestep_s, compensates_gravity)

    home = blueprint.home
    if home is None:
        assert blueprint.home_pose is not None
        home = find_home(
            scene_model.model,
            arm_model,
            scene_model.arms,
            blueprint.home_pose,
            is_robot=scene_model.is_robot,
            table_height=TABLE_ARENA.table_height,
            any_roll=robot.tool.fingers is None,
        )

    carried_files = {"arm_mjcf": arm_model.bundle} if arm_model.bundle else {}
    if blueprint.robot_file:
        carried_files["robot"] = blueprint.robot_file
    if blueprint.mesh_archive:
        carried_files["objects"] = blueprint.mesh_archive
    scan = None
    if settings.splat is not None:
        carried_files["splat"] = files.get("splat") or check_scan_file(settings.splat)
        hidden_geoms = settings.splat_hides or ()
        scan = PlacedScan(
            file=carried_files["splat"],
            pose=settings.splat_pose,
            scale=settings.splat_scale,
            hidden=hidden_geoms,
            model=scene_model.model,
        )
    robot_meshes = None
    if settings.robot_meshes is not None:
        carried_files["robot_meshes"] = files.get("robot_meshes") or bundle_makers_model(settings.robot_meshes)
        robot_meshes = RobotMeshes(carried_files["robot_meshes"], settings.robot_meshes, scene_model, robot)
    camera_rig = CameraRig.of(scene_model, settings, blueprint.cameras, blueprint.default_cameras, scan, robot_meshes)
    if settings.backdrop is not None:
        carried_files["backdrop"] = files.get("backdrop") or bundle_photos(settings.backdrop, camera_rig.fixed_cameras)
        camera_rig = replace(camera_rig, backdrops=read_backdrops(carried_files["backdrop"]))

    workcell = Workcell(
        blueprint=blueprint,
        settings=settings,
        scene_model=scene_model,
        robot_name=arm_model.name,
        home=home,
        camera_rig=camera_rig,
        files=carried_files,
    )
    for arm in workcell.arms.values():
        arm.controller.mode.configure_actuators()
    return workcell


def _load_arm(robot: Robot, settings: WorkcellSettings, bundle: Asset | None) -> ArmModel:
    if settings.arm_mjcf is None:
        return load_own_arm(robot, settings.arm_joints, settings.arm_tool_site)
    with bundle.on_disk() if bundle else contextlib.nullcontext(settings.arm_mjcf) as file:
        return load_user_arm(file, settings.arm_joints, settings.arm_tool_site)
