"""Tells whether a task would still write the rows and pictures that a dataset holds.

Format 1 stores nothing else of what its task made of the states, and no format stores how someone else's env draws.
Only files that are as they were written are compared, so that damage is never taken for a change of the task.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.arrow import from_column, read_table
from manipkit.datasets.folder import is_intact
from manipkit.datasets.manifest import Manifest, archive_path, read_record
from manipkit.datasets.parts import part_path
from manipkit.datasets.shard_videos import EpisodeVideos, videos_of_each
from manipkit.foreign.replay import UnprovedError, prove_foreign
from manipkit.runtime.errors import IntegrityError
from manipkit.schema.records import are_close
from manipkit.schema.sizes import Size
from manipkit.storage.archive import stored_episodes
from manipkit.storage.columns.pictures import frames
from manipkit.storage.task_changes import layout_change
from manipkit.validation.likeness import SAME_PICTURE, coarse_difference
from manipkit.world.episode import Episode, derive
from manipkit.world.task import Task

_EPISODES_WITH_ROWS_COMPARED = 20
_EPISODES_WITH_PICTURES_COMPARED = 2
_TOLERANCE = 1e-4


def writing_change(task: Task, root: Path, manifest: Manifest, pictures: bool = True) -> str | None:
    """Say how `task` would write the first episodes otherwise, where the archive does not tell, or return None."""
    if manifest.recipe.format != "lerobot" or (manifest.task is not None and not task.ends_itself):
        return None
    written = read_record(root, 0).files
    intact = {name for name in written if is_intact(root / name, written[name])}
    if archive_path(0) not in intact:
        return None
    episodes = list(itertools.islice(stored_episodes(root, manifest), _EPISODES_WITH_ROWS_COMPARED))
    change = layout_change(task, episodes[0])
    if change is None and manifest.task is None:
        change = next(_row_changes(task, root, episodes, intact), None)
    if change is None and pictures:
        change = next(_picture_changes(task, root, manifest, episodes[:_EPISODES_WITH_PICTURES_COMPARED], intact), None)
    return change


def needs_its_own_task(root: Path, manifest: Manifest, change: str) -> str:
    """Word the message for a dataset of format 1 whose task has changed."""
    return (
        f"The task {manifest.recipe.task} has changed since {root.name} was recorded, and format 1 carries no scene. "
        f"Export it once with the task as it was. The change: {change}."
    )


def shows_the_same(task: Task, episode: Episode, camera: str, videos: EpisodeVideos) -> bool:
    """Whether `task` draws the episode as a camera's video shows it."""
    stored = videos.pictures(camera, task.fps)
    first = next(stored)
    height, width, _ = first.shape
    drawn = frames(task.camera_streams(Size(width, height))[camera], episode.states[:-1])
    pairs = zip(itertools.chain([first], stored), drawn, strict=True)
    return all(coarse_difference(picture, expected) <= SAME_PICTURE for picture, expected in pairs)


def _row_changes(task: Task, root: Path, episodes: list[Episode], intact: set[str]) -> Iterator[str]:
    derived = [derive(task, episode) for episode in episodes]
    data_file = lerobot.DATA_PATH.format(**lerobot.file_position(0))
    if data_file in intact:
        table = read_table(root / data_file)
        for name in derived[0].columns:
            present = np.concatenate([each.columns[name] for each in derived])
            stored = from_column(table[name])[: len(present)] if name in table.column_names else np.empty(0)
            if present.ndim == stored.ndim == 2:
                present = present[:, : stored.shape[1]]  # The lift's state has gained its goal at the end.
            if not are_close(present, stored, _TOLERANCE):
                yield f"it gives the stored states another {name}"
    if part_path("episodes", 0) in intact:
        rows = read_table(root / part_path("episodes", 0), ["tasks", "solved"]).to_pylist()
        if rows[0]["tasks"] != [task.instruction] and not task.ends_itself:
            yield f"its instruction is {task.instruction!r:.150}, and was {rows[0]['tasks'][0]!r:.150}"
        if any(row["solved"] != each.solved for row, each in zip(rows, derived, strict=False)):
            yield "it judges the stored episodes otherwise"


def _picture_changes(
    task: Task, root: Path, manifest: Manifest, episodes: list[Episode], intact: set[str]
) -> Iterator[str]:
    cameras = [name for name, feed in task.camera_streams(None).items() if not feed.farthest_m]
    for episode, videos in zip(episodes, videos_of_each(root, 0, list(map(len, episodes))), strict=True):
        if task.ends_itself and cameras:
            try:
                _, episode = prove_foreign(task, episode, manifest, must_repeat=True)
            except (UnprovedError, IntegrityError):
                continue
        for camera in cameras:
            if videos.file(camera) in intact and not shows_the_same(task, episode, camera, videos):
                yield f"it draws {camera} otherwise"
