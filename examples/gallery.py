"""Draws an animation of each arm task, with the robots side by side.

python -m examples.gallery [FOLDER [TASK...]]
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

import manipkit

SEED = 1
ROBOTS = ("so101", "panda", "ur5e")
WIDTH = 256
HEIGHT = 192
# An animation shows this many frames of each second of an episode, and plays them at twice the speed.
FRAMES_PER_SECOND = 5
FRAME_MS = 100


def film(env_id, robot):
    """Give the frames of one of the expert's episodes, up to its success."""
    eye = np.array((0.62, 0.26, 0.36) if robot.startswith("so101") else (1.25, 0.5, 0.62))
    target = np.array((0.17, 0.0, 0.05) if robot.startswith("so101") else (0.47, 0.0, 0.12))
    camera = {"mount": "base", "eye": eye, "target": target, "fov": 0.6, "width": WIDTH, "height": HEIGHT}
    cameras = {"gallery": camera | {"shadows": True, "antialias": True}}
    env = gym.make(env_id, robot=robot, camera_cfgs=cameras, cameras=["gallery"]).unwrapped
    env.reset(seed=SEED)
    expert = manipkit.expert_for(env)
    (stream,) = env.task.observer.camera_streams(None).values()

    frames = []
    for step in range(env.task.horizon):
        if step % (env.task.fps // FRAMES_PER_SECOND) == 0:
            frames.append(stream.draw(env.world.state)[0].copy())
        _, _, is_solved, _, _ = env.step(expert())
        if is_solved:
            break
    return [*frames, stream.draw(env.world.state)[0]]


def save_animation(entry, path):
    """Film a task on each robot. A robot that has finished keeps its last frame."""
    robots = [robot for robot in ROBOTS if robot in entry.robots] or entry.robots
    films = [film(entry.env_id, robot) for robot in robots]
    length = max(map(len, films)) + FRAMES_PER_SECOND
    rows = [np.hstack([frames[min(index, len(frames) - 1)] for frames in films]) for index in range(length)]
    first, *others = map(Image.fromarray, rows)
    first.save(path, save_all=True, append_images=others, duration=FRAME_MS, loop=0, quality=60)


def main():
    """Write NAME.webp for each task that is named, or for every arm task."""
    folder, *names = sys.argv[1:] or ["docs/gallery"]
    Path(folder).mkdir(exist_ok=True)
    for entry in manipkit.list():
        is_wanted = entry.name in names if names else entry.is_tabletop
        if is_wanted:
            save_animation(entry, Path(folder, f"{entry.name}.webp"))


if __name__ == "__main__":
    main()
