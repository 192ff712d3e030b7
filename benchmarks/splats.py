"""Frames per CPU-second of the lift env in a generated room, at 320 x 200, with the physics, beside no scan at all."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym

import manipkit
from benchmarks.measure import cpu_seconds
from examples.splat_room import room, write

WORLDS, STEPS = 4, 20
# The last moves with the tool, and looks level at the room, so that no table hides the splats.
CAMERAS = {
    "hand_camera": {},
    "base_camera": {},
    "outward": {"mount": "tool", "eye": (0.15, 0, 0), "target": (1, 0, -0.1)},
}


def rate(camera, splat):
    cfgs = {"width": 320, "height": 200, camera: CAMERAS[camera]}
    envs = gym.make_vec(
        "manipkit/LiftBottle-v0", WORLDS, obs_mode="rgbd", cameras=[camera], camera_cfgs=cfgs, splat=splat
    )
    envs.reset(seed=0)
    expert = manipkit.expert_for(envs)
    return WORLDS / statistics.median(cpu_seconds(partial(envs.step, expert())) for _ in range(STEPS))


def main():
    bare = {camera: rate(camera, None) for camera in CAMERAS}
    print("No scan:", ", ".join(f"{camera} {each:,.0f}" for camera, each in bare.items()))
    with tempfile.TemporaryDirectory() as folder:
        for count in 100_000, 1_000_000:
            write(path := Path(folder, "room.ply"), *room(count))
            loading = cpu_seconds(partial(gym.make, "manipkit/LiftBottle-v0", splat=path))
            rates = ", ".join(f"{camera} {rate(camera, path):,.1f}" for camera in CAMERAS)
            print(f"{count:,} splats, loaded in {loading:.1f} s: {rates}")


if __name__ == "__main__":
    main()
