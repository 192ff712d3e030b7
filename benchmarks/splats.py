"""Measures the lift's frames per CPU-second at 320 x 200, physics included, with and without a scan of a room."""

import statistics
import tempfile
from pathlib import Path

import gymnasium as gym

import manipkit
from benchmarks.measure import cpu_seconds
from examples.splat_room import room, write

ENV_ID = "manipkit/LiftBottle-v0"
WORLDS = 4
STEPS = 20
SPLAT_COUNTS = (100_000, 1_000_000)
CAMERAS = {
    "hand_camera": {},
    "base_camera": {},
    # This one moves with the tool and looks level at the room, so that no table hides the splats.
    "outward": {"mount": "tool", "eye": (0.15, 0, 0), "target": (1, 0, -0.1)},
}


def frame_rate(camera, splat):
    """Give the frames per CPU-second through one of `CAMERAS`. `splat` is the path of a scan, or None."""
    camera_cfgs = {"width": 320, "height": 200, camera: CAMERAS[camera]}
    envs = gym.make_vec(ENV_ID, WORLDS, obs_mode="rgbd", cameras=[camera], camera_cfgs=camera_cfgs, splat=splat)
    envs.reset(seed=0)
    expert = manipkit.expert_for(envs)
    step_seconds = [cpu_seconds(envs.step, expert()) for _ in range(STEPS)]
    return WORLDS / statistics.median(step_seconds)


def main():
    """Print each camera's rate without a scan, and then in scans of each size."""
    rates = ", ".join(f"{camera} {frame_rate(camera, None):,.0f}" for camera in CAMERAS)
    print(f"No scan: {rates}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "room.ply")
        for count in SPLAT_COUNTS:
            write(path, *room(count))
            loading_s = cpu_seconds(gym.make, ENV_ID, splat=path)
            rates = ", ".join(f"{camera} {frame_rate(camera, path):,.1f}" for camera in CAMERAS)
            print(f"{count:,} splats, loaded in {loading_s:.1f} s: {rates}")


if __name__ == "__main__":
    main()
