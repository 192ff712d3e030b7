"""Lines up in front of the handle, takes it, and pulls along its path."""

import numpy as np

from manipkit.geometry import poses
from manipkit.policies.arm.expert import CLOSE, ArmExpert, Move, length, ramp
from manipkit.tasks.open_cabinet import OPEN, OpenCabinet

_STANDOFF = 0.08
_LEAD = {"door": 0.035, "drawer": 0.01}
_HELD_OPENING = 0.022


class OpenCabinetExpert(ArmExpert[OpenCabinet]):
    revision = "grasp-and-pull-1"

    def moves(self, state: np.ndarray) -> list[Move]:
        part, grasp = self.task.settings.part, poses.pose(self.task.grasp_pose(state)[:, :3], self.orientation(state))
        offset = poses.to_frame(grasp, state["tool_pose"])
        aside, askew = length(offset[:, :2]), length(poses.to_turn(offset[:, 3:]))
        opening = self.task.opening(state)
        holds = (length(offset[:, :3]) < 0.025) & (opening < _HELD_OPENING) & (opening > 0.008)
        is_open = self.task.metrics(state)["opened"] > 1 + _LEAD[part] / OPEN[part]
        waits = np.maximum.reduce([ramp(aside, 0.01, 0.025), ramp(askew, 0.1, 0.25), opening < 0.05])
        return [
            Move("hold", holds & is_open, grasp[:, :3], CLOSE),
            Move("pull", holds, self.task.grasp_pose(state, _LEAD[part])[:, :3], CLOSE),
            Move("grasp", (length(offset[:, :3]) < 0.008) & (askew < 0.15) & (opening > 0.008), grasp[:, :3], CLOSE),
            Move("approach", True, poses.from_frame(grasp, np.outer(waits, [0, 0, -_STANDOFF]))),
        ]

    def orientation(self, state: np.ndarray) -> np.ndarray:
        """The handle may turn between the pads, so the wrist follows only half of a door's swing."""
        swing = self.task.sense(state)["travel"][:, 0] * (self.task.settings.part == "door")
        return poses.compose(poses.from_yaw(-swing / 2), self.task.grasp_pose(state)[:, 3:])
