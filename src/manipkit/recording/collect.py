"""`manipkit collect`."""

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from manipkit.core.errors import UsageError, check_count, unknown
from manipkit.core.paths import user_path
from manipkit.core.progress import Progress, silent
from manipkit.core.seeding import seed_sequence
from manipkit.policies.player import Player, PolicySpec
from manipkit.recording.layouts import layout_type
from manipkit.recording.layouts.base import SizeSpec
from manipkit.recording.recipes import recipe_for
from manipkit.recording.recorder import Recorded, record
from manipkit.world.episode import Episode
from manipkit.world.jobs import Job, workers_for
from manipkit.world.task import Until

MOST_EPISODES = 10_000_000


def collect(
    task: str,
    out: str | os.PathLike[str],
    *,
    episodes: int = 100,
    format: str = "lerobot",
    seed: str | int | None = None,
    size: SizeSpec = None,
    until: Until | None = None,
    policy: PolicySpec = "expert",
    solved_only: bool = False,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> Recorded:
    """Record episodes as a dataset in the folder `out`, or resume or extend the one that is there.

    `settings` are the task's `gym.make` keywords. The rest are the options of `manipkit collect`.
    """
    check_count("episodes", episodes, 1, MOST_EPISODES)
    if until is not None and until not in get_args(Until):
        raise unknown("until", until, get_args(Until))
    player = Player(task, policy, settings, on_cluster=ray is not None)
    if until == "solved" and player.task.ends_itself:
        raise UsageError(f"An episode of {task} runs until the env ends it. Leave out --until.")
    layout = layout_type(format)(player.task, size)
    recipe = recipe_for(
        task,
        layout,
        player.horizon,
        format=format,
        policy=player.policy_name,
        planner=player.planner,
        seed=seed,
        until=until,
        solved_only=solved_only,
    )

    def source(held: int, last: Episode | None) -> Iterable[Job]:
        start = operator.indexOf(seed_sequence(recipe.seed), last.seed) + 1 if last else 0
        return player.jobs(seed_sequence(recipe.seed), recipe.until, start, None if solved_only else episodes)

    return record(user_path(out), recipe, layout, source, episodes, workers_for(player.task, workers), progress, ray)
