"""Measures Push-T's steps per CPU-second against gym-pusht, through `gym.make` and `gym.make_vec`, with resets."""

import statistics

import gymnasium as gym
import numpy as np

from benchmarks.measure import cpu_seconds
from benchmarks.peers import OURS, THEIRS

ROUNDS = 7
PEER_STEPS = 600
WARM_UP_STEPS = 2


def step_rate(env, steps):
    """Give the steps per CPU-second under random targets, which sweep the pusher into the T and the T into walls."""
    is_vector = isinstance(env, gym.vector.VectorEnv)
    worlds = env.num_envs if is_vector else 1
    actions = np.random.default_rng(0).uniform(0, 512, (steps, *env.action_space.shape)).astype(np.float32)

    def play():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if not is_vector and (terminated or truncated):
                env.reset()

    return steps * worlds / cpu_seconds(play)


def compare(name, ours, steps, obs_type):
    """Print the rate of our env over this many steps, the rate of one gym-pusht env, and their ratio."""
    theirs = gym.make(THEIRS, obs_type=obs_type)
    for env in (ours, theirs):
        env.reset(seed=0)
        step_rate(env, WARM_UP_STEPS)

    # The two take turns, so that both meet the same load on the machine.
    our_rates = []
    their_rates = []
    for _ in range(ROUNDS):
        our_rates.append(step_rate(ours, steps))
        their_rates.append(step_rate(theirs, PEER_STEPS))
    ratio = np.median(np.divide(our_rates, their_rates))
    print(f"{name}: {statistics.median(our_rates):,.0f} against {statistics.median(their_rates):,.0f}, {ratio:.0f}x")


def main():
    """Compare the vector env and the single env, each with state and with images."""
    compare("1,024 worlds, state", gym.make_vec(OURS, 1024), 602, "state")
    compare("1,024 worlds, 96 px", gym.make_vec(OURS, 1024, obs_type="pixels"), 43, "pixels")
    compare("one env, state", gym.make(OURS), 15_000, "state")
    compare("one env, 96 px", gym.make(OURS, obs_type="pixels"), 9_000, "pixels")


if __name__ == "__main__":
    main()
