"""Writes the output's data files: the kept episodes' rows, in order, with their index columns counted afresh."""

import functools
import itertools
import json
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from manipkit.datasets.reader.files import read_parquet
from manipkit.datasets.reader.info import Info
from manipkit.editing.output import Output
from manipkit.editing.plan import Plan
from manipkit.editing.task_table import task_index_columns
from manipkit.editing.trimming import trim_episode
from manipkit.editing.units import scale_column
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress

_ROW_GROUP_BYTES = 32 * 2**20
_JOINED_FILE_BYTES = 50 * 2**20


def write_data_files(output: Output, info: Info, out: Path, progress: Progress) -> list[int]:
    """Write the rows of the kept episodes under the folder `out`, at the paths that the output's `info` states.

    Returns:
        The number of the data file that holds each episode of the output.
    """
    episode_starts = np.cumsum([0, *output.lengths])
    file_numbers: list[int] = []
    schema = None
    for plan in output.plans:
        task_indices = output.task_indices(plan)
        for episodes, table in _read_files(plan, output.layout):
            table = _renumber_rows(output, plan, table, episodes, episode_starts, task_indices)
            table = _wrap_images(table, plan.dataset.cameras("image"))
            if not output.keeps_form:
                table = _convert_features(output, table)
                schema = schema or table.schema
                table = _cast(table, schema, plan)
            file_number = file_numbers[-1] + 1 if file_numbers else 0
            _write_table(table, out / info.numbered_path(output.layout, file_number))
            file_numbers += [file_number] * len(episodes)
            progress("Writing rows", len(file_numbers), len(output.lengths))
    return file_numbers


def _read_files(plan: Plan, layout: str) -> Iterator[tuple[list[int], pa.Table]]:
    """Yield the plan's episodes, and their rows, for each data file that they go into."""

    # An episode may straddle two files. Keeping no more than those bounds the memory.
    @functools.lru_cache(maxsize=2)
    def read_source_file(number: int) -> pa.Table:
        return read_parquet(plan.dataset.root, plan.placement.files[number])

    for episodes in _group_episodes_by_file(plan, layout):
        table = _gather_rows(plan, episodes, read_source_file)
        if plan.trims:
            whole_episodes = _split_by_episode(table, plan.placement.row_counts[plan.kept[episodes]])
            parts = []
            for episode, rows in zip(episodes, whole_episodes, strict=True):
                frames = plan.trims.get(episode)
                parts.append(trim_episode(rows, frames, plan.dataset.fps) if frames else rows)
            table = pa.concat_tables(parts)
        yield episodes, table


def read_episodes(plan: Plan) -> Iterator[pa.Table]:
    """Yield the rows of each of a plan's episodes, with the index columns of its source."""
    for episodes, table in _read_files(plan, plan.dataset.layout):
        yield from _split_by_episode(table, plan.lengths[episodes])


def _split_by_episode(table: pa.Table, lengths: np.ndarray) -> list[pa.Table]:
    return [table.slice(stop - length, length) for stop, length in zip(lengths.cumsum(), lengths, strict=True)]


def _group_episodes_by_file(plan: Plan, layout: str) -> list[list[int]]:
    """List the episodes of each data file. In v3.0, episodes that shared a file go on sharing one."""
    episodes = range(len(plan.kept))
    if layout != "v3.0":
        return [[episode] for episode in episodes]

    placement = plan.placement
    file_of_episode = placement.file_numbers(np.array([placement.stored_rows(position)[0] for position in plan.kept]))
    if plan.dataset.layout != "v3.0":
        sizes = [(plan.dataset.root / placement.files[number]).stat().st_size for number in file_of_episode]
        file_of_episode = np.cumsum(sizes) // _JOINED_FILE_BYTES
    groups = itertools.groupby(episodes, key=lambda episode: file_of_episode[episode])
    return [list(group) for _, group in groups]


def _gather_rows(plan: Plan, episodes: list[int], read_source_file: Callable[[int], pa.Table]) -> pa.Table:
    """Collect all the rows of some of a plan's episodes, in their right order, from whichever files hold them."""
    placement = plan.placement
    rows = np.concatenate([placement.stored_rows(position) for position in plan.kept[episodes]])
    source_files = placement.file_numbers(rows)

    parts = []
    for source_file in np.unique(source_files):
        rows_in_file = rows[source_files == source_file] - placement.file_bounds[source_file]
        parts.append(read_source_file(source_file).take(rows_in_file))
    table = pa.concat_tables(parts, promote_options="permissive")

    # The table is sorted by source file. The inverse of that sort restores the order of `rows`.
    order_by_file = np.argsort(source_files, kind="stable")
    return table.take(np.argsort(order_by_file))


def _renumber_rows(
    output: Output,
    plan: Plan,
    table: pa.Table,
    episodes: list[int],
    episode_starts: np.ndarray,
    task_indices: dict[int, int],
) -> pa.Table:
    """Replace the index columns of one data file with those of the copy.

    Args:
        output: What the copy holds.
        plan: The plan that the rows come from.
        table: The rows of `episodes`.
        episodes: Consecutive episodes of the plan.
        episode_starts: (all episodes + 1,) the `index` of the first row of each episode of the output.
        task_indices: The output's index of each task, by its index in the plan's rows.
    """
    lengths = plan.lengths[episodes]
    new_indices = plan.first_episode + np.array(episodes)
    index = episode_starts[new_indices[0]] + np.arange(len(table))
    columns = {
        "index": pa.array(index),
        "episode_index": pa.array(np.repeat(new_indices, lengths)),
        "frame_index": pa.array(index - np.repeat(episode_starts[new_indices], lengths)),
    }
    if plan.episodes_with_frame_gaps and "frame_index" in table.column_names:
        original_indices = plan.placement.episode_indices[plan.kept[episodes]]
        episode_has_gap = np.isin(original_indices, list(plan.episodes_with_frame_gaps))
        keeps_frame_index = np.repeat(episode_has_gap, lengths)
        columns["frame_index"] = pc.if_else(keeps_frame_index, table["frame_index"], columns["frame_index"])
    for name in task_index_columns(plan.dataset):
        if name in table.column_names and pa.types.is_integer(table[name].type):
            columns[name] = _renumber_tasks(table[name], task_indices, len(output.tasks))

    for name, column in columns.items():
        if name not in table.column_names:  # GR00T's datasets lack `frame_index`.
            table = _describe_columns(table.append_column(name, column), plan.dataset.cameras("image"))
        elif pa.types.is_primitive(table[name].type):
            column_number = table.column_names.index(name)
            table = table.set_column(column_number, table.field(column_number), column.cast(table[name].type))
    return table


def _renumber_tasks(task_index: pa.ChunkedArray, new_indices: dict[int, int], task_count: int) -> pa.ChunkedArray:
    """Replace each task index with its new one.

    An unknown task stays unknown. If its index would name a task of the copy, it gets the index after the last.
    """
    old_index = task_index.cast(pa.int64())
    positions = pc.index_in(old_index, pa.array(list(new_indices), pa.int64()))
    index_if_known = pa.array(list(new_indices.values()), pa.int64()).take(positions)

    is_out_of_range = pc.or_kleene(pc.less(task_index, 0), pc.greater_equal(task_index, task_count))
    index_if_unknown = pc.if_else(is_out_of_range, old_index, task_count)
    return pc.coalesce(index_if_known, index_if_unknown)


def _convert_features(output: Output, table: pa.Table) -> pa.Table:
    """Drop, convert and rename the columns as the output asks."""
    table = table.drop_columns([name for name in table.column_names if name in output.dropped_features])
    for name, factors in output.factors.items():
        position = table.column_names.index(name)
        table = table.set_column(position, table.field(position), scale_column(table[name], factors))
    table = table.rename_columns([output.new_names.get(name, name) for name in table.column_names])
    return _describe_columns(table, output.with_new_names(output.template.cameras("image")))


def _wrap_images(table: pa.Table, cameras: Collection[str]) -> pa.Table:
    """Store images that are plain bytes as Hugging Face does, in a struct of `bytes` and `path`."""
    for position, field in enumerate(table.schema):
        if field.name in cameras and field.type in (pa.binary(), pa.large_binary()):
            chunks = [
                pa.StructArray.from_arrays([chunk, pa.nulls(len(chunk), pa.string())], ["bytes", "path"])
                for chunk in table[position].cast(pa.binary()).chunks
            ]
            table = _describe_columns(table.set_column(position, field.name, pa.chunked_array(chunks)), cameras)
    return table


def _describe_columns(table: pa.Table, cameras: Collection[str]) -> pa.Table:
    """Replace Hugging Face's description of the columns. Only images need one, and older releases lack other types."""
    images = {name: {"_type": "Image"} for name in cameras}
    return table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": images}})})


def _cast(table: pa.Table, schema: pa.Schema, plan: Plan) -> pa.Table:
    """Store a table as the first file is stored, since writers differ in the types that they give one feature."""
    if set(table.column_names) != set(schema.names):
        differing = ", ".join(sorted(set(table.column_names) ^ set(schema.names)))
        raise UsageError(f"Nothing was written. {plan.name} has a data file whose columns differ in {differing}.")
    columns = []
    for field in schema:
        column = table[field.name]
        try:
            columns.append(_with_nesting_of(column, field.type).cast(field.type))
        except pa.ArrowException:
            raise UsageError(
                f"Nothing was written. {plan.name} stores {field.name} as {column.type}, and not as {field.type}."
            ) from None
    return pa.Table.from_arrays(columns, schema=schema)


def _with_nesting_of(column: pa.ChunkedArray, arrow_type: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """A feature with one value in a row may be stored as numbers, or as lists of one number."""
    if pa.types.is_primitive(column.type) and not pa.types.is_primitive(arrow_type):
        return pa.FixedSizeListArray.from_arrays(column.combine_chunks(), 1)
    if pa.types.is_primitive(arrow_type) and not pa.types.is_primitive(column.type):
        return pc.list_element(column, 0)
    return column


def _write_table(table: pa.Table, path: Path) -> None:
    rows_per_group = len(table) * _ROW_GROUP_BYTES // max(table.nbytes, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=max(rows_per_group, 1))
