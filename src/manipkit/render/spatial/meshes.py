"""Meshes, through a z-buffer.

A pixel's ray d meets the triangle a, b, c where d . (b x c), d . (c x a) and d . (a x b) have one
sign. Those are also its barycentric weights, and this holds across the near plane, so no triangle is cut.
"""

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial.records import LANES
from manipkit.render.spatial.views import NO_BOUNDS, pixel_bounds, with_edge
from manipkit.runtime.jit import Record, inline, subroutine, widest


@subroutine
def rasterise(
    slot: int,
    view: Record,
    mesh: Record,
    vertices: np.ndarray,
    faces: np.ndarray,
    camera: Record,
    moved: np.ndarray,
    fragments: np.ndarray,
) -> None:
    """`moved` gets each vertex to the right, up and forward of the camera, and then on the plane at depth 1."""
    height, width = fragments.shape
    near, focal, origin = camera.near, camera.focal, space.vector(view.origin)
    right, up, forward = space.vector(view.right), space.vector(view.up), space.vector(view.forward)
    own = vertices[mesh.vertices[0] : mesh.vertices[1]]
    for index in range(len(own)):
        offset = space.subtract(space.vector(own[index]), origin)
        x, y, depth = space.dot(offset, right), space.dot(offset, up), space.dot(offset, forward)
        space.store((x, y, depth, x / depth, y / depth), moved[index])

    is_cut = view.nearest < near
    for face in range(mesh.faces[0], mesh.faces[1]):
        a, b, c = moved[np.uint32(faces[face, 0])], moved[np.uint32(faces[face, 1])], moved[np.uint32(faces[face, 2])]
        if is_cut and min(a[2], b[2], c[2]) < near:
            bounds = with_edge(NO_BOUNDS, space.vector(a), space.vector(b), near)
            bounds = with_edge(bounds, space.vector(b), space.vector(c), near)
            bounds = with_edge(bounds, space.vector(c), space.vector(a), near)
        elif mesh.closed and not is_cut and (b[3] - a[3]) * (c[4] - a[4]) < (b[4] - a[4]) * (c[3] - a[3]):
            continue  # It faces away, so another hides it.
        else:
            bounds = min(a[3], b[3], c[3]), max(a[3], b[3], c[3]), min(a[4], b[4], c[4]), max(a[4], b[4], c[4])
        left, end_column, top, end_row = pixel_bounds(bounds, focal, width, height)
        if left >= end_column or top >= end_row:
            continue
        sides = _sides(space.vector(a), space.vector(b), space.vector(c))
        volume = space.dot(space.vector(a), sides[0]) * focal
        for row in range(top, end_row):
            for column in range(left, end_column):
                ray = column + 0.5 - width / 2, height / 2 - row - 0.5, focal
                u, v, w = space.dot(ray, sides[0]), space.dot(ray, sides[1]), space.dot(ray, sides[2])
                if min(u, v, w) >= 0 or max(u, v, w) <= 0:
                    fragment, depth = fragments[row, column], volume / (u + v + w)
                    if near <= depth < fragment.depth:
                        fragment.depth, fragment.slot, fragment.face = depth, slot, face


@inline
def _sides(a: space.Vector, b: space.Vector, c: space.Vector) -> tuple[space.Vector, space.Vector, space.Vector]:
    return space.cross(b, c), space.cross(c, a), space.cross(a, b)


@subroutine
def interpolate(
    tile: Record, slot: int, view: Record, mesh: Record, vertices: np.ndarray, faces: np.ndarray, corners: np.ndarray
) -> None:
    """The normals and texture coordinates of the lanes that show this mesh."""
    right, up, forward = space.vector(view.right), space.vector(view.up), space.vector(view.forward)
    origin, first = space.vector(view.origin), mesh.vertices[0]
    for lane in range(widest(LANES)):
        if tile.slot[lane] != slot:
            continue
        face, given = faces[tile.face[lane]], corners[tile.face[lane]]
        a = space.subtract(space.vector(vertices[first + face[0]]), origin)
        b = space.subtract(space.vector(vertices[first + face[1]]), origin)
        c = space.subtract(space.vector(vertices[first + face[2]]), origin)
        ray = space.add(space.add(space.scale(right, tile.x[lane]), space.scale(up, tile.y[lane])), forward)
        sides = _sides(a, b, c)
        weights = space.dot(ray, sides[0]), space.dot(ray, sides[1]), space.dot(ray, sides[2])
        weights = space.scale(weights, 1 / (weights[0] + weights[1] + weights[2]))
        normal = _mix(given.normal, 0, weights), _mix(given.normal, 1, weights), _mix(given.normal, 2, weights)
        tile.nx[lane], tile.ny[lane], tile.nz[lane] = (
            space.dot(normal, right),
            space.dot(normal, up),
            -space.dot(normal, forward),
        )
        tile.u[lane], tile.v[lane] = _mix(given.uv, 0, weights), _mix(given.uv, 1, weights)


@inline
def _mix(values: np.ndarray, column: int, weights: space.Vector) -> float:
    return space.dot(space.vector(values[:, column]), weights)
