"""The arm pushes a puck to a goal on the table."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from manipkit.authoring import (
    UR5E_PUSHER,
    ArmExpert,
    Episode,
    EpisodeRng,
    MjcfObject,
    Move,
    Observations,
    Outcome,
    Role,
    Scene,
    TabletopSettings,
    TabletopTask,
    Term,
    distance,
    register,
)
from manipkit.scene.appearance import Look
from manipkit.scene.fitting import aim_base_camera, scale_mjcf, watch_first_arm
from manipkit.scene.randomization import JointRanges, Randomization
from manipkit.sensors.terms import TRACKER_NOISE_M
from manipkit.skills.pushing import has_open_fingers, tip_radius
from manipkit.skills.rules import at_height, norm, ramp
from manipkit.skills.waiting import closing_gently
from manipkit.tabletop.settings import OptionalScale
from manipkit.world.observer import Arrays

# Every length in this file is for the UR5e, and is multiplied by the robot's scale.
PUCK_RADIUS_M = 0.035
PUCK_HALF_HEIGHT_M = 0.015
GOAL_RADIUS_M = 0.025

_TCP_START_M = (0.48, 0.0, 0.1)
_START_LOW_M = (-0.08, -0.18)
_START_HIGH_M = (0.08, 0.12)
_PUSH_LENGTHS_M = (0.08, 0.16)

_REACH_WEIGHT = -0.5  # The reward for each metre from the TCP to the puck.
_EFFORT_WEIGHT = -0.001  # The reward for each unit of the squared action.

_PUCK = f"""
<mujoco>
  <worldbody>
    <body name="puck" pos="0 0 {PUCK_HALF_HEIGHT_M}">
      <freejoint name="puck"/>
      <geom name="puck" type="cylinder" size="{PUCK_RADIUS_M} {PUCK_HALF_HEIGHT_M}" mass="0.17" friction="0.4"
            priority="1" rgba="0.8 0.15 0.12 1"/>
    </body>
  </worldbody>
</mujoco>
"""
# With MuJoCo's usual solimp, a contact is stiff from the first touch, and sliding friction throws the puck off the
# table. With this one, the contact stiffens over the first millimetre, and the puck stays within that layer.
_SLIDING_SOLIMP = "0 0.95 0.001"
# The goal's origin is where the puck's should be, and the goal's disc lies on the table below that.
_GOAL = f"""
<mujoco>
  <worldbody>
    <body name="goal" pos="0.1 0 {PUCK_HALF_HEIGHT_M}">
      <geom name="goal" type="cylinder" pos="0 0 {-PUCK_HALF_HEIGHT_M}" size="{PUCK_RADIUS_M + GOAL_RADIUS_M} 0.0005"
            rgba="0.3 0.72 0.4 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
</mujoco>
"""


class PuckRanges(Randomization):
    """The tool starts only 10 cm above the table, so the arm's start varies little."""

    arm: JointRanges = JointRanges(joints_deg=[8, 2, 2, 4, 4, 15])


class PuckSettings(TabletopSettings):
    """The keywords of the puck task."""

    randomisation: PuckRanges = PuckRanges()
    planar_tracker: bool = Field(True, description="true to track the puck's x and y alone, or false for its z too")
    smooth_sliding: bool = Field(True, description="true for a puck that slides, or false for one that hops a little")


@register("push-puck", seconds=10, env_id="manipkit/PushPuck-v1")
class PushPuck(TabletopTask):
    """Push a puck to a goal on the table."""

    settings_type = PuckSettings
    robot = UR5E_PUSHER

    settings: PuckSettings

    @property
    def puck_height(self) -> float:
        """The height in the world of the centre of a puck that rests on the table, in metres."""
        return self.scene.arena.table_height + self.robot.scale * PUCK_HALF_HEIGHT_M

    def build(self, scene: Scene) -> None:
        """Add the puck and the goal."""
        scale = self.robot.scale
        puck_mjcf = _PUCK
        if self.settings.smooth_sliding:
            puck_mjcf = puck_mjcf.replace("<geom ", f'<geom solimp="{_SLIDING_SOLIMP}" ')
        self.puck = scene.add(MjcfObject(scale_mjcf(puck_mjcf, scale)))
        self.goal = scene.add(MjcfObject(scale_mjcf(_GOAL, scale)))
        scene.start_tcp_at(np.multiply(scale, _TCP_START_M))
        if scene.look == "desk":  # From so low, the tool does not hide the goal.
            aim_base_camera(scene, eye=(0.95, 0.0, 0.3), target=(0.56, 0.0, 0.08))
        watch_first_arm(scene)

    def reset(self, setup: np.ndarray, rng: EpisodeRng) -> None:
        """Put the puck near the middle of the table, and the goal in any direction from the puck."""
        start = self.scene.fit(rng.uniform(_START_LOW_M, _START_HIGH_M))
        goal_rng = rng.stream("goal")
        angle = goal_rng.uniform(0, math.tau)
        length = self.robot.scale * goal_rng.uniform(*_PUSH_LENGTHS_M)
        self.puck.place(setup, start)
        self.goal.place(setup, start + length * np.array([math.cos(angle), math.sin(angle)]))

    def instruction(self, setup: np.ndarray) -> str:
        """Give the instruction, which is the same in every episode."""
        return "Push the red puck onto the green goal."

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Succeed once the puck's centre is near the goal's."""
        distance_to_goal = distance(state, self.puck, self.goal)
        is_on_goal = distance_to_goal < self.robot.scale * GOAL_RADIUS_M
        return Outcome(success=is_on_goal, metrics={"distance": distance_to_goal})

    def rewards(self, state: np.ndarray, outcome: Outcome) -> Arrays:
        """Reward being near the puck, and having the puck near the goal."""
        return {
            "reach": _REACH_WEIGHT * norm(self.puck.position(state) - self.arm.tcp_position(state)),
            "push": -outcome.metrics["distance"],
            "effort": _EFFORT_WEIGHT * np.square(self.dynamics.effort(state)).sum(axis=1),
            "success": outcome.success.astype(float),
        }

    def observations(self) -> Observations:
        """Observe the puck and the goal."""
        terms = [
            Term("puck_pos", self._tracked_puck_position, noise=TRACKER_NOISE_M),
            Term("goal_pos", self.goal.position, role=Role.COMMAND),
            Term("puck_vel", self.puck.velocity, unit="m/s", role=Role.PRIVILEGED, source="the puck's velocity"),
        ]
        return Observations(terms)

    def summarize(self, episode: Episode) -> dict[str, Any]:
        """Give the puck's start in the world, and the puck's distance from the goal at the start and at the end."""
        x, y, _ = self.puck.position(episode.states[0]).tolist()
        distances = distance(episode.states, self.puck, self.goal).tolist()
        return {"start_x": x, "start_y": y, "start_distance": distances[0], "final_distance": distances[-1]}

    def expert(self) -> "PuckExpert":
        """Make the scripted expert."""
        return PuckExpert(self)

    def _tracked_puck_position(self, state: np.ndarray) -> np.ndarray:
        """A sliding puck's true height varies by under a millimetre, which normalising a dataset would blow up."""
        position = self.puck.position(state)
        return at_height(position, self.puck_height) if self.settings.planar_tracker else position


class PuckSettingsV0(PuckSettings):
    """The defaults of the first version."""

    dr_scale: OptionalScale = None
    look: Look = Field("wild", description="desk or wild")
    planar_tracker: bool = Field(False, description=PuckSettings.model_fields["planar_tracker"].description)
    smooth_sliding: bool = Field(False, description=PuckSettings.model_fields["smooth_sliding"].description)


@register("push-puck", seconds=10)
class PushPuckV0(PushPuck):
    """The first version of the puck task, which is not randomised unless a `dr_scale` is given."""

    settings_type = PuckSettingsV0


class PuckExpert(ArmExpert[PushPuck]):
    """Gets behind the puck from above, and pushes along the line to the goal, with a rod or with closed fingers.

    Released datasets were recorded with these rules, and are extended with them. A new task should use `Push`.
    """

    revision = "behind-and-push-1"
    steers_grasp_point = True

    _RUN_UP_M = 0.02
    _PUSH_LEAD_M = 0.011
    _BEHIND_SLOPE = 0.45  # The tool is behind the puck inside a cone of this slope.
    _ARRIVED_M = GOAL_RADIUS_M / 3  # With the puck this near the goal, the tool holds still.
    _NO_DISTANCE_M = 1e-9  # This keeps the direction finite when the puck is right at the goal.
    # These are heights above that at which the tool pushes.
    _MAX_PUSH_HEIGHT_M = 0.012
    _CLEAR_HEIGHT_M = 0.03
    _TRAVEL_HEIGHT_M = 0.05
    _SMALL_ARMS_TRAVEL_HEIGHT_M = 0.04  # A soft arm dips on its way, however small it is.
    # Over this range of distances from the run-up point, the tool's target rises to the travel height.
    _RUN_UP_RAMP_M = (0.01, 0.025)

    def moves(self, state: np.ndarray) -> list[Move]:
        """Push if the tool is low and behind the puck. Otherwise rise over the puck, and come down behind the puck."""
        scale = self.arm.scale
        tool = self.arm.grasp_position(state)
        puck = self.task.puck.position(state)
        goal = self.task.goal.position(state)
        push_height = max(self.task.puck_height, self.arm.min_grasp_height)
        clear_height = push_height + scale * self._CLEAR_HEIGHT_M
        travel_height = push_height + max(scale * self._TRAVEL_HEIGHT_M, self._SMALL_ARMS_TRAVEL_HEIGHT_M)

        remaining = norm((goal - puck)[:, :2])
        direction = at_height(goal - puck, 0) / np.maximum(remaining, self._NO_DISTANCE_M)[:, None]
        offset = at_height(tool - puck, 0)
        along = (offset * direction).sum(axis=1)
        sideways = norm(offset - along[:, None] * direction)
        is_behind = sideways < -self._BEHIND_SLOPE * along
        is_low = tool[:, 2] < push_height + scale * self._MAX_PUSH_HEIGHT_M

        touching = scale * PUCK_RADIUS_M + tip_radius(self.arm)
        push_target = puck - (touching - self._PUSH_LEAD_M) * direction
        run_up = puck - (touching + scale * self._RUN_UP_M) * direction
        not_there_yet = ramp(norm((tool - run_up)[:, :2]) / scale, *self._RUN_UP_RAMP_M)
        not_ready = np.where(has_open_fingers(self.arm, state), 1.0, not_there_yet)
        approach_height = push_height + (travel_height - push_height) * not_ready
        grip = closing_gently(self.arm, state)
        return [
            Move("hold", remaining < scale * self._ARRIVED_M, tool, grip),
            Move("push", is_behind & is_low, at_height(push_target, push_height), grip),
            Move("rise", ~is_behind & (tool[:, 2] < clear_height), at_height(tool, travel_height), grip),
            Move("approach", True, at_height(run_up, approach_height), grip),
        ]
