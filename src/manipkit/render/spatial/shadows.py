"""The cameras from which lights see the scene. A shadow map is the depth that such a camera draws."""

import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.records import CAMERA, DIRECTIONAL, MESH, PLANE
from manipkit.render.spatial.views import light_pose

_DISTANT = 40  # In radii of the scene: from there, rays are as good as parallel.
_WIDEST_TANGENT = 3.0


def shadow_cameras(
    geoms: np.ndarray, lights: np.ndarray, meshes: np.ndarray, bodies: np.ndarray, side: int
) -> np.ndarray:
    """For one world: each looks at a ball that holds everything but planes."""
    solids = geoms[geoms["kind"] != PLANE]
    centres, radii = poses.from_frame(bodies[solids["body"]], solids["pos"]), np.linalg.norm(solids["size"], axis=1)
    is_mesh = solids["kind"] == MESH
    radii[is_mesh] = np.linalg.norm(meshes["extent"][solids["mesh"][is_mesh]], axis=1)
    centre = (centres.min(axis=0) + centres.max(axis=0)) / 2 if len(solids) else np.zeros(3)
    radius = 1.1 * (np.linalg.norm(centres - centre, axis=1) + radii).max(initial=0.01)

    cameras = np.zeros(len(lights), CAMERA)
    for camera, light in zip(cameras, lights.view(np.recarray), strict=True):
        position, direction = map(np.array, light_pose(light, bodies, None))
        position = centre - _DISTANT * radius * direction if light.kind == DIRECTIONAL else position
        distance = np.linalg.norm(centre - position)
        tangent = min(radius / np.sqrt(max(distance**2 - radius**2, 1e-12)), _WIDEST_TANGENT)
        camera["pose"] = poses.looking_at(position, centre if distance > radius else position + direction)
        camera["focal"], camera["near"], camera["far"] = side / 2 / tangent, 0.01, distance + radius
    return cameras
