"""Writes the kept rows, in order, with their indices counted again."""

import functools
import itertools
from collections.abc import Iterator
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


def write_data(plan: Plan, out: Path, progress: Progress) -> list[int]:
    """Returns the number of each episode's file."""
    placement, info = plan.placement, plan.dataset.info
    read = functools.lru_cache(2)(lambda number: read_parquet(plan.dataset.root, placement.files[number]))
    starts, files = np.cumsum([0, *plan.lengths]), list[int]()
    for number, episodes in enumerate(_files(plan)):
        rows = np.concatenate([placement.stored_rows(stored) for stored in plan.kept[episodes]])
        sources = placement.file_numbers(rows)
        parts = [
            read(source).take(rows[sources == source] - placement.file_bounds[source]) for source in np.unique(sources)
        ]
        table = pa.concat_tables(parts, promote_options="permissive").take(
            np.argsort(np.argsort(sources, kind="stable"))
        )
        table = _renumbered(plan, table, episodes, starts)
        if plan.dataset.layout == "v3.0":
            path = out / info.data_path.format(**lerobot.file_position(number, info.chunks_size))
        else:
            path = out / lerobot.v2_path(info.data_path, number, info.chunks_size)
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, path, row_group_size=max(len(table) * _ROW_GROUP_BYTES // max(table.nbytes, 1), 1))
        files += [number] * len(episodes)
        progress("Writing rows", len(files), len(plan.kept))
    return files


def _files(plan: Plan) -> Iterator[list[int]]:
    """The episodes of each new file. Those that shared a file go on sharing one."""
    placement, episodes = plan.placement, range(len(plan.kept))
    if plan.dataset.layout != "v3.0":
        return ([episode] for episode in episodes)
    sources = [placement.file_numbers(placement.stored_rows(stored)[0]) for stored in plan.kept]
    return (list(group) for _, group in itertools.groupby(episodes, sources.__getitem__))


def _renumbered(plan: Plan, table: pa.Table, episodes: list[int], starts: np.ndarray) -> pa.Table:
    lengths, index = plan.lengths[episodes], starts[episodes[0]] + np.arange(len(table))
    columns = {
        "index": pa.array(index),
        "episode_index": pa.array(np.repeat(episodes, lengths)),
        "frame_index": pa.array(index - np.repeat(starts[episodes], lengths)),
    }
    if plan.unsure and "frame_index" in table.column_names:
        unsure = np.repeat(np.isin(plan.placement.index[plan.kept[episodes]], list(plan.unsure)), lengths)
        columns["frame_index"] = pc.if_else(unsure, table["frame_index"], columns["frame_index"])
    if "task_index" in table.column_names and pa.types.is_integer(table["task_index"].type):
        # An unknown task stays unknown: it is given the number after the last.
        known = pa.array(list(plan.tasks), pa.int64())
        ranks = pc.index_in(table["task_index"].cast(pa.int64()), known).cast(pa.int64())
        stays = pc.or_kleene(pc.less(table["task_index"], 0), pc.greater_equal(table["task_index"], len(known)))
        columns["task_index"] = pc.coalesce(ranks, pc.if_else(stays, table["task_index"].cast(pa.int64()), len(known)))
    for name, column in columns.items():
        if name in table.column_names and pa.types.is_primitive(table[name].type):
            place = table.column_names.index(name)
            table = table.set_column(place, table.field(place), column.cast(table[name].type))
    return table
