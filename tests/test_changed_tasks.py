"""A dataset outlives changes to its task, and is never extended by the changed one."""

import os
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import manipkit
from manipkit.scene.appearance import RandomAppearance
from manipkit.scene.bottle import Bottle
from manipkit.tasks import push_puck
from manipkit.tasks.lift_bottle import LiftBottle
from manipkit.tasks.push_puck import PushPuck
from tests.helpers import assert_same_content, cli, snapshot

SAMPLES = Path(__file__).parent / "samples"
SMALL = {"size": 32, "workers": 1}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    root = tmp_path_factory.mktemp("recorded")
    for task in "push-puck", "lift-bottle":
        manipkit.collect(task, root / task, episodes=1, **SMALL)
    return root


def in_mjcf(constant, old, new):
    """A change to the text of one of the puck task's objects."""
    mjcf = getattr(push_puck, constant)
    assert old in mjcf
    return "push-puck", push_puck, constant, mjcf.replace(old, new)


def after_build(change):
    """A change that is made to the puck task's scene once the task has built it."""
    build = PushPuck.build

    def changed_build(task, scene):
        build(task, scene)
        change(scene)

    return "push-puck", PushPuck, "build", changed_build


def no_reward(task, state, outcome):
    return {"none": np.zeros(len(state))}


def never_succeeds(task, state, evaluate=PushPuck.evaluate):
    return replace(evaluate(task, state), success=np.zeros(len(state), bool))


def heavier_bottles(bottle, setups, parameters=Bottle.parameters):
    return {key: 2 * values if key[0] == "body_mass" else values for key, values in parameters(bottle, setups).items()}


def green_cap(bottle, state):
    return {"bottle_cap": np.tile([0.1, 0.9, 0.1, 1], (len(state), 1))}


BALL = """
<mujoco><worldbody>
  <body name="ball" pos="0.2 0.3 0.08"><freejoint name="ball"/><geom size="0.02"/></body>
</worldbody></mujoco>
"""
# Each change is listed under words that its refusal must hold.
CHANGES = {
    "its scene has another": in_mjcf("_PUCK", 'size="0.035 0.015"', 'size="0.045 0.015"'),
    "geom_rgba": in_mjcf("_PUCK", "0.8 0.15 0.12", "0.1 0.15 0.9"),
    "other parts": after_build(lambda scene: scene.add(manipkit.MjcfObject(BALL))),
    "starts with another mocap": ("push-puck", push_puck, "_PUSH_LENGTHS_M", (0.1, 0.2)),
    "another next.reward": ("push-puck", PushPuck, "rewards", no_reward),
    "judged otherwise": ("push-puck", PushPuck, "evaluate", never_succeeds),
    "instruction": ("push-puck", PushPuck, "instruction", lambda task, setup: "Push it."),
    "another pose": after_build(lambda scene: scene.start_tcp_at((0.45, 0.0, 0.12))),
    "cameras": after_build(lambda scene: scene.camera("base_camera", fov=1.0)),
    "body_mass": ("lift-bottle", Bottle, "parameters", heavier_bottles),
    "gets another": ("lift-bottle", RandomAppearance, "apply", lambda *_: None),
    "gets another geoms/rgba": ("lift-bottle", Bottle, "colors", green_cap),
}


@pytest.mark.parametrize("named", CHANGES)
def test_a_dataset_outlives_a_change_to_its_task_and_is_not_extended(named, recorded, tmp_path, monkeypatch):
    task, *change = CHANGES[named]
    root = shutil.copytree(recorded / task, tmp_path / "set")
    monkeypatch.setattr(*change)

    result = manipkit.validate(root, replay=True, strict=True, workers=1)
    assert (result["ok"], result["proof"]) == (True, "bit-exact")
    assert [finding["code"] for finding in result["findings"]] == ["task-changed"]
    manipkit.export(root, tmp_path / "out", workers=1)
    assert_same_content(tmp_path / "out", root)
    with pytest.raises(manipkit.UsageError, match=f"has changed since.*{named}"):
        manipkit.collect(task, root, episodes=2, **SMALL)
    assert snapshot(root) == snapshot(recorded / task)


def test_new_cameras_see_the_scene_as_it_was(recorded, tmp_path, monkeypatch):
    settings = {"cameras": "overview", "obs_mode": "rgbd"}
    manipkit.collect("push-puck", tmp_path / "then", episodes=1, settings=settings, **SMALL)
    monkeypatch.setattr(*CHANGES["geom_rgba"][1:])
    manipkit.export(recorded / "push-puck", tmp_path / "now", settings=settings, workers=1)
    assert_same_content(tmp_path / "now", tmp_path / "then")


def test_format_1_is_not_drawn_in_a_scene_where_it_did_not_happen(tmp_path, monkeypatch):
    monkeypatch.setattr(*CHANGES["its scene has another"][1:])
    with pytest.raises(manipkit.ManipkitError, match="carries no scene"):
        manipkit.export(SAMPLES / "v1-whole-push-puck", tmp_path / "out", workers=1)
    root = shutil.copytree(SAMPLES / "v1-whole-push-puck", tmp_path / "set")
    with pytest.raises(manipkit.UsageError, match="has changed since"):
        manipkit.collect("push-puck", root, episodes=4, size=16, workers=1)


PLUGIN = """
from pathlib import Path

import numpy as np

from manipkit import MjcfObject
from manipkit.tasks import push_puck


class Settings(push_puck.PuckSettings):
    folder: str = str(Path(__file__).parent)


class BlinkingPuck(MjcfObject):
    def colors(self, state):
        rgba = np.ones((len(state), 4))
        rgba[:, 0] = (state["step"] % 10) / 10
        return {"puck": rgba}


class Nudge(push_puck.PushPuck):
    settings_type = Settings

    def build(self, scene):
        self.puck = scene.add(BlinkingPuck(push_puck._PUCK.replace("0.035 0.015", "SIZE")))
        self.goal = scene.add(MjcfObject(push_puck._GOAL))
        scene.add(MjcfObject(f'<mujoco><include file="{self.settings.folder}/parts/badge.xml"/></mujoco>'))
        scene.start_tcp_at((0.48, 0.0, 0.1))
"""
BADGE = """
<mujoco>
  <asset><mesh file="badge.obj"/></asset>
  <worldbody>
    <body name="badge" pos="0.1 0.1 0.03"><geom type="mesh" mesh="badge" contype="0" conaffinity="0"/></body>
  </worldbody>
</mujoco>
"""
ENTRY = """
NUDGE = {"summary": "A nudge.", "envs": {"acme/Nudge-v0": "acme_task:Nudge"}, "max_episode_steps": 200,
         "expert": "manipkit.tasks.push_puck:PuckExpert"}
"""


@pytest.mark.slow
def test_a_plug_ins_dataset_outlives_its_scene_and_the_plug_in_itself(tmp_path):
    package = tmp_path / "package"
    files = {
        "acme_task.py": PLUGIN.replace("SIZE", "0.035 0.015"),
        "acme_entry.py": ENTRY,
        "parts/badge.xml": BADGE,
        "parts/badge.obj": (SAMPLES / "arm/meshes/badge.obj").read_text(),
        "acme-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme\nVersion: 1\n",
        "acme-1.dist-info/entry_points.txt": "[manipkit.tasks]\nnudge=acme_entry:NUDGE\n",
    }
    for name, text in files.items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(text)
    search_path = os.pathsep.join([str(package), *filter(None, [os.environ.get("PYTHONPATH")])])
    installed = os.environ | {"PYTHONPATH": search_path, "PYTHONDONTWRITEBYTECODE": "1"}
    root = tmp_path / "set"
    assert cli("collect", "nudge", root, "--episodes=3", "--size=32", env=installed).returncode == 0
    assert not any(tmp_path.name.encode() in content for content in snapshot(root).values())
    with zipfile.ZipFile(next(root.glob("meta/manipkit/scene-with-meshes-*"))) as scene:
        assert files["parts/badge.obj"].encode() in map(scene.read, scene.namelist())

    (package / "acme_task.py").write_text(PLUGIN.replace("SIZE", "0.05 0.02"))
    proved = cli("validate", root, "--replay", env=installed)
    assert (proved.returncode, "task-changed" in proved.stdout, "bit-exact" in proved.stdout) == (0, True, True)
    assert cli("export", root, tmp_path / "changed", env=installed).returncode == 0
    assert_same_content(tmp_path / "changed", root)

    shutil.rmtree(package)
    assert manipkit.validate(root, replay=True)["proof"] == "bit-exact"
    manipkit.export(root, tmp_path / "removed")
    assert_same_content(tmp_path / "removed", root)
    assert manipkit.report(root, tmp_path / "page.html")["ok"]


@pytest.mark.parametrize("named", ["another next.reward", "judged otherwise", "instruction", "geom_rgba"])
def test_format_1_is_not_rewritten_by_a_task_that_judges_or_draws_otherwise(named, tmp_path, monkeypatch):
    root = shutil.copytree(SAMPLES / "v1-whole-push-puck", tmp_path / "set")
    change = in_mjcf("_GOAL", "0.3 0.72 0.4", "0 0 0") if named == "geom_rgba" else CHANGES[named]
    monkeypatch.setattr(*change[1:])
    with pytest.raises(manipkit.UsageError, match="has changed since"):
        manipkit.collect("push-puck", root, episodes=4, size=16, workers=1)
    with pytest.raises(manipkit.UsageError, match="has changed since"):
        manipkit.export(root, tmp_path / "out", workers=1)
    assert "has changed since" in manipkit.validate(root, replay=True, workers=1)["findings"][0]["message"]
    assert snapshot(root) == snapshot(SAMPLES / "v1-whole-push-puck")


def test_the_same_motion_with_other_rewards_is_another_dataset(recorded, tmp_path, monkeypatch):
    manipkit.export(recorded / "push-puck", tmp_path / "out", workers=1)
    monkeypatch.setattr(*CHANGES["another next.reward"][1:])
    manipkit.collect("push-puck", tmp_path / "other", episodes=2, **SMALL)
    with pytest.raises(manipkit.UsageError, match="other episodes"):
        manipkit.export(tmp_path / "other", tmp_path / "out", workers=1)


def test_a_policy_is_neither_run_nor_recorded_at_another_rate(recorded, tmp_path, monkeypatch):
    root = shutil.copytree(recorded / "lift-bottle", tmp_path / "set")
    monkeypatch.setattr(LiftBottle, "fps", 30)
    assert manipkit.validate(root, replay=True, workers=1)["ok"]
    with pytest.raises(manipkit.UsageError, match="fps=20, not 30"):
        manipkit.collect("lift-bottle", root, episodes=3, settings={"max_episode_steps": 300}, **SMALL)
    with pytest.raises(manipkit.UsageError, match="acts 20 times a second"):
        manipkit.eval("lift-bottle", policy="teacher")
