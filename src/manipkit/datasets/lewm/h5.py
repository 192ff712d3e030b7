"""Writes `pusht.h5`, the one file of a `lewm` dataset that stable-worldmodel reads.

The file repeats the frame tables. HDF5 stores each image as one gzip chunk, and the chunks are written already
compressed. They come from the cheapest source that has them: this run's spool, the previous `pusht.h5`, or the PNGs.
"""

import contextlib
import itertools
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import h5py
import pyarrow as pa

from manipkit.datasets.arrow import from_column, read_table
from manipkit.datasets.lewm import schema
from manipkit.datasets.lewm.frames import frame_table_path, read_pngs
from manipkit.datasets.manifest import SHARD_EPISODES, Manifest
from manipkit.datasets.png import decode_png, deflate
from manipkit.runtime.progress import Progress

Chunks = list[bytes]
"""An episode's images as the HDF5 file stores them, each compressed by itself."""


class ChunkSpool:
    """Keeps the chunks of a run's episodes in an anonymous temporary file, until the run ends.

    Making the chunks again from the frame tables would keep a user who pressed Ctrl-C waiting for up to a minute.
    """

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._offset_of_episode: dict[int, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as an empty spool. Workers need none, because only the process that writes the dataset uses it."""
        return ChunkSpool, ()

    def add(self, episode: int, chunks: Chunks, folder: Path) -> None:
        """Keep an episode's chunks.

        Args:
            episode: The episode's index in the dataset.
            chunks: One chunk for each of its rows.
            folder: A folder on the disk that is to hold the spool. The system's temporary folder may be in memory.
        """
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._offset_of_episode[episode] = self._file.seek(0, os.SEEK_END)
        pickle.dump(chunks, self._file)  # Pickle writes a chunk that repeats only once.

    def get(self, episode: int) -> Chunks | None:
        """Return the chunks of the episode with this index, or None if they were never added."""
        if self._file is None or episode not in self._offset_of_episode:
            return None
        self._file.seek(self._offset_of_episode[episode])
        return pickle.load(self._file)


def assemble_h5(path: Path, root: Path, manifest: Manifest, spool: ChunkSpool, progress: Progress) -> None:
    """Write the HDF5 file of a dataset from its committed frame tables.

    Args:
        path: The file to write.
        root: The dataset's folder.
        manifest: The dataset's manifest, which says how many episodes and rows are committed.
        spool: The chunks of the episodes that this run recorded.
        progress: Is told of each episode that has been written.
    """
    # h5py writes through a Python file, so that a full disk is an OSError and not a crash inside HDF5.
    with (
        path.open("w+b") as file,
        h5py.File(file, "w") as h5,
        _open_previous_pixels(root, manifest) as previous_pixels,
    ):
        pixels = _create_pixels(h5, manifest.frames)
        _create_step_columns(h5, manifest.frames)
        lengths = h5.create_dataset("ep_len", (manifest.episodes,), "int32")
        offsets = h5.create_dataset("ep_offset", (manifest.episodes,), "int64")

        first_row = 0
        for shard in manifest.shards:
            table = read_table(frame_table_path(root, schema.H5_CONFIG, shard), list(schema.H5_COLUMNS.values()))
            _write_step_columns(h5, table, first_row)
            for episode, rows in _episode_rows(table, shard, first_row):
                lengths[episode] = len(rows)
                offsets[episode] = rows.start
                chunks = _find_chunks(root, episode, rows, spool, previous_pixels)
                for row, chunk in zip(rows, chunks, strict=True):
                    pixels.id.write_direct_chunk((row, 0, 0, 0), chunk)
                progress(f"Assembling {schema.H5_PATH}", episode + 1, manifest.episodes)
            first_row += len(table)


def _create_pixels(h5: h5py.File, row_count: int) -> h5py.Dataset:
    shape = (row_count, *schema.H5_IMAGE_SHAPE)
    one_image = (1, *schema.H5_IMAGE_SHAPE)
    return h5.create_dataset("pixels", shape, "uint8", chunks=one_image, compression="gzip")


def _create_step_columns(h5: h5py.File, row_count: int) -> None:
    for h5_name, column_name in schema.H5_COLUMNS.items():
        column = schema.FRAMES[column_name]
        shape = (row_count, column.length) if column.length else (row_count,)
        h5.create_dataset(h5_name, shape, column.dtype)


def _write_step_columns(h5: h5py.File, table: pa.Table, first_row: int) -> None:
    for h5_name, column_name in schema.H5_COLUMNS.items():
        h5[h5_name][first_row : first_row + len(table)] = from_column(table[column_name])


def _episode_rows(table: pa.Table, shard: int, first_row: int) -> Iterator[tuple[int, range]]:
    """Yield the index of each episode in a shard's frame table, and its rows in the whole dataset."""
    episode = shard * SHARD_EPISODES
    start = first_row
    for _, rows in itertools.groupby(table["episode_index"].to_pylist()):
        stop = start + len(list(rows))
        yield episode, range(start, stop)
        episode += 1
        start = stop


@contextlib.contextmanager
def _open_previous_pixels(root: Path, manifest: Manifest) -> Iterator[h5py.Dataset | None]:
    """Open the images of the HDF5 file that an earlier run wrote, or yield None if there is no such file."""
    path = root / schema.H5_PATH
    if schema.H5_PATH not in manifest.files or not path.exists():
        yield None
        return
    with path.open("rb") as file, h5py.File(file) as h5:
        yield h5["pixels"]


def _find_chunks(
    root: Path, episode: int, rows: range, spool: ChunkSpool, previous_pixels: h5py.Dataset | None
) -> Chunks:
    """Get an episode's chunks from the cheapest source that has them."""
    spooled = spool.get(episode)
    if spooled:
        return spooled
    if previous_pixels is not None and rows.stop <= len(previous_pixels):
        return _read_chunks(previous_pixels, rows)
    return _chunks_from_pngs(root, episode)


def _read_chunks(pixels: h5py.Dataset, rows: range) -> Chunks:
    chunks = []
    for row in rows:
        _filter_mask, chunk = pixels.id.read_direct_chunk((row, 0, 0, 0))
        chunks.append(chunk)
    return chunks


def _chunks_from_pngs(root: Path, episode: int) -> Chunks:
    """Convert the PNGs of an episode's frame table to chunks. A run of equal images is converted only once."""
    chunks: Chunks = []
    for png, repeats in itertools.groupby(read_pngs(root, schema.H5_CONFIG, episode)):
        chunk = deflate(decode_png(png))
        chunks.extend(chunk for _ in repeats)
    return chunks
