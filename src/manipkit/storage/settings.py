"""A task's settings as datasets and checkpoints store them: fit to share, and with the files that they name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from manipkit.files.privacy import WITHHELD, private_keywords
from manipkit.runtime.assets import Asset, is_named_by_content
from manipkit.runtime.errors import MissingFileError, UsageError
from manipkit.schema.settings import Settings
from manipkit.storage.scenes import implied_settings, setting_files
from manipkit.tabletop.workcell_settings import WorkcellSettings
from manipkit.tasks.catalog import find, is_foreign, is_foreign_task, make_task, task_type
from manipkit.world.settings import TaskSettings
from manipkit.world.task import Task

VISUAL_FILE_KEYS = tuple(key for key in WorkcellSettings.file_keys if key in WorkcellSettings.visual_keys)
"""The settings whose files are only drawn, so that episodes can be simulated without those files."""

_DIFFERENCES_SHOWN = 5
_RANGES = "randomisation"


class CarriedFile(NamedTuple):
    """A dataset's or a checkpoint's copy of a file that a setting names."""

    name: str
    """A file name that tells one content from another."""
    asset: Asset


class SettingDifference(NamedTuple):
    """A setting that has two values."""

    key: str
    first: Any
    second: Any


def carried_files(task: Task) -> dict[str, CarriedFile]:
    """Give the file of each of the task's settings that names one."""
    return {key: CarriedFile(asset.file_name(key), asset) for key, asset in setting_files(task).items()}


def stored_settings(task: Task, without_defaults: bool = False) -> dict[str, Any]:
    """Give the settings as JSON that is fit to share: with files by their carried names, and with nothing private."""
    stored = shareable_settings(task.settings, without_defaults)
    if without_defaults:
        implied = implied_settings(task)
        stored = {key: value for key, value in stored.items() if key not in implied or value != implied[key]}
    if is_foreign_task(task):  # The keywords of someone else's env can be anything.
        for key, value in task.settings:
            if stored[key] != WITHHELD and repr(stored[key]) != repr(value):
                raise UsageError(
                    f"The setting {key} would come back from the dataset as {stored[key]!r:.99}, not {value!r:.99}, so "
                    "its episodes might not replay. Give what JSON holds: finite numbers, text, lists, and dicts by "
                    "text."
                )
    return stored | {key: file.name for key, file in carried_files(task).items()}


def shareable_settings(settings: Settings, without_defaults: bool = False) -> dict[str, Any]:
    """Give the settings as JSON. Those of other people's tasks and envs are withheld where they may be private."""
    values = settings.model_dump(mode="json", fallback=repr, exclude_defaults=without_defaults)
    changed_keys = settings.model_dump(mode="json", fallback=repr, exclude_defaults=True).keys()
    our_keys: set[str] = set()
    for base in type(settings).mro():
        if base.__module__.startswith("manipkit."):
            our_keys.update(getattr(base, "model_fields", ()))
    for key in set(private_keywords(values)) - our_keys:
        if key in changed_keys:
            values[key] = WITHHELD
        else:
            del values[key]
    return values


def withheld_settings(stored: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Pick out of the user's keywords those that a dataset withholds from these stored settings."""
    return {key: value for key, value in keywords.items() if stored.get(key) == WITHHELD}


def with_carried_files(settings_type: type[TaskSettings], stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Turn stored settings into keywords again, with their files looked for in `folder`."""
    keywords = dict(stored)
    for key in settings_type.file_keys:
        if settings_type.names_file(key, stored.get(key)):
            keywords[key] = str(find_carried_file(folder, str(stored[key])))
    return keywords


def find_carried_file(folder: Path, name: str) -> Path:
    """Find a file that a dataset or a checkpoint carries, and check that the content matches the file's name."""
    path = folder / Path(name).name
    if not is_named_by_content(path):
        raise MissingFileError(
            f"{path}, which the dataset or checkpoint was made with, is missing or changed. Restore the file from a "
            "copy. For a download from the Hub, ask the owner to publish again with --with-assets."
        )
    return path


def with_oldest_defaults(task: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Add to stored settings those that they lack and whose default has changed, as the task's oldest version has them.

    Datasets and checkpoints store every setting, so one that is missing did not exist yet. The oldest version's default
    is what the task did without it.
    """
    presets = _presets(task, stored)
    return _with_defaults(stored, presets[0] if presets else {})


def without_training_aids(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the settings that are for training data, and not for the policy that has learned from that data."""
    return {key: value for key, value in stored.items() if key not in ("disturbance", "vary")}


def keywords_to_continue(task: str, stored: Mapping[str, Any], keywords: Mapping[str, Any] | None) -> dict[str, Any]:
    """Put the defaults of the version that a dataset or a checkpoint was made in under a user's keywords.

    The command that began a folder then continues it, although the task's defaults have changed since.
    """
    stored = with_oldest_defaults(task, stored)
    for preset in _presets(task, stored):
        unspoken = {key: value for key, value in preset.items() if key not in (keywords or {})}
        if all(stored.get(key) == value for key, value in unspoken.items()):
            return {**unspoken, **(keywords or {})}
    return dict(keywords or {})


def differing_settings(
    task: str | None, first: Mapping[str, Any], second: Mapping[str, Any]
) -> list[SettingDifference]:
    """List the settings that differ. What was stored before a setting existed had that setting's oldest default."""
    if _names(first) != _names(second) and task is not None and not is_foreign(task):
        defaults = _oldest_settings(task)
        first = _with_defaults(first, defaults)
        second = _with_defaults(second, defaults)
    keys = {**first, **second}
    return [
        SettingDifference(key, first.get(key), second.get(key)) for key in keys if first.get(key) != second.get(key)
    ]


def _names(settings: Mapping[str, Any]) -> set[str]:
    ranges = settings.get(_RANGES)
    sections = ranges if isinstance(ranges, Mapping) else ()
    return {*settings, *(f"{_RANGES}.{section}" for section in sections)}


def _oldest_settings(task: str) -> dict[str, Any]:
    """Give every default of the task's oldest version, with those that its robot decides."""
    return make_task(find(task).env_id, with_oldest_defaults(task, {})).settings.model_dump(mode="json")


def _presets(task: str, stored: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For each older version of a task, oldest first, give the settings that turn the present version into that one."""
    if is_foreign(task):
        return [{"cpu_cameras": False}] if stored.get("render_mode") else []
    entry = find(task)
    if not entry.older_env_ids:
        return []
    present = _declared_defaults(entry.env_id)
    presets = []
    for env_id in entry.older_env_ids:
        defaults = _declared_defaults(env_id)
        presets.append({key: value for key, value in defaults.items() if value != present.get(key)})
    return presets


def _declared_defaults(env_id: str) -> dict[str, Any]:
    return task_type(env_id).settings_type.from_keywords({}).model_dump(mode="json")


def _with_defaults(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Add the settings that are missing, and the sections that are missing from the ranges of randomisation."""
    completed = {**defaults, **values}
    if isinstance(values.get(_RANGES), Mapping) and _RANGES in defaults:
        completed[_RANGES] = {**defaults[_RANGES], **values[_RANGES]}
    return completed


def refuse_other_settings(folder: Path, task: str | None, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    """Refuse to go on in a folder that was made with other settings than those asked for."""
    differences = differing_settings(task, stored, asked)[:_DIFFERENCES_SHOWN]
    if differences:
        listed = "; ".join(f"{key}={old!s:.200}, not {new!s:.200}" for key, old, new in differences)
        raise UsageError(f"{folder} was made with {listed}. Repeat its settings, or give another folder.")


def refuse_other_episodes(
    recorded: Task, changed: Task, changes: Mapping[str, Any], also_allowed: Sequence[str] = ()
) -> None:
    """Refuse a change to any setting but the visual ones and `also_allowed`, since the episodes are recorded."""
    allowed_keys = (*changed.settings.visual_keys, *also_allowed)
    for key in changes:
        if key not in allowed_keys and getattr(recorded.settings, key, None) != getattr(changed.settings, key):
            raise UsageError(
                f"Another {key} would change the episodes, which are already recorded. Use collect for that. "
                f"These can be set: {', '.join(allowed_keys)}."
            )
