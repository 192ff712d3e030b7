"""Reads an episode's pictures from a LeRobot shard of ours. It needs no metadata, so the run need not have finished."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.pictures import open_video
from manipkit.runtime.findings import Refusal


@dataclass(frozen=True)
class EpisodeVideos:
    """One episode's part of a shard's videos."""

    root: Path
    shard: int
    frames: range

    def file(self, camera: str) -> str:
        """Give the name of a camera's video in the dataset."""
        return lerobot.VIDEO_PATH.format(video_key=camera, **lerobot.file_position(self.shard))

    def has(self, camera: str) -> bool:
        """Whether that camera was recorded."""
        return (self.root / self.file(camera)).exists()

    def pictures(self, camera: str, fps: int) -> Iterator[np.ndarray]:
        """Decode the episode's frames as RGB."""
        with Refusal(self.root).catching(), open_video(self.root, self.file(camera)) as video:
            yield from video.frames_at(np.array(self.frames) / fps, fps)


def videos_of_each(root: Path, shard: int, lengths: Sequence[int]) -> Iterator[EpisodeVideos]:
    """Locate the shard's first episodes, which have these lengths."""
    start = 0
    for length in lengths:
        yield EpisodeVideos(root, shard, range(start, start + length))
        start += length
