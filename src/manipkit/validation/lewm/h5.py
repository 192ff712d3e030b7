"""Compares `pusht.h5` with the frame tables."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from manipkit.datasets.lewm import schema
from manipkit.datasets.reader.files import locate
from manipkit.runtime.findings import Fault
from manipkit.validation.lewm.columns import Columns, first_marked_row


@contextlib.contextmanager
def open_h5(root: Path) -> Iterator[h5py.File]:
    """Open a dataset's `pusht.h5` for reading.

    Raises:
        Fault: If the file cannot be opened, or if reading it inside the `with` block fails.
    """
    try:
        # Through a Python file object, HDF5 takes no lock, and cannot follow a link to another file.
        with locate(root, schema.H5_PATH).open("rb") as file, h5py.File(file) as h5_file:
            yield h5_file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise Fault("file-unreadable", error, "an HDF5 file", schema.H5_PATH) from None


def check_structure(root: Path, lengths: np.ndarray) -> None:
    """Check that `pusht.h5` has every array in the right shape, and the right length and offset for each episode.

    Args:
        root: The dataset's folder.
        lengths: (episodes,) the number of rows in each episode.

    Raises:
        Fault: At the first difference.
    """
    with open_h5(root) as h5_file:
        for key, shape in _expected_shapes(lengths).items():
            _require_array(h5_file, key, shape)

        episode_arrays = {"ep_len": lengths, "ep_offset": lengths.cumsum() - lengths}
        for key, expected in episode_arrays.items():
            stored = h5_file[key][:]
            episode = first_marked_row(stored != expected)
            if episode is not None:
                raise Fault("lewm-h5", stored[episode], expected[episode], schema.H5_PATH, episode, feature=key)


def check_episode(h5_file: h5py.File, columns: Columns, images: dict[int, np.ndarray]) -> None:
    """Check that `pusht.h5` holds exactly the values and images that the smaller frame table has for one episode.

    Args:
        h5_file: The open file, which has passed `check_structure`.
        columns: The episode's columns in the frame table, each (frames,) or (frames, width).
        images: Some of the episode's (height, width, 3) uint8 images, by frame index.

    Raises:
        Fault: At the first difference.
    """
    first_row = columns["index"][0]
    for key, name in schema.H5_COLUMNS.items():
        expected = columns[name]
        stored = h5_file[key][first_row : first_row + len(expected)]
        frame = first_marked_row(stored != expected)
        if frame is not None:
            raise Fault("lewm-h5", stored[frame], expected[frame], schema.H5_PATH, frame=frame, feature=key)

    for frame, image in images.items():
        if not np.array_equal(h5_file["pixels"][first_row + frame], image):
            found = "a different image"
            raise Fault("lewm-h5", found, "that of the frame table", schema.H5_PATH, frame=frame, feature="pixels")


def _expected_shapes(lengths: np.ndarray) -> dict[str, tuple[int, ...]]:
    total_rows = int(lengths.sum())
    shapes: dict[str, tuple[int, ...]] = {}
    for key, name in schema.H5_COLUMNS.items():
        width = schema.FRAMES[name].length
        shapes[key] = (total_rows,) if width is None else (total_rows, width)
    shapes["pixels"] = (total_rows, *schema.H5_IMAGE_SHAPE)
    shapes["ep_len"] = lengths.shape
    shapes["ep_offset"] = lengths.shape
    return shapes


def _require_array(h5_file: h5py.File, key: str, shape: tuple[int, ...]) -> None:
    # A link, or external or virtual storage, could lead to any file on this machine, so it counts as missing.
    is_hard_link = isinstance(h5_file.get(key, getlink=True), h5py.HardLink)
    array = h5_file[key] if is_hard_link else None
    if not isinstance(array, h5py.Dataset) or array.external or array.is_virtual:
        raise Fault("lewm-h5", "no such HDF5 dataset", f"one of shape {shape}", schema.H5_PATH, feature=key)

    is_numeric = array.dtype.kind in "iuf"
    if array.shape != shape or not is_numeric:
        found = f"{array.dtype} of shape {array.shape}"
        raise Fault("lewm-h5", found, f"numbers of shape {shape}", schema.H5_PATH, feature=key)
