"""Push-T as a network sees it."""

import math

import numpy as np

from manipkit.policies.learned.processor import Processor
from manipkit.pusht import tee
from manipkit.pusht.task import KEYPOINTS, PushT
from manipkit.world.task import Arrays

_REACH_PX = 30.0  # A typical distance from the pusher to its target.
_MIDDLE = (tee.WALL_NEAR + tee.WALL_FAR) / 2 * (1 + 1j)


class PushTProcessor(Processor):
    """Actions are offsets from the pusher, wherever the observation says where that is."""

    @classmethod
    def for_task(cls, task: PushT) -> Processor:
        kinds: dict[str, type[Processor]] = {"pixels": Processor, "pixels_agent_pos": cls}
        return kinds.get(task.settings.obs_type, TeeFrameProcessor)(task)

    def encode(self, leaves: Arrays, chunks: np.ndarray) -> np.ndarray:
        return (chunks - leaves["agent_pos"][:, None]) / _REACH_PX

    def decode(self, leaves: Arrays, outputs: np.ndarray) -> np.ndarray:
        return leaves["agent_pos"][:, None] + outputs * _REACH_PX


class TeeFrameProcessor(Processor):
    """From state or keypoints. A push does the same wherever the T lies, so all is given in the T's frame."""

    past_size = 8

    def __init__(self, task: PushT) -> None:
        super().__init__(task)
        self._goal = task.settings.goal_pose

    def vector(self, leaves: Arrays, past: np.ndarray) -> np.ndarray:
        pusher, frame = self._read(leaves)
        still = np.column_stack([pusher, frame.centre, frame.rotor, pusher])
        last_pusher, last_centre, last_rotor, last_target = np.where(np.isnan(past[:, ::2]), still, _points(past)).T
        at, error = frame.vector(pusher - frame.centre), frame.vector(frame.goal_centre - frame.centre)
        turn = frame.turn(frame.goal_rotor)
        gaps = [at + tee.CENTRE - _nearest(piece, at + tee.CENTRE) for piece in tee.PIECES]
        parts = [
            at,
            *(np.exp(1j * along * math.tau / period) for along in (at.real, at.imag) for period in (120, 40)),
            *(_squashed(gap, 20) for gap in gaps),
            np.tanh((np.abs(gaps[0]) - tee.PUSHER_RADIUS) / 5)
            + 1j * np.tanh((np.abs(gaps[1]) - tee.PUSHER_RADIUS) / 5),
            frame.vector(pusher - last_pusher),
            frame.vector(last_target - pusher),
            _squashed(frame.vector(frame.centre - last_centre), 3),
            _squashed(np.angle(frame.turn(last_rotor)), 0.05) + 1j * np.angle(turn),
            # Success is a matter of two px and two degrees, so errors are also shown magnified.
            error,
            *(_squashed(error, scale) for scale in (4, 25)),
            turn,
            _squashed(np.angle(turn), 0.05) + 1j * _squashed(np.angle(turn), 0.3),
            frame.vector(_MIDDLE - frame.centre),
            frame.vector(np.ones(len(at))) ** 4,  # The walls' directions.
        ]
        return _pairs(np.column_stack(parts))

    def remember(self, leaves: Arrays, actions: np.ndarray) -> np.ndarray:
        pusher, frame = self._read(leaves)
        return _pairs(np.column_stack([pusher, frame.centre, frame.rotor, _points(actions)]))

    def encode(self, leaves: Arrays, chunks: np.ndarray) -> np.ndarray:
        pusher, frame = self._read(leaves)
        return _pairs(frame.vector(_points(chunks)[..., 0].T - pusher).T[..., None]) / _REACH_PX

    def decode(self, leaves: Arrays, outputs: np.ndarray) -> np.ndarray:
        pusher, frame = self._read(leaves)
        return _pairs((pusher + _REACH_PX * frame.to_world(_points(outputs)[..., 0].T)).T[..., None])

    def _read(self, leaves: Arrays) -> tuple[np.ndarray, "_Frame"]:
        if "observation" in leaves:
            state = leaves["observation"]
            pusher, goal = _points(state[:, :2])[:, 0], state[:, 5:]
            centre, rotor = _centre_and_rotor(state[:, 2:5])
        else:
            pusher, goal = _points(leaves["agent_pos"])[:, 0], leaves.get("goal_pose", np.empty(0))
            corners, own = _points(leaves["environment_state"]), KEYPOINTS - KEYPOINTS.mean()
            rotor = np.exp(1j * np.angle((corners * own.conj()).sum(axis=1)))
            centre = corners.mean(axis=1) + (tee.CENTRE - KEYPOINTS.mean()) * rotor
        return pusher, _Frame(centre, rotor, *_centre_and_rotor(goal if goal.size else np.array([self._goal])))


class _Frame:
    """The T's own axes. It is symmetric, so they are mirrored where that puts the turn to the goal above zero."""

    def __init__(self, centre: np.ndarray, rotor: np.ndarray, goal_centre: np.ndarray, goal_rotor: np.ndarray) -> None:
        self.centre, self.rotor, self.goal_centre, self.goal_rotor = centre, rotor, goal_centre, goal_rotor
        self._is_mirrored = (goal_rotor / rotor).imag < 0

    def vector(self, in_world: np.ndarray) -> np.ndarray:
        return self._mirrored(in_world / self.rotor)

    def turn(self, rotor: np.ndarray) -> np.ndarray:
        return np.where(self._is_mirrored, self.rotor / rotor, rotor / self.rotor)

    def to_world(self, vectors: np.ndarray) -> np.ndarray:
        return self._mirrored(vectors) * self.rotor

    def _mirrored(self, vectors: np.ndarray) -> np.ndarray:
        return np.where(self._is_mirrored, -vectors.conj(), vectors)


def _centre_and_rotor(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rotor = np.exp(1j * poses[:, 2])
    return poses[:, 0] + 1j * poses[:, 1] + tee.CENTRE * rotor, rotor


def _nearest(box: tee.Box, points: np.ndarray) -> np.ndarray:
    return points.real.clip(box.left, box.right) + 1j * points.imag.clip(box.top, box.bottom)


def _squashed(values: np.ndarray, scale: float) -> np.ndarray:
    return values / (np.abs(values) + scale)


def _points(pairs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pairs, np.float64).view(np.complex128)


def _pairs(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points, np.complex128).view(np.float64)
