"""`manipkit repair`."""

import os
from pathlib import Path
from typing import Any

from manipkit.datasets.hub import dataset_path
from manipkit.datasets.reader.opening import open_unfinished
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.editing import files, statistics, tables
from manipkit.editing.card import update_card
from manipkit.editing.data import write_data
from manipkit.editing.draft import draft_of
from manipkit.editing.plan import Plan, make_plan
from manipkit.editing.videos import write_videos
from manipkit.files.json_files import write_json
from manipkit.files.paths import refuse_inside, user_path
from manipkit.runtime.progress import Progress, silent
from manipkit.validation import TOLERANCE_S
from manipkit.validation.codes import CODES
from manipkit.validation.inspection import Inspection, Options
from manipkit.validation.validate import report_of


def repair(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    drop_episodes: bool = False,
    contract: str | os.PathLike[str] | None = None,
    tolerance: float = TOLERANCE_S,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write a copy of a LeRobot dataset in which every fault with one right answer is mended.

    Returns the report of validating the copy, with its `changes` and the `dropped_episodes`.
    """
    root = dataset_path(dataset)
    out_root = user_path(out)
    refuse_inside(out_root, root)
    options = Options.read(contract, tolerance, workers, progress)
    with draft_of(out_root, root) as draft:
        plan = make_plan(Inspection(root, options), drop_episodes)
        files.refuse_unreachable_metadata(plan)
        log = _write_copy(plan, draft, progress)
        # Until this is done too, a run that is stopped can simply be run again.
        inspection = Inspection(draft, options)
    return report_of(out_root, inspection) | log


def _write_copy(plan: Plan, out: Path, progress: Progress) -> dict[str, Any]:
    """Write the copy, and return its `changes` and `dropped_episodes`."""
    info = tables.info_of_copy(plan)
    data_files = write_data(plan, out, progress)
    videos = write_videos(plan, out, progress)
    # The statistics are computed from the copy, so its episode table is written first without them.
    tables.write_episodes(plan, out, data_files, videos.columns, statistics.Computed({}, []))
    tables.write_tasks(plan, out)
    computed = statistics.compute(plan, open_unfinished(out, info), progress)
    tables.write_episodes(plan, out, data_files, videos.columns, computed)
    tables.write_stats(plan, out, computed)
    other_files = files.copy_the_rest(plan, out)

    changes = _describe_fixes(plan, computed)
    changes += videos.changes
    changes += update_card(plan, out, info)
    changes += other_files.changes()
    log = {
        "changes": [_without_local_paths(change, plan.dataset.root) for change in changes],
        "dropped_episodes": list(plan.dropped),
    }
    stored_log = log | {"earlier_numbers": plan.earlier_numbers}
    if videos.spare_frames:
        stored_log["spare_frames"] = videos.spare_frames
    write_json(out / REPAIR_LOG_PATH, stored_log)
    # No tool takes a folder for a dataset before it has this file.
    tables.write_info(out, info)
    return log


def _describe_fixes(plan: Plan, computed: statistics.Computed) -> list[str]:
    changes = []
    for finding in plan.mended:
        first = finding.examples[0]
        kept_its_statistics = first.feature in plan.dataset.info.features and first.feature not in computed.whole
        if finding.code.startswith("stats-") and kept_its_statistics:
            continue
        times = f" {finding.count:,} times" if finding.count > 1 else ""
        changes.append(f"Mended {finding.code}{times}. {first}")
    changes += [f"Dropped episode {index}: {CODES[code].meaning}" for index, code in plan.dropped.items()]
    if computed.whole:
        changes.append(f"Computed the statistics of {', '.join(computed.whole)} again.")
    if plan.dropped and "action" in plan.stats_kept:
        changes.append("Kept the statistics of relative actions. Have LeRobot compute them again for these episodes.")
    return changes


def _without_local_paths(change: str, root: Path) -> str:
    """A library's error may quote a file's whole path, and the log is published with the copy."""
    for folder in (root, root.resolve()):
        change = change.replace(f"{folder}{os.sep}", "").replace(f"{folder.as_posix()}/", "")
    return change
