"""Reads the columns of a `lewm` frame table, and finds the rows in which they are wrong."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from manipkit.datasets.arrow import from_column
from manipkit.datasets.lewm import schema
from manipkit.datasets.reader.files import open_parquet
from manipkit.runtime.findings import Fault
from manipkit.validation.values import missing_column

Columns = dict[str, np.ndarray]
"""Every column of a frame table except `pixels`, each as (rows,) or (rows, width)."""

_COLUMN_NAMES = [name for name in schema.FRAMES if name != "pixels"]


def read_columns(root: Path, file: str, expected_rows: int) -> Columns:
    """Read one file of a frame table, in the types that the layout defines.

    Raises:
        Fault: If the file is damaged, has the wrong number of rows, lacks a column, or holds a null.
    """
    with open_parquet(root, file) as parquet_file:
        stored_rows = parquet_file.metadata.num_rows
        if stored_rows != expected_rows:
            raise Fault("lewm-configs", f"{stored_rows} rows", expected_rows, file)

        stored_schema = parquet_file.schema_arrow
        for name in schema.FRAMES:
            if name not in stored_schema.names:
                raise missing_column(name, file)
        # Without this mark, the `datasets` library hands out the PNG's bytes and not an image.
        metadata = stored_schema.metadata or {}
        if b"Image" not in metadata.get(b"huggingface", b""):
            raise Fault("dtype-mismatch", "plain bytes", "a column marked as an Image", file, feature="pixels")

        types = pa.schema(schema.FRAME_SCHEMA.field(name) for name in _COLUMN_NAMES)
        table = parquet_file.read(_COLUMN_NAMES, use_threads=False).select(_COLUMN_NAMES).cast(types)
        table.validate(full=True)
        for name in _COLUMN_NAMES:
            if table[name].null_count:
                raise Fault("value-null", "null", "a value", file, feature=name)
        return {name: from_column(table[name]) for name in _COLUMN_NAMES}


def first_marked_row(mask: np.ndarray) -> int | None:
    """Return the first row in which a (rows, ...) mask has a true value, or None if it has none."""
    if not mask.any():
        return None
    rows, *_ = np.nonzero(mask)
    return int(rows[0])
