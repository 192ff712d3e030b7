"""Makes stored episodes ready to be written again. Their stored states are the truth, so no replay has to agree."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.manifest import Manifest
from manipkit.datasets.shard_videos import EpisodeVideos, videos_of_each
from manipkit.foreign.replay import UnprovedError, prove_foreign
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.validation.as_written import shows_the_same
from manipkit.world.episode import Episode, derive
from manipkit.world.task import Task


def up_to_date(task: Task, episode: Episode) -> Episode:
    """Add what format 1 did not store. It also stored an arm's actions before they were clipped."""
    if episode.derived is not None:
        return episode
    if not task.ends_itself:
        episode = replace(episode, actions=task.obeyed(episode.actions))
    return replace(episode, derived=derive(task, episode))


def drawable(
    task: Task, root: Path, manifest: Manifest, shard: int, episodes: Sequence[Episode], skip: int = 0
) -> Iterator[Episode]:
    """Yield a shard's episodes, less the first `skip`, with the pictures that someone else's env showed in them."""
    located = zip(episodes, videos_of_each(root, shard, list(map(len, episodes))), strict=True)
    for episode, videos in itertools.islice(located, skip, None):
        yield _with_pictures(task, episode, manifest, videos) if task.ends_itself else episode


def _with_pictures(task: Any, episode: Episode, manifest: Manifest, videos: EpisodeVideos) -> Episode:
    """The pictures of someone else's env are not among its stored states.

    A replay gives them without loss, if it agrees with what was stored. Otherwise they come from the videos.
    """
    if not task.pictures:
        return episode
    with contextlib.suppress(UnprovedError, IntegrityError):
        _, replayed = prove_foreign(task, episode, manifest, must_repeat=True)
        if all(shows_the_same(task, replayed, camera, videos) for camera in filter(videos.has, task.pictures)):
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
        for step, picture in enumerate(videos.pictures(camera, task.fps)):
            states[camera][step] = task.packed(camera, picture)
    return replace(episode, states=states)
