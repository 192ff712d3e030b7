"""`pusht.h5`, the one file that stable-worldmodel reads."""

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
from manipkit.datasets.lewm.frames import frames_path, read_pngs
from manipkit.datasets.manifest import SHARD_EPISODES, Manifest
from manipkit.datasets.png import decode_own_png, deflate
from manipkit.runtime.progress import Progress

Chunks = list[bytes]
"""An episode's pictures as the file stores them, each compressed by itself."""


class ChunkSpool:
    """Keeps the chunks of a run's episodes in a file that has no name, until the run ends.

    Making them again from the frame tables would keep a user who pressed Ctrl-C waiting for up to a minute.
    """

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._positions: dict[int, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets an empty one, since only the process that writes the dataset uses it."""
        return ChunkSpool, ()

    def add(self, episode: int, chunks: Chunks, folder: Path) -> None:
        """Keep an episode's chunks, on the disk of `folder`. The system's temporary folder may be in memory."""
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._positions[episode] = self._file.seek(0, os.SEEK_END)
        pickle.dump(chunks, self._file)  # It writes a picture that repeats only once.

    def get(self, episode: int) -> Chunks | None:
        """Give back an episode's chunks, if it has them."""
        if self._file is None or episode not in self._positions:
            return None
        self._file.seek(self._positions[episode])
        return pickle.load(self._file)


def assemble_h5(path: Path, root: Path, manifest: Manifest, spool: ChunkSpool, progress: Progress) -> None:
    """Write the file from the committed frame tables. Pictures go in as chunks that are already compressed."""
    # Through a Python file, so that a full disk is an OSError and not a crash inside HDF5.
    with path.open("w+b") as file, h5py.File(file, "w") as h5, _earlier_file(root, manifest) as earlier:
        shape = (manifest.frames, *schema.H5_PICTURE_SHAPE)
        pixels = h5.create_dataset("pixels", shape, "uint8", chunks=(1, *schema.H5_PICTURE_SHAPE), compression="gzip")
        for key, name in schema.H5_COLUMNS.items():
            column = schema.FRAMES[name]
            h5.create_dataset(key, (manifest.frames, *filter(None, [column.length])), column.dtype)
        lengths = h5.create_dataset("ep_len", (manifest.episodes,), "int32")
        offsets = h5.create_dataset("ep_offset", (manifest.episodes,), "int64")

        shard_start = 0
        for shard in manifest.shards:
            table = read_table(frames_path(root, schema.H5_CONFIG, shard), list(schema.H5_COLUMNS.values()))
            for key, name in schema.H5_COLUMNS.items():
                h5[key][shard_start : shard_start + len(table)] = from_column(table[name])
            for episode, rows in _episode_rows(table, shard, shard_start):
                lengths[episode] = len(rows)
                offsets[episode] = rows.start
                chunks = spool.get(episode) or _earlier_chunks(earlier, rows) or _chunks_from_table(root, episode)
                for row, chunk in zip(rows, chunks, strict=True):
                    pixels.id.write_direct_chunk((row, 0, 0, 0), chunk)
                progress(f"Assembling {schema.H5_PATH}", episode + 1, manifest.episodes)
            shard_start += len(table)


def _episode_rows(table: pa.Table, shard: int, start: int) -> Iterator[tuple[int, range]]:
    """Yield each episode's index, and its rows in the whole dataset."""
    indices = table[schema.H5_COLUMNS["episode_idx"]].to_pylist()
    for episode, (_, rows) in enumerate(itertools.groupby(indices), shard * SHARD_EPISODES):
        stop = start + len(list(rows))
        yield episode, range(start, stop)
        start = stop


@contextlib.contextmanager
def _earlier_file(root: Path, manifest: Manifest) -> Iterator[Any]:
    """Open the pictures of the file that an earlier run wrote, if it is still there."""
    if schema.H5_PATH not in manifest.files or not (root / schema.H5_PATH).exists():
        yield None
        return
    with (root / schema.H5_PATH).open("rb") as file, h5py.File(file) as h5:
        yield h5["pixels"]


def _earlier_chunks(pixels: Any, rows: range) -> Chunks | None:
    if pixels is None or rows.stop > len(pixels):
        return None
    return [pixels.id.read_direct_chunk((row, 0, 0, 0))[1] for row in rows]


def _chunks_from_table(root: Path, episode: int) -> Chunks:
    chunks = []
    for png, repeats in itertools.groupby(read_pngs(root, schema.H5_CONFIG, episode)):
        chunks += [deflate(decode_own_png(png))] * len(list(repeats))
    return chunks
