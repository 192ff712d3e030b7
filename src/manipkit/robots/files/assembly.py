"""Takes the robot out of its models: one tree of bodies, with the gripper mounted and without any scenery."""

import math
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from manipkit.files.paths import user_path
from manipkit.geometry import poses
from manipkit.robots.files import geometry
from manipkit.robots.files.description import Description
from manipkit.robots.files.models import load_model
from manipkit.runtime.errors import UsageError, unknown_name_error

BASE_BODY = "manipkit_base"
"""The body that we put under the robot. Its frame is the base frame."""
_GRIPPER_PREFIX = "gripper/"
_LONGEST_LINK_M = 5.0
# A geom of the world that is this small and this near, as a share of the robot's span, is taken to be the base.
_BASE_SHARE = 0.25
_SEATED_WITHIN_M = 0.005


@dataclass(frozen=True)
class Assembly:
    """A robot as one spec."""

    spec: mujoco.MjSpec
    gripper_prefix: str
    """What the names of the gripper's parts begin with. It is empty unless the gripper came from a second model."""
    keyframe: dict[str, float]
    """The position of each joint in the first keyframe of the arm's model."""


def assemble(description: Description, folder: Path) -> Assembly:
    """Load the models that a robot file in `folder` names, and put the robot together."""
    gripper = description.gripper
    spec = load_model(_model_path(folder, description.model), "arm-")
    keyframe = _first_keyframe(spec.compile())
    if gripper.model is None or gripper.mount is None:
        _keep_only(spec, [_find_body(spec, gripper.pads[0])])
        return Assembly(_on_base(spec), "", keyframe)

    flange = spec.site(gripper.mount) or spec.body(gripper.mount)
    if flange is None:
        raise unknown_name_error("mount", gripper.mount, _names([*spec.sites, *spec.bodies[1:]]))
    is_site = isinstance(flange, mujoco.MjsSite)
    carrier = flange.parent if is_site else flange
    data = geometry.at_rest(spec.compile())
    placement = poses.pose(gripper.offset, poses.from_yaw(math.radians(gripper.yaw_deg)))
    if is_site:
        site = data.site(gripper.mount)
        site_pose = poses.pose(site.xpos, poses.from_matrix(site.xmat))
        placement = poses.to_frame(geometry.body_pose(data, carrier.name), poses.from_frame(site_pose, placement))
    if carrier is spec.worldbody:
        raise UsageError(f"The mount {gripper.mount} is fixed in the world. Name the site or body at the arm's flange.")
    carrier_name = carrier.name
    _keep_only(spec, [carrier])

    hand = load_model(_model_path(folder, gripper.model), "gripper-")
    _keep_only(hand, [_find_body(hand, pad) for pad in gripper.pads])
    frame = spec.body(carrier_name).add_frame(pos=placement[:3], quat=placement[3:])
    spec.attach(hand, prefix=_GRIPPER_PREFIX, frame=frame)
    return Assembly(_on_base(spec), _GRIPPER_PREFIX, keyframe)


def drop_unused_assets(spec: mujoco.MjSpec) -> None:
    """Remove the meshes, materials and textures that only the scenery used, so that no dataset carries them."""
    used_meshes = {geom.meshname for geom in spec.geoms}
    _delete(spec, [mesh for mesh in spec.meshes if mesh.name not in used_meshes])
    used_materials = {element.material for element in [*spec.geoms, *spec.sites, *spec.tendons, *spec.meshes]}
    _delete(spec, [material for material in spec.materials if material.name not in used_materials])
    used_textures = {name for material in spec.materials for name in material.textures if name}
    _delete(spec, [texture for texture in spec.textures if texture.name not in used_textures])
    _delete(spec, spec.hfields)


def make_drawable(spec: mujoco.MjSpec) -> None:
    """Take out the reflections, the translucency and the visible tendons, which our renderer does not draw."""
    for material in spec.materials:
        material.reflectance = 0
    for colored in [*spec.materials, *spec.geoms]:
        colored.rgba[3] = math.ceil(colored.rgba[3])
    for tendon in spec.tendons:
        tendon.group = geometry.HIDDEN_GROUP


def _model_path(folder: Path, name: str) -> Path:
    name = name.replace("\\", "/")  # The file may have been written on Windows.
    return user_path(name if name.startswith("~") else folder / name)


def _find_body(spec: mujoco.MjSpec, pad: str) -> mujoco.MjsBody:
    names = _names(spec.bodies[1:])
    if pad not in names:
        raise unknown_name_error("pad body", pad, names)
    return spec.body(pad)


def _first_keyframe(model: mujoco.MjModel) -> dict[str, float]:
    if not model.nkey:
        return {}
    return {model.joint(joint).name: model.key_qpos[0, model.jnt_qposadr[joint]] for joint in range(model.njnt)}


def _keep_only(spec: mujoco.MjSpec, parts: list[mujoco.MjsBody]) -> None:
    """Remove all but the trees of bodies that hold these parts, and bolt those trees down."""
    model = spec.compile()
    roots = {int(model.body_rootid[part.id]) for part in parts}
    span_m = _check_size(model, roots)
    base_center = model.body_pos[min(roots)]

    scenery = []
    for geom in spec.worldbody.geoms:
        radius = model.geom_rbound[geom.id]  # That of a plane is zero.
        distance = np.linalg.norm(model.geom_pos[geom.id] - base_center)
        if not 0 < radius < _BASE_SHARE * span_m or distance > _BASE_SHARE * span_m:
            scenery.append(geom)
    other_trees = [body for body in spec.worldbody.bodies if body.id not in roots]
    free_joints = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]

    for elements in (spec.keys, spec.sensors, spec.lights, spec.cameras, spec.pairs, spec.flexes, spec.skins):
        _delete(spec, elements)
    for elements in (spec.tuples, spec.numerics, spec.texts, free_joints, scenery, other_trees):
        _delete(spec, elements)
    spec.nkey = 0
    spec.option = mujoco.MjSpec().option
    for body in spec.worldbody.bodies:
        body.mocap = False


def _check_size(model: mujoco.MjModel, roots: set[int]) -> float:
    """Refuse a model or a mesh that is not in metres, and return the length of all the links together."""
    is_robot = np.isin(model.body_rootid, list(roots))
    is_link = is_robot & (model.body_parentid > 0)
    link_lengths = np.linalg.norm(model.body_pos[is_link], axis=1)
    if link_lengths.max(initial=0) > _LONGEST_LINK_M:
        body = model.body(np.flatnonzero(is_link)[link_lengths.argmax()])
        raise UsageError(f"The body {body.name} is {link_lengths.max():g} m from its parent. Give lengths in metres.")
    for geom in np.flatnonzero(is_robot[model.geom_bodyid] & (model.geom_rbound > _LONGEST_LINK_M / 2)):
        body = model.body(model.geom_bodyid[geom])
        raise UsageError(
            f"A shape of the body {body.name} is {2 * model.geom_rbound[geom]:.0f} m across. Give lengths in metres. "
            'A mesh in millimetres needs scale="0.001 0.001 0.001".'
        )
    return float(link_lengths.sum())


def _on_base(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """Put the robot on `BASE_BODY`, with its root above the origin and its lowest point level with it."""
    model = spec.compile()
    data = geometry.at_rest(model)
    root = spec.worldbody.first_body()
    is_base = (model.body_weldid == 0) | (np.arange(model.nbody) == root.id)
    points = geometry.outline(model, data, np.flatnonzero(is_base[model.geom_bodyid]))
    x, y, z = model.body_pos[root.id]
    bottom = points[:, 2].min() if len(points) else z
    if abs(bottom) < _SEATED_WITHIN_M:
        bottom = 0.0  # The model's own origin is the one that its users know.

    # A spec cannot give a body a new parent without renaming all that the body carries.
    mjcf = ElementTree.fromstring(spec.to_xml())
    (world,) = mjcf.findall("worldbody")
    base = ElementTree.Element("body", name=BASE_BODY)
    ElementTree.SubElement(base, "frame", pos=f"{-x} {-y} {-bottom}").extend(world)
    world[:] = [base]
    return mujoco.MjSpec.from_string(ElementTree.tostring(mjcf, "unicode"), assets=dict(spec.assets))


def _delete(spec: mujoco.MjSpec, elements: list) -> None:
    for element in elements:
        spec.delete(element)


def _names(elements: list) -> list[str]:
    return [element.name for element in elements if element.name]
