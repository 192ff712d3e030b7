"""Writes the output's videos, which hold no frame of a dropped episode."""

import collections
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from manipkit.datasets.reader.files import is_dataset_file
from manipkit.datasets.reader.info import Info
from manipkit.datasets.video_cutting import Cut, VideoCutter
from manipkit.editing.other_files import copy_file
from manipkit.editing.output import Output
from manipkit.editing.plan import Plan
from manipkit.runtime.errors import IntegrityError
from manipkit.runtime.findings import Fault
from manipkit.runtime.progress import Progress


@dataclass
class WrittenVideos:
    """What the output's metadata and log must say about its videos."""

    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """The (episodes,) columns of a v3.0 episode table that locate each episode in the videos."""
    changes: list[str] = field(default_factory=list)
    """A description of what was cut."""
    spare_frames: dict[str, int] = field(default_factory=dict)
    """How many unused frames an earlier repair left in each video that is too damaged to cut them out of."""
    codecs: dict[str, str] = field(default_factory=dict)
    """The codec of most videos of each camera, if the output's form is new."""


def write_videos(output: Output, info: Info, out: Path, progress: Progress) -> WrittenVideos:
    """Copy each video that fits the output as it is, and cut the kept episodes out of the other videos.

    Raises:
        IntegrityError: A video that must be cut is damaged.
    """
    written = WrittenVideos()
    for camera in output.plans[0].video_windows:
        if camera not in output.dropped_features:
            _CameraWriter(output, info, camera, out, written).write(progress)
    return written


@dataclass
class _Source:
    """One video of a source, and the output's episodes in it."""

    plan: Plan
    file: str
    episodes: list[int] = field(default_factory=list)
    """Their indices in the output."""

    @property
    def codec(self) -> str | None:
        """None if the file could not be read as a video."""
        return self.plan.videos.codecs.get(self.file)


class _CameraWriter:
    """Writes one camera's videos. In v3.0 a video may hold many episodes, and in v2 each has its own."""

    def __init__(self, output: Output, info: Info, camera: str, out: Path, written: WrittenVideos) -> None:
        self._output = output
        self._info = info
        self._camera = camera
        self._new_name = output.features[camera]
        self._out = out
        self._written = written
        self._is_v3 = output.layout == "v3.0"
        self._is_depth = output.template.info.features[camera].is_depth

        self._sources = [source for plan in output.plans for source in _list_sources(plan, camera)]
        # These three have a value for each episode of the output.
        self._start_s, self._stop_s = np.hstack([_windows(plan, camera) for plan in output.plans])
        self._file_numbers = np.zeros(len(output.lengths), np.int64)

        self._required_codec = self._choose_codec()
        self._codec_of_files: list[str | None] = []
        self._cut_count = 0
        self._reencoded_count = 0

    def write(self, progress: Progress) -> None:
        """Write the videos, and record where each episode lies in them."""
        must_cut = [self._needs_cutting(source) for source in self._sources]
        # A cut may turn one video into several, so any cut renumbers all of the camera's videos.
        keeps_names = self._is_v3 and self._output.keeps_form and not any(must_cut)
        for done, (source, is_cut) in enumerate(zip(self._sources, must_cut, strict=True), 1):
            if is_cut:
                self._cut(source)
            else:
                self._copy(source, source.file if keeps_names else self._assign_file(source.episodes, source.codec))
            progress(f"Writing the videos of {self._new_name}", done, len(self._sources))

        if self._is_v3:
            self._record_columns(keeps_names)
        codecs = collections.Counter(filter(None, self._codec_of_files))
        if codecs and not self._output.keeps_form:
            self._written.codecs[self._new_name] = codecs.most_common(1)[0][0]
        if self._cut_count and not self._output.is_repair:
            how = f"{self._reencoded_count:,} had to be encoded again" if self._reencoded_count else "none was decoded"
            self._written.changes.append(
                f"Cut {self._cut_count:,} episodes out of videos of {self._camera}, and {how}."
            )

    def _choose_codec(self) -> str | None:
        """Name the codec that every video must have, if there is one."""
        output = self._output
        if output.codec and not self._is_depth:
            return output.codec
        if self._is_v3 or output.keeps_form:
            return None
        # LeRobot's converter joins the videos of v2 without decoding them. The codec of most frames costs least.
        frame_counts = collections.Counter[str | None]()
        for source in self._sources:
            frame_counts[source.codec] += output.lengths[source.episodes].sum()
        return frame_counts.most_common(1)[0][0]

    def _needs_cutting(self, source: _Source) -> bool:
        plan = source.plan
        if source.codec is None:
            return False
        if self._required_codec not in (None, source.codec):
            return True
        if plan.dataset.layout != "v3.0":
            return any(episode - plan.first_episode in plan.trims for episode in source.episodes)

        unused_frames = plan.videos.frame_counts[source.file] - int(self._output.lengths[source.episodes].sum())
        if not self._is_v3:
            return unused_frames > 0 or len(source.episodes) > 1
        if unused_frames <= 0:
            return False
        if plan.loses_rows:
            return True

        # Only the spare frames that an earlier repair logged are cut out. Other unused frames may mean that the rows
        # are not aligned with the video, and cutting would hide that.
        table_rows = plan.table_rows[np.subtract(source.episodes, plan.first_episode)]
        frames_can_be_found = plan.videos.is_usable[self._camera][table_rows]
        return bool(frames_can_be_found.all()) and unused_frames == plan.videos.spare_frames.get(source.file)

    def _copy(self, source: _Source, name: str) -> None:
        root = source.plan.dataset.root
        # A file that could not be read as a video may be a link to any private file of this machine.
        if source.codec or is_dataset_file(root / source.file, root):
            copy_file(root / source.file, self._out / name)
        spare_frames = source.plan.videos.spare_frames
        if source.file in spare_frames:
            self._written.spare_frames[name] = spare_frames[source.file]

    def _cut(self, source: _Source) -> None:
        try:
            reencoded_count = self._write_cuts(source)
        except Fault as fault:
            raise IntegrityError(
                f"Nothing was written, because the kept episodes cannot be cut out of their video. {fault} "
                "Run `manipkit validate --decode-all` for details."
            ) from None

        self._cut_count += len(source.episodes)
        self._reencoded_count += reencoded_count
        if self._output.is_repair:
            change = f"Cut the frames that belong to no kept episode out of {source.file}."
            if reencoded_count:
                change += f" That took encoding {reencoded_count:,} of its {len(source.episodes):,} episodes again."
            self._written.changes.append(change)

    def _write_cuts(self, source: _Source) -> int:
        """Write the episodes of one video to one or more new videos, and count those that had to be re-encoded."""
        dataset = source.plan.dataset
        lengths = self._output.lengths
        cutter = VideoCutter(dataset.root, source.file, dataset.fps)
        codec = self._required_codec or source.codec

        episodes = sorted(source.episodes, key=lambda episode: self._start_s[episode])
        frame_ranges = [cutter.frames_of(self._start_s[episode], lengths[episode]) for episode in episodes]
        episode_by_frame_range = dict(zip(frame_ranges, episodes, strict=True))
        groups = [frame_ranges] if self._is_v3 else [[frame_range] for frame_range in frame_ranges]
        if codec == source.codec:
            cuts = [cut for group in groups for cut in cutter.plan(group)]
        else:
            cuts = [Cut(group, is_copied=False) for group in groups]

        reencoded_count = 0
        for cut in cuts:
            cut_episodes = [episode_by_frame_range[frame_range] for frame_range in cut.episodes]
            cutter.write(cut, self._out / self._assign_file(cut_episodes, codec), lossless=self._is_depth, codec=codec)

            stop_frames = lengths[cut_episodes].cumsum()
            start_frames = stop_frames - lengths[cut_episodes]
            self._start_s[cut_episodes] = start_frames / dataset.fps
            self._stop_s[cut_episodes] = stop_frames / dataset.fps
            if not cut.is_copied:
                reencoded_count += len(cut_episodes)
        return reencoded_count

    def _assign_file(self, episodes: list[int], codec: str | None) -> str:
        """Give the episodes a video of their own, and return its name. In v2 that follows from the episode's index."""
        file_number = len(self._codec_of_files) if self._is_v3 else episodes[0]
        self._codec_of_files.append(codec)
        self._file_numbers[episodes] = file_number
        return self._info.numbered_path(self._output.layout, file_number, self._new_name)

    def _record_columns(self, keeps_names: bool) -> None:
        """Add the camera's columns of the episode table. The file columns are added only if they have changed."""
        plan = self._output.plans[0]
        columns = {}
        files = plan.video_windows[self._camera].files
        if not keeps_names:
            columns["chunk_index"], columns["file_index"] = np.divmod(self._file_numbers, self._info.chunks_size)
        elif files != plan.dataset.episodes.videos[self._camera].files:
            indices = np.array([_chunk_and_file_index(files[table_row]) for table_row in plan.table_rows])
            columns["chunk_index"], columns["file_index"] = indices.T
        columns |= {"from_timestamp": self._start_s, "to_timestamp": self._stop_s}

        for name, values in columns.items():
            self._written.columns[f"videos/{self._new_name}/{name}"] = values


def _list_sources(plan: Plan, camera: str) -> list[_Source]:
    files = plan.video_windows[camera].files
    sources: dict[str, _Source] = {}
    for episode, table_row in enumerate(plan.table_rows.tolist(), plan.first_episode):
        file = files[table_row]
        sources.setdefault(file, _Source(plan, file)).episodes.append(episode)
    return list(sources.values())


def _windows(plan: Plan, camera: str) -> np.ndarray:
    """Give the (2, episodes) times in seconds at which a plan's episodes start and stop in their source videos."""
    windows = plan.video_windows[camera]
    start_s = windows.start_s[plan.table_rows] + plan.first_frames / plan.dataset.fps
    if windows.stop_s is None or plan.trims:
        return np.array([start_s, start_s + plan.lengths / plan.dataset.fps])
    return np.array([start_s, windows.stop_s[plan.table_rows]])


def _chunk_and_file_index(name: str) -> list[int]:
    """Read the chunk index and the file index, which are the last two numbers in a video's name."""
    name_without_suffix = Path(name).with_suffix("").as_posix()
    numbers = re.findall(r"\d+", name_without_suffix)
    return [int(number) for number in numbers[-2:]]
