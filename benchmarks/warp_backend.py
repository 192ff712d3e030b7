"""Measures the lift's steps in a second of wall time on MuJoCo Warp, with 50 substeps of 1 ms.

Without CUDA it runs only the smallest batch.
"""

import time

import gymnasium as gym
import warp as wp

import manipkit

WORLD_COUNTS = (64, 256, 1024, 4096)
MIN_SECONDS = 5
VARIANTS = {
    "state": {"visual": False},
    "128 x 128, on the device": {"camera_cfgs": {"width": 128, "height": 128}, "pictures_on_device": True},
}


def step_rate(worlds, **settings):
    """Give the env steps in a second under the expert, whose own time is left out."""
    envs = gym.make_vec("manipkit/LiftBottle-v0", worlds, backend="warp", frame_skip=50, **settings)
    envs.reset(seed=0)
    expert = manipkit.expert_for(envs)
    envs.step(expert())  # This compiles the kernels.

    steps = 0
    seconds = 0.0
    while seconds < MIN_SECONDS:
        actions = expert()
        started = time.perf_counter()
        envs.step(actions)
        wp.synchronize()
        seconds += time.perf_counter() - started
        steps += worlds
    return steps / seconds


def main():
    """Print the device's name, and a line for each size of batch."""
    device = wp.get_device()
    print(f"On {device.name}")
    world_counts = WORLD_COUNTS if device.is_cuda else WORLD_COUNTS[:1]
    for worlds in world_counts:
        rates = ", ".join(f"{name} {step_rate(worlds, **settings):,.0f}" for name, settings in VARIANTS.items())
        print(f"{worlds} worlds: {rates}")


if __name__ == "__main__":
    main()
