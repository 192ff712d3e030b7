"""Tables that span a dataset. Each shard commits its part, and the parts are joined at the end."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets.arrow import read_table
from manipkit.datasets.folder import StagingArea
from manipkit.runtime.batches import batched

_SHARDS_PER_ROW_GROUP = 10


def write_part(stage: StagingArea, name: str, shard: int, table: pa.Table) -> None:
    pq.write_table(table, stage.path(part_path(name, shard)), compression="zstd")


def read_part(root: Path, name: str, shard: int) -> pa.Table:
    return read_table(root / part_path(name, shard))


def join_parts(root: Path, name: str, shards: range, destination: Path) -> None:
    with pq.ParquetWriter(destination, pq.read_schema(root / part_path(name, 0))) as writer:
        for group in batched(shards, _SHARDS_PER_ROW_GROUP):
            writer.write_table(pa.concat_tables(read_part(root, name, shard) for shard in group))


def part_path(name: str, shard: int) -> str:
    """Give the name in the dataset of a shard's part of a table."""
    return f"meta/manipkit/rows-{name}-{shard:05d}.parquet"
