"""Our UR5e, or an arm of the user's own, made ready to stand in a cell."""

import io
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from manipkit.core.errors import UsageError, unknown
from manipkit.core.parcels import Parcel
from manipkit.core.paths import user_path

MODELS = Path(__file__).parent
LARGEST_BUNDLE = 2**30
_XML = "model.xml"
# These describe a whole scene, and the cell has its own.
_SCENE_WIDE = ("option", "size", "visual", "statistic", "keyframe")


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
    bundle: Parcel | None = None
    """A user's arm with its meshes and textures, as an .mjz archive."""


def load_arm(mjcf: str | None, joints: tuple[str, ...] | None, site: str | None) -> Arm:
    if mjcf is None:
        return _prepare("ur5e", {_XML: (MODELS / "ur5e.xml").read_bytes()}, joints, site or "flange")
    path = user_path(mjcf)
    if not path.is_file():
        raise UsageError(f"arm_mjcf: {path} is not a file. Give an MJCF file of the arm.")
    try:
        files = _bundled(path)
        arm = _prepare(None, files, joints, site)
    except UsageError:
        raise
    except (ValueError, KeyError, mujoco.FatalError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise UsageError(f"Cannot load the arm {path}: {' '.join(str(error).split())}") from None
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name])  # With no date, equal arms give equal bytes.
    arm.bundle = Parcel.of_bytes(buffer.getvalue(), ".mjz")
    return arm


def _bundled(path: Path) -> dict[str, bytes]:
    """The arm is always built from its bundle, since saving rounds numbers and a dataset must replay exactly."""
    with tempfile.TemporaryDirectory() as folder:
        if path.suffix != ".mjz":
            spec = mujoco.MjSpec.from_file(str(path))
            spec.encode(str(path := Path(folder, "model.mjz")), spec.compile())
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > LARGEST_BUNDLE:
                raise ValueError("it holds more than 1 GB")
            return {name: archive.read(name) for name in archive.namelist()}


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
