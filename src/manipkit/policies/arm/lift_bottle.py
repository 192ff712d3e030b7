"""Comes down on the bottle from above, closes on it, and carries it to the goal."""

import math

import numpy as np

from manipkit.geometry import poses
from manipkit.policies.arm.expert import CLOSE, ArmExpert, Move, at_height, length, ramp
from manipkit.robots.cell import TABLE_HEIGHT
from manipkit.tasks.lift.bottle import TOP_M
from manipkit.tasks.lift.task import LiftBottle

_CLEAR = TOP_M + 0.025  # Above the bottle's origin, the fingers pass over its cap.
_CARRY_ABOVE = TABLE_HEIGHT + 0.14
_TOPPLED_COSINE, _FIRM_N = 0.5, 10


class LiftBottleExpert(ArmExpert[LiftBottle]):
    revision = "from-above-1"

    def moves(self, state: np.ndarray) -> list[Move]:
        tool, (goal, bottle, *_) = state["tool_pose"][:, :3], self.task.sense(state).values()
        offset, slack = tool - bottle, self.task.opening(state) - 2 * state["bottle"]["radius_m"]
        aside = length(offset[:, :2])
        askew = length(poses.to_turn(poses.compose(self.orientation(state), poses.inverse(state["tool_pose"][:, 3:]))))
        holds = (self.task.pad_forces(state).min(axis=1) > _FIRM_N) & (length(offset) < 0.04)
        is_around = (aside < 0.015) & (slack > -0.006) & (askew < 0.2)
        waits = np.maximum.reduce([ramp(aside, 0.006, 0.03), ramp(askew, 0.1, 0.25), ramp(slack, 0.015, 0.005)])
        return [
            Move("lift", holds & (bottle[:, 2] < _CARRY_ABOVE), at_height(tool, goal[:, 2]), CLOSE),
            Move("carry", holds, goal + offset, CLOSE),
            Move("grasp", is_around & (offset[:, 2] < 0.012), bottle, CLOSE),
            Move(
                "rise", (aside > 0.025) & (offset[:, 2] < _CLEAR - 0.01), at_height(tool, bottle[:, 2] + _CLEAR + 0.02)
            ),
            Move("approach", True, at_height(bottle, bottle[:, 2] + (_CLEAR + 0.01) * waits)),
        ]

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """Pointing down. If the bottle has toppled, the fingers close across it."""
        down = super().orientation(state)
        axis, hinge = poses.rotate(self.task.sense(state)["bottle_quat"], [0, 0, 1]), poses.rotate(down, [1, 0, 0])
        turn = np.arctan2(axis[:, 1], axis[:, 0]) - np.arctan2(hinge[:, 1], hinge[:, 0])
        turn = ((turn + math.pi / 2) % math.pi - math.pi / 2) * (np.abs(axis[:, 2]) < _TOPPLED_COSINE)
        return poses.compose(poses.from_yaw(turn), down)
