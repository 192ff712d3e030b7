"""LeRobot's language columns, in which a dataset says in words what happens within an episode.

A cell of `language_persistent` lists all the *labels* of its episode, so every row of an episode has the same cell.
A label holds from its own timestamp until the next label of the same style.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

PERSISTENT_COLUMN = "language_persistent"
EVENTS_COLUMN = "language_events"
LANGUAGE_DTYPE = "language"
"""The dtype that `meta/info.json` declares for both columns."""
SUBTASK_STYLE = "subtask"

_LABEL_TYPE = pa.struct(
    {
        "role": pa.string(),
        "content": pa.string(),
        "style": pa.string(),
        "timestamp": pa.float32(),
        "camera": pa.string(),
        "tool_calls": pa.list_(pa.string()),
    }
)


def subtask_cells(subtasks: Sequence[str], timestamps: np.ndarray) -> pa.Array:
    """Make one episode's cells of `language_persistent`, which have a label wherever the subtask changes.

    Args:
        subtasks: The subtask of each of the episode's rows.
        timestamps: The (rows,) timestamps of those rows, in seconds.
    """
    labels: list[dict[str, Any]] = []
    for text, timestamp in zip(subtasks, timestamps, strict=True):
        # A label's time is exactly that of a row, so rounding never gives the row the previous label.
        if not labels or labels[-1]["content"] != text:
            labels.append({"role": "assistant", "content": text, "style": SUBTASK_STYLE, "timestamp": timestamp})
    return pa.repeat(pa.scalar(labels, pa.list_(_LABEL_TYPE)), len(timestamps))
