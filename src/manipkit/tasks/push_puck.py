"""The arm pushes a puck to a goal on the table."""

import math

import numpy as np

from manipkit.robots.cell import TABLE_HEIGHT
from manipkit.runtime.seeding import Streams
from manipkit.schema.signals import Signal
from manipkit.world.arm.observer import COMMAND, TRACKER, TRACKER_NOISE_M, XYZ
from manipkit.world.arm.task import ArmTask
from manipkit.world.task import Arrays

PUCK_RADIUS, PUCK_HALF_HEIGHT, GOAL_RADIUS = 0.035, 0.015, 0.025
_PUCK_LOW, _PUCK_HIGH = (-0.08, -0.18), (0.08, 0.12)
_PUSH_LENGTHS = 0.08, 0.16

_OBJECTS = f"""
<mujoco>
  <worldbody>
    <body name="puck" pos="0 0 {TABLE_HEIGHT + PUCK_HALF_HEIGHT}">
      <freejoint name="puck"/>
      <geom name="puck" type="cylinder" size="{PUCK_RADIUS} {PUCK_HALF_HEIGHT}" mass="0.17" friction="0.4" priority="1"
            rgba="0.8 0.15 0.12 1"/>
    </body>
    <body name="goal" mocap="true" pos="0.1 0 {TABLE_HEIGHT + PUCK_HALF_HEIGHT}">
      <geom name="goal" type="cylinder" pos="0 0 {-PUCK_HALF_HEIGHT}" size="{PUCK_RADIUS + GOAL_RADIUS} 0.0005"
            rgba="0.3 0.72 0.4 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
</mujoco>
"""


class PushPuck(ArmTask):
    instruction = "Push the red puck onto the green goal."
    horizon = 200
    tool = "pusher"
    home_base = (0.48, 0.0, 0.1)
    signals = {  # noqa: RUF012
        "puck_pos": Signal.vector(XYZ, "m", TRACKER, noise=TRACKER_NOISE_M),
        "goal_pos": Signal.vector(XYZ, "m", COMMAND),
        "puck_vel": Signal.vector(XYZ, "m/s", "privileged: the puck's velocity"),
    }

    def objects(self) -> str:
        return _OBJECTS

    def place(self, setup: np.ndarray, streams: Streams) -> None:
        puck, rng = streams.layout.uniform(_PUCK_LOW, _PUCK_HIGH), streams.of("goal")
        angle, length = rng.uniform(0, math.tau), rng.uniform(*_PUSH_LENGTHS)
        setup["qpos"][self.rig.qpos("puck")][:2] = puck
        setup["mocap"][self.rig.mocap("goal"), :2] = puck + length * np.array([math.cos(angle), math.sin(angle)])

    def sense(self, state: np.ndarray) -> Arrays:
        return {
            "puck_pos": state["qpos"][:, self.rig.qpos("puck")][:, :3],
            "goal_pos": state["mocap"][:, self.rig.mocap("goal"), :3],
            "puck_vel": state["qvel"][:, self.rig.qvel("puck")][:, :3],
        }

    def rewards(self, state: np.ndarray) -> Arrays:
        reach = np.linalg.norm(self.sense(state)["puck_pos"] - state["tool_pose"][:, :3], axis=1)
        return {
            "reach": -0.5 * reach,
            "push": -self._distance(state),
            "effort": -0.001 * np.square(state["actions"][:, 0]).sum(axis=1),
            "success": 1.0 * self.success(state),
        }

    def success(self, state: np.ndarray) -> np.ndarray:
        return (self._distance(state) < GOAL_RADIUS) & self.valid(state)

    def metrics(self, state: np.ndarray) -> Arrays:
        return {"distance": self._distance(state)}

    def measures(self, states: np.ndarray) -> dict[str, float]:
        (x, y, _), distance = self.sense(states)["puck_pos"][0].tolist(), self._distance(states).tolist()
        return {"start_x": x, "start_y": y, "start_distance": distance[0], "final_distance": distance[-1]}

    def _distance(self, state: np.ndarray) -> np.ndarray:
        puck, goal, _ = self.sense(state).values()
        return np.linalg.norm(puck - goal, axis=1)
