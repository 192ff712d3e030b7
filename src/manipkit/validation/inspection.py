"""Runs the checks in order. Each stage hands on what it could establish, and says what it left out."""

import collections
import contextlib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from manipkit.datasets.manifest import MANIFEST_PATH, read_manifest
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.episodes import LEWM_VIDEO
from manipkit.datasets.reader.info import PICTURES
from manipkit.datasets.reader.opening import read_metadata
from manipkit.datasets.reader.rows import into_blocks
from manipkit.files.paths import user_path
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.runtime.findings import Findings
from manipkit.runtime.progress import Progress, silent
from manipkit.runtime.workers import worker_count
from manipkit.validation import TOLERANCE_S, metadata, motion, tasks
from manipkit.validation.cameras import Cameras
from manipkit.validation.census import take_census
from manipkit.validation.codes import CODES
from manipkit.validation.contract import Contract, binding_terms, read_contract
from manipkit.validation.duplicates import Duplicates
from manipkit.validation.placement import Placement
from manipkit.validation.rows import RowCheck, Rows
from manipkit.validation.stated_stats import Stated, read_stated
from manipkit.validation.statistics import Statistics
from manipkit.validation.timestamps import check_timestamps
from manipkit.validation.values import Values
from manipkit.validation.videos import Videos
from manipkit.validation.waiting_episodes import report_waiting_takes

SAMPLED_EPISODES = 1000
_NOT_IN_A_SNAPSHOT = ("tasks", "statistics", "videos", "pictures")


@dataclass(frozen=True)
class Options:
    contract: Contract = field(default_factory=dict)
    partial: bool = False
    replay: bool = False
    withheld_settings: Mapping[str, Any] = field(default_factory=dict)
    """The values, for replay, of the settings that the dataset does not store."""
    sampled_episodes: int | None = SAMPLED_EPISODES
    """In how many some frames are decoded. None means every frame of all."""
    tolerance_s: float = TOLERANCE_S
    workers: int = 1
    progress: Progress = silent

    @classmethod
    def read(
        cls, contract: str | os.PathLike[str] | None, tolerance: float, workers: int | None, progress: Progress
    ) -> Self:
        """From the keywords that `validate`, `repair` and `publish` share."""
        if not 0 <= tolerance < math.inf:
            raise UsageError(f"The tolerance is in seconds, and must be 0 or more, not {tolerance}.")
        terms = {} if contract is None else read_contract(user_path(contract))
        return cls(terms, tolerance_s=tolerance, workers=worker_count(workers), progress=progress)


class Inspection:
    dataset: Dataset | None = None
    placement: Placement | None = None
    videos: Videos | None = None

    def __init__(self, root: Path, options: Options) -> None:
        self.findings, self.unknown = Findings(CODES), 0
        self._options, findings = options, self.findings
        report_waiting_takes(root, findings)
        if self._is_unfinished(root):
            findings.add("run-unfinished", "shards that its metadata does not cover", "an end", file=MANIFEST_PATH)
        elif findings.has("takes-waiting") and not (root / "meta").exists():
            findings.add("run-unfinished", "no episode that was written", "a dataset", file=MANIFEST_PATH)
        else:
            # NaN stands for invalid values, and damaged numbers may overflow.
            with findings.catching(), np.errstate(all="ignore"):
                self.dataset = read_metadata(root, findings, options.partial)
                self.placement = take_census(self.dataset, findings)
                self._check(self.dataset, self.placement)
                return
        findings.skipped["all further checks"] = "the metadata must be mended first"

    def require_valid(self, consequence: str) -> list[dict[str, Any]]:
        """The findings, if none is an error."""
        report = self.findings.report()
        if not report["ok"]:
            raise IntegrityError(f"{consequence} {report['findings'][0]['message']} `manipkit validate` tells more.")
        return report["findings"]

    def _is_unfinished(self, root: Path) -> bool:
        with contextlib.suppress(UsageError, OSError):
            return not read_manifest(root).finished
        return False

    def _check(self, dataset: Dataset, placement: Placement) -> None:
        findings, options, is_lerobot = self.findings, self._options, dataset.layout != "lewm"
        findings.checked += ["files", "metadata", "episode ranges and order", "values"]
        metadata.check_totals(dataset, placement, findings, options.partial)
        metadata.check_splits(dataset, findings)
        if not options.partial and is_lerobot:
            metadata.check_episode_columns(dataset, findings)
        checks: dict[str, RowCheck] = {
            "timestamps": partial(check_timestamps, dataset.fps, options.tolerance_s),
            "duplicate episodes": Duplicates(dataset),
            "done flags": motion.check_done_flags,
            "motion": partial(motion.check_motion, dataset),
        }
        if not dataset.state or not dataset.action:
            findings.skipped["actions against states"] = "the dataset does not have both, under any usual name"
        if options.partial:
            findings.skipped |= dict.fromkeys(_NOT_IN_A_SNAPSHOT, "--partial leaves them out")
            self._check_rows(dataset, placement, checks)
            return

        stated = read_stated(dataset, findings) if is_lerobot else Stated()
        statistics, cameras = (
            Statistics(dataset, stated),
            Cameras(dataset, placement, stated, findings, options.sampled_episodes),
        )
        if dataset.cameras(*PICTURES):
            checks["pictures"] = cameras
        if is_lerobot:
            checks["statistics"] = statistics
            with findings.catching():
                checks["tasks"] = tasks.task_check(dataset, findings)
        self._check_rows(dataset, placement, checks)
        rows_are_sound = not findings.has(
            *(code for code in CODES if CODES[code].severity == "error" and "stats" not in code)
        )
        if "tasks" in checks:
            tasks.check_task_total(dataset, findings)
        statistics.finish(placement, findings)
        videos = self._check_cameras(dataset, placement, cameras)
        stated.report(findings)
        self._check_ours(dataset, videos, rows_are_sound, every_frame=options.replay or not cameras.is_sampled)

    def _check_rows(self, dataset: Dataset, placement: Placement, checks: dict[str, RowCheck]) -> None:
        findings, options = self.findings, self._options
        values = Values(
            dataset, placement, binding_terms(options.contract, dataset, findings), findings, options.partial
        )
        findings.checked += ["the contract"] * bool(options.contract)
        if placement.order is None:
            for block in into_blocks(values.pieces(), placement.bounds):
                rows = Rows(block.first, block.bounds, block.values, placement, findings)
                for check in checks.values():
                    check(rows)
                options.progress("Checking rows", block.first + len(block.starts), len(placement.index))
            findings.checked += checks
        else:
            collections.deque(values.pieces(), 0)
            findings.skipped |= dict.fromkeys(checks.keys() - {"pictures"}, "the rows are out of order")
        self.unknown = values.unknown
        metadata.check_features(dataset, findings)

    def _check_cameras(self, dataset: Dataset, placement: Placement, cameras: Cameras) -> Videos:
        findings, options = self.findings, self._options
        self.videos = Videos(dataset, placement.lengths, findings, options.tolerance_s, options.workers)
        for camera in dataset.episodes.videos:
            self.videos.check(camera)
            cameras.check(camera, self.videos, options.workers, options.progress)
        findings.checked += ["videos"] * bool(dataset.episodes.videos)
        for camera in dataset.cameras("image") if dataset.layout != "lewm" else ():
            if not findings.has("column-missing", feature=camera):
                cameras.check(camera, self.videos, options.workers, options.progress)
        return self.videos

    def _check_ours(self, dataset: Dataset, videos: Videos, rows_are_sound: bool, every_frame: bool) -> None:
        """Imported here, since they load HDF5 and the simulator."""
        findings, options = self.findings, self._options
        wanted = ["the lewm layout"] * (dataset.layout == "lewm") + ["replay"] * options.replay
        if not options.replay and (dataset.root / MANIFEST_PATH).exists():
            findings.skipped["replay"] = "--replay asks for it"
        if not rows_are_sound:
            findings.skipped |= dict.fromkeys(wanted, "the errors in the rows and metadata must be mended first")
            return
        findings.checked += wanted
        if dataset.layout == "lewm":
            from manipkit.validation.lewm.dataset import check_lewm

            with findings.catching():
                check_lewm(dataset, videos.sound[LEWM_VIDEO], findings, every_frame, options.workers, options.progress)
        if options.replay:
            from manipkit.validation.replay import check_replay

            with findings.catching():
                sound = {camera: each for camera, each in videos.windows.items() if videos.sound[camera].all()}
                for camera in videos.windows.keys() - sound.keys():
                    findings.skipped[f"the replay of {camera}"] = "its videos must be mended first"
                check_replay(dataset, sound, findings, options.withheld_settings, options.workers, options.progress)
