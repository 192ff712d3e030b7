"""Sets up gym-pusht so that it can be compared with our Push-T."""

import gym_pusht  # noqa: F401 (registers its env)
import gymnasium as gym

import manipkit  # noqa: F401 (registers its envs)

OURS = "manipkit/PushT-v0"
THEIRS = "gym_pusht/PushT-v0"


def reset_peer(env, seed, friction=0.0):
    """Reset gym-pusht with this friction between the pusher and the T, and return what its `reset` returns."""
    result = env.reset(seed=seed)
    for shape in (*env.unwrapped.block.shapes, *env.unwrapped.agent.shapes):
        shape.friction = friction**0.5  # pymunk multiplies the frictions of the two shapes.
    return result


def make_pair(friction=0.0, **settings):
    """Make our env and gym-pusht's with the same settings. gym-pusht gets its friction from `reset_peer`."""
    return gym.make(OURS, contact_friction=friction, **settings), gym.make(THEIRS, **settings)


def make_image_peer(size):
    """Make a gym-pusht env that observes the pusher's position and a square image, `size` pixels wide."""
    return gym.make(THEIRS, obs_type="pixels_agent_pos", observation_width=size, observation_height=size)
