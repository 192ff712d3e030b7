"""gym-pusht, set up to be compared with."""

import gym_pusht  # noqa: F401
import gymnasium as gym

import manipkit  # noqa: F401

OURS, THEIRS = "manipkit/PushT-v0", "gym_pusht/PushT-v0"


def reset_peer(env, seed, friction=0.0):
    """pymunk multiplies two shapes' friction, so each gets the square root."""
    result = env.reset(seed=seed)
    for shape in (*env.unwrapped.block.shapes, *env.unwrapped.agent.shapes):
        shape.friction = friction**0.5
    return result


def make_pair(friction=0.0, **settings):
    return gym.make(OURS, contact_friction=friction, **settings), gym.make(THEIRS, **settings)


def picture_env(size):
    return gym.make(THEIRS, obs_type="pixels_agent_pos", observation_width=size, observation_height=size)
