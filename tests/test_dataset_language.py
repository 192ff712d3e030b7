"""Instructions and subtasks in datasets, and the features that a task of the suite records."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import manipkit
from manipkit.datasets.reader.opening import open_dataset
from manipkit.viewer.episode_reader import EpisodeReader
from manipkit.world.policy import Policy
from tests.helpers import assert_same_content
from tests.suite_tasks import small_tasks

ROWS = "data/chunk-000/file-000.parquet"
LANGUAGE = "language_persistent"
OPTIONS = {"size": 16, "workers": 1}


@pytest.fixture(scope="module", autouse=True)
def _registered():
    with small_tasks():
        yield


class Narrator(Policy):
    """Holds still, and notes at each step the phrases that it was given for that step."""

    def __init__(self, **phrases):
        self._phrases = phrases

    def see(self, observer, state):
        return state

    def act(self, state):
        self._steps = state["step"].copy()
        return state["actions"][:, 0].copy()

    def notes(self):
        return {name: np.array(phrases)[self._steps] for name, phrases in self._phrases.items()}


def collect(root, policy, episodes=1, **settings):
    settings = {"max_episode_steps": 6, **settings}
    return manipkit.collect("touch", root, episodes=episodes, policy=policy, settings=settings, **OPTIONS)


def subtask_of_each_row(root):
    """Follow LeRobot's rule: the label with the latest timestamp that is not after the row's."""
    texts = []
    for row in pq.read_table(root / ROWS).to_pylist():
        begun = [label for label in row[LANGUAGE] if label["timestamp"] <= row["timestamp"]]
        texts.append(max(begun, key=lambda label: label["timestamp"])["content"])
    return texts


def features(root):
    return json.loads((root / "meta/info.json").read_text())["features"]


def instructions(root):
    episodes = pq.read_table(root / "meta/episodes/chunk-000/file-000.parquet")
    return [text for (text,) in episodes["tasks"].to_pylist()]


PHRASES = ["reach", "reach", "grasp", "", "lift", "place"]


@pytest.fixture(scope="module")
def narrated(tmp_path_factory):
    """Three episodes with subtasks. Do not change it."""
    root = tmp_path_factory.mktemp("narrated") / "dataset"
    collect(root, Narrator(subtask=PHRASES), episodes=3)
    return root


def test_each_row_has_the_subtask_of_its_step(narrated):
    assert subtask_of_each_row(narrated) == ["reach", "reach", "grasp", "grasp", "lift", "place"] * 3
    report = manipkit.validate(narrated, replay=True, workers=1)
    assert report["proof"] == "bit-exact"
    assert LANGUAGE not in json.dumps([report["findings"], report["skipped"]])


def test_a_subtask_that_only_flickers_is_dropped_and_a_retry_is_kept(tmp_path):
    phrases = ["pick", "place", "pick", "place", "place", "pick", "pick", "place"]
    collect(tmp_path, Narrator(subtask=phrases), max_episode_steps=8, fps=5)
    assert subtask_of_each_row(tmp_path) == ["pick", "pick", "pick", "place", "place", "pick", "pick", "place"]


def test_two_arms_share_one_subtask_at_a_time(tmp_path):
    left = ["", "pick", "hold", "lift", "", ""]
    right = ["", "", "take", "lift", "place", ""]
    collect(tmp_path, Narrator(left_subtask=left, right_subtask=right), robot="so101-dual")
    assert subtask_of_each_row(tmp_path) == [
        *instructions(tmp_path),
        "pick with the left arm",
        "hold with the left arm, and take with the right arm",
        "lift with both arms",
        "place with the right arm",
        "place with the right arm",
    ]


def test_extending_keeps_the_subtasks(narrated, tmp_path):
    for episodes in (1, 3):
        collect(tmp_path, Narrator(subtask=PHRASES), episodes)
    assert_same_content(tmp_path, narrated)


def test_the_default_features_are_those_of_the_real_robot(narrated):
    observations = {name for name in features(narrated) if name.startswith("observation")}
    assert observations == {"observation.state", "observation.images.front", "observation.images.wrist"}


@pytest.mark.slow
def test_an_export_gives_what_collect_gives_with_other_features(narrated, tmp_path):
    changes = {"subtasks": False, "object_poses": True}
    collect(tmp_path / "collected", Narrator(subtask=PHRASES), episodes=3, **changes)
    assert LANGUAGE not in features(tmp_path / "collected")
    assert "cube_pos.x" in features(tmp_path / "collected")["observation.environment_state"]["names"]

    manipkit.export(narrated, tmp_path / "exported", settings=changes, workers=1)
    assert_same_content(tmp_path / "exported", tmp_path / "collected")
    manipkit.export(tmp_path / "exported", tmp_path / "back", settings={"subtasks": True, "object_poses": False})
    assert_same_content(tmp_path / "back", narrated)


@pytest.mark.slow
def test_a_repair_keeps_the_subtasks(narrated, tmp_path):
    damaged = shutil.copytree(narrated, tmp_path / "damaged")
    (damaged / "meta/stats.json").unlink()
    assert manipkit.repair(damaged, tmp_path / "repaired", workers=1)["ok"]
    assert subtask_of_each_row(tmp_path / "repaired") == subtask_of_each_row(narrated)


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ("reach", "dtype-mismatch"),
        ([{"role": "assistant", "content": "reach", "style": "subtask"}], "dtype-mismatch"),
        ([{"role": "assistant", "content": "reach", "style": "subtask", "timestamp": "0"}], "dtype-mismatch"),
        ([{"role": "assistant", "content": "reach", "style": "subtask", "timestamp": None}], "value-nonfinite"),
        ([], None),
        (None, None),
    ],
)
def test_the_validator_checks_the_form_of_the_labels(narrated, tmp_path, cell, code):
    root = shutil.copytree(narrated, tmp_path / "copy")
    table = pq.read_table(root / ROWS).drop_columns(LANGUAGE)
    pq.write_table(table.append_column(LANGUAGE, pa.array([cell] * len(table))), root / ROWS)
    findings = manipkit.validate(root, workers=1)["findings"]
    assert [finding["code"] for finding in findings if LANGUAGE in finding["message"]] == ([code] if code else [])
    assert EpisodeReader(open_dataset(root), 0).subtask(0) is None


def test_a_replay_catches_a_subtask_that_begins_late(narrated, tmp_path):
    root = shutil.copytree(narrated, tmp_path / "copy")
    table = pq.read_table(root / ROWS)
    cells = table[LANGUAGE].to_pylist()
    for cell in cells[6:12]:
        cell[1]["timestamp"] += 0.001
    edited = table.drop_columns(LANGUAGE).append_column(LANGUAGE, pa.array(cells, table[LANGUAGE].type))
    pq.write_table(edited, root / ROWS)
    (error,) = [f for f in manipkit.validate(root, replay=True, workers=1)["findings"] if f["severity"] == "error"]
    assert (error["code"], error["examples"][0]["episode"], error["examples"][0]["frame"]) == ("replay-rows", 1, 2)


def test_the_viewer_reads_each_frames_subtask(narrated):
    episode = EpisodeReader(open_dataset(narrated), 2)
    assert [episode.subtask(frame) for frame in (1, 2, 5)] == ["reach", "grasp", "place"]


def test_the_info_has_the_instruction_that_the_dataset_stores(narrated):
    seeds = pq.read_table(narrated / "meta/episodes/chunk-000/file-000.parquet")["seed"].to_pylist()
    expected = instructions(narrated)
    assert len(set(expected)) == 3

    env = gym.make("manipkit/Touch-v0")
    assert env.reset(seed=seeds[1])[1]["instruction"] == expected[1]
    assert env.step(env.action_space.sample())[-1]["instruction"] == expected[1]

    envs = gym.make_vec("manipkit/Touch-v0", 3, max_episode_steps=1, autoreset_mode="SameStep")
    assert envs.reset(seed=seeds)[1]["instruction"].tolist() == expected
    *_, info = envs.step(envs.action_space.sample())
    assert info["final_info"]["instruction"].tolist() == expected
    assert info["instruction"].tolist() == envs.unwrapped.instructions != expected
