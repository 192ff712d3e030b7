"""Decodes a sample of each episode's frames, and keeps the little that the camera checks need of them."""

import itertools
import math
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
from manipkit.validation.image_difference import max_difference

OPENING_FRAMES = 3
"""The number of consecutive frames that are decoded at the start of each sampled episode."""

# A dataset within both of these limits is decoded whole.
_MAX_FRAMES_DECODED_WHOLE = 3000
_MAX_PIXELS_DECODED_WHOLE = 300_000_000

_LATER_FRAMES = 5
_CONSECUTIVE_EPISODES = 10
_THUMBNAIL_SIDE_PX = 96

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


Summaries = dict[int, FrameSummary | Fault]
"""Each episode's summary, or the fault that prevented one, by its row in the episode table."""


class VideoEpisode(NamedTuple):
    """Says which frames of one episode to decode from a video."""

    table_row: int
    start_s: float
    """The time in the video of the episode's first frame."""
    frames: np.ndarray
    """(decoded,) frame indices within the episode, in rising order."""


class ImageEpisode(NamedTuple):
    """Says which frames of one episode to decode from the images in a data file."""

    table_row: int
    row_count: int
    frames: np.ndarray
    """(decoded,) frame indices within the episode, in rising order. It is empty if the episode is not sampled."""


def choose_frames(lengths: np.ndarray, pixels_per_row: int, max_episodes: int | None) -> dict[int, np.ndarray]:
    """Choose the frames to decode: all of a small dataset's, or else a few from each of a sample of episodes.

    Args:
        lengths: (table rows,) the length of each episode, or 0 to leave the episode out.
        pixels_per_row: The number of pixels in one frame of all cameras together.
        max_episodes: About how many episodes to sample. None chooses every frame, however many there are.

    Returns:
        The rising frame indices to decode, by the table row of each chosen episode.
    """
    table_rows = np.flatnonzero(lengths > 0)
    total_frames = sum(lengths.tolist())
    is_small = total_frames <= _MAX_FRAMES_DECODED_WHOLE and total_frames * pixels_per_row <= _MAX_PIXELS_DECODED_WHOLE
    if max_episodes is None or is_small:
        return {table_row: np.arange(lengths[table_row]) for table_row in table_rows.tolist()}

    # Episodes are chosen in consecutive groups, so that most can be compared with the episode before them.
    groups = np.arange(len(table_rows)) // _CONSECUTIVE_EPISODES
    group_stride = math.ceil(len(table_rows) / max_episodes)
    fractions = np.linspace(0, 1, _LATER_FRAMES + 1)

    chosen = {}
    for table_row in table_rows[groups % group_stride == 0].tolist():
        length = int(lengths[table_row])
        opening_frames = np.arange(min(OPENING_FRAMES, length))
        evenly_spaced_frames = (fractions * (length - 1)).astype(int)
        chosen[table_row] = np.union1d(opening_frames, evenly_spaced_frames)
    return chosen


def summarize_video(root: Path, file: str, fps: float, episodes: list[VideoEpisode]) -> Summaries:
    """Decode and summarise some episodes of one video. After a fault, the video is opened again for the next one."""
    summaries: Summaries = {}
    while len(summaries) < len(episodes):
        remaining = episodes[len(summaries) :]
        episode = remaining[0]  # It takes the blame if the video does not open.
        try:
            with open_video(root, file) as video:
                for episode in remaining:
                    times_s = episode.start_s + episode.frames / fps
                    thumbnails = video.frames_at(times_s, fps, _thumbnail_size(video.size))
                    summaries[episode.table_row] = _summarize(episode.frames, thumbnails)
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
        images = decode_chosen_images(episode_cells, size, episode.frames, channels)
        try:
            if len(episode.frames) > 0:
                summaries[episode.table_row] = _summarize(episode.frames, map(_thumbnail, images))
            else:
                _exhaust(images)  # Nothing is yielded, but every cell is checked.
        except Fault as fault:
            fault.file = file
            summaries[episode.table_row] = fault
            _exhaust(episode_cells)  # The next episode must start at its own first cell.
    return summaries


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
    run_start = 0
    run_image = None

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
        if run_image is None or max_difference(image, run_image) > _COMPRESSION_NOISE:
            run_start = position
            run_image = image
        run_starts.append(run_start)

        if position < OPENING_FRAMES:
            opening_images.append(image)
        last_image = image

    if len(means) < len(frames):
        raise Fault("column-missing", "no images", "one in each row")
    color = _estimate_color(frames, np.array(means), np.array(mean_squares))
    return FrameSummary(frames, color, np.array(is_blank), np.array(run_starts), opening_images, last_image)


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
