"""Sorts the data files into those that open, those that are damaged, and strays that belong to no episode."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.cells import read_cells
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import open_parquet
from manipkit.datasets.reader.rows import Piece, read_batches
from manipkit.runtime.findings import Fault, Findings


@dataclass
class DataFiles:
    """Lists a dataset's data files, without the strays."""

    row_counts: dict[str, int] = field(default_factory=dict)
    """The number of rows in each file that opens, in the loader's order."""
    damaged: dict[str, Fault] = field(default_factory=dict)
    """What is wrong with each other file. It is reported later, as a missing file may be only a wrong reference."""

    def bounds(self) -> np.ndarray:
        """Return the (files + 1,) first row of each file that opens, and then the total number of rows."""
        return np.cumsum([0, *self.row_counts.values()])


def open_data_files(dataset: Dataset, findings: Findings) -> DataFiles:
    """Open every data file that the loader finds or that an episode refers to, and report the strays."""
    # Dicts serve as sets that keep their order.
    referenced = dict.fromkeys(dataset.episodes.data_file or dataset.data_files)
    files = DataFiles()
    for file in dict.fromkeys([*dataset.data_files, *referenced]):
        try:
            with open_parquet(dataset.root, file) as table:
                files.row_counts[file] = max(table.metadata.num_rows, 0)
        except Fault as fault:
            files.damaged[file] = fault

    found_by_loader = set(dataset.data_files)
    missed_by_loader = [file for file in files.row_counts if file not in found_by_loader]
    if missed_by_loader:
        expected = f"files that match the loader's {lerobot.DATA_GLOB}"
        findings.add("info-invalid", missed_by_loader[0], expected, file=lerobot.INFO_PATH, feature="data_path")

    for file in _find_strays(dataset, files, referenced):
        report_stray_file(file, findings)
        files.row_counts.pop(file, None)
        files.damaged.pop(file, None)
    return files


def report_stray_file(file: str, findings: Findings) -> None:
    """Report a data file that the loader would read, though no episode refers to it."""
    findings.add("file-stray", "a file that no episode refers to", "no such file", file=file)


def read_scalar_columns(dataset: Dataset, file: str, names: Collection[str]) -> Iterator[Piece]:
    """Stream some scalar columns of a data file.

    Yields:
        The number of rows in a batch, and the (rows, 1) values of each column. A column is left out if the file lacks
        it, or if it does not hold scalar numbers.

    Raises:
        Fault: If the file is damaged.
    """
    for batch in read_batches(dataset.root, file, names):
        columns = {}
        for name in batch.schema.names:
            values = read_cells(batch[name], (1,)).values
            if values is not None:
                columns[name] = values
        yield len(batch), columns


def _find_strays(dataset: Dataset, files: DataFiles, referenced: Collection[str]) -> list[str]:
    """List the files that no episode refers to, and that the dataset does not need.

    Such a file is needed if it supplies rows that the episode table counts, or episodes that exist nowhere else.
    """
    listed_rows = sum(dataset.episodes.length.tolist())
    referenced_rows = sum(files.row_counts.get(file, 0) for file in referenced)
    missing_rows = listed_rows - referenced_rows
    listed_episodes = set(dataset.episodes.index.tolist())

    strays = []
    for file in dataset.data_files:
        if file in referenced:
            continue
        rows = files.row_counts.get(file, 0)
        if rows > 0 and (rows <= missing_rows or _holds_only_unlisted_episodes(dataset, file, listed_episodes)):
            missing_rows -= rows
        else:
            strays.append(file)
    return strays


def _holds_only_unlisted_episodes(dataset: Dataset, file: str, listed_episodes: set[int]) -> bool:
    episodes_in_file: set[int] = set()
    with contextlib.suppress(Fault):
        for _, columns in read_scalar_columns(dataset, file, ["episode_index"]):
            if "episode_index" in columns:
                episodes_in_file.update(np.unique(columns["episode_index"]).tolist())
    return bool(episodes_in_file) and episodes_in_file.isdisjoint(listed_episodes)
