"""Renders an episode's states again, and compares the result with the images that the dataset stores."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from manipkit.datasets.depth import DepthScale
from manipkit.datasets.lewm import schema
from manipkit.datasets.reader.files import locate
from manipkit.datasets.reader.images import decode_image, image_cells, open_video
from manipkit.runtime.findings import Fault
from manipkit.schema.sizes import Size
from manipkit.storage.columns import lewm
from manipkit.storage.columns.images import render_images
from manipkit.validation.edits import EpisodeRows
from manipkit.validation.image_difference import MAX_COMPRESSION_DIFFERENCE, patch_difference
from manipkit.world.episode import Episode
from manipkit.world.observer import CameraStream
from manipkit.world.task import Task

# Depth is stored without loss. But another processor's rounding may move a depth code by one, or an edge by a pixel.
_MAX_DEPTH_CODE_ERROR = 1
_MAX_SHARE_OF_WRONG_DEPTHS = 0.001


class VideoStart(NamedTuple):
    """Says in which video, and at what time, one camera's frames of an episode start."""

    file: str
    time_s: float


def require_matching_images(
    task: Task,
    episode: Episode,
    rows: EpisodeRows,
    video_starts: dict[str, VideoStart],
    image_sizes: Mapping[str, Size],
) -> None:
    """Compare every frame of an episode's videos with a new rendering, and in the lewm layout its goal images too.

    The images in a lewm dataset's rows are left out, because they have already been compared with its videos.

    Args:
        task: The task that renders the episode.
        episode: The episode as the archive stores it.
        rows: The episode as the tables store it.
        video_starts: Where the episode starts, for each camera to compare.
        image_sizes: The size of each camera whose images are in the rows of a LeRobot dataset.

    Raises:
        Fault: At the first image that differs, or that cannot be read.
    """
    # A lewm video also shows the state after the last action.
    root = rows.root
    states = episode.states if rows.is_lewm else episode.states[:-1][rows.frames]
    for camera, (file, start_s) in video_starts.items():
        with open_video(root, file) as video:
            stream = lewm.camera_stream(video.size) if rows.is_lewm else _stream(task, rows, camera, video.size, file)
            rendered = render_images(stream, states)
            times_s = start_s + np.arange(len(states)) / rows.fps

            if stream.max_depth_m:  # Only a depth stream has a farthest distance.
                rendered_codes = map(DepthScale(stream.max_depth_m).codes, rendered)
                stored_codes = video.frames_at(times_s, rows.fps, pixel_format="gray12le")
                _require_same_depths(stored_codes, rendered_codes, file, camera)
            else:
                _require_same_colors(video.frames_at(times_s, rows.fps), rendered, file, camera)

    for camera, size in image_sizes.items():
        assert rows.data_file is not None
        cells = itertools.islice(image_cells(root, rows.data_file, camera), rows.first_row_in_file, None)
        stored = (np.asarray(decode_image(cell, size).convert("RGB")) for cell in itertools.islice(cells, len(states)))
        rendered = render_images(_stream(task, rows, camera, size, rows.data_file), states)
        _require_same_colors(stored, rendered, rows.data_file, camera)

    if rows.is_lewm:
        _require_same_goals(task, episode, rows.index, root)


def _stream(task: Task, rows: EpisodeRows, camera: str, size: Size, file: str) -> CameraStream:
    stream = task.observer.camera_streams(size).get(rows.source_name(camera) or "")
    if stream is None:
        raise Fault("replay-picture", "a camera that the task does not have", "none", file, feature=camera)
    return stream


def _require_same_goals(task: Task, episode: Episode, index: int, root: Path) -> None:
    for size in schema.CONFIGS.values():
        file = schema.GOAL_PATH.format(episode=index, side=size.width)
        stored = decode_image(locate(root, file).read_bytes(), size).convert("RGB")
        rendered = lewm.goal_image(task, episode, size)  # type: ignore[arg-type]
        _require_same_colors([np.asarray(stored)], [rendered], file, "goal")


def _require_same_depths(stored: Iterable[np.ndarray], rendered: Iterable[np.ndarray], file: str, camera: str) -> None:
    for frame, (stored_codes, rendered_codes) in enumerate(zip(stored, rendered, strict=False)):
        errors = np.abs(stored_codes.astype(np.int16) - rendered_codes)
        wrong_share = (errors > _MAX_DEPTH_CODE_ERROR).mean()
        if wrong_share > _MAX_SHARE_OF_WRONG_DEPTHS:
            found = f"{wrong_share:.1%} of the depths different"
            raise Fault("replay-picture", found, "the same depths", file, frame=frame, feature=camera)


def _require_same_colors(stored: Iterable[np.ndarray], rendered: Iterable[np.ndarray], file: str, camera: str) -> None:
    for frame, (stored_image, rendered_image) in enumerate(zip(stored, rendered, strict=False)):
        difference = patch_difference(stored_image, rendered_image)
        if difference > MAX_COMPRESSION_DIFFERENCE:
            found = f"a patch that differs by {difference} out of 255"
            expected = f"at most {MAX_COMPRESSION_DIFFERENCE}"
            raise Fault("replay-picture", found, expected, file, frame=frame, feature=camera)
