"""Rasterises triangle meshes into a z-buffer, and interpolates their normals and texture coordinates.

With the camera at the origin, a ray d meets the triangle a, b, c if the three weights

    d . (b x c),  d . (c x a),  d . (a x b)

all have one sign. Divided by their sum, they are the barycentric coordinates of the hit, which lies at
d (a . (b x c)) / sum. This also holds for a triangle that crosses the near plane, so no triangle has to be clipped.
"""

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import projection
from manipkit.render.spatial.projection import DEPTH, EMPTY_BOUNDS, Bounds
from manipkit.render.spatial.records import LANES
from manipkit.runtime.jit import Record, inline, subroutine, use_wide_vectors


@subroutine
def rasterize(
    slot: int,
    view: Record,
    mesh: Record,
    vertices: np.ndarray,
    faces: np.ndarray,
    camera: Record,
    vertex_views: np.ndarray,
    z_buffer: np.ndarray,
) -> None:
    """Draw one mesh geom into the z-buffer, wherever it is nearer than what is there.

    Args:
        slot: The geom's slot.
        view: The geom's `GEOM_VIEW` record.
        mesh: Its `MESH_INFO` record.
        vertices: `Assets.vertices`.
        faces: `Assets.faces`.
        camera: A `CAMERA` record.
        vertex_views: Scratch space, with a `VERTEX_VIEW` record for each vertex of the mesh.
        z_buffer: (height, width) `FRAGMENT` records, which are updated.
    """
    height, width = z_buffer.shape
    near = camera.near
    focal = camera.focal
    _view_vertices(view, vertices[mesh.first_vertex : mesh.end_vertex], vertex_views)

    # Where the near plane cuts a mesh open, the camera sees its back faces.
    may_be_cut = view.min_depth < near
    for face in range(mesh.first_face, mesh.end_face):
        # An unsigned index spares numba's test for a negative one.
        a = vertex_views[np.uint32(faces[face, 0])]
        b = vertex_views[np.uint32(faces[face, 1])]
        c = vertex_views[np.uint32(faces[face, 2])]
        if may_be_cut and min(a.pos[DEPTH], b.pos[DEPTH], c.pos[DEPTH]) < near:
            bounds = _clipped_bounds(space.vector(a.pos), space.vector(b.pos), space.vector(c.pos), near)
        elif mesh.is_closed and not may_be_cut and _is_back_face(a, b, c):
            continue
        else:
            bounds = _corner_bounds(a, b, c)
        pixels = projection.covered_pixels(bounds, focal, width, height)
        if projection.is_empty(pixels):
            continue

        bc, ca, ab = _edge_normals(space.vector(a.pos), space.vector(b.pos), space.vector(c.pos))
        # These rays are in pixels, so they reach the depth `focal` and not 1.
        depth_numerator = space.dot(space.vector(a.pos), bc) * focal
        for row in range(pixels.top, pixels.bottom_end):
            for column in range(pixels.left, pixels.right_end):
                ray = (column + 0.5 - width / 2, height / 2 - row - 0.5, focal)
                weight_a = space.dot(ray, bc)
                weight_b = space.dot(ray, ca)
                weight_c = space.dot(ray, ab)
                if min(weight_a, weight_b, weight_c) >= 0 or max(weight_a, weight_b, weight_c) <= 0:
                    fragment = z_buffer[row, column]
                    depth = depth_numerator / (weight_a + weight_b + weight_c)
                    if near <= depth < fragment.depth:
                        fragment.depth = depth
                        fragment.slot = slot
                        fragment.face = face


@inline
def _view_vertices(view: Record, vertices: np.ndarray, vertex_views: np.ndarray) -> None:
    """Convert (vertices, 3) positions from the geom frame to view coordinates, and project them."""
    origin = space.vector(view.origin)
    axes = projection.axes_in_geom(view)
    for index in range(len(vertices)):
        right, up, depth = projection.to_view(axes, space.subtract(space.vector(vertices[index]), origin))
        vertex = vertex_views[index]
        space.store((right, up, depth), vertex.pos)
        vertex.image_x = right / depth
        vertex.image_y = up / depth


@inline
def _is_back_face(a: Record, b: Record, c: Record) -> bool:
    """Test whether a triangle's corners run clockwise in the image. On a closed mesh, another face then hides it."""
    return (b.image_x - a.image_x) * (c.image_y - a.image_y) < (b.image_y - a.image_y) * (c.image_x - a.image_x)


@inline
def _corner_bounds(a: Record, b: Record, c: Record) -> Bounds:
    return Bounds(
        min(a.image_x, b.image_x, c.image_x),
        max(a.image_x, b.image_x, c.image_x),
        min(a.image_y, b.image_y, c.image_y),
        max(a.image_y, b.image_y, c.image_y),
    )


@inline
def _clipped_bounds(a: space.Vector, b: space.Vector, c: space.Vector, near: float) -> Bounds:
    """Bound the part of a triangle, in view coordinates, that lies beyond the near plane."""
    bounds = projection.include_edge(EMPTY_BOUNDS, a, b, near)
    bounds = projection.include_edge(bounds, b, c, near)
    return projection.include_edge(bounds, c, a, near)


@inline
def _edge_normals(a: space.Vector, b: space.Vector, c: space.Vector) -> tuple[space.Vector, ...]:
    """Return b x c, c x a and a x b: the normals of the planes through the camera and each edge."""
    return space.cross(b, c), space.cross(c, a), space.cross(a, b)


@subroutine
def interpolate(
    tile: Record, slot: int, view: Record, mesh: Record, vertices: np.ndarray, faces: np.ndarray, corners: np.ndarray
) -> None:
    """Set the normals and texture coordinates of the lanes that show a mesh geom, by barycentric interpolation.

    Args:
        tile: The `TILE` record, whose lanes know their slots and faces.
        slot: The geom's slot.
        view: The geom's `GEOM_VIEW` record.
        mesh: Its `MESH_INFO` record.
        vertices: `Assets.vertices`.
        faces: `Assets.faces`.
        corners: `Assets.corners`.
    """
    axes = projection.axes_in_geom(view)
    origin = space.vector(view.origin)
    first_vertex = mesh.first_vertex
    for lane in range(use_wide_vectors(LANES)):
        if tile.slot[lane] != slot:
            continue
        face = faces[tile.face[lane]]
        face_corners = corners[tile.face[lane]]
        a = space.subtract(space.vector(vertices[first_vertex + face[0]]), origin)
        b = space.subtract(space.vector(vertices[first_vertex + face[1]]), origin)
        c = space.subtract(space.vector(vertices[first_vertex + face[2]]), origin)
        weights = _barycentric_weights(projection.lane_ray(tile, lane, axes), a, b, c)

        normal = (
            _weighted_sum(face_corners.normal[:, 0], weights),
            _weighted_sum(face_corners.normal[:, 1], weights),
            _weighted_sum(face_corners.normal[:, 2], weights),
        )
        right, up, forward = projection.to_view(axes, normal)
        tile.normal_x[lane] = right
        tile.normal_y[lane] = up
        tile.normal_z[lane] = -forward
        tile.u[lane] = _weighted_sum(face_corners.uv[:, 0], weights)
        tile.v[lane] = _weighted_sum(face_corners.uv[:, 1], weights)


@inline
def _barycentric_weights(ray: space.Vector, a: space.Vector, b: space.Vector, c: space.Vector) -> space.Vector:
    bc, ca, ab = _edge_normals(a, b, c)
    weight_a = space.dot(ray, bc)
    weight_b = space.dot(ray, ca)
    weight_c = space.dot(ray, ab)
    return space.scale((weight_a, weight_b, weight_c), 1 / (weight_a + weight_b + weight_c))


@inline
def _weighted_sum(corner_values: np.ndarray, weights: space.Vector) -> float:
    return space.dot(space.vector(corner_values), weights)
