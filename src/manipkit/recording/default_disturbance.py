"""Chooses whether an expert is pushed off its path while it is recorded, if the user does not say.

docs/benchmarks.md has the measurement for each task. Pushes are on where they make a clone clearly better and cost the
expert no episode. They make a clone of the `human` style worse, and that style's paths vary by themselves.
"""

from collections.abc import Mapping
from typing import Any

from manipkit.datasets.manifest import Manifest

_KEY = "disturbance"
_DISTURBED_TASKS = ("lift-bottle",)


def with_default_disturbance(task: str, keywords: Mapping[str, Any], manifest: Manifest | None) -> dict[str, Any]:
    """Add a task's default to the user's keywords. A dataset that was begun without pushes goes on without them."""
    gains = task in _DISTURBED_TASKS and keywords.get("style") != "human" and keywords.get("action_mode") != "torque"
    began_calm = manifest is not None and not any(
        recipe.settings.get(_KEY) for recipe in manifest.recipe.tasks if recipe.task == task
    )
    return {_KEY: 1, **keywords} if gains and not began_calm else dict(keywords)
