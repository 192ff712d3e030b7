"""The task table against itself, the rows and the episode table."""

import collections
import re
from functools import partial

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.texts import Tasks, read_tasks
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.metadata import check_total
from manipkit.validation.rows import RowCheck, Rows

_NUMBER = re.compile(r"\s*([-+]?\d+(\.\d*)?|nan|None|tensor\(\d+\))\s*")


def is_instruction(text: object) -> bool:
    return isinstance(text, str) and not _NUMBER.fullmatch(text)


def task_check(dataset: Dataset, findings: Findings) -> RowCheck:
    """Checks the table, and returns the check of the rows."""
    tasks = read_tasks(dataset)
    _check_indices(dataset, tasks, findings)
    _check_texts(tasks, findings)
    return partial(_check_rows, dataset, [tasks.by_index, tasks.by_position])


def check_task_total(dataset: Dataset, findings: Findings) -> None:
    """After the rows, since a task lost from the table leaves the total right."""
    if not findings.has("task-unknown"):
        check_total(dataset, "total_tasks", (len(read_tasks(dataset).texts),), findings)


def _check_indices(dataset: Dataset, tasks: Tasks, findings: Findings) -> None:
    for index, count in collections.Counter(tasks.indices).most_common(1):
        if count > 1:
            raise Fault("task-table", f"task_index {index} {count} times", "each once", tasks.file)
    indices = tasks.indices
    if dataset.layout != "v3.0" and indices != (indices := sorted(indices)):
        findings.add("lines-unsorted", "tasks out of order", "them by task_index", file=tasks.file)
    if wrong := [row for row, index in enumerate(indices) if index != row]:
        found = f"task_index {indices[wrong[0]]} in row {wrong[0]}"
        findings.add("task-order", found, wrong[0], file=tasks.file, count=len(wrong))


def _check_texts(tasks: Tasks, findings: Findings) -> None:
    seen = set()
    for index, text in zip(tasks.indices, tasks.texts, strict=True):
        if not is_instruction(text):
            findings.add("task-number", f"{text!r} for task {index}", "an instruction", file=tasks.file)
            continue
        if not text.strip() or text in seen:
            findings.add("task-text", f"{text!r} for task {index}", "an instruction of its own", file=tasks.file)
        seen.add(text)
    if not tasks.text_is_index and not findings.has("task-number"):
        findings.add("task-not-index", "the text in a plain column", "it as the index", file=tasks.file)


def _check_rows(dataset: Dataset, readings: list[dict[int, str]], rows: Rows) -> None:
    """The two readings differ only in a table that is out of order, and then the rows may follow either."""
    if "task_index" not in rows.values:
        return
    indices, texts = rows.values["task_index"][0], readings[1] | readings[0]
    unknown = ~np.isin(indices, list(texts)) & (indices == indices)
    expected = f"one of {len(readings[0])} tasks"
    rows.flag("task-unknown", np.flatnonzero(unknown), lambda row: (f"{indices[row]:g}", expected), "task_index")
    changes = np.union1d(rows.starts, np.flatnonzero(np.diff(indices)) + 1)
    listed, known = dataset.episodes.tasks, set(map(str, readings[0].values()))
    for row, index, episode in zip(changes.tolist(), indices[changes].tolist(), rows.episode_of(changes), strict=True):
        if index in texts and listed and rows.listed[episode] >= 0 and not rows.findings.has("task-number"):
            own = dataset.episodes.tasks_of(rows.listed[episode])
            if all(each.get(index) not in own for each in readings) or not known.issuperset(own):
                rows.add("task-mismatch", row, f"{texts[index]!r} by its rows", f"the episode table's {own}")
