"""Measures a whole step of Meta-World with its image: with `CpuCameras`, and with its own renderer on Mesa.

Meta-World needs MuJoCo 3, so it gets an environment of its own, in which this file runs again.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

PEER = "metaworld==3.1.2"
TASKS = ("reach-v3", "window-open-v3", "pick-place-v3")
STEPS = 40
IN_PEERS_ENVIRONMENT = "--measure"


def step_ms(env, policy):
    """Give the median CPU-milliseconds of a step of the scripted policy, with its image."""
    observation, _ = env.reset(seed=0)
    seconds = []
    for _ in range(STEPS):
        action = policy.get_action(observation)
        start = time.process_time()
        observation, *_ = env.step(action)
        env.render()
        seconds.append(time.process_time() - start)
    return 1000 * statistics.median(seconds)


def measure():
    """Print a row for each task, at Meta-World's default size of 480 x 480."""
    import gymnasium as gym
    from metaworld.policies import ENV_POLICY_MAP

    import manipkit

    warnings.simplefilter("ignore")
    print("| Task | Mesa | `CpuCameras` | With shadows |\n|---|---|---|---|")
    for task in TASKS:
        settings = {"env_name": task, "seed": 0, "render_mode": "rgb_array", "camera_name": "corner2"}
        with gym.make("Meta-World/MT1", disable_env_checker=True, **settings) as env:
            envs = (env, manipkit.CpuCameras(env), manipkit.CpuCameras(env, shadows=True))
            theirs, *ours = (step_ms(each, ENV_POLICY_MAP[task]()) for each in envs)
        print(f"| `{task}` | {theirs:.0f} ms |", *(f"{ms:.1f} ms, {theirs / ms:.0f}x |" for ms in ours))


def main():
    """Install Meta-World beside manipkit, and measure there."""
    from benchmarks.measure import install_beside

    with tempfile.TemporaryDirectory() as folder:
        python = install_beside(folder, PEER, Path(__file__).parents[1])
        variables = os.environ | {"MUJOCO_GL": "osmesa", "MANIPKIT_THREADS": "1"}
        # With -P, this file does not hide the package of the same name.
        subprocess.run([python, "-P", __file__, IN_PEERS_ENVIRONMENT], env=variables, check=True)


if __name__ == "__main__":
    if IN_PEERS_ENVIRONMENT in sys.argv:
        measure()
    else:
        main()
