"""The LeRobot v3.0 layout. Each shard has one Parquet data file, and one video for each camera."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets import language, lerobot
from manipkit.datasets.arrow import from_column, read_table, to_column
from manipkit.datasets.depth import DepthScale
from manipkit.datasets.folder import StagingArea
from manipkit.datasets.manifest import Manifest, Recipe, read_shard_record
from manipkit.datasets.parts import join_parts, read_part, write_part
from manipkit.datasets.stats import Stats, array_stats, image_stats, streamed_stats
from manipkit.datasets.video import Clip, Encoding, VideoWriter, read_packets
from manipkit.files.json_files import write_json
from manipkit.recording.layouts.base import Layout, ShardEntry, SizeSpec
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import video_size
from manipkit.storage.columns.images import render_images
from manipkit.storage.columns.lerobot import frame_columns
from manipkit.storage.columns.shared import SharedColumns
from manipkit.storage.columns.subtasks import subtasks_of
from manipkit.storage.derivation import derived_of
from manipkit.storage.scenes import task_of_episode
from manipkit.storage.tasks import recorded_features, task_table
from manipkit.world.episode import Derived, Episode
from manipkit.world.observer import Arrays
from manipkit.world.task import Task

# The whole episode table goes in one file. LeRobot's merge tool joins several such files without updating the
# references that they hold to themselves.
_EPISODE_TABLE_POSITION = lerobot.file_position(0)

_CARD_HEADER = """\
task_categories: [robotics]
tags: [LeRobot, manipkit]
configs:
  - config_name: default
    data_files: data/*/*.parquet
"""

_CARD_TEXT = """\
## Loading the dataset

    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/{name}", root="path/to/this/folder")

The format is LeRobot v3.0, at {fps} frames a second. Each row pairs an action with the observation
that it was chosen from, and the `next.*` columns hold that action's results.
`meta/episodes` gives each episode's `seed` and whether it was `solved`. The statistics are exact,
including the quantiles.
"""
_CARD_SUBTASKS_TEXT = "`language_persistent` lists each episode's subtasks, with the time at which each begins.\n"


class _EpisodeVideo(NamedTuple):
    """One camera's encoded video of one episode, and the statistics of its pixels."""

    clip: Clip
    stats: Stats


_CameraVideos = dict[str, _EpisodeVideo]
"""One episode's videos, by the feature name of each camera."""


class LeRobotLayout(Layout):
    """Writes datasets in the LeRobot v3.0 format."""

    default_until = "solved"

    def __init__(self, tasks: Mapping[str, Task], size: SizeSpec) -> None:
        super().__init__(tasks, size)
        task = self.first_task
        self._fps = task.fps
        self._has_subtasks = task.observer.records_subtasks
        self._columns = SharedColumns({name: recorded_features(task) for name, task in tasks.items()})
        self._encodings: dict[str, Encoding] = {}
        for camera, stream in task.observer.camera_streams(self.size).items():
            depth_scale = DepthScale(stream.max_depth_m) if stream.max_depth_m else None
            self._encodings[camera] = Encoding(video_size(stream.size), task.fps, depth_scale)

    def encode(self, episode: Episode) -> _CameraVideos:
        """Render the episode from each camera, and encode it as a video clip."""
        streams = task_of_episode(self.tasks[episode.task], episode).observer.camera_streams(self.size)
        # A frame shows the state that its action was chosen in, so the last state has none.
        states = episode.states[:-1]

        videos = {}
        for camera, encoding in self._encodings.items():
            clip = encoding.encode(render_images(streams[camera], states))
            stats = image_stats(clip.histogram, len(episode), encoding.levels)
            videos[camera] = _EpisodeVideo(clip, stats)
        return videos

    def read_encoded(self, root: Path, shard: int, episodes: Sequence[Episode]) -> Iterator[_CameraVideos] | None:
        """Split the shard's videos back into the clips of its episodes, without decoding them."""
        for camera, encoding in self._encodings.items():
            if not encoding.can_continue(root / _video_path(camera, shard)):
                return None

        episode_rows = read_part(root, "episodes", shard).to_pylist()
        histograms = read_shard_record(root, shard).totals
        readers = {}
        for camera in self._encodings:
            path = root / _video_path(camera, shard)
            readers[camera] = _read_episode_videos(camera, path, episode_rows, np.array(histograms[camera]))

        def next_episode_videos() -> _CameraVideos:
            return {camera: next(reader) for camera, reader in readers.items()}

        return (next_episode_videos() for _ in episodes)

    def write_shard(
        self, stage: StagingArea, root: Path, shard: int, entries: Iterable[ShardEntry], recipe: Recipe
    ) -> dict[str, Any]:
        """Write the shard's videos, its data file, and its part of the episode table.

        Returns:
            For each camera, the shard's (channels, levels) histogram of pixel values, as nested lists.
        """
        episode_columns: list[Arrays] = []
        subtask_cells: list[pa.Array] = []
        episode_rows: list[dict[str, Any]] = []
        histograms: dict[str, Any] = {}
        frames_written = 0

        with contextlib.ExitStack() as open_files:
            video_writers = {}
            for camera, encoding in self._encodings.items():
                path = stage.path(_video_path(camera, shard))
                video_writers[camera] = open_files.enter_context(VideoWriter(path, encoding))

            for entry in entries:
                derived = self._columns.widen(entry.episode.task, self._derived(entry.episode))
                columns = frame_columns(
                    entry.episode, derived, self._fps, entry.index, entry.first_frame, entry.task_index
                )
                episode_columns.append(columns)
                if self._has_subtasks:
                    subtasks = subtasks_of(entry.episode, self._fps)
                    subtask_cells.append(language.subtask_cells(subtasks, columns["timestamp"]))

                row = self._episode_row(entry, shard, frames_written)
                episode_rows.append(row | _stats_cells(columns, entry.encoded))

                for camera, video in entry.encoded.items():
                    video_writers[camera].append(video.clip)
                    histograms[camera] = histograms.get(camera, 0) + video.clip.histogram
                frames_written += len(entry.episode)

        pq.write_table(_data_table(episode_columns, subtask_cells), stage.path(_data_path(shard)))
        write_part(stage, "episodes", shard, _episode_table(episode_rows))
        return {camera: histogram.tolist() for camera, histogram in histograms.items()}

    def write_summary_files(self, stage: StagingArea, root: Path, manifest: Manifest, progress: Progress) -> None:
        """Write LeRobot's metadata: the statistics, the episode table, the task table and `info.json`."""
        stats = self._dataset_stats(root, manifest)
        write_json(stage.path(lerobot.STATS_PATH), {feature: _as_lists(stats[feature]) for feature in stats})

        episode_table_path = lerobot.EPISODES_PATH.format(**_EPISODE_TABLE_POSITION)
        join_parts(root, "episodes", manifest.shards, stage.path(episode_table_path))
        instructions = task_table(self.tasks, manifest)
        lerobot.write_tasks(stage.path(lerobot.TASKS_PATH), instructions)

        robot = self.first_task.dynamics.robot_name
        info = lerobot.info(self._features(), robot, self._fps, manifest.episodes, manifest.frames, len(instructions))
        write_json(stage.path(lerobot.INFO_PATH), info)

    def card_sections(self, manifest: Manifest) -> tuple[str, str]:
        """Return the card's header, and a section on loading the dataset with LeRobot."""
        name = "tasks" if manifest.recipe.has_several_tasks else manifest.recipe.task_list
        text = _CARD_TEXT.format(name=name, fps=self._fps)
        return _CARD_HEADER, text + _CARD_SUBTASKS_TEXT if self._has_subtasks else text

    def _derived(self, episode: Episode) -> Derived:
        return derived_of(self.tasks[episode.task], episode)

    def _dataset_stats(self, root: Path, manifest: Manifest) -> dict[str, Stats]:
        """Compute each feature's statistics over the whole dataset, holding one shard in memory at a time."""

        def read_shards() -> Iterator[Arrays]:
            for shard in manifest.shards:
                table = read_table(root / _data_path(shard))
                numeric_names = [name for name in table.column_names if name != language.PERSISTENT_COLUMN]
                yield {name: from_column(table[name]) for name in numeric_names}

        stats = streamed_stats(read_shards)
        for camera, encoding in self._encodings.items():
            histogram = sum(np.array(read_shard_record(root, shard).totals[camera]) for shard in manifest.shards)
            stats[camera] = image_stats(np.asarray(histogram), manifest.frames, encoding.levels)
        return stats

    def _features(self) -> dict[str, Any]:
        """Describe the features for `info.json`.

        The names matter: LeRobot's training takes every `observation*` as an input, and every `action*` as an action.
        """
        features = {}
        for camera, encoding in self._encodings.items():
            features[camera] = lerobot.video_feature(encoding.size, encoding.fps, encoding.info())
        for name, feature in self._columns.features.items():
            features[name] = lerobot.vector_feature(feature.shape, feature.names)
        action = self.first_task.dynamics.action
        features["action"] = lerobot.vector_feature(action.shape, action.names)
        features["next.reward"] = lerobot.scalar_feature("float32")
        features["next.done"] = lerobot.scalar_feature("bool")
        features["next.success"] = lerobot.scalar_feature("bool")
        features["timestamp"] = lerobot.scalar_feature("float32")
        for name in lerobot.INDEX_COLUMNS:
            features[name] = lerobot.scalar_feature("int64")
        if self._has_subtasks:
            features[language.PERSISTENT_COLUMN] = lerobot.scalar_feature(language.LANGUAGE_DTYPE)
        return features

    def _episode_row(self, entry: ShardEntry, shard: int, first_video_frame: int) -> dict[str, Any]:
        """Build an episode's row in `meta/episodes`, apart from its statistics.

        Args:
            entry: The episode.
            shard: The index of the episode's shard.
            first_video_frame: The index of the episode's first frame within the shard's videos.
        """
        length = len(entry.episode)
        row: dict[str, Any] = {
            "episode_index": entry.index,
            "tasks": [entry.episode.instruction],
            "length": length,
            "dataset_from_index": entry.first_frame,
            "dataset_to_index": entry.first_frame + length,
        }

        shard_position = lerobot.file_position(shard)
        row |= _with_prefix("data/", shard_position)
        for camera in entry.encoded:
            row |= _with_prefix(f"videos/{camera}/", shard_position)
        row |= _with_prefix("meta/episodes/", _EPISODE_TABLE_POSITION)

        for camera in entry.encoded:
            row[f"videos/{camera}/from_timestamp"] = first_video_frame / self._fps
            row[f"videos/{camera}/to_timestamp"] = (first_video_frame + length) / self._fps

        row["seed"] = entry.episode.seed
        row["solved"] = self._derived(entry.episode).solved
        if len(self.tasks) > 1:
            row["task_name"] = entry.episode.task
        return row


def _data_path(shard: int) -> str:
    return lerobot.DATA_PATH.format(**lerobot.file_position(shard))


def _video_path(camera: str, shard: int) -> str:
    return lerobot.VIDEO_PATH.format(video_key=camera, **lerobot.file_position(shard))


def _with_prefix(prefix: str, cells: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in cells.items()}


def _as_lists(stats: Stats) -> dict[str, Any]:
    return {name: values.tolist() for name, values in stats.items()}


def _stats_cells(columns: Arrays, videos: _CameraVideos) -> dict[str, Any]:
    """Compute the `stats/<feature>/<statistic>` cells of one episode's row in `meta/episodes`."""
    cells: dict[str, Any] = {}
    for feature, values in columns.items():
        cells |= _with_prefix(f"stats/{feature}/", _as_lists(array_stats(values)))
    for camera, video in videos.items():
        cells |= _with_prefix(f"stats/{camera}/", _as_lists(video.stats))
    return cells


def _data_table(episode_columns: list[Arrays], subtask_cells: list[pa.Array]) -> pa.Table:
    """Join the frames of a shard's episodes into one table. Without `subtask_cells`, it has no language column."""
    joined = {}
    for name in episode_columns[0]:
        values = np.concatenate([columns[name] for columns in episode_columns])
        joined[name] = to_column(values)
    if subtask_cells:
        joined[language.PERSISTENT_COLUMN] = pa.concat_arrays(subtask_cells)
    return pa.table(joined)


def _episode_table(episode_rows: list[dict[str, Any]]) -> pa.Table:
    columns = {}
    for name in episode_rows[0]:
        columns[name] = [row[name] for row in episode_rows]
    return pa.table(columns)


def _read_episode_videos(
    camera: str, path: Path, episode_rows: list[dict[str, Any]], shard_histogram: np.ndarray
) -> Iterator[_EpisodeVideo]:
    """Split one camera's video of a shard into the clips of its episodes.

    Only the whole shard's histogram is stored. The first clip gets all of it and the others get zeros, which gives
    the same sum when the shard is written again.
    """
    packets = read_packets(path)
    prefix = f"stats/{camera}/"
    histogram = shard_histogram
    for row in episode_rows:
        stats = {key.removeprefix(prefix): np.array(value) for key, value in row.items() if key.startswith(prefix)}
        episode_packets = list(itertools.islice(packets, row["length"]))
        yield _EpisodeVideo(Clip(episode_packets, histogram), stats)
        histogram = np.zeros_like(shard_histogram)
