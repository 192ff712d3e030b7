"""Reads which subtask holds in each row of an episode, from LeRobot's column `language_persistent`."""

from pathlib import Path
from typing import Any

from manipkit.datasets.language import PERSISTENT_COLUMN, SUBTASK_STYLE
from manipkit.datasets.reader.rows import read_batches, read_numbers


def read_subtasks(root: Path, file: str, episode_index: int) -> list[str | None]:
    """Give the subtask of each of an episode's rows in a data file, or None for a row that has none.

    The list is empty if the file has no language column.

    Raises:
        Fault: The file is missing or damaged.
    """
    subtasks: list[str | None] = []
    for batch in read_batches(root, file, ["episode_index", "timestamp", PERSISTENT_COLUMN]):
        if PERSISTENT_COLUMN not in batch.schema.names:
            return []
        rows = batch.filter(read_numbers(batch, "episode_index", (1,), file)[:, 0] == episode_index)
        if len(rows) > 0:
            timestamps = read_numbers(rows, "timestamp", (1,), file)[:, 0].tolist()
            subtasks += map(_subtask_at, timestamps, rows[PERSISTENT_COLUMN].to_pylist())
    return subtasks


def _subtask_at(timestamp: float, cell: Any) -> str | None:
    """Find the subtask that began last, and not after this time. A damaged cell may hold anything."""
    labels = cell if isinstance(cell, list) else []
    begun = [label for label in labels if _is_subtask(label) and label["timestamp"] <= timestamp]
    if not begun:
        return None
    return str(max(begun, key=lambda label: label["timestamp"]).get("content"))


def _is_subtask(label: Any) -> bool:
    if not isinstance(label, dict):
        return False
    return label.get("style") == SUBTASK_STYLE and isinstance(label.get("timestamp"), int | float)
