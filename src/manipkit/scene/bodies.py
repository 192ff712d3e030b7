"""Objects that are bodies of the MuJoCo model: a rigid shape, a mesh, or an articulation."""

import math
import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from manipkit.geometry import poses
from manipkit.robots.arm import Fields
from manipkit.robots.mjcf_files import gather_files, read_from_disk
from manipkit.robots.robot import Region, name_prefix
from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.scene.model import SceneModel
from manipkit.scene.objects import Bounds, Object
from manipkit.sim.mujoco.physics import ModelParameters

_BOX_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])


class Mjcf(NamedTuple):
    """An object's MJCF, which holds one top-level body, and the files that the MJCF refers to."""

    root: ElementTree.Element
    assets: dict[str, bytes]


class Body(Object):
    """An object with a body of its own in the model. A body with a free joint moves, and any other is fixed.

    `Scene.add` returns a copy that belongs to the scene. That copy finds its parts by name once, when the scene is
    compiled. A subclass can give each episode its own physics or colours by overriding `fields`, `parameters` and
    `colors`.
    """

    is_free: bool
    """Whether the object's body has a free joint."""
    is_graspable: bool
    """Whether the scene measures the object's contacts with the gripper's pads, which `is_grasping` needs."""
    keep_clear_of: Sequence[tuple[np.ndarray, float]] = ()
    """The circles that `scatter` keeps the object out of: x and y from the robot's base, and a radius, in metres."""
    preferred_region: Region | None = None
    """Where `scatter` puts the object if there is room, and otherwise puts it as near to as it can."""

    def __init__(self, words: str, name: str | None) -> None:
        """Take the words for instructions, and a name. Without a name, `Scene.add` makes one from the words."""
        self._words = words
        self.name = name or ""
        self._scene_model: SceneModel | None = None
        self._pad_sensors: dict[str, slice] = {}

    @abstractmethod
    def mjcf(self) -> Mjcf:
        """Give the object's MJCF, in which x and y are the world's, and z is 0 on the table top."""

    def fields(self) -> Fields:
        """List the fields that the object adds to set-ups and states, such as a size that each episode draws."""
        return []

    def parameters(self, setups: np.ndarray) -> ModelParameters:
        """Give the values of the model that differ in each episode, as `{(field, id): (worlds, ...) array}`."""
        return {}

    def colors(self, state: np.ndarray) -> Mapping[str, np.ndarray]:
        """Give the (worlds, 4) RGBA of the geoms whose colour depends on the state, by geom name."""
        return {}

    def color_groups(self) -> list[list[int]]:
        """List the ids of the object's geoms, in groups that a random appearance tints alike."""
        return [self.geom_ids.tolist()]

    def bind(self, scene_model: SceneModel) -> None:
        """Find the object's body in the compiled scene. The scene calls this."""
        self._scene_model = scene_model
        self._pad_sensors = {}

    @property
    def model(self) -> mujoco.MjModel:
        """The nominal model of the object's scene."""
        return self.scene_model.model

    @cached_property
    def body_ids(self) -> np.ndarray:
        """The ids of the object's bodies in the model, of which the first is the top-level body."""
        return np.flatnonzero(self.model.body_rootid == self.model.body(self.name).id)

    @cached_property
    def geom_ids(self) -> np.ndarray:
        """The ids of the object's geoms in the model."""
        return np.flatnonzero(np.isin(self.model.geom_bodyid, self.body_ids))

    @cached_property
    def mocap_index(self) -> int:
        """The row of a state's `mocap` that holds a fixed object's pose."""
        return int(self.model.body_mocapid[self.body_ids[0]])

    @cached_property
    def joints(self) -> "list[Joint]":
        """The named hinges and slides inside the object."""
        model = self.model
        is_simple = np.isin(model.jnt_type, [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)])
        joint_ids = np.flatnonzero(is_simple & np.isin(model.jnt_bodyid, self.body_ids))
        names = [model.joint(joint).name for joint in joint_ids]
        return [Joint(self, name) for name in names if name]

    def pose(self, state: np.ndarray) -> np.ndarray:
        """Give the object's (worlds, 7) position and quaternion, as a view of the state."""
        if self.is_free:
            return state["qpos"][..., self._qpos]
        return state["mocap"][..., self.mocap_index, :]

    def twist(self, state: np.ndarray) -> np.ndarray:
        """Give the object's (worlds, 6) linear and angular velocity. A fixed object's are zero."""
        if self.is_free:
            return state["qvel"][..., self._qvel]
        return np.zeros((*state.shape, 6))

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box around the object's geoms, with any joints at their initial positions."""
        return self._geom_bounds

    def pad_forces(self, state: np.ndarray, arm_name: str) -> np.ndarray:
        """Give the (worlds, 2) size of the force between the object and each pad of one arm, in newtons."""
        if not self.is_graspable:
            raise UsageError(
                f"The pads' contacts with {self.name} are not measured, so it cannot be grasped. A shape must not be "
                "fixed, and a fixed MjcfObject needs graspable=True."
            )
        if arm_name not in self._pad_sensors:
            first, second = (self.scene_model.sensor_slice(self.pad_sensor_name(arm_name, pad)) for pad in range(2))
            self._pad_sensors[arm_name] = slice(first.start, second.stop)
        forces = state["sensors"][:, self._pad_sensors[arm_name]].reshape(-1, 2, 3)
        return np.linalg.norm(forces, axis=2)

    def pad_sensor_name(self, arm_name: str, pad: int) -> str:
        """Name the sensor of the object's contact with pad 0 or pad 1 of an arm."""
        return f"{name_prefix(arm_name)}tool/pad_{pad}/{self.name}"

    def description(self, setup: np.ndarray | None = None) -> str:
        """Give the words for the object, which are the same in every episode."""
        return self._words

    def place(self, setup: np.ndarray, position: ArrayLike, yaw: float | None = None) -> None:
        """Set the object's position, and perhaps the yaw, in one episode's set-up."""
        position = np.asarray(position, float)
        if position.shape not in ((2,), (3,)) or not all(map(math.isfinite, position.tolist())):
            raise UsageError(f"The position of {self.name} must be finite x, y or x, y, z, not {position.tolist()}.")
        pose = self.pose(setup)
        pose[: len(position)] = position
        if yaw is not None:
            pose[3:] = poses.compose(poses.from_yaw(yaw), self.model.body_quat[self.body_ids[0]])

    @property
    def scene_model(self) -> SceneModel:
        """The compiled scene that holds the object."""
        if self._scene_model is None:
            raise UsageError(
                f"The {self._words} is not in a compiled scene. Use the object that `scene.add` returns, and read it "
                "only after `build`."
            )
        return self._scene_model

    @cached_property
    def _qpos(self) -> slice:
        return self.scene_model.qpos_slice(self.model.body_jntadr[self.body_ids[0]])

    @cached_property
    def _qvel(self) -> slice:
        return self.scene_model.qvel_slice(self.model.body_jntadr[self.body_ids[0]])

    @cached_property
    def _geom_bounds(self) -> Bounds:
        model = self.model
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        corners = []
        for geom in self.geom_ids:
            center, half_size = model.geom_aabb[geom].reshape(2, 3)
            geom_corners = center + half_size * _BOX_CORNERS
            corners.append(data.geom_xpos[geom] + geom_corners @ data.geom_xmat[geom].reshape(3, 3).T)
        body = data.body(self.name)
        local_corners = poses.to_frame(poses.pose(body.xpos, body.xquat), np.vstack(corners))
        low = local_corners.min(axis=0)
        high = local_corners.max(axis=0)
        return Bounds((low + high) / 2, (high - low) / 2)


class MjcfObject(Body):
    """An object that you write in MJCF, such as a mesh or a cabinet with a door."""

    def __init__(self, mjcf: str | os.PathLike[str], words: str | None = None, graspable: bool | None = None) -> None:
        """Read the object.

        Args:
            mjcf: MJCF text, or the `Path` of an MJCF file, whose meshes and textures are found beside the file.
                The `worldbody` holds one named body, which names the object. That body has a free joint, or no joint
                if the object is fixed. The body's `pos` has a z of 0 on the table top.
            words: The words for the object in an instruction. By default they are the name, without underscores.
            graspable: Whether `is_grasping` is to work on the object. By default that is so for a free object.
        """
        self._text, self._folder = _read_text(mjcf)
        body = _top_level_body(self._parse("").root)
        name = body.attrib["name"]
        super().__init__(words or name.replace("_", " "), name)

        joints = [joint.get("type") for joint in body.findall("joint")]
        joints += ["free" for _ in body.findall("freejoint")]
        if joints not in ([], ["free"]):
            raise UsageError(
                f"The top-level body {name} must have one free joint, or no joint. Put a hinge or a slide on a body "
                "inside it."
            )
        self.is_free = bool(joints)
        self.is_graspable = self.is_free if graspable is None else graspable

    def mjcf(self) -> Mjcf:
        """Give the MJCF that the object was made from."""
        return self._parse(f"{self.name}-")

    def joint(self, name: str) -> "Joint":
        """Name one of the object's hinges or slides. Call this in `build`, on the object that `scene.add` returns."""
        self._check_has("joint", name)
        return Joint(self, name)

    def site(self, name: str) -> "Site":
        """Name one of the object's sites. Call this in `build`, on the object that `scene.add` returns."""
        self._check_has("site", name)
        return Site(self, name)

    def _check_has(self, tag: str, name: str) -> None:
        names = [element.get("name", "") for element in self._parse("").root.iterfind(f"worldbody//{tag}")]
        if name not in names:
            raise unknown_name_error(f"{tag} of {self.name}", name, filter(None, names))

    def _parse(self, asset_prefix: str) -> Mjcf:
        try:
            root = ElementTree.fromstring(self._text)
            return Mjcf(root, gather_files(root, read_from_disk, asset_prefix, self._folder))
        except ElementTree.ParseError as error:
            raise UsageError(f"An object's MJCF is not XML: {error}. To read a file, give a pathlib.Path.") from None


class Joint:
    """A hinge of an object, whose values are in radians, or a slide, whose values are in metres."""

    def __init__(self, body: Body, name: str) -> None:
        self._body = body
        self.name = name

    @cached_property
    def qpos_index(self) -> int:
        """The joint's index in a state's `qpos`."""
        return int(self._body.model.joint(self.name).qposadr[0])

    @cached_property
    def _qvel_index(self) -> int:
        return int(self._body.model.joint(self.name).dofadr[0])

    def position(self, state: np.ndarray) -> np.ndarray:
        """Give the joint's (worlds,) position."""
        return state["qpos"][..., self.qpos_index]

    def velocity(self, state: np.ndarray) -> np.ndarray:
        """Give the joint's (worlds,) velocity."""
        return state["qvel"][..., self._qvel_index]

    def place(self, setup: np.ndarray, position: float) -> None:
        """Say at which position the joint starts in one episode."""
        setup["qpos"][self.qpos_index] = position


class Site:
    """A named frame on an object, such as where a handle is grasped."""

    def __init__(self, body: Body, name: str) -> None:
        self._body = body
        self.name = name

    @cached_property
    def _id(self) -> int:
        return self._body.model.site(self.name).id

    def pose(self, state: np.ndarray, qpos: np.ndarray | None = None) -> np.ndarray:
        """Give the site's (worlds, 7) pose in the world, at the state's joint positions or at (worlds, nq) `qpos`."""
        qpos = state["qpos"] if qpos is None else qpos
        return self._body.scene_model.site_pose(self._id, qpos, state["mocap"])

    def position(self, state: np.ndarray) -> np.ndarray:
        """Give the site's (worlds, 3) position in the world."""
        return self.pose(state)[:, :3]


def _read_text(mjcf: str | os.PathLike[str]) -> tuple[str, str]:
    """Return MJCF text, and the folder that the text's paths are relative to."""
    if isinstance(mjcf, str):
        return mjcf, ""
    path = Path(mjcf).absolute()
    try:
        return path.read_text("utf-8-sig"), path.parent.as_posix()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read the object {path}: {error}") from None


def _top_level_body(root: ElementTree.Element) -> ElementTree.Element:
    children = root.findall("worldbody/*")
    if [child.tag for child in children] != ["body"] or not children[0].get("name"):
        found = ", ".join(f"<{child.tag}>" for child in children) or "nothing"
        raise UsageError(
            f"An object's MJCF must be <mujoco><worldbody> around exactly one named <body>, and this holds {found}. "
            "Add each body to the scene as an object of its own."
        )
    return children[0]
