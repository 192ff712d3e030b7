"""`manipkit eval`: roll out a policy on a range of seeds, and report how often and why it fails."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from manipkit.evaluation.conditions import AxisSpec, Plan
from manipkit.evaluation.filming import Filming
from manipkit.evaluation.playing import playing
from manipkit.evaluation.results import report_of_several, task_report
from manipkit.files.json_files import write_json
from manipkit.files.paths import output_file, user_path, write_atomically
from manipkit.files.settings_file import with_settings_file
from manipkit.policies.lineup import line_up
from manipkit.policies.player import Player, PolicySpec, open_policy
from manipkit.recording.like.notes import Note
from manipkit.recording.like.origin import find_origin
from manipkit.registry.entries import ALL_TASKS
from manipkit.runtime.errors import UsageError, check_count
from manipkit.runtime.progress import Progress, no_progress
from manipkit.runtime.seeding import NUM_EVALUATION_SEEDS
from manipkit.tasks.selection import TaskSpec, keywords_of_tasks, task_names

_MAX_FIRST_SEED = 2**62


def evaluate(
    task: TaskSpec,
    *,
    policy: PolicySpec = "expert",
    episodes: int = 100,
    first_seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    settings_file: str | os.PathLike[str] | None = None,
    like: str | os.PathLike[str] | None = None,
    camera_places: Mapping[str, str] | None = None,
    vary: AxisSpec = None,
    blank_cameras: bool = False,
    videos: str | os.PathLike[str] | None = None,
    max_videos: int = 50,
    html: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    announce: Callable[[Note], None] = lambda _: None,
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Roll out a policy for one episode on each seed, and report how often it solves the task.

    An episode runs until it is solved or reaches the horizon. In a task that is judged by its last state, such as the
    lift, every episode runs to the horizon. If an evaluation is stopped, the same call resumes it.

    Args:
        task: A task's name, or any Gymnasium id. Several are given as a list, or with commas between them. `"all"` is
            every arm task that can be played with these settings.
        policy: `"expert"`, `"random"`, a shipped policy's name, the folder of a checkpoint of manipkit's or of
            LeRobot's, a LeRobot policy's Hub id, `"module:callable"`, a function from a batch of observations to a
            batch of actions, or an object with such an `act` method.
        episodes: The number of episodes of each task, and of each variation of it, up to 100,000.
        first_seed: The seed of the first episode. The others count up from it. No dataset uses a seed under 100,000.
        settings: The `gym.make` keywords. Each goes to the tasks that have such a setting.
        settings_file: A JSON file of more keywords, such as `view` saves with `like`. Those in `settings` win.
        like: The LeRobot dataset whose robot, rate, units and cameras the policy knows. For a LeRobot checkpoint, the
            default is the one that it was trained on, if that is on this machine.
        camera_places: The place of some of that dataset's cameras by name, such as `{"phone": "wrist"}`.
        vary: The axes to vary one at a time on the same seeds, such as `"camera-pose,lighting"`, or `"all"`.
        blank_cameras: Whether to show a checkpoint black images, to find out how much it relies on its cameras.
        videos: A folder into which the failures and a few successes are filmed.
        max_videos: How many of each task's failures are filmed at most.
        html: A file to write the results to, as one web page.
        report: A file to write the report to, as JSON.
        announce: Is called with each part of the set-up that was matched or guessed, before the episodes start.
        workers: The number of processes. The default is one for each core.
        ray: The address of a Ray cluster to use in place of this machine's workers.
        progress: A function to call as episodes finish.

    Returns:
        The report. `success_rate` is the share of solved episodes, from 0 to 1, and `per_episode` has a row for each
        seed. For a list of tasks, `per_task` has such a report of each, and `success_rate` is their mean.
        docs/evaluation.md describes the other keys.

    Raises:
        UsageError: An argument is invalid, or the policy failed.
    """
    check_count("episodes", episodes, 1, NUM_EVALUATION_SEEDS)
    check_count("first_seed", first_seed, 0, _MAX_FIRST_SEED)
    check_count("max_videos", max_videos, 0, NUM_EVALUATION_SEEDS)
    report_path = None if report is None else output_file(report)
    page_path = None if html is None else output_file(html, ".html")
    if page_path is not None and page_path == report_path:
        raise UsageError(f"{page_path} is given as --html and as --report. Give each a file of its own.")

    names = task_names(task)
    settings = with_settings_file(settings_file, settings)
    keywords_by_task = keywords_of_tasks(names, settings)
    policy = open_policy(policy)
    origin, notes = find_origin(policy, like, names, settings, camera_places or {})
    for note in notes:
        announce(note)
    options: dict[str, Any] = {"blank_cameras": blank_cameras, "on_cluster": ray is not None, "origin": origin}
    players, left_out = line_up(keywords_by_task, policy, may_leave_out=task == ALL_TASKS, **options)
    plan = Plan(players, vary, lambda name, changes: Player(name, policy, keywords_by_task[name] | changes, **options))

    filming = Filming(None if videos is None else user_path(videos), max_videos, makes_strips=page_path is not None)
    for name, player in players.items():
        filming.check_can_film(name, player)

    with playing(plan, range(first_seed, first_seed + episodes), filming, workers, ray, progress) as results:
        reports = {name: task_report(name, plan, results) for name in players}
        is_one_name = isinstance(task, str) and task.strip() in reports
        result = next(iter(reports.values())) if is_one_name else report_of_several(reports, left_out)
        if notes:
            result = result | {"setup": [note.text for note in notes]}
        if report_path is not None:
            write_json(report_path, result)
        if page_path is not None:
            from manipkit.evaluation.page import render_page

            write_atomically(page_path, render_page(result, results).encode(errors="replace"))
    return result
