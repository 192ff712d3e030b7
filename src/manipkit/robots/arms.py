"""Our UR5e, or an arm of the user's own, made ready to stand in a cell."""

import itertools
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from manipkit.files.paths import user_path
from manipkit.robots.mjcf_files import gather_files, unzipped, zipped
from manipkit.runtime.assets import Asset, is_named_by_content
from manipkit.runtime.errors import UsageError, unknown

MODELS = Path(__file__).parent
_XML = "model.xml"
# These describe a whole scene, and the cell has its own.
_SCENE_WIDE = ("option", "size", "visual", "statistic", "keyframe")
# The space that our tools take up: this far from the mounting site's z axis, and between these distances along it.
_TOOL_RADIUS_M = 0.035
_TOOL_SPAN_M = (0.025, 0.15)


@dataclass
class Arm:
    name: str
    spec: mujoco.MjSpec
    joints: list[str]
    """From the base to the tool."""
    site: str
    """Where a tool is mounted, with z pointing out of the flange."""
    torque_limits: np.ndarray
    seed: np.ndarray
    """Joint positions from which to look for a task's start pose."""
    bundle: Asset | None = None
    """A user's arm with its meshes and textures, as an .mjz archive."""


def load_arm(default: str, mjcf: str | None, joints: tuple[str, ...] | None, site: str | None) -> Arm:
    """Load the arm in the file `mjcf`, or else the UR5e, whose MJCF is `default`."""
    if mjcf is None:
        return _prepare("ur5e", {_XML: default.encode()}, joints, site or "flange")
    path = user_path(mjcf)
    if not path.is_file():
        raise UsageError(f"arm_mjcf: {path} is not a file. Give an MJCF file of the arm.")
    try:
        files = _bundled(path)
        arm = _prepare(None, files, joints, site)
        # An arm that a dataset or a checkpoint carries must open as it was recorded.
        if not is_named_by_content(path):
            _refuse_own_tool(arm)
    except UsageError:
        raise
    except (ValueError, KeyError, mujoco.FatalError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise UsageError(f"Cannot load the arm {path}: {' '.join(str(error).split())}") from None
    arm.bundle = Asset.of_bytes(zipped(files), ".mjz")
    return arm


def _bundled(path: Path) -> dict[str, bytes]:
    """The arm is always built from its bundle, since saving rounds numbers and a dataset must replay exactly."""
    with tempfile.TemporaryDirectory() as folder:
        if path.suffix != ".mjz":
            spec = mujoco.MjSpec.from_file(str(path))
            path = Path(folder, "model.mjz")
            spec.encode(str(path), spec.compile())
        encoded = unzipped(path)
    # MuJoCo names the files in its archive after their folders on this machine.
    model = ElementTree.fromstring(encoded[_XML])
    assets = gather_files(model, encoded.get, "arm-")
    return {_XML: ElementTree.tostring(model), **assets}


def _refuse_own_tool(arm: Arm) -> None:
    """The task's tool would be mounted through it, and nothing in the simulation would notice."""
    model = arm.spec.copy().compile()
    parts = _joints_off_the_chain(model, arm.joints) or _geoms_in_the_tools_way(model, arm.site)
    if parts:
        raise UsageError(
            f"The arm {arm.name} has a gripper or other parts of its own beyond {arm.site}: {', '.join(parts)}. "
            "Every task mounts its own tool there, which would pass through them. Give an MJCF file of the bare "
            "arm, with arm_tool_site on its flange."
        )


def _joints_off_the_chain(model: mujoco.MjModel, chain: list[str]) -> list[str]:
    """Name the joints, such as fingers, that the last two joints of the chain carry along."""
    wrist = model.joint(chain[-2]).bodyid[0]
    is_carried = np.arange(model.nbody) == wrist
    for body in range(wrist + 1, model.nbody):  # A body comes after its parent.
        is_carried[body] = is_carried[model.body_parentid[body]]
    carried = [model.joint(joint) for joint in np.flatnonzero(is_carried[model.jnt_bodyid])]
    return [f"the joint {joint.name or joint.id}" for joint in carried if joint.name not in chain]


def _geoms_in_the_tools_way(model: mujoco.MjModel, site: str) -> list[str]:
    """Name the geoms that are fixed to the flange and reach into the tool's space, as a suction cup does."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    frame = data.site(site).xmat.reshape(3, 3)
    outwards = frame[:, 2].copy()
    flange = model.body_weldid[model.site(site).bodyid[0]]
    nearest, farthest = _TOOL_SPAN_M
    hit = np.zeros(1, np.int32)
    geoms = set()
    for x, y in itertools.product(np.linspace(-_TOOL_RADIUS_M, _TOOL_RADIUS_M, 9), repeat=2):
        start = data.site(site).xpos + frame @ (x, y, nearest)
        distance = mujoco.mj_ray(model, data, start, outwards, None, True, -1, hit)
        if 0 <= distance < farthest - nearest and model.body_weldid[model.geom_bodyid[hit[0]]] == flange:
            geoms.add(int(hit[0]))
    return [f"the geom {model.geom(geom).name or geom}" for geom in sorted(geoms)]


def _prepare(name: str | None, files: dict[str, bytes], joints: tuple[str, ...] | None, site: str | None) -> Arm:
    assets = {name: content for name, content in files.items() if name != _XML}
    model = mujoco.MjModel.from_xml_string(files[_XML].decode(), assets)
    sites = [model.site(index).name for index in range(model.nsite) if model.site(index).name]
    if site is None and len(sites) != 1:
        raise UsageError(
            f"Give arm_tool_site, the site where tools are mounted. The arm has: {', '.join(sites) or 'none'}."
        )
    if (site := site or sites[0]) not in sites:
        raise unknown("arm_tool_site", site, sites)
    ids = _joints_to(model, site, joints)
    joint_names = [model.joint(joint).name for joint in ids]

    root = ElementTree.fromstring(files[_XML])
    for parent in (
        root,
        *root.iter("body"),
        *(each for tag in ("worldbody", "actuator", "asset") for each in root.findall(tag)),
    ):
        for child in list(parent):
            scenery = (parent.tag == "worldbody" and child.tag == "light") or child.get("type") == "plane"
            if (
                scenery
                or child.tag in _SCENE_WIDE
                or child.get("joint") in joint_names
                or child.get("type") == "skybox"
            ):
                parent.remove(child)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, "unicode"), assets=assets)
    seed = (model.key_qpos[0] if model.nkey else model.qpos0)[model.jnt_qposadr[ids]]
    return Arm(name or spec.modelname, spec, joint_names, site, _torque_limits(model, ids), seed)


def _joints_to(model: mujoco.MjModel, site: str, named: tuple[str, ...] | None) -> list[int]:
    """Those between the world and the site. The named ones must be all of them."""
    names, ids = [model.joint(joint).name for joint in range(model.njnt)], list[int]()
    body = model.site(site).bodyid[0]
    while body:
        ids[:0] = range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        body = model.body_parentid[body]
    for name in named or ():
        if name not in names:
            raise unknown("joint", name, filter(None, names))
    moving = [names[joint] for joint in ids]
    if named is not None and list(named) != moving:
        raise UsageError(f"arm_joints must be the joints from the base to {site}, in order: {', '.join(moving)}.")
    simple = int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)
    if len(ids) < 3 or not all(moving) or not np.isin(model.jnt_type[ids], simple).all():
        raise UsageError(f"The site {site} must be moved by three or more named hinges or slides, not by {moving}.")
    return ids


def _torque_limits(model: mujoco.MjModel, joints: list[int]) -> np.ndarray:
    """The joint's own or its actuator's. Failing both, enough to lift the whole arm at arm's length."""
    limits = np.full(len(joints), max(model.body_mass.sum() * 9.81 * model.stat.extent, 1.0))
    for place, joint in enumerate(joints):
        for actuator in np.flatnonzero((model.actuator_trnid[:, 0] == joint) & (model.actuator_trntype == 0)):
            gear = abs(model.actuator_gear[actuator, 0])
            if model.actuator_forcelimited[actuator]:
                limits[place] = gear * np.abs(model.actuator_forcerange[actuator]).max()
            elif model.actuator_ctrllimited[actuator] and not model.actuator_biastype[actuator]:
                limits[place] = (
                    gear * abs(model.actuator_gainprm[actuator, 0]) * np.abs(model.actuator_ctrlrange[actuator]).max()
                )
        if model.jnt_actfrclimited[joint]:
            limits[place] = np.abs(model.jnt_actfrcrange[joint]).max()
    return limits
