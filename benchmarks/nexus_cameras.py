"""Times a step of so101-nexus's pick-and-place with two cameras on Mesa. It runs in that package's own environment.

Each line of input is `default` or `no shadows`. The answer is the CPU-seconds of a step, over all of Mesa's threads.
"""

import sys
import time

import gymnasium as gym
import so101_nexus.mujoco  # noqa: F401 (it registers the envs)
from so101_nexus import JointPositions, OverheadCamera, PickAndPlaceConfig, RenderingQuality, WristCamera

SIDE_PX = 256
STEPS = 10


def make_env(quality):
    """Make the env. A quality of None leaves the peer's own."""
    cameras = [camera(SIDE_PX, SIDE_PX, quality=quality) for camera in (WristCamera, OverheadCamera)]
    config = PickAndPlaceConfig(obs_mode="visual", observations=[JointPositions(), *cameras])
    return gym.make("MuJoCoPickAndPlace-v1", config=config)


def cpu_seconds_of_a_step(env):
    """Hold the arm in the middle of its ranges."""
    env.reset(seed=0)
    action = (env.action_space.low + env.action_space.high) / 2
    started = time.process_time()
    for _ in range(STEPS):
        env.step(action)
    return (time.process_time() - started) / STEPS


if __name__ == "__main__":
    envs = {"default": make_env(None), "no shadows": make_env(RenderingQuality(shadows=False))}
    for line in sys.stdin:
        print(cpu_seconds_of_a_step(envs[line.strip()]), flush=True)
