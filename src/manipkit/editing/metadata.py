"""Writes the output's info, its task table and its statistics."""

import copy
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets import lerobot
from manipkit.editing.output import Output
from manipkit.editing.plan import Plan
from manipkit.editing.statistics import RecomputedStats, stored_episode_stats, stored_overall_stats
from manipkit.editing.task_table import extra_task_columns
from manipkit.validation.codes import COUNTED_COLUMNS
from manipkit.validation.metadata import parse_split
from manipkit.validation.stated_stats import MOMENT_KEYS

# v2.1 has no quantiles, and LeRobot's converter to v3.0 needs the same statistics in every line.
_V2_STATISTICS = (*MOMENT_KEYS, "count")
_V2_TOTALS = ("total_videos", "total_chunks")
_ENCODER_SETTINGS = ("video.g", "video.crf", "video.preset", "video.fast_decode", "video.extra_options")
_V3_FILE_SIZES = ("data_files_size_in_mb", "video_files_size_in_mb")


def updated_info(output: Output) -> dict[str, Any]:
    """Return the content of the output's `meta/info.json`: the first source's, with the output's form and totals."""
    plan = output.plans[0]
    info = copy.deepcopy(output.template.raw_info)
    _complete_declarations(info, plan)
    if not output.keeps_form:
        _change_form(info, output)

    episode_count = len(output.lengths)
    info["total_episodes"] = episode_count
    info["total_frames"] = int(output.lengths.sum())
    info["total_tasks"] = len(output.tasks)
    video_count = episode_count * len(output.with_new_names(plan.video_windows))
    chunk_count = math.ceil(episode_count / output.template.info.chunks_size)
    for key, total in zip(_V2_TOTALS, (video_count, chunk_count), strict=True):
        if output.layout != "v3.0" or key in info:
            info[key] = total

    if any(finding.code == "version-mismatch" for finding in plan.fixed):
        info["codebase_version"] = output.layout
    if output.is_merged:
        info["splits"] = {"train": f"0:{episode_count}"}
    elif info.get("splits"):
        info["splits"] = _updated_splits(plan, info["splits"])
    return info


def _complete_declarations(info: dict[str, Any], plan: Plan) -> None:
    """Add what LeRobot needs and a source's `meta/info.json` may lack."""
    dataset = plan.dataset
    for name in COUNTED_COLUMNS:
        info["features"].setdefault(name, lerobot.scalar_feature("int64"))
    info.setdefault("video_path", dataset.info.video_path if dataset.cameras("video") else None)
    for finding in plan.fixed:
        if finding.code == "camera-names":
            info["features"][finding.feature]["names"] = dataset.info.features[str(finding.feature)].axis_names


def _change_form(info: dict[str, Any], output: Output) -> None:
    """State the output's version, its features, and the paths that LeRobot's own tools assume."""
    is_v3 = output.layout == "v3.0"
    info["codebase_version"] = output.layout
    info["chunks_size"] = output.template.info.chunks_size
    info["features"] = output.with_new_names(info["features"])
    if output.robot_type:
        info["robot_type"] = output.robot_type
    for feature in info["features"].values():
        if "video_info" in feature:  # This is the name that v2.0 gave it.
            feature.setdefault("info", feature.pop("video_info"))

    has_videos = any(feature["dtype"] == "video" for feature in info["features"].values())
    info["data_path"] = lerobot.DATA_PATH if is_v3 else lerobot.V2_DATA_PATH
    video_path = lerobot.VIDEO_PATH if is_v3 else lerobot.V2_VIDEO_PATH
    info["video_path"] = video_path if has_videos else None
    for key in _V2_TOTALS if is_v3 else _V3_FILE_SIZES:
        info.pop(key, None)
    if is_v3:
        info.update({key: int(getattr(output.template.info, key)) or 1 for key in _V3_FILE_SIZES})
    if output.template.fps.is_integer():
        info["fps"] = int(output.template.fps)


def state_codecs(info: dict[str, Any], codecs: Mapping[str, str]) -> None:
    """Put in the content of `meta/info.json` the codec that most videos of some cameras now have."""
    for camera, codec in codecs.items():
        encoding = info["features"][camera].get("info")
        if isinstance(encoding, dict) and encoding.get("video.codec") != codec:
            encoding["video.codec"] = codec
            # LeRobot's tools would pass the old encoder's settings to the new one, which refuses them.
            for key in _ENCODER_SETTINGS:
                encoding.pop(key, None)


def write_info(out: Path, info: dict[str, Any]) -> None:
    """Write `meta/info.json` under the folder `out`."""
    _write_text(out / lerobot.INFO_PATH, json.dumps(info, indent=4))


def write_tasks(output: Output, out: Path) -> None:
    """Write the task table, with any columns that the user added to the sources' tables."""
    texts = output.tasks
    extras: list[dict[str, Any]] = [{} for _ in texts]
    for plan in output.plans:
        stored_extras = extra_task_columns(plan.dataset, plan.tasks)
        for index, stored in zip(output.task_indices(plan).values(), stored_extras, strict=True):
            extras[index] = stored | extras[index]
    if output.layout != "v3.0":
        lines = [{"task_index": index, "task": text} | extras[index] for index, text in enumerate(texts)]
        write_json_lines(out / lerobot.V2_TASKS_PATH, lines)
        return

    extra_columns = {}
    for task_extras in extras:
        for name in task_extras:
            if name != "task" and name not in extra_columns:
                extra_columns[name] = [row.get(name) for row in extras]
    lerobot.write_tasks(out / lerobot.TASKS_PATH, texts, extra_columns)


def write_stats(output: Output, out: Path, stats: RecomputedStats) -> None:
    """Write the statistics file, with the recomputed statistics in place of a lone source's."""
    # GR00T reads the overall statistics in any version.
    if output.layout != "v2.1" or output.modality:
        stored = {} if output.is_merged else output.with_new_names(stored_overall_stats(output.plans[0]))
        _write_text(out / lerobot.STATS_PATH, json.dumps(stored | stats.overall, indent=4))
    if output.layout != "v2.1":
        return

    lines = []
    for episode, stored in enumerate(stored for plan in output.plans for stored in stored_episode_stats(plan)):
        episode_stats = output.with_new_names(stored)
        for name, recomputed in stats.per_episode[episode].items():
            episode_stats[name] = {statistic: recomputed[statistic] for statistic in _V2_STATISTICS}
        lines.append({"episode_index": episode, "stats": episode_stats})
    write_json_lines(out / lerobot.V2_STATS_PATH, lines)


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


def write_json_lines(path: Path, lines: Iterable[dict[str, Any]]) -> None:
    """Write a table of v2, with a JSON object on each line."""
    _write_text(path, "\n".join(json.dumps(line, default=str) for line in lines))


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n", newline="\n")
