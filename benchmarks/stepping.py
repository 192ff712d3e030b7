"""Env steps per CPU-second against gym-pusht, through `gym.make` and `gym.make_vec`, resets included."""

import statistics

import gymnasium as gym
import numpy as np

from benchmarks.measure import cpu_seconds
from benchmarks.peers import OURS, THEIRS

ROUNDS = 7


def rate(env, steps):
    """Under uniformly random targets, which sweep the pusher through the T and the T into walls."""
    worlds = getattr(env, "num_envs", None)
    actions = np.random.default_rng(0).uniform(0, 512, (steps, *env.action_space.shape)).astype(np.float32)

    def play():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if not worlds and (terminated or truncated):
                env.reset()

    return steps * (worlds or 1) / cpu_seconds(play)


def main():
    cases = {
        "1,024 worlds, state": (gym.make_vec(OURS, 1024), 602, "state"),
        "1,024 worlds, 96 px": (gym.make_vec(OURS, 1024, obs_type="pixels"), 43, "pixels"),
        "one env, state": (gym.make(OURS), 15_000, "state"),
        "one env, 96 px": (gym.make(OURS, obs_type="pixels"), 9_000, "pixels"),
    }
    for name, (ours, steps, obs_type) in cases.items():
        theirs = gym.make(THEIRS, obs_type=obs_type)
        for env in (ours, theirs):
            env.reset(seed=0)
            rate(env, 2)
        # Alternating, so that both meet the same load on the machine.
        pairs = [(rate(ours, steps), rate(theirs, 600)) for _ in range(ROUNDS)]
        mine, peers = (statistics.median(column) for column in zip(*pairs, strict=True))
        print(f"{name}: {mine:,.0f} against {peers:,.0f}, {statistics.median(a / b for a, b in pairs):.0f}x")


if __name__ == "__main__":
    main()
