"""What an arm does while it has no work, or none for its fingers."""

import numpy as np

from manipkit.robots.arm import Arm
from manipkit.robots.gripper import CLOSED
from manipkit.skills.reach import Retreat
from manipkit.skills.rules import Move

_CLOSING_LEAD_SHARE = 0.1  # Of the gripper's width. The command is this far ahead of the fingers.


def closing_gently(arm: Arm, state: np.ndarray) -> np.ndarray | float:
    """Give the (worlds,) widths that close empty fingers over several steps.

    Commanding `CLOSED` from the first step would leave that dimension of a dataset's actions constant.
    """
    if not arm.has_gripper:
        return CLOSED
    return np.maximum(arm.gripper.width(state) - _CLOSING_LEAD_SHARE * arm.gripper.max_width, CLOSED)


class Wait(Retreat):
    """Takes the arm to its rest pose, and closes its fingers."""

    revision = "wait1"

    def subtask(self, setup: np.ndarray) -> str:
        """Give no words, since the arm does nothing."""
        return ""

    def moves(self, state: np.ndarray) -> list[Move]:
        """Move as `Retreat` does."""
        grip = closing_gently(self.arm, state)
        return [move._replace(grip=grip) for move in super().moves(state)]
