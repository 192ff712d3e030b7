"""Groups the cabinet task's segmentation into robot, handles, doors, drawers and the rest.

It saves the colour image and the groups side by side as `segmentation.png`, and prints each group's number of pixels.
"""

import gymnasium as gym
import numpy as np
from PIL import Image

import manipkit

# Each group has a name or a shell pattern. The groups are labelled from 1, and all other pixels get 0.
GROUPS = {"robot": "robot", "handles": "handle*", "doors": "door", "drawers": "drawer"}
LABEL_NAMES = ["the rest", *GROUPS]
LABEL_COLORS = np.uint8([(235, 235, 235), (70, 110, 170), (230, 170, 40), (200, 80, 70), (80, 160, 100)])

if __name__ == "__main__":
    camera_cfgs = {"add_segmentation": True, "width": 480, "height": 360}
    env = gym.make("manipkit/OpenCabinet-v0", obs_mode="rgbd", cameras=["overview"], camera_cfgs=camera_cfgs)
    env.reset(seed=0)
    expert = manipkit.expert_for(env)
    for _ in range(90):
        observation, *_ = env.step(expert())

    channels = observation["image"]["overview"]
    labels = env.unwrapped.group_segmentation(channels["Segmentation"], GROUPS)
    Image.fromarray(np.hstack([channels["rgb"], LABEL_COLORS[labels]])).save("segmentation.png")
    print({name: int((labels == label).sum()) for label, name in enumerate(LABEL_NAMES)})
