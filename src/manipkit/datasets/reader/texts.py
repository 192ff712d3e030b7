"""A dataset's words: its tasks, and the plans and stories of its episodes."""

import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from manipkit.datasets import lerobot
from manipkit.datasets.lewm import schema
from manipkit.datasets.reader.cells import nesting
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import read_lines, read_parquet
from manipkit.runtime.findings import Fault


@dataclass
class Tasks:
    """The task table, in stored order."""

    file: str
    indices: list[int]
    texts: list[Any]
    extras: list[dict[str, Any]]
    """Whatever else each row holds."""
    text_is_index: bool = True
    """Whether pandas, and so the loader, would find the text."""

    @property
    def by_index(self) -> dict[int, Any]:
        return dict(sorted(zip(self.indices, self.texts, strict=True), key=lambda pair: pair[0]))

    @property
    def by_position(self) -> dict[int, Any]:
        """As the loader finds them. It sorts the lines of v2 first."""
        return dict(enumerate(self.texts if self.file == lerobot.TASKS_PATH else self.by_index.values()))


def read_tasks(dataset: Dataset) -> Tasks:
    if dataset.layout == "v3.0":
        tasks = _read_v3_tasks(read_parquet(dataset.root, lerobot.TASKS_PATH))
    else:
        rows = list(read_lines(dataset.root, lerobot.V2_TASKS_PATH))
        indices: list[Any] = [row.pop("task_index", None) for row in rows]
        tasks = Tasks(lerobot.V2_TASKS_PATH, indices, [row.pop("task", None) for row in rows], rows)
    for row, index in enumerate(tasks.indices):
        if type(index) is not int or abs(index) > 2**53:
            raise Fault("task-table", f"task_index {index!r} in row {row}", "a whole number", tasks.file)
    return tasks


def lewm_table(dataset: Dataset, name: str) -> pa.Table:
    """One of the tables in `meta/`, with the columns and types that the layout fixes."""
    file, expected = schema.TABLE_PATH.format(table=name), schema.TABLE_SCHEMAS[name]
    table = read_parquet(dataset.root, file)
    for field in expected:
        if field.name not in table.column_names:
            raise Fault("column-missing", "no such column", field.type, file, feature=field.name)
    try:
        return table.select(expected.names).cast(expected)
    except (pa.ArrowException, ValueError) as error:
        raise Fault("dtype-mismatch", error, "the layout's types", file) from None


def narratives(dataset: Dataset) -> dict[int, str]:
    if dataset.layout != "lewm":
        return {}
    return {row["episode_index"]: row["text"] for row in lewm_table(dataset, "narratives").to_pylist()}


def _read_v3_tasks(table: pa.Table) -> Tasks:
    if "task_index" not in table.column_names:
        raise Fault("task-table", "no task_index column", "one", lerobot.TASKS_PATH)
    try:
        (index,) = json.loads((table.schema.metadata or {})[b"pandas"])["index_columns"]
    except (KeyError, TypeError, ValueError, RecursionError):
        index = None
    others = [field for field in table.schema if field.name != "task_index"]
    worded = [field.name for field in others if nesting(field.type) in ((0, pa.string()), (0, pa.large_string()))]
    candidates = worded or [field.name for field in others]
    if not candidates:
        raise Fault("task-table", "no column of text", "each task's text", lerobot.TASKS_PATH)
    column = next(name for name in (index, "task", candidates[0]) if name in candidates)
    extras = table.to_pylist()
    indices, texts = ([row.pop(name) for row in extras] for name in ("task_index", column))
    return Tasks(lerobot.TASKS_PATH, indices, texts, extras, column == index)
