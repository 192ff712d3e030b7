"""Writes the copy's videos, which hold no frame of a dropped episode."""

import collections
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.files import is_dataset_file
from manipkit.datasets.video_cutting import VideoCutter
from manipkit.editing.other_files import copy_file
from manipkit.editing.plan import Plan
from manipkit.runtime.errors import IntegrityError
from manipkit.runtime.findings import Fault
from manipkit.runtime.progress import Progress


@dataclass
class WrittenVideos:
    """What the copy's episode table and repair log must say about its videos."""

    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """The (episodes,) columns of a v3.0 episode table that locate each episode in the videos."""
    changes: list[str] = field(default_factory=list)
    """A description of each cut."""
    spare_frames: dict[str, int] = field(default_factory=dict)
    """How many unused frames an earlier repair left in each video that is too damaged to cut them out of."""


def write_videos(plan: Plan, out: Path, progress: Progress) -> WrittenVideos:
    """Copy each video that holds only kept episodes, and cut the kept episodes out of the other videos.

    Raises:
        IntegrityError: A video that must be cut is damaged.
    """
    written = WrittenVideos()
    for camera in plan.video_windows:
        if plan.dataset.layout == "v3.0":
            _V3VideoWriter(plan, camera, out, written).write(progress)
        else:
            _copy_v2_videos(plan, camera, out)
    return written


def _copy_v2_videos(plan: Plan, camera: str, out: Path) -> None:
    """Copy one camera's videos in v2, where each episode has one video, which is named after its index."""
    info = plan.dataset.info
    assert info.video_path
    source_videos = plan.video_windows[camera].files
    for episode, table_row in enumerate(plan.table_rows.tolist()):
        name = lerobot.v2_path(info.video_path, episode, info.chunks_size, video_key=camera)
        _copy_video(plan, source_videos[table_row], out / name)


def _copy_video(plan: Plan, source: str, destination: Path) -> None:
    root = plan.dataset.root
    # A file that could not be read as a video may be a link to any private file of this machine.
    was_read_as_video = source in plan.videos.frame_counts
    if was_read_as_video or is_dataset_file(root / source, root):
        copy_file(root / source, destination)


class _V3VideoWriter:
    """Writes one camera's videos in v3.0, where each video holds many episodes."""

    def __init__(self, plan: Plan, camera: str, out: Path, written: WrittenVideos) -> None:
        self._plan = plan
        self._camera = camera
        self._out = out
        self._written = written

        windows = plan.video_windows[camera]
        assert windows.stop_s is not None
        # These four have a value for each episode of the copy.
        self._sources = [windows.files[table_row] for table_row in plan.table_rows.tolist()]
        self._start_s = windows.start_s[plan.table_rows]
        self._stop_s = windows.stop_s[plan.table_rows]
        self._file_numbers = np.zeros(len(plan.kept), np.int64)

        self._episodes_by_source: dict[str, list[int]] = collections.defaultdict(list)
        for episode, source in enumerate(self._sources):
            self._episodes_by_source[source].append(episode)
        self._next_file_number = 0

    def write(self, progress: Progress) -> None:
        """Write the videos, and record where each episode lies in them."""
        sources_to_cut = {source for source in self._episodes_by_source if self._needs_cutting(source)}
        # A cut may turn one video into several, so any cut renumbers all of the camera's videos.
        renumbers_files = bool(sources_to_cut)
        for done, (source, episodes) in enumerate(self._episodes_by_source.items(), 1):
            if source in sources_to_cut:
                self._cut(source, episodes)
            elif renumbers_files:
                self._copy(source, self._assign_next_file(episodes))
            else:
                self._copy(source, source)
            progress(f"Writing the videos of {self._camera}", done, len(self._episodes_by_source))
        self._record_columns(renumbers_files)

    def _needs_cutting(self, source: str) -> bool:
        plan = self._plan
        if source not in plan.videos.frame_counts:
            return False
        episodes = self._episodes_by_source[source]
        unused_frames = plan.videos.frame_counts[source] - int(plan.lengths[episodes].sum())
        if unused_frames <= 0:
            return False
        if plan.dropped:
            return True

        # Only the spare frames that an earlier repair logged are cut out. Other unused frames may mean that the rows
        # are not aligned with the video, and cutting would hide that.
        frames_can_be_found = plan.videos.is_usable[self._camera][plan.table_rows[episodes]]
        return bool(frames_can_be_found.all()) and unused_frames == plan.videos.spare_frames.get(source)

    def _copy(self, source: str, name: str) -> None:
        _copy_video(self._plan, source, self._out / name)
        spare_frames = self._plan.videos.spare_frames
        if source in spare_frames:
            self._written.spare_frames[name] = spare_frames[source]

    def _cut(self, source: str, episodes: list[int]) -> None:
        try:
            reencoded_count = self._write_cuts(source, episodes)
        except Fault as fault:
            raise IntegrityError(
                f"Nothing was written, because the kept episodes cannot be cut out of their video. {fault} "
                "Run `manipkit validate --decode-all` for details."
            ) from None

        change = f"Cut the frames that belong to no kept episode out of {source}."
        if reencoded_count:
            change += f" That took encoding {reencoded_count:,} of its {len(episodes):,} episodes again."
        self._written.changes.append(change)

    def _write_cuts(self, source: str, episodes: list[int]) -> int:
        """Write the episodes of one video to one or more new videos, and count those that had to be re-encoded."""
        dataset = self._plan.dataset
        lengths = self._plan.lengths
        is_depth = dataset.info.features[self._camera].is_depth
        cutter = VideoCutter(dataset.root, source, dataset.fps)

        episodes = sorted(episodes, key=lambda episode: self._start_s[episode])
        frame_ranges = [cutter.frames_of(self._start_s[episode], lengths[episode]) for episode in episodes]
        episode_by_frame_range = dict(zip(frame_ranges, episodes, strict=True))

        reencoded_count = 0
        for cut in cutter.plan(frame_ranges):
            cut_episodes = [episode_by_frame_range[frame_range] for frame_range in cut.episodes]
            name = self._assign_next_file(cut_episodes)
            cutter.write(cut, self._out / name, lossless=is_depth)

            stop_frames = lengths[cut_episodes].cumsum()
            start_frames = stop_frames - lengths[cut_episodes]
            self._start_s[cut_episodes] = start_frames / dataset.fps
            self._stop_s[cut_episodes] = stop_frames / dataset.fps
            if not cut.is_copied:
                reencoded_count += len(cut_episodes)
        return reencoded_count

    def _assign_next_file(self, episodes: list[int]) -> str:
        """Give the episodes the next file number, and return the name of that video."""
        info = self._plan.dataset.info
        assert info.video_path
        file_number = self._next_file_number
        self._next_file_number += 1
        self._file_numbers[episodes] = file_number
        return info.video_path.format(video_key=self._camera, **lerobot.file_position(file_number, info.chunks_size))

    def _record_columns(self, renumbers_files: bool) -> None:
        """Add the camera's columns of the episode table. The file columns are added only if they have changed."""
        dataset = self._plan.dataset
        columns = {"from_timestamp": self._start_s, "to_timestamp": self._stop_s}
        stated_files = dataset.episodes.videos[self._camera].files
        corrected_files = self._plan.video_windows[self._camera].files
        if renumbers_files:
            columns["chunk_index"], columns["file_index"] = np.divmod(self._file_numbers, dataset.info.chunks_size)
        elif corrected_files != stated_files:
            indices = np.array([_chunk_and_file_index(source) for source in self._sources])
            columns["chunk_index"], columns["file_index"] = indices.T

        for name, values in columns.items():
            self._written.columns[f"videos/{self._camera}/{name}"] = values


def _chunk_and_file_index(name: str) -> list[int]:
    """Read the chunk index and the file index, which are the last two numbers in a video's name."""
    name_without_suffix = Path(name).with_suffix("").as_posix()
    numbers = re.findall(r"\d+", name_without_suffix)
    return [int(number) for number in numbers[-2:]]
