"""A numeric LeRobot v3.0 dataset of any size, with all the statistics that the official writer stores."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets import lerobot
from manipkit.datasets.arrow import to_column
from manipkit.datasets.stats import QUANTILES

FPS, EPISODES_PER_FILE = 30, 2500


def trajectories(rng, episodes, frames, width, motion):
    """Two frames longer than asked, so that actions can lead states."""
    shape = (episodes, 1, width)
    if motion == "smooth":
        time = np.arange(frames + 2)[:, None] / FPS
        return rng.uniform(0.3, 1, shape) * np.sin(rng.uniform(0.5, 4, shape) * time + rng.uniform(0, 7, shape))
    steps = rng.normal(size=(episodes, frames + 2, width))
    return steps if motion == "noise" else rng.normal(size=shape) + 0.05 * steps.cumsum(axis=1)


def stats_of(values):
    """For each of (episodes, rows, width)."""
    values = values.astype(float)
    stats = {name: getattr(values, name)(axis=1) for name in ("min", "max", "mean", "std")}
    stats["count"] = np.full((len(values), 1), values.shape[1])
    return stats | dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values()), axis=1), strict=True))


def write_dataset(root, episodes, frames, width=14, motion="smooth"):
    path = trajectories(np.random.default_rng(0), episodes, frames, width, motion).astype("f4")
    write_arrays(root, path[:, :-2], path[:, 2:])


def write_arrays(root, state, action):
    """Each is (episodes, frames, width)."""
    episodes, frames, _ = state.shape
    episode, frame = np.indices((episodes, frames))
    columns = {"observation.state": state, "action": action, "timestamp": (frame / FPS).astype("f4")}
    columns |= {
        "frame_index": frame,
        "episode_index": episode,
        "index": episode * frames + frame,
        "task_index": 0 * frame,
    }

    def write(name, table):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(table), root / name)

    for number, first in enumerate(range(0, episodes, EPISODES_PER_FILE)):
        own = {name: np.concatenate(values[first : first + EPISODES_PER_FILE]) for name, values in columns.items()}
        write(lerobot.DATA_PATH.format(**lerobot.file_position(number)), {name: to_column(own[name]) for name in own})

    index, stats = np.arange(episodes), {}
    table = {"episode_index": index, "tasks": [["Wave."]] * episodes, "length": np.full(episodes, frames)}
    table |= {"dataset_from_index": index * frames, "dataset_to_index": (index + 1) * frames}
    table |= dict.fromkeys(("data/chunk_index", "meta/episodes/chunk_index", "meta/episodes/file_index"), 0 * index)
    table["data/file_index"] = index // EPISODES_PER_FILE
    for name, values in columns.items():
        values = values.reshape(episodes, frames, -1)
        table |= {f"stats/{name}/{key}": each.tolist() for key, each in stats_of(values).items()}
        stats[name] = {
            key: each[0].tolist() for key, each in stats_of(values.reshape(1, episodes * frames, -1)).items()
        }
    write(lerobot.EPISODES_PATH.format(**lerobot.file_position(0)), table)

    features = {
        name: {"dtype": str(values.dtype), "shape": list(values.shape[2:] or [1]), "names": None}
        for name, values in columns.items()
    }
    lerobot.write_tasks(root / lerobot.TASKS_PATH, ["Wave."])
    (root / lerobot.STATS_PATH).write_text(json.dumps(stats))
    (root / lerobot.INFO_PATH).write_text(json.dumps(lerobot.info(features, "toy", FPS, episodes, episodes * frames)))
