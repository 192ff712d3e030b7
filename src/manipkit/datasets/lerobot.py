"""The fixed parts of the LeRobot formats. We write v3.0, and read v2 too."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.schema.signals import Signal
from manipkit.schema.sizes import Size

INFO_PATH = "meta/info.json"
STATS_PATH = "meta/stats.json"
TASKS_PATH = "meta/tasks.parquet"
# The official merge tool assumes these templates, whatever `info.json` says.
_CHUNK_AND_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA_PATH = f"data/{_CHUNK_AND_FILE}.parquet"
EPISODES_PATH = f"meta/episodes/{_CHUNK_AND_FILE}.parquet"
VIDEO_PATH = f"videos/{{video_key}}/{_CHUNK_AND_FILE}.mp4"
FILES_PER_CHUNK = 1000
# The loader reads whatever these match, in sorted order.
DATA_GLOB, EPISODES_GLOB = "data/*/*.parquet", "meta/episodes/*/*.parquet"

V2_EPISODES_PATH = "meta/episodes.jsonl"
V2_TASKS_PATH = "meta/tasks.jsonl"
V2_STATS_PATH = "meta/episodes_stats.jsonl"
V2_DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
V2_VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

INDEX_COLUMNS = ("frame_index", "episode_index", "index", "task_index")


def file_position(number: int, per_chunk: int = FILES_PER_CHUNK) -> dict[str, int]:
    return {"chunk_index": number // per_chunk, "file_index": number % per_chunk}


def v2_path(template: str, episode: int, chunk_size: int, **fields: str) -> str:
    return template.format(episode_chunk=episode // chunk_size, episode_index=episode, **fields)


def scalar_feature(dtype: str) -> dict[str, Any]:
    return {"dtype": dtype, "shape": [1], "names": None}


def vector_feature(signal: Signal) -> dict[str, Any]:
    return {"dtype": "float32", "shape": [math.prod(signal.shape)], "names": signal.names}


def video_feature(size: Size, fps: int, encoding: dict[str, Any]) -> dict[str, Any]:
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


def info(features: dict[str, Any], robot: str, fps: int, episodes: int, frames: int) -> dict[str, Any]:
    """For a dataset of one task. The loader warns of any further key, so ours live elsewhere."""
    return {
        "codebase_version": "v3.0",
        "robot_type": robot,
        "fps": fps,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": 1,
        "splits": {"train": f"0:{episodes}"},
        "chunks_size": FILES_PER_CHUNK,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
        "features": features,
    }


def write_tasks(path: Path, texts: Sequence[str], others: Mapping[str, Sequence[Any]] | None = None) -> None:
    """The text must be the pandas index, or the loader hands out each task as a number."""

    def column(name: str, pandas_type: str, numpy_type: str) -> dict[str, Any]:
        return {
            "name": name,
            "field_name": name,
            "pandas_type": pandas_type,
            "numpy_type": numpy_type,
            "metadata": None,
        }

    pandas = {
        "index_columns": ["task"],
        "column_indexes": [],
        "columns": [column("task_index", "int64", "int64"), column("task", "unicode", "object")],
    }
    columns = {"task_index": range(len(texts)), "task": texts, **(others or {})}
    pq.write_table(pa.table(columns, metadata={"pandas": json.dumps(pandas)}), path)
