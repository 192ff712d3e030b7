"""What a skill is: a feedback law from any state to a TCP target and a gripper width."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.runtime.errors import UsageError
from manipkit.world.observer import Arrays, Observer
from manipkit.world.policy import Policy

# A joint is wound up if it is this far from the solution near home. The joint is then led back by this much a step.
_WOUND_RAD = 2.8
_UNWINDING_STEP_RAD = 0.2
_UNWINDING_ITERATIONS = 20


class Target(NamedTuple):
    """What a skill wants of the arm, with a row for each world."""

    tcp_pose: np.ndarray
    """(worlds, 7) in the world."""
    gripper_width: np.ndarray
    """(worlds,) in metres."""
    phase: np.ndarray
    """(worlds,) a word for what the skill is doing, which datasets record."""


class Skill(Policy):
    """Drives one arm towards a target. A skill has no memory, so it recovers from any state, and can label any state.

    A skill is a policy that sees the whole state. The arm's action mode turns the skill's target into an action along a
    straight line, so one skill serves every action mode.
    """

    def __init__(self, arm: Arm) -> None:
        if not isinstance(arm, Arm):
            raise UsageError(f"{type(self).__name__} takes the arm first, such as self.arm, and not {arm!r:.80}.")
        self.arm = arm
        self._phases = np.empty(0, str)

    @abstractmethod
    def target(self, state: np.ndarray) -> Target:
        """Say where the TCP and the fingers should go."""

    def subtask(self, setup: np.ndarray) -> str:
        """Say what the skill does in one episode, such as "pick up the red block". Datasets record this."""
        return "do the task"

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which this skill is done, so that the next skill of a `Sequence` takes over."""
        return np.zeros(len(state), bool)

    def is_finishing(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds in which this skill stays in charge although the previous skill is no longer done.

        Letting go of an object, for instance, undoes the skill that picked the object up.
        """
        return np.zeros(len(state), bool)

    def see(self, observer: Observer, state: np.ndarray) -> np.ndarray:
        """Take the state itself."""
        return state

    def act(self, observation: Any) -> np.ndarray:
        """Give the arm's actions towards the target, from a batch of states."""
        target = self.target(observation)
        self._phases = target.phase
        tcp_poses = _unwind(self.arm, observation, target.tcp_pose)
        return self.arm.action_towards(observation, tcp_poses, target.gripper_width).astype(np.float32)

    def notes(self) -> Arrays:
        """Give the phase of each world."""
        return {"phase": self._phases}


def _unwind(arm: Arm, state: np.ndarray, tcp_poses: np.ndarray) -> np.ndarray:
    """Make half a turn or more in joint space, since the TCP's shortest way would wind a joint into its limit."""
    base_poses = arm.base_pose(state)
    joint_positions = arm.joint_positions(state)
    from_home = np.broadcast_to(arm.home, joint_positions.shape)
    unwound = arm.chain.inverse_kinematics(from_home, poses.to_frame(base_poses, tcp_poses), _UNWINDING_ITERATIONS)
    travel = unwound.joint_positions - joint_positions
    is_wound = unwound.reached & (np.abs(travel).max(axis=1) > _WOUND_RAD)
    if not is_wound.any():
        return tcp_poses
    waypoints = joint_positions[is_wound] + poses.clip_norm(travel[is_wound], _UNWINDING_STEP_RAD)
    tcp_poses = tcp_poses.copy()
    tcp_poses[is_wound] = poses.from_frame(base_poses[is_wound], arm.chain.forward_kinematics(waypoints))
    return tcp_poses
