"""Every planted fault is reported under its own cause, and is mended or left as the docs say."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import manipkit
from manipkit.validation.codes import CODES, REPAIR
from tests.helpers import decode, snapshot
from tests.validation.editor import STATE, codes, encode
from tests.validation.faults import FAULTS, WINDOW

CASES = [pytest.param(fault, layout, id=f"{fault.name}, {layout}") for fault in FAULTS for layout in fault.layouts]
ALSO_MENDED = ("null_index", "no_frame_index", "no_stats", "empty_stats", "cut_stats")
ALSO_MENDED += ("long_split", "short_split")
ALSO_MENDED += ("no_tasks", "cut_tasks", "repeated_task_index", "numeric_tasks", "lost_task")


def is_repairable(fault):
    return CODES[fault.code].fix == REPAIR or fault.name in ALSO_MENDED


def rows_of(root):
    tables = map(pq.read_table, sorted(root.glob("data/*/*.parquet")))
    return [row for table in tables for row in table.to_pylist()]


def episodes_of(root):
    if (root / "meta/episodes.jsonl").exists():
        return (root / "meta/episodes.jsonl").read_text()
    table = pq.read_table(root / "meta/episodes", partitioning=None)
    return [
        {
            name: round(value, 9) if isinstance(value, float) else value
            for name, value in row.items()
            if "stats/" not in name
        }
        for row in table.to_pylist()
    ]


@pytest.mark.parametrize(("fault", "layout"), CASES)
def test_a_fault_has_one_finding_and_repair_mends_it_or_invents_nothing(fault, layout, editor, originals, tmp_path):
    fault.plant(editor)
    before, out = snapshot(editor.root), tmp_path / "out"
    result = manipkit.validate(editor.root, workers=1)
    assert codes(result) == [fault.code], [finding["message"] for finding in result["findings"]]
    assert result["ok"] == (CODES[fault.code].severity == "warning")

    try:
        repaired = manipkit.repair(editor.root, out, workers=1)
    except manipkit.IntegrityError:
        assert not is_repairable(fault)
        assert sorted(path.name for path in tmp_path.iterdir()) == ["set"]
    else:
        assert codes(repaired) == ([] if is_repairable(fault) else [fault.code]), repaired["findings"]
        assert repaired["dropped_episodes"] == []
        assert fault.code != "episode-lost"
    if is_repairable(fault):
        assert any(fault.code in change for change in repaired["changes"])
        assert rows_of(out) == rows_of(originals[layout].root)
        assert episodes_of(out) == episodes_of(originals[layout].root)
    assert snapshot(editor.root) == before


@pytest.mark.parametrize(
    ("name", "layout", "dropped"),
    [
        *(("nan_action", layout, [1]) for layout in ("v3.0", "v2.1")),
        ("lost_row", "v3.0", [1]),
        ("lost_episode", "v3.0", [1]),
        ("middle_unlisted", "v3.0", [1]),
        ("middle_unlisted", "v2.1", [1]),
        *(("lost_tail", layout, [2, 3]) for layout in ("v3.0", "v2.1")),
        *(("lost_middle", layout, [1]) for layout in ("v3.0", "v2.1")),
        ("lost_head", "v3.0 in two files", [0, 1]),
        ("unknown_task", "v3.0", [1]),
        ("dropped_frame", "v3.0", [3]),
        ("unclosed_data", "v3.0 in two files", [2, 3]),
        ("unclosed_data", "v2.1", [3]),
        ("no_video", "v3.0 in two files", [2, 3]),
        ("too_few_frames", "v3.0", [3]),
        ("dropped_frame", "v2.1", [3]),
        ("cut_image", "v3.0", [1]),
    ],
)
def test_episodes_are_dropped_only_when_asked(name, layout, dropped, editor, originals, tmp_path):
    next(fault for fault in FAULTS if fault.name == name).plant(editor)
    result = manipkit.repair(editor.root, tmp_path / "out", drop_episodes=True, workers=1)
    assert (codes(result), result["dropped_episodes"]) == ([], dropped), result["findings"]
    kept = [row for row in rows_of(originals[layout].root) if row["episode_index"] not in dropped]
    rows = pa.Table.from_pylist(rows_of(tmp_path / "out"))
    assert rows[STATE].to_pylist() == [row[STATE] for row in kept]
    assert rows["index"].to_pylist() == list(range(len(kept)))
    if name != "cut_image":
        assert sum(len(decode(path)) for path in (tmp_path / "out").rglob("*.mp4")) == len(kept)
    assert manipkit.repair(tmp_path / "out", tmp_path / "again", workers=1)["ok"]


@pytest.mark.parametrize("layout", ["v3.0"])
def test_mending_one_window_leaves_the_others_in_their_stated_order(editor, tmp_path):
    pictures = [rgb for _, rgb in decode(editor.video_files[0])]
    encode(editor.video_files[0], pictures[30:62] + pictures[:30] + pictures[62:])
    with editor.episodes() as rows:
        for row, (start, stop) in zip(rows, [(3.2, 6.2), (0.0, 3.2), (6.2, 9.0), (9.003, 12.1)], strict=True):
            row.update({f"{WINDOW}/from_timestamp": start, f"{WINDOW}/to_timestamp": stop})
    assert codes(manipkit.repair(editor.root, tmp_path / "out", workers=1)) == ["video-order"]
    assert [row[f"{WINDOW}/from_timestamp"] for row in episodes_of(tmp_path / "out")] == [3.2, 0, 6.2, 9]


@pytest.mark.parametrize("layout", ["v3.0"])
def test_episode_files_with_different_columns_are_joined(editor, tmp_path):
    table = pq.read_table(editor.episode_file)
    pq.write_table(table[:2], editor.episode_file)
    pq.write_table(table[2:].append_column("shift", pa.array([1, 2])), editor.episode_file.with_stem("file-001"))
    assert codes(manipkit.validate(editor.root)) == ["episode-columns"]
    assert manipkit.repair(editor.root, tmp_path / "out")["findings"] == []


@pytest.mark.parametrize("layout", ["v3.0"])
@pytest.mark.parametrize(
    ("later", "expected"), [([0.5, 1], ["episode-columns"]), ([2.0, 1], []), (None, [])], ids=["lossy", "whole", "none"]
)
def test_later_episode_files_must_cast_to_the_first(later, expected, editor):
    table = pq.read_table(editor.episode_file).replace_schema_metadata()
    pq.write_table(table[:2].append_column("score", pa.array([1, 0])), editor.episode_file)
    rest = table[2:].append_column("score", pa.array(later)) if later else table[2:]
    pq.write_table(rest, editor.episode_file.with_stem("file-001"))
    assert codes(manipkit.validate(editor.root)) == expected
