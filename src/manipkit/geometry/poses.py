"""Batches of rotations and poses, in NumPy. A pose is x, y, z and then a quaternion w, x, y, z."""

from typing import Any

import numpy as np

from manipkit.geometry import space

_CONJUGATE = np.array([1.0, -1, -1, -1])


def _parts(values: Any) -> Any:
    """The kernels' formulas work on whole arrays too, given the components first."""
    return np.asarray(values, float).T


def _joined(parts: Any) -> np.ndarray:
    return np.ascontiguousarray(np.array(parts).T)


def rotate(quats: Any, vectors: Any) -> np.ndarray:
    return _joined(space.rotate(_parts(quats), _parts(vectors)))


def compose(first: Any, second: Any) -> np.ndarray:
    """`second`, and then `first`."""
    return _joined(space.compose(_parts(first), _parts(second)))


def inverse(quats: Any) -> np.ndarray:
    return quats * _CONJUGATE


def from_turn(turns: Any) -> np.ndarray:
    """Quaternions from axes scaled by their angles."""
    half = np.linalg.norm(turns, axis=-1, keepdims=True) / 2
    return np.concatenate([np.cos(half), np.multiply(turns, np.sinc(half / np.pi) / 2)], axis=-1)


def to_turn(quats: np.ndarray) -> np.ndarray:
    """The inverse of `from_turn`, the shorter way round."""
    half = np.arctan2(np.linalg.norm(quats[..., 1:], axis=-1, keepdims=True), np.abs(quats[..., :1]))
    return quats[..., 1:] * np.copysign(2, quats[..., :1]) / np.sinc(half / np.pi)


def from_yaw(angles: Any) -> np.ndarray:
    return from_turn(np.multiply.outer(angles, [0.0, 0.0, 1.0]))


def to_matrix(quats: np.ndarray) -> np.ndarray:
    return np.stack([rotate(quats, axis) for axis in np.eye(3)], axis=-1)


def from_matrix(matrix: np.ndarray) -> np.ndarray:
    """Of one rotation. Each row below is the quaternion times one of its parts, and the longest is the most exact."""
    (a, b, c), (d, e, f), (g, h, i) = np.reshape(matrix, (3, 3))
    rows = np.array(
        [
            [1 + a + e + i, h - f, c - g, d - b],
            [h - f, 1 + a - e - i, b + d, c + g],
            [c - g, b + d, 1 - a + e - i, f + h],
            [d - b, c + g, f + h, 1 - a - e + i],
        ]
    )
    best = rows[rows.diagonal().argmax()]
    return best / np.linalg.norm(best)


def looking_at(eye: Any, target: Any, up: Any = (0, 0, 1)) -> np.ndarray:
    """The pose of one camera, which looks along its -z with its y up. Looking straight along `up`, it has +x up."""
    back = np.subtract(eye, target, dtype=float)
    right = np.cross(up, back) if np.linalg.norm(np.cross(up, back)) > 1e-9 else np.cross((1, 0, 0), back)
    axes = np.array([right, np.cross(back, right), back])
    return pose(eye, from_matrix(axes.T / np.linalg.norm(axes, axis=1)))


def pose(positions: Any, quats: Any) -> np.ndarray:
    """Either may be one for all."""
    poses = np.empty((*max(np.shape(positions)[:-1], np.shape(quats)[:-1], key=len), 7))
    poses[..., :3], poses[..., 3:] = positions, quats
    return poses


def from_frame(frames: np.ndarray, local: Any) -> np.ndarray:
    """Points or poses that are given in `frames`, in the frame that those are given in."""
    local = np.asarray(local, float)
    points = frames[..., :3] + rotate(frames[..., 3:], local[..., :3])
    return points if local.shape[-1] == 3 else pose(points, compose(frames[..., 3:], local[..., 3:]))


def to_frame(frames: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """The inverse of `from_frame`."""
    back = inverse(frames[..., 3:])
    points = rotate(back, outer[..., :3] - frames[..., :3])
    return points if outer.shape[-1] == 3 else pose(points, compose(back, outer[..., 3:]))


def shortened(vectors: np.ndarray, longest: Any) -> np.ndarray:
    """In the same directions, and no longer than `longest`."""
    return vectors * (longest / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), longest))
