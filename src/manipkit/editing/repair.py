"""`manipkit repair`: write a copy of a LeRobot dataset with its faults fixed."""

import os
from typing import Any

from manipkit.datasets.hub import dataset_path
from manipkit.editing.draft import draft_folder
from manipkit.editing.output import Output
from manipkit.editing.plan import plan_copy
from manipkit.editing.writer import write_and_validate
from manipkit.files.paths import user_path
from manipkit.runtime.progress import Progress, no_progress
from manipkit.validation import TIMESTAMP_TOLERANCE_S
from manipkit.validation.inspection import Inspection, InspectionOptions


def repair(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    drop_episodes: bool = False,
    contract: str | os.PathLike[str] | None = None,
    tolerance: float = TIMESTAMP_TOLERANCE_S,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Write a copy of a LeRobot dataset in which every fault that has one right answer is fixed.

    No value is invented, so a fault such as a NaN stays in the copy unless its episode is dropped.

    Args:
        dataset: The folder of a LeRobot dataset, or `hf://owner/name`. It is not changed.
        out: A new or empty folder for the copy.
        drop_episodes: Leave out the episodes whose errors cannot be fixed, and renumber the rest.
        contract: A file of your features' shapes, ranges and masks, as for `validate`.
        tolerance: How far a timestamp may be off, in seconds.
        workers: How many processes validate the dataset. The default is one for each core.
        progress: Called with the current activity, the amount done and the total.

    Returns:
        The report that `validate` gives for the copy, with two more keys. `changes` describes each change in words,
        and `dropped_episodes` lists the dropped episodes by their indices in the original.

    Raises:
        UsageError: `out` is not a new or empty folder outside the dataset, or the dataset has the lewm layout.
        IntegrityError: An error in the dataset leaves no way to write a copy.
    """
    root = dataset_path(dataset)
    out_root = user_path(out)
    options = InspectionOptions.from_arguments(contract, tolerance, workers, progress)
    with draft_folder(out_root, [root]) as draft:
        plan = plan_copy(Inspection(root, options), "repair", drop_damaged=drop_episodes)
        return write_and_validate(Output([plan], plan.dataset.layout, is_repair=True), draft, out_root, options)
