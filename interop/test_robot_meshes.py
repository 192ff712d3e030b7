"""`robot_meshes` with a published model, whose frames and rounded lengths are not ours, and under the Warp backend."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import manipkit
from tests.makers_models import write_maker

WIDTH = 160
HEIGHT = 120
SIDE_VIEW = {"mount": "base", "eye": (0.3, -1.1, 0.6), "target": (0.25, 0, 0.35), "fov": 0.8}
SEEING = {"obs_mode": "rgbd+robot_seg", "camera_cfgs": {"width": WIDTH, "height": HEIGHT, "add_segmentation": True}}


def test_ogbenchs_ur5e_is_drawn_where_its_own_kinematics_put_it(published_robots):
    ogbench_ur5e = published_robots / "ogbench/manipspace/descriptions/universal_robots_ur5e"
    settings = {**SEEING, "camera_cfgs": {**SEEING["camera_cfgs"], "side": SIDE_VIEW}}
    env = gym.make("manipkit/LiftBottle-v0", robot_meshes=ogbench_ur5e / "scene.xml", **settings).unwrapped
    observation, _ = env.reset(seed=0)
    image = observation["image"]["side"]
    body_names = np.array(["", *(env.model.body(body).name for body in range(env.model.nbody))])
    shown = body_names[image["Segmentation"][..., 1]]
    assert "tool/gripper" in shown

    # The model's base frame is the maker's `base_link`, which is half a turn from the frame of the maker's table.
    theirs = mujoco.MjModel.from_xml_path(str(ogbench_ur5e / "ur5e.xml"))
    our_base = env.data.body("arm/base")
    theirs.body("base").pos = our_base.xpos
    mujoco.mju_mulQuat(theirs.body("base").quat, our_base.xquat, np.array([0.0, 0, 0, 1]))
    theirs.body("base").sameframe = 0
    data = mujoco.MjData(theirs)
    data.qpos = [env.data.joint(f"arm/{theirs.joint(joint).name}").qpos[0] for joint in range(theirs.njnt)]
    mujoco.mj_kinematics(theirs, data)

    to_world = observation["camera_param"]["side"]["cam2world_gl"].astype(float)
    focal = observation["camera_param"]["side"]["intrinsic_cv"][0, 0]
    visible_groups = np.array([1, 1, 1, 0, 0, 0], np.uint8)
    geom = np.zeros(1, np.int32)
    errors = []
    same_links = []
    for row, column in np.argwhere(np.char.startswith(shown, "arm/")):
        ray = to_world[:3, :3] @ [(column + 0.5 - WIDTH / 2) / focal, (HEIGHT / 2 - row - 0.5) / focal, -1]
        depth = mujoco.mj_ray(theirs, data, to_world[:3, 3].copy(), ray, visible_groups, True, -1, geom)
        errors.append(abs(depth - image["depth"][row, column, 0]))
        same_links.append(f"arm/{theirs.body(theirs.geom_bodyid[geom[0]]).name}" == shown[row, column])
    # The model's lengths are rounded to millimetres, which moves the outlines by part of a pixel.
    assert len(errors) > 1000
    assert np.percentile(errors, 90) < 0.002
    assert np.mean(same_links) > 0.97


def test_the_warp_backend_shows_the_same_meshes(tmp_path):
    settings = {"robot_meshes": write_maker(tmp_path, "ur5e").path, **SEEING}
    images = []
    for backend in ("cpu", "warp"):
        observations, _ = gym.make_vec("manipkit/PushPuck-v0", 2, backend=backend, **settings).reset(seed=0)
        images.append(observations["image"]["base_camera"]["rgb"])
    red, green, blue = np.moveaxis(images[1], -1, 0)
    assert ((green > 0) & (red == 0) & (blue == 0)).any()
    assert np.array_equal(*images)

    with pytest.raises(manipkit.UsageError, match=r"Images can stay on the device only .* robot_meshes"):
        gym.make_vec(
            "manipkit/PushPuck-v0",
            2,
            backend="warp",
            obs_mode="rgbd",
            robot_meshes=settings["robot_meshes"],
            pictures_on_device=True,
        )
