"""`manipkit collect`: record the episodes of a policy as a dataset."""

import os
from collections.abc import Mapping
from typing import Any, get_args

from manipkit.datasets.manifest import Manifest, stated_fps
from manipkit.files.paths import user_path
from manipkit.foreign.task import ForeignTask
from manipkit.policies.player import Player, PolicySpec
from manipkit.recording.layouts import layout_type
from manipkit.recording.layouts.base import SizeSpec
from manipkit.recording.policy_source import PolicySource
from manipkit.recording.recipes import make_recipe
from manipkit.recording.recorder import Recorded, record
from manipkit.recording.resume import existing_manifest, keywords_to_resume
from manipkit.runtime.errors import UsageError, check_count, unknown_name_error
from manipkit.runtime.progress import Progress, no_progress
from manipkit.runtime.seeding import SeedSpace
from manipkit.storage.jobs import workers_for
from manipkit.tasks.catalog import find_or_adopt
from manipkit.world.task import Ending, Task, Until

_MAX_EPISODES = 10_000_000
_MAX_FPS = 10_000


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
    progress: Progress = no_progress,
) -> Recorded:
    """Record a policy's episodes as a dataset, and validate it.

    If `out` already holds a dataset that was recorded with the same arguments, that dataset is resumed or extended.

    Args:
        task: A task's name, or any Gymnasium id.
        out: The dataset's folder.
        episodes: The number of episodes that the dataset should hold in the end, up to 10,000,000.
        format: The dataset's layout, `"lerobot"` or `"lewm"`.
        seed: Any text, which names the sequence of episode seeds. The default is the task's name.
        seed_space: The rule that turns that text into seeds. The default is the existing dataset's, or `"52-bit"`.
        size: The image size in pixels, as `N`, `"WxH"` or `(W, H)`. The default is the task's.
        fps: The steps a second. For an arm task, this is the setting of that name. For a third-party env, the default
            is the existing dataset's, or the rate that the env declares.
        until: `"solved"` ends an episode once it is solved, and `"horizon"` runs all of its steps. The default is the
            layout's.
        policy: `"expert"`, a shipped policy's name, a checkpoint's folder, `"module:callable"`, a function from a batch
            of observations to a batch of actions, or an object with such an `act` method.
        solved_only: Whether to skip the seeds that the policy does not solve.
        settings: The task's `gym.make` keywords.
        workers: The number of processes. The default is one for each core. It never changes the result.
        ray: The address of a Ray cluster on which to play and encode the episodes.
        progress: A function to call as the work goes on.

    Returns:
        A summary of what the dataset holds.

    Raises:
        UsageError: An argument is invalid, the policy failed, or `out` holds something that cannot be extended.
        IntegrityError: The dataset was written, but did not pass validation.
    """
    check_count("episodes", episodes, 1, _MAX_EPISODES)
    if until is not None and until not in get_args(Until):
        raise unknown_name_error("until", until, get_args(Until))
    if seed_space is not None and seed_space not in get_args(SeedSpace):
        raise unknown_name_error("seed_space", seed_space, get_args(SeedSpace))

    root = user_path(out)
    manifest = existing_manifest(root)
    settings = keywords_to_resume(task, manifest, settings)
    if fps is not None and find_or_adopt(task).is_tabletop:
        settings = _with_fps_setting(settings, fps)
    player = Player(task, policy, settings, on_cluster=ray is not None)
    if until == "solved" and player.task.ending is Ending.BY_ITSELF:
        raise UsageError(
            f"An episode of {task} runs until the env ends it, so it cannot stop early. Leave out --until."
        )

    dataset_fps = None if manifest is None else stated_fps(root, manifest)
    player.task = _with_fps(player.task, fps, dataset_fps)
    layout = layout_type(format)(player.task, size)
    if seed_space is None:
        seed_space = _required_seed_space(player.task, manifest)
    recipe = make_recipe(
        task,
        layout,
        player.horizon,
        format=format,
        policy=player.policy_name,
        planner=player.policy_revision,
        seed=seed,
        seed_space=seed_space,
        until=until,
        solved_only=solved_only,
    )
    source = PolicySource(player, recipe, episodes)
    return record(root, recipe, layout, source, episodes, workers_for(player.task, workers), progress, ray)


def _with_fps_setting(settings: Mapping[str, Any], fps: int) -> dict[str, Any]:
    if settings.get("fps") not in (None, fps):
        raise UsageError(f"The rate is given as {fps} and as {settings['fps']}. Give it once.")
    return {**settings, "fps": fps}


def _with_fps(task: Task, requested_fps: int | None, dataset_fps: int | None) -> Task:
    """Give a third-party env the user's rate, or else the existing dataset's, or leave the one that it declares."""
    if requested_fps is not None:
        check_count("fps", requested_fps, 1, _MAX_FPS)

    if not isinstance(task, ForeignTask):
        if requested_fps not in (None, task.fps):
            raise UsageError(f"This task runs at {task.fps} steps a second. That rate is fixed, so leave --fps out.")
        return task

    fps = requested_fps or dataset_fps or task.fps
    if not fps:
        raise UsageError(
            f"{task.env.name} declares neither `dt` nor `render_fps`, so its frames cannot be given timestamps. "
            "Give its number of steps a second with --fps."
        )
    return task.with_fps(fps)


def _required_seed_space(task: Task, manifest: Manifest | None) -> SeedSpace | None:
    """Return the seed space that the existing dataset or the env requires, or None if the default will do."""
    if manifest is not None:
        return manifest.recipe.seed_space
    if isinstance(task, ForeignTask) and not task.env.takes_large_seeds():
        return "31-bit"
    return None
