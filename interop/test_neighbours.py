"""Meta-World and gym-aloha need MuJoCo 3. Each gets an environment of its own, and then manipkit beside it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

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


def run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, env=os.environ | {"MUJOCO_GL": "disable"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def installation(python, *requirements):
    return [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python, *requirements]


@pytest.mark.parametrize("neighbour", NEIGHBOURS)
def test_a_neighbour_steps_as_before_and_manipkit_works_beside_it(neighbour, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(*installation(python, neighbour))
    before = run(python, "-c", NEIGHBOURS[neighbour], cwd=tmp_path)

    run(*installation(python, ROOT))
    run(sys.executable, "-m", "uv", "pip", "check", "--python", python)
    assert run(python, "-c", "import manipkit" + NEIGHBOURS[neighbour], cwd=tmp_path) == before
    run(python, ROOT / "tests/without_mujoco.py", cwd=tmp_path)

    if neighbour.startswith("metaworld"):
        run(python, "-c", META_WORLD + REVIEW, cwd=tmp_path)

    both = subprocess.run(installation(python, "--dry-run", neighbour, f"{ROOT}[arm]"), capture_output=True, text=True)
    assert both.returncode != 0
    assert "mujoco>=4.2" in both.stderr
