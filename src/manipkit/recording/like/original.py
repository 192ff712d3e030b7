"""Reads as much of the original as is there: its declarations, its statistics, and some of its rows."""

import contextlib
import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manipkit.datasets.hub import dataset_path
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.opening import read_declarations, read_metadata
from manipkit.datasets.reader.rows import read_blocks
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.codes import CODES
from manipkit.validation.stated_stats import StatedStats, read_stated_stats

FILES_WITHOUT_VIDEOS = ["meta/*", "data/*"]
"""What is fetched of an original on the Hub."""

_MOST_FRAMES = 200_000  # A person's habits show in far fewer.


@dataclass
class Original:
    """The dataset that a recording is to be like."""

    dataset: Dataset
    state: str
    """The name of the feature that holds the robot's state."""
    action: str
    episodes: list[dict[str, np.ndarray]]
    """The (frames, width) states and actions of the first episodes, by feature. It is empty if there are no rows."""
    first_table_row: int
    """Where the first of those is in the dataset's episode table."""

    def extremes(self, feature: str) -> np.ndarray:
        """Give the (episodes, 2, width) least and greatest values, from the rows or else from the statistics.

        Statistics of the whole dataset count as one episode, and without any there are no episodes.
        """
        if self.episodes:
            return np.array([[rows[feature].min(axis=0), rows[feature].max(axis=0)] for rows in self.episodes])
        for stats in (self._stats.per_episode.get(feature, {}), self._stats.overall.get(feature, {})):
            if "min" in stats and "max" in stats:
                extremes = np.stack([stats["min"].T, stats["max"].T], axis=1)
                return extremes[np.isfinite(extremes).all(axis=(1, 2))]
        return np.zeros((0, 2, self.dataset.info.features[feature].width))

    def state_differences(self) -> np.ndarray:
        """Give (samples, width) differences between two of the same episode's states."""
        if self.episodes:
            return np.concatenate([np.diff(rows[self.state], axis=0) for rows in self.episodes])
        return np.diff(self.extremes(self.state), axis=1)[:, 0]

    @cached_property
    def _stats(self) -> StatedStats:
        return read_stated_stats(self.dataset, Findings(CODES))


def read_original(location: str | os.PathLike[str]) -> Original:
    """Open a LeRobot dataset of any version, of which only `meta/info.json` need be there.

    Raises:
        UsageError: This is not such a dataset, or it has no state or no action.
    """
    root = dataset_path(location, only=FILES_WITHOUT_VIDEOS)
    dataset = read_declarations(root, Findings(CODES))
    if dataset.layout == "lewm" or not dataset.state or not dataset.action:
        raise UsageError(f"--like takes a LeRobot dataset with an observation.state and an action. {root} is not one.")
    names = [dataset.state, dataset.action]
    with contextlib.suppress(Fault):
        dataset = read_metadata(root, Findings(CODES), partial=False)
    episodes = _first_episodes(dataset, names)
    return Original(dataset, names[0], names[1], list(episodes.values()), min(episodes, default=0))


def _first_episodes(dataset: Dataset, names: list[str]) -> dict[int, dict[str, np.ndarray]]:
    """Read the episodes up to any damage, but for those that hold a NaN, by their rows in the episode table."""
    episodes: dict[int, dict[str, np.ndarray]] = {}
    if not dataset.data_files or len(dataset.episodes) == 0:
        return episodes
    frames = 0
    with contextlib.suppress(UsageError):
        for block in read_blocks(dataset, names):
            for episode in range(len(block.starts)):
                rows = {name: block.values[name][:, block.rows(episode)].T.astype(float) for name in names}
                if all(np.isfinite(values).all() for values in rows.values()):
                    episodes[block.first_episode + episode] = rows
            frames += block.bounds[-1]
            if frames >= _MOST_FRAMES:
                break
    return episodes
