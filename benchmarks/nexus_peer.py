"""Times so101-nexus's pick-and-place envs. It runs in that package's own environment, since that needs MuJoCo 3.

Each line of input names an env, `single` or `batched`. The answer is its simulated seconds per CPU-second.
"""

import sys
import time

import gymnasium as gym
import numpy as np
import so101_nexus.mjbatch
import so101_nexus.mujoco  # noqa: F401 (both register their envs)

WORLDS = 256
STEPS = {"single": 3000, "batched": 40}
# The arm wanders by this share of each joint's range in a step, as in `benchmarks/so101.py`.
WANDER_SHARE = 0.01


def simulated_seconds_per_cpu_second(env, steps, control_period_s, worlds):
    """Step an env with a random walk of its joints' targets, from the middle of their ranges."""
    space = env.action_space
    rng = np.random.default_rng(0)
    walk = np.cumsum(rng.uniform(-WANDER_SHARE, WANDER_SHARE, (steps, *space.shape)), axis=0).clip(-0.5, 0.5)
    actions = (space.low + (0.5 + walk) * (space.high - space.low)).astype(space.dtype)
    env.reset(seed=0)
    started = time.process_time()
    for action in actions:
        env.step(action)
    return worlds * steps * control_period_s / (time.process_time() - started)


if __name__ == "__main__":
    # Version 1 of the task is the faster one.
    single = gym.make("MuJoCoPickAndPlace-v1").unwrapped
    batched = gym.make_vec("MJBatchPickAndPlace-v1", WORLDS, num_threads=1)
    envs = {"single": (single, 1), "batched": (batched, WORLDS)}
    for line in sys.stdin:
        name = line.strip()
        env, worlds = envs[name]
        print(simulated_seconds_per_cpu_second(env, STEPS[name], single.control_dt, worlds), flush=True)
