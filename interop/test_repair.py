"""What the validator says of a fault, against what the official loader does with it."""

import os

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets, recompute_stats
from lerobot.datasets.language import (
    language_events_column_feature,
    language_feature_info,
    language_persistent_column_feature,
)
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset
from lerobot.utils.feature_utils import dataset_to_policy_features

import manipkit
from tests.helpers import decode
from tests.validation.editor import CAMERA, LAYOUTS, STATE, Editor, clone, encode
from tests.validation.faults import FAULTS
from tests.validation.test_faults import is_repairable
from tests.validation.test_ours import cell

os.environ["SVT_LOG"] = "1"
REPAIRABLE = [
    pytest.param(fault, layout, id=f"{fault.name}, {layout}")
    for fault in FAULTS
    for layout in fault.layouts
    if is_repairable(fault) and (layout != LAYOUTS[0] or LAYOUTS[1] not in fault.layouts)
]


def load(root, layout):
    """Today's loader reads v2.1 only through the official converter."""
    if layout == "v2.1":
        convert_dataset("local/set", root=root, push_to_hub=False)
    return LeRobotDataset("local/set", root=root, delta_timestamps={"action": [-0.1, 0, 0.2]})


def read(dataset):
    return dataset.__getitems__(list(range(len(dataset)))), dataset.meta.stats


def assert_same(read, expected):
    (rows, stats), (expected_rows, expected_stats) = read, expected
    assert len(rows) == len(expected_rows)
    for row, other in zip(rows, expected_rows, strict=True):
        assert row.keys() == other.keys()
        for key, value in row.items():
            assert value == other[key] if key == "task" else torch.equal(value, other[key]), key
    for name, tolerance in (STATE, 1e-5), ("action", 1e-5), (CAMERA, 0.015):
        for key in "mean", "std":
            np.testing.assert_allclose(stats[name][key], expected_stats[name][key], atol=tolerance)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    editors = {layout: Editor(layout, tmp_path_factory.mktemp("original") / "set") for layout in LAYOUTS}
    copies = {layout: clone(editor, tmp_path_factory.mktemp("read") / "set") for layout, editor in editors.items()}
    return {layout: (editors[layout], read(load(copies[layout].root, layout))) for layout in LAYOUTS}


@pytest.mark.parametrize(("fault", "layout"), REPAIRABLE)
def test_the_loader_reads_a_repaired_copy_as_it_reads_the_undamaged_set(fault, layout, originals, tmp_path):
    original, expected = originals[layout]
    fault.plant(editor := clone(original, tmp_path / "set"))
    assert manipkit.repair(editor.root, tmp_path / "out", workers=1)["ok"]
    assert_same(read(load(tmp_path / "out", layout)), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_copy_without_an_episode_loads_and_can_be_edited(layout, originals, tmp_path):
    original, (rows, _) = originals[layout]
    next(fault for fault in FAULTS if fault.name == "lost_row").plant(editor := clone(original, tmp_path / "set"))
    manipkit.repair(editor.root, tmp_path / "out", drop_episodes=True, workers=1)
    dataset, kept = load(tmp_path / "out", layout), [row for row in rows if row["episode_index"] != 1]
    for row, other in zip(read(dataset)[0], kept, strict=True):
        assert all(torch.equal(row[key], other[key]) for key in (STATE, CAMERA, "action"))
        assert row["task"] == other["task"]
    assert len(delete_episodes(dataset, [0], tmp_path / "edited")) == len(kept) - 30


def test_statistics_of_relative_actions_pass_and_survive_repair(originals, tmp_path):
    root = clone(originals["v3.0"][0], tmp_path / "set").root
    relative = recompute_stats(load(root, "v3.0"), relative_action=True, chunk_size=10).meta.stats["action"]
    assert [finding["code"] for finding in manipkit.validate(root, strict=True)["findings"]] == ["stats-relative"]
    manipkit.repair(root, tmp_path / "out", workers=1)
    np.testing.assert_allclose(load(tmp_path / "out", "v3.0").meta.stats["action"]["std"], relative["std"])


def spoil_episode(root, episode):
    (path,) = root.glob("data/*/*.parquet")
    row = pq.read_table(path)["episode_index"].to_pylist().index(episode)
    cell(path.relative_to(root).as_posix(), row, "action", lambda old: [np.nan] * len(old))(root)


def images_of(root, camera, backend, without=None):
    """Read every image in random order, as training does."""
    dataset = LeRobotDataset("local/set", root=root, video_backend=backend)
    rows = {int(index): dataset[int(index)] for index in np.random.default_rng(0).permutation(len(dataset))}
    return torch.stack([row[camera] for _, row in sorted(rows.items()) if row["episode_index"] != without])


@pytest.mark.parametrize("backend", ["torchcodec", "pyav"])
@pytest.mark.parametrize(
    ("codec", "options", "exact_frames"),
    [
        ("libsvtav1", {}, 89),
        ("libsvtav1", {"g": "30"}, 30 + 31),
        ("libx264", {"x264-params": "keyint=30:scenecut=0:bframes=3"}, 30 + 31),
        ("libx264", {"x264-params": "keyint=8:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}, 0),
        ("libx265", {"x265-params": "keyint=30:scenecut=0:open-gop=0:log-level=none"}, 30 + 31),
    ],
    ids=["av1", "av1 in long groups", "h264 with B-frames", "h264 in open groups", "hevc with B-frames"],
)
def test_the_kept_episodes_show_the_same_images_after_a_cut(codec, options, exact_frames, backend, tmp_path):
    editor = Editor("v3.0", tmp_path / "set")
    (video,) = editor.video_files
    encode(video, [image for _, image in decode(video)], codec=codec, options=options)
    expected = torch.stack([torch.from_numpy(image).permute(2, 0, 1) / 255 for _, image in decode(video)])
    expected = torch.cat([expected[:30], expected[62:]])
    spoil_episode(editor.root, 1)
    assert manipkit.repair(editor.root, tmp_path / "out", drop_episodes=True, workers=1)["ok"]

    # The official merge joins the videos without decoding them, so it must cope with the cuts too.
    # It puts all of them under the first one's header, which HEVC of different encoder settings does not survive.
    out = LeRobotDataset("local/set", root=tmp_path / "out")
    merge_datasets([out, out], "local/merged", tmp_path / "merged", concatenate_videos=codec != "libx265")
    assert sum(len(decode(path)) for path in (tmp_path / "out").rglob("*.mp4")) == len(expected)
    for root, copies in (tmp_path / "out", 1), (tmp_path / "merged", 2):
        errors = (images_of(root, CAMERA, backend) - expected.repeat(copies, 1, 1, 1)).abs().mean(dim=(1, 2, 3))
        assert errors.max() < 0.01
        assert (errors < 1e-6).sum() >= exact_frames * copies


def test_our_colour_and_depth_are_cut_without_loss(tmp_path):
    settings = {"obs_mode": "rgbd", "cameras": ["hand_camera"], "max_episode_steps": 9}
    manipkit.collect("push-puck", tmp_path / "set", episodes=3, size=64, settings=settings, workers=1)
    spoil_episode(tmp_path / "set", 1)
    assert manipkit.repair(tmp_path / "set", tmp_path / "out", drop_episodes=True, workers=1)["ok"]
    for camera in ("observation.images.hand_camera", "observation.images.hand_camera_depth"):
        expected = images_of(tmp_path / "set", camera, "torchcodec", without=1)
        assert torch.equal(images_of(tmp_path / "out", camera, "torchcodec"), expected)


def without_camera_names(editor):
    with editor.info() as info:
        info["features"][CAMERA]["names"] = None


def without_total_chunks(editor):
    with editor.info() as info:
        del info["total_chunks"]


def with_images_in_plain_bytes(editor):
    editor.use_images()
    with editor.rows() as rows:
        for row in rows:
            row[CAMERA] = row[CAMERA]["bytes"]


@pytest.mark.parametrize(
    ("layout", "plant"),
    [("v3.0", without_camera_names), ("v2.1", without_total_chunks), ("v2.1", with_images_in_plain_bytes)],
)
def test_lerobot_stops_on_these_errors_until_they_are_repaired(layout, plant, originals, tmp_path):
    def prepare_to_train(root):
        dataset = load(root, layout)
        return dataset_to_policy_features(dataset.features)[CAMERA].shape, dataset[0][CAMERA].shape

    plant(editor := clone(originals[layout][0], tmp_path / "set"))
    assert not manipkit.validate(editor.root)["ok"]
    assert manipkit.repair(editor.root, tmp_path / "out", workers=1)["ok"]
    with pytest.raises(Exception):  # noqa: B017, PT011
        prepare_to_train(editor.root)
    assert prepare_to_train(tmp_path / "out") == ((3, 64, 64), (3, 64, 64))


def test_both_language_columns_and_scores_give_no_finding(originals, tmp_path):
    editor = clone(originals["v3.0"][0], tmp_path / "set")
    (path,) = editor.data_files
    table = pq.read_table(path).replace_schema_metadata()
    subtask = {"role": "assistant", "content": "reach", "style": "subtask", "timestamp": 0.0}
    events = [[{"role": "user", "content": "stop", "style": "interjection"}]] + [[]] * (len(table) - 1)
    features = {
        "language_persistent": language_persistent_column_feature(),
        "language_events": language_events_column_feature(),
    }
    columns = {"language_persistent": [[subtask]] * len(table), "language_events": events}
    language = datasets.Dataset.from_dict(columns, datasets.Features(features)).data.table
    for name in features:
        table = table.append_column(name, language[name])
    pq.write_table(table, path)
    with editor.info() as info:
        info["features"] |= language_feature_info()
    (editor.root / "scores").mkdir()
    pq.write_table(table.select(["index", "episode_index", "frame_index"]), editor.root / "scores/progress.parquet")

    assert load(editor.root, "v3.0")[0]["language_events"][0]["content"] == "stop"
    assert manipkit.validate(editor.root)["findings"] == []
