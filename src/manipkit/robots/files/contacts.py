"""Makes a user's robot collide as our own robots do, and makes its pads fit to grasp."""

import itertools
import math

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm_files import joints_to_body
from manipkit.robots.files import geometry
from manipkit.robots.files.fingers import MeasuredGripper
from manipkit.robots.files.parts import Parts

# These are contype and conaffinity. A hand's parts touch the arm and the scene, but not each other.
_ARM_MASKS = (1, 1)
_HAND_MASKS = (4, 3)
_NEIGHBOURS_WITHIN_JOINTS = 2

# With MuJoCo's default contact, a pad would sink into a light object, and the object would twist between the pads.
_PAD_CONTACT = {"condim": 4, "solref": (0.01, 1.0), "solimp": (0.95, 0.99, 0.001, 0.5, 2.0)}
_CUTS_BEHIND_TIP_M = (0.0, 0.015, 0.03, 0.045, 0.06, math.inf)
_THINNEST_SLICE_M = 0.0005
_SLICE_DIRECTIONS = np.array([step for step in itertools.product(range(-3, 4), repeat=3) if any(step)])


def adapt_contacts(spec: mujoco.MjSpec, parts: Parts, gripper: MeasuredGripper) -> None:
    """Change the robot's geoms in place. Which of them collide at all stays as the model has it."""
    model = spec.compile()
    _exclude_false_collisions(spec, model)

    geoms = {geom.id: geom for geom in spec.geoms}
    hand_geoms = parts.hand_geoms(model)
    for geom in np.flatnonzero(geometry.can_collide(model)):
        geoms[geom].contype, geoms[geom].conaffinity = _HAND_MASKS if geom in hand_geoms else _ARM_MASKS

    data = geometry.at_rest(model, gripper.closed_qpos)
    tcp_pose = poses.from_frame(geometry.body_pose(data, parts.wrist), gripper.tcp_pose)
    pad_geoms = np.concatenate(parts.pad_geoms(model))
    tip_z = poses.to_frame(tcp_pose, geometry.outline(model, data, pad_geoms))[:, 2].max()
    for geom in pad_geoms:
        _firm_up(geoms[geom])
        if geometry.is_mesh(model, geom) and not _is_convex(model, geom):
            body_pose = geometry.body_pose(data, model.geom_bodyid[geom])
            slices = _slice(model, data, geom, tcp_pose, tip_z)
            in_body = [poses.to_frame(body_pose, poses.from_frame(tcp_pose, points)) for points in slices]
            _replace_collision_shape(spec, geoms[geom], in_body, f"manipkit_pad_{geom}")


def _exclude_false_collisions(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Keep apart the bodies whose masks did so, and near neighbours, whose rough hulls often overlap for good."""
    excluded = {frozenset((exclude.bodyname1, exclude.bodyname2)) for exclude in spec.excludes}
    bodies = np.unique(model.geom_bodyid[geometry.can_collide(model)])
    for first, second in itertools.combinations(bodies, 2):
        names = (model.body(first).name, model.body(second).name)
        masks_match = model.body_contype[[first, second]] & model.body_conaffinity[[second, first]]
        joints_between = set(joints_to_body(model, first)) ^ set(joints_to_body(model, second))
        are_neighbours = len(joints_between) <= _NEIGHBOURS_WITHIN_JOINTS
        if (are_neighbours or not masks_match.any()) and frozenset(names) not in excluded:
            spec.add_exclude(bodyname1=names[0], bodyname2=names[1])


def _firm_up(geom: mujoco.MjsGeom) -> None:
    """Give a pad the contact of our own pads, in each figure that the model leaves at MuJoCo's default."""
    default = mujoco.MjSpec().worldbody.add_geom()
    for attribute, value in _PAD_CONTACT.items():
        if np.array_equal(getattr(geom, attribute), getattr(default, attribute)):
            setattr(geom, attribute, value)


def _is_convex(model: mujoco.MjModel, geom: int) -> bool:
    mesh = model.geom_dataid[geom]
    hull = model.mesh_graphadr[mesh]
    return hull >= 0 and model.mesh_graph[hull] == model.mesh_vertnum[mesh]


def _slice(
    model: mujoco.MjModel, data: mujoco.MjData, geom: int, tcp_pose: np.ndarray, tip_z: float
) -> list[np.ndarray]:
    """Cut a finger's mesh across the approach axis, and give points that span each slice, in the TCP's frame.

    MuJoCo collides a mesh as its convex hull. That of a whole finger fills the space in which an object should lie.
    """
    vertices = poses.to_frame(tcp_pose, geometry.outline(model, data, [geom]))
    mesh = model.geom_dataid[geom]
    faces = model.mesh_face[model.mesh_faceadr[mesh] : model.mesh_faceadr[mesh] + model.mesh_facenum[mesh]]
    starts = vertices[faces.ravel()]
    ends = vertices[np.roll(faces, 1, axis=1).ravel()]

    slices = []
    for front, back in itertools.pairwise(tip_z - np.array(_CUTS_BEHIND_TIP_M)):
        points = [vertices[(back <= vertices[:, 2]) & (vertices[:, 2] <= front)]]
        for z in (front, back):
            crosses = (starts[:, 2] < z) & (z < ends[:, 2])
            edges = (ends - starts)[crosses]
            points.append(starts[crosses] + edges * ((z - starts[crosses, 2]) / edges[:, 2])[:, None])
        corners = _corners(np.vstack(points))
        if corners is not None:
            slices.append(corners)
    return slices


def _corners(points: np.ndarray) -> np.ndarray | None:
    """Pick the points that lie farthest in each of many directions, or return None if they span no volume."""
    if len(points) < 4:
        return None
    points = points.round(5)
    centered = points - points.mean(axis=0)
    _, principal_axes = np.linalg.eigh(centered.T @ centered)
    if np.ptp(points @ principal_axes, axis=0).min() < _THINNEST_SLICE_M:
        return None
    directions = _SLICE_DIRECTIONS / np.ptp(points, axis=0)
    return points[np.unique([(points @ direction).round(6).argmax() for direction in directions])]


def _replace_collision_shape(spec: mujoco.MjSpec, geom: mujoco.MjsGeom, hulls: list[np.ndarray], name: str) -> None:
    """Let convex hulls of (points, 3) in the geom's body collide in the geom's place. The geom is still drawn."""
    for number, points in enumerate(hulls):
        mesh = spec.add_mesh(name=f"{name}_{number}", uservert=points.round(5).ravel(), scale=(1, 1, 1))
        piece = geom.parent.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, group=geometry.HIDDEN_GROUP)
        piece.pos = (0, 0, 0)
        piece.quat = (1, 0, 0, 0)
        for attribute in ("contype", "conaffinity", "condim", "priority", "friction", "solref", "solimp", "margin"):
            setattr(piece, attribute, getattr(geom, attribute))
    if hulls:
        geom.contype = 0
        geom.conaffinity = 0
