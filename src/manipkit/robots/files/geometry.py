"""Reads the shapes of a compiled model."""

from collections.abc import Iterable

import mujoco
import numpy as np

from manipkit.geometry import poses

HIDDEN_GROUP = 3
"""A group of geoms that is not drawn."""
_BOX_CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])


def can_collide(model: mujoco.MjModel) -> np.ndarray:
    """Mark, as (geoms,), those that are not only drawn."""
    return (model.geom_contype | model.geom_conaffinity) != 0


def is_mesh(model: mujoco.MjModel, geom: int) -> bool:
    """Say whether a geom is a mesh."""
    return model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_MESH)


def is_slide(model: mujoco.MjModel, joint: str) -> bool:
    """Say whether a joint slides."""
    return model.joint(joint).type[0] == int(mujoco.mjtJoint.mjJNT_SLIDE)


def at_rest(model: mujoco.MjModel, qpos: np.ndarray | None = None) -> mujoco.MjData:
    """Pose a model with these joint positions, or else with its reference ones."""
    data = mujoco.MjData(model)
    if qpos is not None:
        data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    return data


def body_pose(data: mujoco.MjData, body: int | str) -> np.ndarray:
    """Give a body's (7,) pose in the world."""
    return poses.pose(data.body(body).xpos, data.body(body).xquat)


def outline(model: mujoco.MjModel, data: mujoco.MjData, geoms: Iterable[int]) -> np.ndarray:
    """Give (points, 3) in the world that span these geoms: a mesh's vertices, or the corners of a shape's box."""
    points = [np.empty((0, 3))]
    for geom in geoms:
        if is_mesh(model, geom):
            mesh = model.mesh(model.geom_dataid[geom])
            local = model.mesh_vert[mesh.vertadr[0] : mesh.vertadr[0] + mesh.vertnum[0]]
        else:
            local = model.geom_aabb[geom, :3] + model.geom_aabb[geom, 3:] * _BOX_CORNERS
        points.append(data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T)
    return np.vstack(points)


def cast_ray(
    model: mujoco.MjModel, data: mujoco.MjData, geom: int, start: np.ndarray, direction: np.ndarray
) -> float | None:
    """Give the distance at which a ray meets one geom, or None if it misses. A mesh is not filled out to its hull."""
    if is_mesh(model, geom):
        distance = mujoco.mj_rayMesh(model, data, geom, start, direction)
    else:
        shape = (data.geom_xpos[geom], data.geom_xmat[geom], model.geom_size[geom])
        distance = mujoco.mju_rayGeom(*shape, start, direction, model.geom_type[geom])
    return distance if distance >= 0 else None


def unit(vector: np.ndarray) -> np.ndarray:
    """Scale a vector to a length of 1. A zero vector stays zero."""
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def rounded(values: np.ndarray | Iterable[float], decimals: int = 4) -> tuple:
    """Round measured figures, so that every processor makes the same robot of a file. No zero keeps a sign."""
    return tuple(round(float(value), decimals) + 0.0 for value in values)
