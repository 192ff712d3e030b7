"""What the arm experts share."""

from abc import abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from manipkit.geometry import poses
from manipkit.world.arm.task import ArmTask
from manipkit.world.policy import Policy
from manipkit.world.task import Arrays, Task

OwnTask = TypeVar("OwnTask", bound=ArmTask)
OPEN, CLOSE = -1.0, 1.0
_WOUND_RAD, _UNWINDING_LEAD_RAD = 2.8, 0.2


class Move(NamedTuple):
    """One rule of an expert. Of several, the first that applies to a world is taken."""

    phase: str
    when: np.ndarray | bool
    position: np.ndarray
    """Of the tool, in the world."""
    grip: float = OPEN


class ArmExpert(Policy, Generic[OwnTask]):
    """A feedback law from any state to a tool pose. It has no memory, so it recovers, and can label any state."""

    revision: ClassVar[str] = "1"

    def __init__(self, task: OwnTask) -> None:
        self.task = task
        self._phases = np.empty(0, str)

    @classmethod
    def for_task(cls, task: OwnTask) -> Self:
        return cls(task)

    @abstractmethod
    def moves(self, state: np.ndarray) -> list[Move]: ...

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Of the tool, in the world. By default it stays as it started."""
        return poses.compose(self.task.base_pose(state)[:, 3:], self.task.rig.home_pose_base[3:])

    def see(self, task: Task, state: np.ndarray) -> np.ndarray:
        return state

    def act(self, observation: Any) -> np.ndarray:
        moves, worlds = self.moves(observation), np.arange(len(observation))
        chosen = np.argmax([np.broadcast_to(move.when, len(worlds)) for move in moves], axis=0)
        self._phases = np.array([move.phase for move in moves])[chosen]
        positions = np.array([move.position for move in moves])[chosen, worlds]
        wanted = self._unwinding(observation, poses.pose(positions, self.orientation(observation)))
        grip = np.array([move.grip for move in moves])[chosen]
        return self.task.action_towards(observation, wanted, grip).astype(np.float32)

    def notes(self) -> Arrays:
        return {"phase": self._phases}

    def _unwinding(self, state: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Half a turn or more is made in joint space: the tool's shortest way would wind a joint into its limit."""
        rig, base, joints = self.task.rig, self.task.base_pose(state), state["joint_pos"]
        unwound, reached = rig.chain.solve(np.broadcast_to(rig.home, joints.shape), poses.to_frame(base, wanted), 20)
        way = unwound - joints
        if (wound := reached & (np.abs(way).max(axis=1) > _WOUND_RAD)).any():
            ahead = rig.chain.tool_pose(joints[wound] + poses.shortened(way[wound], _UNWINDING_LEAD_RAD))
            wanted[wound] = poses.from_frame(base[wound], ahead)
        return wanted


def at_height(points: np.ndarray, height: float | np.ndarray) -> np.ndarray:
    return np.column_stack([points[:, :2], np.broadcast_to(height, len(points))])


def length(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=1)


def ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """0 at `start`, 1 at `end`, and level beyond both."""
    return ((values - start) / (end - start)).clip(0, 1)
