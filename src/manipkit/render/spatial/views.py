"""Works out, once for each image, where the geoms and lights lie as the camera sees them."""

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import projection
from manipkit.render.spatial.projection import DEPTH, EMPTY_BOUNDS, Axes, Bounds
from manipkit.render.spatial.records import ALPHA, BOX, CAPSULE, ELLIPSOID, MESH, NOTHING, PLANE, SPHERE
from manipkit.runtime.jit import Record, inline, subroutine

_ENDLESS_M = 1e6  # The half-width that stands in for an infinite plane's.
_IDENTITY_QUAT = (1.0, 0.0, 0.0, 0.0)


@subroutine
def view_geoms(
    geoms: np.ndarray,
    meshes: np.ndarray,
    body_poses: np.ndarray,
    camera: Record,
    width: int,
    height: int,
    views: np.ndarray,
    draw_order: np.ndarray,
) -> int:
    """Find the geoms whose bounding boxes are in sight, and sort them into the order in which to draw them.

    Args:
        geoms: (slots,) `GEOM` records of one world.
        meshes: (meshes,) `MESH_INFO` records.
        body_poses: (bodies, 7) poses in the world frame.
        camera: A `CAMERA` record.
        width: The image's width in pixels.
        height: The image's height in pixels.
        views: (slots,) `GEOM_VIEW` records. Those of the geoms in sight are filled.
        draw_order: (slots,) integers, whose start is filled with the slots of the geoms in sight.

    Returns:
        The number of geoms in sight.
    """
    camera_pos = space.vector(camera.pose)
    camera_quat = space.quaternion(camera.pose[3:])
    count = 0
    for slot in range(len(geoms)):
        geom = geoms[slot]
        origin, axes = _camera_in_geom_frame(camera_pos, camera_quat, geom, body_poses[geom.body_id])
        half_extents = _half_extents(geom, meshes)
        min_depth, bounds = _project_box(origin, axes, half_extents, camera.near)
        pixels = projection.covered_pixels(bounds, camera.focal, width, height)
        if geom.rgba[ALPHA] == 0 or min_depth > camera.far or projection.is_empty(pixels):
            continue

        view = views[slot]
        space.store(origin, view.origin)
        space.store(axes.right, view.right)
        space.store(axes.up, view.up)
        space.store(axes.forward, view.forward)
        space.store(half_extents, view.half_extents)
        view.min_depth = min_depth
        view.left, view.right_end, view.top, view.bottom_end = pixels
        _insert_sorted(slot, draw_order, count, geoms, views)
        count += 1
    return count


@inline
def _camera_in_geom_frame(
    camera_pos: space.Vector, camera_quat: space.Quaternion, geom: Record, body_pose: np.ndarray
) -> tuple[space.Vector, Axes]:
    """Convert a camera's pose from the world frame to a position and axes in a geom's frame."""
    body_quat = space.quaternion(body_pose[3:])
    geom_pos = space.add(space.vector(body_pose), space.rotate(body_quat, space.vector(geom.pos)))
    world_to_geom = space.inverse(space.compose(body_quat, space.quaternion(geom.quat)))
    origin = space.rotate(world_to_geom, space.subtract(camera_pos, geom_pos))
    return origin, projection.axes_from_quat(space.compose(world_to_geom, camera_quat))


@inline
def _half_extents(geom: Record, meshes: np.ndarray) -> space.Vector:
    """Return half the sides of a geom's bounding box, in the geom frame."""
    if geom.type == PLANE:
        half_x, half_y, _ = space.vector(geom.size)
        return (half_x if half_x > 0 else _ENDLESS_M), (half_y if half_y > 0 else _ENDLESS_M), 0.0
    if geom.type == MESH:
        return space.vector(meshes[geom.mesh_id].half_extents)
    if geom.type == BOX or geom.type == ELLIPSOID:
        return space.vector(geom.size)

    radius, half_length, _ = space.vector(geom.size)
    if geom.type == SPHERE:
        return radius, radius, radius
    if geom.type == CAPSULE:
        return radius, radius, half_length + radius
    return radius, radius, half_length


@inline
def _project_box(origin: space.Vector, axes: Axes, half_extents: space.Vector, near: float) -> tuple[float, Bounds]:
    """Return the least depth of a geom's bounding box, and the bounds of its part beyond the near plane.

    `origin` and `axes` are the camera's, in the geom frame.
    """
    right, up, forward = axes
    center = space.scale(projection.to_view(axes, origin), -1.0)
    # From the box's centre to the middles of its +x, +y and +z faces, in view coordinates.
    to_x = space.scale((right[0], up[0], forward[0]), half_extents[0])
    to_y = space.scale((right[1], up[1], forward[1]), half_extents[1])
    to_z = space.scale((right[2], up[2], forward[2]), half_extents[2])
    half_edges = (to_x, to_y, to_z)
    min_depth = center[DEPTH] - abs(to_x[DEPTH]) - abs(to_y[DEPTH]) - abs(to_z[DEPTH])

    # The four edges along one axis reach all eight corners. The rest matter only if the near plane cuts the box.
    axis_count = 3 if min_depth < near else 1
    bounds = EMPTY_BOUNDS
    for axis in range(axis_count):
        for first_sign in (-1.0, 1.0):
            for second_sign in (-1.0, 1.0):
                first_offset = space.scale(half_edges[axis - 1], first_sign)
                second_offset = space.scale(half_edges[axis - 2], second_sign)
                midpoint = space.add(center, space.add(first_offset, second_offset))
                start = space.subtract(midpoint, half_edges[axis])
                end = space.add(midpoint, half_edges[axis])
                bounds = projection.include_edge(bounds, start, end, near)
    return min_depth, bounds


@inline
def _insert_sorted(slot: int, draw_order: np.ndarray, count: int, geoms: np.ndarray, views: np.ndarray) -> None:
    """Insert a slot among the first `count` of `draw_order`, which are sorted."""
    key = _sort_key(geoms[slot], views[slot])
    index = count
    while index > 0:
        previous = draw_order[index - 1]
        if not _sort_key(geoms[previous], views[previous]) > key:
            break
        draw_order[index] = previous
        index -= 1
    draw_order[index] = slot


@inline
def _sort_key(geom: Record, view: Record) -> float:
    """Sort opaque geoms first and from the front, so that hidden ones can be skipped. Then the rest, from the back."""
    return view.min_depth if geom.rgba[ALPHA] >= 1 else 2 * _ENDLESS_M - view.min_depth


@inline
def light_in_world(light: Record, body_poses: np.ndarray, camera: Record) -> tuple[space.Vector, space.Vector]:
    """Return a light's position and its unit direction, in the world frame.

    Args:
        light: A `LIGHT` record.
        body_poses: (bodies, 7) poses in the world frame.
        camera: A `CAMERA` record, which is read only for the headlight.
    """
    mount_pose = camera.pose[:] if light.body_id == NOTHING else body_poses[light.body_id]
    quat = space.quaternion(mount_pose[3:]) if light.rotates_with_body else _IDENTITY_QUAT
    position = space.add(space.vector(mount_pose), space.rotate(quat, space.vector(light.pos)))
    if light.target_body_id == NOTHING:
        direction = space.rotate(quat, space.vector(light.dir))
    else:
        direction = space.subtract(space.vector(body_poses[light.target_body_id]), position)
    return position, space.scale(direction, 1 / max(space.norm(direction), 1e-12))


@subroutine
def view_lights(
    lights: np.ndarray, body_poses: np.ndarray, camera: Record, shadow_cameras: np.ndarray, views: np.ndarray
) -> None:
    """Convert the lights to the camera frame.

    Args:
        lights: (lights,) `LIGHT` records of one world.
        body_poses: (bodies, 7) poses in the world frame.
        camera: A `CAMERA` record.
        shadow_cameras: (maps,) `CAMERA` records, which drew the shadow maps of the first lights.
        views: (lights,) `LIGHT_VIEW` records, which are filled.
    """
    camera_pos = space.vector(camera.pose)
    world_to_camera = space.inverse(space.quaternion(camera.pose[3:]))
    for index in range(len(lights)):
        view = views[index]
        position, direction = light_in_world(lights[index], body_poses, camera)
        space.store(space.rotate(world_to_camera, space.subtract(position, camera_pos)), view.pos)
        space.store(space.rotate(world_to_camera, direction), view.dir)
        if index < len(shadow_cameras):
            _set_shadow_projection(view, shadow_cameras[index], camera_pos, world_to_camera)


@inline
def _set_shadow_projection(
    view: Record, shadow_camera: Record, camera_pos: space.Vector, world_to_camera: space.Quaternion
) -> None:
    """Fill the matrix that takes a point (x, y, z, 1) of the camera frame to (column d, row d, d).

    Here d is the point's depth from the light, and the column and row count from the centre of the shadow map.
    """
    focal = shadow_camera.focal
    shadow_quat = space.quaternion(shadow_camera.pose[3:])
    light_to_camera = space.subtract(camera_pos, space.vector(shadow_camera.pose))
    right = (focal, 0.0, 0.0)
    down = (0.0, -focal, 0.0)
    forward = (0.0, 0.0, -1.0)
    for row, axis in enumerate((right, down, forward)):
        axis_in_world = space.rotate(shadow_quat, axis)
        x, y, z = space.rotate(world_to_camera, axis_in_world)
        space.store((x, y, z, space.dot(axis_in_world, light_to_camera)), view.shadow_matrix[row])
    view.shadow_texel_size = 1 / focal
