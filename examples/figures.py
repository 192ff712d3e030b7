"""Draws the docs' pictures of the arm tasks, the observation modes and a scan: python -m examples.figures"""

import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import manipkit
from examples.splat_room import room, write


def played(env_id, steps, seed=0, **settings):
    env = gym.make(f"manipkit/{env_id}-v0", **settings)
    env.reset(seed=seed)
    expert = manipkit.expert_for(env)
    return env, [env.step(expert())[0] for _ in range(steps)][-1]


def modes():
    cameras = {"add_segmentation": True, "width": 256, "height": 256}
    seen = {
        mode: played("OpenCabinet", 80, obs_mode=mode, camera_cfgs=cameras)[1]
        for mode in ("image", "rgbd+robot_seg", "pointcloud+robot_seg")
    }
    image, rgbd = (seen[mode]["image"]["base_camera"] for mode in ("image", "rgbd+robot_seg"))
    palette = np.random.default_rng(3).random((100, 3))
    pictures = {
        "rgbd: rgb, and image: Color": rgbd["rgb"],
        "rgbd: depth": np.where(rgbd["depth"] > 0, rgbd["depth"].clip(0, 1.2), np.nan),
        "image: Position": (image["Position"][..., :3] * [1, 1, -1] + [0.5, 0.5, 0]).clip(0, 1),
        "robot_seg": rgbd["robot_seg"],
        "Segmentation: parts": palette[rgbd["Segmentation"][..., 0]],
        "Segmentation: links": palette[rgbd["Segmentation"][..., 1]],
    }
    figure = Figure((10, 5.4), layout="constrained")
    for place, (title, picture) in enumerate(pictures.items(), 1):
        figure.add_subplot(2, 4, place, title=title).imshow(picture)

    cloud = seen["pointcloud+robot_seg"]["pointcloud"]
    near = (cloud["xyzw"][:, 3] > 0) & (cloud["xyzw"][:, 2] > 0.7)
    colours = {"pointcloud": cloud["rgb"] / 255, "pointcloud: robot_seg": palette[2 * cloud["robot_seg"][:, 0]]}
    for place, (title, colour) in enumerate(colours.items(), 7):
        axes = figure.add_subplot(2, 4, place, title=title, projection="3d")
        axes.scatter(*cloud["xyzw"][near, :3].T, c=colour[near], s=0.3, linewidths=0, depthshade=False)
        axes.view_init(25, 150), axes.set_aspect("equal"), axes.set_box_aspect(axes.get_box_aspect(), zoom=1.45)
    for axes in figure.axes:
        axes.set_axis_off()
    return figure


def scanned():
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "room.ply"), *room(1_000_000))
        env, seen = played("LiftBottle", 25, 5, splat=path, obs_mode="rgbd", camera_cfgs={"width": 320, "height": 240})
    depths = {name: (255 * (1 - each["depth"] / 5)).clip(0, 255).astype("u1") for name, each in seen["image"].items()}
    columns = [np.vstack([each["rgb"], depths[name].repeat(3, 2)]) for name, each in seen["image"].items()]
    return np.hstack([env.render(), *columns])


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "docs")
    tasks = [played("PushPuck", 24), played("OpenCabinet", 100), played("LiftBottleState", 90, seed=3)]
    Image.fromarray(np.hstack([env.render()[:, 60:-60] for env, _ in tasks])).save(folder / "arm-tasks.jpg", quality=90)
    modes().savefig(folder / "modes.jpg", dpi=110)
    Image.fromarray(scanned()).save(folder / "splats.jpg", quality=88)
