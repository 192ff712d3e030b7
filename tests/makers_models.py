"""Writes small stand-ins for a maker's MJCF: the same arm as ours, with meshes, other names and other frames."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
from PIL import Image

from manipkit.robots.catalog import ROBOTS

TEXTURE_RGB = (255, 0, 255)
# A wedge with no symmetry, so that a link that is turned or mirrored looks wrong.
WEDGE_OBJ = """\
v -1 -0.6 -0.8
v 1 -0.4 -0.6
v -0.3 0.7 -0.5
v 0.1 -0.1 1
vt 0 0
vt 1 0
vt 0 1
f 1/1 3/2 2/3
f 1/1 2/2 4/3
f 2/1 3/2 4/3
f 3/1 1/2 4/3
"""
HEADER = """\
<mujoco model="maker">
  <compiler angle="radian" assetdir="my assets"/>
  <asset>
    <mesh file="wedge.obj" scale="{size} {size} {size}"/>
    <texture name="print" type="2d" file="print.png"/>
    <material name="printed" texture="print" specular="0"/>
    <material name="green" rgba="0 1 0 1" specular="0"/>
  </asset>
  <worldbody/>
</mujoco>
"""
VISUAL = {"type": "mesh", "mesh": "wedge", "contype": "0", "conaffinity": "0", "group": "2"}


@dataclass
class Maker:
    """A model that was written, with what is needed to pose it without manipkit."""

    path: Path
    root: ElementTree.Element
    bodies: dict[str, ElementTree.Element]
    """The element of each body, by the name that the body has in our model."""
    joints: list[str]
    signs: np.ndarray
    zeros: np.ndarray
    placement: np.ndarray
    """The 4 x 4 pose of our arm's origin in the file's world."""

    def save(self):
        self.path.write_bytes(ElementTree.tostring(self.root))
        return self.path

    def posed_as(self, env, prefix):
        """Give the model, its data in the pose of an env's arm, and the transform from the env's world to its own."""
        model = mujoco.MjModel.from_xml_path(str(self.path))
        data = mujoco.MjData(model)
        positions = np.array([env.data.joint(prefix + name).qpos[0] for name in self.joints])
        data.qpos = self.signs * (positions - self.zeros)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_kinematics(env.model, env.data)
        base = env.data.body(prefix + next(iter(self.bodies)))
        return model, data, self.placement @ np.linalg.inv(transform(base.xpos, base.xquat))

    def cast(self, env, prefix, origins, directions):
        """Give each ray's parameter at this model, and our name of the body that it meets, by MuJoCo alone."""
        model, data, to_file = self.posed_as(env, prefix)
        names = {element.get("name"): name for name, element in self.bodies.items()}
        visible_groups = np.array([1, 1, 1, 0, 0, 0], np.uint8)
        geom = np.zeros(1, np.int32)
        depths = []
        bodies = []
        for origin, direction in zip(origins, directions, strict=True):
            start = (to_file @ [*origin, 1])[:3]
            depth = mujoco.mj_ray(model, data, start, to_file[:3, :3] @ direction, visible_groups, True, -1, geom)
            depths.append(depth if depth >= 0 else np.inf)
            bodies.append(prefix + names[model.body(model.geom_bodyid[geom[0]]).name] if depth >= 0 else "")
        return np.array(depths), np.array(bodies)


def write_maker(folder, robot, reversed_joints=(), zeros=None, seed=0):
    """Write a robot's arm with a wedge on each body.

    Args:
        folder: Where the model and its files go.
        robot: The name of one of our robots.
        reversed_joints: The names of the joints that count the other way.
        zeros: For a joint's name, our position at which the model's joint reads zero.
        seed: What decides the bodies' frames, and where the arm stands.
    """
    rng = np.random.default_rng(seed)
    model = mujoco.MjModel.from_xml_string(ROBOTS[robot].arm_mjcf)
    data = mujoco.MjData(model)
    joints = [model.joint(joint).name for joint in range(model.njnt)]
    signs = np.array([-1 if name in reversed_joints else 1 for name in joints])
    data.qpos = [(zeros or {}).get(name, 0) for name in joints]
    mujoco.mj_kinematics(model, data)

    assets = folder / "my assets"
    assets.mkdir(parents=True, exist_ok=True)
    (assets / "wedge.obj").write_text(WEDGE_OBJ)
    Image.new("RGB", (4, 4), TEXTURE_RGB).save(assets / "print.png")
    root = ElementTree.fromstring(HEADER.format(size=0.02 if robot == "so101" else 0.03))

    yaw = rng.uniform(-np.pi, np.pi)
    placement = transform(rng.uniform(-1, 1, 3), [np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])
    frames = [np.linalg.inv(placement)]
    elements = [root.find("worldbody")]
    for body in range(1, model.nbody):
        is_base = body == 1
        is_hand = not is_base and not model.body_jntnum[body]
        shift = np.zeros(3) if is_hand else rng.uniform(-0.05, 0.05, 3)
        if is_base:
            shift[2] = 0
        frame = transform(data.xpos[body] + shift, [1, 0, 0, 1] if is_base else rng.normal(size=4))
        parent = model.body_parentid[body]
        in_parent = np.linalg.inv(frames[parent]) @ frame
        element = ElementTree.SubElement(elements[parent], "body", name=f"part{body}", **pose_attributes(in_parent))
        frames.append(frame)
        elements.append(element)

        to_body = np.linalg.inv(frame)
        for joint in np.flatnonzero(model.jnt_bodyid == body):
            ElementTree.SubElement(
                element,
                "joint",
                name=f"motor{joint}",
                type="hinge" if model.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_HINGE) else "slide",
                pos=text((to_body @ [*data.xanchor[joint], 1])[:3]),
                axis=text(signs[joint] * to_body[:3, :3] @ data.xaxis[joint]),
                range=text(np.sort(signs[joint] * (model.jnt_range[joint] - data.qpos[joint]))),
            )
        center = data.geom_xpos[(model.geom_bodyid == body) & (model.geom_group == 2)].mean(axis=0)
        in_body = pose_attributes(to_body @ transform(center, data.xquat[body]))
        ElementTree.SubElement(element, "geom", material="printed" if is_base else "green", **VISUAL, **in_body)
        ElementTree.SubElement(element, "geom", size="0.04", group="3", **in_body)

    bodies = {model.body(body).name: elements[body] for body in range(1, model.nbody)}
    maker = Maker(folder / "maker.xml", root, bodies, joints, signs, data.qpos.copy(), placement)
    maker.save()
    return maker


def transform(position, quat):
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, np.divide(quat, np.linalg.norm(quat)))
    matrix = np.eye(4)
    matrix[:3, :3] = rotation.reshape(3, 3)
    matrix[:3, 3] = position
    return matrix


def pose_attributes(matrix):
    return {"pos": text(matrix[:3, 3]), "xyaxes": text([*matrix[:3, 0], *matrix[:3, 1]])}


def text(numbers):
    return " ".join(repr(float(number)) for number in numbers)
