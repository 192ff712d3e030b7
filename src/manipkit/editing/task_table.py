"""Works out the copy's task table.

A LeRobot dataset names its tasks twice. The task table gives the text of each `task_index` that the rows use, and the
episode table lists each episode's task texts. So where the task table is damaged, the episodes may say what it held.
"""

import collections
import contextlib
from typing import Any

import numpy as np

from manipkit.datasets.reader.cells import read_cells
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.rows import read_batches
from manipkit.datasets.reader.texts import read_tasks
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.placement import Placement
from manipkit.validation.tasks import is_instruction

# The rows' task indices are read as floats, which hold every whole number below this exactly.
_EXACT_INTEGER_LIMIT = 2**53


def recover_task_table(dataset: Dataset, placement: Placement, findings: Findings) -> tuple[dict[int, str], bool]:
    """Read the task table, and fill in from the episode table whatever it has lost.

    Returns:
        Each task's text by the `task_index` that the rows use, and whether those tasks cover every row.
    """
    stored = _read_stored_table(dataset, placement, findings)
    if stored and not findings.has("task-number", "task-unknown"):
        return stored, True

    recovered = {index: text for index, text in stored.items() if is_instruction(text)}
    episode_texts = _texts_from_episodes(dataset, placement)
    for index, texts in episode_texts.items():
        if index not in recovered and len(texts) == 1:
            (recovered[index],) = texts

    covers_all_rows = recovered.keys() >= episode_texts.keys()
    # If a text would appear twice, then the rows' index is wrong, and not the table.
    texts_are_distinct = len(set(recovered.values())) == len(recovered)
    if recovered and covers_all_rows and texts_are_distinct:
        return dict(sorted(recovered.items())), True
    return stored, False


def task_index_columns(dataset: Dataset) -> list[str]:
    """Name the columns whose values are indices into the task table. GR00T's annotations are such indices too."""
    return ["task_index", *(name for name in dataset.numeric_features if name.startswith("annotation."))]


def used_tasks(dataset: Dataset, placement: Placement, positions: np.ndarray, tasks: dict[int, str]) -> dict[int, str]:
    """Keep those of a dataset's tasks that the rows or the episode table give to some stored episodes."""
    rows = np.concatenate([placement.stored_rows(position) for position in positions])
    indices: set[float] = set()
    for name in task_index_columns(dataset):
        indices.update(np.unique(read_scalar_column(dataset, placement, name)[rows]).tolist())
    texts = {text for row in placement.table_rows[positions].tolist() for text in dataset.episodes.tasks_of(row)}
    return {index: text for index, text in tasks.items() if index in indices or text in texts}


def extra_task_columns(dataset: Dataset, tasks: dict[int, str]) -> list[dict[str, Any]]:
    """Look up the columns that the user added to the task table.

    Args:
        dataset: The original.
        tasks: The copy's tasks, from `recover_task_table`.

    Returns:
        The extra columns' values for each of `tasks`, in order. A task that the stored table lacks has none.
    """
    try:
        stored = read_tasks(dataset)
    except Fault:
        return [{} for _ in tasks]

    extras_by_index = dict(zip(stored.indices, stored.extras, strict=True))
    extras_by_text = dict(zip(map(str, stored.texts), stored.extras, strict=True))
    texts_are_distinct = len({str(text) for text in tasks.values()}) == len(tasks)

    extras = []
    for index, text in tasks.items():
        # The stored indices may be what was wrong, so the text is the better key wherever it is unique.
        if texts_are_distinct and str(text) in extras_by_text:
            extras.append(extras_by_text[str(text)])
        else:
            extras.append(extras_by_index.get(index, {}))
    return extras


def _read_stored_table(dataset: Dataset, placement: Placement, findings: Findings) -> dict[int, str]:
    """Read each task's text by the index that the rows use. The result is empty if the table is unusable."""
    try:
        tasks = read_tasks(dataset)
    except Fault:
        return {}
    if findings.has("task-table"):
        return {}

    by_index = tasks.by_index
    if not by_index or not findings.has("task-order"):
        return by_index

    # The table's indices are not its positions, and the rows may follow either. The episodes tell which.
    episode_texts = _texts_from_episodes(dataset, placement)
    if _agrees_with_episodes(by_index, episode_texts):
        return by_index
    if _agrees_with_episodes(tasks.by_position, episode_texts):
        return tasks.by_position
    return by_index


def _agrees_with_episodes(tasks: dict[int, str], episode_texts: dict[int, set[str]]) -> bool:
    return all(index in tasks and texts <= {str(tasks[index])} for index, texts in episode_texts.items())


def _texts_from_episodes(dataset: Dataset, placement: Placement) -> dict[int, set[str]]:
    """Map each task index that the rows use to the texts that the episode table gives it.

    Only an episode with one task index and one text ties the two together, so a set may be empty.
    """
    task_index = read_scalar_column(dataset, placement, "task_index")
    texts_by_index: dict[int, set[str]] = collections.defaultdict(set)
    for position, table_row in enumerate(placement.table_rows.tolist()):
        used_indices = np.unique(task_index[placement.stored_rows(position)])
        text = _only_task_text(dataset, table_row)
        valid_indices = used_indices[np.abs(used_indices) < _EXACT_INTEGER_LIMIT]
        for index in valid_indices.astype(int).tolist():
            texts = texts_by_index[index]
            if text is not None and len(used_indices) == 1:
                texts.add(text)
    return texts_by_index


def _only_task_text(dataset: Dataset, table_row: int) -> str | None:
    """Return an episode's task text if the episode table lists exactly one. An unlisted episode's row is -1."""
    if not dataset.episodes.tasks or table_row < 0:
        return None
    texts = dataset.episodes.tasks[table_row]
    if isinstance(texts, list) and len(texts) == 1 and is_instruction(texts[0]):
        return texts[0]
    return None


def read_scalar_column(dataset: Dataset, placement: Placement, name: str) -> np.ndarray:
    """Read a (rows,) column of the whole dataset as floats, with NaN wherever it cannot be read."""
    columns = [np.empty(0)]
    for file, row_count in zip(placement.files, np.diff(placement.file_bounds), strict=True):
        column = np.full(row_count, np.nan)
        # A ValueError means that the file lacks the column, or that part of the column holds no numbers.
        with contextlib.suppress(Fault, ValueError):
            parts = []
            for batch in read_batches(dataset.root, file, [name]):
                values = read_cells(batch[name], (1,)).values
                if values is not None:
                    parts.append(values)
            column[:] = np.vstack(parts).ravel()
        columns.append(column)
    return np.concatenate(columns)
