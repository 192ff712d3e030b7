"""Hard shadows. A light's *shadow map* is the depth image of a camera through which the light sees the scene."""

import numpy as np

from manipkit.geometry import poses, space
from manipkit.render.spatial.records import ALPHA, CAMERA, DIRECTIONAL, MESH, PLANE
from manipkit.render.spatial.scratch import TILE_SIDE
from manipkit.render.spatial.views import light_in_world
from manipkit.runtime.jit import Record, inline
from manipkit.runtime.lanes import Lanes, clamp, floats, floor, gather, ints, select, to_bits

_DIRECTIONAL_DISTANCE = 40  # In radii of the scene. From there, a camera's rays are as good as parallel.
_MAX_TAN_HALF_FOV = 3.0
_RADIUS_MARGIN = 1.1
_MIN_RADIUS_M = 0.01
_NEAR_M = 0.01
_NORMAL_OFFSET_TEXELS = 2.5  # A point is moved this far along its normal, so that no surface shadows itself.
_SPHERE_MARGIN_TEXELS = _NORMAL_OFFSET_TEXELS + 1  # The extra texel covers rounding.
_COLUMN, _ROW, _DEPTH = range(3)  # The rows of a light's `shadow_matrix`.


def make_shadow_cameras(
    geoms: np.ndarray, lights: np.ndarray, meshes: np.ndarray, body_poses: np.ndarray, side: int
) -> np.ndarray:
    """Make a camera at each light, which frames a sphere around all visible geoms but planes.

    Args:
        geoms: (slots,) `GEOM` records of one world.
        lights: (maps,) `LIGHT` records of its lights that cast shadows.
        meshes: (meshes,) `MESH_INFO` records.
        body_poses: (bodies, 7) poses in the world frame.
        side: The width and height of a shadow map, in texels.

    Returns:
        (maps,) `CAMERA` records.
    """
    is_caster = (geoms["type"] != PLANE) & (geoms["rgba"][:, ALPHA] > 0)
    center, radius = _bounding_sphere(geoms[is_caster], meshes, body_poses)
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
        camera["center"] = side / 2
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


def occupied_bounds(is_occupied: np.ndarray, side: int) -> np.ndarray:
    """Bound the points of each shadow map that may be in shadow, from a (maps, rows, columns) mask of its tiles.

    Returns:
        (maps, 2, 2) the first and the end column, and then row, where the centre of texel i lies at i.
    """
    bounds = np.zeros((len(is_occupied), 2, 2), np.float32)
    for map_bounds, tiles in zip(bounds, is_occupied, strict=True):
        if tiles.any():
            for axis in (_COLUMN, _ROW):
                occupied = np.flatnonzero(tiles.any(axis=axis))
                map_bounds[axis] = (occupied[0] * TILE_SIDE - 1, (occupied[-1] + 1) * TILE_SIDE)
    return bounds.clip(0, side - 1)


@inline
def may_shade(light: Record, center: space.Vector, radius: float) -> bool:
    """Say whether a light's shadow map may darken any point of a sphere in view coordinates."""
    depth = _project(light, _DEPTH, center)
    reach = radius + _SPHERE_MARGIN_TEXELS * light.shadow_texel_size * (abs(depth) + radius)
    forward = space.vector(light.shadow_matrix[_DEPTH])
    for axis in (_COLUMN, _ROW):
        # Each bound is a plane through the light. The first has the map on its positive side, and the end does not.
        for index, sign in enumerate((1, -1)):
            bound = light.shadow_bounds[axis, index] - (light.shadow_map_side - 1) / 2
            normal = space.subtract(space.vector(light.shadow_matrix[axis]), space.scale(forward, bound))
            if sign * (_project(light, axis, center) - bound * depth) < -reach * space.norm(normal):
                return False
    return True


@inline
def visibility(light: Record, shadow_map: np.ndarray, point: space.Vector, normal: space.Vector) -> Lanes:
    """Give the share of a light that reaches a point in view coordinates, by percentage-closer filtering.

    The point is projected into the shadow map. Each of the four texels around it that holds something
    nearer to the light takes away its bilinear weight. A point outside the map is fully lit.
    """
    side = light.shadow_map_side
    offset = _NORMAL_OFFSET_TEXELS * light.shadow_texel_size * _project(light, _DEPTH, point)
    lifted = space.add(point, space.scale(normal, offset))
    depth = _project(light, _DEPTH, lifted)
    x = _project(light, _COLUMN, lifted) / depth + (side - 1) / 2
    y = _project(light, _ROW, lifted) / depth + (side - 1) / 2
    bounds = light.shadow_bounds
    is_in_map = (depth > 0) & (x >= bounds[_COLUMN, 0]) & (x < bounds[_COLUMN, 1])
    is_in_map &= (y >= bounds[_ROW, 0]) & (y < bounds[_ROW, 1])
    if not to_bits(is_in_map):
        return floats(1)
    left = floor(clamp(x, 0, side - 2))
    top = floor(clamp(y, 0, side - 2))

    shadow = floats(0)
    for row in (top, top + 1):
        for column in (left, left + 1):
            nearest = gather(shadow_map, ints(row * shadow_map.shape[1] + column))
            shadow += select((nearest > 0) & (nearest < depth), (1 - abs(x - column)) * (1 - abs(y - row)), 0.0)
    return select(is_in_map, 1 - shadow, 1.0)


@inline
def _project(light: Record, row: int, point: space.Vector) -> Lanes:
    """Multiply (x, y, z, 1) by one row of a light's shadow matrix."""
    return space.dot(point, space.vector(light.shadow_matrix[row])) + light.shadow_matrix[row, 3]
