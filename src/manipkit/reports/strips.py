"""Makes frame strips, which are rows of evenly spaced frames, of a dataset's typical episodes and its worst ones."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.images import read_images
from manipkit.datasets.reader.info import CAMERA_DTYPES
from manipkit.datasets.reader.texts import read_narratives
from manipkit.reports.summary import DatasetSummary
from manipkit.runtime.findings import FailFastFindings

# The page lays each strip out in this many columns.
_FRAMES_PER_STRIP = 8
_EPISODES_PER_GROUP = 3
_MAX_CAMERAS = 3
_MAX_IMAGE_SIZE_PX = (256, 256)


@dataclass(frozen=True)
class FrameStrip:
    """A few frames of one episode."""

    title: str
    description: str
    """The episode's narrative in the lewm layout, and otherwise its task texts."""
    frames: list[int]
    """The indices of the frames within the episode."""
    images_by_camera: dict[str, list[str]]
    """Each camera's image of each of those frames, as a `data:` URL."""


def make_frame_strips(summary: DatasetSummary) -> dict[str, list[FrameStrip]]:
    """Make strips of a few typical episodes, from the middle of the ranking, and of the worst few.

    Returns:
        The strips of each group, by the group's heading. No episode is in both groups.

    Raises:
        UsageError: A video or an image cannot be read.
    """
    best_first, meaning_of_worst = _rank_episodes(summary)
    half = len(best_first) // 2
    group_size = min(_EPISODES_PER_GROUP, max(half, 1))
    worst = best_first[::-1][:group_size]
    others = best_first[:-group_size]

    centered_start = half - group_size // 2
    latest_start = len(others) - group_size
    start = max(min(centered_start, latest_start), 0)
    typical = others[start : start + group_size]

    with FailFastFindings(summary.dataset.root).catching():
        narrative_by_index = read_narratives(summary.dataset)
    groups = {"Typical episodes": typical, f"Worst episodes: {meaning_of_worst}": worst}
    strips = {}
    for heading, episodes in groups.items():
        if episodes:
            strips[heading] = [_make_strip(summary, episode, narrative_by_index) for episode in episodes]
    return strips


def _rank_episodes(summary: DatasetSummary) -> tuple[list[int], str]:
    """Sort the episodes from best to worst by the best evidence that the dataset has, and say what "worst" means."""
    measures = summary.measures
    if summary.outcomes:
        is_unsolved = np.logical_not([outcome["solved"] for outcome in summary.outcomes])
        steps = np.array([outcome["length"] for outcome in summary.outcomes])
        keys = [is_unsolved, steps]
        if "best_reward" in measures:
            keys.append(-measures["best_reward"])
        return _sort_by(*keys), "unsolved, or the slowest to solve"
    if "succeeded" in measures and measures["succeeded"].any():
        return _sort_by(~measures["succeeded"], measures["length"]), "unsuccessful, or the longest"
    if "best_reward" in measures:
        return _sort_by(-measures["best_reward"], measures["length"]), "those whose best reward is lowest"
    return _sort_by(measures["length"]), "the longest"


def _sort_by(*keys: np.ndarray) -> list[int]:
    """Order the episodes by the first (episodes,) key, ascending. Each later key breaks the ties that are left."""
    return np.lexsort(keys[::-1]).tolist()


def _make_strip(summary: DatasetSummary, episode: int, narrative_by_index: dict[int, str]) -> FrameStrip:
    """Make the strip of the episode in row `episode` of the episode table."""
    dataset = summary.dataset
    index = int(dataset.episodes.index[episode])
    length = int(dataset.episodes.length[episode])
    if summary.outcomes:
        outcome = summary.outcomes[episode]
        result = f"solved in {outcome['solved_step']} steps" if outcome["solved"] else "not solved"
        title = f"Episode {index}, seed {outcome['seed']}: {result}"
        # An episode may run on after it is solved, but its strip ends there.
        last_frame = min(length - 1, outcome["length"])
    else:
        title = f"Episode {index}: {length} frames"
        last_frame = length - 1
    frames = np.unique(np.linspace(0, last_frame, _FRAMES_PER_STRIP).round().astype(int)).tolist()

    description = narrative_by_index.get(index)
    if not description:
        description = "; ".join(dataset.episodes.tasks_of(episode))

    images_by_camera = {}
    for camera in _color_cameras(dataset)[:_MAX_CAMERAS]:
        images_by_camera[camera] = [_jpeg_data_url(image) for image in read_images(dataset, camera, episode, frames)]
    return FrameStrip(title, description, frames, images_by_camera)


def _color_cameras(dataset: Dataset) -> list[str]:
    depth_cameras = {name for name, feature in dataset.cameras(*CAMERA_DTYPES).items() if feature.is_depth}
    return [name for name in dataset.shown_cameras if name not in depth_cameras]


def _jpeg_data_url(image: np.ndarray) -> str:
    """Shrink a (height, width, 3) uint8 image, and encode it for the `src` of an `<img>`."""
    thumbnail = Image.fromarray(image)
    thumbnail.thumbnail(_MAX_IMAGE_SIZE_PX)
    jpeg = io.BytesIO()
    thumbnail.save(jpeg, "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
