"""What training needs of a task's settings: how to observe the task, and how far a teacher's range goes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from manipkit.runtime.errors import UsageError
from manipkit.schema.sizes import Size
from manipkit.storage.scenes import setting_files
from manipkit.tabletop.workcell_settings import WorkcellSettings
from manipkit.world.task import Task

# These change neither where episodes start nor how they move, or `wider_ranges` compares them.
_HARMLESS_KEYS = ("observation_noise", "disturbance", "vary", "backend", "dr_scale", "randomisation")


@runtime_checkable
class ObservationPresets(Protocol):
    """The class of a task's settings, if networks can be trained for the task."""

    def state_keywords(self) -> dict[str, Any]:
        """Give the keywords under which a teacher sees the task's state."""

    def camera_keywords(self, size: Size | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Give the changes to `keywords` under which a student sees the task's cameras, by default at a usual size."""

    def feature_keywords(self, size: Size | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Give the changes to `keywords` under which a policy sees colour images and the robot's own state alone."""


@runtime_checkable
class _Randomized(Protocol):
    def wider_ranges(self, other: Any) -> Iterator[str]:
        """Describe each range of randomisation that can draw what the other's settings cannot."""


@runtime_checkable
class _Annealed(Protocol):
    annealing: Mapping[str, Sequence[float]]


def presets_of(task_type: type[Task]) -> ObservationPresets:
    """Give the ways in which networks can observe a task."""
    if not isinstance(task_type.settings_type, ObservationPresets):
        raise UsageError(f"{task_type.__name__} has no settings under which a network can be trained for it.")
    return task_type.settings_type


def with_small_hand_cameras(task: Task) -> dict[str, Any]:
    """Give the keywords that halve the sides of each camera on a hand, which sees things large."""
    if not isinstance(task.settings, WorkcellSettings):
        return {}
    tabletop_task: Any = task
    camera_cfgs = dict(task.settings.camera_cfgs)
    for name, camera in tabletop_task.dynamics.workcell.camera_rig.cameras.items():
        if camera.is_on_hand:
            camera_cfgs[name] = camera_cfgs.get(name, {}) | {"width": camera.width // 2, "height": camera.height // 2}
    return {"camera_cfgs": camera_cfgs}


def annealing_of(task: Task) -> Mapping[str, Sequence[float]]:
    """Give the values that some settings take in turn as reinforcement learning goes on."""
    return task.settings.annealing if isinstance(task.settings, _Annealed) else {}


def differences_beyond(task: Task, other: Task) -> Iterator[str]:
    """Describe the settings by which a task's episodes can lie outside those of another task of its kind."""
    settings = task.settings
    files = setting_files(task)
    other_files = setting_files(other)
    file_keys = [key for key in settings.file_keys if key in files or key in other_files]
    for key in file_keys:
        if key not in settings.visual_keys and files.get(key) != other_files.get(key):
            yield f"{key} has another content"
    ignored_keys = (*settings.visual_keys, *file_keys, *annealing_of(task), *_HARMLESS_KEYS)
    for key, value in settings:
        other_value = getattr(other.settings, key)
        if key not in ignored_keys and value != other_value:
            yield f"{key} is {value!r}, against {other_value!r}"
    if isinstance(settings, _Randomized):
        yield from settings.wider_ranges(other.settings)
