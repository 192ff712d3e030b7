"""The copy's task table. Where the table was lost, the episodes may still say what it held."""

import collections
import contextlib
from typing import Any

import numpy as np

from manipkit.datasets.reader.cells import read_cells
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.rows import batches
from manipkit.datasets.reader.texts import read_tasks
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.placement import Placement
from manipkit.validation.tasks import is_instruction


def task_table(dataset: Dataset, placement: Placement, findings: Findings) -> tuple[dict[int, str], bool]:
    """Each task's text by its index, and whether that now covers every row."""
    table: dict[int, str] = {}
    with contextlib.suppress(Fault):
        tasks = read_tasks(dataset)
        if not findings.has("task-table"):
            table = tasks.by_index
        if table and findings.has("task-order"):
            # Either the rows follow the table's indices, or only those are wrong. The episodes tell which.
            witnessed = _witnessed(dataset, placement)
            table = next((each for each in (table, tasks.by_position) if _bears_out(witnessed, each)), table)
    if table and not findings.has("task-number", "task-unknown"):
        return table, True

    stated = {index: text for index, text in table.items() if is_instruction(text)}
    witnessed = _witnessed(dataset, placement)
    told = {index: texts.pop() for index, texts in witnessed.items() if len(texts) == 1 and index not in stated}
    recovered = dict(sorted((stated | told).items()))
    # A text that would stand twice shows that the rows' index is what is wrong.
    if recovered and recovered.keys() >= witnessed.keys() and len(set(recovered.values())) == len(recovered):
        return recovered, True
    return table, False


def extras_of(dataset: Dataset, table: dict[int, str]) -> list[dict[str, Any]]:
    """The user's own columns, for each task of the mended table."""
    with contextlib.suppress(Fault):
        tasks = read_tasks(dataset)
        keys = [*tasks.indices, *map(str, tasks.texts)]
        rows = dict(zip(keys, tasks.extras * 2, strict=True))
        is_unique = len(set(map(str, table.values()))) == len(table)
        return [rows.get(str(text) if is_unique and str(text) in rows else index, {}) for index, text in table.items()]
    return [{} for _ in table]


def _bears_out(witnessed: dict[int, set[str]], table: dict[int, str]) -> bool:
    return all(index in table and texts <= {str(table[index])} for index, texts in witnessed.items())


def _witnessed(dataset: Dataset, placement: Placement) -> dict[int, set[str]]:
    """For each index that the rows use, what the episodes that have no other task call it."""
    witnessed: dict[int, set[str]] = collections.defaultdict(set)
    parts = [np.empty(0)]
    for file, rows in zip(placement.files, np.diff(placement.file_bounds), strict=True):
        column = np.full(rows, np.nan)
        with contextlib.suppress(Fault, ValueError):
            cells = (read_cells(each[0], (1,)).values for each in batches(dataset.root, file, ["task_index"]))
            column[:] = np.vstack([each for each in cells if each is not None])[:, 0]
        parts.append(column)
    indices = np.concatenate(parts)
    for stored, row in enumerate(placement.listed.tolist()):
        used = np.unique(indices[placement.stored_rows(stored)])
        texts = dataset.episodes.tasks[row] if dataset.episodes.tasks and row >= 0 else None
        names_it = len(used) == 1 and isinstance(texts, list) and len(texts) == 1 and is_instruction(texts[0])
        for index in used[np.abs(used) < 2**53].astype(int).tolist():
            witnessed[index].update(texts if names_it and texts else ())
    return witnessed
