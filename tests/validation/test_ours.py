"""The checks of datasets that manipkit wrote: the lewm layout, and replay."""

import shutil

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import manipkit
from manipkit.recording.layouts import lerobot
from tests.helpers import decode
from tests.validation.editor import codes, encode, png

CONFIGS = ("data/native512/frames-00000.parquet", "data/lewm224/frames-00000.parquet")


def edit(root, files, change):
    for file in [files] if isinstance(files, str) else files:
        table = pq.read_table(root / file)
        change(rows := table.to_pylist())
        pq.write_table(pa.Table.from_pylist(rows, table.schema), root / file)


def cell(files, row, name, value):
    def change(rows):
        rows[row][name] = value(rows[row][name])

    return lambda root: edit(root, files, change)


def in_h5(key, row, value):
    def change(root):
        with h5py.File(root / "pusht.h5", "r+") as h5:
            h5[key][row] = value

    return change


def nudged(values):
    return [values[0] + 0.01, *values[1:]]


def shortened_video(root):
    path = root / "videos/episode_000001.mp4"
    encode(path, [rgb for _, rgb in decode(path)][:-1], codec="libx264")


def other_friction(root):
    info = root / "meta/info.json"
    info.write_text(info.read_text().replace('"contact_friction": 0.0', '"contact_friction": 0.5'))


@pytest.fixture(scope="module")
def small_lewm(tmp_path_factory):
    root = tmp_path_factory.mktemp("small") / "lewm"
    manipkit.collect("pusht", root, episodes=2, format="lewm", settings={"max_episode_steps": 30})
    return root


@pytest.mark.parametrize(
    ("code", "plant"),
    [
        ("video-short", shortened_video),
        ("lewm-goal", lambda root: (root / "meta/goals/episode_000001_224.png").unlink()),
        (
            "lewm-goal",
            lambda root: (root / "meta/goals/episode_000001_512.png").write_bytes(png(np.ones((512, 512, 3), "u1"))),
        ),
        ("lewm-plan", lambda root: edit(root, "meta/plans.parquet", list.pop)),
        ("lewm-narrative", lambda root: edit(root, "meta/narratives.parquet", list.pop)),
        ("file-missing", lambda root: (root / "pusht.h5").unlink()),
        ("file-missing", lambda root: (root / CONFIGS[0]).unlink()),
        ("lewm-configs", cell(CONFIGS[0], 35, "proprio", nudged)),
        (
            "lewm-configs",
            lambda root: shutil.copy(root / "videos/episode_000000.mp4", root / "videos/episode_000001.mp4"),
        ),
        ("image-undecodable", cell(CONFIGS[0], 37, "pixels", lambda old: old | {"bytes": old["bytes"][:99]})),
        ("lewm-pd-replay", cell(CONFIGS, 35, "action_abs", nudged)),
        *(("lewm-derived", cell(CONFIGS, 35, name, nudged)) for name in ("action", "state", "proprio", "block_pose")),
        *(
            ("lewm-derived", cell(CONFIGS, 35, name, lambda old: old + 0.01))
            for name in ("reward_lewm", "reward_coverage", "gap_px", "next.gap_px")
        ),
        *(
            ("lewm-derived", cell(CONFIGS, 35, name, lambda old: type(old)(not old)))
            for name in ("contact", "n_contacts", "terminated_lewm", "terminated_ours", "truncated")
        ),
        ("lewm-derived", cell("meta/episodes.parquet", 1, "mean_speed", lambda old: old + 1)),
        ("lewm-derived", other_friction),
        ("lewm-h5", in_h5("action", 35, 0.123)),
        ("lewm-h5", in_h5("ep_offset", 1, 29)),
        ("lewm-h5", in_h5("pixels", 47, 0)),
    ],
)
def test_a_fault_in_the_lewm_layout(code, plant, small_lewm, tmp_path):
    plant(root := shutil.copytree(small_lewm, tmp_path / "set"))
    result = manipkit.validate(root, workers=1)
    assert codes(result) == [code], result["findings"]


def test_what_we_record_passes_and_replays(dataset, lewm):
    for root in dataset, lewm:
        result = manipkit.validate(root, replay=True)
        assert (codes(result), result["checked"][-1]) == ([], "replay")


@pytest.mark.parametrize("name", ["seed", "final_angle_error", "contact_friction"])
def test_replay_proves_the_lewm_episode_table(name, small_lewm, tmp_path):
    cell("meta/episodes.parquet", 1, name, lambda old: old + 1)(root := shutil.copytree(small_lewm, tmp_path / "set"))
    assert codes(manipkit.validate(root, replay=True, workers=1)) == ["replay-rows"]


def late_video(root):
    (path,) = root.glob("videos/*/*/*.mp4")
    pictures = [rgb for _, rgb in decode(path)]
    encode(path, [*pictures[:10], *pictures[9:19], *pictures[20:]])
    info = root / "meta/info.json"
    info.write_text(info.read_text().replace('"h264"', '"av1"'))


@pytest.mark.parametrize(
    ("code", "plant"),
    [
        ("replay-rows", cell("data/chunk-000/file-000.parquet", 20, "observation.state", nudged)),
        ("replay-rows", cell("data/chunk-000/file-000.parquet", 20, "action", nudged)),
        ("replay-rows", cell("data/chunk-000/file-000.parquet", 30, "next.reward", lambda old: old + 0.005)),
        ("replay-rows", cell("meta/episodes/chunk-000/file-000.parquet", 1, "seed", lambda old: old + 1)),
        ("replay-archive", cell("meta/manipkit/episodes-00000.parquet", 1, "seed", lambda old: old + 1)),
        ("replay-archive", lambda root: (root / "meta/manipkit/episodes-00000.parquet").unlink()),
        ("replay-picture", late_video),
    ],
)
def test_replay_finds_what_nothing_else_can(code, plant, tmp_path):
    manipkit.collect("pusht", tmp_path, episodes=2)
    plant(tmp_path)
    assert codes(manipkit.validate(tmp_path)) == []
    assert codes(manipkit.validate(tmp_path, replay=True)) == [code]


def test_collect_fails_if_what_it_wrote_is_not_valid(monkeypatch, tmp_path):
    columns = lerobot.frame_columns

    def counted_from_zero(episode, derived, fps, index, first_frame, task_index):
        return columns(episode, derived, fps, index, 0, task_index)

    monkeypatch.setattr(lerobot, "frame_columns", counted_from_zero)
    with pytest.raises(manipkit.IntegrityError, match="`index` does not count"):
        manipkit.collect("pusht", tmp_path, episodes=2, size=16)


def test_a_stopped_run_is_named(dataset_copy):
    manifest = dataset_copy / "meta/manipkit.json"
    manifest.write_text(manifest.read_text().replace('"finished": true', '"finished": false'))
    assert codes(manipkit.validate(dataset_copy)) == ["run-unfinished"]
