"""Reads an Arrow column as a matrix of numbers, however damaged the column is.

A cell is what one row holds in one column: a scalar, or lists that are nested to the feature's shape.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

EXACT_INTEGER_LIMIT = 2**53
"""The magnitude up to which a float64 holds every integer. A stored index or count beyond it is taken as damage."""

# A feature may declare a huge shape that few of its cells have. The matrix is made only if it has at most this many
# elements for each value that is really there, beyond a size that is always allowed.
_MAX_ELEMENTS_PER_VALUE = 1000
_ALWAYS_ALLOWED_ELEMENTS = 2**20


@dataclass
class Cells:
    """The numbers in a column, with masks of what is wrong. A mask that would be all False may be None."""

    values: np.ndarray | None
    """(rows, width) the flattened cells, with NaN for every element that is null or misshapen.

    None if the column holds no numbers, or if hardly any of its rows have the right shape.
    """
    null: np.ndarray | None = None
    """(rows, width) which elements are null, in the rows that are not misshapen."""
    misshapen: np.ndarray | None = None
    """(rows,) which rows have another shape than the feature declares."""


class _Flattened(NamedTuple):
    """The values that are left of a column when its lists are flattened, and the damaged lists are dropped."""

    values: pa.Array | None
    """None if no list is left."""
    positions: np.ndarray | None
    """(values,) where each value belongs in the flattened (rows, width) matrix. None if no list was dropped."""
    misshapen: np.ndarray
    """(rows,) which rows hold a list of the wrong length."""


def is_number(arrow_type: pa.DataType) -> bool:
    """Tell whether an Arrow type is a float, an integer or a boolean."""
    return pa.types.is_floating(arrow_type) or pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type)


def nesting(arrow_type: pa.DataType) -> tuple[int, pa.DataType]:
    """Return how many lists deep the values of an Arrow type lie, and the type of those values.

    Extension types and dictionary encoding are looked through.
    """
    if isinstance(arrow_type, pa.BaseExtensionType):
        return nesting(arrow_type.storage_type)
    if pa.types.is_dictionary(arrow_type):
        return nesting(arrow_type.value_type)
    if not _is_list(arrow_type):
        return 0, arrow_type
    depth, leaf_type = nesting(arrow_type.value_type)
    return depth + 1, leaf_type


def shape_of(cell: object) -> list[int]:
    """Return the shape of nested Python lists, going by the first entry at each level. A scalar gives []."""
    shape = []
    while isinstance(cell, list):
        shape.append(len(cell))
        cell = cell[0] if cell else None
    return shape


def read_cells(column: pa.Array, shape: tuple[int, ...]) -> Cells:
    """Read a column as a (rows, width) matrix, where `width` is the number of elements in `shape`.

    An undamaged column keeps its dtype. A damaged one becomes floating point, so that it can hold NaN.

    Args:
        column: The column, of any type.
        shape: The shape that the feature declares for a cell, where (1,) also allows a scalar. It is not trusted:
            nothing of that size is allocated until the data has been seen to have it.
    """
    row_count = len(column)
    depth, leaf_type = nesting(column.type)
    if not is_number(leaf_type):
        return Cells(None)
    is_scalar = depth == 0 and shape == (1,)
    if depth != len(shape) and not is_scalar:
        return Cells(None, misshapen=np.ones(row_count, bool))

    values, positions, misshapen = _flatten(column, shape[:depth])
    if values is None:
        return Cells(None, misshapen=misshapen)
    if positions is None and not values.null_count:
        return Cells(values.to_numpy(zero_copy_only=False).reshape(row_count, -1))

    width = math.prod(shape)
    if row_count * width > _MAX_ELEMENTS_PER_VALUE * len(values) + _ALWAYS_ALLOWED_ELEMENTS:
        return Cells(None, misshapen=misshapen)
    return _fill_gaps(values, positions, misshapen, width)


def _flatten(column: pa.Array, list_sizes: tuple[int, ...]) -> _Flattened:
    """Flatten one level of lists for each of `list_sizes`, dropping the lists that are null or of another size."""
    entries = _unwrap(column)
    entries_per_row = 1
    # This says where each entry would be if none had been dropped. It is not computed until one is.
    positions = None
    misshapen = np.zeros(len(column), bool)

    for size in list_sizes:
        has_fixed_size = pa.types.is_fixed_size_list(entries.type) and entries.type.list_size == size
        if not has_fixed_size or entries.null_count:
            lengths = entries.value_lengths().fill_null(-1).to_numpy()
            is_intact = lengths == size
            if not is_intact.all():
                if positions is None:
                    positions = np.arange(len(entries))
                is_null = lengths < 0
                misshapen_positions = positions[~is_intact & ~is_null]
                misshapen[misshapen_positions // entries_per_row] = True
                entries = entries.filter(pa.array(is_intact))
                positions = positions[is_intact]
        if len(entries) == 0:
            return _Flattened(None, None, misshapen)

        entries = _unwrap(entries.flatten())
        entries_per_row *= size
        if positions is not None:
            positions = (positions[:, None] * size + np.arange(size)).ravel()
    return _Flattened(entries, positions, misshapen)


def _fill_gaps(values: pa.Array, positions: np.ndarray | None, misshapen: np.ndarray, width: int) -> Cells:
    """Put the values that `_flatten` left into a (rows, width) matrix of NaN."""
    row_count = len(misshapen)
    destination = slice(None) if positions is None else positions

    _, leaf_type = nesting(values.type)
    dtype = np.float32 if leaf_type == pa.float32() else np.float64
    matrix = np.full(row_count * width, np.nan, dtype)
    matrix[destination] = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    is_missing = np.ones(row_count * width, bool)
    is_missing[destination] = values.is_null().to_numpy(zero_copy_only=False)
    is_null = is_missing.reshape(row_count, width) & ~misshapen[:, None]

    return Cells(
        values=matrix.reshape(row_count, width),
        null=is_null if is_null.any() else None,
        misshapen=misshapen if misshapen.any() else None,
    )


def _unwrap(column: pa.Array) -> pa.Array:
    """Return the plain array under an extension type or a dictionary encoding."""
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    if isinstance(column, pa.DictionaryArray):
        return column.dictionary_decode()
    return column


def _is_list(arrow_type: pa.DataType) -> bool:
    return pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type) or pa.types.is_fixed_size_list(arrow_type)
