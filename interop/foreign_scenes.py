"""Draws Meta-World's or gym-aloha's scenes, in an environment that has MuJoCo 3.

    python foreign_scenes.py metaworld|aloha mujoco|manipkit FOLDER

Each run saves every scene's images of geom ids, from a few of its cameras, in the folder.
Only MuJoCo's run needs GL.
"""

import sys
import warnings
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np

WIDTH = 320
HEIGHT = 240


def metaworld_scenes():
    import metaworld

    for name in metaworld.ALL_V3_ENVIRONMENTS:
        env = gym.make("Meta-World/MT1", env_name=name, seed=0, disable_env_checker=True)
        env.reset(seed=0)
        for _ in range(10):
            env.step(np.float32([0.3, 0.5, -0.2, 1]))
        yield name, env.unwrapped.model, env.unwrapped.data, ("corner", "corner2", "topview", "gripperPOV")


def aloha_scenes():
    import gym_aloha.constants

    for name in ("transfer_cube", "insertion"):
        model = mujoco.MjModel.from_xml_path(str(gym_aloha.constants.ASSETS_DIR / f"bimanual_viperx_{name}.xml"))
        data = mujoco.MjData(model)
        mujoco.mj_resetDataKeyframe(model, data, 0)
        mujoco.mj_forward(model, data)
        yield name, model, data, ("angle", "top", "front_close")


def ids_by_mujoco(model, data, cameras):
    model.vis.quality.offsamples = 0  # Multisampling would blend the colours that stand for ids.
    no_sites = mujoco.MjvOption()
    no_sites.sitegroup[:] = 0
    with mujoco.Renderer(model, HEIGHT, WIDTH) as renderer:
        renderer.enable_segmentation_rendering()
        for camera in cameras:
            renderer.update_scene(data, camera, no_sites)
            yield renderer.render()[..., 0] + 1


def ids_by_manipkit(model, data, cameras):
    import manipkit

    near, far = model.stat.extent * np.array([model.vis.map.znear, model.vis.map.zfar])
    renderer = manipkit.Renderer(model)
    for camera in cameras:
        images = renderer.render(data, camera, WIDTH, HEIGHT, near=near, far=far)
        assert images.rgb.std() > 5
        yield images.ids


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    _, package, renderer, folder = sys.argv
    draw = {"mujoco": ids_by_mujoco, "manipkit": ids_by_manipkit}[renderer]
    scenes = {"metaworld": metaworld_scenes, "aloha": aloha_scenes}[package]()
    np.savez(Path(folder, renderer), **{name: list(draw(*scene)) for name, *scene in scenes})
