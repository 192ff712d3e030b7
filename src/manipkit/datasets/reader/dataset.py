"""What a dataset's metadata says, in one form for every layout."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from manipkit.datasets.lerobot import INDEX_COLUMNS
from manipkit.datasets.reader.info import NUMERIC, Feature, Info

BOOKKEEPING = ("timestamp", *INDEX_COLUMNS)


@dataclass
class Windows:
    """Where each episode lies in one camera's videos."""

    files: list[str]
    start_s: np.ndarray
    stop_s: np.ndarray | None = None
    """Only where episodes share files."""


@dataclass
class Episodes:
    """The episode table, sorted by `index`."""

    file: str
    index: np.ndarray
    length: np.ndarray
    stored_row: np.ndarray
    """The row of `records` that each came from."""
    records: pa.Table | list[dict[str, Any]]
    """As stored, for the columns that are not read here."""
    tasks: list[Any] | None = None
    data_file: list[str] | None = None
    ranges: np.ndarray | None = None
    """(episodes, 2): the first row, and one past the last."""
    videos: dict[str, Windows] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.index)

    def tasks_of(self, row: int) -> list[str]:
        tasks = self.tasks[row] if self.tasks else None
        return [] if tasks is None else list(map(str, tasks if isinstance(tasks, list) else [tasks]))


@dataclass
class Dataset:
    root: Path
    layout: str
    """`v2.0`, `v2.1`, `v3.0` or `lewm`, by the files that are there."""
    stated: dict[str, Any]
    """`meta/info.json` as stored."""
    info: Info
    episodes: Episodes
    data_files: list[str]
    """Those that a loader would read, in its order."""

    @property
    def fps(self) -> float:
        return self.info.fps

    @property
    def numeric(self) -> dict[str, Feature]:
        return {name: feature for name, feature in self.info.features.items() if feature.dtype in NUMERIC}

    def cameras(self, *dtypes: str) -> dict[str, Feature]:
        return {name: feature for name, feature in self.info.features.items() if feature.dtype in dtypes}

    @property
    def shown_cameras(self) -> list[str]:
        """The pictures in a lewm dataset's rows are those of its video."""
        return [*self.episodes.videos, *(self.cameras("image") if self.layout != "lewm" else ())]

    @property
    def state(self) -> str | None:
        """The feature that holds the robot's state, under any of its usual names."""
        if self.layout == "lewm":
            return "pos_agent"
        return self._first_of("observation.state", "state", "observation.qpos", "observation.state.")

    @property
    def action(self) -> str | None:
        return "action_abs" if self.layout == "lewm" else self._first_of("action", "actions", "action.")

    def _first_of(self, *names: str) -> str | None:
        *exact, prefix = names
        numeric = self.numeric
        candidates = [*exact, *(name for name in numeric if name.startswith(prefix))]
        return next((name for name in candidates if name in numeric), None)
