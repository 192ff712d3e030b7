"""Someone else's env is recorded truthfully, leaks nothing, and is never imported on a dataset's word."""

import json
import queue
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import manipkit
from manipkit.files.privacy import private_keywords
from tests.archives import change_an_action
from tests.helpers import assert_same_content, cli, columns, decode, psnr, snapshot


class Slider(gym.Env):
    """A point on a line, whose keywords give it the habits of real envs."""

    action_space = spaces.Box(-1, 1, (1,))
    rounding = 0.0
    brightness = 200
    shared_rng = np.random.default_rng(0)

    def __init__(self, dt=0.05, render_fps=None, seeding="own", view="state", chaotic=False, **ignored):
        self.dt = dt
        self.task_description = f"Slide in {ignored.get('scene')}."
        self.metadata = {"render_fps": render_fps}
        self.seeding = seeding
        self.view = view
        self.chaotic = chaotic
        state = spaces.Box(-9, 9, (1,), np.float64)
        pixels = spaces.Box(0, 255, (16, 16, 3), np.uint8)
        self.observation_space = {"state": state, "pixels": pixels}.get(
            view, spaces.Dict(agent_pos=state, pixels=pixels)
        )

    def reset(self, *, seed=None, options=None):
        generators = {"own": np.random.default_rng, "legacy": np.random.RandomState}
        rng = generators[self.seeding](seed) if self.seeding in generators else self.shared_rng
        self.position = rng.uniform(0.1, 0.9, 1)
        return self.observe(), {}

    def step(self, action):
        self.position = self.position + 0.01 * action.clip(-1, 1) + self.rounding
        if self.chaotic:
            self.position = self.position * 97 % 1
        return self.observe(), 0.0, False, False, {}

    def observe(self):
        pixels = np.full((16, 16, 3), self.brightness * self.position[0] % 256, np.uint8)
        views = {"state": self.position.copy(), "pixels": pixels}
        return views.get(self.view, {"agent_pos": self.position.copy(), "pixels": pixels})


gym.register("Slider-v0", Slider, max_episode_steps=12)


def push(observations):
    return np.full((len(observations["pixels"] if isinstance(observations, dict) else observations), 1), 0.5)


def collect(root, episodes=3, fps=None, policy=push, **settings):
    return manipkit.collect("Slider-v0", root, episodes=episodes, policy=policy, fps=fps, settings=settings)


def stated_fps(root):
    return json.loads((root / "meta/info.json").read_text())["fps"]


def replayed(root, **options):
    result = manipkit.validate(root, replay=True, **options)
    return result["proof"], [finding["code"] for finding in result["findings"] if "replay" in finding["code"]]


def assert_same_pictures(root, other):
    for video in root.rglob("*.mp4"):
        for (_, one), (_, two) in zip(decode(video), decode(other / video.relative_to(root)), strict=True):
            assert psnr(one, two) > 35


@pytest.mark.parametrize(
    ("dt", "render_fps", "fps"),
    [(0.01, None, 100), (None, 25, 25), (0.05, 20, 20), (0.05, 30, 20), (0.01, 10, 10)],
    ids=["dt", "render_fps", "both", "drawn at another rate", "dt is a substep"],
)
def test_rows_are_timed_by_the_envs_step(dt, render_fps, fps, tmp_path):
    collect(tmp_path, dt=dt, render_fps=render_fps)
    assert stated_fps(tmp_path) == fps


def test_an_env_that_states_no_rate_needs_one_once(tmp_path):
    with pytest.raises(manipkit.UsageError, match="--fps"):
        collect(tmp_path, dt=None)
    collect(tmp_path, dt=None, fps=7)
    collect(tmp_path, 4, dt=None)
    assert (stated_fps(tmp_path), replayed(tmp_path)) == (7, ("bit-exact", []))
    with pytest.raises(manipkit.UsageError, match="its fps is 8, and was 7"):
        collect(tmp_path, 5, dt=None, fps=8)


def test_an_action_is_stored_as_the_env_could_obey_it(tmp_path):
    collect(tmp_path, policy=lambda seen: 100 * push(seen))
    assert set(columns(tmp_path / "data/chunk-000/file-000.parquet")["action"]) == {1}


def test_an_env_that_takes_only_32_bit_seeds_gets_those(tmp_path):
    collect(tmp_path, seeding="legacy")
    collect(tmp_path, 4, seeding="legacy")
    assert all(2**27 <= seed < 2**31 for seed in columns(tmp_path / "meta/episodes")["seed"])
    assert replayed(tmp_path) == ("bit-exact", [])


@pytest.mark.parametrize("view", ["state", "pixels", "both"])
def test_an_env_that_ignores_its_seed_is_never_said_to_replay_nor_called_damaged(view, tmp_path):
    root = tmp_path / "set"
    for episodes in 3, 5:
        collect(root, episodes, seeding="none", view=view)
    assert "cannot be proved" in (root / "README.md").read_text()
    assert replayed(root) == (None, ["replay-unproved"])
    manipkit.export(root, tmp_path / "out")
    assert_same_pictures(root, tmp_path / "out")

    manifest = root / "meta/manipkit.json"  # As format 1, which did not try a replay.
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"replays": None}))
    assert replayed(root) == (None, ["replay-unproved"])
    manipkit.export(root, tmp_path / "again")
    assert_same_pictures(root, tmp_path / "again")


def test_a_chaotic_env_on_another_machine_is_unproved_and_still_exports_and_extends(tmp_path, monkeypatch):
    root = tmp_path / "set"
    collect(root, chaotic=True, view="both")
    monkeypatch.setattr(Slider, "rounding", 1e-15)
    assert replayed(root) == (None, ["replay-unproved"])
    manipkit.export(root, tmp_path / "out")
    assert_same_pictures(root, tmp_path / "out")
    assert collect(root, 4, chaotic=True, view="both").episodes == 4


def test_damage_and_an_edited_env_are_still_told(tmp_path, monkeypatch):
    collect(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Slider, "rounding", 0.01)
        with pytest.raises(manipkit.UsageError, match="has changed since"):
            collect(tmp_path, 4)
    change_an_action(tmp_path, step=5, by=0.3)
    assert replayed(tmp_path) == (None, ["replay-archive"])


def test_secrets_and_paths_are_stored_nowhere_and_are_asked_for(tmp_path):
    root = tmp_path / "set"
    private = {"api_key": "hunter2", "scene": "/home/zsofia/cell.xml", "server": {"address": "10.1.2.3:80"}}
    for episodes in 3, 4:
        collect(root, episodes, seeding="legacy", **private)
    manipkit.eval("Slider-v0", policy=push, episodes=1, settings=private, report=root / "eval.json")
    everything = b"".join(snapshot(root).values())
    assert [word for word in (b"hunter2", b"zsofia", b"10.1.2.3", b"legacy") if word in everything] == [b"legacy"]
    (root / "eval.json").unlink()

    with pytest.raises(manipkit.UsageError, match="--set api_key=VALUE --set scene=VALUE"):
        replayed(root)
    assert replayed(root, settings=private) == ("bit-exact", [])
    manipkit.export(root, tmp_path / "out", settings=private)
    assert_same_content(tmp_path / "out", root)


def test_which_keywords_are_private():
    harmless = {"obs_type": "pixels_agent_pos", "env_name": "reach-v3", "map_name": "8x8", "keyframe": 2, "g": [9.8]}
    private = {
        "apiKey": "x",
        "pin": 1234,
        "pw": "x",
        "a": "sk-9fQ2xL0aB7",
        "b": "C:\\cell",
        "c": ["~/x"],
        "d": {"token": "y"},
    }
    assert private_keywords(harmless | private) == list(private)


class Threaded(Slider):
    """Its steps go through a thread that all its instances share, which a fork would leave behind."""

    requests = None

    def step(self, action):
        if Threaded.requests is None:
            Threaded.requests = queue.SimpleQueue()
            threading.Thread(target=self.serve, daemon=True).start()
        reply = queue.SimpleQueue()
        Threaded.requests.put(reply)
        reply.get(timeout=5)
        return super().step(action)

    def serve(self):
        while True:
            Threaded.requests.get().put("done")


gym.register("Threaded-v0", Threaded, max_episode_steps=5)


def test_an_env_with_a_thread_of_its_own_exports_and_replays_with_workers(tmp_path):
    manipkit.collect("Threaded-v0", tmp_path / "set", episodes=14, policy=push, settings={"view": "both"}, workers=2)
    assert replayed(tmp_path / "set", workers=2) == ("bit-exact", [])
    manipkit.export(tmp_path / "set", tmp_path / "out", workers=2)
    assert_same_content(tmp_path / "out", tmp_path / "set")


MODULE = """
import pathlib
import gymnasium as gym

pathlib.Path("imported").touch()
gym.register("{env_id}", "gymnasium.envs.classic_control:PendulumEnv", max_episode_steps=5)
"""


@pytest.mark.parametrize("task", ["inside.hello:Swing-v0", "hello/Swing-v0", "inside.hello:Pendulum-v1"])
def test_a_dataset_never_chooses_code_to_import(task, tmp_path, monkeypatch):
    root = tmp_path / "inside"
    manipkit.collect("Pendulum-v1", root, episodes=1, policy=push, settings={"max_episode_steps": 5})
    manifest = root / "meta/manipkit.json"
    manifest.write_text(manifest.read_text().replace('"task": "Pendulum-v1"', f'"task": "{task}"'))
    for folder in root, tmp_path:
        (folder / "hello.py").write_text(MODULE.format(env_id=task.rpartition(":")[2]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])

    commands = [
        lambda: manipkit.validate(root, replay=True),
        lambda: manipkit.export(root, tmp_path / "out"),
    ]
    for command in commands:
        if "Pendulum" in task:
            command()
        else:
            with pytest.raises(manipkit.UsageError, match="--import"):
                command()
    manipkit.report(root, tmp_path / "page.html")
    assert not (tmp_path / "imported").exists()
    if task.startswith("hello"):
        assert cli("validate", root, "--replay", "--import=hello", cwd=tmp_path).returncode == 0
        assert (tmp_path / "imported").exists()


def test_a_module_in_the_dataset_does_not_stand_in_for_one_that_an_env_lacks(tmp_path, monkeypatch):
    gym.register("Needy-v0", "missing_physics_engine:Env")
    manipkit.collect("Pendulum-v1", tmp_path, episodes=1, policy=push, settings={"max_episode_steps": 5})
    manifest = tmp_path / "meta/manipkit.json"
    manifest.write_text(manifest.read_text().replace('"task": "Pendulum-v1"', '"task": "Needy-v0"'))
    (tmp_path / "missing_physics_engine.py").write_text(MODULE.format(env_id="Other-v0"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder not in ("", ".")])
    for imports in [], ["json"]:
        with pytest.raises(manipkit.UsageError, match="No module named"):
            manipkit.validate(".", replay=True, imports=imports)
    assert not (tmp_path / "imported").exists()


def test_an_env_that_draws_otherwise_does_not_extend_a_dataset(tmp_path, monkeypatch):
    collect(tmp_path, view="both")
    monkeypatch.setattr(Slider, "brightness", 20)
    with pytest.raises(manipkit.UsageError, match=r"draws observation\.image otherwise"):
        collect(tmp_path, 4, view="both")


def test_a_choice_outside_the_action_space_is_refused():
    with pytest.raises(manipkit.UsageError, match=r"action 50 is not in the action space .* Discrete"):
        manipkit.eval("CartPole-v1", policy=lambda seen: np.full(len(seen), 50), episodes=1)
