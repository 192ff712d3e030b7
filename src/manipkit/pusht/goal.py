"""Push-T as LeWM's world models see it: a state of seven values, and a goal state to reach.

The seven values are the pusher's x and y, the block's x and y, the block's angle modulo 2 pi, and the pusher's velocity
along x and y. They are in pixels, radians and pixels per second.
"""

import math

import numpy as np

from manipkit.pusht.engine.sim import STATE
from manipkit.schema.sizes import Size

NEAR_PX = 20.0
NEAR_RAD = math.pi / 9
IMAGE_SIZE = Size(224, 224)

PUSHER_POSITION = slice(0, 2)
BLOCK_POSE = slice(2, 5)
BLOCK_ANGLE = 4
PUSHER_VELOCITY = slice(5, 7)
PROPRIO = [0, 1, 5, 6]
"""The places of the pusher's position and velocity among the seven values."""
_POSITIONS = slice(0, 4)


def full_state(state: np.ndarray) -> np.ndarray:
    """Give the (worlds, 7) values of a batch of simulator states."""
    return _join(state["pusher_pos"], state["block_pose"], state["pusher_vel"])


def goal_state(state: np.ndarray) -> np.ndarray:
    """Give the (worlds, 7) values of the goals of a batch of simulator states."""
    return _join(state["goal_pusher"][:, :2], state["goal_pose"], state["goal_pusher"][:, 2:])


def goal_reward(states: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Give minus the distance between (worlds, 7) states and their goals."""
    return -np.linalg.norm(states - goals, axis=1)


def near_goal(states: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Mark the (worlds, 7) states whose positions and angle are near those of their goals."""
    errors = states - goals
    angle_errors = np.abs(errors[:, BLOCK_ANGLE])
    is_turned_alike = np.minimum(angle_errors, math.tau - angle_errors) < NEAR_RAD
    return (np.linalg.norm(errors[:, _POSITIONS], axis=1) < NEAR_PX) & is_turned_alike


def goal_scene(goals: np.ndarray) -> np.ndarray:
    """Make the simulator states that show (worlds, 7) goals, with the block and the pusher where each wants them."""
    scene = np.zeros(len(goals), STATE)
    scene["pusher_pos"] = goals[:, PUSHER_POSITION]
    scene["block_pose"] = goals[:, BLOCK_POSE]
    scene["goal_pose"] = goals[:, BLOCK_POSE]
    return scene


def _join(pusher_position: np.ndarray, block_pose: np.ndarray, pusher_velocity: np.ndarray) -> np.ndarray:
    values = np.concatenate((pusher_position, block_pose, pusher_velocity), axis=1)
    values[:, BLOCK_ANGLE] %= math.tau
    return values
