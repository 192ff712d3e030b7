"""Checks the task table against itself, the rows and the episode table."""

import collections
import re

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.texts import TaskTable, read_tasks
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.metadata import check_total
from manipkit.validation.placement import UNLISTED
from manipkit.validation.rows import RowBlock, RowCheck

# What is left when a tool prints a task's index, or a missing value, in place of its text.
_PRINTED_NUMBER = re.compile(r"\s*([-+]?\d+(\.\d*)?|nan|None|tensor\(\d+\))\s*")


def is_instruction(text: object) -> bool:
    """Tell whether a task's text is a string, and not a printed number or missing value such as `"3"` or `"nan"`."""
    return isinstance(text, str) and not _PRINTED_NUMBER.fullmatch(text)


def check_task_table(dataset: Dataset, findings: Findings) -> RowCheck:
    """Check the task table's indices and texts.

    Returns:
        The check that compares the rows' `task_index` with the task table and the episode table.

    Raises:
        Fault: If the table cannot be read, or repeats an index.
    """
    tasks = read_tasks(dataset)
    _require_distinct_indices(tasks)
    _check_index_order(dataset, tasks, findings)
    _check_texts(tasks, findings)
    return _TaskIndexCheck(dataset, tasks)


def check_task_total(dataset: Dataset, findings: Findings) -> None:
    """Check `total_tasks` against the task table.

    Call it after the rows are checked. If they use a task that the table has lost, the table is wrong, not the total.
    """
    if not findings.has("task-unknown"):
        task_count = len(read_tasks(dataset).texts)
        check_total(dataset, "total_tasks", (task_count,), findings)


def _require_distinct_indices(tasks: TaskTable) -> None:
    counts = collections.Counter(tasks.indices)
    if len(counts) < len(tasks.indices):
        index, count = counts.most_common(1)[0]
        raise Fault("task-table", f"task_index {index} in {count} rows", "each index once", tasks.file)


def _check_index_order(dataset: Dataset, tasks: TaskTable, findings: Findings) -> None:
    loaded_indices = tasks.indices
    if dataset.layout != "v3.0":
        loaded_indices = sorted(tasks.indices)  # The loader sorts the lines of v2.
        if loaded_indices != tasks.indices:
            findings.add("lines-unsorted", "tasks out of order", "them sorted by task_index", file=tasks.file)

    wrong_rows = [row for row, index in enumerate(loaded_indices) if index != row]
    if wrong_rows:
        first = wrong_rows[0]
        found = f"task_index {loaded_indices[first]} in row {first}"
        findings.add("task-order", found, first, file=tasks.file, count=len(wrong_rows))


def _check_texts(tasks: TaskTable, findings: Findings) -> None:
    seen_texts = set()
    for index, text in zip(tasks.indices, tasks.texts, strict=True):
        if not is_instruction(text):
            findings.add("task-number", f"{text!r} for task {index}", "an instruction", file=tasks.file)
            continue
        if not text.strip() or text in seen_texts:
            findings.add("task-text", f"{text!r} for task {index}", "a distinct instruction", file=tasks.file)
        seen_texts.add(text)

    if not tasks.text_is_index and not findings.has("task-number"):
        findings.add("task-not-index", "the text in a plain column", "the text as the pandas index", file=tasks.file)


class _TaskIndexCheck:
    """Checks that each row's `task_index` is in the task table, and names one of its episode's tasks.

    A task can be looked up by its index or by its position. The two differ only in a table that is out of order. That
    has its own finding, so the rows may then follow either.
    """

    def __init__(self, dataset: Dataset, tasks: TaskTable) -> None:
        self._episode_table = dataset.episodes
        self._text_by_index = tasks.by_index
        self._text_by_position = tasks.by_position
        self._texts = self._text_by_position | self._text_by_index
        self._known_texts = set(map(str, self._text_by_index.values()))

    def __call__(self, block: RowBlock) -> None:
        if "task_index" not in block.values:
            return
        task_indices = block.values["task_index"][0]
        self._check_tasks_exist(block, task_indices)
        if self._episode_table.tasks and not block.findings.has("task-number"):
            self._check_against_episode_table(block, task_indices)

    def _check_tasks_exist(self, block: RowBlock, task_indices: np.ndarray) -> None:
        is_unknown = ~np.isin(task_indices, list(self._texts)) & ~np.isnan(task_indices)
        expected = f"one of the table's {len(self._text_by_index)} tasks"
        block.report_rows(
            "task-unknown", np.flatnonzero(is_unknown), lambda row: (f"{task_indices[row]:g}", expected), "task_index"
        )

    def _check_against_episode_table(self, block: RowBlock, task_indices: np.ndarray) -> None:
        # It is enough to look where an episode starts, and where the task changes.
        task_changes = np.flatnonzero(np.diff(task_indices)) + 1
        rows = np.union1d(block.starts, task_changes)
        table_rows = block.table_rows[block.episode_of(rows)]

        for row, index, table_row in zip(rows.tolist(), task_indices[rows].tolist(), table_rows.tolist(), strict=True):
            if index not in self._texts or table_row == UNLISTED:
                continue
            listed_texts = self._episode_table.tasks_of(table_row)
            matches_by_index = self._text_by_index.get(index) in listed_texts
            matches_by_position = self._text_by_position.get(index) in listed_texts
            if not (matches_by_index or matches_by_position) or not self._known_texts.issuperset(listed_texts):
                found = f"{self._texts[index]!r} in the rows"
                block.report("task-mismatch", row, found, f"the episode table's {listed_texts}")
