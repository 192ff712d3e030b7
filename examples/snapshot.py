"""Makes a tiny numeric snapshot with a masked tactile feature, and a twin with four defects.

    python examples/snapshot.py out/snapshot
    manipkit validate out/snapshot/valid --partial --contract examples/snapshot-contract.json
    manipkit validate out/snapshot/broken --partial --contract examples/snapshot-contract.json

The first exits with 0 and counts one unknown value. The second exits with 1 and names each defect.
"""

import json
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FPS, EPISODES, FRAMES = 10, 2, 4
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
    # One pad gave no reading. That is not zero newtons, so it is masked.
    rows[2]["observation.tactile"][1], rows[2]["observation.tactile_valid"][1] = None, False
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
    rows, episodes = valid_snapshot()
    rows[1]["action"] = None
    rows[3]["observation.state"].pop()
    rows[6]["timestamp"] = rows[5]["timestamp"]
    episodes[1]["dataset_to_index"] += 1
    return rows, episodes


def write(root, rows, episodes):
    schema = pa.schema(
        (name, pa.list_(pa.type_for_alias(dtype)) if length > 1 else dtype)
        for name, (dtype, length) in FEATURES.items()
    )
    tables = {"data": pa.Table.from_pylist(rows, schema), "meta/episodes": pa.Table.from_pylist(episodes)}
    for folder, table in tables.items():
        (root / folder / "chunk-000").mkdir(parents=True, exist_ok=True)
        pq.write_table(table, root / folder / "chunk-000/file-000.parquet")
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
