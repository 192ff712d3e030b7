"""Measures what images cost, against `mujoco.Renderer` on Mesa, which needs OSMesa (Debian's libosmesa6).

With the path of the maker's `so101_new_calib.xml`, it also measures a whole recorded step, and the maker's meshes.
"""

import os

# MuJoCo chooses its GL backend when it is imported.
os.environ.update(MUJOCO_GL="osmesa", PYOPENGL_PLATFORM="osmesa", MANIPKIT_THREADS="1")

import argparse
import copy
import itertools
import json
import math
import statistics
import tempfile
from pathlib import Path

import av
import gymnasium as gym
import mujoco
import numpy as np
import pyarrow.parquet as pq

import manipkit
from benchmarks.arm import STEPS, WORLDS, ExpertMotion, make_envs
from benchmarks.measure import bytes_in, cpu_seconds, timed
from manipkit.robots.so101 import SO101
from manipkit.scene.arena import MOUNT_BODY
from manipkit.sensors.cameras import read_camera
from manipkit.storage.columns.images import render_images
from manipkit.tasks import catalog
from manipkit.world.rollout import rollout

ROUNDS = 3
EPISODES = 16
MESA_FRAMES = 12
MOVING_FRAMES = 60
CAMERA = "bench"
WIDTH = 640
HEIGHT = 480


def mesa_ms(model, poses, size, *, plain, all_channels=False):
    """Give the CPU-milliseconds that `mujoco.Renderer` takes for a frame, with the joints at each of `poses` in turn.

    A plain frame has no shadows, reflections or multisampling. Depth and ids take a pass each.
    """
    model = copy.copy(model)
    if plain:
        model.vis.quality.offsamples = 0
        model.vis.quality.shadowsize = 0
    data = mujoco.MjData(model)
    width, height = size
    with mujoco.Renderer(model, height, width) as renderer:
        passes = [renderer.disable_segmentation_rendering]
        if all_channels:
            passes += [renderer.enable_depth_rendering, renderer.enable_segmentation_rendering]

        def draw():
            for select_pass in passes:
                select_pass()
                renderer.update_scene(data, CAMERA)
                if plain:
                    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = 0
                    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = 0
                renderer.render()

        return _median_ms(model, data, poses, draw)


def _median_ms(model, data, poses, draw):
    seconds = []
    for qpos in poses:
        data.qpos = qpos
        mujoco.mj_forward(model, data)
        seconds.append(timed(draw).cpu_s)
    return 1000 * statistics.median(seconds[1:])  # The first frame compiles kernels or shaders.


def makers_scene(path):
    """Stand the maker's SO-101 on a floor, under one light, in front of a camera like the `front` one."""
    spec = mujoco.MjSpec.from_file(str(path))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(1, 1, 0.05))
    spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, pos=(0, 0, 2), dir=(0.3, 0.4, -1))
    _add_camera(spec.worldbody, read_camera("front", SO101.cameras["front"]))
    return spec.compile()


def _add_camera(body, camera):
    pose = camera.mounted_pose()
    body.add_camera(name=CAMERA, pos=pose[:3], quat=pose[3:], fovy=math.degrees(camera.fov))


def waving(model, frames):
    """Swing every joint through the middle half of its range."""
    low, high = model.jnt_range.T
    phases = np.linspace(0, math.tau, frames)[:, None] + np.arange(model.nq)
    return (low + high) / 2 + (high - low) / 4 * np.sin(phases)


def record(root, episodes):
    """Record `pick-place` with its defaults, and give the CPU-milliseconds and the kilobytes of video of a step."""
    seconds = cpu_seconds(manipkit.collect, "pick-place", root, episodes=episodes, workers=1)
    steps = json.loads((root / "meta/info.json").read_text())["total_frames"]
    return 1000 * seconds / steps, bytes_in(root, "*.mp4") / 1000 / steps


def psnr_by_camera(root):
    """Compare every tenth frame of a dataset's videos with the image that went into it, in RGB."""
    task = catalog.make_task("manipkit/PickPlace-v0", {})
    seeds = pq.read_table(next(root.glob("meta/episodes/*/*.parquet")))["seed"].to_pylist()
    episodes = rollout(task, task.expert(), seeds, task.horizon, "solved")
    states = np.concatenate([episode.states[:-1] for episode in episodes])[::10]
    figures = {}
    for name, stream in task.observer.camera_streams(None).items():
        with av.open(str(next(root.glob(f"videos/{name}/*/*.mp4")))) as video:
            frames = itertools.islice(video.decode(video=0), 0, None, 10)
            pairs = zip(frames, render_images(stream, states), strict=True)
            errors = [np.mean((frame.to_ndarray(format="rgb24") - image.astype("f4")) ** 2) for frame, image in pairs]
        figures[name.rpartition(".")[2]] = 10 * math.log10(255**2 / np.mean(errors))
    return figures


def compare_recording(makers_model):
    """Print what a whole recorded step costs, beside what Mesa needs just to draw two plain frames."""
    our_ms = []
    their_ms = []
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder, "warm-up"), 1)
        for number in range(ROUNDS):
            root = Path(folder, str(number))
            step_ms, step_kb = record(root, EPISODES)
            our_ms.append(step_ms)
            their_ms.append(2 * mesa_ms(makers_model, waving(makers_model, MESA_FRAMES), (WIDTH, HEIGHT), plain=True))
        quality = ", ".join(f"{name} {psnr:.1f} dB" for name, psnr in psnr_by_camera(root).items())
    _print_ratio("A recorded step of pick-place, and two plain frames", our_ms, their_ms)
    print(f"  {3600_000 / statistics.median(our_ms) / (12 * SO101.fps):,.0f} episodes of 12 s in a core-hour")
    print(f"  {step_kb / 2:.1f} kB a frame, at {quality}")


def compare_meshes(model):
    """Print what a frame of the moving maker's model costs: plain, and with shadows."""
    renderer = manipkit.Renderer(model)
    data = mujoco.MjData(model)
    for label, options in (("plain", {}), ("with shadows", {"shadows": True})):

        def draw(options=options):
            renderer.render(data, CAMERA, WIDTH, HEIGHT, **options)

        our_ms = [_median_ms(model, data, waving(model, MOVING_FRAMES), draw) for _ in range(ROUNDS)]
        their_ms = [mesa_ms(model, waving(model, MESA_FRAMES), (WIDTH, HEIGHT), plain=not options)]
        _print_ratio(f"The maker's SO-101, {label}", our_ms, their_ms)


def compare_env(env_id, *, plain, **settings):
    """Print what RGB-D and ids at 128 px add to a step of each world of an env. Mesa draws the same model."""
    channels = {"obs_mode": "rgbd", "cameras": ["base_camera"], "camera_cfgs": {"add_segmentation": True}}
    state_envs = make_envs(env_id, threads=1, **settings)
    visual_envs = make_envs(env_id, threads=1, **channels, **settings)
    motion = ExpertMotion(state_envs)
    frames = WORLDS * STEPS
    our_ms = []
    for _ in range(1 + ROUNDS):
        extra_s = motion.time_on_env(visual_envs).cpu_s - motion.time_on_env(state_envs).cpu_s
        our_ms.append(1000 * extra_s / frames)

    env = gym.make(env_id, **settings).unwrapped
    env.reset(seed=0)
    workcell = env.task.dynamics.workcell
    spec = workcell.scene_model.spec.copy()
    _add_camera(spec.body(MOUNT_BODY), workcell.camera_rig.cameras["base_camera"])
    their_ms = [mesa_ms(spec.compile(), [env.data.qpos] * MESA_FRAMES, (128, 128), plain=plain, all_channels=True)]
    peer = "plain" if plain else "default"
    _print_ratio(f"RGB-D and ids at 128 px through {env_id} {settings or ''}, and Mesa's {peer}", our_ms[1:], their_ms)


def _print_ratio(label, our_ms, their_ms):
    ours = statistics.median(our_ms)
    theirs = statistics.median(their_ms)
    print(f"{label}: {ours:.3g} ms against {theirs:.3g} ms, {theirs / ours:.1f}x", flush=True)


def main():
    """Run the comparisons that the arguments allow."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("makers_file", nargs="?", type=Path)
    options = parser.parse_args()
    compare_env("manipkit/OpenCabinet-v0", plain=True)
    compare_env("manipkit/OpenCabinet-v1", plain=True, look="wild")
    compare_env("manipkit/OpenCabinet-v1", plain=True)
    compare_env("manipkit/OpenCabinet-v1", plain=False)
    if options.makers_file:
        model = makers_scene(options.makers_file)
        compare_meshes(model)
        compare_recording(model)


if __name__ == "__main__":
    main()
