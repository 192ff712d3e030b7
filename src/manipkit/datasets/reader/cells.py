"""An Arrow column of any damage as a matrix, in which whatever is not a value is NaN."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa


@dataclass
class Cells:
    values: np.ndarray | None
    """(rows, width). None if it holds no numbers, or if most rows do not have the shape."""
    null: np.ndarray | None = None
    """(rows, width)"""
    misshapen: np.ndarray | None = None
    """(rows,)"""


def unwrap(column: pa.Array) -> pa.Array:
    """The plain array under an extension type or a dictionary."""
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def nesting(kind: pa.DataType) -> tuple[int, pa.DataType]:
    """How many lists deep the values lie, and their type."""
    if isinstance(kind, pa.BaseExtensionType):
        return nesting(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return nesting(kind.value_type)
    if not is_list(kind):
        return 0, kind
    depth, leaf = nesting(kind.value_type)
    return depth + 1, leaf


def shape_of(cell: object) -> list[int]:
    """Of a Python value, going by its first entries."""
    return [len(cell), *shape_of(cell[0] if cell else None)] if isinstance(cell, list) else []


def read_cells(column: pa.Array, shape: tuple[int, ...]) -> Cells:
    """Nothing is allocated by `shape` until the data has been seen to have it."""
    rows, (depth, leaf) = len(column), nesting(column.type)
    if not is_number(leaf):
        return Cells(None)
    if depth != len(shape) and (depth or shape != (1,)):
        return Cells(None, misshapen=np.ones(rows, bool))

    # `slots` are the places in the result of the entries that are still sound. None means all of them.
    column, slots, misshapen, span = unwrap(column), None, np.zeros(rows, bool), 1
    for size in shape[:depth]:
        fixed = pa.types.is_fixed_size_list(column.type) and column.type.list_size == size
        if not fixed or column.null_count:
            lengths = column.value_lengths().fill_null(-1).to_numpy()
            if (lengths != size).any():
                slots = np.arange(len(column)) if slots is None else slots
                misshapen[slots[(lengths != size) & (lengths >= 0)] // span] = True
                column, slots = column.filter(pa.array(lengths == size)), slots[lengths == size]
        if not len(column):
            return Cells(None, misshapen=misshapen)
        slots = None if slots is None else (slots[:, None] * size + np.arange(size)).ravel()
        column, span = unwrap(column.flatten()), span * size

    if slots is None and not column.null_count:
        return Cells(column.to_numpy(zero_copy_only=False).reshape(rows, -1))
    if rows * math.prod(shape) > 1000 * len(column) + 2**20:
        return Cells(None, misshapen=misshapen)
    where = slice(None) if slots is None else slots
    values, null = np.full(rows * span, np.nan, "f4" if leaf == pa.float32() else "f8"), np.ones(rows * span, bool)
    values[where] = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    null[where] = column.is_null().to_numpy(zero_copy_only=False)
    null = null.reshape(rows, span) & ~misshapen[:, None]
    return Cells(values.reshape(rows, span), null if null.any() else None, misshapen if misshapen.any() else None)
