"""Gets behind the puck from above, and pushes it along the line to the goal."""

import numpy as np

from manipkit.policies.arm.expert import ArmExpert, Move, at_height, length, ramp
from manipkit.robots.cell import TABLE_HEIGHT
from manipkit.tasks.push_puck import GOAL_RADIUS, PUCK_HALF_HEIGHT, PUCK_RADIUS, PushPuck

_TOUCHING = PUCK_RADIUS + 0.01  # From the puck's centre to the centre of the pusher's tip.
_LOW, _CLEAR, _HIGH = (TABLE_HEIGHT + PUCK_HALF_HEIGHT + rise for rise in (0.0, 0.03, 0.05))
_RUN_UP, _LEAD = 0.02, 0.011


class PushPuckExpert(ArmExpert[PushPuck]):
    revision = "behind-and-push-1"

    def moves(self, state: np.ndarray) -> list[Move]:
        tool, (puck, goal, _) = state["tool_pose"][:, :3], self.task.sense(state).values()
        left = length((goal - puck)[:, :2])
        ahead = at_height(goal - puck, 0) / np.maximum(left, 1e-9)[:, None]
        offset = at_height(tool - puck, 0)
        along = (offset * ahead).sum(axis=1)
        is_behind = length(offset - along[:, None] * ahead) < -0.45 * along
        start = puck - (_TOUCHING + _RUN_UP) * ahead
        return [
            Move("hold", left < GOAL_RADIUS / 3, tool),
            Move("push", is_behind & (tool[:, 2] < _LOW + 0.012), at_height(puck - (_TOUCHING - _LEAD) * ahead, _LOW)),
            Move("rise", ~is_behind & (tool[:, 2] < _CLEAR), at_height(tool, _HIGH)),
            Move(
                "approach",
                True,
                at_height(start, _LOW + (_HIGH - _LOW) * ramp(length((tool - start)[:, :2]), 0.01, 0.025)),
            ),
        ]
