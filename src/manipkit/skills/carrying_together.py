"""Carries one object level between two arms."""

from collections.abc import Callable

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.arm import Arm
from manipkit.robots.gripper import CLOSED
from manipkit.runtime.errors import UsageError
from manipkit.scene.objects import Object
from manipkit.skills.pick_and_place import checked_object
from manipkit.skills.posed_handling import Condition, hand_pose, holds_firmly
from manipkit.skills.rules import Move, RuleSkill, at_height, norm, ramp

_CLEARANCE_M = 0.02  # The object travels this far above its goal.
_OFFSET_RAMP_M = (0.004, 0.025)  # Over this range of distances from its goal, the object rises to that height.
_RISE_RAMP_M = (0.002, 0.014)  # It begins to move sideways over this range of heights above its goal.
# Each hand's target leads by no more than this, so that neither hand can run ahead of the other.
_MAX_LEAD_M = 0.03
_WAITING_DESCENT_M = 0.01


class CarryTogether(RuleSkill):
    """One arm's part in lifting an object that two arms hold, and in carrying it level to a given pose.

    Both arms follow the object, and not each other: each moves its own grip to where the same next pose of the object
    would have it. An arm whose partner has no grip yet, or has lost it, lets the object down and waits.
    """

    revision = "together1"
    steers_grasp_point = True
    minds_wrist_limits = True

    def __init__(
        self, arm: Arm, partner: Arm, thing: Object, goal: Callable[[np.ndarray], np.ndarray], *, until: Condition
    ) -> None:
        """Take the other arm, the object, and a function that gives the object's upright (worlds, 7) goal poses.

        The skill is done in the worlds that `until` marks, which must stay marked once the fingers let go.
        """
        super().__init__(arm)
        if partner is arm:
            raise UsageError("CarryTogether takes two different arms.")
        self._partner = partner
        self._thing = checked_object(thing, "The object of a skill")
        self._goal = goal
        self._until = until

    def subtask(self, setup: np.ndarray) -> str:
        """Name the object."""
        return f"carry the {self._thing.description(setup)}"

    def is_done(self, state: np.ndarray) -> np.ndarray:
        """Mark the worlds that `until` marks."""
        return self._until(state)

    def is_finishing(self, state: np.ndarray) -> np.ndarray:
        """Keep the grasp from starting again once the object has arrived."""
        return self._until(state)

    def moves(self, state: np.ndarray) -> list[Move]:
        """Rise to above the goal's height, cross, and come down."""
        pose = self._thing.pose(state)
        goal = self._goal(state)
        grip = poses.to_frame(pose, hand_pose(self.arm, state))

        across = at_height(goal[:, :3] - pose[:, :3], 0)
        is_away = ramp(norm(across), *_OFFSET_RAMP_M)
        above_goal = pose[:, 2] - goal[:, 2]
        may_cross = np.maximum(ramp(above_goal, *_RISE_RAMP_M), 1 - is_away)
        lead = poses.clip_norm(across, _MAX_LEAD_M) * may_cross[:, None]
        lead[:, 2] = (_CLEARANCE_M * is_away - above_goal).clip(-_MAX_LEAD_M, _MAX_LEAD_M)
        turn = poses.as_rotvec(poses.compose(goal[:, 3:], poses.inverse(pose[:, 3:])))
        turn[:, 2] *= may_cross
        next_pose = poses.pose(pose[:, :3] + lead, poses.compose(poses.from_rotvec(turn), pose[:, 3:]))
        carrying = poses.from_frame(next_pose, grip)

        waiting = poses.from_frame(pose, grip)
        height = self._thing.center(state)[:, 2] - self._thing.bounds(state).half_size[..., 2]
        waiting[:, 2] -= (height - self.arm.surroundings.table_height).clip(0, _WAITING_DESCENT_M)
        return [
            Move("carry", holds_firmly(self._partner, state, self._thing), carrying[:, :3], CLOSED, carrying[:, 3:]),
            Move("wait", True, waiting[:, :3], CLOSED, waiting[:, 3:]),
        ]
