"""Push-T as LeWM's world models see it: relative actions, and a goal state to reach."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from manipkit.pusht import tee
from manipkit.pusht.engine.engine import STATE
from manipkit.pusht.render.renderer import render
from manipkit.pusht.task import PlanarSettings, PlanarTask, read_state
from manipkit.runtime.seeding import Streams
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size
from manipkit.world.task import Arrays, Observation

ACTION_SCALE_PX = 100.0
NEAR_PX, NEAR_RAD = 20.0, math.pi / 9
PICTURE_SIZE = Size(224, 224)
PROPRIO = [0, 1, 5, 6]  # Of the 7-D state.

# Full actions, held, level off near 400 px/s.
_TOP_SPEED = 512.0


class PushTGoal(PlanarTask):
    settings_type = PlanarSettings
    reset_options = ("reset_to_state", "state", "goal_state")
    action = Signal((2,), "float32", -1, 1, "100 px", "the pusher's target, from the pusher", ("dx", "dy"))

    def __init__(self, settings: PlanarSettings) -> None:
        self.settings = settings
        low = np.array([0, 0, 0, 0, 0, -_TOP_SPEED, -_TOP_SPEED])
        high = np.array([*[tee.ARENA] * 4, math.tau, _TOP_SPEED, _TOP_SPEED])
        self.observation = {
            "state": Signal((7,), "float64", tuple(low), tuple(high), "px, rad, px/s", "encoders and a tracker"),
            "proprio": Signal((4,), "float64", tuple(low[PROPRIO]), tuple(high[PROPRIO]), "px, px/s", "encoders"),
        }

    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        setup = super().sample(streams, {})
        for key in ("reset_to_state", "state"):
            if (start := read_state(options, key, lengths=(5, 7))) is not None:
                setup["block_pose"] = start[2:5]
                setup["pusher_pos"], setup["pusher_vel"] = start[:2], _velocity(start)
        if (goal := read_state(options, "goal_state", lengths=(5, 7))) is not None:
            setup["goal_pose"], setup["goal_pusher"] = goal[2:5], (*goal[:2], *_velocity(goal))
        return setup

    def command(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return state["pusher_pos"] + ACTION_SCALE_PX * actions

    def observe(self, state: np.ndarray) -> Observation:
        values = full_state(state)
        return {"state": values, "proprio": values[:, PROPRIO]}

    def rewards(self, state: np.ndarray) -> Arrays:
        return {"distance": goal_reward(full_state(state), goal_state(state))}

    def success(self, state: np.ndarray) -> np.ndarray:
        return near_goal(full_state(state), goal_state(state))

    def info(self, state: np.ndarray) -> Arrays:
        goals = goal_state(state)
        return super().info(state) | {
            "goal_state": goals,
            "goal_proprio": goals[:, PROPRIO],
            "goal": _shared_goal_pictures(goals.tobytes()),
        }

    def render(self, state: np.ndarray) -> np.ndarray:
        return render(state, PICTURE_SIZE, area=True)


def full_state(state: np.ndarray) -> np.ndarray:
    """Pusher x, y; block x, y; angle mod 2 pi; pusher vx, vy."""
    return _seven(state["pusher_pos"], state["block_pose"], state["pusher_vel"])


def goal_state(state: np.ndarray) -> np.ndarray:
    return _seven(state["goal_pusher"][:, :2], state["goal_pose"], state["goal_pusher"][:, 2:])


def goal_reward(states: np.ndarray, goals: np.ndarray) -> np.ndarray:
    return -np.linalg.norm(states - goals, axis=1)


def near_goal(states: np.ndarray, goals: np.ndarray) -> np.ndarray:
    error = states - goals
    turn = np.abs(error[:, 4])
    return (np.linalg.norm(error[:, :4], axis=1) < NEAR_PX) & (np.minimum(turn, math.tau - turn) < NEAR_RAD)


def goal_scene(goals: np.ndarray) -> np.ndarray:
    """Sim states to draw, with the block on its goal and the pusher at the goal's."""
    scene = np.zeros(len(goals), STATE)
    scene["pusher_pos"] = goals[:, :2]
    scene["block_pose"] = scene["goal_pose"] = goals[:, 2:5]
    return scene


@functools.lru_cache(maxsize=2)
def _shared_goal_pictures(packed_goals: bytes) -> np.ndarray:
    """Read-only, because a copy for every world on every step would cost far more than the physics."""
    goals = np.frombuffer(packed_goals).reshape(-1, 7)
    distinct = goals[:1] if (goals == goals[0]).all() else goals
    pictures = render(goal_scene(distinct), PICTURE_SIZE, area=True)
    return np.broadcast_to(pictures, (len(goals), *pictures.shape[1:]))


def _seven(pusher_pos: np.ndarray, block_pose: np.ndarray, pusher_vel: np.ndarray) -> np.ndarray:
    values = np.concatenate((pusher_pos, block_pose, pusher_vel), axis=1)
    values[:, 4] %= math.tau
    return values


def _velocity(values: np.ndarray) -> np.ndarray:
    return values[5:] if len(values) == 7 else np.zeros(2)
