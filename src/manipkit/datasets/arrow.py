"""Converts NumPy arrays to Arrow columns and back, without pandas."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """Read one Parquet file and verify its checksums, without the threads and the imports of `pq.read_table`.

    Args:
        path: The file to read.
        columns: The names of the columns to read, or None for all.
    """
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        return file.read(columns, use_threads=False)


def to_column(values: np.ndarray) -> pa.Array:
    """Convert an array to an Arrow column.

    Args:
        values: (rows, ...) of any plain or structured dtype. Each axis after the first becomes a fixed-size list, and
            the fields of a structured dtype become a struct.
    """
    if values.ndim > 1:
        _, list_size, *entry_shape = values.shape
        entries = to_column(values.reshape(-1, *entry_shape))
        return pa.FixedSizeListArray.from_arrays(entries, list_size)
    field_names = values.dtype.names
    if field_names:
        fields = [to_column(values[name]) for name in field_names]
        return pa.StructArray.from_arrays(fields, field_names)
    return pa.array(np.ascontiguousarray(values))


def from_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Convert a column that `to_column` made back to its (rows, ...) array."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_fixed_size_list(column.type):
        entries = from_column(column.flatten())
        return entries.reshape(len(column), column.type.list_size, *entries.shape[1:])
    if pa.types.is_struct(column.type):
        return _from_struct_column(column)
    values = column.to_numpy(zero_copy_only=False)
    if pa.types.is_string(column.type):
        return values.astype(str)
    return values


def to_ragged_column(cells: Sequence[np.ndarray]) -> pa.Array:
    """Convert arrays of different lengths to a column of lists, with one row for each array.

    Args:
        cells: (length, ...) arrays that differ only in their length.
    """
    lengths = [len(cell) for cell in cells]
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    entries = to_column(np.concatenate(cells))
    return pa.ListArray.from_arrays(offsets, entries)


def from_ragged_column(column: pa.ChunkedArray) -> list[np.ndarray]:
    """Convert a column that `to_ragged_column` made back to its (length, ...) arrays."""
    lists = column.combine_chunks()
    entries = from_column(lists.flatten())
    stops = np.cumsum(lists.value_lengths().to_numpy())
    return np.split(entries, stops[:-1])


def _from_struct_column(column: pa.StructArray) -> np.ndarray:
    fields = {field.name: from_column(child) for field, child in zip(column.type, column.flatten(), strict=True)}
    dtype = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
    records = np.empty(len(column), dtype)
    for name, values in fields.items():
        records[name] = values
    return records
