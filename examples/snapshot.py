"""Makes a tiny numeric snapshot with a masked tactile feature, and a twin with four defects.

    python examples/snapshot.py out/snapshot
    manipkit validate out/snapshot/valid --partial --contract examples/snapshot-contract.json
    manipkit validate out/snapshot/broken --partial --contract examples/snapshot-contract.json

The first `validate` exits with 0 and counts one unknown value. The second exits with 1 and names each defect.
"""

import json
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FPS = 10
EPISODES = 2
FRAMES = 4
# Each feature has a type and a number of values.
FEATURES = {
    "observation.state": ("float32", 3),
    "action": ("float32", 2),
    "observation.tactile": ("float32", 4),
    "observation.tactile_valid": ("bool", 4),
    "timestamp": ("float32", 1),
    "frame_index": ("int64", 1),
    "episode_index": ("int64", 1),
    "index": ("int64", 1),
}


def valid_snapshot():
    """Give the rows of the data table and of the episode table, as two lists of dicts."""
    rows = [
        {
            "observation.state": [0.3 + 0.01 * frame, 0.1 * episode - 0.02 * frame, 0.04],
            "action": [0.01, -0.02],
            "observation.tactile": [0.5 * frame, 0.4 * frame, 0.0, 0.1],
            "observation.tactile_valid": [True] * 4,
            "timestamp": frame / FPS,
            "frame_index": frame,
            "episode_index": episode,
            "index": episode * FRAMES + frame,
        }
        for episode in range(EPISODES)
        for frame in range(FRAMES)
    ]
    # One cell of the pad gave no reading. That is not zero newtons, so it is masked.
    rows[2]["observation.tactile"][1] = None
    rows[2]["observation.tactile_valid"][1] = False

    episodes = [
        {
            "episode_index": episode,
            "length": FRAMES,
            "dataset_from_index": episode * FRAMES,
            "dataset_to_index": (episode + 1) * FRAMES,
        }
        for episode in range(EPISODES)
    ]
    return rows, episodes


def broken_snapshot():
    """Give the same rows with a missing action, a short state, a repeated timestamp and an overlong episode."""
    rows, episodes = valid_snapshot()
    rows[1]["action"] = None
    rows[3]["observation.state"].pop()
    rows[6]["timestamp"] = rows[5]["timestamp"]
    episodes[1]["dataset_to_index"] += 1
    return rows, episodes


def write(root, rows, episodes):
    """Write the two tables and `info.json` where a LeRobot v3.0 dataset has them."""
    column_types = {}
    for name, (dtype, length) in FEATURES.items():
        value_type = pa.type_for_alias(dtype)
        column_types[name] = pa.list_(value_type) if length > 1 else value_type
    tables = {
        "data": pa.Table.from_pylist(rows, pa.schema(column_types)),
        "meta/episodes": pa.Table.from_pylist(episodes),
    }
    for folder, table in tables.items():
        path = root / folder / "chunk-000/file-000.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, path)

    info = {
        "codebase_version": "v3.0",
        "fps": FPS,
        "total_episodes": len(episodes),
        "total_frames": len(rows),
        "features": {name: {"dtype": dtype, "shape": [length]} for name, (dtype, length) in FEATURES.items()},
    }
    (root / "meta/info.json").write_text(json.dumps(info, indent=2))


if __name__ == "__main__":
    out = Path(sys.argv[1] if len(sys.argv) > 1 else "out/snapshot")
    write(out / "valid", *valid_snapshot())
    write(out / "broken", *broken_snapshot())
    print(f"Wrote {out / 'valid'} and {out / 'broken'}")
