"""Draws the README's animation, in which the Push-T expert plays four worlds of a vector env.

python examples/animation.py docs/pusht.gif
"""

import sys

import gymnasium as gym
import numpy as np
from PIL import Image

import manipkit

SEEDS = [0, 4, 6, 7]
STEPS = 105
FRAME_DURATION_MS = 100
PALETTE_FRAME = 20


def play():
    """Play the expert, and give one image for each step, with the worlds side by side."""
    envs = gym.make_vec(
        "manipkit/PushT-v0", len(SEEDS), autoreset_mode="Disabled", visualization_width=200, visualization_height=200
    )
    expert = manipkit.PushTExpert()
    _, info = envs.reset(seed=SEEDS)
    frames = []
    for _ in range(STEPS):
        frames.append(Image.fromarray(np.hstack(envs.render())))
        *_, info = envs.step(expert.act(info))
    return frames


def save_gif(frames, path):
    """Save the frames as a looping GIF. They share one palette, so that their colours do not flicker."""
    palette = frames[PALETTE_FRAME].quantize(64, Image.Quantize.MAXCOVERAGE)
    first, *rest = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    first.save(path, save_all=True, append_images=rest, duration=FRAME_DURATION_MS, loop=0)


if __name__ == "__main__":
    save_gif(play(), sys.argv[1])
