"""Push-T for world models: PNG frame tables at two sizes, videos, goals, stories and an HDF5 file."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets.arrow import to_column
from manipkit.datasets.folder import StagingArea
from manipkit.datasets.lerobot import INFO_PATH
from manipkit.datasets.lewm import schema
from manipkit.datasets.lewm.frames import read_pngs
from manipkit.datasets.lewm.h5 import Chunks, ChunkSpool, assemble_h5
from manipkit.datasets.manifest import SHARD_EPISODES, Manifest, Recipe
from manipkit.datasets.parts import join_parts, write_part
from manipkit.datasets.png import deflate, encode_png
from manipkit.datasets.video import Clip, Encoding, VideoWriter, read_packets
from manipkit.files.json_files import write_json
from manipkit.pusht.pd_replay import first_pd_error
from manipkit.pusht.render.renderer import changes
from manipkit.pusht.task import PushT
from manipkit.recording.layouts.base import Entry, Layout, SizeSpec
from manipkit.recording.layouts.lewm import description
from manipkit.recording.layouts.lewm.narrative import narrate
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.runtime.progress import Progress
from manipkit.storage.columns.lewm import episode_row, feed, frame_columns, goal_picture
from manipkit.storage.columns.pictures import frames
from manipkit.world.episode import Episode, plan_rows
from manipkit.world.task import Arrays, Task

_VIDEO_SIZE = schema.CONFIGS[schema.VIDEO_CONFIG]
_ENCODING = Encoding(_VIDEO_SIZE, PushT.fps)


@dataclass(frozen=True)
class _Encoded:
    clip: Clip
    pictures: dict[str, list[bytes]]
    """For each config, a PNG for each row, and perhaps one for the last state."""
    goals: dict[str, bytes]
    h5_chunks: Chunks | None


class LeWMLayout(Layout):
    default_until = "horizon"

    task: PushT

    def __init__(self, task: Task, size: SizeSpec) -> None:
        super().__init__(task, _VIDEO_SIZE if size is None else size)
        if not isinstance(task, PushT):
            raise UsageError("The lewm format holds Push-T only. Use the lerobot format.")
        if self.size != _VIDEO_SIZE:
            raise UsageError(f"The lewm format always has 512 and 224 px pictures, not {self.size}. Give no size.")
        self._spool = ChunkSpool()

    def encode(self, episode: Episode) -> _Encoded:
        # Most of an episode is the expert holding still, so each picture is made once.
        starts = np.flatnonzero(changes(episode.states))
        repeats = np.diff(starts, append=len(episode.states)).tolist()
        pictures: dict[str, list[bytes]] = {config: [] for config in schema.CONFIGS}
        h5_chunks: Chunks = []

        def every_frame(config: str) -> Iterator[np.ndarray]:
            distinct = frames(feed(schema.CONFIGS[config]), episode.states[starts])
            for picture, count in zip(distinct, repeats, strict=True):
                pictures[config] += [encode_png(picture)] * count
                if config == schema.H5_CONFIG:
                    h5_chunks.extend([deflate(picture)] * count)
                yield from itertools.repeat(picture, count)

        clip = _ENCODING.encode(every_frame(schema.VIDEO_CONFIG))
        for _ in every_frame(schema.H5_CONFIG):
            pass
        goals = {name: encode_png(goal_picture(self.task, episode, size)) for name, size in schema.CONFIGS.items()}
        return _Encoded(clip, pictures, goals, h5_chunks[: len(episode)])

    def read_encoded(self, root: Path, shard: int, episodes: Sequence[Episode]) -> Iterator[_Encoded] | None:
        first = shard * SHARD_EPISODES
        if not _ENCODING.can_continue(root / schema.VIDEO_PATH.format(episode=first)):
            return None
        return (_read_encoded(root, index) for index in range(first, first + len(episodes)))

    def write_shard(
        self, stage: StagingArea, root: Path, shard: int, entries: Iterable[Entry], recipe: Recipe
    ) -> dict[str, Any]:
        tables: dict[str, list[dict[str, Any]]] = {name: [] for name in schema.TABLE_SCHEMAS}
        with contextlib.ExitStack() as open_files:
            path_of = partial(schema.FRAMES_PATH.format, shard=shard)
            writers = {
                config: open_files.enter_context(
                    pq.ParquetWriter(stage.path(path_of(config=config)), schema.FRAME_SCHEMA)
                )
                for config in schema.CONFIGS
            }
            for entry in entries:
                self._write_episode(stage, writers, entry)
                if entry.encoded.h5_chunks:
                    self._spool.add(entry.index, entry.encoded.h5_chunks, root)
                row = episode_row(self.task, entry.episode, entry.index, recipe.planner)
                tables["episodes"].append(row)
                tables["plans"] += plan_rows(entry.index, entry.episode)
                story = narrate(row, entry.episode.plans)
                tables["narratives"].append({"episode_index": entry.index, "kind": "auto", "text": story})
        for name, rows in tables.items():
            write_part(stage, name, shard, pa.Table.from_pylist(rows, schema.TABLE_SCHEMAS[name]))
        return {}

    def describe(self, stage: StagingArea, root: Path, manifest: Manifest, progress: Progress) -> None:
        for name in schema.TABLE_SCHEMAS:
            join_parts(root, name, manifest.shards, stage.path(schema.TABLE_PATH.format(table=name)))
        write_json(stage.path(INFO_PATH), description.info(manifest))
        assemble_h5(stage.path(schema.H5_PATH), root, manifest, self._spool, progress)

    def card(self, manifest: Manifest) -> tuple[str, str]:
        return description.CARD_HEADER, description.card_text(manifest)

    def _write_episode(self, stage: StagingArea, writers: dict[str, pq.ParquetWriter], entry: Entry) -> None:
        values = frame_columns(self.task, entry.episode, entry.index, entry.first_frame)
        _check_pd_law(entry, values)
        columns, length = {name: to_column(column) for name, column in values.items()}, len(entry.episode)
        for config, size in schema.CONFIGS.items():
            pngs = pa.array(entry.encoded.pictures[config][:length], pa.binary())
            pixels = pa.StructArray.from_arrays([pngs, pa.nulls(length, pa.string())], ["bytes", "path"])
            writers[config].write_table(pa.table(columns | {"pixels": pixels}, schema.FRAME_SCHEMA))
            goal_path = schema.GOAL_PATH.format(episode=entry.index, side=size.width)
            stage.path(goal_path).write_bytes(entry.encoded.goals[config])
        with VideoWriter(stage.path(schema.VIDEO_PATH.format(episode=entry.index)), _ENCODING) as video:
            video.append(entry.encoded.clip)


def _read_encoded(root: Path, episode: int) -> _Encoded:
    pictures = {}
    goals = {}
    for config, size in schema.CONFIGS.items():
        pictures[config] = read_pngs(root, config, episode)
        goals[config] = (root / schema.GOAL_PATH.format(episode=episode, side=size.width)).read_bytes()
    packets = list(read_packets(root / schema.VIDEO_PATH.format(episode=episode)))
    return _Encoded(Clip(packets, histogram=np.empty(0)), pictures, goals, h5_chunks=None)


def _check_pd_law(entry: Entry, columns: Arrays) -> None:
    if error := first_pd_error(columns["pos_agent"], columns["action_abs"]):
        raise IntegrityError(
            f"The PD replay of episode {entry.index} (seed {entry.episode.seed}) is {error[1]:.3g} px off at frame "
            f"{error[0]}: its positions do not follow from its actions. Its shard was not written."
        )
