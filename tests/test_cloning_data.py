"""Behaviour cloning learns from stored states, and only if those are what the dataset shows."""

import shutil
from pathlib import Path

import pytest

import manipkit
from manipkit.tasks import push_puck
from tests.archives import ARCHIVE, edit_table

SAMPLES = Path(__file__).parent / "samples"
QUICK = {"updates": 1, "hidden": [8], "validation_episodes": 1, "video": False}
ROWS = "data/chunk-000/file-000.parquet"


def zero_an_action(root):
    edit_table(root / ROWS, lambda rows: rows[5].update(action=[0, 0]))


def move_a_state(root):
    edit_table(root / ROWS, lambda rows: rows[5].update({"observation.state": [1, 1]}))


def mark_as_unsolved(root):
    edit_table(root / "meta/episodes/chunk-000/file-000.parquet", lambda rows: rows[0].update(solved=False))


def delete_an_episode(root):
    edit_table(root / "meta/episodes/chunk-000/file-000.parquet", list.pop)


def delete_the_rows(root):
    shutil.rmtree(root / "data")


@pytest.mark.parametrize("format_1", [False, True])
@pytest.mark.parametrize("edit", [zero_an_action, move_a_state, mark_as_unsolved, delete_an_episode, delete_the_rows])
def test_edited_or_deleted_rows_are_not_ignored(edit, format_1, dataset, tmp_path):
    root = shutil.copytree(SAMPLES / "v1-whole-pusht" if format_1 else dataset, tmp_path / "set")
    edit(root)
    with pytest.raises(manipkit.UsageError, match=r"were changed after|Cannot read"):
        manipkit.train("bc", root, tmp_path / "out", **QUICK)
    assert not (tmp_path / "out").exists()


def test_it_needs_no_replay_to_agree(tmp_path):
    def round_otherwise(rows):
        for row in rows:
            row["setup"]["qpos"] = [value + 1e-12 for value in row["setup"]["qpos"]]

    root = shutil.copytree(SAMPLES / "v1-whole-push-puck", tmp_path / "set")
    edit_table(root / ARCHIVE, round_otherwise)
    assert manipkit.train("bc", root, tmp_path / "out", **QUICK)["kept"]["frames"] == 94


def test_pictures_are_not_drawn_in_a_scene_that_has_changed(tmp_path, monkeypatch):
    manipkit.collect("push-puck", tmp_path / "set", episodes=1, size=16)
    monkeypatch.setattr(push_puck, "_PUCK", push_puck._PUCK.replace("0.035 0.015", "0.045 0.015"))
    with pytest.raises(manipkit.UsageError, match="has changed since"):
        manipkit.train("bc", tmp_path / "set", tmp_path / "out", see="cameras", size=16, **QUICK)
