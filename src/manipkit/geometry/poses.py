"""Rotations and poses, in NumPy.

A quaternion is (w, x, y, z). A pose is a position (x, y, z) in metres, followed by a quaternion. Unless it says
otherwise, a function takes one value or a batch of them, with the components on the last axis.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from manipkit.geometry import space

_CONJUGATE_SIGNS = np.array([1.0, -1.0, -1.0, -1.0])
_PARALLEL_TOLERANCE = 1e-9


def rotate(quats: ArrayLike, vectors: ArrayLike) -> np.ndarray:
    """Rotate (..., 3) vectors by (..., 4) quaternions."""
    return _apply(space.rotate, quats, vectors)


def compose(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Multiply (..., 4) quaternions. The product applies the rotation `second`, and then `first`."""
    return _apply(space.compose, first, second)


def inverse(quats: np.ndarray) -> np.ndarray:
    """Invert (..., 4) unit quaternions."""
    return quats * _CONJUGATE_SIGNS


def from_rotvec(rotvecs: Any) -> np.ndarray:
    """Convert (..., 3) rotation vectors, which are axes scaled by their angles in radians, to quaternions."""
    half_angles = np.linalg.norm(rotvecs, axis=-1, keepdims=True) / 2
    vector_parts = np.multiply(rotvecs, np.sinc(half_angles / np.pi) / 2)
    return np.concatenate([np.cos(half_angles), vector_parts], axis=-1)


def as_rotvec(quats: np.ndarray) -> np.ndarray:
    """Convert (..., 4) quaternions to rotation vectors, whose angles are at most pi."""
    scalar_parts = quats[..., :1]
    vector_parts = quats[..., 1:]
    half_angles = np.arctan2(np.linalg.norm(vector_parts, axis=-1, keepdims=True), np.abs(scalar_parts))
    return vector_parts * np.copysign(2, scalar_parts) / np.sinc(half_angles / np.pi)


def from_yaw(angles: ArrayLike) -> np.ndarray:
    """Make the quaternions that turn about the z axis by these angles, in radians."""
    return from_rotvec(np.multiply.outer(angles, [0.0, 0.0, 1.0]))


def as_matrix(quats: np.ndarray) -> np.ndarray:
    """Convert (..., 4) quaternions to (..., 3, 3) rotation matrices."""
    axes = np.eye(3).reshape(*(1,) * (quats.ndim - 1), 3, 3)
    return np.ascontiguousarray(rotate(quats[..., None, :], axes).swapaxes(-1, -2))


def from_matrix(matrix: ArrayLike) -> np.ndarray:
    """Convert one rotation matrix, given as (3, 3) or as its nine values, to a quaternion."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.reshape(matrix, (3, 3))
    # Each row is the quaternion times one of its own components, so the longest row has the least rounding error.
    candidates = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
        ]
    )
    longest = candidates[candidates.diagonal().argmax()]
    return longest / np.linalg.norm(longest)


def look_at(eye: Any, target: Any, up: Any = (0, 0, 1)) -> np.ndarray:
    """Give the pose of one camera at `eye` that looks at `target`.

    A camera looks along its -z axis, with its y axis up. If it looks straight along `up`, then +x is up instead.
    """
    backward = np.subtract(eye, target, dtype=float)
    right = np.cross(up, backward)
    if np.linalg.norm(right) <= _PARALLEL_TOLERANCE:
        right = np.cross((1, 0, 0), backward)
    axes = np.array([right, np.cross(backward, right), backward])
    return pose(eye, from_matrix(axes.T / np.linalg.norm(axes, axis=1)))


def pose(positions: ArrayLike, quats: ArrayLike) -> np.ndarray:
    """Join (..., 3) positions and (..., 4) quaternions into poses. Either may be a single value for all."""
    batch_shape = max(np.shape(positions)[:-1], np.shape(quats)[:-1], key=len)
    poses = np.empty((*batch_shape, 7))
    poses[..., :3] = positions
    poses[..., 3:] = quats
    return poses


def from_frame(frames: np.ndarray, local: ArrayLike) -> np.ndarray:
    """Express points or poses that are given in `frames` in the parent frame, which is usually the world.

    Args:
        frames: (..., 7) poses in the parent frame.
        local: (..., 3) points or (..., 7) poses, relative to `frames`.
    """
    local = np.asarray(local, float)
    points = frames[..., :3] + rotate(frames[..., 3:], local[..., :3])
    if local.shape[-1] == 3:
        return points
    return pose(points, compose(frames[..., 3:], local[..., 3:]))


def to_frame(frames: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Express points or poses of the parent frame relative to `frames`. This is the inverse of `from_frame`.

    Args:
        frames: (..., 7) poses in the parent frame.
        outer: (..., 3) points or (..., 7) poses, in the parent frame.
    """
    inverse_quats = inverse(frames[..., 3:])
    points = rotate(inverse_quats, outer[..., :3] - frames[..., :3])
    if outer.shape[-1] == 3:
        return points
    return pose(points, compose(inverse_quats, outer[..., 3:]))


def clip_norm(vectors: np.ndarray, max_norm: float) -> np.ndarray:
    """Shorten the vectors that are longer than `max_norm`, and keep their directions."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors * (max_norm / np.maximum(norms, max_norm))


def _apply(formula: Callable[[Any, Any], Any], first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Apply one of the kernels' formulas, which take the components of two values, to two batches."""
    first = np.asarray(first, float)
    second = np.asarray(second, float)
    if first.size == first.shape[-1] and second.size == second.shape[-1]:
        # For one world, Python's own floats are ten times as fast as arrays, and round alike.
        components = formula(first.ravel().tolist(), second.ravel().tolist())
        return np.array(components, ndmin=max(first.ndim, second.ndim))
    return np.ascontiguousarray(np.array(formula(first.T, second.T)).T)
