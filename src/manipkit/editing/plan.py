"""Decides, from the validator's findings, what a repaired copy will hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import Dataset, VideoWindows
from manipkit.editing.task_table import recover_task_table
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.runtime.findings import Finding
from manipkit.validation.codes import CODES, REPAIR
from manipkit.validation.inspection import Inspection
from manipkit.validation.placement import Placement
from manipkit.validation.videos import VideoCheck

STATS_FILES = (lerobot.STATS_PATH, lerobot.V2_STATS_PATH)
"""The files in which the LeRobot versions keep their statistics."""

_TASK_FILES = (lerobot.TASKS_PATH, lerobot.V2_TASKS_PATH)
# No copy can be written of a dataset with one of these errors.
_FATAL_CODES = ("episode-table", "info-invalid", "path-unsafe")
# The rows cannot be indexed until the episodes with these errors are dropped.
_INCOMPLETE_EPISODE_CODES = ("episode-missing", "episode-unlisted", "episode-lost", "row-missing", "row-extra")
# A feature with one of these findings keeps the statistics that it has.
_KEEP_STATS_CODES = ("camera-colours", "stats-relative")
# The copy counts these columns afresh, which fills in their nulls.
_COUNTED_COLUMNS = ("index", "episode_index", "frame_index")


@dataclass
class Plan:
    """What the copy of a dataset will hold.

    An episode of the original is numbered in three ways, which agree unless the dataset is damaged. Its *position*
    counts the runs of rows in the data files, its *table row* is its place in `dataset.episodes`, and its *index* is
    its `episode_index`. The episodes of the copy are numbered from 0, in the order of `kept`.
    """

    dataset: Dataset
    """The original."""
    placement: Placement
    """Where the original's episodes really lie among its rows."""
    videos: VideoCheck
    """What the validator learned of the original's videos."""
    tasks: dict[int, str]
    """The text of each task of the copy, by its `task_index` in the original's rows."""
    kept: np.ndarray
    """(episodes,) the position in the original of each episode of the copy."""
    dropped: dict[int, str]
    """The code of the error for which each episode is dropped, by the episode's index in the original."""
    fixed: list[Finding]
    """The findings that writing the copy fixes."""
    episodes_with_frame_gaps: set[int]
    """The indices of episodes whose `frame_index` jumps together with their timestamps. They keep that column."""
    features_keeping_stats: set[str | None]
    """The features whose statistics are never recomputed.

    These are relative actions, and cameras whose images are in doubt, so that their statistics are the better evidence.
    """

    @cached_property
    def table_rows(self) -> np.ndarray:
        """The (episodes,) rows of the original's episode table, one for each episode of the copy."""
        return self.placement.table_rows[self.kept]

    @cached_property
    def lengths(self) -> np.ndarray:
        """The (episodes,) lengths of the copy's episodes, in frames."""
        return self.placement.row_counts[self.kept]

    @cached_property
    def original_indices(self) -> list[int]:
        """The index that each episode of the copy has in the original."""
        return self.placement.episode_indices[self.kept].tolist()

    @cached_property
    def renumbers_episodes(self) -> bool:
        """Whether any episode has a different index in the copy."""
        return self.original_indices != list(range(len(self.kept)))

    @property
    def video_windows(self) -> dict[str, VideoWindows]:
        """Where each episode lies in the original's videos, by camera, as the validator corrected it."""
        return self.videos.windows

    @property
    def has_stale_relative_action_stats(self) -> bool:
        """Whether the copy keeps statistics of relative actions although it drops episodes."""
        return bool(self.dropped) and "action" in self.features_keeping_stats


def plan_repair(inspection: Inspection, drop_episodes: bool) -> Plan:
    """Decide which findings a repair fixes, and which episodes it keeps.

    Args:
        inspection: The validator's findings about the original.
        drop_episodes: Leave out the episodes whose errors cannot be fixed.

    Raises:
        UsageError: The dataset has the lewm layout.
        IntegrityError: An error leaves no way to write a copy.
    """
    dataset = inspection.dataset
    placement = inspection.placement
    videos = inspection.videos
    findings = inspection.findings
    if dataset is not None and dataset.layout == "lewm":
        raise UsageError(
            "`manipkit repair` takes only LeRobot datasets, and this one has the lewm layout. "
            "Run `manipkit export DATASET OUT`, which writes every episode afresh by replaying it."
        )
    errors = [finding for finding in findings if _is_error(finding)]
    if dataset is None or placement is None or videos is None:
        # The last error is the one that stopped the validator.
        raise _cannot_repair(errors[-1])

    tasks, tasks_cover_all_rows = recover_task_table(dataset, placement, findings)
    fixed = []
    for finding in findings:
        is_fixed_by_task_table = tasks_cover_all_rows and _is_task_table_error(finding)
        if _has_one_right_answer(finding, dataset, videos) or is_fixed_by_task_table:
            fixed.append(finding)

    unfixed_errors = [error for error in errors if error not in fixed]
    for error in unfixed_errors:
        leaves_no_tasks = not tasks and _is_task_table_error(error)
        if error.code in _FATAL_CODES or leaves_no_tasks:
            raise _cannot_repair(error)

    if drop_episodes:
        dropped = _damaged_episodes(unfixed_errors)
    else:
        _require_complete_episodes(unfixed_errors, placement)
        dropped = {}
    kept = _kept_positions(placement, dropped)
    if len(kept) == 0:
        raise _cannot_repair(unfixed_errors[0], "Every episode has an error, so the copy would be empty.")

    episodes_with_frame_gaps: set[int] = set()
    for error in unfixed_errors:
        if error.code == "frame-gap":
            episodes_with_frame_gaps.update(error.episodes)
    features_keeping_stats = {finding.examples[0].feature for finding in findings if finding.code in _KEEP_STATS_CODES}
    return Plan(
        dataset=dataset,
        placement=placement,
        videos=videos,
        tasks=tasks,
        kept=kept,
        dropped=dropped,
        fixed=fixed,
        episodes_with_frame_gaps=episodes_with_frame_gaps,
        features_keeping_stats=features_keeping_stats,
    )


def _has_one_right_answer(finding: Finding, dataset: Dataset, videos: VideoCheck) -> bool:
    """Tell whether the rest of the dataset shows what the faulty value should be."""
    example = finding.examples[0]
    if finding.code == "video-window":
        frames_can_be_found = videos.is_usable[str(example.feature)]
        is_affected = np.isin(dataset.episodes.index, list(finding.episodes))
        return bool(frames_can_be_found[is_affected].all())
    if finding.code.startswith("split-"):
        # A lone split holds every episode. Nothing tells where the boundaries between several should lie.
        splits = dataset.raw_info["splits"]
        return not isinstance(splits, dict) or len(splits) == 1
    if finding.code == "value-null":
        return example.feature in _COUNTED_COLUMNS

    # A count above 1 means that some other file has the same fault.
    is_lost_stats_file = finding.code.startswith(("file-", "json-")) and example.file in STATS_FILES
    if is_lost_stats_file and finding.count == 1:
        return True
    return CODES[finding.code].fix == REPAIR


def _is_error(finding: Finding) -> bool:
    return CODES[finding.code].severity == "error"


def _is_task_table_error(finding: Finding) -> bool:
    if not _is_error(finding):
        return False
    return finding.examples[0].file in _TASK_FILES or finding.code == "task-unknown"


def _damaged_episodes(errors: list[Finding]) -> dict[int, str]:
    """Map the index of each episode that has an error to the code of its first error, in the order of the indices."""
    first_codes: dict[int, str] = {}
    for error in errors:
        for index in error.episodes:
            first_codes.setdefault(index, error.code)
    return dict(sorted(first_codes.items()))


def _require_complete_episodes(errors: list[Finding], placement: Placement) -> None:
    """Raise if rows or whole episodes are lost, since the copy could not then keep every episode."""
    present_indices = set(placement.episode_indices.tolist())
    for error in errors:
        # A damaged video names its camera as the feature. A damaged data file names no feature.
        is_unreadable_table = error.code.startswith(("file-", "parquet-")) and error.examples[0].feature is None
        names_absent_episode = not error.episodes <= present_indices
        if error.code in _INCOMPLETE_EPISODE_CODES or is_unreadable_table or names_absent_episode:
            count = len(_damaged_episodes(errors))
            episodes = "1 episode" if count == 1 else f"{count:,} episodes"
            raise _cannot_repair(error, f"Give --drop-episodes to leave out the {episodes} that cannot be repaired.")


def _kept_positions(placement: Placement, dropped: dict[int, str]) -> np.ndarray:
    """List the positions of the complete episodes that are not dropped, in the order of the episode table."""
    is_dropped = np.isin(placement.episode_indices, list(dropped))
    positions = np.flatnonzero(placement.is_whole & ~is_dropped)
    return positions[np.argsort(placement.table_rows[positions])]


def _cannot_repair(
    error: Finding, advice: str = "This cannot be repaired automatically. `manipkit validate` says what to do."
) -> IntegrityError:
    return IntegrityError(f"Nothing was written. {CODES[error.code].meaning} {error.examples[0]} {advice}")
