"""Reads an episode's images back from the videos of a LeRobot shard that manipkit recorded.

No metadata is needed, so this works on a dataset whose recording has not finished.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.images import open_video
from manipkit.runtime.findings import FailFastFindings


@dataclass(frozen=True)
class EpisodeVideos:
    """The frames that belong to one episode in a shard's videos, of which there is one for each camera."""

    root: Path
    """The dataset's folder."""
    shard: int
    frames: range
    """The episode's frames, counted from the start of the shard's videos."""

    def file(self, camera: str) -> str:
        """Return the path of a camera's video, relative to the dataset's folder."""
        return lerobot.VIDEO_PATH.format(video_key=camera, **lerobot.file_position(self.shard))

    def has_camera(self, camera: str) -> bool:
        """Tell whether the shard has a video of this camera."""
        return (self.root / self.file(camera)).exists()

    def images(self, camera: str, fps: int) -> Iterator[np.ndarray]:
        """Decode the episode's frames from one camera.

        Yields:
            (height, width, 3) uint8 RGB images.

        Raises:
            UsageError: The video is missing or damaged.
        """
        times_s = np.array(self.frames) / fps
        with FailFastFindings(self.root).catching(), open_video(self.root, self.file(camera)) as video:
            yield from video.frames_at(times_s, fps)


def locate_episodes(root: Path, shard: int, lengths: Sequence[int]) -> Iterator[EpisodeVideos]:
    """Locate each of a shard's episodes in its videos.

    Args:
        root: The dataset's folder.
        shard: The shard's index.
        lengths: The number of frames in each episode, from the shard's first episode on.
    """
    start = 0
    for length in lengths:
        yield EpisodeVideos(root, shard, range(start, start + length))
        start += length
