"""`manipkit report`: say whether a dataset is fit to train on, and write an HTML page about it."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.hub import dataset_name, dataset_path, is_on_hub
from manipkit.files.paths import check_outside_dataset, output_file, write_atomically
from manipkit.reports.assessment import assess
from manipkit.reports.page import render_page
from manipkit.runtime.progress import Progress, no_progress
from manipkit.validation import TIMESTAMP_TOLERANCE_S
from manipkit.validation.inspection import InspectionOptions

_SUFFIX_OF_COPY = "-fit"


def report(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    against: str | os.PathLike[str] | None = None,
    contract: str | os.PathLike[str] | None = None,
    tolerance: float = TIMESTAMP_TOLERANCE_S,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Validate a dataset, write one self-contained HTML page about it, and compare it with a reference if given one.

    Args:
        dataset: The folder of a LeRobot or lewm dataset, or `hf://owner/name`.
        out: The HTML file to write.
        against: The reference that the dataset should behave like: a report that `eval` wrote, or another dataset.
        contract: A file of your features' shapes, ranges and masks, as for `validate`.
        tolerance: How far a timestamp may be off, in seconds.
        workers: How many processes validate the dataset. The default is one for each core.
        progress: Called with the current activity, the amount done and the total.

    Returns:
        A dict with these keys:

        - `fitness`: `fit to train on`, `fit after these steps` or `not fit`.
        - `fitness_reason`: why.
        - `steps`: what to do before training. Each has a `text`, and a `command` or None.
        - `verdict`: `invalid`, `valid`, `rejected`, `too few to tell` or `accepted`.
        - `reason`: why the verdict was reached.
        - `ok`: whether the verdict is `valid` or `accepted`.
        - `path`: where the page was written.
        - `findings`: what the validator found.
        - `episodes`: a row for each episode, worst first.
        - `workspace`: a sentence on how much of the workspace is covered, or None.
        - `joints`: each joint's figures in the dataset and in the reference.
        - `comparisons`: the result of the test of each measure against the reference.
        - `differences`: how the set-ups of the dataset and the reference differ.

    Raises:
        UsageError: `out` cannot be written, the dataset is not one, or the reference does not fit it.
        IntegrityError: The reference is a dataset that has errors in its rows.
    """
    page_path = output_file(out, ".html")
    root = dataset_path(dataset)
    check_outside_dataset(page_path, root)
    reference_path = None
    if against is not None:
        reference_path = dataset_path(against)
        check_outside_dataset(page_path, reference_path)
    options = InspectionOptions.from_arguments(contract, tolerance, workers, progress)

    # Damaged values need no warnings: they are left out of the plots, and the findings name them.
    with np.errstate(all="ignore"):
        assessment = assess(root, reference_path, options)
        steps = assessment.fitness.steps
        name = dataset_name(root).rpartition("/")[2]
        if is_on_hub(dataset):
            own_paths = shared_paths = (str(dataset), name + _SUFFIX_OF_COPY)
        else:
            own_paths = (str(root), str(_beside(root)))
            shared_paths = (name, name + _SUFFIX_OF_COPY)
        page = render_page(assessment, [step.command(*shared_paths) for step in steps])
    write_atomically(page_path, page.encode("utf-8", errors="replace"))

    verdict = assessment.verdict
    return {
        "ok": verdict.ok,
        "fitness": assessment.fitness.name,
        "fitness_reason": assessment.fitness.reason,
        "steps": [{"text": step.text, "command": step.command(*own_paths)} for step in steps],
        "verdict": verdict.name,
        "reason": verdict.reason,
        "path": str(page_path),
        "findings": assessment.findings,
        "episodes": assessment.ranking.rows if assessment.ranking else [],
        "workspace": assessment.workspace and assessment.workspace.describe(),
        "joints": [joint.to_dict() for joint in assessment.joints],
        "comparisons": [dataclasses.asdict(comparison) for comparison in assessment.comparisons],
        "differences": assessment.paired.differences if assessment.paired else [],
    }


def _beside(root: Path) -> Path:
    """Name a folder for the dataset's copy. `.` and `..` have no name to go by."""
    folder = root.resolve() if root.name in ("", "..") else root
    return folder.parent / (folder.name + _SUFFIX_OF_COPY)
