"""Writes the output's episode table. Columns that the writer does not affect keep their sources' values."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets import lerobot
from manipkit.datasets.reader.info import Info
from manipkit.editing.metadata import write_json_lines
from manipkit.editing.output import Output
from manipkit.editing.plan import Plan
from manipkit.editing.statistics import RecomputedStats
from manipkit.runtime.errors import UsageError

# In v3.0, the columns whose names start like this locate an episode, or describe its features.
_LAYOUT_PREFIXES = ("stats/", "videos/", "data/", "meta/", "dataset_from_index", "dataset_to_index")


def write_episodes(
    output: Output,
    info: Info,
    out: Path,
    data_file_numbers: list[int],
    video_columns: dict[str, np.ndarray],
    stats: RecomputedStats,
) -> None:
    """Write the episode table.

    Args:
        output: What the dataset holds.
        info: Its `meta/info.json`.
        out: Its folder.
        data_file_numbers: The number of the data file that holds each episode.
        video_columns: The (episodes,) columns that locate each episode in the videos. Only v3.0 has them.
        stats: The recomputed statistics. Only v3.0 keeps them in this table.
    """
    if output.layout != "v3.0":
        write_json_lines(out / lerobot.V2_EPISODES_PATH, _carried_records(output))
        return

    columns = _carried_columns(output, stats)
    columns |= _index_columns(output.lengths, data_file_numbers, info.chunks_size)
    columns |= video_columns
    columns |= _stats_columns(stats)
    path = out / lerobot.EPISODES_PATH.format(**lerobot.file_position(0))
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def _carried_records(output: Output) -> list[dict[str, Any]]:
    """Give each episode's number, length and origin, and whatever else its source says that holds in any layout."""
    records = []
    for plan in output.plans:
        stored = plan.dataset.episodes.records
        if isinstance(stored, pa.Table):
            names = [name for name in stored.column_names if not name.startswith(_LAYOUT_PREFIXES)]
            stored = stored.select(names).to_pylist()
        for episode, record_number in enumerate(plan.dataset.episodes.stored_row[plan.table_rows]):
            record = stored[record_number]
            numbers = {"episode_index": plan.first_episode + episode, "length": int(plan.lengths[episode])}
            records.append(record | numbers | (_origin(plan, episode, record) if output.states_origins else {}))
    return records


def _origin(plan: Plan, episode: int, record: dict[str, Any]) -> dict[str, Any]:
    """Say where an episode was recorded. One that has been copied before keeps its first origin."""
    earlier_frame = record.get("origin_frame")
    first_frame = int(plan.first_frames[episode])
    if type(earlier_frame) is int:
        return {"origin_frame": earlier_frame + first_frame}
    return {"origin_dataset": plan.name, "origin_episode": plan.original_indices[episode], "origin_frame": first_frame}


def _carried_columns(output: Output, stats: RecomputedStats) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    stored = output.template.episodes.records
    if output.keeps_form and isinstance(stored, pa.Table):
        kept = stored.take(output.template.episodes.stored_row[output.plans[0].table_rows])
        # Recomputed statistics may have fewer keys than the source's, which would then be stale.
        recomputed = tuple(f"stats/{name}/" for name in stats.overall)
        columns = {name: kept[name] for name in kept.column_names if not name.startswith(recomputed)}
        if not output.states_origins:
            return columns

    records = _carried_records(output)
    for name in dict.fromkeys(name for record in records for name in record):
        if name not in columns or name.startswith("origin_"):
            columns[name] = _as_column(name, [record.get(name) for record in records])
    return columns


def _as_column(name: str, values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError) as error:
        raise UsageError(
            f"Nothing was written. The episodes' {name!r:.80} does not fit one column of a v3.0 episode table: {error}."
        ) from None


def _index_columns(lengths: np.ndarray, data_file_numbers: list[int], files_per_chunk: int) -> dict[str, np.ndarray]:
    """Make the columns that number each episode, and locate it among the rows and the files."""
    row_stops = lengths.cumsum()
    chunk_index, file_index = np.divmod(data_file_numbers, files_per_chunk)
    return {
        "episode_index": np.arange(len(lengths)),
        "length": lengths,
        "dataset_from_index": row_stops - lengths,
        "dataset_to_index": row_stops,
        "data/chunk_index": chunk_index,
        "data/file_index": file_index,
        # The whole episode table is one file.
        "meta/episodes/chunk_index": np.zeros_like(row_stops),
        "meta/episodes/file_index": np.zeros_like(row_stops),
    }


def _stats_columns(stats: RecomputedStats) -> dict[str, list[Any]]:
    columns = {}
    for name, feature_stats in stats.overall.items():
        for statistic in feature_stats:
            columns[f"stats/{name}/{statistic}"] = [episode[name][statistic] for episode in stats.per_episode]
    return columns
