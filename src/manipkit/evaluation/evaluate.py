"""`manipkit eval`."""

import contextlib
import math
import os
import statistics
from collections.abc import Mapping
from functools import partial
from typing import Any

from manipkit.files.json_files import write_json
from manipkit.files.paths import output_file
from manipkit.policies.player import Player, PolicySpec
from manipkit.runtime.cluster import runner_for
from manipkit.runtime.errors import check_count
from manipkit.runtime.progress import Progress, silent
from manipkit.runtime.provenance import versions
from manipkit.runtime.seeding import EVALUATION_SEEDS
from manipkit.storage.jobs import PAUSE, Job, workers_for
from manipkit.storage.tasks import shareable_settings
from manipkit.world.episode import outcome
from manipkit.world.task import Task


def evaluate(
    task: str,
    *,
    policy: PolicySpec = "expert",
    episodes: int = 100,
    first_seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    blank_cameras: bool = False,
    report: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Play one episode on each seed from `first_seed`, until it is solved or reaches the horizon.

    Returns the report, and writes it as JSON to the file `report` if one is given.
    """
    check_count("episodes", episodes, 1, EVALUATION_SEEDS)
    check_count("first_seed", first_seed, 0, 2**62)
    report_path = None if report is None else output_file(report)
    player = Player(task, policy, settings, blank_cameras, on_cluster=ray is not None)

    rows: list[dict[str, Any]] = []
    jobs = player.jobs(range(first_seed, first_seed + episodes), player.task.judged_until)
    summaries = (partial(_summarise, player.task, job) for job in jobs if job is not PAUSE)
    progress("Evaluating", 0, episodes)
    with (
        runner_for(workers_for(player.task, workers), ray) as runner,
        contextlib.closing(runner(summaries)) as results,
    ):
        for batch in results:
            rows += batch
            progress("Evaluating", len(rows), episodes)

    steps = [row["solved_step"] for row in rows if row["solved"]]
    result = {
        "task": task,
        "settings": shareable_settings(player.task.settings),
        "max_episode_steps": player.horizon,
        "policy": player.policy_name,
        "planner": player.planner,
        "blank_cameras": blank_cameras,
        "first_seed": int(first_seed),
        "episodes": len(rows),
        "success_rate": len(steps) / len(rows),
        "success_rate_interval": wilson_interval(len(steps), len(rows)),
        "median_solved_step": statistics.median(steps) if steps else None,
        "benchmark_success_rate": statistics.fmean(row["first_success_step"] is not None for row in rows),
        "invalid_episodes": sum(not row["valid"] for row in rows),
        "milestone_rates": {name: statistics.fmean(row[name] for row in rows) for name in player.task.milestones},
        **{f"{name}_rate": statistics.fmean(row[name] for row in rows) for name in player.task.counted},
        **{f"mean_{name}": statistics.fmean(row[name] for row in rows) for name in player.task.averaged},
        "versions": dict(versions()),
        "per_episode": rows,
    }
    if report_path:
        write_json(report_path, result)
    return result


def wilson_interval(successes: int, trials: int) -> list[float]:
    """95%. Unlike the normal approximation, it stays honest at 0 and at 100%."""
    z = statistics.NormalDist().inv_cdf(0.975)
    middle = (successes + z * z / 2) / (trials + z * z)
    half = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return [middle - half if successes else 0.0, middle + half if successes < trials else 1.0]


def _summarise(task: Task, job: Job) -> list[dict[str, Any]]:
    return [outcome(task, episode) for episode in job()]
