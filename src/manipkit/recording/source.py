"""Where a recording's episodes come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from manipkit.datasets.manifest import Manifest
from manipkit.recording.redrawing import up_to_date
from manipkit.runtime.errors import UsageError
from manipkit.runtime.maths_library import maths_fingerprint
from manipkit.storage.archive import episodes_of_shard
from manipkit.storage.jobs import Job, Pace
from manipkit.storage.task_changes import task_change
from manipkit.storage.tasks import stored_settings
from manipkit.validation.as_written import writing_change
from manipkit.world.episode import Episode
from manipkit.world.task import Task


class Source(ABC):
    """A policy, another dataset, or a person."""

    @abstractmethod
    def refuse_to_mix(self, root: Path, manifest: Manifest) -> None:
        """Raise unless the episodes that the folder holds are ones that this source would have given."""

    @abstractmethod
    def jobs(self, held: int, last: Episode | None, pace: Pace) -> Iterable[Job | None]:
        """Yield the jobs that make the episodes after the `held` ones, which end with `last`, and any `PAUSE`."""

    def held_episodes(self, task: Task, root: Path, manifest: Manifest, shard: int) -> list[Episode]:
        """Give the episodes of one of the folder's shards, with what format 1 did not store."""
        return [up_to_date(task, episode) for episode in episodes_of_shard(root, manifest, shard)]

    def options(self, task: Task) -> dict[str, Any]:
        """Give the task's settings that differ from its defaults."""
        return stored_settings(task, without_defaults=True)

    def sign(self, manifest: Manifest) -> None:
        """Note in the manifest how the episodes that it has given were made."""
        manifest.maths = sorted({*manifest.maths, maths_fingerprint()})


def refuse_another_task(task: Task, root: Path, manifest: Manifest) -> None:
    """Refuse to add to a dataset whose task has been edited since."""
    change = task_change(task, root, manifest) or writing_change(task, root, manifest)
    if change:
        raise UsageError(
            f"The task {manifest.recipe.task} has changed since {root} was recorded: {change}. Give another folder."
        )
