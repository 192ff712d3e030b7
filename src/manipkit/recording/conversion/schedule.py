"""Works out where each arm should be at each step of a converted episode.

Two clocks are involved. *Stored time* runs along the stored episode, and *new time* along the converted one. Both
count seconds from when the first action takes effect. Stored time runs as fast as new time, except where the new
action mode cannot keep up. All arms and grippers share that one clock, so they stay in step with one another.

A servo's target is the sum of two parts: where the joint will be a moment later, and an *offset* with which the servo
carries a load or pushes. The first part depends on the speed and the rate, so it is worked out anew. The offset stays.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from manipkit.control.base import PositionMode
from manipkit.robots.arm import Arm
from manipkit.tabletop.task import TabletopTask

# A motion at the top speed must not gain a step because its actions were rounded to float32.
_ROUNDING_STEPS = 1e-3
# A load or a push keeps a joint at most this far from its target. Anything more is a servo that is catching up.
_MAX_OFFSET_RAD = 0.16
_OFFSET_SMOOTHING_S = 0.3
_GRIPPER_LAG_S = 0.06
_MIN_GRIPPER_SPEED_PER_S = 0.1  # Fingers whose closure changes more slowly than this have arrived, or hold something.


@dataclass(frozen=True)
class Pacing:
    """One way to lay a stored episode out in time.

    Attributes:
        follows_commands: Whether to follow what the servos were told. Otherwise the schedule follows what the joints
            and the fingers did, which differs if the commands were jerky or ran far ahead.
        smoothing_s: The time over which the measured joint positions are averaged.
        speed: How fast stored time runs where the action mode can keep up.
        overrun_s: How long the last motion goes on past its stored end. An episode that was cut off at the moment of
            success leaves no room for error.
    """

    follows_commands: bool = True
    smoothing_s: float = 0.0
    speed: float = 1.0
    overrun_s: float = 0.0


class ArmSchedule(NamedTuple):
    """What one arm should do, with a row for each step."""

    joint_targets: np.ndarray
    """(steps, joints) the servos' targets during the step, in radians."""
    joint_positions: np.ndarray
    """(steps, joints) where the joints should be after the step."""
    closures: np.ndarray
    """(steps,) the gripper's command during the step."""


class Schedule(NamedTuple):
    """What the robot should do at each step of a converted episode."""

    arms: list[ArmSchedule]
    stored_steps: np.ndarray
    """(steps,) the index of the stored action that each step carries out."""


def make_schedule(original: TabletopTask, converted: TabletopTask, states: np.ndarray, pacing: Pacing) -> Schedule:
    """Lay a stored episode's motion out over the steps of the converted task.

    Args:
        original: The task that the episode was recorded in.
        converted: The task that will follow the schedule. Its action mode must be a position mode.
        states: The episode's stored states.
        pacing: Which motion to follow, and how fast.
    """
    # Nothing moves until the first action is due. At least one step is kept, even if no action ever was.
    idle_steps = min(states["delay"][0], len(states) - 2)
    states = states[idle_steps:]
    arm_pairs = zip(original.scene.arms.values(), converted.scene.arms.values(), strict=True)
    paths = [_ArmPath(old_arm, new_arm, states, original.fps, pacing) for old_arm, new_arm in arm_pairs]

    # Each stored step takes as long as its slowest arm needs.
    travel_times = np.max([path.travel_times() for path in paths], axis=0)
    durations = np.maximum(travel_times, 1 / (original.fps * pacing.speed))
    stored_times = np.arange(len(states)) / original.fps
    new_times = np.concatenate([[0], np.cumsum(durations)])

    def to_stored_time(times: np.ndarray) -> np.ndarray:
        past_end_s = (times - new_times[-1]).clip(0)
        return np.interp(times, new_times, stored_times) + past_end_s

    end_s = new_times[-1] + pacing.overrun_s
    step_count = max(math.ceil(end_s * converted.fps - _ROUNDING_STEPS), 1)
    step_ends = np.minimum(np.arange(1, step_count + 1) / converted.fps, end_s)
    step_middles = (np.arange(step_count) + 0.5) / converted.fps

    arms = []
    for path in paths:
        lead_s = _lead_s(path.lag_s, converted.fps)
        arms.append(path.sample(to_stored_time(step_ends), to_stored_time(step_ends + lead_s)))
    stored_steps = (to_stored_time(step_middles) * original.fps).astype(int)
    return Schedule(arms, np.minimum(stored_steps, len(states) - 2))


class _ArmPath:
    """One arm's stored motion, as a function of stored time.

    Attributes:
        lag_s: The time by which the joints will trail their targets in the converted task.
    """

    def __init__(self, old_arm: Arm, new_arm: Arm, states: np.ndarray, fps: int, pacing: Pacing) -> None:
        assert isinstance(new_arm.controller.mode, PositionMode)
        self._new_mode = new_arm.controller.mode
        self.lag_s = self._new_mode.lag_s
        self._times = np.arange(len(states)) / fps
        self._positions = _moving_average(old_arm.joint_positions(states), pacing.smoothing_s * fps)
        self._last_velocities = (self._positions[-1] - self._positions[-2]) * fps

        positions_ahead = self._positions_at(self._times + _lead_s(self.lag_s, fps))
        self._offsets = np.zeros_like(positions_ahead)
        if isinstance(old_arm.controller.mode, PositionMode):  # Under torque actions, the servos have no targets.
            self._offsets = old_arm.view(states).joint_target - positions_ahead
        if not pacing.follows_commands:
            offsets = self._offsets.clip(-_MAX_OFFSET_RAD, _MAX_OFFSET_RAD)
            self._offsets = _moving_average(offsets, _OFFSET_SMOOTHING_S * fps)
        self._targets = positions_ahead + self._offsets

        self._closures = np.zeros(len(states))
        if old_arm.has_gripper:
            self._closures = _applied_closures(old_arm, states)
            if not pacing.follows_commands:
                self._closures = self._closures_in_step_with_fingers(old_arm, states)

    def travel_times(self) -> np.ndarray:
        """Give the seconds that the new action mode needs for each stored step."""
        return self._new_mode.travel_time(self._targets[:-1], self._targets[1:])

    def sample(self, times: np.ndarray, times_ahead: np.ndarray) -> ArmSchedule:
        """Give the schedule of steps that end at these stored times, and whose targets lie at `times_ahead`."""
        return ArmSchedule(
            joint_targets=self._positions_at(times_ahead) + _interpolate(times, self._times, self._offsets),
            joint_positions=self._positions_at(times),
            closures=np.interp(times, self._times, self._closures),
        )

    def _positions_at(self, times: np.ndarray) -> np.ndarray:
        """Interpolate the joint positions. Past the end, the joints keep their last velocities."""
        past_end_s = (times - self._times[-1]).clip(0)
        return _interpolate(times, self._times, self._positions) + np.outer(past_end_s, self._last_velocities)

    def _closures_in_step_with_fingers(self, arm: Arm, states: np.ndarray) -> np.ndarray:
        """Lead moving fingers along their measured motion, or they would close too early when the arm is slowed.

        Fingers at rest keep their stored command, which is what makes them squeeze.
        """
        measured = arm.gripper.closure_at(arm.gripper.joint_position(states))
        ahead = np.interp(self._times + _GRIPPER_LAG_S, self._times, measured)
        is_moving = np.abs(ahead - measured) > _MIN_GRIPPER_SPEED_PER_S * _GRIPPER_LAG_S
        return np.where(is_moving, ahead, self._closures)


def _applied_closures(arm: Arm, states: np.ndarray) -> np.ndarray:
    """Give the gripper's command in the step that led to each state. The first state takes the second's."""
    applied_actions = states["actions"][np.arange(len(states)), states["delay"]]
    closures = arm.controller.commanded_closures(applied_actions)
    closures[0] = closures[1]
    return closures


def _lead_s(lag_s: float, fps: int) -> float:
    """Give the time by which a steadily moving target is ahead of its joint, at the end of a step.

    The joint is a first-order lag, and the target is held for a step of h seconds. That gives h / (exp(h / lag) - 1).
    """
    step_s = 1 / fps
    return step_s / math.expm1(step_s / lag_s)


def _interpolate(times: np.ndarray, known_times: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(times, known_times, column) for column in rows.T])


def _moving_average(rows: np.ndarray, width: float) -> np.ndarray:
    """Average each of (rows, columns) values over a centred window of about `width` rows."""
    reach = round(width / 2)
    padded = np.pad(rows, [(reach, reach), (0, 0)], mode="edge")
    return sliding_window_view(padded, 2 * reach + 1, axis=0).mean(axis=2)
