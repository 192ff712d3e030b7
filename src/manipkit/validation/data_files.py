"""Sorts the data files into the sound, the damaged and the stray."""

import contextlib
from dataclasses import dataclass

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.cells import read_cells
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import parquet
from manipkit.datasets.reader.rows import batches
from manipkit.runtime.findings import Fault, Findings


@dataclass
class DataFiles:
    rows: dict[str, int]
    """Of the files that open, in the loader's order."""
    damaged: dict[str, Fault]
    """Not reported yet, since a missing file may turn out to be a wrong reference."""


def survey(dataset: Dataset, findings: Findings) -> DataFiles:
    episodes, globbed = dataset.episodes, set(dataset.data_files)
    referred = dict.fromkeys(episodes.data_file or dataset.data_files)
    files = DataFiles({}, {})
    for name in dict.fromkeys([*dataset.data_files, *referred]):
        try:
            with parquet(dataset.root, name) as file:
                files.rows[name] = max(file.metadata.num_rows, 0)
        except Fault as fault:
            files.damaged[name] = fault
    if unseen := [name for name in files.rows if name not in globbed]:
        expected = f"files that match the loader's {lerobot.DATA_GLOB}"
        findings.add("info-invalid", unseen[0], expected, file=lerobot.INFO_PATH, feature="data_path")

    lacking = sum(episodes.length.tolist()) - sum(files.rows.get(name, 0) for name in referred)
    listed = set(episodes.index.tolist())
    for name in (name for name in dataset.data_files if name not in referred):
        rows = files.rows.get(name, 0)
        # It is no stray if it supplies rows that the table wants, or episodes that exist nowhere else.
        if 0 < rows <= lacking or (rows and _holds_only_new_episodes(dataset, name, listed)):
            lacking -= rows
        else:
            findings.add("file-stray", "a file that no episode refers to", "no such file", file=name)
            files.rows.pop(name, None), files.damaged.pop(name, None)
    return files


def _holds_only_new_episodes(dataset: Dataset, name: str, listed: set[int]) -> bool:
    held: set[int] = set()
    with contextlib.suppress(Fault):
        for batch in batches(dataset.root, name, ["episode_index"]):
            if (values := read_cells(batch[0], (1,)).values) is not None:
                held.update(np.unique(values).tolist())
    return bool(held) and held.isdisjoint(listed)
