"""Sorts a mesh's triangles into a tree of bounding boxes, so that a tile finds its own triangles quickly.

A *cluster* is 16 triangles that lie close together, and a *group* is 16 clusters. The lanes of `runtime.lanes` test 16
groups against a tile at once, then the clusters of each group that passes, and then the triangles of each such cluster.
"""

import math
from typing import NamedTuple

import numpy as np

from manipkit.render.spatial.records import BOXES, CLUSTER
from manipkit.runtime.lanes import LANE_COUNT

_OUTLINE_POINTS = 2 * LANE_COUNT
_NO_EXTENT = -1e9  # No tile overlaps a box of this size.
_FACET_SCALE = 1.3  # A unit normal, times this and rounded, has components of -1, 0 or 1.


class ClusteredMesh(NamedTuple):
    """One mesh. Each array is filled up to a multiple of 16 with what draws nothing."""

    clusters: np.ndarray
    """(16 groups,) `CLUSTER` records."""
    cluster_boxes: np.ndarray
    """(groups,) `BOXES` records."""
    group_boxes: np.ndarray
    """(groups / 16,) `BOXES` records."""


def cluster_mesh(triangles: np.ndarray, normals: np.ndarray, uvs: np.ndarray) -> ClusteredMesh:
    """Build the tree from the corners' (faces, 3, 3) positions, (faces, 3, 3) normals and (faces, 3, 2) uvs."""
    # Ordering by both corners of the bounds keeps long slivers out of the boxes of small triangles.
    order = _spatial_order(np.hstack([triangles.min(axis=1), triangles.max(axis=1)]).astype(np.float32))
    triangles = triangles[order]
    facets = (np.rint(_FACET_SCALE * face_normals(triangles)) + 1) @ (1, 3, 9)

    cluster_count = math.ceil(len(triangles) / LANE_COUNT)
    clusters = np.zeros(math.ceil(cluster_count / LANE_COUNT) * LANE_COUNT, CLUSTER)
    fields = {"position": triangles, "normal": normals[order], "uv": uvs[order], "facet": facets}
    for field, values in fields.items():
        clusters[field][:cluster_count] = _in_lanes(values, fill=0)  # A triangle with no area is never drawn.

    cluster_lows, cluster_highs = _bounds_of_sixteens(triangles.min(axis=1), triangles.max(axis=1))
    group_lows, group_highs = _bounds_of_sixteens(cluster_lows, cluster_highs)
    return ClusteredMesh(clusters, _boxes(cluster_lows, cluster_highs), _boxes(group_lows, group_highs))


def simplify(vertices: np.ndarray, faces: np.ndarray, cube_side: float) -> tuple[np.ndarray, np.ndarray]:
    """Merge the vertices within each cube of a grid into their mean. No vertex moves by more than a cube's diagonal.

    Returns:
        The moved (vertices, 3) positions, and a (faces,) mask of the triangles that still have three corners.
    """
    cubes = ((vertices - vertices.min(axis=0)) / cube_side).astype(np.int64)
    _, owners, counts = np.unique(cubes @ (1, 1 << 20, 1 << 40), return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(owners, coordinates) for coordinates in vertices.T]) / counts[:, None]
    a, b, c = owners[faces].T
    return means[owners], (a != b) & (b != c) & (c != a)


def face_normals(triangles: np.ndarray) -> np.ndarray:
    """Give the (faces, 3) unit normals of (faces, 3, 3) triangles."""
    a, b, c = triangles.swapaxes(0, 1)
    normals = np.cross(b - a, c - a)
    return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)


def outline(vertices: np.ndarray) -> np.ndarray:
    """Pick (3, 32) of a mesh's (vertices, 3) vertices, whose convex hull is close to the mesh's own."""
    if len(vertices) <= _OUTLINE_POINTS:
        return np.resize(vertices, (_OUTLINE_POINTS, 3)).T
    # These directions lie on a spiral, which covers the sphere evenly. They are stretched as the mesh is.
    steps = np.arange(_OUTLINE_POINTS) + 0.5
    heights = 1 - 2 * steps / _OUTLINE_POINTS
    around = np.sqrt(1 - heights**2) * np.exp(1j * math.pi * (3 - math.sqrt(5)) * steps)
    directions = np.column_stack([around.real, around.imag, heights]) / np.maximum(np.ptp(vertices, axis=0), 1e-9)
    return vertices[[np.einsum("vk,k", vertices, direction).argmax() for direction in directions]].T


def _spatial_order(points: np.ndarray) -> np.ndarray:
    """Order points so that each aligned block of 16, 32, 64 and so on is compact, by halving along the longest axis."""
    order = np.arange(len(points))
    block_size = 1 << (len(points) - 1).bit_length()
    while block_size > LANE_COUNT:
        blocks = np.arange(len(points)) // block_size
        starts = np.arange(0, len(points), block_size)
        ordered = points[order]
        lows = np.minimum.reduceat(ordered, starts)
        extents = np.maximum.reduceat(ordered, starts) - lows
        axes = extents.argmax(axis=1)[blocks]
        along_axis = ordered[np.arange(len(points)), axes] - lows[blocks, axes]
        order = order[np.argsort(blocks + along_axis / (2 * extents.max() + 1e-30), kind="stable")]
        block_size //= 2
    return order


def _in_lanes(values: np.ndarray, fill: float) -> np.ndarray:
    """Turn (n, ...) values into (n / 16, ..., 16)."""
    padded = np.full((math.ceil(len(values) / LANE_COUNT) * LANE_COUNT, *values.shape[1:]), fill, np.float32)
    padded[: len(values)] = values
    return np.moveaxis(padded.reshape(-1, LANE_COUNT, *values.shape[1:]), 1, -1)


def _bounds_of_sixteens(lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.arange(0, len(lows), LANE_COUNT)
    return np.minimum.reduceat(lows, starts), np.maximum.reduceat(highs, starts)


def _boxes(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    boxes = np.empty(math.ceil(len(lows) / LANE_COUNT), BOXES)
    boxes["center"] = _in_lanes((lows + highs) / 2, fill=0)
    boxes["half_extents"] = _in_lanes((highs - lows) / 2, fill=_NO_EXTENT)
    return boxes
