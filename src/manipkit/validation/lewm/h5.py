"""`pusht.h5` against the frame tables."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from manipkit.datasets.lewm import schema
from manipkit.datasets.reader.files import locate
from manipkit.runtime.findings import Fault


@contextlib.contextmanager
def open_h5(root: Path) -> Iterator[h5py.File]:
    try:
        # Through a Python file, HDF5 takes no lock, and can follow no link to another file.
        with locate(root, schema.H5_PATH).open("rb") as file, h5py.File(file) as h5:
            yield h5
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise Fault("file-unreadable", error, "an HDF5 file", schema.H5_PATH) from None


def check_outline(root: Path, lengths: np.ndarray) -> None:
    rows = int(lengths.sum())
    shapes = {key: (rows, *filter(None, [schema.FRAMES[name].length])) for key, name in schema.H5_COLUMNS.items()}
    shapes |= {"pixels": (rows, *schema.H5_PICTURE_SHAPE), "ep_len": lengths.shape, "ep_offset": lengths.shape}
    with open_h5(root) as h5:
        for key, shape in shapes.items():
            stored = h5[key] if isinstance(h5.get(key, getlink=True), h5py.HardLink) else None
            if not isinstance(stored, h5py.Dataset) or stored.external or stored.is_virtual:
                raise Fault("lewm-h5", "no such dataset", f"one of shape {shape}", schema.H5_PATH, feature=key)
            if stored.shape != shape or stored.dtype.kind not in "iuf":
                raise Fault("lewm-h5", f"{stored.dtype} of shape {stored.shape}", shape, schema.H5_PATH, feature=key)
        for key, expected in (("ep_len", lengths), ("ep_offset", lengths.cumsum() - lengths)):
            for episode in np.flatnonzero(h5[key][:] != expected)[:1]:
                raise Fault("lewm-h5", h5[key][episode], expected[episode], schema.H5_PATH, episode, feature=key)


def check_episode(h5: h5py.File, frames: dict[str, np.ndarray], pictures: dict[int, np.ndarray]) -> None:
    first = frames["index"][0]
    for key, name in schema.H5_COLUMNS.items():
        stored = h5[key][first : first + len(frames[name])]
        for frame, *_ in np.argwhere(stored != frames[name])[:1]:
            raise Fault("lewm-h5", stored[frame], frames[name][frame], schema.H5_PATH, frame=frame, feature=key)
    for frame, picture in pictures.items():
        if not np.array_equal(h5["pixels"][first + frame], picture):
            raise Fault("lewm-h5", "another picture", "the table's", schema.H5_PATH, frame=frame, feature="pixels")
