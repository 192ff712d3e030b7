"""Measures the lift's env steps in a second on all cores, and its peak memory. It prints rows of a Markdown table."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import gymnasium as gym
import numpy as np

from benchmarks.arm import step_through
from benchmarks.measure import timed

# The table's columns, each with its env id and settings.
VARIANTS = {
    "state": ("manipkit/LiftBottleState-v0", {}),
    "128 x 128": ("manipkit/LiftBottle-v0", {"camera_cfgs": {"width": 128, "height": 128}}),
    "320 x 200": ("manipkit/LiftBottle-v0", {}),
}
FRAME_SKIPS = (10, 50)
WORLD_COUNTS = (64, 256, 1024)
CONTROL_STEP_MS = 50

# A measurement simulates about this many physics substeps, summed over its worlds.
TOTAL_SUBSTEPS = 120_000
MIN_STEPS = 6
WARM_UP_STEPS = 2


def measure(variant, worlds, frame_skip):
    """Give one cell of the table, measured at a `dr_scale` of 0.05 with small random moves and the gripper open."""
    env_id, settings = VARIANTS[variant]
    envs = gym.make_vec(env_id, worlds, frame_skip=frame_skip, dr_scale=0.05, **settings)
    steps = max(TOTAL_SUBSTEPS // (worlds * frame_skip), MIN_STEPS)
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (steps, *envs.action_space.shape))
    actions[..., -1] = -1  # The last value of an action is the gripper's, and -1 is open.

    envs.reset(seed=0)
    step_through(envs, actions[:WARM_UP_STEPS])
    rate = worlds * steps / timed(step_through, envs, actions).wall_s
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{rate:,.0f}, {peak_mb:,.0f} MB"


def main():
    """Print the rows. Each cell is measured in a process of its own, so that the peak memory is that cell's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for frame_skip in FRAME_SKIPS:
            for worlds in WORLD_COUNTS:
                cells = [pool.submit(measure, variant, worlds, frame_skip).result() for variant in VARIANTS]
                print(f"| {frame_skip} x {CONTROL_STEP_MS // frame_skip} ms | {worlds:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
