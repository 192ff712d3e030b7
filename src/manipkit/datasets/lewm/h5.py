"""`pusht.h5`, the one file that stable-worldmodel reads."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import h5py
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.core.progress import Progress
from manipkit.datasets.arrow import from_column
from manipkit.datasets.lewm import schema
from manipkit.datasets.manifest import Manifest
from manipkit.datasets.png import decode_own_png, deflate


def assemble_h5(path: Path, root: Path, manifest: Manifest, progress: Progress) -> None:
    """From the committed frame tables. Pictures go in as chunks that are already compressed."""
    # Through a Python file, so that a full disk is an OSError and not a crash inside HDF5.
    with path.open("w+b") as file, h5py.File(file, "w") as h5:
        shape = (manifest.frames, *schema.H5_PICTURE_SHAPE)
        pixels = h5.create_dataset("pixels", shape, "uint8", chunks=(1, *schema.H5_PICTURE_SHAPE), compression="gzip")
        for key, name in schema.H5_COLUMNS.items():
            column = schema.FRAMES[name]
            h5.create_dataset(key, (manifest.frames, *filter(None, [column.length])), column.dtype)
        lengths = h5.create_dataset("ep_len", (manifest.episodes,), "int32")
        offsets = h5.create_dataset("ep_offset", (manifest.episodes,), "int64")

        start = 0
        for episode, table in enumerate(_episode_tables(root, manifest)):
            lengths[episode], offsets[episode] = len(table), start
            for key, name in schema.H5_COLUMNS.items():
                h5[key][start : start + len(table)] = from_column(table[name])
            pngs = table["pixels"].combine_chunks().field("bytes").to_pylist()
            for png, repeats in itertools.groupby(pngs):
                chunk = deflate(decode_own_png(png))
                for _ in repeats:
                    pixels.id.write_direct_chunk((start, 0, 0, 0), chunk)
                    start += 1
            progress(f"Assembling {schema.H5_PATH}", episode + 1, manifest.episodes)


def _episode_tables(root: Path, manifest: Manifest) -> Iterator[pa.Table]:
    """Each episode is one row group."""
    for shard in manifest.shards:
        path = root / schema.FRAMES_PATH.format(config=schema.H5_CONFIG, shard=shard)
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, ["pixels", *schema.H5_COLUMNS.values()], use_threads=False)
