"""Writes the copy's `meta/` folder: its info, its task and episode tables, and its statistics."""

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
from manipkit.editing.statistics import RecomputedStats, stored_episode_stats, stored_overall_stats
from manipkit.editing.task_table import extra_task_columns
from manipkit.validation.metadata import parse_split
from manipkit.validation.stated_stats import MOMENT_KEYS

# v2.1 has no quantiles, and LeRobot's converter to v3.0 needs the same statistics in every line.
_V2_STATISTICS = (*MOMENT_KEYS, "count")


def updated_info(plan: Plan) -> dict[str, Any]:
    """Return the content of the copy's `meta/info.json`: the original's, with the copy's totals and splits."""
    dataset = plan.dataset
    episode_count = len(plan.kept)
    info = dict(dataset.raw_info)
    info["total_episodes"] = episode_count
    info["total_frames"] = int(plan.lengths.sum())
    info["total_tasks"] = len(plan.tasks)

    v2_totals = {
        "total_videos": episode_count * len(plan.video_windows),
        "total_chunks": math.ceil(episode_count / dataset.info.chunks_size),
    }
    for key, total in v2_totals.items():
        if dataset.layout != "v3.0" or key in dataset.raw_info:
            info[key] = total

    if any(finding.code == "version-mismatch" for finding in plan.fixed):
        info["codebase_version"] = dataset.layout
    if info.get("splits"):
        info["splits"] = _updated_splits(plan, info["splits"])
    return info


def write_info(out: Path, info: dict[str, Any]) -> None:
    """Write `meta/info.json` under the folder `out`."""
    _write_text(out / lerobot.INFO_PATH, json.dumps(info, indent=4))


def write_tasks(plan: Plan, out: Path) -> None:
    """Write the copy's task table, with any columns that the user added to the original's."""
    texts = list(plan.tasks.values())
    extras = extra_task_columns(plan.dataset, plan.tasks)
    if plan.dataset.layout != "v3.0":
        lines = [{"task_index": index, "task": text} | extras[index] for index, text in enumerate(texts)]
        _write_json_lines(out / lerobot.V2_TASKS_PATH, lines)
        return

    extra_columns = {}
    for task_extras in extras:
        for name in task_extras:
            if name != "task" and name not in extra_columns:
                extra_columns[name] = [row.get(name) for row in extras]
    lerobot.write_tasks(out / lerobot.TASKS_PATH, texts, extra_columns)


def write_episodes(
    plan: Plan,
    out: Path,
    data_file_numbers: list[int],
    video_columns: dict[str, np.ndarray],
    stats: RecomputedStats,
) -> None:
    """Write the copy's episode table. Columns that the copy does not affect keep the original's values.

    Args:
        plan: What the copy holds.
        out: The copy's folder.
        data_file_numbers: The number of the data file that holds each episode.
        video_columns: The (episodes,) columns that locate each episode in the videos. Only v3.0 has them.
        stats: The recomputed statistics. Only v3.0 keeps them in this table.
    """
    records = plan.dataset.episodes.records
    record_numbers = plan.dataset.episodes.stored_row[plan.table_rows]
    if isinstance(records, list):
        lines = []
        for episode, record_number in enumerate(record_numbers):
            lines.append(records[record_number] | {"episode_index": episode, "length": int(plan.lengths[episode])})
        _write_json_lines(out / lerobot.V2_EPISODES_PATH, lines)
        return

    kept_records = records.take(record_numbers)
    columns = {name: kept_records[name] for name in kept_records.column_names}
    columns |= _v3_index_columns(plan, data_file_numbers)
    columns |= video_columns
    columns |= _v3_stats_columns(stats)
    path = out / lerobot.EPISODES_PATH.format(**lerobot.file_position(0))
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def write_stats(plan: Plan, out: Path, stats: RecomputedStats) -> None:
    """Write the copy's statistics file, with the recomputed statistics in place of the original's."""
    if plan.dataset.layout != "v2.1":
        overall = stored_overall_stats(plan) | stats.overall
        _write_text(out / lerobot.STATS_PATH, json.dumps(overall, indent=4))
        return

    lines = []
    for episode, stored in enumerate(stored_episode_stats(plan)):
        episode_stats = dict(stored)
        for name, recomputed in stats.per_episode[episode].items():
            episode_stats[name] = {statistic: recomputed[statistic] for statistic in _V2_STATISTICS}
        lines.append({"episode_index": episode, "stats": episode_stats})
    _write_json_lines(out / lerobot.V2_STATS_PATH, lines)


def _v3_index_columns(plan: Plan, data_file_numbers: list[int]) -> dict[str, np.ndarray]:
    """Make the columns that number each episode, and locate it among the rows and the files."""
    row_stops = plan.lengths.cumsum()
    chunk_index, file_index = np.divmod(data_file_numbers, plan.dataset.info.chunks_size)
    return {
        "episode_index": np.arange(len(plan.kept)),
        "length": plan.lengths,
        "dataset_from_index": row_stops - plan.lengths,
        "dataset_to_index": row_stops,
        "data/chunk_index": chunk_index,
        "data/file_index": file_index,
        # The copy's whole episode table is one file.
        "meta/episodes/chunk_index": np.zeros_like(row_stops),
        "meta/episodes/file_index": np.zeros_like(row_stops),
    }


def _v3_stats_columns(stats: RecomputedStats) -> dict[str, list[Any]]:
    columns = {}
    for name, feature_stats in stats.overall.items():
        for statistic in feature_stats:
            columns[f"stats/{name}/{statistic}"] = [episode[name][statistic] for episode in stats.per_episode]
    return columns


def _updated_splits(plan: Plan, splits: Any) -> dict[str, Any]:
    """Give the splits the copy's episode indices.

    A lone split holds every episode. Several splits each keep their episodes, and one that cannot be read stays as is.
    """
    all_episodes = f"0:{len(plan.kept)}"
    if not isinstance(splits, dict):
        return {"train": all_episodes}
    if len(splits) == 1:
        return dict.fromkeys(splits, all_episodes)

    original_indices = np.array(plan.original_indices)
    updated = dict(splits)
    for name, text in splits.items():
        original_range = parse_split(text)
        if original_range is not None:
            start = (original_indices < original_range.start).sum()
            stop = (original_indices < original_range.stop).sum()
            updated[name] = f"{start}:{stop}"
    return updated


def _write_json_lines(path: Path, lines: Iterable[dict[str, Any]]) -> None:
    _write_text(path, "\n".join(json.dumps(line) for line in lines))


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n", newline="\n")
