"""Reads what cloning needs from the rows of any LeRobot dataset."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.rows import read_blocks
from manipkit.datasets.reader.texts import read_tasks
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.runtime.findings import Finding
from manipkit.runtime.progress import Progress
from manipkit.validation.codes import STATISTICS_CODES
from manipkit.validation.inspection import Inspection, InspectionOptions
from manipkit.world.observer import Arrays

ENVIRONMENT_STATE = "observation.environment_state"

_DECODED_EPISODES = 2  # Every frame is decoded afterwards anyway.
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 100
# Cloning reads none of what these errors concern.
_HARMLESS_CODES = (*STATISTICS_CODES, "camera-names", "info-incomplete", "total-wrong", "split-invalid")


@dataclass
class DatasetSteps:
    """The steps of one dataset, in the order of its rows."""

    dataset: Dataset
    vectors: Arrays
    """The (rows, width) values of the state, and of the environment's state if there is one, by feature."""
    actions: np.ndarray
    """(rows, width)"""
    last_rows: np.ndarray
    """(rows,) the last row of each row's episode."""
    task_indices: np.ndarray
    """(rows,)"""
    instructions: dict[int, str]
    """The text of each task index."""
    training_rows: np.ndarray
    held_out_rows: np.ndarray
    """The rows of the episodes that are kept for validation. Neither has a row of a failed episode."""

    def chunks(self, rows: np.ndarray, steps: int) -> np.ndarray:
        """Give the (rows, steps, width) actions from each of some rows on. An episode's last action is repeated."""
        return self.actions[np.minimum(rows[:, None] + np.arange(steps), self.last_rows[rows, None])]


def read_steps(root: Path, needs_cameras: bool, seed: int, progress: Progress) -> DatasetSteps:
    """Validate a dataset, read its rows, and hold some whole episodes out.

    Raises:
        UsageError: The dataset has no action, or no episode that succeeded.
        IntegrityError: The dataset has an error in what would be learned from.
    """
    inspection = Inspection(root, InspectionOptions(sampled_episodes=_DECODED_EPISODES, progress=progress))
    for finding in inspection.findings:
        if _stops_cloning(finding, inspection.dataset, needs_cameras):
            raise IntegrityError(
                f"{root} cannot be learned from. {finding.meaning} {finding.describe()} "
                "`manipkit report` says how to make it fit."
            )
    dataset = inspection.dataset
    assert dataset is not None
    if dataset.action is None or dataset.layout == "lewm":
        raise UsageError(f"Learning from rows takes a LeRobot dataset with an action, and {root} is not one.")

    observed = [name for name in (dataset.state, ENVIRONMENT_STATE) if name and name in dataset.numeric_features]
    names = [*observed, dataset.action, "task_index"]
    blocks = [block.values for block in read_blocks(dataset, names)]
    values = {name: np.hstack([block[name] for block in blocks]).T.astype(np.float32, order="C") for name in names}

    lengths = dataset.episodes.length
    is_solved = np.array(
        [dataset.episodes.record(row).get("solved") is not False for row in dataset.episodes.stored_row]
    )
    if not is_solved.any():
        raise UsageError(f"{root} holds no solved episode to learn from.")
    solved = np.random.default_rng(seed).permutation(np.flatnonzero(is_solved))
    held_out_count = min(max(round(_HELD_OUT_SHARE * len(solved)), 1), _MOST_HELD_OUT, len(solved) - 1)
    is_held_out = np.isin(np.arange(len(lengths)), solved[:held_out_count])
    return DatasetSteps(
        dataset=dataset,
        vectors={name: values[name] for name in observed},
        actions=values[dataset.action],
        last_rows=np.repeat(lengths.cumsum() - 1, lengths),
        task_indices=values["task_index"][:, 0].astype(int),
        instructions={index: str(text) for index, text in read_tasks(dataset).by_index.items()},
        training_rows=np.flatnonzero(np.repeat(is_solved & ~is_held_out, lengths)),
        held_out_rows=np.flatnonzero(np.repeat(is_held_out, lengths)),
    )


def _stops_cloning(finding: Finding, dataset: Dataset | None, needs_cameras: bool) -> bool:
    if finding.severity != "error":
        return False
    if dataset is None:
        return True
    return finding.code not in _HARMLESS_CODES and (needs_cameras or finding.feature not in dataset.shown_cameras)
