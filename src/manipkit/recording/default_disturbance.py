"""Chooses whether an expert is pushed off its path while it is recorded, if the user does not say.

docs/benchmarks.md has the measurement for each task. Pushes are on where they make a clone clearly better, and the
expert still solves 97% of the episodes.
"""

from collections.abc import Mapping
from typing import Any

from manipkit.datasets.manifest import Manifest

_KEY = "disturbance"
_STYLE_THAT_GAINS = {"lift-bottle": "direct", "put-in-drawer": "human"}  # Each is its task's default style.


def with_default_disturbance(task: str, keywords: Mapping[str, Any], manifest: Manifest | None) -> dict[str, Any]:
    """Add a task's default to the user's keywords. A dataset that was begun without pushes goes on without them."""
    style = _STYLE_THAT_GAINS.get(task)
    gains = style is not None and keywords.get("style", style) == style and keywords.get("action_mode") != "torque"
    recipes = [] if manifest is None else manifest.recipe.tasks
    began_calm = any(recipe.task == task and not recipe.settings.get(_KEY) for recipe in recipes)
    return {_KEY: 1, **keywords} if gains and not began_calm else dict(keywords)
