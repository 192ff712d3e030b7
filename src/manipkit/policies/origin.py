"""The set-up that a policy's training data came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from manipkit.datasets.form import Source
from manipkit.registry.entries import Entry
from manipkit.schema.sizes import Size
from manipkit.tasks import catalog


@dataclass(frozen=True)
class Origin:
    """What a dataset tells of the robot, the cameras and the rate. With no dataset, all is empty."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    """The keywords for any task that has such settings."""
    settings_by_task: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The keywords of the tasks that recorded the dataset, if manipkit did."""
    sources: Mapping[str, Source] | None = None
    """The source of each of the dataset's features, or None if it has manipkit's own."""
    image_sizes: Mapping[str, Size] = field(default_factory=dict)
    fps: float | None = None

    def settings_of(self, entry: Entry) -> dict[str, Any]:
        """Give the keywords that put one task into this set-up."""
        if entry.name in self.settings_by_task:
            return dict(self.settings_by_task[entry.name])
        if not entry.is_tabletop:
            return {}
        known_keys = catalog.task_type(entry.env_id).settings_type.model_fields
        return {key: value for key, value in self.settings.items() if key in known_keys}
