"""One of a dataset's tasks, as the dataset stores it."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manipkit.datasets.manifest import Manifest, TaskDescription, TaskRecipe
from manipkit.storage.archive import first_shard_of_task, stored_episodes
from manipkit.world.episode import Episode


@dataclass(frozen=True)
class StoredTask:
    """What a dataset says of one of its tasks, and where that task's files and episodes are."""

    root: Path
    """The dataset's folder."""
    manifest: Manifest
    recipe: TaskRecipe
    description: TaskDescription | None
    """The task as it was when it was recorded. Format 1 has no description, and relies on the installed task."""

    @property
    def name(self) -> str:
        """The task's name, or the id of a third-party Gymnasium env."""
        return self.recipe.task

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the task was recorded with."""
        return self.recipe.settings

    def first_episodes(self, count: int) -> list[Episode]:
        """Read up to `count` of the task's first episodes. Among several tasks, one may not have any yet."""
        if self.manifest.recipe.has_several_tasks:
            return first_shard_of_task(self.root, self.name)[:count]
        return list(itertools.islice(stored_episodes(self.root, self.manifest), count))


def stored_tasks(root: Path, manifest: Manifest) -> list[StoredTask]:
    """List the tasks of the dataset in `root`, in the order in which they take turns."""
    pairs = itertools.zip_longest(manifest.recipe.tasks, manifest.descriptions)
    return [StoredTask(root, manifest, recipe, description) for recipe, description in pairs]
