"""Draws the README's animation: the expert in four worlds of a vector env. Needs Pillow.

python examples/animation.py docs/pusht.gif
"""

import sys

import gymnasium as gym
import numpy as np
from PIL import Image

import manipkit

env = gym.make_vec("manipkit/PushT-v0", 4, autoreset_mode="Disabled", visualization_width=200, visualization_height=200)
expert = manipkit.PushTExpert()
_, info = env.reset(seed=[0, 4, 6, 7])
frames = []
for _ in range(105):
    frames.append(Image.fromarray(np.hstack(env.render())))
    *_, info = env.step(expert.act(info))

palette = frames[20].quantize(64, Image.Quantize.MAXCOVERAGE)
first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
first.save(sys.argv[1], save_all=True, append_images=rest, duration=100, loop=0)
