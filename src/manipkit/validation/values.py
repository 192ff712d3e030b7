"""Checks every cell, and hands on what is left: NaN in place of each value that is invalid or unknown."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from manipkit.datasets.reader.cells import Cells, is_number, nesting, read_cells, shape_of
from manipkit.datasets.reader.dataset import BOOKKEEPING, Dataset
from manipkit.datasets.reader.files import parquet
from manipkit.datasets.reader.rows import Piece, batches
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation import TOLERANCE_S
from manipkit.validation.contract import Contract
from manipkit.validation.metadata import TEXT
from manipkit.validation.placement import Describe, Placement


class Values:
    def __init__(self, dataset: Dataset, placement: Placement, contract: Contract, findings: Findings, partial: bool):
        self.unknown = 0
        self._dataset, self._placement, self._contract = dataset, placement, contract
        self._findings, self._partial = findings, partial
        self._numeric = dataset.numeric
        self._text = [name for name, feature in dataset.info.features.items() if feature.dtype in TEXT]
        self._first = self._rows = 0

    def pieces(self) -> Iterator[Piece]:
        placement = self._placement
        for file, self._first, stop in zip(
            placement.files, placement.file_bounds, placement.file_bounds[1:], strict=False
        ):
            first_of_file = self._first
            try:
                self._check_columns(file, self._episodes_in(first_of_file, stop))
                for batch in batches(self._dataset.root, file, {*self._numeric, *self._text}):
                    self._rows = len(batch)
                    yield len(batch), self._check_batch(batch)
                    self._first += len(batch)
            except Fault as fault:
                fault.episodes = self._episodes_in(first_of_file, stop)
                self._findings.take(fault)
            if self._first < stop:
                yield stop - self._first, {}

    def _episodes_in(self, start: int, stop: int) -> np.ndarray:
        bounds = self._placement.bounds
        return self._placement.index[np.searchsorted(bounds, start, "right") - 1 : np.searchsorted(bounds, stop)]

    def _check_columns(self, file: str, episodes: np.ndarray) -> None:
        dataset, features = self._dataset, self._dataset.info.features
        with parquet(dataset.root, file) as table:
            stored = table.schema_arrow.names
        declared = [name for name, feature in features.items() if feature.dtype != "video"]
        required = [name for name in BOOKKEEPING if not self._partial and dataset.layout != "lewm"]
        place: dict[str, Any] = {"file": file, "episodes": episodes, "episode": episodes[0] if len(episodes) else None}
        for name in dict.fromkeys(declared + required):
            if name not in stored:
                self._findings.add("column-missing", "no such column", "one in every data file", feature=name, **place)
        for name in stored:
            if name not in declared:
                self._findings.add("column-undeclared", "a column", "a feature for it", file=file, feature=name)

    def _check_batch(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        for name in (name for name in self._text if name in batch.schema.names):
            if nesting(batch[name].type)[1] not in (pa.string(), pa.large_string(), pa.null()):
                self._flag_all("dtype-mismatch", name, batch[name].type, "text")
            elif nesting(batch[name].type)[0] or self._dataset.info.features[name].shape != (1,):
                found = f"{batch[name].type} declared as {list(self._dataset.info.features[name].shape)}"
                self._flag_all("shape-mismatch", name, found, "one text in a row, and shape [1]")
            elif batch[name].null_count:
                self._flag("value-null", name, batch[name].is_null().to_numpy(False), lambda _: ("null", "text"))
        cells = {name: self._read(name, batch[name]) for name in batch.schema.names if name in self._numeric}
        return {name: self._judge(name, batch[name], cells) for name, each in cells.items() if each.values is not None}

    def _read(self, name: str, column: pa.Array) -> Cells:
        feature, (depth, leaf) = self._numeric[name], nesting(column.type)
        cells, shape = read_cells(column, feature.shape), list(feature.shape)
        expected = "a scalar, which shape [1] means" if shape == [1] else f"shape {shape}"

        def describe(row: int) -> tuple[str, str]:
            cell = column[row].as_py()
            return f"shape {shape_of(cell)}" if shape_of(cell) != shape else f"the ragged {cell}", expected

        if not is_number(leaf) and leaf != pa.null():
            self._flag_all("dtype-mismatch", name, column.type, feature.dtype)
        elif cells.misshapen is not None and cells.misshapen.any():
            self._flag("shape-mismatch" if cells.misshapen.all() else "vector-length", name, cells.misshapen, describe)
        elif depth and shape == [1]:
            self._flag_all("shape-mismatch", name, "a list of one", expected)
        elif cells.values is None:
            null = column.is_null().to_numpy(False) | (leaf == pa.null())
            self._flag("value-null", name, null, lambda _: ("null", expected))
        return cells

    def _judge(self, name: str, column: pa.Array, batch: dict[str, Cells]) -> np.ndarray:
        cells, term = batch[name], self._contract.get(name)
        values, null = cells.values, cells.null
        assert values is not None
        mask = batch[term.mask].values if term and term.mask in batch else None
        unknown = None if mask is None else np.broadcast_to(mask == 0, values.shape)
        finite = np.isfinite(values) if values.dtype.kind == "f" else None

        if unknown is not None and unknown.any():
            self.unknown += int(unknown.sum())
            self._flag_cells("value-unknown", name, unknown, values, "nothing, as it is masked")
            if null is not None:
                code = "snapshot-null" if self._partial else "unknown-null"
                self._flag_cells(code, name, null & unknown, None, "a number")
                null = null & ~unknown
            values = np.where(unknown, np.nan, values)
        if null is not None:
            whole = np.asarray(null.all(axis=1))
            self._flag("value-null", name, whole, lambda _: ("null", "a value"))
            self._flag_cells("value-null", name, null & ~whole[:, None], None, "a number")
        if finite is not None and not finite.all():
            explained = [each for each in (cells.null, unknown) if each is not None]
            explained += [] if cells.misshapen is None else [cells.misshapen[:, None]]
            self._flag_cells("value-nonfinite", name, ~sum(explained, finite), values, "a finite number")
            values = np.where(finite, values, np.nan)

        self._check_dtype(name, nesting(column.type)[1], values)
        if term and term.range != (None, None):
            low, high = term.bounds(values.dtype)
            self._flag_cells("contract-range", name, (values < low) | (values > high), values, list(term.range))
        return values

    def _check_dtype(self, name: str, stored: pa.DataType, values: np.ndarray) -> None:
        dtype = self._numeric[name].dtype
        declared = pa.type_for_alias(dtype)
        if stored == declared:
            return
        cast = values.astype("float32" if dtype == "float" else dtype)
        lost = (np.isinf(cast) if cast.dtype.kind == "f" else cast != values) & (values == values)
        if (name, dtype) == ("timestamp", "float16"):  # Frames are looked up by it.
            lost |= np.abs(cast - values) > TOLERANCE_S
        if lost.any():
            self._flag_cells("dtype-mismatch", name, lost, values, f"a value that {dtype} can hold")
        elif not self._findings.has("dtype-mismatch", feature=name):
            stored_name = {"halffloat": "float16", "float": "float32", "double": "float64"}.get(str(stored), stored)
            self._flag_all("dtype-cast" if name in BOOKKEEPING else "dtype-differs", name, stored_name, dtype)

    def _flag(self, code: str, name: str, wrong: np.ndarray, describe: Describe) -> None:
        rows = np.flatnonzero(wrong)
        self._placement.flag(self._findings, code, self._first + rows, lambda place: describe(rows[place]), name)

    def _flag_all(self, code: str, name: str, found: object, expected: object) -> None:
        self._flag(code, name, np.ones(self._rows, bool), lambda _: (found, expected))

    def _flag_cells(self, code: str, name: str, wrong: np.ndarray, values: np.ndarray | None, expected: object) -> None:
        rows, elements = np.nonzero(wrong)

        def describe(place: int) -> tuple[str, object]:
            value = "null" if values is None else f"{float(values[rows[place], elements[place]]):.7g}"
            return f"{value} at element {elements[place]}" if wrong.shape[1] > 1 else value, expected

        self._placement.flag(self._findings, code, self._first + rows, describe, name)
