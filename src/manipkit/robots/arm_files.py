"""Reads the MJCF of a bare arm, ours or a user's, and prepares the arm to stand in a scene."""

import functools
import itertools
import math
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from manipkit.files.paths import user_path
from manipkit.robots.mjcf_files import gather_files, unzipped, zipped
from manipkit.robots.robot import Robot
from manipkit.runtime.assets import Asset, is_named_by_content
from manipkit.runtime.errors import UsageError, unknown_name_error

_MODEL_FILE = "model.xml"
# These elements describe a whole scene, and the arena has its own.
SCENE_WIDE_TAGS = ("option", "size", "visual", "statistic", "keyframe")
SIMPLE_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_MIN_JOINTS = 3
_GRAVITY_M_S2 = 9.81
# Our tools take up the space this far from the flange's z axis, and between these distances along it.
_TOOL_RADIUS_M = 0.035
_TOOL_SPAN_M = (0.025, 0.15)


@dataclass(frozen=True)
class ArmModel:
    """A bare arm with no actuators on the joints, which a scene can attach."""

    name: str
    spec: mujoco.MjSpec
    joint_names: tuple[str, ...]
    """The joints from the base to the flange."""
    flange_site: str
    """The site on which a tool is mounted, with z pointing out of the flange."""
    torque_limits: np.ndarray
    """(joints,) in newton metres."""
    initial_guess: np.ndarray
    """The (joints,) positions, in radians, from which the search for a task's home begins."""
    bundle: Asset | None = None
    """A user's arm with the meshes and textures, as an .mjz archive."""


def load_own_arm(robot: Robot, joint_names: tuple[str, ...] | None, flange_site: str | None) -> ArmModel:
    """Load a robot's own arm. The joints and the site are the `arm_joints` and `arm_tool_site` settings."""
    flange_site = flange_site or robot.flange_site
    if robot.assets:
        arm = _prepare({_MODEL_FILE: robot.arm_mjcf.encode(), **robot.assets}, joint_names, flange_site)
    else:
        arm = _prepare_text(robot.arm_mjcf, joint_names, flange_site)
    return replace(arm, name=robot.robot_type)


def load_user_arm(file: str | Path, joint_names: Sequence[str] | None, flange_site: str | None) -> ArmModel:
    """Load the arm that the `arm_mjcf`, `arm_joints` and `arm_tool_site` settings name.

    Raises:
        UsageError: The file cannot be read, does not fit the settings, or has a gripper of its own.
    """
    path = user_path(file)
    if not path.is_file():
        raise UsageError(f"arm_mjcf: {path} is not a file. Give an MJCF file of the arm.")
    try:
        files = _bundle_files(path)
        arm = _prepare(files, joint_names, flange_site)
        # An arm that a dataset or a checkpoint carries must open as it was recorded.
        if not is_named_by_content(path):
            _refuse_own_tool(arm)
    except UsageError:
        raise
    except (ValueError, KeyError, mujoco.FatalError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise UsageError(f"Cannot load the arm {path}: {' '.join(str(error).split())}") from None
    return replace(arm, bundle=Asset.from_bytes(zipped(files), ".mjz"))


def _bundle_files(path: Path) -> dict[str, bytes]:
    """Give the files of the arm's bundle. The arm is always built from those, since saving rounds the numbers."""
    with tempfile.TemporaryDirectory() as folder:
        if path.suffix != ".mjz":
            spec = mujoco.MjSpec.from_file(str(path))
            path = Path(folder, "model.mjz")
            spec.encode(str(path), spec.compile())
        encoded = unzipped(path)
    # MuJoCo names the files in its archive after their folders on this machine.
    root = ElementTree.fromstring(encoded[_MODEL_FILE])
    assets = gather_files(root, encoded.get, "arm-")
    return {_MODEL_FILE: ElementTree.tostring(root), **assets}


@functools.lru_cache(8)
def _prepare_text(mjcf: str, joint_names: tuple[str, ...] | None, flange_site: str) -> ArmModel:
    """Prepare an arm that needs no other file. Scenes attach copies, so one arm serves them all."""
    return _prepare({_MODEL_FILE: mjcf.encode()}, joint_names, flange_site)


def _prepare(files: dict[str, bytes], joint_names: Sequence[str] | None, flange_site: str | None) -> ArmModel:
    assets = {name: content for name, content in files.items() if name != _MODEL_FILE}
    model = mujoco.MjModel.from_xml_string(files[_MODEL_FILE].decode(), assets)
    flange_site = _choose_flange_site(model, flange_site)
    joint_ids = find_arm_joints(model, model.site(flange_site).bodyid[0], flange_site, joint_names, "arm_joints")
    joint_names = tuple(model.joint(joint).name for joint in joint_ids)

    root = ElementTree.fromstring(files[_MODEL_FILE])
    _strip_scenery_and_actuators(root, joint_names)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, "unicode"), assets=assets)

    qpos = model.key_qpos[0] if model.nkey else model.qpos0
    torque_limits = np.array([torque_limit(model, joint) for joint in joint_ids])
    return ArmModel(
        name=spec.modelname,
        spec=spec,
        joint_names=joint_names,
        flange_site=flange_site,
        torque_limits=torque_limits,
        initial_guess=qpos[model.jnt_qposadr[joint_ids]],
    )


def _choose_flange_site(model: mujoco.MjModel, requested: str | None) -> str:
    sites = [model.site(site).name for site in range(model.nsite) if model.site(site).name]
    if requested is None and len(sites) != 1:
        listed = ", ".join(sites) or "none"
        raise UsageError(f"Give arm_tool_site, the site where tools are mounted. The arm has: {listed}.")
    site = requested or sites[0]
    if site not in sites:
        raise unknown_name_error("arm_tool_site", site, sites)
    return site


def subtree(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Mark, as (bodies,), a body and all that it carries."""
    is_carried = np.arange(model.nbody) == body
    for later in range(body + 1, model.nbody):  # A body comes after its parent.
        is_carried[later] = is_carried[model.body_parentid[later]]
    return is_carried


def joints_to_body(model: mujoco.MjModel, body: int) -> list[int]:
    """List the joints between the world and a body, from the base outwards."""
    joint_ids: list[int] = []
    while body:
        first = model.body_jntadr[body]
        joint_ids = [*range(first, first + model.body_jntnum[body]), *joint_ids]
        body = model.body_parentid[body]
    return joint_ids


def find_arm_joints(model: mujoco.MjModel, body: int, end: str, requested: Sequence[str] | None, key: str) -> list[int]:
    """Find the joints of the arm that ends at a body. Joints that the user names must be exactly those.

    Args:
        model: The model that holds the arm.
        body: The id of the arm's last body.
        end: What the user calls the end of the arm, for messages.
        requested: The joints that the user named, if any.
        key: The setting in which the user named them, for messages.
    """
    joint_ids = joints_to_body(model, body)
    all_names = [model.joint(joint).name for joint in range(model.njnt)]
    for name in requested or ():
        if name not in all_names:
            raise unknown_name_error("joint", name, filter(None, all_names))
    names = [all_names[joint] for joint in joint_ids]
    if requested is not None and list(requested) != names:
        raise UsageError(f"{key} must be the joints from the base to {end}, in order: {', '.join(names)}.")
    are_simple = np.isin(model.jnt_type[joint_ids], SIMPLE_JOINTS).all()
    if len(joint_ids) < _MIN_JOINTS or not all(names) or not are_simple:
        raise UsageError(f"{end} must be moved by three or more named hinges or slides, not by {names}.")
    return joint_ids


def _strip_scenery_and_actuators(root: ElementTree.Element, joint_names: Sequence[str]) -> None:
    """Remove, in place, what the arena provides and the actuators that the action mode replaces."""
    parents = [root, *root.iter("body"), *root.findall("worldbody"), *root.findall("actuator"), *root.findall("asset")]
    for parent in parents:
        for child in list(parent):
            is_world_light = parent.tag == "worldbody" and child.tag == "light"
            is_scenery = is_world_light or child.get("type") in ("plane", "skybox")
            if is_scenery or child.tag in SCENE_WIDE_TAGS or child.get("joint") in joint_names:
                parent.remove(child)


def torque_limit(model: mujoco.MjModel, joint: int) -> float:
    """Give the joint's own limit, or else the actuator's, or else enough to lift the whole arm at arm's length."""
    if model.jnt_actfrclimited[joint]:
        return np.abs(model.jnt_actfrcrange[joint]).max()
    limit = max(model.body_mass.sum() * _GRAVITY_M_S2 * model.stat.extent, 1.0)
    drives_a_joint = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    for actuator in np.flatnonzero(drives_a_joint & (model.actuator_trnid[:, 0] == joint)):
        force = actuator_force_limit(model, int(actuator))
        if math.isfinite(force):
            limit = abs(model.actuator_gear[actuator, 0]) * force
    return limit


def actuator_force_limit(model: mujoco.MjModel, actuator: int) -> float:
    """Give the most force that an actuator can make before its gear, or infinity if the model states no limit."""
    is_motor = not model.actuator_biastype[actuator]
    if model.actuator_forcelimited[actuator]:
        return np.abs(model.actuator_forcerange[actuator]).max()
    if is_motor and model.actuator_ctrllimited[actuator]:
        return abs(model.actuator_gainprm[actuator, 0]) * np.abs(model.actuator_ctrlrange[actuator]).max()
    return math.inf


def _refuse_own_tool(arm: ArmModel) -> None:
    """Refuse an arm through whose parts the robot's tool would be mounted, since the simulation would not notice."""
    model = arm.spec.copy().compile()
    parts = _joints_off_the_chain(model, arm.joint_names) or _geoms_in_the_tools_way(model, arm.flange_site)
    if parts:
        raise UsageError(
            f"The arm {arm.name} has a gripper or other parts of its own beyond {arm.flange_site}: "
            f"{', '.join(parts)}. Every task mounts its own tool there, which would pass through them. To use the "
            "arm's own gripper, describe it in a robot file, and give that as robot=FILE.toml: see docs/your-robot.md. "
            "Or give an MJCF file of the bare arm, with arm_tool_site on its flange."
        )


def _joints_off_the_chain(model: mujoco.MjModel, chain: Sequence[str]) -> list[str]:
    """Name the joints, such as fingers, that the last two joints of the chain carry along."""
    wrist = model.joint(chain[-2]).bodyid[0]
    carried = [model.joint(joint) for joint in np.flatnonzero(subtree(model, wrist)[model.jnt_bodyid])]
    return [f"the joint {joint.name or joint.id}" for joint in carried if joint.name not in chain]


def _geoms_in_the_tools_way(model: mujoco.MjModel, site: str) -> list[str]:
    """Name the geoms that are fixed to the flange and reach into the tool's space, as a suction cup does."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    site_axes = data.site(site).xmat.reshape(3, 3)
    outwards = site_axes[:, 2].copy()
    flange = model.body_weldid[model.site(site).bodyid[0]]
    nearest, farthest = _TOOL_SPAN_M

    hit_geom = np.zeros(1, np.int32)
    geoms = set()
    for x, y in itertools.product(np.linspace(-_TOOL_RADIUS_M, _TOOL_RADIUS_M, 9), repeat=2):
        start = data.site(site).xpos + site_axes @ (x, y, nearest)
        distance = mujoco.mj_ray(model, data, start, outwards, None, True, -1, hit_geom)
        is_in_span = 0 <= distance < farthest - nearest
        if is_in_span and model.body_weldid[model.geom_bodyid[hit_geom[0]]] == flange:
            geoms.add(int(hit_geom[0]))
    return [f"the geom {model.geom(geom).name or geom}" for geom in sorted(geoms)]
