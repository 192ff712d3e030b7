"""Compiles an arena, a robot and objects into one MuJoCo model, and finds their parts by name."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.kinematics import KinematicTree
from manipkit.robots.arm import ArmParts
from manipkit.robots.arm_files import ArmModel
from manipkit.robots.robot import Robot, name_prefix
from manipkit.runtime.errors import UsageError
from manipkit.scene.arena import MOUNT_BODY, TABLE_BODY
from manipkit.scene.source import SceneSource
from manipkit.scene.textures import side_of

_TOOL_CONTACT_TYPE = 4  # In our models, the parts of a tool have this `contype`, and no affinity for it.


def tool_prefix(robot: Robot, arm_name: str) -> str:
    """Give what the names of the parts of an arm's tool begin with in the model."""
    return f"{name_prefix(arm_name)}tool/" if robot.tool.mjcf else _arm_prefix(arm_name)


@dataclass(frozen=True)
class SceneModel:
    """A compiled scene."""

    spec: mujoco.MjSpec
    model: mujoco.MjModel
    """The nominal model. Simulators make copies, and give those each episode's own physics."""
    arms: tuple[ArmParts, ...]
    live_model: mujoco.MjModel | None = None
    """A single env's own copy, which users may edit. Kinematics and images then follow that copy."""

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the unpicklable spec, which only the Warp renderer reads, so that a skill can be pickled."""
        return {"spec": None, "model": self.model, "arms": self.arms, "live_model": self.live_model}

    @property
    def present_model(self) -> mujoco.MjModel:
        """The model that kinematics and images follow."""
        return self.live_model or self.model

    @cached_property
    def is_robot(self) -> np.ndarray:
        """(bodies,) whether each body is part of an arm or a tool."""
        is_on_mount = self.model.body_rootid == self.model.body(MOUNT_BODY).id
        return is_on_mount & (self.model.body_mocapid < 0)

    @cached_property
    def mount_mocap(self) -> int:
        """The row of a state's `mocap` that holds the pose of the robot's base."""
        return int(self.model.body(MOUNT_BODY).mocapid[0])

    @cached_property
    def table_mocap(self) -> int:
        """The row of a state's `mocap` that holds the pose of the centre of the table top."""
        return int(self.model.body(TABLE_BODY).mocapid[0])

    @cached_property
    def _kinematic_tree(self) -> KinematicTree:
        return KinematicTree(self.present_model)

    def qpos_slice(self, joint_id: int) -> slice:
        """Give a joint's part of `qpos`."""
        joint = self.model.joint(joint_id)
        return slice(joint.qposadr[0], joint.qposadr[0] + len(joint.qpos0))

    def qvel_slice(self, joint_id: int) -> slice:
        """Give a joint's part of `qvel`."""
        joint = self.model.joint(joint_id)
        return slice(joint.dofadr[0], joint.dofadr[0] + len(joint.damping))

    def sensor_slice(self, name: str) -> slice:
        """Give a sensor's part of a state's `sensors`."""
        sensor = self.model.sensor(name)
        return slice(sensor.adr[0], sensor.adr[0] + sensor.dim[0])

    def site_pose(self, site_id: int, qpos: np.ndarray, mocap: np.ndarray) -> np.ndarray:
        """Give a site's (worlds, 7) pose in the world, from (worlds, nq) and (worlds, mocap bodies, 7) values."""
        model = self.present_model
        body_poses = self._kinematic_tree.body_poses(qpos, mocap)[:, model.site_bodyid[site_id]]
        return poses.from_frame(body_poses, poses.pose(model.site_pos[site_id], model.site_quat[site_id]))


def compile_scene(
    source: SceneSource,
    robot: Robot,
    arm: ArmModel,
    timestep_s: float,
    compensates_gravity: bool,
) -> SceneModel:
    """Compile the scene, with a copy of `arm` and of the tool for each of the robot's arms."""
    try:
        spec = mujoco.MjSpec.from_string(source.scene_mjcf, assets=source.assets)
    except ValueError as error:
        raise UsageError(f"MuJoCo cannot read the scene's objects: {_on_one_line(error)}") from None
    spec.option.timestep = timestep_s
    for name, pixels in source.textures.items():
        side = side_of(pixels)
        texture = spec.add_texture(name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, width=side, height=side, nchannel=3)
        texture.data = pixels
    try:
        with warnings.catch_warnings():
            # MuJoCo warns if the objects have files and the arm has none, though that matters only to a nested attach.
            warnings.filterwarnings("ignore", "Attaching a child without asset dict")
            for arm_name in robot.arms:
                _attach_arm(spec, robot, arm, arm_name)
        for body in spec.body(MOUNT_BODY).find_all("body"):
            body.gravcomp = float(compensates_gravity)
        model = spec.compile()
    except ValueError as error:
        raise UsageError(f"Cannot compile the scene with the arm {arm.name}: {_on_one_line(error)}") from None
    arms = tuple(_find_parts(model, robot, arm, arm_name) for arm_name in robot.arms)
    return SceneModel(spec, model, arms)


def _attach_arm(spec: mujoco.MjSpec, robot: Robot, arm: ArmModel, arm_name: str) -> None:
    """Add an arm with the tool, and with a motor on each joint, which an action mode may make a servo."""
    prefix = _arm_prefix(arm_name)
    number = list(robot.arms).index(arm_name)
    spec.attach(
        _touching_earlier_tools(arm.spec.copy(), number),
        prefix=prefix,
        frame=spec.body(MOUNT_BODY).add_frame(pos=robot.arms[arm_name]),
    )
    if robot.tool.mjcf:
        tool = mujoco.MjSpec.from_string(robot.tool.mjcf, assets=dict(robot.assets))
        spec.attach(
            _touching_earlier_tools(tool, number), prefix=tool_prefix(robot, arm_name), site=prefix + arm.flange_site
        )
    for joint_name, limit in zip(arm.joint_names, arm.torque_limits, strict=True):
        joint = spec.joint(prefix + joint_name)
        joint.actgravcomp = True
        joint.actfrclimited = True
        joint.actfrcrange = (-limit, limit)
        spec.add_actuator(
            name=_actuator_name(arm_name, joint_name),
            target=joint.name,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
            biastype=mujoco.mjtBias.mjBIAS_AFFINE,
        )


def _touching_earlier_tools(spec: mujoco.MjSpec, arm_number: int) -> mujoco.MjSpec:
    """Give an arm's tool a contact type of its own, so that it ignores itself but touches the other arms' tools."""
    own_type = _TOOL_CONTACT_TYPE << arm_number
    earlier_types = own_type - _TOOL_CONTACT_TYPE
    for geom in spec.geoms:
        if geom.contype == _TOOL_CONTACT_TYPE:
            geom.contype = own_type
            geom.conaffinity |= earlier_types
    return spec


def _find_parts(model: mujoco.MjModel, robot: Robot, arm: ArmModel, arm_name: str) -> ArmParts:
    return ArmParts(
        name=arm_name,
        joint_names=arm.joint_names,
        joint_ids=np.array([model.joint(_arm_prefix(arm_name) + name).id for name in arm.joint_names]),
        actuator_ids=np.array([model.actuator(_actuator_name(arm_name, name)).id for name in arm.joint_names]),
        tool_prefix=tool_prefix(robot, arm_name),
        tcp_site=tool_prefix(robot, arm_name) + robot.tool.tcp_site,
        base_body=model.body(MOUNT_BODY).id,
        offset=np.array(robot.arms[arm_name], float),
        approach_first=arm.bundle is None,  # Datasets of an `arm_mjcf` arm were recorded with the plain rule.
    )


def _arm_prefix(arm_name: str) -> str:
    return f"{name_prefix(arm_name)}arm/"


def _actuator_name(arm_name: str, joint_name: str) -> str:
    return f"{name_prefix(arm_name)}drive/{joint_name}"


def _on_one_line(error: Exception) -> str:
    return " ".join(str(error).split())
