"""Places the cameras through which lights see the scene. A light's shadow map is its camera's depth image."""

import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.records import CAMERA, DIRECTIONAL, MESH, PLANE
from manipkit.render.spatial.views import light_in_world

_DIRECTIONAL_DISTANCE = 40  # In radii of the scene. From there, a camera's rays are as good as parallel.
_MAX_TAN_HALF_FOV = 3.0
_RADIUS_MARGIN = 1.1
_MIN_RADIUS_M = 0.01
_NEAR_M = 0.01


def make_shadow_cameras(
    geoms: np.ndarray, lights: np.ndarray, meshes: np.ndarray, body_poses: np.ndarray, side: int
) -> np.ndarray:
    """Make a camera at each light, which frames a sphere around all geoms but planes.

    Args:
        geoms: (slots,) `GEOM` records of one world.
        lights: (maps,) `LIGHT` records of its lights that cast shadows.
        meshes: (meshes,) `MESH_INFO` records.
        body_poses: (bodies, 7) poses in the world frame.
        side: The width and height of a shadow map, in texels.

    Returns:
        (maps,) `CAMERA` records.
    """
    center, radius = _bounding_sphere(geoms[geoms["type"] != PLANE], meshes, body_poses)
    cameras = np.zeros(len(lights), CAMERA)
    for camera, light in zip(cameras, lights.view(np.recarray), strict=True):
        position, direction = map(np.array, light_in_world(light, body_poses, camera=None))
        if light.type == DIRECTIONAL:
            position = center - _DIRECTIONAL_DISTANCE * radius * direction
        distance = np.linalg.norm(center - position)
        tangent_length = np.sqrt(max(distance**2 - radius**2, 1e-12))
        tan_half_fov = min(radius / tangent_length, _MAX_TAN_HALF_FOV)
        # A light inside the sphere cannot see all of it, so its camera looks where the light points.
        target = center if distance > radius else position + direction

        camera["pose"] = poses.look_at(position, target)
        camera["focal"] = side / 2 / tan_half_fov
        camera["near"] = _NEAR_M
        camera["far"] = distance + radius
    return cameras


def _bounding_sphere(geoms: np.ndarray, meshes: np.ndarray, body_poses: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centre, in the world frame, and the radius of a sphere around the geoms."""
    geom_centers = poses.from_frame(body_poses[geoms["body_id"]], geoms["pos"])
    geom_radii = np.linalg.norm(geoms["size"], axis=1)
    is_mesh = geoms["type"] == MESH
    geom_radii[is_mesh] = np.linalg.norm(meshes["half_extents"][geoms["mesh_id"][is_mesh]], axis=1)

    center = (geom_centers.min(axis=0) + geom_centers.max(axis=0)) / 2 if len(geoms) else np.zeros(3)
    farthest_points = np.linalg.norm(geom_centers - center, axis=1) + geom_radii
    return center, _RADIUS_MARGIN * farthest_points.max(initial=_MIN_RADIUS_M)
