"""`manipkit eval`: roll out a policy on a range of seeds, and report its success rate."""

import contextlib
import math
import os
import statistics
from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol, runtime_checkable

from manipkit.files.json_files import write_json
from manipkit.files.paths import output_file
from manipkit.policies.lineup import line_up
from manipkit.policies.player import Player, PolicySpec
from manipkit.registry.entries import ALL_TASKS
from manipkit.runtime.batches import batched
from manipkit.runtime.cluster import job_runner
from manipkit.runtime.errors import check_count
from manipkit.runtime.progress import Progress, no_progress
from manipkit.runtime.provenance import versions
from manipkit.runtime.seeding import NUM_EVALUATION_SEEDS
from manipkit.storage.jobs import PAUSE, Job, workers_for
from manipkit.storage.settings import shareable_settings
from manipkit.storage.summary import Summary, summarize_until_solved
from manipkit.tasks.selection import TaskSpec, keywords_of_tasks, task_names
from manipkit.world.task import Task

_MAX_FIRST_SEED = 2**62

_EpisodeRow = dict[str, Any]
"""One episode's entry under `per_episode` in the report."""


@runtime_checkable
class _ReportsMeans(Protocol):
    """A task that wants the means of some figures of its `summarize` reported."""

    averaged_figures: tuple[str, ...]


def evaluate(
    task: TaskSpec,
    *,
    policy: PolicySpec = "expert",
    episodes: int = 100,
    first_seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    blank_cameras: bool = False,
    report: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Roll out a policy for one episode on each seed, and report how often it solves the task.

    An episode runs until it is solved or reaches the horizon. In a task that is judged by its last state, such as the
    lift, every episode runs to the horizon.

    Args:
        task: A task's name, or any Gymnasium id. Several are given as a list, or with commas between them. `"all"` is
            every arm task that can be played with these settings.
        policy: `"expert"`, `"random"`, a shipped policy's name, a checkpoint's folder, `"module:callable"`, a function
            from a batch of observations to a batch of actions, or an object with such an `act` method.
        episodes: The number of episodes of each task, up to 100,000.
        first_seed: The seed of the first episode. The others count up from it. No dataset uses a seed under 100,000.
        settings: The `gym.make` keywords. Each goes to the tasks that have such a setting.
        blank_cameras: Whether to show a checkpoint black images, to find out how much it relies on its cameras.
        report: A file to write the report to, as JSON.
        workers: The number of processes. The default is one for each core.
        ray: The address of a Ray cluster to use in place of this machine's workers.
        progress: A function to call as episodes finish.

    Returns:
        The report. `success_rate` is the share of solved episodes, from 0 to 1, and `per_episode` has a row for each
        seed. For a list of tasks, `per_task` has such a report of each, and `success_rate` is their mean.
        docs/commands.md describes the other keys.

    Raises:
        UsageError: An argument is invalid, or the policy failed.
    """
    check_count("episodes", episodes, 1, NUM_EVALUATION_SEEDS)
    check_count("first_seed", first_seed, 0, _MAX_FIRST_SEED)
    report_path = None if report is None else output_file(report)
    keywords_by_task = keywords_of_tasks(task_names(task), settings or {})
    players, left_out = line_up(
        keywords_by_task,
        policy,
        may_leave_out=task == ALL_TASKS,
        blank_cameras=blank_cameras,
        on_cluster=ray is not None,
    )

    seeds = range(first_seed, first_seed + episodes)
    summaries = _roll_out(players, seeds, workers, ray, progress)
    reports = {name: _task_report(name, players[name], blank_cameras, summaries[name]) for name in players}
    is_one_name = isinstance(task, str) and task.strip() in reports
    result = next(iter(reports.values())) if is_one_name else _report_of_several(reports, left_out)
    if report_path is not None:
        write_json(report_path, result)
    return result


def wilson_interval(successes: int, trials: int) -> list[float]:
    """Compute the 95% Wilson score interval of a success rate.

    Unlike the normal approximation, this interval does not shrink to a point at a rate of 0 or 100%.

    Returns:
        The lower and the upper bound, from 0 to 1.
    """
    z = statistics.NormalDist().inv_cdf(0.975)
    z_squared = z * z
    failures = trials - successes
    center = (successes + z_squared / 2) / (trials + z_squared)
    half_width = z * math.sqrt(successes * failures / trials + z_squared / 4) / (trials + z_squared)

    # Rounding would leave the bounds just off 0 and 1.
    lower = center - half_width if successes > 0 else 0.0
    upper = center + half_width if failures > 0 else 1.0
    return [lower, upper]


def _roll_out(
    players: Mapping[str, Player], seeds: range, workers: int | None, cluster: str | None, progress: Progress
) -> dict[str, list[Summary]]:
    """Play an episode of each task on each seed, and return each task's summaries in the order of the seeds."""
    summary_jobs = (
        partial(_run_and_summarize, player.task, job)
        for player in players.values()
        for job in player.jobs(seeds, player.task.ending.until)
        if job is not PAUSE
    )
    workers = workers_for([player.task for player in players.values()], workers)
    total = len(players) * len(seeds)

    summaries: list[Summary] = []
    progress("Evaluating", 0, total)
    with job_runner(workers, cluster) as runner, contextlib.closing(runner(summary_jobs)) as batches:
        for batch in batches:
            summaries += batch
            progress("Evaluating", len(summaries), total)
    return dict(zip(players, batched(summaries, len(seeds)), strict=True))


def _task_report(name: str, player: Player, blank_cameras: bool, summaries: list[Summary]) -> dict[str, Any]:
    rows = [summary.row for summary in summaries]
    return {
        "task": name,
        "settings": shareable_settings(player.task.settings),
        "max_episode_steps": player.horizon,
        "policy": player.policy_name,
        "planner": player.policy_revision,
        "blank_cameras": blank_cameras,
        "first_seed": int(rows[0]["seed"]),
        **_success_statistics(rows),
        **_task_statistics(player.task, summaries),
        "versions": dict(versions()),
        "per_episode": rows,
    }


def _report_of_several(reports: dict[str, dict[str, Any]], left_out: dict[str, str]) -> dict[str, Any]:
    """Put the reports of several tasks under their mean. Every task has played the same seeds."""
    first = next(iter(reports.values()))
    return {
        "tasks": list(reports),
        "policy": first["policy"],
        "first_seed": first["first_seed"],
        "episodes": first["episodes"],
        "success_rate": statistics.fmean(report["success_rate"] for report in reports.values()),
        "left_out": left_out,
        "versions": dict(versions()),
        "per_task": reports,
    }


def _run_and_summarize(task: Task, job: Job) -> list[Summary]:
    """Run a job in a worker, so that only the summaries travel back, and not the episodes."""
    return [summarize_until_solved(task, episode) for episode in job()]


def _success_statistics(rows: list[_EpisodeRow]) -> dict[str, Any]:
    """Compute the figures that the report has for every task."""
    solved_steps = [row["solved_step"] for row in rows if row["solved"]]
    return {
        "episodes": len(rows),
        "success_rate": len(solved_steps) / len(rows),
        "success_rate_interval": wilson_interval(len(solved_steps), len(rows)),
        "median_solved_step": statistics.median(solved_steps) if solved_steps else None,
        "benchmark_success_rate": statistics.fmean(row["first_success_step"] is not None for row in rows),
        "invalid_episodes": sum(not row["valid"] for row in rows),
    }


def _task_statistics(task: Task, summaries: list[Summary]) -> dict[str, Any]:
    """Give the rate of each of the task's milestones and flags, and any means that it asks for."""

    def mean(key: str) -> float:
        return statistics.fmean(summary.row[key] for summary in summaries)

    first = summaries[0]
    figures: dict[str, Any] = {"milestone_rates": {name: mean(name) for name in first.milestones}}
    figures |= {f"{name}_rate": mean(name) for name in first.flags}
    if isinstance(task, _ReportsMeans):
        figures |= {f"mean_{name}": mean(name) for name in task.averaged_figures}
    return figures
