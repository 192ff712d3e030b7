"""A task as a dataset or a checkpoint stores it, with the files that its settings name, so that it works anywhere."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from manipkit.core.errors import UsageError
from manipkit.core.parcels import Parcel, sha256_of
from manipkit.datasets.manifest import OWN_FOLDER, Recipe
from manipkit.tasks.catalog import find_or_adopt, make_task, task_type
from manipkit.world.task import Task

_DIFFERENCES_SHOWN = 5


def task_of(recipe: Recipe, root: Path, changes: Mapping[str, Any] | None = None) -> Task:
    """The task that the dataset in `root` was recorded in."""
    entry, changes = find_or_adopt(recipe.task), changes or {}
    if entry.is_foreign:
        return make_task(entry.env_id, {**recipe.settings, **changes})
    kind = task_type(entry.env_id)
    return make_task(entry.env_id, kind.overlaid(with_carried_files(kind, recipe.settings, root / OWN_FOLDER), changes))


def refuse_other_episodes(recorded: Task, changed: Task, changes: Mapping[str, Any]) -> None:
    for key in changes.keys() - set(changed.looks):
        if getattr(recorded.settings, key, None) != getattr(changed.settings, key):
            raise UsageError(
                f"Another {key} would change the episodes, which are only replayed. Use collect for that. "
                f"These can be set: {', '.join(changed.looks)}."
            )


def carried_files(task: Task) -> dict[str, tuple[str, Parcel]]:
    """For each such setting, a name that tells one content from another, and the file."""
    return {key: (f"{key}-{file.digest[:16]}{file.suffix}", file) for key, file in task.files().items()}


def stored_settings(task: Task) -> dict[str, Any]:
    stored = task.settings.model_dump(mode="json", fallback=repr)
    for key, given in task.settings if task.ends_itself else ():
        if repr(stored[key]) != repr(given):
            raise UsageError(
                f"The setting {key} would come back from the dataset as {stored[key]!r:.99}, not {given!r:.99}, so its "
                "episodes might not replay. Give what JSON holds: finite numbers, text, lists, and dicts by text."
            )
    return stored | {key: name for key, (name, _) in carried_files(task).items()}


def with_carried_files(kind: type[Task], stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Stored settings as keywords again, with the files looked for in `folder`."""
    names = {key: Path(str(stored[key])).name for key in kind.file_settings if stored.get(key) is not None}
    for name in names.values():
        if not (folder / name).is_file() or sha256_of(folder / name)[:16] not in name:
            raise UsageError(f"{folder / name}, which it was made with, is missing or changed. Restore it from a copy.")
    return {**stored, **{key: str(folder / name) for key, name in names.items()}}


def differing_settings(task: str, one: Mapping[str, Any], other: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """Each key with its two values. What was stored before a setting existed was made at its default."""
    entry = find_or_adopt(task)
    defaults = {} if entry.is_foreign else task_type(entry.env_id).settings_type().model_dump(mode="json")
    rows = [(key, one.get(key, defaults.get(key)), other.get(key, defaults.get(key))) for key in {**one, **other}]
    return [(key, first, second) for key, first, second in rows if first != second]


def refuse_other_settings(folder: Path, task: str, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    if differences := differing_settings(task, stored, asked)[:_DIFFERENCES_SHOWN]:
        told = "; ".join(f"{key}={old!s:.200}, not {new!s:.200}" for key, old, new in differences)
        raise UsageError(f"{folder} was made with {told}. Repeat its settings, or give another folder.")
