"""LeRobot v3.0: a data file and a video for each shard."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets import lerobot
from manipkit.datasets.arrow import from_column, read_table, to_column
from manipkit.datasets.depth import DepthScale
from manipkit.datasets.folder import StagingArea
from manipkit.datasets.manifest import Manifest, Recipe, read_record
from manipkit.datasets.parts import join_parts, read_part, write_part
from manipkit.datasets.stats import Stats, array_stats, picture_stats, streamed_stats
from manipkit.datasets.video import Clip, Encoding, VideoWriter, read_packets
from manipkit.files.json_files import write_json
from manipkit.recording.layouts.base import Entry, Layout, SizeSpec
from manipkit.runtime.progress import Progress
from manipkit.schema.sizes import video_size
from manipkit.storage.columns.lerobot import frame_columns
from manipkit.storage.columns.pictures import frames
from manipkit.world.episode import Episode, derived_of
from manipkit.world.task import Arrays, Task

# The official merge tool joins several episode tables without updating their references to themselves.
_EPISODES_FILE = lerobot.file_position(0)

_CARD_HEADER = """\
task_categories: [robotics]
tags: [LeRobot, manipkit]
configs:
  - config_name: default
    data_files: data/*/*.parquet
"""

_CARD_TEXT = """\
## Loading it

    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/{task}", root="path/to/this/folder")

The format is LeRobot v3.0, at {fps} frames a second. A row pairs an
action with the observation that it was chosen from, and `next.*` are that action's results.
`meta/episodes` gives each episode's `seed` and whether it was `solved`. The statistics are exact,
quantiles included.
"""


class _Video(NamedTuple):
    """One episode as one camera saw it."""

    clip: Clip
    stats: Stats


class LeRobotLayout(Layout):
    default_until = "solved"

    def __init__(self, task: Task, size: SizeSpec) -> None:
        super().__init__(task, size)
        self._encodings = {
            name: Encoding(video_size(feed.size), task.fps, DepthScale(feed.farthest_m) if feed.farthest_m else None)
            for name, feed in task.camera_streams(self.size).items()
        }

    def encode(self, episode: Episode) -> dict[str, _Video]:
        feeds = self.task.for_variations(derived_of(self.task, episode).variations).camera_streams(self.size)
        videos = {}
        for name, encoding in self._encodings.items():
            clip = encoding.encode(frames(feeds[name], episode.states[:-1]))
            videos[name] = _Video(clip, picture_stats(clip.histogram, len(episode), encoding.levels))
        return videos

    def read_encoded(self, root: Path, shard: int, episodes: Sequence[Episode]) -> Iterator[dict[str, _Video]] | None:
        position = lerobot.file_position(shard)
        paths = {name: root / lerobot.VIDEO_PATH.format(video_key=name, **position) for name in self._encodings}
        if not all(self._encodings[name].can_continue(path) for name, path in paths.items()):
            return None
        rows = read_part(root, "episodes", shard).to_pylist()
        histograms = read_record(root, shard).totals
        cameras = {name: _read_videos(name, path, rows, np.array(histograms[name])) for name, path in paths.items()}
        return ({name: next(videos) for name, videos in cameras.items()} for _ in episodes)

    def write_shard(
        self, stage: StagingArea, root: Path, shard: int, entries: Iterable[Entry], recipe: Recipe
    ) -> dict[str, Any]:
        position, videos = lerobot.file_position(shard), {}
        rows, episodes, stats, histograms, written = [], [], [], dict[str, Any](), 0
        with contextlib.ExitStack() as open_files:
            for name, encoding in self._encodings.items():
                path = stage.path(lerobot.VIDEO_PATH.format(video_key=name, **position))
                videos[name] = open_files.enter_context(VideoWriter(path, encoding))
            for entry in entries:
                derived = derived_of(self.task, entry.episode)
                rows.append(frame_columns(entry.episode, derived, self.task.fps, entry.index, entry.first_frame))
                episodes.append(self._episode_row(entry, position, written))
                stats.append({name: array_stats(values) for name, values in rows[-1].items()})
                for name, video in entry.encoded.items():
                    stats[-1][name] = video.stats
                    histograms[name] = histograms.get(name, 0) + video.clip.histogram
                    videos[name].append(video.clip)
                written += len(entry.episode)

        data = {name: to_column(np.concatenate([each[name] for each in rows])) for name in rows[0]}
        pq.write_table(pa.table(data), stage.path(lerobot.DATA_PATH.format(**position)))
        write_part(stage, "episodes", shard, _episode_table(episodes, stats))
        return {name: histogram.tolist() for name, histogram in histograms.items()}

    def describe(self, stage: StagingArea, root: Path, manifest: Manifest, progress: Progress) -> None:
        def batches() -> Iterator[Arrays]:
            for shard in manifest.shards:
                table = read_table(root / lerobot.DATA_PATH.format(**lerobot.file_position(shard)))
                yield {name: from_column(table[name]) for name in table.column_names}

        stats = streamed_stats(batches)
        for name, encoding in self._encodings.items():
            histogram = sum(np.array(read_record(root, shard).totals[name]) for shard in manifest.shards)
            stats[name] = picture_stats(np.asarray(histogram), manifest.frames, encoding.levels)
        listed = {name: {key: value.tolist() for key, value in each.items()} for name, each in stats.items()}
        write_json(stage.path(lerobot.STATS_PATH), listed)

        task = self.task
        join_parts(root, "episodes", manifest.shards, stage.path(lerobot.EPISODES_PATH.format(**_EPISODES_FILE)))
        lerobot.write_tasks(stage.path(lerobot.TASKS_PATH), [task.instruction])
        info = lerobot.info(self._features(), task.robot, task.fps, manifest.episodes, manifest.frames)
        write_json(stage.path(lerobot.INFO_PATH), info)

    def card(self, manifest: Manifest) -> tuple[str, str]:
        return _CARD_HEADER, _CARD_TEXT.format(task=manifest.recipe.task, fps=self.task.fps)

    def _features(self) -> dict[str, Any]:
        """Training takes every `observation*` as an input and every `action*` as an action."""
        return {
            **{name: lerobot.video_feature(each.size, each.fps, each.info()) for name, each in self._encodings.items()},
            **{name: lerobot.vector_feature(signal) for name, signal in self.task.recorded.items()},
            "action": lerobot.vector_feature(self.task.action),
            "next.reward": lerobot.scalar_feature("float32"),
            "next.done": lerobot.scalar_feature("bool"),
            "next.success": lerobot.scalar_feature("bool"),
            "timestamp": lerobot.scalar_feature("float32"),
            **{name: lerobot.scalar_feature("int64") for name in lerobot.INDEX_COLUMNS},
        }

    def _episode_row(self, entry: Entry, position: dict[str, int], video_frame: int) -> dict[str, Any]:
        length = len(entry.episode)
        videos = [f"videos/{name}" for name in entry.encoded]
        files = dict.fromkeys(["data", *videos], position) | {"meta/episodes": _EPISODES_FILE}
        window = {"from": video_frame / self.task.fps, "to": (video_frame + length) / self.task.fps}
        return {
            "episode_index": entry.index,
            "tasks": [self.task.instruction],
            "length": length,
            "dataset_from_index": entry.first_frame,
            "dataset_to_index": entry.first_frame + length,
            **{f"{kind}/{name}": value for kind, file in files.items() for name, value in file.items()},
            **{f"{video}/{end}_timestamp": time for video in videos for end, time in window.items()},
            "seed": entry.episode.seed,
            "solved": derived_of(self.task, entry.episode).solved,
        }


def _read_videos(camera: str, path: Path, rows: list[dict[str, Any]], histogram: np.ndarray) -> Iterator[_Video]:
    """Only the whole shard's histogram is stored. It goes with the first episode, which gives the same sum."""
    packets = read_packets(path)
    prefix = f"stats/{camera}/"
    for row in rows:
        stats = {key.removeprefix(prefix): np.array(value) for key, value in row.items() if key.startswith(prefix)}
        yield _Video(Clip(list(itertools.islice(packets, row["length"])), histogram), stats)
        histogram = np.zeros_like(histogram)


def _episode_table(episodes: list[dict[str, Any]], stats: list[dict[str, Stats]]) -> pa.Table:
    columns = {name: [row[name] for row in episodes] for name in episodes[0]}
    for feature, first in stats[0].items():
        for name in first:
            columns[f"stats/{feature}/{name}"] = [each[feature][name].tolist() for each in stats]
    return pa.table(columns)
