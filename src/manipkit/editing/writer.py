"""The one writer of `repair`, `convert`, `select` and `merge`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from manipkit.datasets.reader.info import parse_info
from manipkit.datasets.reader.opening import open_unfinished
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.editing import metadata
from manipkit.editing.card import update_card
from manipkit.editing.data_files import write_data_files
from manipkit.editing.episode_table import write_episodes
from manipkit.editing.modality import write_modality
from manipkit.editing.other_files import copy_other_files, require_copyable_metadata
from manipkit.editing.output import Output
from manipkit.editing.plan import Plan
from manipkit.editing.replay_files import write_replay_files
from manipkit.editing.statistics import RecomputedStats, recompute_stats
from manipkit.editing.videos import write_videos
from manipkit.files.json_files import write_json
from manipkit.runtime.progress import Progress
from manipkit.validation.inspection import Inspection, InspectionOptions
from manipkit.validation.validate import build_report

_DECODED_EPISODES = 2


def copying_options(tolerance: float, workers: int | None, progress: Progress) -> InspectionOptions:
    """Say how a tool that only moves packets validates what it reads and writes.

    Every row and every packet is checked. Decoding would take most of the time, so few episodes are decoded.
    """
    options = InspectionOptions.from_arguments(None, tolerance, workers, progress)
    return replace(options, sampled_episodes=_DECODED_EPISODES)


def write_and_validate(output: Output, draft: Path, out: Path, options: InspectionOptions) -> dict[str, Any]:
    """Write a dataset, and validate it while it is still a draft, so that a run that is stopped can be run again.

    Args:
        output: What the dataset holds.
        draft: The folder to write.
        out: The folder that the draft will become, which the report names.
        options: How to validate, and where to tell of the progress.

    Returns:
        The report of `validate`, with two more keys. `changes` describes each change in words, and
        `dropped_episodes` lists the episodes of the first source that were left out, by their indices there.
    """
    for plan in output.plans:
        require_copyable_metadata(plan)
    log = _write(output, draft, options)
    return build_report(out, Inspection(draft, options)) | log


def _write(output: Output, out: Path, options: InspectionOptions) -> dict[str, Any]:
    info = metadata.updated_info(output)
    parsed_info = parse_info(info, output.layout)
    data_file_numbers = write_data_files(output, parsed_info, out, options.progress)
    videos = write_videos(output, parsed_info, out, options.progress)
    metadata.state_codecs(info, videos.codecs)

    # The statistics are computed from the copy, so its episode table is first written without them.
    write_episodes(output, parsed_info, out, data_file_numbers, videos.columns, RecomputedStats())
    metadata.write_tasks(output, out)
    stats = recompute_stats(output, open_unfinished(out, info), options.progress)
    write_episodes(output, parsed_info, out, data_file_numbers, videos.columns, stats)
    metadata.write_stats(output, out, stats)
    write_modality(output, out)

    changes = [change for plan in output.plans for change in _describe_fixes(plan, stats)]
    changes += _describe_statistics(output, stats)
    changes += videos.changes
    if not output.has_replay_files_of_source:
        changes += write_replay_files(output, out)
    other_files = [copy_other_files(output, plan, out) for plan in output.plans]
    changes += update_card(output, out, info)
    changes += [change for files in other_files for change in files.describe(output.is_repair)]
    for plan in output.plans:
        changes = [_make_paths_relative(change, plan.dataset.root) for change in changes]

    log = {"changes": changes, "dropped_episodes": sorted(output.plans[0].left_out)}
    if output.is_repair:
        stored_log = log | {"earlier_numbers": output.plans[0].original_indices}
        if videos.spare_frames:
            stored_log["spare_frames"] = videos.spare_frames
        write_json(out / REPAIR_LOG_PATH, stored_log)

    # This file goes last, because no tool takes a folder for a dataset without it.
    metadata.write_info(out, info)
    return log


def _describe_fixes(plan: Plan, stats: RecomputedStats) -> list[str]:
    """Describe the fixed findings, and the episodes that were dropped for their errors."""
    changes = []
    for finding in plan.fixed:
        example = finding.examples[0]
        kept_old_stats = example.feature in plan.dataset.info.features and example.feature not in stats.overall
        if finding.code.startswith("stats-") and kept_old_stats:
            continue
        changes.append(f"Fixed {finding.code}. {finding.describe()}")
    return changes + [f"Dropped episode {index}: {reason}" for index, reason in plan.dropped.items()]


def _describe_statistics(output: Output, stats: RecomputedStats) -> list[str]:
    changes = []
    if stats.overall:
        changes.append(f"Recomputed the statistics of {', '.join(stats.overall)}.")
    if any("action" in plan.features_keeping_stats for plan in output.plans):
        if not output.keeps_form:
            changes.append("The statistics of actions are now absolute. Recompute relative ones with LeRobot.")
        elif output.changes_rows:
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
