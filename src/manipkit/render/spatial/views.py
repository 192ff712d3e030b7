"""Where each geom and light lies as one camera sees it."""

import math

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial.records import BOX, CAPSULE, CYLINDER, ELLIPSOID, MESH, NOTHING, PLANE, SPHERE
from manipkit.runtime.jit import Record, inline, subroutine

Bounds = tuple[float, float, float, float]
NO_BOUNDS = (math.inf, -math.inf, math.inf, -math.inf)
_ENDLESS = 1e6


@subroutine
def place_geoms(
    geoms: np.ndarray,
    meshes: np.ndarray,
    bodies: np.ndarray,
    camera: Record,
    width: int,
    height: int,
    views: np.ndarray,
    order: np.ndarray,
) -> int:
    """Fills `views`, and `order` with the slots of the geoms that are in sight, nearest first. Returns how many."""
    eye, facing, count = space.vector(camera.pose), space.quaternion(camera.pose[3:]), 0
    for slot in range(len(geoms)):
        geom, view = geoms[slot], views[slot]
        body = bodies[geom.body]
        centre = space.add(space.vector(body), space.rotate(space.quaternion(body[3:]), space.vector(geom.pos)))
        back = space.inverse(space.compose(space.quaternion(body[3:]), space.quaternion(geom.quat)))
        turn, size = space.compose(back, facing), _extent(geom, meshes)
        origin = space.rotate(back, space.subtract(eye, centre))
        right, up = space.rotate(turn, (1.0, 0.0, 0.0)), space.rotate(turn, (0.0, 1.0, 0.0))
        forward = space.cross(up, right)
        nearest, bounds = _outline(origin, right, up, forward, size, camera.near)
        left, end_column, top, end_row = pixel_bounds(bounds, camera.focal, width, height)
        if geom.rgba[3] == 0 or nearest > camera.far or left >= end_column or top >= end_row:
            continue
        space.store(origin, view.origin), space.store(size, view.size)
        space.store(right, view.right), space.store(up, view.up), space.store(forward, view.forward)
        view.nearest, view.columns[0], view.columns[1], view.rows[0], view.rows[1] = (
            nearest,
            left,
            end_column,
            top,
            end_row,
        )
        place = count
        while place and _rank(geoms[order[place - 1]], views[order[place - 1]]) > _rank(geom, view):
            order[place], place = order[place - 1], place - 1
        order[place], count = slot, count + 1
    return count


@inline
def _rank(geom: Record, view: Record) -> float:
    """Opaque geoms from the front, so that those behind can be skipped. Then the others from the back."""
    return view.nearest if geom.rgba[3] >= 1 else 2 * _ENDLESS - view.nearest


@inline
def _extent(geom: Record, meshes: np.ndarray) -> space.Vector:
    """Half the sides of the box around it."""
    a, b, c = space.vector(geom.size)
    if geom.kind == PLANE:
        return (a if a > 0 else _ENDLESS), (b if b > 0 else _ENDLESS), 0.0
    if geom.kind == MESH:
        return space.vector(meshes[geom.mesh].extent)
    if geom.kind == BOX or geom.kind == ELLIPSOID:
        return a, b, c
    return a, a, (a if geom.kind == SPHERE else b if geom.kind == CYLINDER else b + a * (geom.kind == CAPSULE))


@inline
def _outline(
    origin: space.Vector, right: space.Vector, up: space.Vector, forward: space.Vector, size: space.Vector, near: float
) -> tuple[float, Bounds]:
    """The least depth of the geom's box, and the bounds of the part of it that lies beyond the near plane."""
    centre = -space.dot(origin, right), -space.dot(origin, up), -space.dot(origin, forward)
    edges = (
        space.scale((right[0], up[0], forward[0]), size[0]),
        space.scale((right[1], up[1], forward[1]), size[1]),
        space.scale((right[2], up[2], forward[2]), size[2]),
    )
    nearest, bounds = centre[2] - abs(edges[0][2]) - abs(edges[1][2]) - abs(edges[2][2]), NO_BOUNDS
    for axis in range(3 if nearest < near else 1):
        for first in (-1.0, 1.0):
            for second in (-1.0, 1.0):
                middle = space.add(
                    centre, space.add(space.scale(edges[axis - 1], first), space.scale(edges[axis - 2], second))
                )
                bounds = with_edge(bounds, space.subtract(middle, edges[axis]), space.add(middle, edges[axis]), near)
    return nearest, bounds


@inline
def with_edge(bounds: Bounds, start: space.Vector, end: space.Vector, near: float) -> Bounds:
    """Widens bounds on the plane at depth 1. Points are to the right, up and forward of the camera."""
    if start[2] < near and end[2] < near:
        return bounds
    for point, other in ((start, end), (end, start)):
        x, y, depth = point
        if depth < near:
            x, y, depth = space.add(
                point, space.scale(space.subtract(other, point), (near - depth) / (other[2] - depth))
            )
        x, y = x / depth, y / depth
        bounds = min(bounds[0], x), max(bounds[1], x), min(bounds[2], y), max(bounds[3], y)
    return bounds


@inline
def pixel_bounds(bounds: Bounds, focal: float, width: int, height: int) -> tuple[int, int, int, int]:
    """The ranges of the columns and the rows whose centres lie within."""
    left, right = width / 2 + focal * bounds[0], width / 2 + focal * bounds[1]
    top, bottom = height / 2 - focal * bounds[3], height / 2 - focal * bounds[2]
    return (
        _pixel(left + 0.499, width),
        _pixel(right + 0.501, width),
        _pixel(top + 0.499, height),
        _pixel(bottom + 0.501, height),
    )


@inline
def _pixel(place: float, count: int) -> int:
    return int(min(place, count)) if place > 0 else 0


@inline
def light_pose(light: Record, bodies: np.ndarray, camera: Record) -> tuple[space.Vector, space.Vector]:
    """Its position and direction in the world."""
    frame = camera.pose[:] if light.body == NOTHING else bodies[light.body]
    turn = space.quaternion(frame[3:]) if light.turns else (1.0, 0.0, 0.0, 0.0)
    position = space.add(space.vector(frame), space.rotate(turn, space.vector(light.pos)))
    direction = space.rotate(turn, space.vector(light.dir))
    if light.target != NOTHING:
        direction = space.subtract(space.vector(bodies[light.target]), position)
    return position, space.scale(direction, 1 / max(space.norm(direction), 1e-12))


@subroutine
def place_lights(
    lights: np.ndarray, bodies: np.ndarray, camera: Record, shadow_cameras: np.ndarray, lamps: np.ndarray
) -> None:
    eye, facing = space.vector(camera.pose), space.quaternion(camera.pose[3:])
    for index in range(len(lights)):
        lamp, (position, direction) = lamps[index], light_pose(lights[index], bodies, camera)
        space.store(space.rotate(space.inverse(facing), space.subtract(position, eye)), lamp.pos)
        space.store(space.rotate(space.inverse(facing), direction), lamp.dir)
        if index < len(shadow_cameras):
            own = shadow_cameras[index]
            # Its right, down and forward, so that dividing by the last gives a column and a row from the centre.
            for row, axis in enumerate(((own.focal, 0.0, 0.0), (0.0, -own.focal, 0.0), (0.0, 0.0, -1.0))):
                along = space.rotate(space.quaternion(own.pose[3:]), axis)
                space.store(space.rotate(space.inverse(facing), along), lamp.to_map[row])
                lamp.to_map[row, 3] = space.dot(along, space.subtract(eye, space.vector(own.pose)))
            lamp.texel = 1 / own.focal
