"""LeRobot's language columns, in which a dataset says in words what happens within an episode.

A cell of `language_persistent` lists all the *labels* of its episode, so every row of an episode has the same cell.
A label holds from its own timestamp until the next label of the same style.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

PERSISTENT_COLUMN = "language_persistent"
EVENTS_COLUMN = "language_events"
LANGUAGE_DTYPE = "language"
"""The dtype that `meta/info.json` declares for both columns."""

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


class Subtask(NamedTuple):
    """One stage of an episode, which lasts until the next begins."""

    first_frame: int
    text: str


def subtask_cells(subtasks: Sequence[Subtask], timestamps: np.ndarray) -> pa.Array:
    """Make one episode's cells of `language_persistent`.

    Args:
        subtasks: The episode's subtasks, in order.
        timestamps: The (frames,) timestamps of the episode's rows, in seconds.
    """
    labels = []
    for first_frame, text in subtasks:
        # A label's time is exactly that of a row, so rounding never gives the row the previous label.
        labels.append({"role": "assistant", "content": text, "style": "subtask", "timestamp": timestamps[first_frame]})
    return pa.repeat(pa.scalar(labels, pa.list_(_LABEL_TYPE)), len(timestamps))
