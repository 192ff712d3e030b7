"""Reads back the frame tables of a `lewm` dataset that manipkit wrote."""

from pathlib import Path

import pyarrow.parquet as pq

from manipkit.datasets.lewm import schema
from manipkit.datasets.manifest import SHARD_EPISODES


def frame_table_path(root: Path, config: str, shard: int) -> Path:
    """Return the path of a shard's frame table. `config` is the key of its image size in `schema.CONFIGS`."""
    return root / schema.FRAMES_PATH.format(config=config, shard=shard)


def read_pngs(root: Path, config: str, episode: int) -> list[bytes]:
    """Read the PNG in each of an episode's rows, without decoding it.

    Args:
        root: The dataset's folder.
        config: The key of the image size in `schema.CONFIGS`.
        episode: The episode's index in the dataset.
    """
    # Each episode is one row group of its shard's table.
    shard, row_group = divmod(episode, SHARD_EPISODES)
    with pq.ParquetFile(frame_table_path(root, config, shard)) as file:
        table = file.read_row_group(row_group, ["pixels"], use_threads=False)
    return table["pixels"].combine_chunks().field("bytes").to_pylist()
