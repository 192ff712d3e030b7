"""Reads the episode table of each layout, and works out which files hold each episode."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from manipkit.datasets import lerobot
from manipkit.datasets.lewm import schema
from manipkit.datasets.reader.cells import EXACT_INTEGER_LIMIT
from manipkit.datasets.reader.dataset import EpisodeTable, Records, VideoWindows
from manipkit.datasets.reader.files import glob_names, read_json_lines, read_parquet, safe_name
from manipkit.datasets.reader.info import Info, check_template
from manipkit.runtime.findings import Fault, Findings

LEWM_VIDEO = "video"
"""The camera name under which the videos of a `lewm` dataset are listed."""

_STANDARD_V3_NAME = r"/chunk-\d+/file-\d+\.parquet$"


def read_episodes(root: Path, layout: str, info: Info, findings: Findings, partial: bool) -> EpisodeTable:
    """Read a dataset's episode table.

    Args:
        root: The dataset's folder.
        layout: `v2.0`, `v2.1`, `v3.0` or `lewm`.
        info: The dataset's features and path templates.
        findings: Collects the faults that reading can go on from. A field that such a fault spoils is left unset.
        partial: Whether the dataset is a numeric snapshot (see `read_metadata`), whose videos are not looked up.

    Raises:
        Fault: The table cannot be read, is empty, or lacks a valid index or length for some episode.
    """
    if layout == "lewm":
        return _read_lewm(root, partial)
    if layout == "v3.0":
        return _read_v3(root, info, findings, partial)
    return _read_v2(root, info, findings, partial)


# LeRobot v3.0


def _read_v3(root: Path, info: Info, findings: Findings, partial: bool) -> EpisodeTable:
    names = _list_v3_files(root, findings)
    tables = {name: read_parquet(root, name) for name in names}
    try:
        table = pa.concat_tables(tables.values(), promote_options="permissive")
    except pa.ArrowException as error:
        raise Fault("episode-table", error, "the same columns in every file", names[0]) from None
    episodes = _sort_records(table, names[0])
    _check_loader_can_join(tables, findings)

    # A snapshot need not have the columns below. A fault in one of them leaves the others to be checked.
    if not partial or "dataset_from_index" in table.column_names:
        with findings.catching(code="episode-range"):
            starts = _sorted_numbers(episodes, "dataset_from_index", int)
            stops = _sorted_numbers(episodes, "dataset_to_index", int)
            episodes.ranges = np.stack([starts, stops], axis=1)
    if not partial or "data/file_index" in table.column_names:
        with findings.catching():
            episodes.data_file = _v3_paths(episodes, "data", "data_path", info.data_path)
    if not partial:
        for camera in _video_cameras(info):
            with findings.catching():
                episodes.videos[camera] = _v3_windows(episodes, info, camera)
    return episodes


def _list_v3_files(root: Path, findings: Findings) -> list[str]:
    """List the files of the episode table, and report those among them that have no standard name as strays."""
    names = glob_names(root, lerobot.EPISODES_GLOB)
    if not names:
        # Reading the file that should be there gives the fault that says why it is not.
        return [lerobot.EPISODES_PATH.format(**lerobot.file_position(0))]
    standard_names = [name for name in names if re.search(_STANDARD_V3_NAME, name)]
    if not standard_names:
        return names
    for name in sorted(set(names) - set(standard_names)):
        findings.add("file-stray", "a file that the loader reads as episodes", "no such file", file=name)
    return standard_names


def _check_loader_can_join(tables: dict[str, pa.Table], findings: Findings) -> None:
    """Report the files of the episode table on which the loader would fail. At least one must hold episodes."""
    empty_names = [name for name, table in tables.items() if len(table) == 0]
    for name in sorted(empty_names):
        findings.add("file-stray", "a file with no episodes, on which the loader fails", "no such file", file=name)

    first_name, *later_names = [name for name, table in tables.items() if len(table) > 0]
    first_schema = tables[first_name].schema
    for name in later_names:
        table = tables[name]
        misfits = [column for column in table.column_names if not _fits_schema(table, column, first_schema)]
        if misfits:
            found = f"columns that are new or have another type ({', '.join(misfits)})"
            findings.add("episode-columns", found, "the first file's columns and types", file=name)


def _fits_schema(table: pa.Table, column: str, first_schema: pa.Schema) -> bool:
    """Tell whether the loader can cast a column to the first file's schema. It fills in columns that a file lacks."""
    try:
        table[column].cast(first_schema.field(column).type)
    except (KeyError, pa.ArrowException):
        return False
    return True


def _v3_paths(episodes: EpisodeTable, column_prefix: str, info_key: str, template: str, **fields: str) -> list[str]:
    """Fill a path template for each episode.

    Args:
        episodes: The episode table.
        column_prefix: What comes before `/chunk_index` and `/file_index` in the names of the columns to use.
        info_key: The template's key in `info.json`, for a fault to name.
        template: The path template.
        **fields: The template's other fields.
    """
    check_template(template, info_key, {"chunk_index", "file_index", *fields})
    chunk_indices = _sorted_numbers(episodes, f"{column_prefix}/chunk_index", int).tolist()
    file_indices = _sorted_numbers(episodes, f"{column_prefix}/file_index", int).tolist()
    positions = list(zip(chunk_indices, file_indices, strict=True))

    # Many episodes share a file, so each path is made and checked only once.
    path_at = {}
    for chunk_index, file_index in set(positions):
        path = template.format(chunk_index=chunk_index, file_index=file_index, **fields)
        path_at[chunk_index, file_index] = safe_name(path)
    return [path_at[position] for position in positions]


def _v3_windows(episodes: EpisodeTable, info: Info, camera: str) -> VideoWindows:
    prefix = f"videos/{camera}"
    files = _v3_paths(episodes, prefix, "video_path", _video_template(info), video_key=camera)
    start_s = _sorted_numbers(episodes, f"{prefix}/from_timestamp", float)
    stop_s = _sorted_numbers(episodes, f"{prefix}/to_timestamp", float)
    return VideoWindows(files, start_s, stop_s)


# LeRobot v2.0 and v2.1


def _read_v2(root: Path, info: Info, findings: Findings, partial: bool) -> EpisodeTable:
    records = list(read_json_lines(root, lerobot.V2_EPISODES_PATH))
    episodes = _sort_records(records, lerobot.V2_EPISODES_PATH)
    with findings.catching():
        episodes.data_file = _v2_paths(episodes, info.chunks_size, "data_path", info.data_path)
    if not partial:
        for camera in _video_cameras(info):
            with findings.catching():
                files = _v2_paths(episodes, info.chunks_size, "video_path", _video_template(info), video_key=camera)
                episodes.videos[camera] = VideoWindows(files, start_s=np.zeros(len(episodes)))
    return episodes


def _v2_paths(episodes: EpisodeTable, chunk_size: int, info_key: str, template: str, **fields: str) -> list[str]:
    """Fill the path template that `info.json` has under `info_key`, for each episode."""
    check_template(template, info_key, {"episode_chunk", "episode_index", *fields})
    return [safe_name(lerobot.v2_path(template, index, chunk_size, **fields)) for index in episodes.index.tolist()]


# The lewm layout


def _read_lewm(root: Path, partial: bool) -> EpisodeTable:
    file = schema.TABLE_PATH.format(table="episodes")
    episodes = _sort_records(read_parquet(root, file), file)
    indices = episodes.index.tolist()
    episodes.data_file = [schema.frames_path(schema.H5_CONFIG, index) for index in indices]
    if not partial:
        files = [schema.VIDEO_PATH.format(episode=index) for index in indices]
        episodes.videos[LEWM_VIDEO] = VideoWindows(files, start_s=np.zeros(len(episodes)))
    return episodes


# Every layout


def _sort_records(records: Records, file: str) -> EpisodeTable:
    """Read the columns that every layout has, and put the episodes in the order of their indices."""
    if len(records) == 0:
        raise Fault("episode-table", "no episodes", "at least one episode", file)
    indices = _read_numbers(records, "episode_index", int, file)
    lengths = _read_numbers(records, "length", int, file)

    # Indices that repeat, as after a careless merge, say less about the order than the stored rows do.
    has_repeats = len(set(indices.tolist())) < len(indices)
    order = np.arange(len(indices)) if has_repeats else np.argsort(indices)

    tasks = _read_column(records, "tasks")
    if tasks is not None:
        tasks = [tasks[row] for row in order]
    return EpisodeTable(file, indices[order], lengths[order], stored_row=order, records=records, tasks=tasks)


def _read_column(records: Records, name: str) -> list[Any] | None:
    """Return a column's cells in stored order, or None if no record has that column."""
    if isinstance(records, list):
        if any(name in record for record in records):
            return [record.get(name) for record in records]
    elif name in records.column_names:
        return records[name].to_pylist()
    return None


def _read_numbers(records: Records, name: str, number_type: type, file: str) -> np.ndarray:
    """Return the (episodes,) values of a column of `int` or of `float`, in stored order. An int passes as a float."""
    values = _read_column(records, name)
    if values is None:
        raise Fault("episode-table", "no such column", "a number for each episode", file, feature=name)
    for row, value in enumerate(values):
        # Comparing the exact type rules out booleans, and NaN fails the comparison of size.
        is_valid = type(value) in (int, number_type) and abs(value) < EXACT_INTEGER_LIMIT
        if not is_valid:
            expected = "a whole number" if number_type is int else "a finite number"
            raise Fault("episode-table", f"{value!r} in row {row}", expected, file, feature=name)
    return np.array(values, np.int64 if number_type is int else np.float64)


def _sorted_numbers(episodes: EpisodeTable, name: str, number_type: type) -> np.ndarray:
    """Read a column as `_read_numbers` does, but in the order of `episodes`."""
    stored_values = _read_numbers(episodes.records, name, number_type, episodes.file)
    return stored_values[episodes.stored_row]


def _video_cameras(info: Info) -> list[str]:
    return [name for name, feature in info.features.items() if feature.dtype == "video"]


def _video_template(info: Info) -> str:
    if not info.video_path:
        expected = "a path template, since the dataset has videos"
        raise Fault("info-invalid", "no path", expected, lerobot.INFO_PATH, feature="video_path")
    return info.video_path
