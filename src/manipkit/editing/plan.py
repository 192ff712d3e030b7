"""Decides, from an inspection, what a mended copy will hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import Dataset, Windows
from manipkit.editing.tasks import task_table
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.runtime.findings import Finding
from manipkit.validation.codes import CODES, REPAIR
from manipkit.validation.inspection import Inspection
from manipkit.validation.placement import Placement
from manipkit.validation.videos import Videos

_STATS_FILES = (lerobot.STATS_PATH, lerobot.V2_STATS_PATH)
_FATAL = ("episode-table", "info-invalid", "path-unsafe")
# Nothing can be indexed while episodes with these remain.
_HOLES = ("episode-missing", "episode-unlisted", "episode-lost", "row-missing", "row-extra")


@dataclass
class Plan:
    dataset: Dataset
    placement: Placement
    videos: Videos
    tasks: dict[int, str]
    kept: np.ndarray
    """The stored episodes of the copy, in its order."""
    dropped: dict[int, str]
    """Episodes, each with the code of what is wrong with it."""
    mended: list[Finding]
    unsure: set[int]
    """Episodes whose frame_index is wrong in a way that their timestamps confirm. It is left."""
    stats_kept: set[str | None]
    """Cameras whose pictures are in doubt, so that their statistics are the better witness, and relative actions."""

    @cached_property
    def listed(self) -> np.ndarray:
        return self.placement.listed[self.kept]

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.placement.counts[self.kept]

    @cached_property
    def earlier_numbers(self) -> list[int]:
        """The number that each episode of the copy had in the original."""
        return self.placement.index[self.kept].tolist()

    @cached_property
    def renumbers(self) -> bool:
        """Whether any episode has another number in the copy."""
        return self.earlier_numbers != list(range(len(self.kept)))

    @property
    def windows(self) -> dict[str, Windows]:
        return self.videos.windows


def make_plan(inspection: Inspection, drop_episodes: bool) -> Plan:
    dataset, placement, videos = inspection.dataset, inspection.placement, inspection.videos
    findings = inspection.findings
    if dataset and dataset.layout == "lewm":
        raise UsageError("A lewm dataset is mended by replaying it: run `manipkit export DATASET OUT`.")
    errors = [finding for finding in findings if CODES[finding.code].severity == "error"]
    if dataset is None or placement is None or videos is None:
        raise _beyond_repair(errors[-1])
    tasks, tasks_are_whole = task_table(dataset, placement, findings)
    mended = [
        finding
        for finding in findings
        if _has_one_answer(finding, dataset, videos) or (tasks_are_whole and _is_of_task_table(finding))
    ]
    left = [finding for finding in errors if finding not in mended]
    for finding in left:
        if finding.code in _FATAL or (not tasks and _is_of_task_table(finding)):
            raise _beyond_repair(finding)

    spoilt = {index: finding.code for finding in reversed(left) for index in finding.episodes}
    if not drop_episodes:
        present = set(placement.index.tolist())
        for finding in left:
            unreadable = finding.code.startswith(("file-", "parquet-")) and finding.examples[0].feature is None
            if finding.code in _HOLES or unreadable or not finding.episodes <= present:
                raise _beyond_repair(finding, f" --drop-episodes leaves out the {len(spoilt)} that cannot be saved.")
    dropped = dict(sorted(spoilt.items())) if drop_episodes else {}
    kept = np.flatnonzero(placement.whole & ~np.isin(placement.index, list(dropped)))
    if not len(kept):
        raise _beyond_repair(left[0], " It touches every episode.")
    unsure = {index for finding in left if finding.code == "frame-gap" for index in finding.episodes}
    stats_kept = {each.examples[0].feature for each in findings if each.code in ("camera-colours", "stats-relative")}
    kept = kept[np.argsort(placement.listed[kept])]
    return Plan(dataset, placement, videos, tasks, kept, dropped, mended, unsure, stats_kept)


def _has_one_answer(finding: Finding, dataset: Dataset, videos: Videos) -> bool:
    first = finding.examples[0]
    if finding.code == "video-window":
        return bool(videos.sound[str(first.feature)][np.isin(dataset.episodes.index, list(finding.episodes))].all())
    if finding.code.startswith("split-"):
        return not isinstance(splits := dataset.stated["splits"], dict) or len(splits) == 1
    if finding.code == "value-null":
        return first.feature in ("index", "episode_index", "frame_index")
    stats_are_lost = finding.code.startswith(("file-", "json-")) and first.file in _STATS_FILES
    return CODES[finding.code].mend == REPAIR or (stats_are_lost and finding.count == 1)


def _is_of_task_table(finding: Finding) -> bool:
    in_table = finding.examples[0].file in (lerobot.TASKS_PATH, lerobot.V2_TASKS_PATH)
    return CODES[finding.code].severity == "error" and (in_table or finding.code == "task-unknown")


def _beyond_repair(finding: Finding, hint: str = "") -> IntegrityError:
    return IntegrityError(f"Nothing was written. {CODES[finding.code].meaning} {finding.examples[0]}{hint}")
