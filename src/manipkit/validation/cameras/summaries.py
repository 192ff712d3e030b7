"""Decodes a sample of each episode's frames, and keeps the little that the camera checks need of them."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from manipkit.datasets.reader.images import decode_image, image_cells, open_video
from manipkit.datasets.reader.info import Feature
from manipkit.runtime.findings import Fault
from manipkit.schema.sizes import Size
from manipkit.validation.cameras.repeats import Change, change_between, changes_in_burst
from manipkit.validation.cameras.sampling import OPENING_FRAMES
from manipkit.validation.cameras.swaps import signature_of
from manipkit.validation.image_difference import blurred_difference, max_difference

_THUMBNAIL_SIDE_PX = 96
_LEAST_BLURRED_SIDE_PX = 80

# The most that compression alone changes a pixel of a frozen or black image, out of 255.
_COMPRESSION_NOISE = 16
# An image is blank if no channel has more variance than this, on a scale of 0 to 1.
_BLANK_VARIANCE = 1e-5

_PNG_HEADER_BYTES = 33  # The signature, and the chunk that gives the size and the colour type.
_PNG_END = b"IEND\xaeB`\x82"


class ColorMoments(NamedTuple):
    """Estimates the colour of all of an episode's frames. Each field is (3,), for RGB on a scale of 0 to 1."""

    mean: np.ndarray
    mean_square: np.ndarray
    uncertainty: np.ndarray
    """How far off `mean` may be, because not every frame was decoded."""


@dataclass
class FrameSummary:
    """Summarises the decoded frames of one camera in one episode."""

    frames: np.ndarray
    """(decoded,) the frame index of each decoded frame, in rising order."""
    color: ColorMoments
    is_blank: np.ndarray
    """(decoded,) whether each frame is black, or all one colour."""
    run_starts: np.ndarray
    """(decoded,) for each frame, the position in `frames` where its run of unchanged images starts."""
    opening_images: list[np.ndarray]
    """(height, width, 3) uint8 thumbnails of the first `OPENING_FRAMES` frames, or of all if there are fewer."""
    last_image: np.ndarray
    """A thumbnail of the last frame."""
    signature: np.ndarray
    """What tells this camera's view from another's, at the start of the episode."""
    changes: list[Change]
    """How much the image changes in consecutive steps, which are those of the burst if there was one."""
    first_change: int = 0
    """The frame from which the first of those steps goes."""
    decoded_frames: int = 0

    def add_burst(self, burst: range, thumbnails: Iterable[np.ndarray]) -> None:
        """Take `changes` from the thumbnails of a burst, as far as they are needed."""
        if burst:
            self.changes = changes_in_burst(thumbnails)
            self.first_change = burst.start
            self.decoded_frames += len(self.changes) + 1


Summaries = dict[int, FrameSummary | Fault]
"""Each episode's summary, or the fault that prevented one, by its row in the episode table."""


class Look(NamedTuple):
    """Says which frames of one episode to decode."""

    frames: np.ndarray
    """(decoded,) frame indices within the episode, in rising order."""
    burst: range = range(0)
    """Consecutive frames in which to look for repeated pictures."""


class VideoEpisode(NamedTuple):
    """One episode to decode from a video."""

    table_row: int
    start_s: float
    """The time in the video of the episode's first frame."""
    look: Look


class ImageEpisode(NamedTuple):
    """One episode of the images in a data file."""

    table_row: int
    row_count: int
    look: Look | None
    """It is None if the episode is not sampled."""


def summarize_video(root: Path, file: str, fps: float, episodes: list[VideoEpisode]) -> Summaries:
    """Decode and summarise some episodes of one video. After a fault, the video is opened again for the next one."""
    summaries: Summaries = {}
    while len(summaries) < len(episodes):
        remaining = episodes[len(summaries) :]
        episode = remaining[0]  # It takes the blame if the video does not open.
        try:
            with open_video(root, file) as video:
                size = _thumbnail_size(video.size)
                for episode in remaining:
                    frames, burst = episode.look
                    summary = _summarize(frames, video.frames_at(episode.start_s + frames / fps, fps, size))
                    summary.add_burst(burst, video.frames_at(episode.start_s + np.array(burst) / fps, fps, size))
                    summaries[episode.table_row] = summary
        except Fault as fault:
            summaries[episode.table_row] = fault
    return summaries


def summarize_images(root: Path, file: str, camera: str, feature: Feature, episodes: list[ImageEpisode]) -> Summaries:
    """Check every image that a camera has in one data file, and summarise the sampled episodes.

    Args:
        root: The dataset's folder.
        file: The data file, relative to `root`.
        camera: The name of the image feature.
        feature: Its declaration.
        episodes: All of the file's episodes, in the order of its rows.
    """
    size = feature.image_size
    channels = None if feature.is_marked_as_depth else feature.channels
    cells = image_cells(root, file, camera)

    summaries: Summaries = {}
    for episode in episodes:
        episode_cells = itertools.islice(cells, episode.row_count)
        try:
            if episode.look is None:
                _exhaust(decode_chosen_images(episode_cells, size, (), channels))  # Every cell is checked.
            else:
                summaries[episode.table_row] = _summarize_cells(episode_cells, episode.look, size, channels)
        except Fault as fault:
            fault.file = file
            summaries[episode.table_row] = fault
            _exhaust(episode_cells)  # The next episode must start at its own first cell.
    return summaries


def _summarize_cells(cells: Iterable[bytes | None], look: Look, size: Size, channels: int | None) -> FrameSummary:
    burst_cells = []

    def keeping_burst() -> Iterator[bytes | None]:
        for frame, cell in enumerate(cells):
            if frame in look.burst:
                burst_cells.append(cell)
            yield cell

    images = decode_chosen_images(keeping_burst(), size, look.frames, channels)
    summary = _summarize(look.frames, map(_thumbnail, images))
    summary.add_burst(look.burst, (_thumbnail(decode_image(cell, size)) for cell in burst_cells))
    return summary


def decode_chosen_images(
    cells: Iterable[bytes | None], size: Size, frames: Iterable[int], channels: int | None = 3
) -> Iterator[Image.Image]:
    """Decode the chosen frames of an episode, and check the others cheaply.

    A frame that is not chosen passes undecoded if it has the header of the last PNG that decoded, and a PNG's ending.

    Args:
        cells: The encoded image of each frame.
        size: The size that every image must have.
        frames: The indices of the frames to yield.
        channels: The number of channels that every image must have, or None for any.

    Raises:
        Fault: At the first image that is missing or damaged, or that has the wrong size or channels.
    """
    chosen_frames = set(frames)
    valid_header = None
    for frame, cell in enumerate(cells):
        seems_valid = cell is not None and cell[:_PNG_HEADER_BYTES] == valid_header and cell.endswith(_PNG_END)
        if seems_valid and frame not in chosen_frames:
            continue
        try:
            image = decode_image(cell, size, channels)
        except Fault as fault:
            fault.frame = frame
            raise
        assert cell is not None
        valid_header = cell[:_PNG_HEADER_BYTES]
        if frame in chosen_frames:
            yield image


def _summarize(frames: np.ndarray, thumbnails: Iterable[np.ndarray]) -> FrameSummary:
    """Summarise the thumbnails of `frames` one at a time, so that a long episode needs little memory."""
    means = []
    mean_squares = []
    is_blank = []
    run_starts = []
    opening_images = []
    changes = []
    last_image = None
    run_start = 0
    run_image = None
    is_whole = len(frames) == frames[-1] + 1

    for position, image in enumerate(thumbnails):
        channels = np.ascontiguousarray(image.reshape(-1, 3).T, np.float32) / 255
        _, pixels = channels.shape
        mean = channels.mean(axis=1)
        mean_square = np.einsum("cp,cp->c", channels, channels) / pixels
        means.append(mean)
        mean_squares.append(mean_square)

        is_black = image.max() <= _COMPRESSION_NOISE
        is_one_color = (mean_square - mean**2).max() < _BLANK_VARIANCE
        is_blank.append(is_black or is_one_color)

        # Each image is compared with the first of its run, so that a slow change still ends the run.
        if run_image is None or _has_changed(image, run_image):
            run_start = position
            run_image = image
        run_starts.append(run_start)

        if position < OPENING_FRAMES:
            opening_images.append(image)
        if last_image is not None and is_whole:
            changes.append(change_between(image, last_image))
        last_image = image

    if last_image is None or len(means) < len(frames):
        raise Fault("column-missing", "no images", "one in each row")
    return FrameSummary(
        frames=frames,
        color=_estimate_color(frames, np.array(means), np.array(mean_squares)),
        is_blank=np.array(is_blank),
        run_starts=np.array(run_starts),
        opening_images=opening_images,
        last_image=last_image,
        signature=signature_of(opening_images[-1]),
        changes=changes,
        decoded_frames=len(frames),
    )


def _has_changed(image: np.ndarray, other: np.ndarray) -> bool:
    if max_difference(image, other) <= _COMPRESSION_NOISE:
        return False
    # Compression spoils single pixels. But in a tiny image, one pixel may be all that there is of a motion.
    return (
        max(image.shape) < _LEAST_BLURRED_SIDE_PX or np.abs(blurred_difference(image, other)).max() > _COMPRESSION_NOISE
    )


def _estimate_color(frames: np.ndarray, means: np.ndarray, mean_squares: np.ndarray) -> ColorMoments:
    """Estimate an episode's colour from the (decoded, 3) moments of its decoded frames, which include the last."""
    episode_length = frames[-1] + 1
    # The opening frames lie close together, so each frame is weighted by the share of the episode nearest to it.
    midpoints = (frames[1:] + frames[:-1]) / 2
    edges = np.concatenate([[frames[0] - 0.5], midpoints, [frames[-1] + 0.5]])
    weights = np.diff(edges) / episode_length

    is_sampled = len(frames) < episode_length
    uncertainty = np.ptp(means, axis=0) if is_sampled else np.zeros(3)
    return ColorMoments(weights @ means, weights @ mean_squares, uncertainty)


def _thumbnail_size(size: Size) -> Size:
    return Size(min(size.width, _THUMBNAIL_SIDE_PX), min(size.height, _THUMBNAIL_SIDE_PX))


def _thumbnail(image: Image.Image) -> np.ndarray:
    # Picking pixels keeps their statistics, which blending them would not.
    size = _thumbnail_size(Size(image.width, image.height))
    return np.asarray(image.convert("RGB").resize(size, Image.Resampling.NEAREST))


def _exhaust(iterator: Iterator[object]) -> None:
    for _ in iterator:
        pass
