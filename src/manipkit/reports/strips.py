"""Makes frame strips, which are rows of evenly spaced frames, of a dataset's typical episodes and its worst ones."""

import contextlib
from dataclasses import dataclass

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.images import read_images
from manipkit.datasets.reader.info import CAMERA_DTYPES
from manipkit.datasets.reader.texts import read_narratives
from manipkit.reports.embedding import jpeg_data_url
from manipkit.reports.ranking import Ranking
from manipkit.reports.summary import DatasetSummary
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Fault

# The page lays each strip out in this many columns.
_FRAMES_PER_STRIP = 8
_EPISODES_PER_GROUP = 3
_MAX_CAMERAS = 3
_MISPLACING_CODES = ("video-window", "video-file", "episode-file")


@dataclass(frozen=True)
class FrameStrip:
    """A few frames of one episode."""

    title: str
    description: str
    """The episode's narrative in the lewm layout, and otherwise its task texts."""
    frames: list[int]
    """The indices of the frames within the episode."""
    images_by_camera: dict[str, list[str]]
    """Each camera's image of each of those frames, as a `data:` URL. There are none if they cannot be read."""


def make_frame_strips(summary: DatasetSummary, ranking: Ranking) -> dict[str, list[FrameStrip]]:
    """Make strips of a few typical episodes, from the middle of the ordinary ones, and of the worst few.

    Returns:
        The strips of each group, by the group's heading. No episode is in both groups.
    """
    group_size = min(_EPISODES_PER_GROUP, max(len(ranking.worst_first) // 2, 1))
    worst = ranking.worst_first[:group_size]
    ordinary = [episode for episode in ranking.worst_first[group_size:] if ranking.is_ordinary[episode]]
    start = max((len(ordinary) - group_size) // 2, 0)
    typical = ordinary[start : start + group_size]

    narrative_by_index = {}
    with contextlib.suppress(Fault):  # The findings name whatever is damaged.
        narrative_by_index = read_narratives(summary.dataset)
    strips = {}
    for heading, episodes in {"Typical episodes": typical, "Worst episodes": worst}.items():
        group = [_make_strip(summary, episode, narrative_by_index) for episode in episodes]
        if any(images for strip in group for images in strip.images_by_camera.values()) or not summary.errors:
            strips[heading] = group
    return {heading: group for heading, group in strips.items() if group}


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
        last_frame = max(length - 1, 0)
    frames = np.unique(np.linspace(0, last_frame, _FRAMES_PER_STRIP).round().astype(int)).tolist()

    description = narrative_by_index.get(index)
    if not description:
        description = "; ".join(dataset.episodes.tasks_of(episode))

    images_by_camera = {}
    for camera in _color_cameras(dataset)[:_MAX_CAMERAS]:
        images_by_camera[camera] = _readable_images(summary, camera, episode, frames)
    return FrameStrip(title, description, frames, images_by_camera)


def _readable_images(summary: DatasetSummary, camera: str, episode: int, frames: list[int]) -> list[str]:
    """Give a camera's images, or none if they are damaged or the metadata would lead to other frames."""
    dataset = summary.dataset
    index = dataset.episodes.index[episode]
    for finding in summary.inspection.findings:
        if finding.code in _MISPLACING_CODES and finding.feature in (camera, None) and index in finding.episodes:
            return []
    try:
        return [jpeg_data_url(image) for image in read_images(dataset, camera, episode, frames)]
    except UsageError:
        return []


def _color_cameras(dataset: Dataset) -> list[str]:
    depth_cameras = {name for name, feature in dataset.cameras(*CAMERA_DTYPES).items() if feature.is_depth}
    return [name for name in dataset.shown_cameras if name not in depth_cameras]
