"""Decides, from the validator's findings, what a copy of a dataset will hold."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.hub import dataset_name
from manipkit.datasets.reader.dataset import Dataset, VideoWindows
from manipkit.editing.task_table import recover_task_table
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.runtime.findings import Finding
from manipkit.validation.codes import CODES, COUNTED_COLUMNS, REPAIR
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


@dataclass
class Plan:
    """What the copy of a dataset will hold.

    An episode of the original is numbered in three ways, which agree unless the dataset is damaged. Its *position*
    counts the runs of rows in the data files, its *table row* is its place in `dataset.episodes`, and its *index* is
    its `episode_index`. The episodes of the copy are in the order of `kept`.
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
    """The meaning of the error for which each episode is dropped, by the episode's index in the original."""
    left_out: set[int]
    """The indices of all the episodes that the copy lacks, whether they were dropped or were not selected."""
    damaged: set[int]
    """The indices of the episodes that have errors which the copy does not fix."""
    fixed: list[Finding]
    """The findings that writing the copy fixes."""
    episodes_with_frame_gaps: set[int]
    """The indices of episodes whose `frame_index` jumps together with their timestamps. They keep that column."""
    features_keeping_stats: set[str | None]
    """The features whose statistics are never recomputed.

    These are relative actions, and cameras whose images are in doubt, so that their statistics are the better evidence.
    """

    trims: dict[int, range] = field(default_factory=dict)
    """The frames that are kept of each episode that is shortened, by the episode's place in `kept`."""
    first_episode: int = 0
    """The index of the first kept episode in the output, which in a merge holds other episodes before it."""

    @property
    def name(self) -> str:
        """The original's name, which holds no path."""
        return dataset_name(self.dataset.root)

    @property
    def loses_rows(self) -> bool:
        """Whether the original has rows that the copy lacks."""
        return bool(self.left_out or self.trims)

    @cached_property
    def first_frames(self) -> np.ndarray:
        """The (episodes,) number of frames that are trimmed from the start of each episode of the copy."""
        first_frames = np.zeros(len(self.kept), np.int64)
        first_frames[list(self.trims)] = [frames.start for frames in self.trims.values()]
        return first_frames

    @cached_property
    def table_rows(self) -> np.ndarray:
        """The (episodes,) rows of the original's episode table, one for each episode of the copy."""
        return self.placement.table_rows[self.kept]

    @cached_property
    def lengths(self) -> np.ndarray:
        """The (episodes,) lengths of the copy's episodes, in frames."""
        lengths = self.placement.row_counts[self.kept]
        lengths[list(self.trims)] = [len(frames) for frames in self.trims.values()]
        return lengths

    @cached_property
    def original_indices(self) -> list[int]:
        """The index that each episode of the copy has in the original."""
        return self.placement.episode_indices[self.kept].tolist()

    @cached_property
    def renumbers_episodes(self) -> bool:
        """Whether any episode has a different index in the copy."""
        return self.original_indices != list(range(self.first_episode, self.first_episode + len(self.kept)))

    @property
    def video_windows(self) -> dict[str, VideoWindows]:
        """Where each episode lies in the original's videos, by camera, as the validator corrected it."""
        return self.videos.windows


def plan_copy(
    inspection: Inspection, command: str, *, drop_damaged: bool = False, unselected: Collection[int] = ()
) -> Plan:
    """Decide which findings a copy fixes, and which episodes it keeps.

    Args:
        inspection: The validator's findings about the original.
        command: The name of the command, for its errors.
        drop_damaged: Leave out the episodes whose errors cannot be fixed.
        unselected: The indices of other episodes to leave out.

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
            f"`manipkit {command}` takes only LeRobot datasets, and this one has the lewm layout. "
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

    damaged = _damaged_episodes(unfixed_errors)
    dropped = {index: CODES[code].meaning for index, code in damaged.items()} if drop_damaged else {}
    left_out = {*dropped, *unselected}
    if not drop_damaged:
        remaining_errors = [error for error in unfixed_errors if not (error.episodes and error.episodes <= left_out)]
        _require_complete_episodes(remaining_errors, placement, command)
    kept = _kept_positions(placement, left_out)
    if len(kept) == 0 and unselected:
        raise UsageError("Nothing was written, because the selection holds no episode.")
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
        left_out=left_out,
        damaged=set(damaged),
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
        return example.feature in COUNTED_COLUMNS

    # A count above 1 means that some other file has the same fault.
    is_lost_stats_file = finding.code.startswith(("file-", "json-")) and example.file in STATS_FILES
    if is_lost_stats_file and finding.count == 1:
        return True
    return finding.fix == REPAIR


def _is_error(finding: Finding) -> bool:
    return finding.severity == "error"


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


def _require_complete_episodes(errors: list[Finding], placement: Placement, command: str) -> None:
    """Raise if rows or whole episodes are lost, since the copy could not then keep every episode."""
    present_indices = set(placement.episode_indices.tolist())
    for error in errors:
        # A damaged video names its camera as the feature. A damaged data file names no feature.
        is_unreadable_table = error.code.startswith(("file-", "parquet-")) and error.examples[0].feature is None
        names_absent_episode = not error.episodes <= present_indices
        if error.code in _INCOMPLETE_EPISODE_CODES or is_unreadable_table or names_absent_episode:
            count = len(_damaged_episodes(errors))
            episodes = "1 episode" if count == 1 else f"{count:,} episodes"
            remedy = "Give --drop-episodes" if command == "repair" else "First run `manipkit repair --drop-episodes`"
            raise _cannot_repair(error, f"{remedy} to leave out the {episodes} that cannot be repaired.")


def _kept_positions(placement: Placement, left_out: set[int]) -> np.ndarray:
    """List the positions of the complete episodes that are not left out, in the order of the episode table."""
    is_left_out = np.isin(placement.episode_indices, list(left_out))
    positions = np.flatnonzero(placement.is_whole & ~is_left_out)
    return positions[np.argsort(placement.table_rows[positions])]


def _cannot_repair(
    error: Finding, advice: str = "This cannot be repaired automatically. `manipkit validate` says what to do."
) -> IntegrityError:
    return IntegrityError(f"Nothing was written. {error.meaning} {error.describe()} {advice}")
