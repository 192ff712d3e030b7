"""What a skill is: a feedback law from any state to a TCP target and a gripper width."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from manipkit.control.base import PositionMode
from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.runtime.errors import UsageError
from manipkit.scene.manner import is_human
from manipkit.skills.human import human_action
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
    source: np.ndarray | None = None
    """(worlds,) the skill that gave each row, if this target was put together from those of several."""


class Skill(Policy):
    """Drives one arm towards a target. A skill has no memory, so it recovers from any state, and can label any state.

    A skill is a policy that sees the whole state. The arm's action mode turns the skill's target into an action along a
    straight line, so one skill serves every action mode.

    Attributes:
        minds_wrist_limits: Whether the skill's targets already lead the wrist round by a way within its limits.
            Otherwise a long turn goes by the way that inverse kinematics finds from home.
    """

    minds_wrist_limits = False

    def __init__(self, arm: Arm) -> None:
        if not isinstance(arm, Arm):
            raise UsageError(f"{type(self).__name__} takes the arm first, such as self.arm, and not {arm!r:.80}.")
        self.arm = arm
        self._latest: tuple[np.ndarray, Target] | None = None
        self._subtasks: dict[tuple[int, Skill], str] = {}

    @abstractmethod
    def target(self, state: np.ndarray) -> Target:
        """Say where the TCP and the fingers should go."""

    def subtask(self, setup: np.ndarray) -> str:
        """Say what the skill does in one episode, such as "pick up the red block". Datasets record this."""
        return ""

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
        self._latest = (observation, target)
        is_led = np.array([skill.minds_wrist_limits for skill in self._sources(target)])
        tcp_poses = np.where(is_led[:, None], target.tcp_pose, _unwind(self.arm, observation, target.tcp_pose))
        # Nobody teleoperates by torques, so that mode keeps a person's paths and grasps, but not the pace.
        if is_human(observation) and isinstance(self.arm.controller.mode, PositionMode):
            actions = human_action(self.arm, observation, tcp_poses, target.gripper_width)
        else:
            actions = self.arm.action_towards(observation, tcp_poses, target.gripper_width)
        return actions.astype(np.float32)

    def reset(self, mask: np.ndarray) -> None:
        """Forget the words of the earlier episodes."""
        self._subtasks = {}

    def notes(self) -> Arrays:
        """Give the phase and the subtask of each world."""
        if self._latest is None:
            return {}
        state, target = self._latest
        sources = self._sources(target)
        for world, skill in enumerate(sources):
            if (world, skill) not in self._subtasks:
                self._subtasks[world, skill] = skill.subtask(state[world])
        return {"phase": target.phase, "subtask": np.array([self._subtasks[key] for key in enumerate(sources)])}

    def _sources(self, target: Target) -> list["Skill"]:
        return [self] * len(target.phase) if target.source is None else target.source.tolist()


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
