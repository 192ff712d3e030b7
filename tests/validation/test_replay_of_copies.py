"""What manipkit recorded can be replayed after any of the dataset tools, and a copy holds no dropped episode."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import manipkit
from manipkit.datasets.arrow import to_column

SAMPLES = Path(__file__).parents[1] / "samples"
MOTORS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
DATA = "data/chunk-000/file-000.parquet"


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    root = tmp_path_factory.mktemp("copies") / "ours"
    settings = {"fps": 10, "max_episode_steps": 150}
    manipkit.collect("pick-object,press-button", root, episodes=4, size=64, until="horizon", settings=settings)
    return root


def stored_seeds(root):
    return [
        seed for path in sorted(root.rglob("episodes-0*.parquet")) for seed in pq.read_table(path)["seed"].to_pylist()
    ]


def replayed(root):
    report = manipkit.validate(root, replay=True)
    assert [
        finding["message"] for finding in report["findings"] if finding["code"].startswith(("replay", "task"))
    ] == []
    return report["proof"], report["proved_episodes"]


def test_a_chain_of_every_edit_still_replays_and_still_shows_a_changed_row(ours, tmp_path):
    calibration = tmp_path / "follower.json"
    calibration.write_text(json.dumps({motor: {"range_min": 100, "range_max": 3900} for motor in MOTORS}))
    real = shutil.copytree(ours, tmp_path / "real", ignore=shutil.ignore_patterns("manipkit*"))

    trimmed = manipkit.select(ours, tmp_path / "trimmed", drop="1", trim_idle=True)
    assert trimmed["frames"] < 3 * 150
    assert stored_seeds(tmp_path / "trimmed") == np.delete(stored_seeds(ours), 1).tolist()
    assert replayed(tmp_path / "trimmed") == ("bit-exact", 3)

    manipkit.merge([tmp_path / "trimmed", real, ours], tmp_path / "merged")
    assert replayed(tmp_path / "merged") == (None, 7)

    rename = {"observation.images.front": "observation.images.desk", "action": "actions"}
    options = {"rename": rename, "joint_units": "normalized", "calibration": calibration}
    manipkit.convert(tmp_path / "merged", tmp_path / "old", to="v2.1", codec="av1", **options)
    manipkit.select(tmp_path / "old", tmp_path / "simulated", episodes="1,8-9", trim_idle=True)
    manipkit.convert(tmp_path / "simulated", tmp_path / "new", to="v3.0")
    assert replayed(tmp_path / "new") == ("bit-exact", 3)
    assert stored_seeds(tmp_path / "new") == [stored_seeds(ours)[index] for index in (2, 1, 2)]

    rows = pq.read_table(tmp_path / "new" / DATA)
    actions = np.array(rows["actions"].to_pylist(), np.float32)
    actions[5, 0] += 0.01
    column = to_column(actions).cast(rows["actions"].type)
    pq.write_table(rows.set_column(rows.column_names.index("actions"), "actions", column), tmp_path / "new" / DATA)
    findings = manipkit.validate(tmp_path / "new", replay=True)["findings"]
    assert "replay-rows" in [finding["code"] for finding in findings]


def test_a_selection_exports_its_own_episodes_and_is_not_extended(ours, tmp_path):
    manipkit.select(ours, tmp_path / "some", episodes="1,2")
    manipkit.export(tmp_path / "some", tmp_path / "small", size=16)
    assert stored_seeds(tmp_path / "small") == stored_seeds(ours)[1:3]
    assert replayed(tmp_path / "small") == ("bit-exact", 2)
    assert "a selection" in (tmp_path / "small/README.md").read_text()
    with pytest.raises(manipkit.UsageError, match="another selection"):
        manipkit.export(ours, tmp_path / "small", size=16)


def test_an_export_does_not_undo_an_edit(ours, tmp_path):
    manipkit.select(ours, tmp_path / "trimmed", trim_idle=True)
    manipkit.merge([ours, ours], tmp_path / "merged")
    for copy, message in {"trimmed": "would undo that", "merged": "manipkit select"}.items():
        with pytest.raises(manipkit.UsageError, match=message):
            manipkit.export(tmp_path / copy, tmp_path / "out")


def test_damaged_replay_data_is_left_out_and_stops_nothing(ours, tmp_path):
    damaged = shutil.copytree(ours, tmp_path / "damaged")
    (damaged / "meta/manipkit/episodes-00000.parquet").write_bytes(b"lost")
    report = manipkit.select(damaged, tmp_path / "out", drop="0")
    assert report["ok"]
    assert any("Left out replay data" in change and str(tmp_path) not in change for change in report["changes"])
    assert not (tmp_path / "out/meta/manipkit").exists()


@pytest.mark.parametrize("sample", ["v1-whole-pusht", "v1-whole-lift-bottle", "v1-whole-own-arm"])
def test_a_copy_of_a_released_dataset_replays(sample, tmp_path):
    manipkit.merge([SAMPLES / sample, SAMPLES / sample], tmp_path / "twice")
    report = manipkit.select(tmp_path / "twice", tmp_path / "most", drop="0")
    assert replayed(tmp_path / "most")[1] == report["episodes"]
