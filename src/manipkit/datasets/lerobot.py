"""The paths and metadata that the LeRobot formats fix. manipkit records v3.0, and also reads v2.0 and v2.1.

Every path is relative to the dataset's folder. "The loader" is LeRobot's own `LeRobotDataset`.
"""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.schema.sizes import Size

INFO_PATH = "meta/info.json"
STATS_PATH = "meta/stats.json"
TASKS_PATH = "meta/tasks.parquet"

# LeRobot's merge tool assumes these templates, whatever `info.json` says.
_CHUNK_AND_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA_PATH = f"data/{_CHUNK_AND_FILE}.parquet"
EPISODES_PATH = f"meta/episodes/{_CHUNK_AND_FILE}.parquet"
VIDEO_PATH = f"videos/{{video_key}}/{_CHUNK_AND_FILE}.mp4"

FILES_PER_CHUNK = 1000
"""How many files go into one chunk, which is LeRobot's word for a numbered folder."""

# The loader reads whatever these patterns match, in sorted order.
DATA_GLOB = "data/*/*.parquet"
EPISODES_GLOB = "meta/episodes/*/*.parquet"

# In v2, each episode has its own files, and the metadata tables are JSON Lines.
V2_EPISODES_PATH = "meta/episodes.jsonl"
V2_TASKS_PATH = "meta/tasks.jsonl"
V2_STATS_PATH = "meta/episodes_stats.jsonl"
V2_DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
V2_VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

INDEX_COLUMNS = ("frame_index", "episode_index", "index", "task_index")
"""The integer columns that every data file has."""


def file_position(number: int, per_chunk: int = FILES_PER_CHUNK) -> dict[str, int]:
    """Return the `chunk_index` and `file_index` that fill a v3.0 path template.

    Args:
        number: The file's number, counted from 0 over all chunks.
        per_chunk: How many files a chunk holds.
    """
    chunk_index, file_index = divmod(number, per_chunk)
    return {"chunk_index": chunk_index, "file_index": file_index}


def v2_path(template: str, episode: int, chunk_size: int, **fields: str) -> str:
    """Fill a v2 path template for one episode.

    Args:
        template: A template such as `V2_DATA_PATH`.
        episode: The episode's index.
        chunk_size: How many episodes a chunk holds.
        **fields: The template's other fields, such as `video_key`.
    """
    return template.format(episode_chunk=episode // chunk_size, episode_index=episode, **fields)


def scalar_feature(dtype: str) -> dict[str, Any]:
    """Return the entry in `info.json` of a feature that has one value in each row."""
    return {"dtype": dtype, "shape": [1], "names": None}


def vector_feature(shape: Sequence[int], names: Sequence[str] | None) -> dict[str, Any]:
    """Return the entry in `info.json` of an array, which is stored as a flat float32 vector."""
    return {"dtype": "float32", "shape": [math.prod(shape)], "names": names}


def video_feature(size: Size, fps: int, encoding: dict[str, Any]) -> dict[str, Any]:
    """Return the entry in `info.json` of a camera that is stored as video.

    Args:
        size: The size of its images, in pixels.
        fps: Its frame rate.
        encoding: The encoder's settings, from `Encoding.info`.
    """
    return {
        "dtype": "video",
        "shape": [size.height, size.width, encoding["video.channels"]],
        "names": ["height", "width", "channels"],
        "info": {
            "video.height": size.height,
            "video.width": size.width,
            "video.fps": fps,
            "has_audio": False,
            **encoding,
        },
    }


def info(
    features: dict[str, Any], robot: str | None, fps: int, episodes: int, frames: int, tasks: int = 1
) -> dict[str, Any]:
    """Return the content of `info.json` for a v3.0 dataset.

    The loader warns of any key that it does not know, so manipkit's own metadata goes into the manifest.

    Args:
        features: The entry of each feature, by name.
        robot: The robot's type.
        fps: The number of rows in a second.
        episodes: The number of episodes.
        frames: The number of rows, over all episodes.
        tasks: The number of instructions in the task table.
    """
    return {
        "codebase_version": "v3.0",
        "robot_type": robot,
        "fps": fps,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": tasks,
        "splits": {"train": f"0:{episodes}"},
        "chunks_size": FILES_PER_CHUNK,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
        "features": features,
    }


def write_tasks(path: Path, texts: Sequence[str], extra_columns: Mapping[str, Sequence[Any]] | None = None) -> None:
    """Write the task table of a v3.0 dataset.

    Args:
        path: The file to write.
        texts: The instruction of each task, in the order of `task_index`.
        extra_columns: Further columns by name, each with a value for every task.
    """
    # The text must be the pandas index, or the loader hands out each task as a number.
    pandas_metadata = {
        "index_columns": ["task"],
        "column_indexes": [],
        "columns": [
            _pandas_column("task_index", pandas_type="int64", numpy_type="int64"),
            _pandas_column("task", pandas_type="unicode", numpy_type="object"),
        ],
    }
    columns: dict[str, Sequence[Any]] = {"task_index": range(len(texts)), "task": texts}
    if extra_columns:
        columns.update(extra_columns)
    table = pa.table(columns, metadata={"pandas": json.dumps(pandas_metadata)})
    pq.write_table(table, path)


def _pandas_column(name: str, pandas_type: str, numpy_type: str) -> dict[str, Any]:
    """Describe a column as pandas does in the metadata of a Parquet file."""
    return {
        "name": name,
        "field_name": name,
        "pandas_type": pandas_type,
        "numpy_type": numpy_type,
        "metadata": None,
    }
