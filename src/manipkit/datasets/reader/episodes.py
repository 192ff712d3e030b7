"""Reads each layout's episode table."""

import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from manipkit.datasets import lerobot
from manipkit.datasets.lewm import schema
from manipkit.datasets.reader.dataset import Episodes, Windows
from manipkit.datasets.reader.files import inside, matching, read_lines, read_parquet
from manipkit.datasets.reader.info import Info, check_template
from manipkit.runtime.findings import Fault, Findings

LEWM_VIDEO = "video"
Records: TypeAlias = pa.Table | list[dict[str, Any]]


def read_v3(root: Path, info: Info, findings: Findings, partial: bool) -> Episodes:
    names = matching(root, lerobot.EPISODES_GLOB)
    standard = [name for name in names if re.search(r"/chunk-\d+/file-\d+\.parquet$", name)] or names
    for name in sorted(set(names) - set(standard)):
        findings.add("file-stray", "a file that the loader reads as episodes", "no such file", file=name)
    file = standard[0] if standard else lerobot.EPISODES_PATH.format(**lerobot.file_position(0))
    try:
        tables = [read_parquet(root, name) for name in standard or [file]]
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise Fault("episode-table", error, "the same columns in every file", file) from None
    episodes = _sorted(table, file)
    filled = [(name, each) for name, each in zip(standard, tables, strict=True) if len(each)]
    for name in sorted(set(standard) - {name for name, _ in filled}):
        findings.add("file-stray", "a file of no episodes, on which the loader fails", "no such file", file=name)
    for name, other in filled[1:]:
        if odd := [field.name for field in other.schema if not _fits(other[field.name], filled[0][1], field.name)]:
            findings.add("episode-columns", f"other {', '.join(odd)}", "the first file's columns and types", file=name)

    def files(kind: str, key: str, template: str, **fields: str) -> list[str]:
        check_template(template, key, {"chunk_index", "file_index", *fields})
        chunks, numbers = (numbers_of(episodes, f"{kind}/{part}_index").tolist() for part in ("chunk", "file"))
        pairs = list(zip(chunks, numbers, strict=True))
        paths = {
            pair: inside(template.format(chunk_index=pair[0], file_index=pair[1], **fields)) for pair in set(pairs)
        }
        return [paths[pair] for pair in pairs]

    # A snapshot need not have these columns. A fault in one leaves the others to be checked.
    if not partial or "dataset_from_index" in table.column_names:
        with findings.catching(code="episode-range"):
            episodes.ranges = np.stack([numbers_of(episodes, f"dataset_{end}_index") for end in ("from", "to")], 1)
    if not partial or "data/file_index" in table.column_names:
        with findings.catching():
            episodes.data_file = files("data", "data_path", info.data_path)
    for camera in [] if partial else _video_keys(info):
        with findings.catching():
            paths = files(f"videos/{camera}", "video_path", _video_path(info), video_key=camera)
            times = (numbers_of(episodes, f"videos/{camera}/{end}_timestamp", float) for end in ("from", "to"))
            episodes.videos[camera] = Windows(paths, *times)
    return episodes


def read_v2(root: Path, info: Info, findings: Findings, partial: bool) -> Episodes:
    episodes = _sorted(list(read_lines(root, lerobot.V2_EPISODES_PATH)), lerobot.V2_EPISODES_PATH)

    def files(key: str, template: str, **fields: str) -> list[str]:
        check_template(template, key, {"episode_chunk", "episode_index", *fields})
        return [inside(lerobot.v2_path(template, i, info.chunks_size, **fields)) for i in episodes.index.tolist()]

    with findings.catching():
        episodes.data_file = files("data_path", info.data_path)
    for camera in [] if partial else _video_keys(info):
        with findings.catching():
            paths = files("video_path", _video_path(info), video_key=camera)
            episodes.videos[camera] = Windows(paths, np.zeros(len(episodes)))
    return episodes


def read_lewm(root: Path, info: Info, findings: Findings, partial: bool) -> Episodes:
    file = schema.TABLE_PATH.format(table="episodes")
    episodes = _sorted(read_parquet(root, file), file)
    indices = episodes.index.tolist()
    episodes.data_file = [schema.frames_path(schema.H5_CONFIG, index) for index in indices]
    if not partial:
        paths = [schema.VIDEO_PATH.format(episode=index) for index in indices]
        episodes.videos[LEWM_VIDEO] = Windows(paths, np.zeros(len(episodes)))
    return episodes


def numbers_of(episodes: Episodes, name: str, kind: type = int) -> np.ndarray:
    """A column of the table that must hold a number for every episode."""
    return _numbers(episodes.records, name, episodes.file, kind)[episodes.stored_row]


def _fits(column: pa.ChunkedArray, first: pa.Table, name: str) -> bool:
    """The loader casts every file to the first one's columns, and fills in those that it lacks."""
    try:
        column.cast(first.schema.field(name).type)
    except (KeyError, pa.ArrowException):
        return False
    return True


def _sorted(records: Records, file: str) -> Episodes:
    if not len(records):
        raise Fault("episode-table", "no episodes", "at least one", file)
    index, length = (_numbers(records, name, file, int) for name in ("episode_index", "length"))
    # Numbers that repeat, as after a careless merge, say less of the order than the rows do.
    order = np.argsort(index) if len(set(index.tolist())) == len(index) else np.arange(len(index))
    tasks = _column(records, "tasks")
    return Episodes(file, index[order], length[order], order, records, tasks and [tasks[row] for row in order])


def _column(records: Records, name: str) -> list[Any] | None:
    if isinstance(records, list):
        return [record.get(name) for record in records] if any(name in record for record in records) else None
    return records[name].to_pylist() if name in records.column_names else None


def _numbers(records: Records, name: str, file: str, kind: type) -> np.ndarray:
    values = _column(records, name)
    if values is None:
        raise Fault("episode-table", "no such column", "a number for each episode", file, feature=name)
    for row, value in enumerate(values):
        if type(value) not in (int, kind) or not abs(value) < 2**53:
            expected = "a whole number" if kind is int else "a finite number"
            raise Fault("episode-table", f"{value!r} in row {row}", expected, file, feature=name)
    return np.array(values, np.int64 if kind is int else np.float64)


def _video_keys(info: Info) -> list[str]:
    return [name for name, feature in info.features.items() if feature.dtype == "video"]


def _video_path(info: Info) -> str:
    if not info.video_path:
        raise Fault("info-invalid", "none", "a path, since there are videos", lerobot.INFO_PATH, feature="video_path")
    return info.video_path
