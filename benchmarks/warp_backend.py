"""Steps a second of the lift task on Warp, at 50 x 1 ms, in wall time. Without CUDA it stops at 64 worlds."""

import time

import gymnasium as gym
import warp as wp

import manipkit

WORLDS = (64, 256, 1024, 4096)
LEAST_SECONDS = 5
KINDS = {
    "state": {"visual": False},
    "128 x 128, on the device": {"camera_cfgs": {"width": 128, "height": 128}, "pictures_on_device": True},
}


def rate(worlds, **settings):
    envs = gym.make_vec("manipkit/LiftBottle-v0", worlds, backend="warp", frame_skip=50, **settings)
    envs.reset(seed=0)
    envs.step((expert := manipkit.expert_for(envs))())
    steps, spent = 0, 0.0
    while spent < LEAST_SECONDS:
        actions, started = expert(), time.perf_counter()
        envs.step(actions)
        wp.synchronize()
        steps, spent = steps + worlds, spent + time.perf_counter() - started
    return steps / spent


def main():
    print(f"On {wp.get_device().name}")
    for worlds in WORLDS if wp.get_device().is_cuda else WORLDS[:1]:
        print(f"{worlds} worlds:", ", ".join(f"{name} {rate(worlds, **each):,.0f}" for name, each in KINDS.items()))


if __name__ == "__main__":
    main()
