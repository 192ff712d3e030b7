"""Writes the Parquet file that holds the rows of a LeRobot shard."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

# Rows of numbers alone never reach this size in a shard, but rows with images do.
_BYTES_PER_ROW_GROUP = 1 << 26
_IMAGE_TYPE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


class DataFileWriter:
    """Joins the rows of episodes into one file, which is complete when the `with` block ends."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0

    def append(self, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> None:
        """Add the rows of one episode."""
        rows = pa.table(columns)
        self._waiting.append(rows)
        self._waiting_bytes += rows.get_total_buffer_size()
        if self._waiting_bytes >= _BYTES_PER_ROW_GROUP:
            self._flush()

    def _flush(self) -> None:
        if not self._waiting:
            return
        rows = pa.concat_tables(self._waiting)
        if self._writer is None:
            self._writer = pq.ParquetWriter(self._path, rows.schema)
        self._writer.write_table(rows)
        self._waiting = []
        self._waiting_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._flush()
        finally:
            if self._writer is not None:
                self._writer.close()


def image_column(files: Sequence[bytes]) -> pa.Array | pa.ChunkedArray:
    """Store the contents of image files as Hugging Face's `datasets` does."""
    return pa.array([{"bytes": content, "path": None} for content in files], _IMAGE_TYPE)
