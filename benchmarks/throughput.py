"""The lift task's env steps a second on all cores, with its peak memory. Each row is a process of its own."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import gymnasium as gym
import numpy as np

from benchmarks.arm import step_through, timed

VARIANTS = {
    "state": ("manipkit/LiftBottleState-v0", {}),
    "128 x 128": ("manipkit/LiftBottle-v0", {"camera_cfgs": {"width": 128, "height": 128}}),
    "320 x 200": ("manipkit/LiftBottle-v0", {}),
}


def measure(variant, worlds, frame_skip):
    """At scale 0.05, with small random moves and the gripper held open."""
    env_id, settings = VARIANTS[variant]
    envs = gym.make_vec(env_id, worlds, frame_skip=frame_skip, dr_scale=0.05, **settings)
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (max(120_000 // (worlds * frame_skip), 6), worlds, 7))
    actions[..., 6] = -1
    envs.reset(seed=0)
    step_through(envs, actions[:2])
    seconds = timed(lambda: step_through(envs, actions))[1]
    return (
        f"{worlds * len(actions) / seconds:,.0f}, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB"
    )


def main():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for frame_skip in 10, 50:
            for worlds in 64, 256, 1024:
                cells = [pool.submit(measure, variant, worlds, frame_skip).result() for variant in VARIANTS]
                print(f"| {frame_skip} x {50 // frame_skip} ms | {worlds:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
