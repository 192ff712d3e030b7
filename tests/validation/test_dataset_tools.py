"""`convert`, `select` and `merge`, whose results are read back without manipkit."""

import errno
import functools
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import manipkit
from manipkit.datasets.reader.subtasks import read_subtasks
from manipkit.runtime.errors import IntegrityError, UsageError
from tests.helpers import cli, decode, psnr, snapshot
from tests.validation.editor import CAMERA, LAYOUTS, STARTS, STATE, clone, codes, encode

every_layout = pytest.mark.parametrize("layout", LAYOUTS)
JOINTS = ["shoulder_pan", "elbow_flex", "gripper"]


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def info_of(root):
    return json.loads((root / "meta/info.json").read_text())


def read(root, camera=CAMERA):
    """Give each episode's record, with its rows, the task of each row, and its pictures."""
    info = info_of(root)
    is_v3 = info["codebase_version"] == "v3.0"
    if is_v3:
        records = pq.read_table(root / "meta/episodes").to_pylist()
        tasks = pq.read_table(root / "meta/tasks.parquet").to_pylist()
    else:
        records = json_lines(root / "meta/episodes.jsonl")
        tasks = json_lines(root / "meta/tasks.jsonl")
    texts = {task["task_index"]: task["task"] for task in tasks}
    rows = [row for path in sorted(root.glob("data/*/*")) for row in pq.read_table(path).to_pylist()]
    decoded = functools.cache(decode)
    for record in records:
        index = record["episode_index"]
        record["rows"] = [row for row in rows if row["episode_index"] == index]
        record["texts"] = [texts[row["task_index"]] for row in record["rows"]]
        if camera is None:
            continue
        prefix = f"videos/{camera}/"
        place = {key.removeprefix(prefix): value for key, value in record.items() if key.startswith(prefix)}
        video = info["video_path"].format(video_key=camera, episode_chunk=0, episode_index=index, **place)
        first = round(place.get("from_timestamp", 0) * info["fps"])
        record["pictures"] = np.array([rgb for _, rgb in decoded(root / video)][first : first + record["length"]])
    return records


def assert_same_episodes(episodes, expected, *, exact=True):
    assert len(episodes) == len(expected)
    for episode, other in zip(episodes, expected, strict=True):
        assert episode["texts"] == other["texts"]
        for name in STATE, "action", "timestamp", "frame_index":
            assert [row[name] for row in episode["rows"]] == [row[name] for row in other["rows"]]
        assert psnr(episode["pictures"], other["pictures"]) > (130 if exact else 35)


def stored_frame_count(root):
    return sum(len(list(decode(path))) for path in root.rglob("*.mp4"))


def to_h264(editor):
    for path in editor.video_files:
        encode(path, [rgb for _, rgb in decode(path)], codec="libx264", options={"bf": "0", "crf": "18"})
    with editor.info() as info:
        info["features"][CAMERA]["info"]["video.codec"] = "h264"


def give_other_content(editor):
    with editor.rows() as rows:
        for row in rows:
            row[STATE] = [value + 1 for value in row[STATE]]
            row["action"] = [value + 1 for value in row["action"]]
    editor.restat()


@every_layout
@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_conversion_keeps_every_row_picture_and_task(editor, version, tmp_path):
    before = snapshot(editor.root)
    result = manipkit.convert(editor.root, tmp_path / "out", to=version)
    assert (result["layout"], codes(result)) == (version, [])
    assert_same_episodes(read(tmp_path / "out"), read(editor.root))
    assert stored_frame_count(tmp_path / "out") == STARTS[-1]
    assert snapshot(editor.root) == before


@pytest.mark.parametrize("layout", ["v2.1"])
def test_v2_0_gets_statistics_for_each_episode_and_a_frame_index(editor, tmp_path):
    expected = read(editor.root)
    stats = json_lines(editor.stats_file)[0]["stats"]
    editor.stats_file.unlink()
    (editor.root / "meta/stats.json").write_text(json.dumps(stats))
    with editor.info() as info, editor.rows() as rows:
        info["codebase_version"] = "v2.0"
        del info["features"]["frame_index"]
        for row in rows:
            del row["frame_index"]
    assert codes(manipkit.convert(editor.root, tmp_path / "out", to="v2.1")) == []
    assert_same_episodes(read(tmp_path / "out"), expected)
    for line, episode in zip(json_lines(tmp_path / "out/meta/episodes_stats.jsonl"), expected, strict=True):
        mean = episode["pictures"].mean(axis=(0, 1, 2)) / 255
        assert np.ravel(line["stats"][CAMERA]["mean"]) == pytest.approx(mean, abs=1e-3)


@every_layout
def test_features_are_renamed_everywhere_and_described_for_groot(editor, tmp_path):
    with editor.info() as info:
        info["features"][STATE]["names"] = [f"{joint}.pos" for joint in JOINTS]
    front = "observation.images.front"
    out = tmp_path / "out"
    assert codes(manipkit.convert(editor.root, out, to="v2.1", rename={CAMERA: front}, groot=True)) == []
    assert_same_episodes(read(out, front), read(editor.root))
    assert not any(CAMERA.encode() in path.read_bytes() for path in out.glob("meta/*"))
    modality = json.loads((out / "meta/modality.json").read_text())
    assert {name: (part["start"], part["end"]) for name, part in modality["state"].items()} == {
        "single_arm": (0, 2),
        "gripper": (2, 3),
    }
    assert modality["video"] == {"front": {"original_key": front}}

    manipkit.convert(out, tmp_path / "back", rename={front: CAMERA})
    assert json.loads((tmp_path / "back/meta/modality.json").read_text())["video"]["front"]["original_key"] == CAMERA


@pytest.mark.parametrize("layout", ["v3.0"])
def test_units_follow_lerobots_formulas_and_are_not_converted_twice(editor, tmp_path):
    ranges = {"shoulder_pan": (700, 3400), "elbow_flex": (900, 3100), "gripper": (2000, 3400)}
    calibration = tmp_path / "arm.json"
    calibration.write_text(json.dumps({name: {"range_min": a, "range_max": b} for name, (a, b) in ranges.items()}))
    low, high = np.array(list(ranges.values())).T
    steps = np.random.default_rng(0).uniform(low, high, (STARTS[-1], 3))
    gripper = (steps - low) / (high - low) * 100
    normalized = np.where([1, 1, 0], 2 * gripper - 100, gripper)
    degrees = np.where([1, 1, 0], (steps - (low + high) / 2) * 360 / 4095, gripper)
    with editor.info() as info, editor.rows() as rows:
        info["features"][STATE]["names"] = [f"{joint}.pos" for joint in JOINTS]
        for row, values in zip(rows, normalized, strict=True):
            row[STATE] = values.tolist()

    options = {"joint_units": "degrees", "calibration": calibration}
    assert manipkit.convert(editor.root, tmp_path / "degrees", **options)["ok"]
    converted = pq.read_table(tmp_path / "degrees/data")[STATE].to_pylist()
    np.testing.assert_allclose(converted, degrees, atol=1e-4)
    with pytest.raises(UsageError, match="in degrees already"):
        manipkit.convert(tmp_path / "degrees", tmp_path / "twice", **options)
    manipkit.convert(tmp_path / "degrees", tmp_path / "back", joint_units="normalized", calibration=calibration)
    np.testing.assert_allclose(pq.read_table(tmp_path / "back/data")[STATE].to_pylist(), normalized, atol=1e-4)


@every_layout
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"episodes": "0 - 1, 3"}, [0, 1, 3]),
        ({"episodes": [3, 1]}, [1, 3]),
        ({"episodes": "1-3", "drop": "[2]"}, [1, 3]),
        ({"task": "RIGHT goal"}, [1, 3]),
    ],
)
def test_a_selection_holds_those_episodes_and_nothing_of_the_others(editor, options, kept, tmp_path):
    out = tmp_path / "out"
    result = manipkit.select(editor.root, out, **options)
    assert codes(result) == []
    episodes = read(out)
    assert_same_episodes(episodes, [each for each in read(editor.root) if each["episode_index"] in kept])
    assert [(each["origin_dataset"], each["origin_episode"]) for each in episodes] == [("set", i) for i in kept]
    assert stored_frame_count(out) == result["frames"]
    assert info_of(out)["total_tasks"] == len({each["texts"][0] for each in episodes})


@pytest.mark.parametrize("layout", ["v3.0"])
def test_the_statistics_of_a_selection_are_those_of_its_rows_and_pictures(editor, tmp_path):
    manipkit.select(editor.root, tmp_path / "out", drop=[2])
    stats = json.loads((tmp_path / "out/meta/stats.json").read_text())
    episodes = read(tmp_path / "out")
    actions = np.array([row["action"] for episode in episodes for row in episode["rows"]])
    np.testing.assert_allclose(stats["action"]["std"], actions.std(axis=0))
    np.testing.assert_allclose(stats["action"]["q99"], np.quantile(actions, 0.99, axis=0))
    pixels = np.concatenate([episode["pictures"] for episode in episodes]).reshape(-1, 3) / 255
    np.testing.assert_allclose(np.ravel(stats[CAMERA]["mean"]), pixels.mean(axis=0), atol=0.015)


@every_layout
def test_episodes_are_dropped_by_their_findings(editor, tmp_path):
    with editor.rows() as rows:
        rows[STARTS[2] + 3]["action"][0] = float("nan")
    for name in "errors", "value-nonfinite":
        result = manipkit.select(editor.root, tmp_path / name, drop=name)
        assert (result["ok"], result["dropped_episodes"]) == (True, [2])
    assert not manipkit.select(editor.root, tmp_path / "kept", drop=[0])["ok"]


def test_success_selects_and_a_seeded_split_shares_no_episode(tmp_path):
    root = tmp_path / "set"
    manipkit.collect("pusht", root, episodes=12, size=32, workers=1, settings={"max_episode_steps": 65})
    solved = pq.read_table(root / "meta/episodes")["solved"].to_numpy()
    assert 0 < solved.sum() < 12
    assert manipkit.select(root, tmp_path / "good", solved=True)["dropped_episodes"] == np.flatnonzero(~solved).tolist()
    assert manipkit.select(root, tmp_path / "bad", solved=False)["episodes"] == (~solved).sum()

    def held_out(name, seed):
        splits = manipkit.select(root, tmp_path / name, validation_share=0.25, seed=seed)["splits"]
        assert sorted(splits["train"]["dropped_episodes"] + splits["validation"]["dropped_episodes"]) == [*range(12)]
        return [each["origin_episode"] for each in read(tmp_path / name / "validation", None)]

    assert len(held_out("a", 0)) == 3
    assert held_out("b", 1) == held_out("c", 1) != held_out("d", 2)


@every_layout
def test_trimming_cuts_idle_ends_and_copies_the_pictures_between(editor, tmp_path):
    rng = np.random.default_rng(0)
    with editor.rows() as rows:
        for row in rows:
            # One joint moves from frame 10 to frame 18, one jitters by an encoder's step, and one never moves.
            position = 10.0 * np.clip(row["frame_index"] - 10, 0, 8) + row["episode_index"]
            row[STATE] = row["action"] = [position, 0.088 * rng.integers(2), 5.0]
    editor.restat()
    result = manipkit.select(editor.root, tmp_path / "out", trim_idle=True)
    assert result["ok"]
    assert stored_frame_count(tmp_path / "out") == result["frames"]
    for episode, whole in zip(read(tmp_path / "out"), read(editor.root), strict=True):
        frames = slice(episode["origin_frame"], episode["origin_frame"] + episode["length"])
        assert 5 <= frames.start <= 10
        assert 19 <= frames.stop <= 24
        assert np.array_equal(episode["pictures"], whole["pictures"][frames])
        assert [row["action"] for row in episode["rows"]] == [row["action"] for row in whole["rows"][frames]]
        assert [row["timestamp"] for row in episode["rows"]] == pytest.approx(np.arange(episode["length"]) / 10)


def test_trimmed_rows_keep_their_subtasks_and_v2_goes_without_them(tmp_path):
    root = tmp_path / "set"
    manipkit.collect("pick-object", root, episodes=2, size=32, workers=1, settings={"subtasks": True})
    file = "data/chunk-000/file-000.parquet"
    table = pq.read_table(root / file)
    held = np.maximum(110 - table["frame_index"].to_numpy(), 0)  # The first rows all repeat row 110.
    for name in STATE, "action", "next.reward":
        table = table.set_column(table.column_names.index(name), name, table[name].take(np.arange(len(table)) + held))
    pq.write_table(table, root / file)
    assert manipkit.select(root, tmp_path / "out", trim_idle=True)["ok"]
    for index, episode in enumerate(read(tmp_path / "out", None)):
        whole = read_subtasks(root, file, index)
        assert episode["origin_frame"] > 80
        assert read_subtasks(tmp_path / "out", file, index) == whole[episode["origin_frame"] :][: episode["length"]]

    result = manipkit.convert(tmp_path / "out", tmp_path / "old", to="v2.1")
    assert result["ok"]
    assert any(change.startswith("Left out the features") and "language" in change for change in result["changes"])
    origins = [[each["origin_frame"] for each in read(tmp_path / name, None)] for name in ("out", "old")]
    assert origins[0] == origins[1]


@pytest.mark.parametrize(("first", "second"), itertools.product(["v3.0 in two files", "v2.1"], repeat=2))
@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_merge_of_any_versions_and_codecs_holds_both_datasets(originals, first, second, version, tmp_path):
    one = clone(originals[first], tmp_path / "one")
    other = clone(originals[second], tmp_path / "other")
    give_other_content(other)
    to_h264(other)
    with other.tasks() as tasks, other.episodes() as episodes:
        old_text = tasks[0]["task"]
        tasks[0]["task"] = "Stack the cups."
        for episode in episodes:
            episode["tasks"] = [text.replace(old_text, "Stack the cups.") for text in episode["tasks"]]
            episode["operator"] = "left-handed"

    result = manipkit.merge([one.root, other.root], tmp_path / "out", to=version)
    assert result["ok"]
    episodes = read(tmp_path / "out")
    assert_same_episodes(episodes[:4], read(one.root))
    # The videos of v2 must share a codec.
    assert_same_episodes(episodes[4:], read(other.root), exact=version == "v3.0")
    assert [episode["origin_dataset"] for episode in episodes] == ["one"] * 4 + ["other"] * 4
    assert [episode.get("operator") for episode in episodes] == [None] * 4 + ["left-handed"] * 4
    assert info_of(tmp_path / "out")["total_tasks"] == 3


@pytest.mark.parametrize("layout", ["v3.0"])
def test_a_merge_names_every_difference_and_can_drop_what_is_not_shared(editor, originals, tmp_path):
    give_other_content(editor)
    with editor.info() as info, editor.rows() as rows:
        info["robot_type"] = "another"
        info["features"]["grip"] = {"dtype": "float64", "shape": [1], "names": None}
        names = info["features"]["action"]["names"]
        info["features"]["action"]["names"] = names[::-1]
        for row in rows:
            row["grip"] = 0.5
    datasets = [originals["v2.1"].root, editor.root]
    with pytest.raises(UsageError, match=r"(?s)robot_type.*names of action.*grip: absent"):
        manipkit.merge(datasets, tmp_path / "out")
    assert not (tmp_path / "out").exists()

    with editor.info() as info:
        info["features"]["action"]["names"] = names
    result = manipkit.merge(datasets[::-1], tmp_path / "out", drop_unshared=True, robot_type="arm", codec="h264")
    assert codes(result) == []
    assert "grip" not in read(tmp_path / "out")[0]["rows"][0]
    assert info_of(tmp_path / "out")["features"][CAMERA]["info"]["video.codec"] == "h264"


@pytest.mark.parametrize("layout", ["v3.0"])
def test_a_merge_of_unlike_scenes_is_not_judged_by_its_first_episodes(editor, originals, tmp_path, monkeypatch):
    with editor.frames() as episodes:
        episodes[:] = [[rgb // 3 for rgb in pictures] for pictures in episodes]
    manipkit.repair(editor.root, tmp_path / "dark")
    monkeypatch.setattr("manipkit.validation.cameras.sampling._MAX_FRAMES_DECODED_WHOLE", 0)
    datasets = [originals["v3.0"].root] * 3 + [tmp_path / "dark"] * 2
    assert codes(manipkit.merge(datasets, tmp_path / "out")) == ["episode-duplicate"]
    assert codes(manipkit.validate(tmp_path / "out")) == ["episode-duplicate"]


@every_layout
def test_cameras_that_are_stored_in_the_rows_are_carried_too(editor, tmp_path):
    editor.use_images()
    for version in "v2.1", "v3.0":
        assert manipkit.merge([editor.root, editor.root], tmp_path / version, to=version)["ok"]
        cells = [row[CAMERA] for episode in read(tmp_path / version, None) for row in episode["rows"]]
        assert cells == 2 * [row[CAMERA] for episode in read(editor.root, None) for row in episode["rows"]]


def test_depth_is_carried_without_loss(tmp_path):
    root = tmp_path / "set"
    manipkit.collect("push-puck", root, episodes=3, size=32, workers=1, settings={"obs_mode": "rgbd"})
    assert manipkit.select(root, tmp_path / "some", drop=[1])["ok"]
    assert manipkit.merge([tmp_path / "some", root], tmp_path / "both", codec="av1")["ok"]
    depth = "observation.images.base_camera_depth"
    recorded = read(root, depth)
    expected = [recorded[index]["pictures"] for index in (0, 2, 0, 1, 2)]
    assert all(map(np.array_equal, [each["pictures"] for each in read(tmp_path / "both", depth)], expected))


@pytest.mark.parametrize("layout", ["v3.0"])
@pytest.mark.parametrize(
    ("tool", "options", "message"),
    [
        ("select", {"episodes": "2-9"}, "run from 0 to 3"),
        ("select", {"episodes": "3-1"}, "backwards"),
        ("select", {"drop": "0-3"}, "no episode"),
        ("select", {"drop": "eror"}, "errors"),
        ("select", {"task": "fold"}, "No selected episode has the task"),
        ("select", {"solved": True}, "whether it succeeded"),
        ("select", {"episodes": [1], "validation_share": 0.5}, "One episode"),
        ("convert", {"to": "v2.0"}, "v2.1"),
        ("convert", {"rename": {CAMERA: "../top"}}, "cannot name a feature"),
        ("convert", {"rename": {STATE: "action"}}, "Two features"),
        ("convert", {"drop_features": ["index"]}, "needs index"),
        ("convert", {"joint_units": "degrees"}, "--calibration"),
    ],
)
def test_a_wrong_option_is_refused_and_leaves_nothing(editor, tool, options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        getattr(manipkit, tool)(editor.root, tmp_path / "out", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


@pytest.mark.parametrize("layout", ["v2.1"])
def test_a_lost_episode_stops_a_copy_unless_it_is_left_out(editor, originals, tmp_path):
    editor.data_files[1].unlink()
    with pytest.raises(IntegrityError, match=r"In .*set: .*repair --drop-episodes"):
        manipkit.merge([originals["v2.1"].root, editor.root], tmp_path / "out")
    assert manipkit.select(editor.root, tmp_path / "out", drop=[1], trim_idle=True)["ok"]


@pytest.mark.parametrize("layout", ["v2.1"])
def test_a_full_disk_leaves_no_output(editor, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", fail)
    with pytest.raises(OSError, match="No space"):
        manipkit.merge([editor.root, editor.root], tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


KILLED_RUN = """
import os, signal, sys, manipkit

root, out, activity = sys.argv[1:]

def kill_at(current, done, total):
    if current.startswith(activity):
        os.kill(os.getpid(), signal.SIGKILL)

manipkit.{call}, workers=1, progress=kill_at)
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGKILL")
@pytest.mark.parametrize("layout", ["v3.0"])
@pytest.mark.parametrize("activity", ["Writing rows", "Statistics"])
@pytest.mark.parametrize(
    "call", ["convert(root, out, to='v2.1'", "select(root, out, drop=[1]", "merge([root] * 2, out"]
)
def test_a_kill_leaves_the_input_whole_and_nothing_that_passes_for_a_dataset(call, activity, editor, tmp_path):
    before = snapshot(editor.root)
    command = [sys.executable, "-c", KILLED_RUN.format(call=call), editor.root, tmp_path / "out", activity]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert snapshot(editor.root) == before
    assert not (tmp_path / "out").exists()
    assert list(tmp_path.rglob("info.json")) == [editor.root / "meta/info.json"]


@pytest.mark.parametrize("layout", ["v3.0"])
def test_the_commands_chain(editor, tmp_path):
    parts = tmp_path / "parts"
    assert cli("select", editor.root, parts, "--drop", "0", "--validation-share", "0.3").returncode == 0
    assert cli("convert", parts / "train", tmp_path / "old", "--to", "v2.1", "--groot").returncode == 0
    merged = cli("merge", tmp_path / "old", parts / "validation", "--out", tmp_path / "both")
    assert "Episodes 0 to 1 are from old." in merged.stdout
    origins = [(each["origin_dataset"], each["origin_episode"]) for each in read(tmp_path / "both")]
    assert sorted(origins) == [("set", 1), ("set", 2), ("set", 3)]
    assert cli("convert", editor.root, editor.root / "inside").returncode == 2
