"""Reads a dataset's text: its task instructions and, in the `lewm` layout, its tables of plans and narratives."""

import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from manipkit.datasets import lerobot
from manipkit.datasets.lewm import schema
from manipkit.datasets.reader.cells import EXACT_INTEGER_LIMIT, nesting
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import read_json_lines, read_parquet
from manipkit.runtime.findings import Fault


@dataclass
class TaskTable:
    """A LeRobot dataset's task table, in stored order."""

    file: str
    """The file that holds the table."""
    indices: list[int]
    """The `task_index` of each row."""
    texts: list[Any]
    """The instruction in each row. In a damaged table, it may be something other than a string."""
    extras: list[dict[str, Any]]
    """The other cells of each row, by column name."""
    text_is_index: bool = True
    """Whether the instructions are the table's pandas index, which is where the loader looks for them."""

    @property
    def by_index(self) -> dict[int, Any]:
        """The instruction of each stated `task_index`, in rising order. Of rows that share an index, the last wins."""
        text_of_index = dict(zip(self.indices, self.texts, strict=True))
        return {index: text_of_index[index] for index in sorted(text_of_index)}

    @property
    def by_position(self) -> dict[int, Any]:
        """The instruction that the loader gives for each `task_index`, which it takes as a position in the table."""
        if self.file == lerobot.TASKS_PATH:
            return dict(enumerate(self.texts))
        # The loader sorts the lines of a v2 table first.
        return dict(enumerate(self.by_index.values()))


def read_tasks(dataset: Dataset) -> TaskTable:
    """Read the task table of a LeRobot dataset.

    Raises:
        Fault: The table is missing or damaged, or a `task_index` is not a whole number.
    """
    tasks = _read_v3_tasks(dataset) if dataset.layout == "v3.0" else _read_v2_tasks(dataset)
    for row, index in enumerate(tasks.indices):
        if type(index) is not int or abs(index) > EXACT_INTEGER_LIMIT:
            raise Fault("task-table", f"task_index {index!r} in row {row}", "a whole number", tasks.file)
    return tasks


def read_lewm_table(dataset: Dataset, name: str) -> pa.Table:
    """Read one of the tables in `meta/` of a `lewm` dataset, with the columns and types that the layout fixes.

    Args:
        dataset: The dataset to read.
        name: `episodes`, `plans` or `read_narratives`.

    Raises:
        Fault: The table is missing or damaged, lacks a column, or has a column that cannot be cast to its type.
    """
    file = schema.TABLE_PATH.format(table=name)
    expected_schema = schema.TABLE_SCHEMAS[name]
    table = read_parquet(dataset.root, file)
    for field in expected_schema:
        if field.name not in table.column_names:
            raise Fault("column-missing", "no such column", f"a column of {field.type}", file, feature=field.name)
    try:
        return table.select(expected_schema.names).cast(expected_schema)
    except (pa.ArrowException, ValueError) as error:
        raise Fault("dtype-mismatch", error, "the column types of the lewm layout", file) from None


def read_narratives(dataset: Dataset) -> dict[int, str]:
    """Read the text that tells what happened in each episode, by episode index. Only `lewm` datasets have any."""
    if dataset.layout != "lewm":
        return {}
    rows = read_lewm_table(dataset, "narratives").to_pylist()
    return {row["episode_index"]: row["text"] for row in rows}


def _read_v2_tasks(dataset: Dataset) -> TaskTable:
    rows = list(read_json_lines(dataset.root, lerobot.V2_TASKS_PATH))
    indices: list[Any] = [row.pop("task_index", None) for row in rows]
    texts = [row.pop("task", None) for row in rows]
    return TaskTable(lerobot.V2_TASKS_PATH, indices, texts, extras=rows)


def _read_v3_tasks(dataset: Dataset) -> TaskTable:
    table = read_parquet(dataset.root, lerobot.TASKS_PATH)
    if "task_index" not in table.column_names:
        raise Fault("task-table", "no task_index column", "a column that numbers the tasks", lerobot.TASKS_PATH)
    index_column = _pandas_index_column(table)
    text_column = _find_text_column(table, index_column)

    rows = table.to_pylist()
    indices = [row.pop("task_index") for row in rows]
    texts = [row.pop(text_column) for row in rows]
    return TaskTable(lerobot.TASKS_PATH, indices, texts, extras=rows, text_is_index=text_column == index_column)


def _pandas_index_column(table: pa.Table) -> object:
    """Return what the table's metadata gives as its one pandas index, which is usually a column's name, or None."""
    metadata = table.schema.metadata or {}
    try:
        (index_column,) = json.loads(metadata[b"pandas"])["index_columns"]
    except (KeyError, TypeError, ValueError, RecursionError):
        return None
    return index_column


def _find_text_column(table: pa.Table, index_column: object) -> str:
    """Choose the column that most likely holds the instructions: the pandas index, `task`, or else the first."""
    fields = [field for field in table.schema if field.name != "task_index"]
    candidates = [field.name for field in fields if _is_text(field.type)]
    if not candidates:
        candidates = [field.name for field in fields]
    if not candidates:
        raise Fault("task-table", "no column of text", "a column with each task's instruction", lerobot.TASKS_PATH)

    if index_column in candidates:
        return str(index_column)
    if "task" in candidates:
        return "task"
    return candidates[0]


def _is_text(arrow_type: pa.DataType) -> bool:
    depth, leaf_type = nesting(arrow_type)
    return depth == 0 and leaf_type in (pa.string(), pa.large_string())
