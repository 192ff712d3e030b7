"""Other people's envs, and other people's tasks."""

import os

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import manipkit
from tests.helpers import assert_same_content, cli, columns, decode, psnr


def balance(observations):
    return (observations[:, 2] + 0.1 * observations[:, 3] > 0).astype(int)


def swing(observations):
    return np.sign(observations[:, 2:])


def plain_loop(env_id, policy, seed):
    env, rows, ended = gym.make(env_id), [], False
    observation, _ = env.reset(seed=int(seed))
    while not ended:
        action = policy(observation[None])[0]
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append([*observation, np.ravel(action)[0], reward])
        observation, ended = following, terminated or truncated
    return np.array(rows, np.float32)


@pytest.mark.parametrize(("env_id", "policy"), [("CartPole-v1", balance), ("Pendulum-v1", swing)])
def test_classic_control_is_recorded_and_judged_as_a_plain_loop_plays_it(env_id, policy, tmp_path):
    manipkit.collect(env_id, tmp_path, policy=policy, episodes=3)
    rows, seeds = (
        columns(tmp_path / "data/chunk-000/file-000.parquet"),
        columns(next(tmp_path.glob("meta/episodes/*/*")))["seed"],
    )
    stored = np.column_stack([rows["observation.state"], rows["action"], rows["next.reward"]])
    np.testing.assert_array_equal(stored, np.vstack([plain_loop(env_id, policy, seed) for seed in seeds]))
    assert (manipkit.validate(tmp_path, replay=True)["ok"], (tmp_path / "videos").exists()) == (True, False)
    result = manipkit.eval(env_id, policy=policy, episodes=3)
    assert result["mean_return"] == pytest.approx(
        np.mean([plain_loop(env_id, policy, seed)[:, -1].sum() for seed in range(3)])
    )


class Lamp(gym.Env):
    """Nested spaces, a picture, and a success that ends nothing."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 12.5}  # noqa: RUF012
    action_space = spaces.MultiDiscrete([3, 3])
    observation_space = spaces.Dict(
        pixels=spaces.Box(0, 255, (16, 24, 3), np.uint8),
        parts=spaces.Tuple([spaces.Discrete(99), spaces.Box(0, 1, (2, 2))]),
    )

    def __init__(self, render_mode="rgb_array", fails=False):
        self.render_mode, self.fails = render_mode, fails

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = int(self.np_random.integers(5))
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.level += int(action.sum()) // (not self.fails)
        return self.observe(), 1.0, self.level > 20, False, {"is_success": self.level == 10}

    def observe(self):
        return {"pixels": self.render()[:16, :24], "parts": (self.level, self.np_random.random((2, 2), np.float32))}

    def render(self):
        return (np.indices((33, 41, 3))[1] + 8 * self.level).astype(np.uint8)


gym.register("Lamp-v0", Lamp)


def brighten(observations):
    assert (observations["pixels"][:, 0, 0, 0] == 8 * observations["parts"][0]).all()
    return np.tile([1, 0], (len(observations["pixels"]), 1))


def test_features_follow_from_the_spaces_and_a_dataset_with_pictures_extends(tmp_path):
    options = {"policy": brighten, "settings": {"render_mode": "rgb_array"}}
    for folder, counts in ("grown", (2, 5)), ("whole", (5,)):
        for count in counts:
            manipkit.collect("Lamp-v0", tmp_path / folder, episodes=count, **options)
    assert_same_content(root := tmp_path / "whole", tmp_path / "grown")
    rows = columns(root / "data/chunk-000/file-000.parquet")
    assert (rows["observation.parts.0"][rows["next.done"]].tolist(), rows["observation.parts.1"].shape[1]) == (
        [20] * 5,
        4,
    )
    for (_, picture), level in zip(
        decode(next(root.glob("videos/observation.image/*/*"))), rows["observation.parts.0"], strict=True
    ):
        assert psnr(picture, np.indices((16, 24, 3))[1] + 8 * level) > 35
    assert decode(next(root.glob("videos/observation.images.render/*/*")))[0][1].shape == (32, 40, 3)
    assert manipkit.validate(root, replay=True)["ok"]
    assert manipkit.report(root, tmp_path / "page.html")["ok"]

    manipkit.export(root, tmp_path / "plain", settings={"render_mode": None})
    assert [path.name for path in (tmp_path / "plain/videos").iterdir()] == ["observation.image"]
    result = manipkit.eval("Lamp-v0", policy=brighten, episodes=3)
    assert (result["success_rate"], min(row["length"] for row in result["per_episode"]) > 16) == (1, True)


class Grid(gym.Env):
    """Sharp colours, an empty part, and a reward as it is given."""

    dt = 0.1
    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(pixels=spaces.Box(0, 255, (48, 48, 3), np.uint8), none=spaces.Box(0, 1, (0,)))

    def __init__(self, cell=1, reward=(1.0,)):
        self.cell, self.reward = cell, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        walls = np.kron(self.np_random.random((48 // self.cell,) * 2) < 0.3, np.ones((self.cell,) * 2, "u1"))
        pixels = walls[..., None] * np.array([0, 0, 255], "u1")
        return {"pixels": pixels, "none": np.empty(0, "f4")}, np.array(self.reward, float), False, False, {}


gym.register("Grid-v0", Grid, max_episode_steps=8)


def stay(observations):
    return np.zeros(len(observations["pixels"]), int)


@pytest.mark.parametrize("cell", [1, 3])
def test_sharp_colours_are_recorded_and_replay(cell, tmp_path):
    manipkit.collect("Grid-v0", tmp_path, policy=stay, episodes=2, settings={"cell": cell})
    assert manipkit.validate(tmp_path, replay=True)["ok"]


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        ("CartPole-v1", {}, "CartPole-v1 has no expert"),
        ("CartPle-v1", {"policy": balance}, "Did you mean: `CartPole`"),
        ("CartPole-v1", {"policy": lambda seen: seen[:, 0]}, "must be whole numbers"),
        ("CartPole-v1", {"policy": swing}, r"shape \(20, 2\), not \(20,\)"),
        ("CartPole-v1", {"policy": balance, "settings": {"gravity": 1}}, "gravity"),
        ("CartPole-v1", {"policy": balance, "settings": {"render_mode": "human"}}, "cannot be recorded"),
        ("CartPole-v1", {"policy": balance, "format": "lewm"}, "Push-T only"),
        ("Lamp-v0", {"policy": brighten, "settings": {"fails": ()}}, r"come back from the dataset as \[\]"),
        ("Grid-v0", {"policy": stay, "settings": {"reward": "-inf"}}, "reward that is not finite"),
        ("Grid-v0", {"policy": stay, "settings": {"reward": [1, 2]}}, "reward of shape"),
        ("Lamp-v0", {"policy": brighten, "settings": {"fails": True}}, "The step of Lamp-v0 raised ZeroDivisionError"),
    ],
)
def test_a_wrong_call_is_named(env_id, options, message, tmp_path):
    with pytest.raises(manipkit.UsageError, match=message):
        manipkit.collect(env_id, tmp_path / "out", episodes=1, **options)
    assert not (tmp_path / "out").exists()


PLUGIN = """
from manipkit.tasks.push_puck import PushPuck

class Nudge(PushPuck):
    def instruction(self, setup):
        return "Nudge it."
"""
ENTRY = """
NUDGE = {"summary": "A nudge.", "envs": {"acme/Nudge-v0": "acme_task:Nudge"}, "max_episode_steps": 200,
         "expert": "manipkit.tasks.push_puck:PuckExpert"}
"""


@pytest.mark.slow
def test_a_package_adds_a_task_through_an_entry_point(tmp_path):
    files = {
        "acme_task.py": PLUGIN,
        "acme_entry.py": ENTRY,
        "acme-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1\n",
        "acme-1.dist-info/entry_points.txt": "[manipkit.tasks]\nnudge=acme_entry:NUDGE\nbroken=acme_entry:NOTHING\n",
    }
    (tmp_path / "acme-1.dist-info").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    listed = cli("list", env=env)
    assert ("acme/Nudge-v0" in listed.stdout, "The task broken of acme_entry:NOTHING is left out" in listed.stderr) == (
        True,
        True,
    )
    assert cli("collect", "nudge", tmp_path / "out", "--episodes=1", "--size=16", env=env).returncode == 0
    assert columns(tmp_path / "out/meta/tasks.parquet")["task"].tolist() == ["Nudge it."]
    assert cli("review", "acme/Nudge-v0", env=env).returncode == 0
