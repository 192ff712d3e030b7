"""Random damage gives findings, and never a traceback or a hang."""

import contextlib
import json
import os
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import manipkit
from tests.helpers import snapshot
from tests.validation.editor import LAYOUTS, clone, codes

ROUNDS = int(os.environ.get("MANIPKIT_FUZZ_ROUNDS", 40))
VALUES = [None, True, -1, 0, 1, 3, 2**40, 2**70, 0.5, 1e308, float("nan"), "", "x", "../..", "{0}", "\ud800"]
VALUES += [[], [0], [[1]], [2**31, 2**31], {}, {"a": []}]


def mutate(node, rng):
    """Replaces or removes one value somewhere in a JSON tree."""
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8:
        mutate(node[key], rng)
    elif rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice(VALUES)


def damage_table(path, rng):
    table = pq.read_table(path, partitioning=None)
    if not table.num_columns:
        return
    place = rng.choice([i for i, name in enumerate(table.column_names) if "stats/" not in name or rng.random() < 0.1])
    values, rows = table[place].to_pylist(), list(range(len(table)))
    with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError, TypeError):
        match rng.randrange(4):
            case 0:
                table = table.remove_column(place)
            case 1:
                table = table.take(rng.choice([rng.sample(rows, len(rows)), rng.choices(rows, k=len(rows)), rows[:1]]))
            case 2:
                table = table.set_column(place, table.column_names[place], pa.array([rng.choice(VALUES)] * len(rows)))
            case 3:
                values[rng.choice(rows)] = rng.choice(VALUES)
                table = table.set_column(place, table.column_names[place], pa.array(values))
        pq.write_table(table, pa.BufferOutputStream())
        pq.write_table(table, path)


def damage(root, rng):
    path = rng.choice(sorted(path for path in root.rglob("*") if path.is_file()))
    raw = bytearray(path.read_bytes())
    if path.suffix in (".json", ".jsonl") and rng.random() < 0.85:
        documents = [json.loads(text) for text in (raw.splitlines() if path.suffix == ".jsonl" else [raw])]
        mutate(rng.choice(documents), rng)
        path.write_text("\n".join(map(json.dumps, documents)))
    elif path.suffix == ".parquet" and rng.random() < 0.6:
        damage_table(path, rng)
    else:
        span = rng.choice([range(len(raw)), range(len(raw))[:1500], range(len(raw))[-1500:]])
        for place in rng.choices(span, k=rng.choice([1, 3, 30])):
            raw[place] = rng.randrange(256)
        path.write_bytes(raw[: rng.choice([len(raw)] * 5 + [rng.randrange(len(raw))])])


@pytest.mark.parametrize("layout", LAYOUTS[1:])
@pytest.mark.slow
def test_a_damaged_lerobot_dataset(layout, originals, tmp_path):
    noticed = 0
    for seed in range(ROUNDS):
        work, rng = tmp_path / str(seed), random.Random(seed)
        editor = clone(originals[layout], work / "set")
        if seed % 5 == 0:
            editor.use_images()
        damage(editor.root, rng)
        before = snapshot(editor.root)
        noticed += not manipkit.validate(editor.root, report=work / "report.json", workers=1)["ok"]
        with contextlib.suppress(manipkit.ManipkitError):
            manipkit.repair(editor.root, work / "out", drop_episodes=seed % 2, workers=1)
        assert snapshot(editor.root) == before
        shutil.rmtree(work)
    assert noticed > ROUNDS / 2


@pytest.mark.slow
def test_a_damaged_lewm_dataset(tmp_path):
    manipkit.collect("pusht", tmp_path / "original", episodes=2, format="lewm", settings={"max_episode_steps": 12})
    noticed = 0
    for seed in range(ROUNDS):
        root = shutil.copytree(tmp_path / "original", tmp_path / str(seed))
        damage(root, random.Random(seed))
        noticed += not manipkit.validate(root, replay=True, report=tmp_path / "report.json", workers=1)["ok"]
        shutil.rmtree(root)
    assert noticed > ROUNDS / 3


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no named pipes among its files")
@pytest.mark.parametrize("layout", ["v2.1"])
def test_a_pipe_in_place_of_a_file_is_not_waited_for(editor):
    for path in editor.data_files[0], editor.video_files[1], editor.task_file:
        path.unlink()
        os.mkfifo(path)
    assert set(codes(manipkit.validate(editor.root))) == {"file-missing"}
