"""Streams a dataset's numeric rows in blocks of whole episodes."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from manipkit.datasets.reader.cells import read_cells
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import parquet
from manipkit.runtime.findings import Fault, Refusal

_VALUES_AT_ONCE = 1 << 20  # Few enough that a block's working copies stay in the CPU's cache.
_ROWS_AT_ONCE = 1 << 15

Piece = tuple[int, Mapping[str, np.ndarray]]
"""A number of rows, and the (rows, width) values of the features that could be read."""


@dataclass
class Block:
    first: int
    """Its first episode, by place among the stored ones."""
    bounds: np.ndarray
    """Where each of its episodes starts, and where the last one ends."""
    values: dict[str, np.ndarray]
    """(width, rows), so that sums over time run along memory. NaN stands for any cell that is no value."""

    @property
    def starts(self) -> np.ndarray:
        return self.bounds[:-1]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @cached_property
    def frames(self) -> np.ndarray:
        """Each row's place in its episode."""
        return np.arange(self.bounds[-1]) - self.spread(self.starts)

    def spread(self, per_episode: np.ndarray) -> np.ndarray:
        return np.repeat(per_episode, self.lengths, axis=-1)

    def sums(self, per_row: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_row, self.starts, axis=-1)

    def episode_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, rows, "right") - 1

    def rows(self, episode: int) -> slice:
        return slice(self.bounds[episode], self.bounds[episode + 1])


def batches(root: Path, file: str, columns: Collection[str], rows: int | None = None) -> Iterator[pa.RecordBatch]:
    """Of those columns that the file has."""
    with parquet(root, file) as table:
        present = [name for name in table.schema_arrow.names if name in columns]
        if len(set(present)) < len(present):
            raise Fault("file-unreadable", "two columns of one name", "distinct names", file)
        left = table.metadata.num_rows
        if left < 0 or left != sum(table.metadata.row_group(i).num_rows for i in range(table.num_row_groups)):
            raise Fault("file-unreadable", f"a footer that claims {left} rows", "the rows of its row groups", file)
        if not left or not present:
            return
        if rows is None:
            group = table.metadata.row_group(0)
            rows = min(_ROWS_AT_ONCE, 16 * _VALUES_AT_ONCE * group.num_rows // max(group.total_byte_size, 1))
        for batch in table.iter_batches(max(rows, 64), columns=present, use_threads=False):
            batch.validate(full=True)
            if (left := left - len(batch)) < 0:
                break
            yield batch
        if left:
            raise Fault("file-unreadable", "another number of rows", f"{table.metadata.num_rows}", file)


def numbers_in(batch: pa.RecordBatch, name: str, shape: tuple[int, ...], file: str) -> np.ndarray:
    values = read_cells(batch[name], shape).values if name in batch.schema.names else None
    if values is None:
        raise Fault("", "no such numbers", f"shape {list(shape)}", file, feature=name)
    return values


def into_blocks(pieces: Iterable[Piece], bounds: np.ndarray) -> Iterator[Block]:
    """Cut consecutive rows at `bounds`, the first row of each episode and the end of the last."""
    held: list[Piece] = []
    first, rows, size = 0, 0, 0
    for piece in pieces:
        held.append(piece)
        rows, size = rows + piece[0], size + sum(values.size for values in piece[1].values())
        last = int(np.searchsorted(bounds, bounds[first] + rows, "right")) - 1
        if last > first and (size >= _VALUES_AT_ONCE // 2 or last == len(bounds) - 1):
            joined, cut = _joined(held), int(bounds[last] - bounds[first])
            values = {name: np.ascontiguousarray(each[:cut].T) for name, each in joined.items()}
            yield Block(first, bounds[first : last + 1] - bounds[first], values)
            first, rows, size = last, rows - cut, 0
            held = [(rows, {name: each[cut:] for name, each in joined.items()})] if rows else []


def blocks(dataset: Dataset, names: Collection[str]) -> Iterator[Block]:
    """For those who need the dataset whole: it is refused if its rows are not as its metadata says."""
    refusal, episodes = Refusal(dataset.root), dataset.episodes
    shapes = {name: dataset.info.features[name].shape for name in (*names, "episode_index") if name in dataset.numeric}

    def pieces() -> Iterator[Piece]:
        rows = 0
        for file in dict.fromkeys(episodes.data_file or ()):
            for batch in batches(dataset.root, file, shapes):
                rows += len(batch)
                yield len(batch), {name: numbers_in(batch, name, shape, file) for name, shape in shapes.items()}
        if rows != episodes.length.sum():
            raise Fault("", f"{rows:,} rows", f"the {episodes.length.sum():,} of the episode table")

    with refusal.catching():
        if episodes.length.min() < 1:
            raise Fault("", "an episode with no rows", "at least one", episodes.file)
        for block in into_blocks(pieces(), np.cumsum([0, *episodes.length])):
            expected = block.spread(episodes.index[block.first :][: len(block.starts)])
            if (block.values.get("episode_index", expected) != expected).any():
                raise Fault("", "rows of other episodes", "those of the episode table", feature="episode_index")
            yield block


def _joined(pieces: list[Piece]) -> dict[str, np.ndarray]:
    if len(pieces) == 1:
        return dict(pieces[0][1])
    widths = {name: each.shape[1] for _, values in pieces for name, each in values.items()}
    return {
        name: np.concatenate(
            [values[name] if name in values else np.full((rows, width), np.nan, "f4") for rows, values in pieces]
        )
        for name, width in widths.items()
    }
