"""Cuts a mesh into the convex hulls that MuJoCo collides. CoACD takes a while over that, so its result is cached."""

import contextlib
import hashlib
import io
import zipfile

import coacd
import numpy as np
import trimesh

from manipkit.files.paths import write_atomically
from manipkit.runtime.caches import cache_folders
from manipkit.runtime.errors import UsageError

# A mesh is taken to be its own hull if it has about the hull's area, and no dent deeper than this share of its length.
_CONVEX_AREA_TOLERANCE = 0.1
_MAX_DENT_SHARE = 0.04
_DENT_SAMPLES = 500
_MAX_FACES_AS_THEY_ARE = 5000  # CoACD is far quicker on a larger mesh if it makes a coarser one first.
_MIN_HULL_VOLUME = 1e-6  # As a share of the cube of the longest side. Smaller hulls are slivers.
_COACD_OPTIONS = {
    "threshold": 0.07,
    "max_convex_hull": 16,
    "resolution": 1000,
    "mcts_nodes": 10,
    "mcts_iterations": 30,
    "mcts_max_depth": 2,
    "decimate": True,
    "max_ch_vertex": 64,
}


def convex_hulls(mesh: trimesh.Trimesh) -> list[trimesh.Trimesh]:
    """Give hulls that together fill a mesh whose longest side is 1. The mesh need not be watertight."""
    if _is_nearly_convex(mesh):
        return [mesh.convex_hull]
    # CoACD thickens a mesh that it has to repair, which would leave the object hovering above the table.
    point_sets = [points.clip(*mesh.bounds) for points in _cached_decomposition(mesh)]
    hulls = [trimesh.convex.convex_hull(points) for points in point_sets if np.ptp(points, axis=0).all()]
    return [hull for hull in hulls if hull.volume > _MIN_HULL_VOLUME] or [mesh.convex_hull]


def _is_nearly_convex(mesh: trimesh.Trimesh) -> bool:
    hull = mesh.convex_hull
    if abs(mesh.area / hull.area - 1) > _CONVEX_AREA_TOLERANCE:
        return False
    plane_offsets = (hull.face_normals * hull.triangles_center).sum(axis=1)
    points = trimesh.sample.sample_surface(mesh, _DENT_SAMPLES, seed=0)[0]
    return all((plane_offsets - hull.face_normals @ point).min() < _MAX_DENT_SHARE for point in points)


def _cached_decomposition(mesh: trimesh.Trimesh) -> list[np.ndarray]:
    """Give the (points, 3) vertices of each hull, from the first cache that has them, or else from CoACD."""
    digest = hashlib.sha256(mesh.vertices.tobytes() + mesh.faces.tobytes() + repr(_COACD_OPTIONS).encode())
    name = f"hulls/{digest.hexdigest()}.npz"
    for folder in cache_folders():
        with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(folder / name) as arrays:
            return list(arrays.values())

    point_sets = _decompose(mesh)
    content = io.BytesIO()
    np.savez(content, *point_sets)
    for folder in cache_folders():
        with contextlib.suppress(OSError, UsageError):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, content.getvalue())
            break
    return point_sets


def _decompose(mesh: trimesh.Trimesh) -> list[np.ndarray]:
    coacd.set_log_level("off")
    is_usable = mesh.is_volume and len(mesh.faces) <= _MAX_FACES_AS_THEY_ARE
    parts = coacd.run_coacd(
        coacd.Mesh(mesh.vertices, mesh.faces), preprocess_mode="auto" if is_usable else "on", **_COACD_OPTIONS
    )
    return [vertices for vertices, _ in parts]
