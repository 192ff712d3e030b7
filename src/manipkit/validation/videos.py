"""Checks every episode's videos against its rows. It goes by the packets' timestamps, and decodes nothing.

An episode's *window* is the span of time that it takes up in a video. In v3.0, many episodes share one video. In v2 and
in the lewm layout, each has its own.
"""

import collections
import contextlib
import dataclasses
import posixpath
from functools import partial

import numpy as np

from manipkit.datasets.reader.dataset import Dataset, VideoWindows
from manipkit.datasets.reader.files import glob_names
from manipkit.datasets.repair_log import read_spare_frames
from manipkit.runtime.batches import batched
from manipkit.runtime.findings import Fault, Findings
from manipkit.runtime.workers import run_jobs
from manipkit.validation.codes import TABLE_LACKS_EPISODES
from manipkit.validation.video_file import VideoFileCheck
from manipkit.validation.video_timing import VideoTiming, read_timings

_EPISODES_PER_JOB = 50


class VideoCheck:
    """Checks each camera's videos, and keeps what it learns for decoding and for repair.

    Attributes:
        spare_frames: By video file, the frames of dropped episodes that an earlier repair left in it.
        frame_counts: By video file, the number of frames in it. A file that cannot be read is left out.
        codecs: By video file, FFmpeg's name for its codec. A file that cannot be read is left out.
        windows: By camera, each episode's file and window, corrected wherever there is only one right answer.
        is_usable: By camera, a (table rows,) mask of the episodes whose frames can be found through `windows`.
    """

    def __init__(
        self, dataset: Dataset, lengths: np.ndarray, findings: Findings, tolerance_s: float, workers: int
    ) -> None:
        """Prepare the check. No video is read until `check` is called.

        Args:
            dataset: The dataset's metadata.
            lengths: (table rows,) the number of rows that each episode should have.
            findings: Where faults are recorded.
            tolerance_s: How far a frame may be from its time.
            workers: The number of processes to read videos in.
        """
        self.spare_frames: dict[str, int] = read_spare_frames(dataset.root)
        self.frame_counts: dict[str, int] = {}
        self.codecs: dict[str, str] = {}
        self.windows: dict[str, VideoWindows] = {}
        self.is_usable: dict[str, np.ndarray] = {}
        self._packet_sizes: dict[str, np.ndarray] = {}
        self._dataset = dataset
        self._findings = findings
        self._tolerance_s = tolerance_s
        self._workers = workers
        # A lewm video has one more frame, which shows the result of the last action.
        self._lengths = lengths + 1 if dataset.layout == "lewm" else lengths

    def check(self, camera: str) -> None:
        """Check one camera's videos, and add what is learned about them to the attributes."""
        stated = self._dataset.episodes.videos[camera]
        present_files = self._list_files(camera)

        windows = dataclasses.replace(stated, start_s=stated.start_s.copy())
        if stated.stop_s is None:  # Each episode has its own video.
            windows.files = _match_files_by_name(stated.files, present_files)
            timings = self._read_timings(camera, windows.files)
        else:
            windows.stop_s = stated.stop_s.copy()
            timings = self._read_timings(camera, [*stated.files, *present_files])
            windows.files = self._match_files_by_length(stated, present_files)
        self.windows[camera] = windows

        self._report_wrong_references(camera)
        self._check_files(camera, timings)
        self._report_unused_files(set(present_files) - set(windows.files))

    def packet_sizes(self, camera: str, table_row: int) -> np.ndarray:
        """Give the (frames,) sizes of a usable episode's packets, as `VideoTiming` has them."""
        windows = self.windows[camera]
        start = round(windows.start_s[table_row] * self._dataset.fps)
        return self._packet_sizes[windows.files[table_row]][start : start + self._lengths[table_row]]

    def _list_files(self, camera: str) -> list[str]:
        if self._dataset.layout == "lewm":
            folder = "videos/"
        elif self._dataset.layout == "v3.0":
            folder = f"videos/{camera}/"
        else:
            folder = f"/{camera}/"  # In v2, each chunk's folder has a folder for each camera.
        return [file for file in glob_names(self._dataset.root, "videos/**/*.mp4") if folder in file]

    def _read_timings(self, camera: str, files: list[str]) -> dict[str, VideoTiming | Fault]:
        """Read each of `files` once, and note its number of frames in `self.frame_counts`."""
        dataset = self._dataset
        files = list(dict.fromkeys(files))
        episode_count = len(dataset.episodes.videos[camera].files)
        files_per_job = max(_EPISODES_PER_JOB * len(files) // episode_count, 1)
        groups = list(batched(files, files_per_job))
        jobs = [partial(read_timings, dataset.root, group, dataset.fps, self._tolerance_s) for group in groups]

        timings: dict[str, VideoTiming | Fault] = {}
        with contextlib.closing(run_jobs(jobs, self._workers, warm_up=False)) as results:
            for group, group_timings in zip(groups, results, strict=True):
                timings.update(zip(group, group_timings, strict=True))

        for file, timing in timings.items():
            if isinstance(timing, VideoTiming):
                self.frame_counts[file] = timing.frame_count
                self.codecs[file] = timing.codec
                self._packet_sizes[file] = timing.packet_sizes
        return timings

    def _match_files_by_length(self, stated: VideoWindows, present_files: list[str]) -> list[str]:
        """Return the shared video that each episode is really in.

        A new file should begin wherever the windows' times start again. If the files' lengths confirm that, and do not
        confirm the stated files, the stated files are wrong.
        """
        frame_counts = {file: self.frame_counts.get(file) for file in present_files}
        starts_new_file = np.diff(stated.start_s, prepend=np.inf) <= 0
        file_numbers = np.cumsum(starts_new_file) - 1
        implied_frame_counts = np.bincount(file_numbers, weights=self._lengths).tolist()
        if implied_frame_counts != list(frame_counts.values()):
            return stated.files

        stated_frame_counts: dict[str, int] = collections.defaultdict(int)
        for file, length in zip(stated.files, self._lengths.tolist(), strict=True):
            stated_frame_counts[file] += length
        if stated_frame_counts == frame_counts:
            return stated.files
        return [present_files[number] for number in file_numbers]

    def _report_wrong_references(self, camera: str) -> None:
        table = self._dataset.episodes
        stated_files = table.videos[camera].files
        for episode, stated_file, right_file in zip(table.index, stated_files, self.windows[camera].files, strict=True):
            if stated_file != right_file:
                self._findings.add(
                    "video-file", stated_file, right_file, file=table.file, episode=episode, feature=camera
                )

    def _check_files(self, camera: str, timings: dict[str, VideoTiming | Fault]) -> None:
        windows = self.windows[camera]
        codecs = collections.Counter(timing.codec for timing in timings.values() if isinstance(timing, VideoTiming))
        usual_codec = max(codecs, key=lambda codec: codecs[codec], default="")

        table_rows_by_file = collections.defaultdict(list)
        for table_row in np.flatnonzero(self._lengths > 0).tolist():
            table_rows_by_file[windows.files[table_row]].append(table_row)

        self.is_usable[camera] = np.zeros(len(windows.files), bool)
        for file, table_rows in table_rows_by_file.items():
            file_check = VideoFileCheck(
                dataset=self._dataset,
                findings=self._findings,
                camera=camera,
                file=file,
                table_rows=np.array(table_rows),
                lengths=self._lengths[table_rows],
                windows=windows,
                spare_frames=self.spare_frames.get(file, 0),
                usual_codec=usual_codec,
                tolerance_s=self._tolerance_s,
            )
            self.is_usable[camera][table_rows] = file_check.run(timings[file])

    def _report_unused_files(self, files: set[str]) -> None:
        if self._findings.has(*TABLE_LACKS_EPISODES):
            return
        # In v2 such a file does harm, because the converter joins every video that it finds.
        code = "file-stray" if self._dataset.layout.startswith("v2") else "file-unused"
        for file in sorted(files):
            self._findings.add(code, "a video that no episode refers to", "no such file", file=file)


def _match_files_by_name(stated_files: list[str], present_files: list[str]) -> list[str]:
    """Find each episode's own video in whichever chunk it lies. The file's name holds the episode's index."""
    present_by_name = collections.defaultdict(list)
    for file in present_files:
        present_by_name[posixpath.basename(file)].append(file)

    matched_files = []
    for file in stated_files:
        candidates = present_by_name[posixpath.basename(file)]
        matched_files.append(candidates[0] if len(candidates) == 1 else file)
    return matched_files
