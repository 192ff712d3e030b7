"""Builds the recipe of a recording: every choice that decides its content, apart from the number of episodes."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from manipkit.datasets.manifest import Recipe, TaskRecipe
from manipkit.recording.layouts.base import Layout
from manipkit.runtime.seeding import SeedSpace, default_seed_space
from manipkit.storage.settings import stored_settings
from manipkit.world.task import Ending, Task, Until


@runtime_checkable
class _ChoosesUntil(Protocol):
    """A task that says how long its demonstrations should be."""

    demonstrations_until: Until


def make_recipe(
    layout: Layout,
    horizons: Mapping[str, int],
    *,
    format: str,
    policy: str,
    planners: Mapping[str, str],
    seed: str | int | None,
    seed_space: SeedSpace | None = None,
    until: Until | None = None,
    solved_only: bool = False,
) -> Recipe:
    """Build the recipe of a recording, filling in the defaults.

    Args:
        layout: The dataset's layout, which holds the tasks and the image size.
        horizons: The greatest number of steps in an episode, by the name of each task.
        format: The layout's name.
        policy: The policy's name.
        planners: The policy's exact version in each task, such as an expert's revision or a checkpoint's hash.
        seed: The text that names the sequence of episode seeds. The default is the tasks' names.
        seed_space: The rule that turns that text into seeds. The default is the one for a new dataset, so a caller
            that resumes a dataset must use that dataset's seed space instead.
        until: When an episode ends. The default is the layout's. A third-party env always ends its own episodes.
        solved_only: Whether unsolved episodes are left out.
    """
    seed_text = ",".join(layout.tasks) if seed is None else str(seed)
    if seed_space is None:
        seed_space = default_seed_space(seed_text)

    task_recipes = [
        TaskRecipe(
            task=name,
            settings=stored_settings(task),
            max_episode_steps=horizons[name],
            planner=planners[name],
            until=_until(task, layout, until),
        )
        for name, task in layout.tasks.items()
    ]
    return Recipe(
        tasks=task_recipes,
        policy=policy,
        seed=seed_text,
        seed_space=seed_space,
        solved_only=solved_only,
        format=format,
        size=layout.size,
        form=layout.form,
    )


def _until(task: Task, layout: Layout, requested: Until | None) -> Until:
    """By default, record as long as the task judges an episode, unless the layout needs it to reach the horizon."""
    if task.ending is Ending.BY_ITSELF:
        return "horizon"
    if requested is not None:
        return requested
    if layout.default_until == "horizon":
        return "horizon"
    return task.demonstrations_until if isinstance(task, _ChoosesUntil) else task.ending.until
