"""NumPy arrays to Arrow columns and back, without pandas."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """One file, without the threads and the imports of `pq.read_table`."""
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        return file.read(columns, use_threads=False)


def to_column(values: np.ndarray) -> pa.Array:
    """Further axes become fixed-size lists, and named fields become a struct."""
    if values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(to_column(values.reshape(-1, *values.shape[2:])), values.shape[1])
    if names := values.dtype.names:
        return pa.StructArray.from_arrays([to_column(values[name]) for name in names], names)
    return pa.array(np.ascontiguousarray(values))


def to_ragged_column(rows: Sequence[np.ndarray]) -> pa.Array:
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, to_column(np.concatenate(rows)))


def from_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_fixed_size_list(column.type):
        inner = from_column(column.flatten())
        return inner.reshape(len(column), column.type.list_size, *inner.shape[1:])
    if pa.types.is_struct(column.type):
        fields = {field.name: from_column(part) for field, part in zip(column.type, column.flatten(), strict=True)}
        records = np.empty(len(column), [(name, part.dtype, part.shape[1:]) for name, part in fields.items()])
        for name, part in fields.items():
            records[name] = part
        return records
    values = column.to_numpy(zero_copy_only=False)
    return values.astype(str) if pa.types.is_string(column.type) else values


def from_ragged_column(column: pa.ChunkedArray) -> list[np.ndarray]:
    lists = column.combine_chunks()
    return np.split(from_column(lists.flatten()), np.cumsum(lists.value_lengths().to_numpy())[:-1])
