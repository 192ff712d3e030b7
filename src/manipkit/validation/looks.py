"""Decodes a sample of each episode's frames, and keeps the few numbers that the camera checks need."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from manipkit.datasets.reader.info import Feature
from manipkit.datasets.reader.pictures import decode_image, image_cells, open_video
from manipkit.runtime.findings import Fault
from manipkit.schema.sizes import Size
from manipkit.validation.likeness import largest_difference

_ALL_FRAMES_UP_TO, _ALL_PIXELS_UP_TO = 3000, 300_000_000
_SPREAD_FRAMES = 5
_SIDE = 96
_UNCHANGED = 16  # Of 255: the most that compression alone changes a pixel of a frozen picture.
_PNG_HEADER, _PNG_END = 33, b"IEND\xaeB`\x82"


@dataclass
class Look:
    frames: np.ndarray
    mean: np.ndarray
    square: np.ndarray
    """Like `mean`, for each channel on a scale of 0 to 1."""
    doubt: np.ndarray
    """How far off `mean` may be, because not every frame was decoded."""
    blank: np.ndarray
    """For each frame."""
    same_as: np.ndarray
    """For each frame, the place of the first in its run of unchanged ones."""
    opening: list[np.ndarray]
    last: np.ndarray


def choose_frames(lengths: np.ndarray, pixels: int, most_episodes: int | None) -> dict[int, np.ndarray]:
    """For rows of the episode table. A small dataset is decoded whole, as is any if there is no limit."""
    rows, total = np.flatnonzero(lengths > 0), sum(lengths.tolist())
    if most_episodes is None or (total <= _ALL_FRAMES_UP_TO and total * pixels <= _ALL_PIXELS_UP_TO):
        return {row: np.arange(lengths[row]) for row in rows.tolist()}
    # In runs of ten, so that most can be compared with the episode before.
    rows = rows[np.arange(len(rows)) // 10 % -(-len(rows) // most_episodes) == 0]
    spread = np.linspace(0, 1, _SPREAD_FRAMES + 1)
    return {
        row: np.union1d(np.arange(min(3, length)), (spread * (length - 1)).astype(int))
        for row, length in zip(rows.tolist(), lengths[rows].tolist(), strict=True)
    }


def thumbnail_size(size: Size) -> Size:
    return Size(min(size.width, _SIDE), min(size.height, _SIDE))


def look_at_video(
    root: Path, file: str, fps: float, episodes: dict[int, tuple[float, np.ndarray]]
) -> dict[int, Look | Fault]:
    """`episodes` gives each one's start in the file, and the frames to decode."""
    looks: dict[int, Look | Fault] = {}
    while waiting := [row for row in episodes if row not in looks]:
        row = waiting[0]
        try:
            with open_video(root, file) as video:
                for row in waiting:
                    start_s, frames = episodes[row]
                    looks[row] = _look(frames, video.frames_at(start_s + frames / fps, fps, thumbnail_size(video.size)))
        except Fault as fault:
            looks[row] = fault
    return looks


def look_at_images(
    root: Path, file: str, camera: str, feature: Feature, episodes: list[tuple[int, int, np.ndarray]]
) -> dict[int, Look | Fault]:
    """`episodes` gives, for each in the file, its row in the table, its number of rows, and the frames to decode."""
    looks: dict[int, Look | Fault] = {}
    cells, size = image_cells(root, file, camera), feature.picture_size
    for row, count, frames in episodes:
        own = itertools.islice(cells, count)
        try:
            images = chosen_images(own, size, frames, None if feature.is_marked_as_depth else feature.channels)
            small = (
                np.asarray(each.convert("RGB").resize(thumbnail_size(size), Image.Resampling.NEAREST))
                for each in images
            )
            if len(frames):
                looks[row] = _look(frames, small)
            else:
                list(small)
        except Fault as fault:
            looks[row], fault.file = fault, file
            for _ in own:
                pass
    return looks


def chosen_images(
    cells: Iterable[bytes | None], size: Size, frames: Iterable[int], channels: int | None = 3
) -> Iterator[Image.Image]:
    """Those of `frames`. The others are passed only if they begin as a PNG that decoded, and end as one should."""
    chosen, header = set(frames), None
    for frame, cell in enumerate(cells):
        if frame in chosen or not cell or cell[:_PNG_HEADER] != header or not cell.endswith(_PNG_END):
            try:
                image = decode_image(cell, size, channels)
            except Fault as fault:
                fault.frame = frame
                raise
            header = cell and cell[:_PNG_HEADER]
            if frame in chosen:
                yield image


def _look(frames: np.ndarray, pictures: Iterable[np.ndarray]) -> Look:
    means, squares, blank, same_as, opening = [], [], [], list[int](), list[np.ndarray]()
    anchor = picture = np.zeros((1, 1, 3), np.uint8)
    for place, picture in enumerate(pictures):
        planes = np.ascontiguousarray(picture.reshape(-1, 3).T, np.float32) / 255
        means.append(planes.mean(axis=1))
        squares.append(np.einsum("cp,cp->c", planes, planes) / planes.shape[1])
        blank.append(picture.max() <= _UNCHANGED or (squares[-1] - means[-1] ** 2).max() < 1e-5)
        unchanged = place and largest_difference(picture, anchor) <= _UNCHANGED
        same_as.append(same_as[-1] if unchanged else place)
        anchor = anchor if unchanged else picture
        opening += [picture][: 3 - len(opening)]
    if len(blank) < len(frames):
        raise Fault("column-missing", "no pictures", "one in each row")
    # Each frame stands for those around it, since the opening three are close together.
    weights = np.diff(np.r_[frames[0] - 0.5, (frames[1:] + frames[:-1]) / 2, frames[-1] + 0.5]) / (frames[-1] + 1)
    doubt = np.ptp(means, axis=0) * (len(frames) <= frames[-1])
    return Look(frames, weights @ means, weights @ squares, doubt, np.array(blank), np.array(same_as), opening, picture)
