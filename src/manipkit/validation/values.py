"""Checks every cell of the data files, and passes on the values with NaN for each one that is invalid or unknown."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manipkit.datasets.language import PERSISTENT_COLUMN
from manipkit.datasets.reader.cells import Cells, is_number, nesting, read_cells, shape_of
from manipkit.datasets.reader.dataset import BOOKKEEPING_COLUMNS, Dataset
from manipkit.datasets.reader.files import open_parquet
from manipkit.datasets.reader.rows import Piece, read_batches
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation import TIMESTAMP_TOLERANCE_S
from manipkit.validation.codes import COUNTED_COLUMNS, REPAIR
from manipkit.validation.contract import Contract
from manipkit.validation.metadata import TEXT_DTYPES, is_language_column
from manipkit.validation.placement import Describe, Placement

_BINARY_TYPES = (pa.binary(), pa.large_binary())
_NUMPY_NAMES_OF_ARROW_TYPES = {"halffloat": "float16", "float": "float32", "double": "float64"}


class ValueCheck:
    """Reads the data files, and checks each cell's type, shape and value.

    Attributes:
        unknown_values: The number of values read so far that the contract's masks mark as unknown.
    """

    def __init__(
        self, dataset: Dataset, placement: Placement, contract: Contract, findings: Findings, is_snapshot: bool
    ) -> None:
        self.unknown_values = 0
        self._dataset = dataset
        self._placement = placement
        self._contract = contract
        self._findings = findings
        self._is_snapshot = is_snapshot
        self._numeric_features = dataset.numeric_features
        features = dataset.info.features
        self._text_features = [name for name, feature in features.items() if feature.dtype in TEXT_DTYPES]
        self._language_features = [name for name, feature in features.items() if is_language_column(name, feature)]
        # The rows of the batch that is being checked, counted through all of the files.
        self._batch_rows = range(0)

    def checked_pieces(self) -> Iterator[Piece]:
        """Stream the rows, and check each batch as it is read.

        Yields:
            A number of rows, and the (rows, width) values of each numeric feature that could be read. Rows that a
            damaged file does not deliver are yielded with no values, so that later rows keep their numbers.
        """
        file_bounds = self._placement.file_bounds.tolist()
        for number, file in enumerate(self._placement.files):
            yield from self._check_file(file, start=file_bounds[number], stop=file_bounds[number + 1])

    def _check_file(self, file: str, start: int, stop: int) -> Iterator[Piece]:
        episodes = self._episodes_in_rows(start, stop)
        next_row = start
        try:
            self._check_column_names(file, episodes)
            names = {*self._numeric_features, *self._text_features, *self._language_features}
            for batch in read_batches(self._dataset.root, file, names):
                self._batch_rows = range(next_row, next_row + len(batch))
                yield len(batch), self._check_batch(batch)
                next_row += len(batch)
        except Fault as fault:
            fault.episodes = episodes
            self._findings.add_fault(fault)
        if next_row < stop:
            yield stop - next_row, {}

    def _episodes_in_rows(self, start: int, stop: int) -> np.ndarray:
        first = np.searchsorted(self._placement.bounds, start, "right") - 1
        end = np.searchsorted(self._placement.bounds, stop)
        return self._placement.episode_indices[first:end]

    def _check_column_names(self, file: str, episodes: np.ndarray) -> None:
        dataset = self._dataset
        with open_parquet(dataset.root, file) as table:
            schema = table.schema_arrow
        stored = schema.names

        declared = [name for name, feature in dataset.info.features.items() if feature.dtype != "video"]
        required = list(declared)
        if not self._is_snapshot and dataset.layout != "lewm":
            required += [name for name in BOOKKEEPING_COLUMNS if name not in declared]

        for name in required:
            if name not in stored:
                fault = missing_column(name, file)
                fault.episode = episodes[0] if len(episodes) else None
                fault.episodes = episodes
                fault.fix = REPAIR if name in COUNTED_COLUMNS else None
                self._findings.add_fault(fault)
        for name in dataset.cameras("image"):
            if name in stored and dataset.layout != "lewm" and schema.types[stored.index(name)] in _BINARY_TYPES:
                self._findings.add(
                    "image-binary", "plain bytes", "a struct", file=file, feature=name, episodes=episodes
                )
        for name in stored:
            if name not in declared:
                expected = "a feature for it in meta/info.json"
                self._findings.add("column-undeclared", "a column", expected, file=file, feature=name)

    def _check_batch(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        column_names = batch.schema.names
        for name in self._text_features:
            if name in column_names:
                self._check_text(name, batch[name])
        for name in self._language_features:
            if name in column_names:
                self._check_labels(name, batch[name])

        # Every column is read before any is checked, because one column may be the mask of another.
        cells_by_feature = {}
        for name in column_names:
            if name in self._numeric_features:
                cells_by_feature[name] = self._read_numbers(name, batch[name])

        checked = {}
        for name, cells in cells_by_feature.items():
            if cells.values is not None:
                checked[name] = self._check_numbers(name, batch[name].type, cells_by_feature)
        return checked

    def _check_text(self, name: str, column: pa.Array) -> None:
        shape = self._dataset.info.features[name].shape
        list_depth, value_type = nesting(column.type)
        if value_type not in (pa.string(), pa.large_string(), pa.null()):
            self._report_batch("dtype-mismatch", name, column.type, "text")
        elif list_depth > 0 or shape != (1,):
            found = f"{column.type} declared as {list(shape)}"
            self._report_batch("shape-mismatch", name, found, "one string in each row, and shape [1]")
        elif column.null_count:
            self._report_rows("value-null", name, _null_rows(column), lambda _: ("null", "text"))

    def _check_labels(self, name: str, column: pa.Array) -> None:
        """Check that a language column lists labels, and that each lasting label says when it begins."""
        is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
        label_type = column.type.value_type if is_list else column.type
        if pa.types.is_null(label_type):  # This is how LeRobot stores a column that has no label at all.
            return
        needs_times = name == PERSISTENT_COLUMN
        required_fields = ("role", "content", "style", "timestamp") if needs_times else ("role", "content", "style")
        field_types = {field.name: field.type for field in label_type} if pa.types.is_struct(label_type) else {}
        if not is_list or not field_types.keys() >= set(required_fields):
            self._report_batch(
                "dtype-mismatch", name, column.type, f"lists of labels with {', '.join(required_fields)}"
            )
        elif needs_times:
            self._check_label_times(name, column)

    def _check_label_times(self, name: str, column: pa.Array) -> None:
        times = pc.struct_field(column.flatten(), "timestamp")
        if not is_number(times.type) and not pa.types.is_null(times.type):
            self._report_batch("dtype-mismatch", name, f"timestamps of {times.type}", "seconds")
            return
        seconds = times.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)  # A null becomes NaN.
        row_of_label = pc.list_parent_indices(column).to_numpy()
        is_wrong = np.zeros(len(column), bool)
        is_wrong[row_of_label[~np.isfinite(seconds)]] = True
        self._report_rows("value-nonfinite", name, is_wrong, lambda _: ("a label with no time", "its start in seconds"))

    def _read_numbers(self, name: str, column: pa.Array) -> Cells:
        """Read a numeric column, and report it if it does not hold numbers of the declared shape."""
        feature = self._numeric_features[name]
        cells = read_cells(column, feature.shape)
        list_depth, value_type = nesting(column.type)
        is_scalar = feature.shape == (1,)
        expected = "a scalar, which shape [1] means" if is_scalar else f"shape {list(feature.shape)}"

        def describe_shape(row: int) -> tuple[str, str]:
            cell = column[row].as_py()
            # `shape_of` goes by the first entries, so a ragged cell can seem to have the right shape.
            if shape_of(cell) == list(feature.shape):
                return f"the ragged {cell}", expected
            return f"shape {shape_of(cell)}", expected

        if not is_number(value_type) and value_type != pa.null():
            self._report_batch("dtype-mismatch", name, column.type, feature.dtype)
        elif cells.misshapen is not None and cells.misshapen.any():
            code = "shape-mismatch" if cells.misshapen.all() else "vector-length"
            self._report_rows(code, name, cells.misshapen, describe_shape)
        elif list_depth > 0 and is_scalar:
            self._report_batch("shape-mismatch", name, "a list of one value", expected)
        elif value_type == pa.null():
            self._report_batch("value-null", name, "null", expected)
        elif cells.values is None:
            self._report_rows("value-null", name, _null_rows(column), lambda _: ("null", expected))
        return cells

    def _check_numbers(self, name: str, column_type: pa.DataType, cells_by_feature: dict[str, Cells]) -> np.ndarray:
        """Check a feature's values, and return them as (rows, width) with NaN for the invalid and the unknown."""
        cells = cells_by_feature[name]
        values = cells.values
        assert values is not None

        is_unknown = self._find_unknown(name, values.shape, cells_by_feature)
        if is_unknown is not None:
            self.unknown_values += int(is_unknown.sum())
            self._report_cells("value-unknown", name, is_unknown, values, "nothing, as the value is masked")
            values = np.where(is_unknown, np.nan, values)
        if cells.null is not None:
            self._report_nulls(name, cells.null, is_unknown)
        values = self._check_finite(name, values, cells, is_unknown)

        _, value_type = nesting(column_type)
        self._check_dtype(name, value_type, values)
        self._check_range(name, values)
        return values

    def _find_unknown(self, name: str, shape: tuple[int, ...], cells_by_feature: dict[str, Cells]) -> np.ndarray | None:
        """Return a (rows, width) mask of the values that the contract marks as unknown, or None if there are none."""
        term = self._contract.get(name)
        if term is None or term.mask not in cells_by_feature:
            return None
        mask = cells_by_feature[term.mask].values
        if mask is None:
            return None
        is_unknown = np.broadcast_to(mask == 0, shape)
        return is_unknown if is_unknown.any() else None

    def _report_nulls(self, name: str, is_null: np.ndarray, is_unknown: np.ndarray | None) -> None:
        if is_unknown is not None:
            code = "snapshot-null" if self._is_snapshot else "unknown-null"
            self._report_cells(code, name, is_null & is_unknown, None, "a number")
            is_null = is_null & ~is_unknown
        is_null_row = np.asarray(is_null.all(axis=1))
        self._report_rows("value-null", name, is_null_row, lambda _: ("null", "a value"))
        self._report_cells("value-null", name, is_null & ~is_null_row[:, None], None, "a number")

    def _check_finite(self, name: str, values: np.ndarray, cells: Cells, is_unknown: np.ndarray | None) -> np.ndarray:
        """Report stored NaNs and infinities, and return the values with NaN in place of both."""
        if values.dtype.kind != "f":
            return values
        is_finite = np.isfinite(values)
        if is_finite.all():
            return values

        # Null, unknown and misshapen cells read as NaN too, and have been reported as what they are.
        is_wrong = ~is_finite
        if cells.null is not None:
            is_wrong &= ~cells.null
        if is_unknown is not None:
            is_wrong &= ~is_unknown
        if cells.misshapen is not None:
            is_wrong &= ~cells.misshapen[:, None]
        self._report_cells("value-nonfinite", name, is_wrong, values, "a finite number")
        return np.where(is_finite, values, np.nan)

    def _check_dtype(self, name: str, stored_type: pa.DataType, values: np.ndarray) -> None:
        """Report a column that is not stored in its declared dtype. That is an error only if the cast loses values."""
        dtype = self._numeric_features[name].dtype
        if stored_type == pa.type_for_alias(dtype):
            return

        # Arrow's "float" has 32 bits, and NumPy's has 64.
        cast = values.astype("float32" if dtype == "float" else dtype)
        is_lost = np.isinf(cast) if cast.dtype.kind == "f" else cast != values
        is_lost &= ~np.isnan(values)
        if name == "timestamp" and dtype == "float16":
            # The loader looks frames up by their timestamps, so here even rounding is a loss.
            is_lost |= np.abs(cast - values) > TIMESTAMP_TOLERANCE_S

        if is_lost.any():
            self._report_cells("dtype-mismatch", name, is_lost, values, f"a value that {dtype} can hold")
        elif not self._findings.has("dtype-mismatch", feature=name):
            code = "dtype-cast" if name in BOOKKEEPING_COLUMNS else "dtype-differs"
            found = _NUMPY_NAMES_OF_ARROW_TYPES.get(str(stored_type), stored_type)
            self._report_batch(code, name, found, dtype)

    def _check_range(self, name: str, values: np.ndarray) -> None:
        term = self._contract.get(name)
        if term is not None and term.has_range:
            low, high = term.bounds(values.dtype)
            self._report_cells("contract-range", name, (values < low) | (values > high), values, list(term.range))

    def _report_batch(self, code: str, name: str, found: object, expected: object) -> None:
        """Report a fault of a whole column, which counts once for each file."""
        if self._batch_rows:
            episodes = self._episodes_in_rows(self._batch_rows.start, self._batch_rows.stop)
            file = self._placement.files[self._placement.file_numbers(np.array(self._batch_rows.start))]
            self._findings.add(code, found, expected, file=file, feature=name, episodes=episodes)

    def _report_rows(self, code: str, name: str, is_wrong: np.ndarray, describe: Describe) -> None:
        """Report the rows of the batch where the (rows,) mask is true. `describe` takes a row of the batch."""
        rows = np.flatnonzero(is_wrong)
        dataset_rows = self._batch_rows.start + rows
        self._placement.report_rows(self._findings, code, dataset_rows, lambda case: describe(rows[case]), name)

    def _report_cells(
        self, code: str, name: str, is_wrong: np.ndarray, values: np.ndarray | None, expected: object
    ) -> None:
        """Report the cells of the batch where the (rows, width) mask is true. Without `values`, they are nulls."""
        rows, elements = np.nonzero(is_wrong)
        _, width = is_wrong.shape

        def describe(case: int) -> tuple[str, object]:
            element = elements[case]
            found = "null" if values is None else f"{float(values[rows[case], element]):.7g}"
            if width > 1:
                found += f" at element {element}"
            return found, expected

        self._placement.report_rows(self._findings, code, self._batch_rows.start + rows, describe, name)


def missing_column(name: str, file: str) -> Fault:
    """Make the fault for a data file that lacks a column."""
    return Fault("column-missing", "no such column", "one in every data file", file, feature=name)


def _null_rows(column: pa.Array) -> np.ndarray:
    return column.is_null().to_numpy(zero_copy_only=False)
