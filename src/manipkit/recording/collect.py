"""`manipkit collect`."""

import itertools
import operator
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from manipkit.datasets.manifest import Manifest, Recipe, stated_fps
from manipkit.files.paths import user_path
from manipkit.foreign.replay import repeats
from manipkit.foreign.task import ForeignTask
from manipkit.policies.changes import policy_change
from manipkit.policies.player import POLICY_BATCH, Player, PolicySpec
from manipkit.recording.layouts import layout_type
from manipkit.recording.layouts.base import SizeSpec
from manipkit.recording.recipes import recipe_for
from manipkit.recording.recorder import Recorded, record
from manipkit.recording.resume import earlier_manifest
from manipkit.recording.source import Source, refuse_another_task
from manipkit.runtime.errors import UsageError, check_count, unknown
from manipkit.runtime.progress import Progress, silent
from manipkit.runtime.seeding import SeedSpace, seed_sequence
from manipkit.storage.archive import stored_episodes
from manipkit.storage.jobs import Job, Pace, workers_for
from manipkit.world.episode import Episode
from manipkit.world.task import Task, Until

MOST_EPISODES = 10_000_000
HIGHEST_FPS = 10_000
_EXPERT_EPISODES_COMPARED = 4
_FOREIGN_EPISODES_REPLAYED = 8
_LONGEST_REPLAYS_S = 3.0


def collect(
    task: str,
    out: str | os.PathLike[str],
    *,
    episodes: int = 100,
    format: str = "lerobot",
    seed: str | int | None = None,
    seed_space: SeedSpace | None = None,
    size: SizeSpec = None,
    fps: int | None = None,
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
    if seed_space is not None and seed_space not in get_args(SeedSpace):
        raise unknown("seed_space", seed_space, get_args(SeedSpace))
    root = user_path(out)
    earlier = earlier_manifest(root)
    player = Player(task, policy, settings, on_cluster=ray is not None)
    if until == "solved" and player.task.ends_itself:
        raise UsageError(f"An episode of {task} runs until the env ends it. Leave out --until.")
    _settle_rate(player.task, fps, stated_fps(root, earlier) if earlier else None)
    layout = layout_type(format)(player.task, size)
    recipe = recipe_for(
        task,
        layout,
        player.horizon,
        format=format,
        policy=player.policy_name,
        planner=player.planner,
        seed=seed,
        seed_space=seed_space or _inherited_seed_space(player.task, earlier),
        until=until,
        solved_only=solved_only,
    )
    source = _Played(player, recipe, episodes)
    return record(root, recipe, layout, source, episodes, workers_for(player.task, workers), progress, ray)


class _Played(Source):
    """The episodes that a policy plays, one for each seed of the recipe."""

    def __init__(self, player: Player, recipe: Recipe, total: int) -> None:
        self._player = player
        self._recipe = recipe
        self._total = total
        self._repeated: list[bool] = []
        self._replay_s = 0.0

    def refuse_to_mix(self, root: Path, manifest: Manifest) -> None:
        player = self._player
        player.batch_size = manifest.batch_size or POLICY_BATCH
        refuse_another_task(player.task, root, manifest)
        if player.is_known_by_content:
            return
        count = player.batch_size if player.plays_in_fixed_batches else _EXPERT_EPISODES_COMPARED
        stored = {episode.seed: episode for episode in itertools.islice(stored_episodes(root, manifest), count)}
        seeds = self._batch_of(next(iter(stored))) if player.plays_in_fixed_batches else list(stored)
        change = policy_change(player.task, player.policy(), seeds, stored)
        if change:
            raise UsageError(
                f"The policy {player.policy_name} is not the one that acted in {root}: {change}. Give another folder."
            )

    def jobs(self, held: int, last: Episode | None, pace: Pace) -> Iterator[Job | None]:
        start = operator.indexOf(self._seeds(), last.seed) + 1 if last else 0
        stop = None if self._recipe.solved_only else self._total
        task = self._player.task
        for job in self._player.jobs(self._seeds(), self._recipe.until, start, stop, pace, may_shrink_batches=not held):
            if (
                job
                and task.ends_itself
                and len(self._repeated) < _FOREIGN_EPISODES_REPLAYED
                and self._replay_s < _LONGEST_REPLAYS_S
            ):
                # Someone else's env has been played in this process already, so the job only hands its episodes on.
                self._try_to_repeat(job())
            yield job

    def sign(self, manifest: Manifest) -> None:
        super().sign(manifest)
        if self._player.batch_size != POLICY_BATCH:
            manifest.batch_size = self._player.batch_size
        if self._repeated:
            manifest.replays = all(self._repeated) and manifest.replays is not False

    def _try_to_repeat(self, episodes: list[Episode]) -> None:
        started = time.monotonic()
        self._repeated += [repeats(self._player.task, episode) for episode in episodes]
        self._replay_s += time.monotonic() - started

    def _seeds(self) -> Iterator[int]:
        return seed_sequence(self._recipe.seed, self._recipe.seed_space)

    def _batch_of(self, seed: int) -> list[int]:
        place = operator.indexOf(self._seeds(), seed)
        size = self._player.batch_size
        first = place - place % size
        return list(itertools.islice(self._seeds(), first, first + size))


def _settle_rate(task: Task, given: int | None, recorded: int | None) -> None:
    """Someone else's env is recorded at the rate that the user gives, or that its dataset has, or that it states."""
    if given is not None:
        check_count("fps", given, 1, HIGHEST_FPS)
    if isinstance(task, ForeignTask):
        task.fps = given or recorded or task.fps
        if not task.fps:
            raise UsageError(
                f"{task.name} states neither `dt` nor `render_fps`, so its rows cannot be timed. "
                "Give its steps a second with --fps."
            )
    elif given not in (None, task.fps):
        raise UsageError(f"This task runs at {task.fps} steps a second. --fps is for someone else's env.")


def _inherited_seed_space(task: Task, earlier: Manifest | None) -> SeedSpace | None:
    """Give the seed space that the folder's dataset or the env calls for, or None if the usual one will do."""
    if earlier:
        return earlier.recipe.seed_space
    if isinstance(task, ForeignTask) and not task.takes_large_seeds():
        return "31-bit"
    return None
