"""Skills that are written as a list of rules."""

import math
from abc import abstractmethod
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.gripper import OPEN
from manipkit.runtime.errors import UsageError
from manipkit.skills.skill import Skill, Target


class Move(NamedTuple):
    """One rule. Of several, each world takes the first that applies there."""

    phase: str
    """A word for the move, which datasets record."""
    when: np.ndarray | bool
    """(worlds,) where the move applies. The last rule should have True."""
    position: np.ndarray
    """(worlds, 3) where the TCP should go, in the world."""
    grip: np.ndarray | float = OPEN
    """The width between the fingers: `OPEN`, `CLOSED`, or metres."""
    orientation: np.ndarray | None = None
    """(worlds, 4) the TCP's quaternions in the world during this move. By default they are the skill's."""


class RuleSkill(Skill):
    """A skill that is written as rules in `moves`, with the TCP's orientation in `orientation`.

    Attributes:
        steers_grasp_point: Whether the moves' positions are for `arm.grasp_position`, and not for the TCP. A skill that
            sets this works alike with parallel fingers and with one fixed finger, as the SO-101 has.
    """

    steers_grasp_point = False

    @abstractmethod
    def moves(self, state: np.ndarray) -> list[Move]:
        """List the rules for a batch of states. They should need no timer, so that the skill recovers anywhere."""

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 4) quaternions of the TCP in the world. By default they are those at home."""
        return home_orientation(self.arm, state)

    def target(self, state: np.ndarray) -> Target:
        """Give each world the target of the first rule that applies there."""
        moves = self.moves(state)
        worlds = len(state)
        applies = np.empty((len(moves), worlds), bool)
        positions = np.empty((len(moves), worlds, 3))
        widths = np.empty((len(moves), worlds))
        orientations = np.empty((len(moves), worlds, 4))
        orientations[:] = self.orientation(state)
        for index, move in enumerate(moves):
            try:
                applies[index] = move.when
                positions[index] = move.position
                widths[index] = move.grip
                if move.orientation is not None:
                    orientations[index] = move.orientation
            except ValueError as error:
                raise UsageError(
                    f"The move {move.phase!r} needs one row for each of {worlds} worlds: {error}"
                ) from None
        if not applies.any(axis=0).all():
            raise UsageError(f"No move of {type(self).__name__} applies. Give the last one True as its condition.")

        chosen = applies.argmax(axis=0)
        rows = np.arange(worlds)
        phases = np.array([move.phase for move in moves])[chosen]
        tcp_poses = poses.pose(positions[chosen, rows], orientations[chosen, rows])
        if self.steers_grasp_point:
            tcp_poses = self.arm.tcp_pose_to_grasp(state, tcp_poses)
        return Target(tcp_poses, widths[chosen, rows], phases)


class _HasArm(Protocol):
    @property
    def arm(self) -> Arm: ...


TaskType = TypeVar("TaskType", bound=_HasArm)


class ArmExpert(RuleSkill, Generic[TaskType]):
    """Rules that solve one whole task, which they reach as `self.task`."""

    def __init__(self, task: TaskType) -> None:
        super().__init__(task.arm)
        self.task = task


def home_orientation(arm: Arm, state: np.ndarray) -> np.ndarray:
    """Give the (worlds, 4) quaternions that the TCP has at home, in the world."""
    return poses.compose(arm.base_pose(state)[:, 3:], arm.home_pose[3:])


def at_height(points: np.ndarray, height: float | np.ndarray) -> np.ndarray:
    """Give (worlds, 3) points with the x and y of `points`, and this z."""
    raised = points.copy()
    raised[:, 2] = height
    return raised


def norm(vectors: np.ndarray) -> np.ndarray:
    """Give the (worlds,) lengths of (worlds, n) vectors."""
    return np.linalg.norm(vectors, axis=1)


def ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Map values linearly from 0 at `start` to 1 at `end`, and clip them to that range."""
    return ((values - start) / (end - start)).clip(0, 1)


def angle_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give the (worlds,) angles in radians between two batches of (worlds, 4) quaternions."""
    return norm(poses.as_rotvec(poses.compose(first, poses.inverse(second))))


def least_turn(angles: np.ndarray) -> np.ndarray:
    """Wrap turns of the gripper into [-pi/2, pi/2) radians. The fingers are alike, so half a turn changes nothing."""
    return (angles + math.pi / 2) % math.pi - math.pi / 2


def wrapped(angles: np.ndarray) -> np.ndarray:
    """Wrap angles into [-pi, pi) radians."""
    return (angles + math.pi) % math.tau - math.pi
