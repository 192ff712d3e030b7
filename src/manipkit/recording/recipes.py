"""Builds the recipe of a recording: every choice that decides its content, apart from the number of episodes."""

from typing import Protocol, runtime_checkable

from manipkit.datasets.manifest import Recipe
from manipkit.recording.layouts.base import Layout
from manipkit.runtime.seeding import SeedSpace, default_seed_space
from manipkit.storage.settings import stored_settings
from manipkit.world.task import Ending, Until


@runtime_checkable
class _ChoosesUntil(Protocol):
    """A task that says how long its demonstrations should be."""

    demonstrations_until: Until


def make_recipe(
    task: str,
    layout: Layout,
    horizon: int,
    *,
    format: str,
    policy: str,
    planner: str,
    seed: str | int | None,
    seed_space: SeedSpace | None = None,
    until: Until | None = None,
    solved_only: bool = False,
) -> Recipe:
    """Build the recipe of a recording, filling in the defaults.

    Args:
        task: The task's name, as the user gave it.
        layout: The dataset's layout, which holds the task and the image size.
        horizon: The greatest number of steps in an episode.
        format: The layout's name.
        policy: The policy's name.
        planner: The policy's exact version, such as an expert's revision or a checkpoint's hash.
        seed: The text that names the sequence of episode seeds. The default is the task's name.
        seed_space: The rule that turns that text into seeds. The default is the one for a new dataset, so a caller
            that resumes a dataset must use that dataset's seed space instead.
        until: When an episode ends. The default is the layout's. A third-party env always ends its own episodes.
        solved_only: Whether unsolved episodes are left out.
    """
    seed_text = task if seed is None else str(seed)
    if seed_space is None:
        seed_space = default_seed_space(seed_text)

    if layout.task.ending is Ending.BY_ITSELF:
        until = "horizon"
    elif until is None:
        until = _default_until(layout)

    return Recipe(
        task=task,
        settings=stored_settings(layout.task),
        max_episode_steps=horizon,
        policy=policy,
        planner=planner,
        seed=seed_text,
        seed_space=seed_space,
        until=until,
        solved_only=solved_only,
        format=format,
        size=layout.size,
    )


def _default_until(layout: Layout) -> Until:
    """Record as long as the task judges an episode, unless the layout needs every episode to reach the horizon."""
    if layout.default_until == "horizon":
        return "horizon"
    task = layout.task
    return task.demonstrations_until if isinstance(task, _ChoosesUntil) else task.ending.until
