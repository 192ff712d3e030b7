"""Converts Push-T's observations to a network's inputs, and the network's outputs to actions.

Stored weights depend on every number here, and on the order of the features. Points and vectors are complex numbers in
px, and rotations are unit complex numbers, as in `manipkit.pusht.plane`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from manipkit.policies.learned.processor import ESTIMATES, VECTOR, Processor
from manipkit.pusht import tee
from manipkit.pusht.observers import KEYPOINTS
from manipkit.tasks.pusht import PushT
from manipkit.world.observer import Arrays

_ACTION_SCALE_PX = 30.0  # A typical distance from the pusher to its target.
_FOURIER_PERIODS_PX = (120, 40)

# The parts of the `state` observation. The goal's pose is there only if the goal is random.
_STATE_PUSHER = slice(0, 2)
_STATE_BLOCK_POSE = slice(2, 5)
_STATE_GOAL_POSE = slice(5, None)

_KEYPOINTS_MEAN = KEYPOINTS.mean()


class PushTProcessor(Processor):
    """The processor for images with the pusher's position: its actions are offsets from the pusher."""

    @classmethod
    def for_task(cls, task: PushT, has_estimates: bool) -> Processor:
        """Choose the processor that suits the task's `obs_type`. Estimates are the T's keypoints in the image."""
        obs_type = task.settings.obs_type
        if obs_type == "pixels":
            return Processor(task)  # Without the pusher's position, actions must be absolute.
        if obs_type == "pixels_agent_pos" and not has_estimates:
            return cls(task)
        return TeeFrameProcessor(task)

    def encode(self, leaves: Arrays, history: np.ndarray, chunks: np.ndarray) -> np.ndarray:
        """Convert (worlds, steps, 2) targets, in px in the world frame, to scaled offsets from the pusher."""
        return (chunks - leaves["agent_pos"][:, None]) / _ACTION_SCALE_PX

    def decode(self, leaves: Arrays, history: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Convert (worlds, steps, 2) scaled offsets from the pusher to targets, in px in the world frame."""
        return leaves["agent_pos"][:, None] + outputs * _ACTION_SCALE_PX


class _Poses(NamedTuple):
    """Poses of the T in the world frame, as (worlds,) complex arrays. A goal that all worlds share has one row."""

    center: np.ndarray
    rotation: np.ndarray


class _TeeFrame:
    """The axes of the T's body frame in each world, mirrored where that makes the turn to the goal positive.

    The T is symmetric, so a scene and its mirror image call for mirrored actions, and the network need learn only one.
    The methods take complex arrays whose last axis is the worlds.
    """

    def __init__(self, block: _Poses, goal: _Poses) -> None:
        self.block = block
        self.goal = goal
        self._rotation = block.rotation
        self._is_mirrored = (goal.rotation / block.rotation).imag < 0

    def from_world(self, vectors: np.ndarray) -> np.ndarray:
        """Express vectors of the world frame in this frame."""
        return self._mirror(vectors / self._rotation)

    def to_world(self, vectors: np.ndarray) -> np.ndarray:
        """Express vectors of this frame in the world frame."""
        return self._mirror(vectors) * self._rotation

    def turn_to(self, rotation: np.ndarray) -> np.ndarray:
        """Return the rotation, as seen in this frame, from the T's orientation to another one of the world frame."""
        return np.where(self._is_mirrored, self._rotation / rotation, rotation / self._rotation)

    def _mirror(self, vectors: np.ndarray) -> np.ndarray:
        return np.where(self._is_mirrored, -vectors.conj(), vectors)


class TeeFrameProcessor(Processor):
    """The processor for state and keypoint observations: its features and actions are in the T's frame.

    A push has the same effect wherever the T lies, so this frame lets the network reuse what it learns at one pose.
    """

    history_size = 8
    """The x and y of four things from the previous step: the pusher, the T's centre, its rotation, and the target."""
    history_needs_observation = True

    def __init__(self, task: PushT) -> None:
        super().__init__(task)
        self._goal_pose = task.settings.goal_pose

    def perception_inputs(self, leaves: Arrays, history: np.ndarray) -> dict[str, Any]:
        """Return the image, and the pusher's position."""
        return {VECTOR: leaves["agent_pos"].astype(np.float32), **self.images(leaves)}

    def vector(self, leaves: Arrays, history: np.ndarray) -> np.ndarray:
        """Compute the network's input features.

        Args:
            leaves: The observation's arrays, by name.
            history: (worlds, 8) what `next_history` returned a step ago, or NaN where an episode starts.

        Returns:
            (worlds, features) float64. Each complex feature takes two columns.
        """
        pusher, frame = self._read(leaves)
        block, goal = frame.block, frame.goal

        # As an episode starts, the previous step is taken to be this one, with the pusher holding still.
        at_rest = np.column_stack([pusher, block.center, block.rotation, pusher])
        is_unknown = np.isnan(history[:, ::2])
        last_pusher, last_center, last_rotation, last_target = np.where(is_unknown, at_rest, _to_complex(history)).T

        pusher_offset = frame.from_world(pusher - block.center)
        block_shift = frame.from_world(block.center - last_center)
        turn_back = np.angle(frame.turn_to(last_rotation))
        goal_offset = frame.from_world(goal.center - block.center)
        goal_rotation = frame.turn_to(goal.rotation)
        goal_turn = np.angle(goal_rotation)
        world_x_axis = frame.from_world(np.ones(len(pusher)))

        features = [
            # Where the pusher is, relative to the T.
            pusher_offset,
            *_fourier_features(pusher_offset),
            *_contact_features(pusher_offset + tee.CENTER),
            # What happened in the last step. The turn to the goal fills the spare half of a complex number.
            frame.from_world(pusher - last_pusher),
            frame.from_world(last_target - pusher),
            _softsign(block_shift, 3),
            _softsign(turn_back, 0.05) + 1j * goal_turn,
            # Where the goal is. Success is a matter of two px and two degrees, so the errors are also magnified.
            goal_offset,
            _softsign(goal_offset, 4),
            _softsign(goal_offset, 25),
            goal_rotation,
            _softsign(goal_turn, 0.05) + 1j * _softsign(goal_turn, 0.3),
            # Where the walls are. The fourth power is the same for the direction of each of the four.
            frame.from_world(tee.WALLS_CENTER - block.center),
            world_x_axis**4,
        ]
        return _to_real(np.column_stack(features))

    def next_history(self, leaves: Arrays, actions: np.ndarray) -> np.ndarray:
        """Return the next step's (worlds, 8) history, from this observation and the (worlds, 2) targets chosen."""
        pusher, frame = self._read(leaves)
        return _to_real(np.column_stack([pusher, frame.block.center, frame.block.rotation, _to_complex(actions)]))

    def encode(self, leaves: Arrays, history: np.ndarray, chunks: np.ndarray) -> np.ndarray:
        """Convert (worlds, steps, 2) targets, in px in the world frame, to scaled offsets in the T's frame."""
        pusher, frame = self._read(leaves)
        offsets = frame.from_world(_chunks_to_complex(chunks) - pusher)
        return _complex_to_chunks(offsets) / _ACTION_SCALE_PX

    def decode(self, leaves: Arrays, history: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Convert (worlds, steps, 2) scaled offsets in the T's frame to targets, in px in the world frame."""
        pusher, frame = self._read(leaves)
        offsets = frame.to_world(_chunks_to_complex(outputs))
        return _complex_to_chunks(pusher + _ACTION_SCALE_PX * offsets)

    def _read(self, leaves: Arrays) -> tuple[np.ndarray, _TeeFrame]:
        """Read the pusher's (worlds,) position and the T's frame from either type of observation."""
        if "observation" in leaves:
            state = leaves["observation"]
            pusher_xy = state[:, _STATE_PUSHER]
            block = _from_pose_rows(state[:, _STATE_BLOCK_POSE])
            goal_poses = state[:, _STATE_GOAL_POSE]
        else:
            pusher_xy = leaves["agent_pos"]
            is_estimated = ESTIMATES in leaves
            keypoints = (leaves[ESTIMATES] + 1) * tee.ARENA_SIZE / 2 if is_estimated else leaves["environment_state"]
            block = _from_keypoints(keypoints)
            goal_poses = leaves.get("goal_pose", np.empty(0))

        if goal_poses.size == 0:  # A fixed goal is not observed.
            goal_poses = np.array([self._goal_pose])
        pusher = _to_complex(pusher_xy)[:, 0]
        return pusher, _TeeFrame(block, _from_pose_rows(goal_poses))


def _from_pose_rows(poses: np.ndarray) -> _Poses:
    """Convert (worlds, 3) rows of x, y and angle."""
    x, y, angle = poses[:, 0], poses[:, 1], poses[:, 2]
    rotation = np.exp(1j * angle)
    return _Poses(x + 1j * y + tee.CENTER * rotation, rotation)


def _from_keypoints(keypoints_xy: np.ndarray) -> _Poses:
    """Fit poses to (worlds, 16) keypoint coordinates by least squares, which is the Procrustes problem in the plane."""
    keypoints = _to_complex(keypoints_xy)
    centered_model = KEYPOINTS - _KEYPOINTS_MEAN
    correlation = (keypoints * centered_model.conj()).sum(axis=1)
    rotation = np.exp(1j * np.angle(correlation))
    center = keypoints.mean(axis=1) + (tee.CENTER - _KEYPOINTS_MEAN) * rotation
    return _Poses(center, rotation)


def _fourier_features(points: np.ndarray) -> list[np.ndarray]:
    """Encode the x and then the y of each point as the phases of a few waves."""
    features = []
    for coordinate in (points.real, points.imag):
        for period in _FOURIER_PERIODS_PX:
            features.append(np.exp(1j * coordinate * math.tau / period))
    return features


def _contact_features(pusher_body: np.ndarray) -> list[np.ndarray]:
    """Encode the vectors from the bar and from the stem to the pusher's centre, and how nearly each is touched."""
    from_bar = pusher_body - _nearest_in_box(tee.BAR, pusher_body)
    from_stem = pusher_body - _nearest_in_box(tee.STEM, pusher_body)
    bar_gap = np.abs(from_bar) - tee.PUSHER_RADIUS
    stem_gap = np.abs(from_stem) - tee.PUSHER_RADIUS
    return [_softsign(from_bar, 20), _softsign(from_stem, 20), np.tanh(bar_gap / 5) + 1j * np.tanh(stem_gap / 5)]


def _nearest_in_box(box: tee.Box, points: np.ndarray) -> np.ndarray:
    return points.real.clip(box.left, box.right) + 1j * points.imag.clip(box.top, box.bottom)


def _softsign(values: np.ndarray, scale: float) -> np.ndarray:
    """Squash real or complex values to a magnitude under 1. A magnitude of `scale` becomes one half."""
    return values / (np.abs(values) + scale)


def _to_complex(pairs: np.ndarray) -> np.ndarray:
    """Convert (..., 2n) interleaved x and y to (..., n) complex numbers."""
    return np.ascontiguousarray(pairs, np.float64).view(np.complex128)


def _to_real(points: np.ndarray) -> np.ndarray:
    """Convert (..., n) complex numbers to (..., 2n) interleaved x and y."""
    return np.ascontiguousarray(points, np.complex128).view(np.float64)


def _chunks_to_complex(chunks: np.ndarray) -> np.ndarray:
    """Convert (worlds, steps, 2) to (steps, worlds) complex numbers, which broadcast against (worlds,) arrays."""
    return _to_complex(chunks)[..., 0].T


def _complex_to_chunks(points: np.ndarray) -> np.ndarray:
    """Convert (steps, worlds) complex numbers to (worlds, steps, 2)."""
    return _to_real(points.T[..., None])
