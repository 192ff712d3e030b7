"""The recipe of a new recording, whoever or whatever acts in it."""

from manipkit.datasets.manifest import Recipe
from manipkit.recording.layouts.base import Layout
from manipkit.runtime.seeding import SeedSpace, usual_seed_space
from manipkit.storage.tasks import stored_settings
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
    seed_space: SeedSpace | None = None,
    until: Until | None = None,
    solved_only: bool = False,
) -> Recipe:
    """Unless a `seed_space` is given, that of the folder's dataset takes the place of this recipe's when it resumes."""
    text = task if seed is None else str(seed)
    return Recipe(
        task=task,
        settings=stored_settings(layout.task),
        max_episode_steps=horizon,
        policy=policy,
        planner=planner,
        seed=text,
        seed_space=seed_space or usual_seed_space(text),
        until="horizon" if layout.task.ends_itself else until or layout.default_until,
        solved_only=solved_only,
        format=format,
        size=layout.size,
    )
