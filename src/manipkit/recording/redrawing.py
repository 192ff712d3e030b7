"""Makes stored episodes ready to be written again. Their stored states are the truth, so no replay has to agree."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.columns.pictures import frames
from manipkit.core.errors import IntegrityError, UsageError
from manipkit.core.findings import Refusal
from manipkit.core.sizes import Size
from manipkit.datasets import lerobot
from manipkit.datasets.manifest import SHARD_EPISODES, Manifest
from manipkit.datasets.reader.pictures import open_video
from manipkit.tasks.foreign.replay import UnprovedError, prove_foreign, require_repeatable
from manipkit.tasks.stored import in_task
from manipkit.validation.likeness import SAME_PICTURE, coarse_difference
from manipkit.world.archive import stored_episodes
from manipkit.world.episode import Episode, derive
from manipkit.world.task import Task


def up_to_date(task: Task, episode: Episode) -> Episode:
    """Add what format 1 did not store. It also stored an arm's actions before they were clipped."""
    if episode.derived is not None:
        return episode
    if not task.ends_itself:
        episode = replace(episode, actions=task.obeyed(episode.actions))
    return replace(episode, derived=derive(task, episode))


def drawable_episodes(task: Task, root: Path, manifest: Manifest, start: int) -> Iterator[Episode]:
    """Yield a dataset's episodes from `start` on, with all that `task` needs to draw them."""
    first_of_shard = start - start % SHARD_EPISODES
    video_frame = 0
    for index, episode in enumerate(stored_episodes(root, manifest, first_of_shard), first_of_shard):
        if index % SHARD_EPISODES == 0:
            video_frame = 0
        if index >= start and task.ends_itself:
            yield _with_pictures(task, episode, manifest, _Videos(root, index // SHARD_EPISODES, video_frame))
        elif index >= start:
            yield up_to_date(task, in_task(task, episode))
        video_frame += len(episode)


class _Videos:
    """One episode's part of a shard's videos."""

    def __init__(self, root: Path, shard: int, first_frame: int) -> None:
        self.root = root
        self._position = lerobot.file_position(shard)
        self._first_frame = first_frame

    def has(self, camera: str) -> bool:
        return (self.root / self._file(camera)).exists()

    def pictures(self, camera: str, count: int, fps: int) -> Iterator[np.ndarray]:
        with Refusal(self.root).catching(), open_video(self.root, self._file(camera)) as video:
            yield from video.frames_at((self._first_frame + np.arange(count)) / fps, fps)

    def _file(self, camera: str) -> str:
        return lerobot.VIDEO_PATH.format(video_key=camera, **self._position)


def _with_pictures(task: Any, episode: Episode, manifest: Manifest, videos: _Videos) -> Episode:
    """The pictures of someone else's env are not among its stored states.

    A replay gives them without loss, if it agrees with what was stored. Otherwise they come from the videos.
    """
    episode = up_to_date(task, episode)
    if not task.pictures:
        return episode
    with contextlib.suppress(UnprovedError, IntegrityError):
        _, replayed = prove_foreign(task, episode, manifest)
        if not manifest.replays:
            require_repeatable(task, replayed)
        if all(_shows_the_same(task, replayed, camera, videos) for camera in filter(videos.has, task.pictures)):
            return replayed
    states = np.zeros(len(episode.states), task.state_type)
    for name in episode.states.dtype.names or ():
        states[name] = episode.states[name]
    for camera in task.pictures:
        if not videos.has(camera):
            raise UsageError(
                f"{videos.root} has no video of {camera}, and the env does not replay the episode with seed "
                f"{episode.seed} here, so that picture cannot be drawn."
            )
        for step, picture in enumerate(videos.pictures(camera, len(episode), task.fps)):
            states[camera][step] = task.packed(camera, picture)
    return replace(episode, states=states)


def _shows_the_same(task: Task, episode: Episode, camera: str, videos: _Videos) -> bool:
    stored = videos.pictures(camera, len(episode), task.fps)
    first = next(stored)
    height, width, _ = first.shape
    drawn = frames(task.feeds(Size(width, height))[camera], episode.states[:-1])
    pairs = zip(itertools.chain([first], stored), drawn, strict=True)
    return all(coarse_difference(picture, expected) <= SAME_PICTURE for picture, expected in pairs)
