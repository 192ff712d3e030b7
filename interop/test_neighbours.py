"""Meta-World and gym-aloha need MuJoCo 3. Each gets an environment of its own, and then manipkit beside it."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from lerobot.datasets.lerobot_dataset import LeRobotDataset

ROOT = Path(__file__).parents[1]

META_WORLD = """
import gymnasium as gym, metaworld
env = gym.make("Meta-World/MT1", env_name="reach-v3", seed=0)
env.reset(seed=0)
env.action_space.seed(0)
print([env.step(env.action_space.sample())[0] for _ in range(5)][-1].round(9).tolist())
"""
REVIEW = """
import manipkit
report = manipkit.review(lambda: gym.make("Meta-World/MT1", env_name="reach-v3", seed=0))
assert {"freshness", "leaks"} <= set(report["checked"]), report["skipped"]
assert "raised" not in [finding["code"] for finding in report["findings"]], report["findings"]
"""
# Each of its observations is rendered with OpenGL, which this test does without.
ALOHA = """
import gymnasium as gym, gym_aloha, numpy as np
from dm_control.mujoco import Physics
Physics.render = lambda self, height, width, camera_id: np.zeros((height, width, 3), np.uint8)
env = gym.make("gym_aloha/AlohaInsertion-v0", obs_type="pixels_agent_pos")
env.reset(seed=0)
print([env.step(np.zeros(14, np.float32))[0] for _ in range(5)][-1]["agent_pos"].round(9).tolist())
"""
NEIGHBOURS = {"metaworld==3.1.2": META_WORLD, "gym-aloha==0.1.5": ALOHA}


RECORD = """
import manipkit, numpy as np, warnings
from metaworld.policies import SawyerWindowOpenV3Policy
warnings.simplefilter("ignore")
scripted = SawyerWindowOpenV3Policy()
settings = {"env_name": "window-open-v3", "seed": 0, "render_mode": "rgb_array", "camera_name": "corner2"}
recorded = manipkit.collect(
    "metaworld:Meta-World/MT1",
    "windows",
    policy=lambda observations: np.array([scripted.get_action(observation) for observation in observations]),
    episodes=2,
    settings=settings | {"width": 160, "height": 120, "max_episode_steps": 130},
)
assert recorded.solved == 2
"""


def run(*command, cwd=None, gl="disable"):
    result = subprocess.run(command, cwd=cwd, env=os.environ | {"MUJOCO_GL": gl}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def installation(python, *requirements):
    return [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python, *requirements]


class Neighbour(NamedTuple):
    requirement: str
    python: Path
    output_alone: str
    """What its script printed before manipkit was installed."""


@pytest.fixture(scope="module", params=NEIGHBOURS)
def neighbour(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("neighbour")
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv/bin/python"
    run(*installation(python, request.param))
    output = run(python, "-c", NEIGHBOURS[request.param], cwd=folder)
    run(*installation(python, ROOT))
    return Neighbour(request.param, python, output)


def test_every_scene_shows_the_same_geoms_as_in_mujoco(neighbour, tmp_path):
    package, scene_count = ("metaworld", 50) if neighbour.requirement.startswith("metaworld") else ("aloha", 2)
    script = Path(__file__).with_name("foreign_scenes.py")
    run(neighbour.python, script, package, "mujoco", tmp_path, gl="osmesa")
    run(neighbour.python, script, package, "manipkit", tmp_path)
    theirs, ours = (np.load(tmp_path / f"{name}.npz") for name in ("mujoco", "manipkit"))
    agreements = {scene: np.mean(ours[scene] == theirs[scene]) for scene in theirs}
    assert len(agreements) == scene_count
    assert min(agreements.values()) >= 0.98, agreements


@pytest.mark.parametrize("neighbour", ["metaworld==3.1.2"], indirect=True)
def test_meta_worlds_scripted_policy_records_pictures_with_no_gl(neighbour, tmp_path):
    run(neighbour.python, "-c", RECORD, cwd=tmp_path)
    dataset = LeRobotDataset("local/windows", root=tmp_path / "windows", video_backend="pyav")
    first, last = (dataset[index]["observation.images.render"] for index in (0, 100))
    assert first.shape == (3, 120, 160)
    assert first.std() > 0.1
    assert (first - last).abs().mean() > 0.003


def test_a_neighbour_steps_as_before_and_manipkit_works_beside_it(neighbour, tmp_path):
    requirement, python, before = neighbour
    run(sys.executable, "-m", "uv", "pip", "check", "--python", python)
    assert run(python, "-c", "import manipkit" + NEIGHBOURS[requirement], cwd=tmp_path) == before
    run(python, ROOT / "tests/without_mujoco.py", cwd=tmp_path)

    if requirement.startswith("metaworld"):
        run(python, "-c", META_WORLD + REVIEW, cwd=tmp_path)

    both = subprocess.run(
        installation(python, "--dry-run", requirement, f"{ROOT}[arm]"), capture_output=True, text=True
    )
    assert both.returncode != 0
    assert "mujoco>=4.2" in both.stderr
