"""Groups a segmentation into robot, handles, doors, drawers and the rest, and saves it beside the picture."""

import gymnasium as gym
import numpy as np
from PIL import Image

import manipkit

GROUPS = {"robot": "robot", "handles": "handle*", "doors": "door", "drawers": "drawer"}
COLOURS = np.uint8([(235, 235, 235), (70, 110, 170), (230, 170, 40), (200, 80, 70), (80, 160, 100)])

if __name__ == "__main__":
    cameras = {"add_segmentation": True, "width": 480, "height": 360}
    env = gym.make("manipkit/OpenCabinet-v0", obs_mode="rgbd", cameras=["overview"], camera_cfgs=cameras)
    env.reset(seed=0)
    expert = manipkit.expert_for(env)
    for _ in range(90):
        observation, *_ = env.step(expert())

    image = observation["image"]["overview"]
    mask = env.unwrapped.group_segmentation(image["Segmentation"], GROUPS)
    Image.fromarray(np.hstack([image["rgb"], COLOURS[mask]])).save("segmentation.png")
    print({name: int((mask == label).sum()) for label, name in enumerate(["the rest", *GROUPS])})
