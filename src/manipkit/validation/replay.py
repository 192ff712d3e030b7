"""Simulates a dataset of ours again, and compares its rows and every picture. Only this needs a simulator."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from manipkit.columns import lerobot, lewm
from manipkit.columns.pictures import frames
from manipkit.core.errors import ManipkitError
from manipkit.core.findings import Fault, Findings
from manipkit.core.progress import Progress
from manipkit.core.workers import run_jobs
from manipkit.datasets.depth import DepthScale
from manipkit.datasets.lewm import schema
from manipkit.datasets.manifest import MANIFEST_PATH, SHARD_EPISODES, archive_path, read_manifest
from manipkit.datasets.reader.dataset import Dataset, Windows
from manipkit.datasets.reader.files import locate
from manipkit.datasets.reader.pictures import decode_image, open_video
from manipkit.datasets.reader.rows import blocks
from manipkit.tasks.stored import task_of
from manipkit.validation.likeness import SAME_PICTURE, coarse_difference
from manipkit.world.archive import stored_episodes
from manipkit.world.episode import Episode, is_solved
from manipkit.world.jobs import workers_for
from manipkit.world.replay import TOLERANCE, proved
from manipkit.world.task import Arrays, Task


def check_replay(
    dataset: Dataset, videos: dict[str, Windows], findings: Findings, workers: int, progress: Progress
) -> None:
    """It relies on the rows lying as the episode table says."""
    try:
        manifest = read_manifest(dataset.root)
        if manifest.episodes != len(dataset.episodes):
            raise Fault("replay-archive", f"{manifest.episodes} episodes", len(dataset.episodes), MANIFEST_PATH)
        task = task_of(manifest.recipe, dataset.root)
        stored = zip(stored_episodes(dataset.root, manifest), _rows_of_each(dataset), strict=True)
        jobs = (
            partial(_check_episode, _Context(task, dataset, videos, index), episode, rows)
            for index, (episode, rows) in enumerate(stored)
        )
        with contextlib.closing(run_jobs(jobs, workers_for(task, workers))) as results:
            for index, fault in enumerate(results):
                if fault:
                    fault.episode = index
                    findings.take(fault)
                progress("Replaying", index + 1, manifest.episodes)
    except ManipkitError as error:
        raise Fault("replay-archive", error, "episodes that replay") from None


class _Context:
    """The little that one episode's check needs to be sent."""

    def __init__(self, task: Task, dataset: Dataset, videos: dict[str, Windows], index: int) -> None:
        self.task, self.index, self.root, self.is_lewm = task, index, dataset.root, dataset.layout == "lewm"
        self.file = dataset.episodes.data_file[index] if dataset.episodes.data_file else None
        self.row = dataset.episodes.records.slice(index, 1).to_pylist()[0]  # type: ignore[union-attr]
        self.table = dataset.episodes.file
        self.videos = {camera: (each.files[index], each.start_s[index]) for camera, each in videos.items()}


def _rows_of_each(dataset: Dataset) -> Iterator[Arrays]:
    for block in blocks(dataset, dataset.numeric):
        for episode in range(len(block.starts)):
            yield {name: values[:, block.rows(episode)].T for name, values in block.values.items()}


def _check_episode(context: _Context, episode: Episode, rows: Arrays) -> Fault | None:
    task = context.task
    try:
        (episode,) = proved(task, [episode])
    except (ManipkitError, ValueError, IndexError) as error:
        return Fault("replay-archive", error, "its stored states", archive_path(context.index // SHARD_EPISODES))
    columns_of: Callable[..., Arrays] = lewm.frame_columns if context.is_lewm else lerobot.frame_columns
    for name, expected in columns_of(task, episode, context.index, 0).items():
        if name == "index" or expected.dtype.kind == "U":
            continue
        expected = expected.reshape(len(expected), -1)
        if name not in rows or rows[name].shape != expected.shape:
            found = rows[name].shape if name in rows else "no such column"
            return Fault("replay-rows", found, expected.shape, context.file, feature=name)
        for frame, _ in np.argwhere(~np.isclose(rows[name], expected, rtol=1e-6, atol=TOLERANCE))[:1]:
            return Fault("replay-rows", rows[name][frame], expected[frame], context.file, frame=frame, feature=name)
    if context.is_lewm:
        replayed = lewm.episode_row(task, episode, context.index, context.row["planner"])  # type: ignore[arg-type]
    else:
        replayed = {"seed": episode.seed, "solved": is_solved(task, episode)}
    for name, value in replayed.items():
        stated = context.row.get(name, value)
        if stated != value and not (isinstance(value, float | list) and _is_close(stated, value)):
            return Fault("replay-rows", stated, value, context.table, feature=name)
    try:
        _check_pictures(context, episode)
    except Fault as fault:
        return fault
    return None


def _is_close(stated: Any, value: Any) -> bool:
    is_numeric = np.asarray(value).dtype.kind == "f" and np.shape(stated) == np.shape(value)
    return is_numeric and np.allclose(stated, value, rtol=1e-6, atol=TOLERANCE)


def _check_pictures(context: _Context, episode: Episode) -> None:
    """The other pictures of a lewm dataset have been compared with its videos."""
    states = episode.states if context.is_lewm else episode.states[:-1]
    for camera, (file, start_s) in context.videos.items():
        with open_video(context.root, file) as video:
            feed = lewm.feed(video.size) if context.is_lewm else context.task.feeds(video.size).get(camera)
            if feed is None:
                raise Fault("replay-picture", "a camera that the task does not have", "none", file, feature=camera)
            fps, drawn = context.task.fps, frames(feed, states)
            times = start_s + np.arange(len(states)) / fps
            if feed.farthest_m:
                codes = map(DepthScale(feed.farthest_m).codes, drawn)
                _compare_depths(video.frames_at(times, fps, format="gray12le"), codes, file, camera)
            else:
                _compare(video.frames_at(times, fps), drawn, file, camera)
    if context.is_lewm:
        for size in schema.CONFIGS.values():
            file = schema.GOAL_PATH.format(episode=context.index, side=size.width)
            stored = np.asarray(decode_image(locate(context.root, file).read_bytes(), size).convert("RGB"))
            _compare([stored], [lewm.goal_picture(context.task, episode, size)], file, "goal")  # type: ignore[arg-type]


def _compare_depths(stored: Iterable[np.ndarray], drawn: Iterable[np.ndarray], file: str, camera: str) -> None:
    """They are stored without loss. Another processor's rounding may move a code by one, or an edge by a pixel."""
    for frame, codes, expected in zip(itertools.count(), stored, drawn):
        if (share := (np.abs(codes.astype(np.int16) - expected) > 1).mean()) > 0.001:
            raise Fault("replay-picture", f"{share:.1%} of its depths off", "none", file, frame=frame, feature=camera)


def _compare(stored: Iterable[np.ndarray], drawn: Iterable[np.ndarray], file: str, camera: str) -> None:
    for frame, picture, expected in zip(itertools.count(), stored, drawn):
        if (difference := coarse_difference(picture, expected)) > SAME_PICTURE:
            found = f"a patch that is {difference} of 255 off"
            raise Fault("replay-picture", found, f"at most {SAME_PICTURE}", file, frame=frame, feature=camera)
