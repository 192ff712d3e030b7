"""Measures the rest pose, the pace and the work area of the person who recorded the original."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from manipkit.geometry import poses
from manipkit.policies.player import Player
from manipkit.robots.arm import Arm
from manipkit.skills.human import CLEAR_OF_STOPS_RAD
from manipkit.storage.derivation import derived_of
from manipkit.tabletop.settings import MAX_PACE, MIN_PACE
from manipkit.tabletop.task import TabletopTask
from manipkit.world.rollout import rollout

HABIT_KEYS = ("rest_deg", "pace", "work_area")

_SPEED_WINDOW_S = 0.1
_MOVING_DEG_S = 5.0
_POWER_OF_PACE = 0.86  # The expert's `moving_speed` goes with this power of its pace, within 2%.
_PACE_STEP = 0.05
_TRIAL_TASK = "pick-place"
_TRIAL_EPISODES = 8
_TRIAL_S = 20
_AWAY_FROM_REST_PER_SCALE_M = 0.12
_LOWEST_SHARE = 0.1
_LOW_BAND_M = 0.03  # A hand lets go about this much higher than it grasps.
_WORK_AREA_QUANTILES = (0.05, 0.95)
_MARGIN_PER_SCALE_M = 0.025
_MOST_UPWARDS = 0.4  # This is the sine of the steepest angle at which the expert can point the hand upwards.
_LEAST_RADIUS_PER_SCALE_M = 0.37  # A hand that rests any nearer may get caught on the base as it sets off.
_NUDGE_RAD = 0.005
_MOST_NUDGES = 1000


class HandPlaces(NamedTuple):
    """Places over the table, each as (frames, 2) in metres from the robot's base. x is forwards, and y to the left."""

    visited: np.ndarray
    working: np.ndarray
    """Where a hand was at its lowest while away from rest, which is where it grasps and lets go."""


def motor_positions(arms: Sequence[Arm], readings: np.ndarray) -> np.ndarray:
    """Turn (frames, motors) readings in the robot's units into (frames, arms, motors of one) positions in radians."""
    per_arm = np.split(readings, len(arms), axis=1)
    return np.stack([arm.motors.positions_for(values) for arm, values in zip(arms, per_arm, strict=True)], axis=1)


def measure_habits(task: TabletopTask, episodes: list[np.ndarray]) -> dict[str, Any]:
    """Give the `rest_deg` and the `work_area` that the original's episodes show.

    Args:
        task: A task with the original's robot, rate, units and calibration.
        episodes: Each episode's (frames, motors) states, in the robot's own order.
    """
    arms = list(task.scene.arms.values())
    positions = [motor_positions(arms, readings) for readings in episodes]
    starts = np.median([episode[0] for episode in positions], axis=0)
    habits: dict[str, Any] = {}

    if task.robot.rest_deg is not None:
        base_height = task.robot.mount[2]
        rests = [_reachable_rest(arm, start, base_height) for arm, start in zip(arms, starts, strict=True)]
        habits["rest_deg"] = np.degrees(rests).ravel().round(1).tolist()

    places = hand_places(task, episodes).working
    if len(places):
        margins = _MARGIN_PER_SCALE_M * task.robot.scale * np.array([-1, 1])
        habits["work_area"] = (np.quantile(places, _WORK_AREA_QUANTILES, axis=0).T + margins).round(3).tolist()
    return habits


def measure_pace(task: TabletopTask, episodes: list[np.ndarray], keywords: Mapping[str, Any]) -> float | None:
    """Give the pace at which the expert moves as fast as the original's arm, or None if that never moves.

    The joints' speed also depends on the rest pose and the work area, so the expert is timed in a few episodes.

    Args:
        task: As for `measure_habits`.
        episodes: As for `measure_habits`.
        keywords: The settings of the robot, with the rest pose and the work area.
    """
    real_speed = moving_speed(task, episodes)
    if real_speed is None:
        return None
    player = Player(_TRIAL_TASK, "expert", {**keywords, "look": "wild", "distractors": 0})
    trials = rollout(player.task, player.make_policy(), range(_TRIAL_EPISODES), _TRIAL_S * task.fps, "solved")
    readings = [derived_of(player.task, trial).columns["observation.state"] for trial in trials]
    pace = (real_speed / (moving_speed(task, readings) or real_speed)) ** (1 / _POWER_OF_PACE)
    return round(min(max(round(pace / _PACE_STEP) * _PACE_STEP, MIN_PACE), MAX_PACE), 2)


def moving_speed(task: TabletopTask, episodes: list[np.ndarray]) -> float | None:
    """Give the mean speed of the fastest joint while the robot moves, in degrees a second, or None if it never does."""
    fps = task.fps
    positions = [motor_positions(list(task.scene.arms.values()), readings) for readings in episodes]
    window = max(round(_SPEED_WINDOW_S * fps), 1)
    changes = np.concatenate([episode[window:, :, :-1] - episode[:-window, :, :-1] for episode in positions])
    speeds = np.degrees(np.abs(changes)).max(axis=(1, 2)) * fps / window
    moving = speeds[speeds > _MOVING_DEG_S]
    return float(moving.mean()) if len(moving) else None


def _reachable_rest(arm: Arm, motor_positions: np.ndarray, base_height: float) -> np.ndarray:
    """Move a real arm's pose off its stops, its base and the table, so that the expert can return to it."""
    chain = arm.chain.narrowed(CLEAR_OF_STOPS_RAD)
    joints = motor_positions[:-1].clip(chain.low, chain.high)

    def downwardness(tcp_poses: np.ndarray) -> np.ndarray:
        return _MOST_UPWARDS - poses.rotate(tcp_poses[:, 3:], (0.0, 0.0, 1.0))[:, 2]

    def clearance(tcp_poses: np.ndarray) -> np.ndarray:
        return base_height + tcp_poses[:, 2] - arm.min_tcp_height

    def distance_from_base(tcp_poses: np.ndarray) -> np.ndarray:
        return np.linalg.norm(tcp_poses[:, :2], axis=1) - _LEAST_RADIUS_PER_SCALE_M * arm.scale

    nudges = _NUDGE_RAD * np.vstack([np.zeros(len(joints)), np.eye(len(joints))])
    for margin_of in (downwardness, distance_from_base, clearance):
        for _ in range(_MOST_NUDGES):
            margin, *nudged_margins = margin_of(chain.forward_kinematics(joints + nudges))
            if margin > 0:
                break
            slopes = np.subtract(nudged_margins, margin)
            joints = (joints + _NUDGE_RAD * slopes / np.linalg.norm(slopes)).clip(chain.low, chain.high)
    return np.append(joints, motor_positions[-1])


def hand_places(task: TabletopTask, episodes: list[np.ndarray]) -> HandPlaces:
    """Work out where the hands were over the table. The arguments are those of `measure_habits`."""
    positions = [motor_positions(list(task.scene.arms.values()), readings) for readings in episodes]
    starts = np.median([episode[0] for episode in positions], axis=0)
    visited = []
    working = [np.zeros((0, 2))]
    for index, (name, arm) in enumerate(task.scene.arms.items()):
        rest = arm.chain.forward_kinematics(starts[index, None, :-1])[:, :3]
        for episode in positions:
            tcp = arm.chain.forward_kinematics(episode[:, index, :-1])[:, :3]
            visited.append(tcp[:, :2] + task.robot.arms[name][:2])
            away = tcp[np.linalg.norm(tcp - rest, axis=1) > _AWAY_FROM_REST_PER_SCALE_M * task.robot.scale]
            if len(away):
                is_low = away[:, 2] <= np.quantile(away[:, 2], _LOWEST_SHARE) + _LOW_BAND_M
                working.append(away[is_low, :2] + task.robot.arms[name][:2])
    return HandPlaces(np.concatenate(visited), np.concatenate(working))
