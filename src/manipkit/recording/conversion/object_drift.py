"""Works out how an arm must leave its stored path to meet objects that have left theirs.

A jerky policy knocks objects about, and a slower arm knocks them elsewhere. The arm then has to go where they are now.
"""

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.scene.bodies import Body

_NEAR_M = 0.15  # An arm takes no notice of an object that was further than this from its TCP.
_MAX_SHIFT_M = 0.08
_RATE_PER_S = 5.0
_MAX_GAIN = 0.5
_NO_DISTANCE_M = 1e-9


class ObjectDrift:
    """Follows the drift of the free object that is nearest to one arm, across the table, in a batch of worlds.

    Args:
        arm: The arm.
        objects: The scene's free objects, of which there is at least one.
        stored_states: For each world, the stored state that each step of its schedule should lead to.
        fps: The rate of the converted task.
    """

    def __init__(self, arm: Arm, objects: list[Body], stored_states: list[np.ndarray], fps: int) -> None:
        self._arm = arm
        self._objects = objects
        self._gain = min(_RATE_PER_S / fps, _MAX_GAIN)
        self._shifts = np.zeros((len(stored_states), 3))

        # The worlds' steps lie end to end in these arrays.
        states = np.concatenate(stored_states)
        self._stored_positions = self._positions(states)
        self._stored_tcp_positions = arm.tcp_position(states)
        self._was_held = self._are_held(states)
        # This is (worlds, objects). An object that the arm never held in the stored episode can only be pushed.
        self._is_pushed = np.array([~self._are_held(episode_states).any(axis=0) for episode_states in stored_states])

    def shifts(self, state: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) shifts of the TCP's target, in the base frame. Call this once for each step.

        Args:
            state: The present batch of states.
            rows: (worlds,) the stored state that each one should equal, as an index into all of them end to end.
        """
        worlds = np.arange(len(state))
        offsets = self._stored_positions[rows] - self._stored_tcp_positions[rows, None]
        distances = np.linalg.norm(offsets, axis=2)
        nearest = distances.argmin(axis=1)
        drifts = _horizontal(self._positions(state)[worlds, nearest] - self._stored_positions[rows, nearest])

        # An object that has yet to be grasped is met where it lies. One in the hand is brought back to its path.
        is_carried = self._are_held(state)[worlds, nearest] & self._was_held[rows, nearest]
        wanted = np.where(is_carried[:, None], self._shifts - drifts, drifts)
        is_pushed = self._is_pushed[worlds, nearest]
        wanted = np.where(is_pushed[:, None], _shifts_to_push(drifts, offsets[worlds, nearest]), wanted)
        is_near = distances[worlds, nearest] < _NEAR_M
        wanted = np.where(is_near[:, None], wanted, 0.0)

        self._shifts = poses.clip_norm(self._shifts + self._gain * (wanted - self._shifts), _MAX_SHIFT_M)
        return poses.rotate(poses.inverse(self._arm.base_pose(state)[:, 3:]), self._shifts)

    def _positions(self, states: np.ndarray) -> np.ndarray:
        return np.stack([thing.position(states) for thing in self._objects], axis=1)

    def _are_held(self, states: np.ndarray) -> np.ndarray:
        are_held = np.zeros((len(states), len(self._objects)), bool)
        for index, thing in enumerate(self._objects):
            if self._arm.has_gripper and thing.is_graspable:
                are_held[:, index] = self._arm.is_grasping(states, thing)
        return are_held


def _shifts_to_push(drifts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Stay behind objects that drift sideways, and push further those that fall behind.

    Args:
        drifts: (worlds, 3) from each object's stored position to its present one.
        offsets: (worlds, 3) from the stored TCP to the object's stored position, which is the direction of the push.
    """
    directions = _horizontal(offsets)
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), _NO_DISTANCE_M)
    ahead = (drifts * directions).sum(axis=1, keepdims=True)
    sideways = drifts - ahead * directions
    return sideways + np.maximum(-ahead, 0) * directions


def _horizontal(vectors: np.ndarray) -> np.ndarray:
    return vectors * [1.0, 1.0, 0.0]
