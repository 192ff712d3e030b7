"""The files that a task's settings name, which a dataset carries so that it replays anywhere."""

import hashlib
from typing import Any

from manipkit.world.task import Task


def carried_files(task: Task) -> dict[str, tuple[str, bytes]]:
    """For each such setting, a name that tells one content from another, and the content."""
    return {
        key: (f"{key}-{hashlib.sha256(content).hexdigest()[:16]}{suffix}", content)
        for key, (suffix, content) in task.files().items()
    }


def stored_settings(task: Task) -> dict[str, Any]:
    return task.settings.model_dump(mode="json") | {key: name for key, (name, _) in carried_files(task).items()}
