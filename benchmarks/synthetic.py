"""Writes a numeric LeRobot v3.0 dataset of any size, with all the statistics that the official writer stores."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets import lerobot
from manipkit.datasets.arrow import to_column
from manipkit.datasets.stats import QUANTILES

FPS = 30
EPISODES_PER_FILE = 2500
ACTION_LEAD_FRAMES = 2
INSTRUCTION = "Wave."


def trajectories(rng, episodes, frames, width, motion):
    """Draw (episodes, frames + 2, width) values. The two extra frames let actions run ahead of states.

    Args:
        rng: The random generator.
        episodes: The number of episodes.
        frames: The number of frames in each episode.
        width: The number of values in each frame.
        motion: `smooth` for sine waves, `noise` for white noise, and any other name for a random walk.
    """
    length = frames + ACTION_LEAD_FRAMES
    per_episode = (episodes, 1, width)
    if motion == "smooth":
        time = np.arange(length)[:, None] / FPS
        amplitude = rng.uniform(0.3, 1, per_episode)
        angular_frequency = rng.uniform(0.5, 4, per_episode)
        phase = rng.uniform(0, 7, per_episode)
        return amplitude * np.sin(angular_frequency * time + phase)

    noise = rng.normal(size=(episodes, length, width))
    if motion == "noise":
        return noise
    start = rng.normal(size=per_episode)
    return start + 0.05 * noise.cumsum(axis=1)


def write_dataset(root, episodes, frames, width=14, motion="smooth"):
    """Write a dataset of `trajectories`, in which each action is the state of two frames later."""
    values = trajectories(np.random.default_rng(0), episodes, frames, width, motion).astype(np.float32)
    write_arrays(root, values[:, :-ACTION_LEAD_FRAMES], values[:, ACTION_LEAD_FRAMES:])


def write_arrays(root, state, action, names=None, fps=FPS):
    """Write a dataset with these states and actions, each of which has the shape (episodes, frames, width).

    `names` are those of the values, in both.
    """
    episodes, frames, _ = state.shape
    episode_index, frame_index = np.indices((episodes, frames))
    columns = {
        "observation.state": state,
        "action": action,
        "timestamp": (frame_index / fps).astype(np.float32),
        "frame_index": frame_index,
        "episode_index": episode_index,
        "index": episode_index * frames + frame_index,
        "task_index": np.zeros_like(frame_index),
    }
    _write_data_files(root, columns, episodes)
    _write_episode_table(root, columns, episodes, frames)
    _write_dataset_stats(root, columns, episodes * frames)
    _write_info(root, columns, episodes, frames, names, fps)
    lerobot.write_tasks(root / lerobot.TASKS_PATH, [INSTRUCTION])


def _write_data_files(root, columns, episodes):
    for file_number, first in enumerate(range(0, episodes, EPISODES_PER_FILE)):
        in_file = slice(first, first + EPISODES_PER_FILE)
        table = {name: to_column(np.concatenate(values[in_file])) for name, values in columns.items()}
        _write_table(root / lerobot.DATA_PATH.format(**lerobot.file_position(file_number)), table)


def _write_episode_table(root, columns, episodes, frames):
    index = np.arange(episodes)
    zeros = np.zeros_like(index)
    table = {
        "episode_index": index,
        "tasks": [[INSTRUCTION]] * episodes,
        "length": np.full(episodes, frames),
        "dataset_from_index": index * frames,
        "dataset_to_index": (index + 1) * frames,
        "data/chunk_index": zeros,
        "meta/episodes/chunk_index": zeros,
        "meta/episodes/file_index": zeros,
        "data/file_index": index // EPISODES_PER_FILE,
    }
    for name, values in columns.items():
        for key, per_episode in _stats_of(values.reshape(episodes, frames, -1)).items():
            table[f"stats/{name}/{key}"] = per_episode.tolist()
    _write_table(root / lerobot.EPISODES_PATH.format(**lerobot.file_position(0)), table)


def _write_dataset_stats(root, columns, rows):
    stats = {}
    for name, values in columns.items():
        as_one_group = values.reshape(1, rows, -1)
        stats[name] = {key: per_group[0].tolist() for key, per_group in _stats_of(as_one_group).items()}
    (root / lerobot.STATS_PATH).write_text(json.dumps(stats))


def _write_info(root, columns, episodes, frames, names, fps):
    features = {
        name: {"dtype": str(values.dtype), "shape": list(values.shape[2:] or [1]), "names": None}
        for name, values in columns.items()
    }
    features["observation.state"]["names"] = features["action"]["names"] = names
    info = lerobot.info(features, "toy", fps, episodes, episodes * frames)
    (root / lerobot.INFO_PATH).write_text(json.dumps(info))


def _stats_of(values):
    """Give LeRobot's statistics of (groups, rows, width) values, each with one entry for each group."""
    values = values.astype(float)
    groups, rows, _ = values.shape
    quantiles = np.quantile(values, list(QUANTILES.values()), axis=1)
    return {
        "min": values.min(axis=1),
        "max": values.max(axis=1),
        "mean": values.mean(axis=1),
        "std": values.std(axis=1),
        "count": np.full((groups, 1), rows),
        **dict(zip(QUANTILES, quantiles, strict=True)),
    }


def _write_table(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
