"""Splits the decoding of a camera's episodes into jobs, and runs them."""

import collections
import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from manipkit.datasets.reader.dataset import Dataset, VideoWindows
from manipkit.runtime.batches import batched
from manipkit.runtime.findings import Fault
from manipkit.runtime.workers import run_jobs
from manipkit.validation.cameras.summaries import (
    FrameSummary,
    ImageEpisode,
    Look,
    Summaries,
    VideoEpisode,
    summarize_images,
    summarize_video,
)
from manipkit.validation.placement import Placement

_EPISODES_PER_JOB = 25

Job = Callable[[], Summaries]


def decode(jobs: Iterable[Job], workers: int) -> Generator[tuple[int, FrameSummary | Fault], None, None]:
    """Run the jobs, and yield each episode's table row with its summary."""
    with contextlib.closing(run_jobs(jobs, workers, warm_up=False)) as results:
        for summaries in results:
            yield from summaries.items()


def video_jobs(dataset: Dataset, windows: VideoWindows, looks: Mapping[int, Look]) -> Iterator[Job]:
    """Make the jobs that take these looks, which are keyed by table row, at a camera's videos."""
    episodes_by_file = collections.defaultdict(list)
    for table_row, look in looks.items():
        episodes_by_file[windows.files[table_row]].append(VideoEpisode(table_row, windows.start_s[table_row], look))

    # A video of many episodes is split between jobs, and videos of one episode each are grouped into one job.
    parts = []
    for file, episodes in episodes_by_file.items():
        for batch in batched(episodes, _EPISODES_PER_JOB):
            parts.append(partial(summarize_video, dataset.root, file, dataset.fps, batch))
    parts_per_job = max(_EPISODES_PER_JOB * len(episodes_by_file) // len(windows.files), 1)
    for group in batched(parts, parts_per_job):
        yield partial(_run_all, group)


def files_hold_whole_episodes(placement: Placement) -> bool:
    """Tell whether `image_jobs` can find each episode's images."""
    return placement.row_order is None and bool(np.isin(placement.file_bounds, placement.bounds).all())


def image_jobs(dataset: Dataset, placement: Placement, camera: str, looks: Mapping[int, Look]) -> Iterator[Job]:
    """Make the jobs that check all of a camera's images in the data files, and take these looks at them."""
    episodes_by_file = collections.defaultdict(list)
    file_numbers = placement.file_numbers(placement.bounds[:-1])
    for episode, table_row in enumerate(placement.table_rows.tolist()):
        file = placement.files[file_numbers[episode]]
        episodes_by_file[file].append(ImageEpisode(table_row, int(placement.row_counts[episode]), looks.get(table_row)))

    for file, episodes in episodes_by_file.items():
        yield partial(summarize_images, dataset.root, file, camera, dataset.info.features[camera], episodes)


def _run_all(jobs: Iterable[Job]) -> Summaries:
    summaries: Summaries = {}
    for job in jobs:
        summaries |= job()
    return summaries
