"""Writes the copy's `meta/`: its episodes, tasks, totals and statistics."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets import lerobot
from manipkit.editing.plan import Plan
from manipkit.editing.statistics import Computed, stated_lines, stated_whole
from manipkit.editing.tasks import extras_of
from manipkit.validation.metadata import read_split
from manipkit.validation.stated_stats import MOMENTS


def info_of_copy(plan: Plan) -> dict[str, Any]:
    """Return the content of the copy's `meta/info.json`."""
    dataset = plan.dataset
    episodes = len(plan.kept)
    info = dict(dataset.stated)
    info["total_episodes"] = episodes
    info["total_frames"] = int(plan.lengths.sum())
    info["total_tasks"] = len(plan.tasks)
    totals_of_v2 = {
        "total_videos": episodes * len(plan.windows),
        "total_chunks": math.ceil(episodes / dataset.info.chunks_size),
    }
    for key, count in totals_of_v2.items():
        if key in dataset.stated or dataset.layout != "v3.0":
            info[key] = count
    if any(finding.code == "version-mismatch" for finding in plan.mended):
        info["codebase_version"] = dataset.layout
    if info.get("splits"):
        info["splits"] = _splits(plan, info["splits"])
    return info


def write_info(out: Path, info: dict[str, Any]) -> None:
    """Write `meta/info.json`."""
    _write_text(out / lerobot.INFO_PATH, json.dumps(info, indent=4))


def write_tasks(plan: Plan, out: Path) -> None:
    texts, extras = list(plan.tasks.values()), extras_of(plan.dataset, plan.tasks)
    if plan.dataset.layout == "v3.0":
        names = dict.fromkeys(name for row in extras for name in row if name != "task")
        lerobot.write_tasks(
            out / lerobot.TASKS_PATH, texts, {name: [row.get(name) for row in extras] for name in names}
        )
    else:
        lines = ({"task_index": index, "task": text} | extras[index] for index, text in enumerate(texts))
        _write_lines(out / lerobot.V2_TASKS_PATH, lines)


def write_episodes(
    plan: Plan, out: Path, files: list[int], video_columns: dict[str, np.ndarray], computed: Computed
) -> None:
    """Columns that were not mended are kept as they were."""
    dataset, stops = plan.dataset, plan.lengths.cumsum()
    records, rows = dataset.episodes.records, dataset.episodes.stored_row[plan.listed]
    columns: dict[str, Any] = {"episode_index": np.arange(len(rows)), "length": plan.lengths}
    if isinstance(records, list):
        lines = (records[row] | {name: int(each[i]) for name, each in columns.items()} for i, row in enumerate(rows))
        _write_lines(out / lerobot.V2_EPISODES_PATH, lines)
        return

    columns |= {"dataset_from_index": stops - plan.lengths, "dataset_to_index": stops}
    columns["data/chunk_index"], columns["data/file_index"] = np.divmod(files, dataset.info.chunks_size)
    columns["meta/episodes/chunk_index"] = columns["meta/episodes/file_index"] = np.zeros_like(stops)
    columns |= video_columns
    for name, stats in computed.whole.items():
        columns |= {f"stats/{name}/{key}": [each[name][key] for each in computed.each] for key in stats}
    table = records.take(rows)
    path = out / lerobot.EPISODES_PATH.format(**lerobot.file_position(0))
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({name: table[name] for name in table.column_names} | columns), path)


def write_stats(plan: Plan, out: Path, computed: Computed) -> None:
    if plan.dataset.layout != "v2.1":
        _write_text(out / lerobot.STATS_PATH, json.dumps(stated_whole(plan) | computed.whole, indent=4))
        return
    stated, lines = stated_lines(plan), []
    for episode, (index, own) in enumerate(zip(plan.earlier_numbers, computed.each, strict=True)):
        # v2.1 has no quantiles, and the converter needs the same keys in every line.
        fresh = {name: {key: stats[key] for key in (*MOMENTS, "count")} for name, stats in own.items()}
        lines.append({"episode_index": episode, "stats": stated.get(str(index), {}) | fresh})
    _write_lines(out / lerobot.V2_STATS_PATH, lines)


def _splits(plan: Plan, splits: Any) -> Any:
    """One split holds everything. Several keep their episodes, and are left alone if they cannot be read."""
    if not isinstance(splits, dict) or len(splits) == 1:
        return {next(iter(splits)) if isinstance(splits, dict) else "train": f"0:{len(plan.kept)}"}
    ranges, kept = {name: read_split(text) for name, text in splits.items()}, plan.placement.index[plan.kept]
    return {
        name: splits[name] if span is None else f"{(kept < span.start).sum()}:{(kept < span.stop).sum()}"
        for name, span in ranges.items()
    }


def _write_lines(path: Path, lines: Iterable[dict[str, Any]]) -> None:
    _write_text(path, "\n".join(map(json.dumps, lines)))


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n", newline="\n")
