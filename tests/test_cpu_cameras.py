"""Someone else's MuJoCo env is drawn with no GL, by the wrapper and by the commands."""

import json
from typing import ClassVar

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import manipkit
from tests.archives import only_task

ENV_ID = "SlidingBall-v0"
OWN_COLOR = 200


class SlidingBall(gym.Env):
    """A red ball under a camera. Its own `render` stands for one that needs GL, and gives a grey image."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}
    action_space = gym.spaces.Box(-1, 1, (1,))
    observation_space = gym.spaces.Box(-9, 9, (1,), np.float64)
    width = 64
    height = 48

    def __init__(self, render_mode=None, hills=False):
        self.render_mode = render_mode
        terrain = '<geom type="hfield" hfield="h"/>' if hills else ""
        self.model = mujoco.MjModel.from_xml_string(f"""<mujoco>
        <asset><hfield name="h" nrow="2" ncol="2" size="1 1 1 1"/></asset>
        <worldbody><camera name="top" pos="0 0 2"/><camera name="side" pos="0 -1 0" euler="90 0 0"/>{terrain}
        <body><joint type="slide" axis="1 0 0"/><geom size=".2" rgba="1 0 0 1"/></body></worldbody></mujoco>""")
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.data.qpos = self.np_random.uniform(-0.5, -0.3)
        return self.step([0])[0], {}

    def step(self, action):
        self.data.qpos += 0.1 * action[0]
        mujoco.mj_forward(self.model, self.data)
        return self.data.qpos.copy(), 0.0, False, False, {}

    def render(self):
        ramp = np.arange(self.width)[:, None] * (self.data.qpos[0] + 1) / 2
        return np.broadcast_to(OWN_COLOR - ramp, (self.height, self.width, 3)).astype(np.uint8)


gym.register(ENV_ID, SlidingBall, max_episode_steps=6)


def forwards(observations):
    return np.ones((len(observations), 1))


def mean_color(root):
    return np.ravel(json.loads((root / "meta/stats.json").read_text())["observation.images.render"]["mean"])


def collect(root, episodes=2, **settings):
    settings = {"render_mode": "rgb_array", **settings}
    return manipkit.collect(ENV_ID, root, policy=forwards, episodes=episodes, settings=settings, workers=1)


def test_the_wrapper_draws_any_camera_and_serves_gymnasiums_wrappers():
    env = manipkit.CpuCameras(gym.make(ENV_ID))
    (position,), _ = env.reset(seed=0)
    focal = 24 / np.tan(np.radians(22.5))
    assert np.nonzero(env.render()[..., 0])[1].mean() + 0.5 == pytest.approx(32 + focal * position / 2, abs=0.5)
    assert env.capture("side").depth[env.capture("side").ids == 1].min() == pytest.approx(0.8, abs=0.005)

    observed = gym.wrappers.AddRenderObservation(manipkit.CpuCameras(gym.make(ENV_ID), "side", 32, 16))
    assert observed.reset(seed=0)[0].shape == (16, 32, 3)
    assert gym.make(env.spec).reset(seed=0)[0] == position


def test_an_env_without_a_model_is_refused():
    with pytest.raises(manipkit.UsageError, match="`model` and `data`"):
        manipkit.CpuCameras(gym.make("CartPole-v1"))


def test_collect_draws_a_mujoco_env_itself(tmp_path):
    collect(tmp_path)
    red, green, _ = mean_color(tmp_path)
    assert red > 0.01 > green
    assert manipkit.validate(tmp_path, replay=True, workers=1)["ok"]
    assert collect(tmp_path, episodes=3).new_episodes == 1


def test_a_dataset_that_the_env_drew_goes_on_and_replays_with_the_envs_own_images(tmp_path):
    collect(tmp_path, cpu_cameras=False)
    assert only_task(tmp_path).settings == {"render_mode": "rgb_array"}  # As the first release stored them.
    assert collect(tmp_path, episodes=3).new_episodes == 1
    assert mean_color(tmp_path).min() > 0.6
    assert manipkit.validate(tmp_path, replay=True, workers=1)["ok"]


def test_an_env_that_cannot_be_drawn_draws_itself(tmp_path):
    with pytest.warns(UserWarning, match="hfield"):
        collect(tmp_path, hills=True)
    assert mean_color(tmp_path).min() > 0.6
