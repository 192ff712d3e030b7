"""`manipkit repair`: write a copy of a LeRobot dataset with its faults fixed."""

import os
from pathlib import Path
from typing import Any

from manipkit.datasets.hub import dataset_path
from manipkit.datasets.reader.opening import open_unfinished
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.editing import metadata
from manipkit.editing.card import update_card
from manipkit.editing.data_files import write_data_files
from manipkit.editing.draft import draft_folder
from manipkit.editing.other_files import copy_other_files, require_copyable_metadata
from manipkit.editing.plan import Plan, plan_repair
from manipkit.editing.statistics import RecomputedStats, recompute_stats
from manipkit.editing.videos import write_videos
from manipkit.files.json_files import write_json
from manipkit.files.paths import check_outside_dataset, user_path
from manipkit.runtime.progress import Progress, no_progress
from manipkit.validation import TIMESTAMP_TOLERANCE_S
from manipkit.validation.codes import CODES
from manipkit.validation.inspection import Inspection, InspectionOptions
from manipkit.validation.validate import build_report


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
    check_outside_dataset(out_root, root)
    options = InspectionOptions.from_arguments(contract, tolerance, workers, progress)

    with draft_folder(out_root, root) as draft:
        plan = plan_repair(Inspection(root, options), drop_episodes)
        require_copyable_metadata(plan)
        log = _write_copy(plan, draft, progress)
        # The copy is validated while it is still a draft, so a run that is stopped here can simply be run again.
        inspection_of_copy = Inspection(draft, options)
    return build_report(out_root, inspection_of_copy) | log


def _write_copy(plan: Plan, out: Path, progress: Progress) -> dict[str, Any]:
    """Write the copy, and return its `changes` and `dropped_episodes`."""
    info = metadata.updated_info(plan)
    data_file_numbers = write_data_files(plan, out, progress)
    videos = write_videos(plan, out, progress)

    # The statistics are computed from the copy, so its episode table is first written without them.
    metadata.write_episodes(plan, out, data_file_numbers, videos.columns, RecomputedStats())
    metadata.write_tasks(plan, out)
    stats = recompute_stats(plan, open_unfinished(out, info), progress)
    metadata.write_episodes(plan, out, data_file_numbers, videos.columns, stats)
    metadata.write_stats(plan, out, stats)
    other_files = copy_other_files(plan, out)

    changes = _describe_fixes(plan, stats)
    changes += videos.changes
    changes += update_card(plan, out, info)
    changes += other_files.describe_changes()
    log = {
        "changes": [_make_paths_relative(change, plan.dataset.root) for change in changes],
        "dropped_episodes": list(plan.dropped),
    }
    stored_log = log | {"earlier_numbers": plan.original_indices}
    if videos.spare_frames:
        stored_log["spare_frames"] = videos.spare_frames
    write_json(out / REPAIR_LOG_PATH, stored_log)

    # This file goes last, because no tool takes a folder for a dataset without it.
    metadata.write_info(out, info)
    return log


def _describe_fixes(plan: Plan, stats: RecomputedStats) -> list[str]:
    """Describe the fixed findings, the dropped episodes and the recomputed statistics."""
    changes = []
    for finding in plan.fixed:
        example = finding.examples[0]
        kept_old_stats = example.feature in plan.dataset.info.features and example.feature not in stats.overall
        if finding.code.startswith("stats-") and kept_old_stats:
            continue
        times = f" {finding.count:,} times" if finding.count > 1 else ""
        changes.append(f"Fixed {finding.code}{times}. {example}")

    for index, code in plan.dropped.items():
        changes.append(f"Dropped episode {index}: {CODES[code].meaning}")
    if stats.overall:
        changes.append(f"Recomputed the statistics of {', '.join(stats.overall)}.")
    if plan.has_stale_relative_action_stats:
        changes.append(
            "Kept the statistics of relative actions, which still cover the dropped episodes. "
            "Recompute them with LeRobot."
        )
    return changes


def _make_paths_relative(text: str, root: Path) -> str:
    """Rewrite the paths of the dataset's files in `text` as names within the dataset.

    A library's error may quote a file's absolute path, and the log is published with the copy. Withholding the whole
    path would hide which file was meant.
    """
    for folder in (root, root.resolve()):
        text = text.replace(f"{folder}{os.sep}", "")
        text = text.replace(f"{folder.as_posix()}/", "")
    return text
