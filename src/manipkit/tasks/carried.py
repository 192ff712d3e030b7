"""The files that a task's settings name, which a dataset or a checkpoint carries so that it works anywhere."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from manipkit.core.parcels import Parcel
    from manipkit.world.task import Task


def carried_files(task: Task) -> dict[str, tuple[str, Parcel]]:
    """For each such setting, a name that tells one content from another, and the file."""
    return {key: (f"{key}-{file.digest[:16]}{file.suffix}", file) for key, file in task.files().items()}


def stored_settings(task: Task) -> dict[str, Any]:
    return task.settings.model_dump(mode="json") | {key: name for key, (name, _) in carried_files(task).items()}


def with_carried_files(kind: type[Task], stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Stored settings as keywords again, with the files looked for in `folder`."""
    names = {key: Path(str(stored[key])).name for key in kind.file_settings if stored.get(key) is not None}
    return {**stored, **{key: str(folder / name) for key, name in names.items()}}
