"""The tables and totals of a `lewm` dataset, and then its shards."""

import collections
import contextlib
from typing import Any

import numpy as np

from manipkit.datasets.lerobot import INFO_PATH
from manipkit.datasets.lewm import schema
from manipkit.datasets.manifest import SHARD_EPISODES
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import matching
from manipkit.datasets.reader.texts import lewm_table
from manipkit.runtime.batches import batched
from manipkit.runtime.findings import Fault, Findings
from manipkit.runtime.progress import Progress
from manipkit.runtime.workers import run_jobs
from manipkit.validation.lewm.episodes import ShardCheck
from manipkit.validation.lewm.h5 import check_outline
from manipkit.validation.metadata import check_total

_NULLABLE = ("first_success_step", "solved_step")


def check_lewm(
    dataset: Dataset, sound_videos: np.ndarray, findings: Findings, every_frame: bool, workers: int, progress: Progress
) -> None:
    """It relies on the frame table having passed the checks that every layout gets."""
    episodes = _read_episodes(dataset)
    check_total(dataset, "solved_episodes", (sum(row["solved"] for row in episodes),), findings)
    threshold = dataset.stated.get("success_threshold")
    if type(threshold) is not float or not 0 < threshold < 1:
        raise Fault("info-invalid", repr(threshold), "a coverage", INFO_PATH, feature="success_threshold")
    said, friction = dataset.stated.get("contact_friction"), episodes[0]["contact_friction"]
    if not isinstance(said, int | float) or abs(said - friction) > 1e-6 * friction:
        findings.add("lewm-derived", repr(said), f"{friction:g}", file=INFO_PATH, feature="contact_friction")
    with findings.catching():
        _check_plans(dataset, episodes, findings)
    with findings.catching():
        _check_narratives(dataset, findings)
    expected = {schema.frames_path(schema.VIDEO_CONFIG, index) for index in dataset.episodes.index.tolist()}
    for name in sorted(set(matching(dataset.root, f"data/{schema.VIDEO_CONFIG}/*.parquet")) - expected):
        findings.add("file-stray", "a file that no episode refers to", "no such file", file=name)

    with_h5 = False
    with findings.catching():
        check_outline(dataset.root, dataset.episodes.length)
        with_h5 = True
    shards = zip(batched(episodes, SHARD_EPISODES), batched(sound_videos.tolist(), SHARD_EPISODES), strict=True)
    jobs = [ShardCheck(dataset.root, rows, threshold, with_h5, videos, every_frame) for rows, videos in shards]
    with contextlib.closing(run_jobs(jobs, workers, warm_up=False)) as results:
        for done, faults in enumerate(results, 1):
            for fault in faults:
                findings.take(fault)
            progress("Checking shards", done, len(jobs))


def _read_episodes(dataset: Dataset) -> list[dict[str, Any]]:
    rows = lewm_table(dataset, "episodes").to_pylist()
    for row in rows:
        for name, value in row.items():
            values = value if isinstance(value, list) else [value]
            if any(
                (each is None and name not in _NULLABLE) or (type(each) is float and not abs(each) < 1e30)
                for each in values
            ):
                raise Fault(
                    "episode-table", value, "a value", dataset.episodes.file, row["episode_index"], feature=name
                )
    return rows


def _check_plans(dataset: Dataset, episodes: list[dict[str, Any]], findings: Findings) -> None:
    plans, file = collections.defaultdict(list), schema.TABLE_PATH.format(table="plans")
    for plan in lewm_table(dataset, "plans").select(["episode_index", "plan_index"]).to_pylist():
        plans[plan["episode_index"]].append(plan["plan_index"])
    for row in episodes:
        own = plans.pop(row["episode_index"], [])
        if len(own) != row["bouts"] or own != list(range(len(own))):
            findings.add(
                "lewm-plan", f"plans {own}", f"{row['bouts']}, from 0", file=file, episode=row["episode_index"]
            )
    for index in plans:
        findings.add("lewm-plan", f"plans of episode {index}", "no such episode", file=file)


def _check_narratives(dataset: Dataset, findings: Findings) -> None:
    rows, file = lewm_table(dataset, "narratives").to_pylist(), schema.TABLE_PATH.format(table="narratives")
    told = collections.Counter(
        row["episode_index"] for row in rows if row["kind"] == "auto" and (row["text"] or "").strip()
    )
    for index in (index for index in dataset.episodes.index.tolist() if told[index] != 1):
        findings.add("lewm-narrative", told[index], "one of kind auto", file=file, episode=index)
