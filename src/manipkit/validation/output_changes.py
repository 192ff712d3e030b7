"""Tells whether the installed task would still write the rows and images that a dataset holds.

This is needed where the archive of stored episodes cannot show a change. Format 1, the first version of manipkit's own
files, keeps what the task derived from the states only in the rows. And no format stores how a third-party env renders.

Only files that still match their fingerprints are compared, so that damage is never mistaken for a change of the task.
"""

import itertools
from pathlib import Path

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.arrow import from_column, read_table
from manipkit.datasets.folder import is_intact
from manipkit.datasets.manifest import Manifest, archive_path, read_shard_record
from manipkit.datasets.parts import part_path
from manipkit.datasets.shard_videos import EpisodeVideos, locate_episodes
from manipkit.foreign.task import ForeignTask
from manipkit.runtime.errors import IntegrityError
from manipkit.schema.records import are_close
from manipkit.schema.sizes import Size
from manipkit.storage.columns.images import render_images
from manipkit.storage.derivation import derive
from manipkit.storage.foreign_proof import UnprovedError, prove_foreign
from manipkit.storage.stored_task import StoredTask
from manipkit.storage.task_changes import layout_change
from manipkit.storage.tasks import example_instruction
from manipkit.validation.image_difference import images_match
from manipkit.world.episode import Derived, Episode
from manipkit.world.task import Task

_FIRST_SHARD = 0
_EPISODES_WITH_ROWS_COMPARED = 20
_EPISODES_WITH_IMAGES_COMPARED = 2
_TOLERANCE = 1e-4


def output_change(task: Task, stored: StoredTask, compare_images: bool = True) -> str | None:
    """Describe how `task` would write the dataset's first episodes differently.

    Args:
        task: The installed task.
        stored: That task as the dataset stores it.
        compare_images: Whether to render the episodes and compare their images, as well as their rows.

    Returns:
        A clause about the task, such as "its instruction is ...". It is None if no change was found, or if the dataset
        is one whose archive would show a change by itself.
    """
    root = stored.root
    manifest = stored.manifest
    is_format_1 = stored.description is None
    if manifest.recipe.format != "lerobot" or not (is_format_1 or isinstance(task, ForeignTask)):
        return None

    written_files = read_shard_record(root, _FIRST_SHARD).files
    intact_files = {file for file, fingerprint in written_files.items() if is_intact(root / file, fingerprint)}
    if archive_path(_FIRST_SHARD) not in intact_files:
        return None

    episodes = stored.first_episodes(_EPISODES_WITH_ROWS_COMPARED)
    change = layout_change(task, episodes[0])
    if change is None and is_format_1:
        change = _row_change(task, root, episodes, intact_files)
    if change is None and compare_images:
        change = _image_change(task, root, manifest, episodes[:_EPISODES_WITH_IMAGES_COMPARED], intact_files)
    return change


def changed_task_message(stored: StoredTask, change: str) -> str:
    """Write the error message for a dataset of format 1 whose task has changed in the way that `change` describes."""
    return (
        f"The task {stored.name} has changed since {stored.root.name} was recorded, and format 1 carries no scene. "
        f"The change: {change}. Undo it, and export the dataset once, which upgrades its format."
    )


def rendering_matches_video(task: Task, episode: Episode, camera: str, videos: EpisodeVideos) -> bool:
    """Tell whether `task` renders every frame of the episode as the camera's video shows it, compression aside."""
    stored_images = videos.images(camera, task.fps)
    first_image = next(stored_images)
    height, width, _ = first_image.shape
    stream = task.observer.camera_streams(Size(width, height))[camera]
    rendered_images = render_images(stream, episode.states[:-1])

    pairs = zip(itertools.chain([first_image], stored_images), rendered_images, strict=True)
    return all(images_match(stored, rendered) for stored, rendered in pairs)


def _row_change(task: Task, root: Path, episodes: list[Episode], intact_files: set[str]) -> str | None:
    derived = [derive(task, episode) for episode in episodes]
    data_file = lerobot.DATA_PATH.format(**lerobot.file_position(_FIRST_SHARD))
    episode_file = part_path("episodes", _FIRST_SHARD)

    change = None
    if data_file in intact_files:
        change = _column_change(derived, root / data_file)
    if change is None and episode_file in intact_files:
        change = _instruction_or_outcome_change(task, derived, root / episode_file)
    return change


def _column_change(derived: list[Derived], data_path: Path) -> str | None:
    table = read_table(data_path)
    for name in derived[0].columns:
        computed = np.concatenate([episode.columns[name] for episode in derived])
        if name not in table.column_names or not _matches_stored_column(computed, from_column(table[name])):
            return f"it computes a different {name} from the stored states"
    return None


def _matches_stored_column(computed: np.ndarray, stored: np.ndarray) -> bool:
    """Compare a computed column with the first rows of a stored one, in the dimensions that were stored.

    A feature may have more dimensions at its end than in format 1, as the lift's state has its goal. They are matched
    by position, because their names are in `meta/info.json`, which a stopped run may not have written.
    """
    stored = stored[: len(computed)]
    if computed.ndim == 2 and stored.ndim == 2:
        _, stored_width = stored.shape
        computed = computed[:, :stored_width]
    return are_close(computed, stored, _TOLERANCE)


def _instruction_or_outcome_change(task: Task, derived: list[Derived], episode_path: Path) -> str | None:
    rows = read_table(episode_path, ["tasks", "solved"]).to_pylist()
    stored_instructions = rows[0]["tasks"]
    instruction = example_instruction(task)  # In format 1, every episode has the same one.
    if stored_instructions != [instruction] and not isinstance(task, ForeignTask):
        return f"its instruction is {instruction!r:.150}, and was {stored_instructions[0]!r:.150}"
    if any(row["solved"] != episode.solved for row, episode in zip(rows, derived, strict=False)):
        return "it disagrees on which of the stored episodes are solved"
    return None


def _image_change(
    task: Task, root: Path, manifest: Manifest, episodes: list[Episode], intact_files: set[str]
) -> str | None:
    # Only a depth stream has a farthest distance.
    color_cameras = [camera for camera, stream in task.observer.camera_streams(None).items() if not stream.max_depth_m]
    lengths = [len(episode) for episode in episodes]

    for episode, videos in zip(episodes, locate_episodes(root, _FIRST_SHARD, lengths), strict=True):
        if isinstance(task, ForeignTask) and color_cameras:
            # A third-party env cannot render a stored state, so its images come from playing the episode again.
            try:
                _, episode = prove_foreign(task, episode, manifest, must_repeat=True)
            except (UnprovedError, IntegrityError):
                continue
        for camera in color_cameras:
            if videos.file(camera) in intact_files and not rendering_matches_video(task, episode, camera, videos):
                return f"it draws {camera} otherwise"
    return None
