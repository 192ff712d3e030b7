"""Reads back the frame tables that we wrote."""

from pathlib import Path

import pyarrow.parquet as pq

from manipkit.datasets.lewm import schema
from manipkit.datasets.manifest import SHARD_EPISODES


def frames_path(root: Path, config: str, shard: int) -> Path:
    """Give the path of a shard's frame table at one picture size."""
    return root / schema.FRAMES_PATH.format(config=config, shard=shard)


def read_pngs(root: Path, config: str, episode: int) -> list[bytes]:
    """Read the picture of each of an episode's rows. Each episode is one row group."""
    shard, row_group = divmod(episode, SHARD_EPISODES)
    with pq.ParquetFile(frames_path(root, config, shard)) as file:
        pixels = file.read_row_group(row_group, ["pixels"], use_threads=False)["pixels"]
    return pixels.combine_chunks().field("bytes").to_pylist()
