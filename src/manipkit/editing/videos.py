"""Writes the copy's videos, which hold no frame of an episode that was dropped."""

import collections
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.files import is_own
from manipkit.datasets.video_cutting import VideoCutter
from manipkit.editing.files import copy_file
from manipkit.editing.plan import Plan
from manipkit.runtime.errors import IntegrityError
from manipkit.runtime.findings import Fault
from manipkit.runtime.progress import Progress


@dataclass
class WrittenVideos:
    """What the copy's episode table and log must say of its videos."""

    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """The columns of a v3.0 episode table that place each episode in the videos."""
    changes: list[str] = field(default_factory=list)
    spare_frames: dict[str, int] = field(default_factory=dict)
    """The unused frames that an earlier repair left in a video, where damage keeps them from being cut out."""


def write_videos(plan: Plan, out: Path, progress: Progress) -> WrittenVideos:
    """Copy each video that the kept episodes fill, and cut them out of the others."""
    written = WrittenVideos()
    for camera in plan.windows:
        if plan.dataset.layout == "v3.0":
            _SharedVideos(plan, camera, out, written).write(progress)
        else:
            _copy_own_videos(plan, camera, out)
    return written


def _copy_own_videos(plan: Plan, camera: str, out: Path) -> None:
    """In v2 each episode has a video of its own, which is named after it."""
    info = plan.dataset.info
    assert info.video_path
    for episode, row in enumerate(plan.listed.tolist()):
        name = lerobot.v2_path(info.video_path, episode, info.chunks_size, video_key=camera)
        _copy_whole(plan, plan.windows[camera].files[row], out / name)


def _copy_whole(plan: Plan, source: str, destination: Path) -> None:
    root = plan.dataset.root
    # One that could not be read as a video may be a link to anything.
    if source in plan.videos.frames or is_own(root / source, root):
        copy_file(root / source, destination)


class _SharedVideos:
    """One camera's videos in v3.0, where each holds many episodes."""

    def __init__(self, plan: Plan, camera: str, out: Path, written: WrittenVideos) -> None:
        self._plan = plan
        self._camera = camera
        self._out = out
        self._written = written

        windows = plan.windows[camera]
        assert windows.stop_s is not None
        # These have a value for each episode of the copy.
        self._start_s = windows.start_s[plan.listed]
        self._stop_s = windows.stop_s[plan.listed]
        self._file_numbers = np.zeros(len(plan.kept), np.int64)

        self._episodes_in: dict[str, list[int]] = collections.defaultdict(list)
        for episode, row in enumerate(plan.listed.tolist()):
            self._episodes_in[windows.files[row]].append(episode)
        self._files_written = 0

    def write(self, progress: Progress) -> None:
        """Write the videos, and note where each episode now lies."""
        plan = self._plan
        to_cut = {source for source in self._episodes_in if self._needs_cutting(source)}
        for done, (source, episodes) in enumerate(self._episodes_in.items(), 1):
            if source in to_cut:
                self._cut(source, episodes)
            else:
                # One video may become several, so any cut has all of them numbered again.
                name = self._next_file(episodes) if to_cut else source
                _copy_whole(plan, source, self._out / name)
                if source in plan.videos.spare:
                    self._written.spare_frames[name] = plan.videos.spare[source]
            progress(f"Writing the videos of {self._camera}", done, len(self._episodes_in))

        columns = {"from_timestamp": self._start_s, "to_timestamp": self._stop_s}
        files = plan.windows[self._camera].files
        if to_cut:
            columns["chunk_index"], columns["file_index"] = np.divmod(self._file_numbers, plan.dataset.info.chunks_size)
        elif files != plan.dataset.episodes.videos[self._camera].files:
            positions = np.array([_position_in_name(files[row]) for row in plan.listed])
            columns["chunk_index"], columns["file_index"] = positions.T
        for name, values in columns.items():
            self._written.columns[f"videos/{self._camera}/{name}"] = values

    def _needs_cutting(self, source: str) -> bool:
        plan = self._plan
        if source not in plan.videos.frames:
            return False
        episodes = self._episodes_in[source]
        unused = plan.videos.frames[source] - int(plan.lengths[episodes].sum())
        if plan.dropped:
            return unused > 0
        # Other unused frames may mean that the rows are not aligned with the video, and cutting would hide that.
        is_sound = bool(plan.videos.sound[self._camera][plan.listed[episodes]].all())
        return is_sound and 0 < unused == plan.videos.spare.get(source)

    def _cut(self, source: str, episodes: list[int]) -> None:
        dataset = self._plan.dataset
        lengths = self._plan.lengths
        is_depth = dataset.info.features[self._camera].is_depth
        episodes = sorted(episodes, key=self._start_s.__getitem__)
        encoded_again = 0
        try:
            cutter = VideoCutter(dataset.root, source, dataset.fps)
            frames = [cutter.frames_of(self._start_s[episode], lengths[episode]) for episode in episodes]
            episode_with = dict(zip(frames, episodes, strict=True))
            for cut in cutter.plan(frames):
                held = [episode_with[each] for each in cut.episodes]
                cutter.write(cut, self._out / self._next_file(held), lossless=is_depth)
                stops = lengths[held].cumsum()
                self._start_s[held] = (stops - lengths[held]) / dataset.fps
                self._stop_s[held] = stops / dataset.fps
                if not cut.is_copied:
                    encoded_again += len(held)
        except Fault as fault:
            raise IntegrityError(
                f"Nothing was written. The kept episodes cannot be cut out of their video. {fault} "
                "`manipkit validate --decode-all` tells more."
            ) from None

        change = f"Cut the frames of no kept episode out of {source}."
        if encoded_again:
            change += f" That took encoding {encoded_again:,} of its {len(episodes):,} episodes again."
        self._written.changes.append(change)

    def _next_file(self, episodes: list[int]) -> str:
        """Give these episodes the next file number, and return that file's name."""
        info = self._plan.dataset.info
        assert info.video_path
        number = self._files_written
        self._files_written += 1
        self._file_numbers[episodes] = number
        return info.video_path.format(video_key=self._camera, **lerobot.file_position(number, info.chunks_size))


def _position_in_name(name: str) -> list[int]:
    """Read the chunk index and the file index from a video's name."""
    numbers = re.findall(r"\d+", Path(name).with_suffix("").as_posix())
    return [int(number) for number in numbers[-2:]]
