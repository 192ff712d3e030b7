"""The recipe of a new recording, whoever or whatever acts in it."""

from manipkit.datasets.manifest import Recipe
from manipkit.recording.layouts.base import Layout
from manipkit.tasks.stored import stored_settings
from manipkit.world.task import Until


def recipe_for(
    task: str,
    layout: Layout,
    horizon: int,
    *,
    format: str,
    policy: str,
    planner: str,
    seed: str | int | None,
    until: Until | None = None,
    solved_only: bool = False,
) -> Recipe:
    return Recipe(
        task=task,
        settings=stored_settings(layout.task),
        max_episode_steps=horizon,
        policy=policy,
        planner=planner,
        seed=task if seed is None else str(seed),
        until="horizon" if layout.task.ends_itself else until or layout.default_until,
        solved_only=solved_only,
        format=format,
        size=layout.size,
    )
