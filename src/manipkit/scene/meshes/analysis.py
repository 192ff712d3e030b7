"""Finds how a mesh rests on the table, and where two fingers can hold it from above."""

from typing import NamedTuple

import numpy as np
import trimesh

from manipkit.scene.objects import MAX_GRASP_DEPTH_M

_SAMPLES = 40_000
_STEP_M = 0.001  # Between the places at which a grasp is tried.
_PAD_HALF_WIDTH_M = 0.008
_CONTACT_HALF_WIDTH_M = 0.0015
_CONTACT_HALF_HEIGHT_M = 0.003
_CONTACT_DEPTH_M = 0.0005
_MIN_BELOW_TOP_M = 0.004
_HEIGHTS_TRIED = 5
_MAX_OVERHANG_M = 0.008  # The fingers come down past anything that stands out no farther than this from the grasp.
_MAX_ASYMMETRY_M = 0.002
# These weigh a grasp's faults against its horizontal distance from the centre of mass.
_SLOPE_COST_M_PER_RAD = 0.05
_HEIGHT_COST = 0.5
_AS_NARROW = 1.01  # Widths within this factor of each other count as equal.
_ROUNDING = 1e-6


class MeshGrasp(NamedTuple):
    """A grasp across y, in metres in the mesh's frame."""

    position: np.ndarray
    width: float
    width_along_x: float | None
    """The width with the hand turned by a right angle, or None if the mesh is not symmetric about the grasp."""


def resting_rotation(hull: trimesh.Trimesh, center_of_mass: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Give the (3, 3) rotation that stands a mesh on its stable face nearest to its base, with its narrow side along y.

    Args:
        hull: The convex hull of the whole mesh.
        center_of_mass: (3,) in the hull's frame.
        up: (3,) the unit vector that is meant to point up.
    """
    # A face is stable if the centre of mass lies over it. The face nearest to that centre always is.
    centers = np.tile(center_of_mass, (len(hull.faces), 1))
    is_stable = (trimesh.triangles.points_to_barycentric(hull.triangles, centers) > -_ROUNDING).all(axis=1)
    base = np.where(is_stable, hull.face_normals @ up, np.inf).argmin()
    standing = trimesh.geometry.align_vectors(-hull.face_normals[base], (0, 0, 1))[:3, :3]

    outline = (hull.vertices @ standing.T)[:, :2]
    angles = np.radians(np.arange(180))
    directions = np.array([np.cos(angles), np.sin(angles)])
    widths = np.ptp(outline @ directions, axis=0)
    lengths = np.roll(widths, len(angles) // 2)
    # A mug is equally narrow in many directions. Across the longest of them, the handle is farthest from the fingers.
    is_narrowest = widths < _AS_NARROW * widths.min()
    best = np.where(is_narrowest, lengths, 0).argmax()
    x, y = directions[:, best]
    return np.array([[y, -x, 0], [x, y, 0], [0, 0, 1]]) @ standing


def find_grasp(solid: trimesh.Trimesh, center_of_mass: np.ndarray, max_width: float) -> MeshGrasp | None:
    """Find where the sides of a resting mesh face two pads squarely, near its centre of mass.

    Args:
        solid: The mesh's hulls as one mesh, in metres.
        center_of_mass: (3,) in metres.
        max_width: The widest grasp that the gripper can take, in metres.

    Returns:
        The best grasp, or None if the mesh is too wide everywhere.
    """
    points, faces = trimesh.sample.sample_surface(solid, _SAMPLES, seed=0)[:2]
    slopes = np.arccos(np.abs(solid.face_normals[faces, 1]).clip(0, 1))
    (near, _, _), (far, _, top) = solid.bounds
    best_height = max(center_of_mass[2], top - MAX_GRASP_DEPTH_M)
    heights = np.linspace(best_height, max(top - _MIN_BELOW_TOP_M, best_height), _HEIGHTS_TRIED)

    best_cost = np.inf
    best = None
    for x in np.arange(near, far, _STEP_M):
        is_between_pads = np.abs(points[:, 0] - x) < _PAD_HALF_WIDTH_M
        slab = points[is_between_pads]
        slab_slopes = slopes[is_between_pads]
        for z in heights:
            contact = _contact(slab, slab_slopes, x, z)
            if contact is not None and contact.width <= max_width:
                position = np.array([x, contact.y, z])
                lever = np.linalg.norm((position - center_of_mass)[:2])
                cost = lever + _SLOPE_COST_M_PER_RAD * contact.slope + _HEIGHT_COST * (z - best_height)
                if cost < best_cost:
                    best_cost = cost
                    best = MeshGrasp(position, contact.width, None)
    if best is None:
        return None
    return best._replace(width_along_x=_width_along_x(points, best.position))


class _Contact(NamedTuple):
    y: float
    width: float
    slope: float
    """The mean angle in radians between a pad and the surface that it presses on."""


def _contact(points: np.ndarray, slopes: np.ndarray, x: float, z: float) -> _Contact | None:
    """Close two pads on the points that lie between them. Return None if they miss, or cannot come down that far."""
    is_touchable = (np.abs(points[:, 0] - x) < _CONTACT_HALF_WIDTH_M) & (
        np.abs(points[:, 2] - z) < _CONTACT_HALF_HEIGHT_M
    )
    if not is_touchable.any():
        return None
    y = points[is_touchable, 1]
    low = y.min()
    high = y.max()
    y_above = points[points[:, 2] > z - _CONTACT_HALF_HEIGHT_M, 1]
    if y_above.min() < low - _MAX_OVERHANG_M or y_above.max() > high + _MAX_OVERHANG_M:
        return None
    side_slopes = [slopes[is_touchable][np.abs(y - side) < _CONTACT_DEPTH_M].mean() for side in (low, high)]
    return _Contact((low + high) / 2, high - low, float(np.mean(side_slopes)))


def _width_along_x(points: np.ndarray, position: np.ndarray) -> float | None:
    _, y, z = (points - position).T
    x = points[(np.abs(y) < _PAD_HALF_WIDTH_M) & (z > -_CONTACT_HALF_HEIGHT_M), 0] - position[0]
    if len(x) == 0 or abs(x.max() + x.min()) / 2 > _MAX_ASYMMETRY_M:
        return None
    return float(np.ptp(x))
