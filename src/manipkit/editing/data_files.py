"""Writes the copy's data files: the kept episodes' rows, in order, with their index columns counted afresh."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from manipkit.datasets import lerobot
from manipkit.datasets.reader.files import read_parquet
from manipkit.editing.plan import Plan
from manipkit.runtime.progress import Progress

_ROW_GROUP_BYTES = 32 * 2**20


def write_data_files(plan: Plan, out: Path, progress: Progress) -> list[int]:
    """Write the rows of the kept episodes under the folder `out`.

    Returns:
        The number of the data file that holds each episode of the copy.
    """

    # An episode may straddle two files. Keeping no more than those bounds the memory.
    @functools.lru_cache(maxsize=2)
    def read_source_file(number: int) -> pa.Table:
        return read_parquet(plan.dataset.root, plan.placement.files[number])

    episode_starts = np.cumsum([0, *plan.lengths])
    file_numbers: list[int] = []
    for file_number, episodes in enumerate(_group_episodes_by_file(plan)):
        table = _gather_rows(plan, episodes, read_source_file)
        table = _renumber_rows(plan, table, episodes, episode_starts)
        _write_table(table, out / _data_file_name(plan, file_number))
        file_numbers += [file_number] * len(episodes)
        progress("Writing rows", len(file_numbers), len(plan.kept))
    return file_numbers


def _group_episodes_by_file(plan: Plan) -> list[list[int]]:
    """List the episodes of each data file of the copy. In v3.0, episodes that shared a file go on sharing one."""
    episodes = range(len(plan.kept))
    if plan.dataset.layout != "v3.0":
        return [[episode] for episode in episodes]

    placement = plan.placement
    first_rows = [placement.stored_rows(position)[0] for position in plan.kept]
    source_files = [placement.file_numbers(row) for row in first_rows]
    groups = itertools.groupby(episodes, key=lambda episode: source_files[episode])
    return [list(group) for _, group in groups]


def _gather_rows(plan: Plan, episodes: list[int], read_source_file: Callable[[int], pa.Table]) -> pa.Table:
    """Collect the rows of some episodes of the copy, in their right order, from whichever files hold them."""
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


def _renumber_rows(plan: Plan, table: pa.Table, episodes: list[int], episode_starts: np.ndarray) -> pa.Table:
    """Replace the index columns of one data file with those of the copy.

    Args:
        plan: What the copy holds.
        table: The rows of `episodes`.
        episodes: Consecutive episodes of the copy.
        episode_starts: (all episodes + 1,) the `index` of the first row of each episode of the copy.
    """
    lengths = plan.lengths[episodes]
    index = episode_starts[episodes[0]] + np.arange(len(table))
    columns = {
        "index": pa.array(index),
        "episode_index": pa.array(np.repeat(episodes, lengths)),
        "frame_index": pa.array(index - np.repeat(episode_starts[episodes], lengths)),
    }
    if plan.episodes_with_frame_gaps and "frame_index" in table.column_names:
        original_indices = plan.placement.episode_indices[plan.kept[episodes]]
        episode_has_gap = np.isin(original_indices, list(plan.episodes_with_frame_gaps))
        keeps_frame_index = np.repeat(episode_has_gap, lengths)
        columns["frame_index"] = pc.if_else(keeps_frame_index, table["frame_index"], columns["frame_index"])
    if "task_index" in table.column_names and pa.types.is_integer(table["task_index"].type):
        columns["task_index"] = _renumber_tasks(table["task_index"], list(plan.tasks))

    for name, column in columns.items():
        if name in table.column_names and pa.types.is_primitive(table[name].type):
            column_number = table.column_names.index(name)
            table = table.set_column(column_number, table.field(column_number), column.cast(table[name].type))
    return table


def _renumber_tasks(task_index: pa.ChunkedArray, known_indices: list[int]) -> pa.ChunkedArray:
    """Replace each task index with its position among `known_indices`.

    An unknown task stays unknown. If its index would name a task of the copy, it gets the index after the last.
    """
    task_count = len(known_indices)
    old_index = task_index.cast(pa.int64())
    index_if_known = pc.index_in(old_index, pa.array(known_indices, pa.int64())).cast(pa.int64())

    is_out_of_range = pc.or_kleene(pc.less(task_index, 0), pc.greater_equal(task_index, task_count))
    index_if_unknown = pc.if_else(is_out_of_range, old_index, task_count)
    return pc.coalesce(index_if_known, index_if_unknown)


def _data_file_name(plan: Plan, file_number: int) -> str:
    info = plan.dataset.info
    if plan.dataset.layout == "v3.0":
        return info.data_path.format(**lerobot.file_position(file_number, info.chunks_size))
    return lerobot.v2_path(info.data_path, file_number, info.chunks_size)


def _write_table(table: pa.Table, path: Path) -> None:
    rows_per_group = len(table) * _ROW_GROUP_BYTES // max(table.nbytes, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=max(rows_per_group, 1))
