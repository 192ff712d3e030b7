"""LeRobot's own loader and tools, on what `convert`, `select` and `merge` write."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

import manipkit
from tests.validation.editor import CAMERA, STATE, Editor
from tests.validation.test_dataset_tools import give_other_content, to_h264

os.environ["SVT_LOG"] = "1"


def load(root, episodes=None):
    """Give the rows of some episodes. Today's loader reads v2.1 only through the official converter."""
    if (root / "meta/episodes.jsonl").exists():
        root = shutil.copytree(root, root.with_name(f"{root.name}-converted"))
        convert_dataset("local/set", root=root, push_to_hub=False)
    dataset = LeRobotDataset("local/set", root=root)
    rows = dataset.__getitems__(list(range(len(dataset))))
    return [row for row in rows if episodes is None or row["episode_index"] in episodes]


def assert_same_rows(rows, expected, camera=CAMERA, picture_error=0.0):
    assert len(rows) == len(expected)
    for row, other in zip(rows, expected, strict=True):
        assert row["task"] == other["task"]
        for name in STATE, "action", "timestamp", "frame_index":
            assert torch.equal(row[name], other[name]), name
        assert (row[camera] - other[CAMERA]).abs().mean() <= picture_error


@pytest.mark.parametrize("layout", ["v3.0 in two files", "v2.1"])
@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize("uses_images", [False, True])
def test_the_loader_reads_a_conversion_as_it_reads_the_original(layout, version, uses_images, tmp_path):
    editor = Editor(layout, tmp_path / "set")
    expected = load(editor.root)
    if uses_images:
        editor.use_images()
    manipkit.convert(editor.root, tmp_path / "out", to=version, rename={CAMERA: "observation.images.front"})
    assert_same_rows(load(tmp_path / "out"), expected, "observation.images.front", 0.01 if uses_images else 0)


@pytest.mark.parametrize("layout", ["v3.0", "v2.1"])
def test_the_loader_reads_a_selection(layout, tmp_path):
    editor = Editor(layout, tmp_path / "set")
    manipkit.select(editor.root, tmp_path / "out", episodes="1,3")
    assert_same_rows(load(tmp_path / "out"), load(editor.root, [1, 3]))


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_the_loader_reads_a_merge_of_av1_and_h264(version, tmp_path):
    av1 = Editor("v2.1", tmp_path / "av1")
    h264 = Editor("v3.0", tmp_path / "h264")
    give_other_content(h264)
    to_h264(h264)
    manipkit.merge([av1.root, h264.root], tmp_path / "out", to=version)
    expected = load(av1.root) + load(h264.root)
    assert_same_rows(load(tmp_path / "out"), expected, picture_error=0.02 if version == "v2.1" else 0)


def test_the_official_merge_takes_our_selections(tmp_path):
    editor = Editor("v3.0", tmp_path / "set")
    for name, episodes in ("first", "0-1"), ("second", "2-3"):
        manipkit.select(editor.root, tmp_path / name, episodes=episodes)
    parts = [LeRobotDataset("local/set", root=tmp_path / name) for name in ("first", "second")]
    merge_datasets(parts, "local/both", tmp_path / "both")
    assert_same_rows(load(tmp_path / "both"), load(editor.root))


def test_the_official_tools_edit_our_recording_in_another_codec(tmp_path):
    manipkit.collect("pusht", tmp_path / "set", episodes=2, workers=1)
    manipkit.convert(tmp_path / "set", tmp_path / "av1", codec="av1")
    rest = delete_episodes(LeRobotDataset("local/set", root=tmp_path / "av1"), [0], tmp_path / "rest", "local/rest")
    assert len(load(rest.root)) == len(load(tmp_path / "set", [1]))


def test_our_recording_goes_to_v2_1_and_through_the_official_converter(tmp_path):
    manipkit.collect("pick-object", tmp_path / "set", episodes=2, size=64, workers=1)
    assert manipkit.convert(tmp_path / "set", tmp_path / "out", to="v2.1")["ok"]
    for row, other in zip(load(tmp_path / "out"), load(tmp_path / "set"), strict=True):
        assert row["task"] == other["task"]
        for name in STATE, "action", "observation.images.front", "observation.images.wrist":
            assert torch.equal(row[name], other[name]), name


OLD_LEROBOT = ("lerobot==0.3.3", "datasets==3.6.0", "huggingface-hub==0.34.4", "jsonlines", "requests")
READ_WITH_OLD_LEROBOT = """
import sys, torch
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset
assert CODEBASE_VERSION == "v2.1"
dataset = LeRobotDataset("local/set", root=sys.argv[1], video_backend="torchcodec")
torch.save([dataset[index] for index in range(len(dataset))], sys.argv[2])
"""


@pytest.fixture(scope="module")
def old_lerobot(tmp_path_factory):
    """A folder with the last release that wrote v2.1, to put before today's on the path. It shares today's torch."""
    folder = tmp_path_factory.mktemp("old-lerobot")
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*install, *OLD_LEROBOT], check=True)
    return folder


@pytest.mark.parametrize("source", ["videos", "images", "ours"])
def test_lerobot_from_before_v3_loads_our_v2_1(source, old_lerobot, tmp_path):
    root = tmp_path / "set"
    if source == "ours":
        manipkit.collect("pick-object", root, episodes=2, size=64, workers=1)
    else:
        editor = Editor("v3.0", root)
    expected = load(root)
    if source == "images":
        editor.use_images()
    manipkit.convert(root, tmp_path / "out", to="v2.1")
    command = [sys.executable, "-c", READ_WITH_OLD_LEROBOT, tmp_path / "out", tmp_path / "rows.pt"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(old_lerobot)}, check=True)
    for row, other in zip(torch.load(tmp_path / "rows.pt"), expected, strict=True):
        assert row["task"] == other["task"]
        for name in other.keys() & row.keys() - {"task", "language_persistent"}:
            is_converted_image = source == "images" and name == CAMERA
            assert (row[name].float() - other[name].float()).abs().mean() <= (0.01 if is_converted_image else 0), name
        assert {STATE, "action"} | {name for name in other if "images" in name} <= row.keys()
