"""Streams a dataset's numeric features in bounded memory, as blocks of whole episodes.

Data files are read in Arrow batches, which start and end anywhere. Each batch becomes a `Piece` of NumPy arrays, and
the pieces are cut again at the episodes' bounds into `Block`s.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets.reader.cells import read_cells
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import open_parquet, require_distinct_columns
from manipkit.runtime.findings import FailFastFindings, Fault

# A block is cut once it has this many values, which is few enough that its working copies stay in the CPU's cache.
_VALUES_PER_BLOCK = 1 << 19
_BYTES_PER_BATCH = 1 << 24
_MIN_ROWS_PER_BATCH = 64
_MAX_ROWS_PER_BATCH = 1 << 15

# A fault that only ever becomes an error message, and never a finding, needs no code.
_NO_CODE = ""

Piece = tuple[int, Mapping[str, np.ndarray]]
"""A number of consecutive rows, and the (rows, width) values of each feature that could be read in them."""


@dataclass
class Block:
    """The numeric features of some consecutive, whole episodes.

    The methods count episodes and rows from the start of the block.
    """

    first_episode: int
    """The position of the block's first episode among all stored episodes."""
    bounds: np.ndarray
    """(episodes + 1,) the row at which each episode starts, and then the number of rows."""
    values: dict[str, np.ndarray]
    """Each feature as (width, rows), so that sums over time run along memory. NaN stands for a missing value."""

    @property
    def starts(self) -> np.ndarray:
        """(episodes,) the first row of each episode."""
        return self.bounds[:-1]

    @cached_property
    def lengths(self) -> np.ndarray:
        """(episodes,) the number of rows in each episode."""
        return np.diff(self.bounds)

    @cached_property
    def frames(self) -> np.ndarray:
        """(rows,) the position of each row within its episode."""
        row_count = self.bounds[-1]
        return np.arange(row_count) - self.repeat_per_row(self.starts)

    def repeat_per_row(self, per_episode: np.ndarray) -> np.ndarray:
        """Repeat each episode's value for all its rows, which turns (..., episodes) into (..., rows)."""
        return np.repeat(per_episode, self.lengths, axis=-1)

    def sum_per_episode(self, per_row: np.ndarray) -> np.ndarray:
        """Sum the rows of each episode, which turns (..., rows) into (..., episodes)."""
        return np.add.reduceat(per_row, self.starts, axis=-1)

    def episode_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the episode that each of `rows` belongs to, in an array of the same shape."""
        return np.searchsorted(self.bounds, rows, "right") - 1

    def rows(self, episode: int) -> slice:
        """Return the rows of one episode."""
        return slice(self.bounds[episode], self.bounds[episode + 1])


def read_batches(root: Path, file: str, columns: Collection[str], rows: int | None = None) -> Iterator[pa.RecordBatch]:
    """Read a Parquet file in batches, and check that each is well formed.

    Args:
        root: The dataset's folder.
        file: The file's name.
        columns: The columns to read. Those that the file lacks are left out, and if it lacks all, there are no batches.
        rows: The number of rows in a batch, which is raised to at least 64. None chooses it by the size of a row.

    Raises:
        Fault: The file is missing or damaged, or holds another number of rows than its footer states.
    """
    with open_parquet(root, file) as parquet_file:
        present_columns = [name for name in parquet_file.schema_arrow.names if name in columns]
        require_distinct_columns(present_columns, file)
        stated_rows = _stated_row_count(parquet_file.metadata, file)
        if stated_rows == 0 or not present_columns:
            return
        if rows is None:
            rows = _choose_batch_size(parquet_file.metadata)
        batch_size = max(rows, _MIN_ROWS_PER_BATCH)

        rows_read = 0
        for batch in parquet_file.iter_batches(batch_size, columns=present_columns, use_threads=False):
            batch.validate(full=True)
            rows_read += len(batch)
            if rows_read > stated_rows:
                break
            yield batch
        if rows_read != stated_rows:
            raise Fault("file-unreadable", "another number of rows", f"the {stated_rows} that the footer states", file)


def _stated_row_count(footer: pq.FileMetaData, file: str) -> int:
    """Return the number of rows that a footer states, having checked it against the footer's own row groups."""
    rows_in_groups = sum(footer.row_group(index).num_rows for index in range(footer.num_row_groups))
    if footer.num_rows < 0 or footer.num_rows != rows_in_groups:
        found = f"a footer that states {footer.num_rows} rows"
        raise Fault("file-unreadable", found, "the number of rows in the file's row groups", file)
    return footer.num_rows


def _choose_batch_size(footer: pq.FileMetaData) -> int:
    first_group = footer.row_group(0)
    rows_that_fit = _BYTES_PER_BATCH * first_group.num_rows // max(first_group.total_byte_size, 1)
    return min(rows_that_fit, _MAX_ROWS_PER_BATCH)


def read_numbers(batch: pa.RecordBatch, name: str, shape: tuple[int, ...], file: str) -> np.ndarray:
    """Read one numeric feature of a batch.

    Args:
        batch: Rows of a data file.
        name: The feature's name.
        shape: The shape that the feature declares.
        file: The data file's name, for a fault to name.

    Returns:
        (rows, width) values, with NaN for those that are null or misshapen.

    Raises:
        Fault: The column is missing, or does not hold numbers of that shape.
    """
    if name in batch.schema.names:
        values = read_cells(batch[name], shape).values
        if values is not None:
            return values
    raise Fault(_NO_CODE, "a missing or malformed column", f"numbers of shape {list(shape)}", file, feature=name)


def into_blocks(pieces: Iterable[Piece], bounds: np.ndarray) -> Iterator[Block]:
    """Regroup consecutive rows into blocks of whole episodes.

    Args:
        pieces: The rows, in order. Where only some of a block's pieces have a feature, the others give NaN.
        bounds: (episodes + 1,) the row at which each episode starts, and then the number of rows.
    """
    episode_count = len(bounds) - 1
    first_episode = 0
    pending: list[Piece] = []
    pending_rows = 0
    new_values = 0
    for row_count, features in pieces:
        pending.append((row_count, features))
        pending_rows += row_count
        new_values += sum(values.size for values in features.values())

        first_row = bounds[first_episode]
        stop_episode = int(np.searchsorted(bounds, first_row + pending_rows, "right")) - 1
        has_whole_episode = stop_episode > first_episode
        is_due = new_values >= _VALUES_PER_BLOCK or stop_episode == episode_count
        if not (has_whole_episode and is_due):
            continue

        joined = _join_pieces(pending)
        block_rows = int(bounds[stop_episode] - first_row)
        block_values = {name: np.ascontiguousarray(values[:block_rows].T) for name, values in joined.items()}
        yield Block(first_episode, bounds[first_episode : stop_episode + 1] - first_row, block_values)

        # The rows of an episode that is not yet whole start the next block.
        first_episode = stop_episode
        pending = []
        pending_rows -= block_rows
        new_values = 0
        if pending_rows:
            leftover = {name: values[block_rows:] for name, values in joined.items()}
            pending.append((pending_rows, leftover))


def _join_pieces(pieces: list[Piece]) -> dict[str, np.ndarray]:
    """Concatenate each feature's (rows, width) values, with NaN for the pieces that lack the feature."""
    if len(pieces) == 1:
        _, features = pieces[0]
        return dict(features)

    widths = {}
    for _, features in pieces:
        for name, values in features.items():
            widths[name] = values.shape[1]

    joined = {}
    for name, width in widths.items():
        parts = []
        for row_count, features in pieces:
            if name in features:
                parts.append(features[name])
            else:
                parts.append(np.full((row_count, width), np.nan, np.float32))
        joined[name] = np.concatenate(parts)
    return joined


def read_blocks(dataset: Dataset, names: Collection[str]) -> Iterator[Block]:
    """Stream a whole dataset in blocks, for a caller that has no use for a damaged one.

    Args:
        dataset: The dataset to read.
        names: The features to read, beside `episode_index`. Names that are not numeric features are left out.

    Raises:
        UsageError: A data file is damaged, or the rows do not agree with the episode table.
    """
    episodes = dataset.episodes
    numeric = dataset.numeric_features
    shapes = {name: numeric[name].shape for name in (*names, "episode_index") if name in numeric}
    with FailFastFindings(dataset.root).catching():
        if episodes.length.min() < 1:
            raise Fault(_NO_CODE, "an episode with no rows", "at least one row in each episode", episodes.file)
        bounds = np.cumsum([0, *episodes.length])
        for block in into_blocks(_read_pieces(dataset, shapes), bounds):
            _check_episode_indices(block, episodes.index)
            yield block


def _read_pieces(dataset: Dataset, shapes: dict[str, tuple[int, ...]]) -> Iterator[Piece]:
    """Read the features in `shapes` from each data file that the episode table names, and check the number of rows."""
    episodes = dataset.episodes
    distinct_files = dict.fromkeys(episodes.data_file or ())
    rows_read = 0
    for file in distinct_files:
        for batch in read_batches(dataset.root, file, shapes):
            features = {name: read_numbers(batch, name, shape, file) for name, shape in shapes.items()}
            rows_read += len(batch)
            yield len(batch), features

    stated_rows = episodes.length.sum()
    if rows_read != stated_rows:
        raise Fault(_NO_CODE, f"{rows_read:,} rows", f"the {stated_rows:,} that the episode table states")


def _check_episode_indices(block: Block, stated_indices: np.ndarray) -> None:
    """Check that each row's `episode_index`, if there is such a feature, is the one that the episode table gives it."""
    if "episode_index" not in block.values:
        return
    block_indices = stated_indices[block.first_episode : block.first_episode + len(block.starts)]
    if (block.values["episode_index"] != block.repeat_per_row(block_indices)).any():
        raise Fault(_NO_CODE, "rows of other episodes", "the episodes of the episode table", feature="episode_index")
