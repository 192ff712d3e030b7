"""A task as a dataset or a checkpoint stores it, with the files that its settings name, so that it works anywhere."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.manifest import OWN_FOLDER, Manifest, stated_fps
from manipkit.files.privacy import WITHHELD, private_keywords
from manipkit.runtime.assets import Asset, is_named_by_content
from manipkit.runtime.errors import MissingFileError, UsageError
from manipkit.runtime.extras import require_mujoco
from manipkit.runtime.seeding import Streams
from manipkit.schema.records import copy_shared_fields
from manipkit.schema.settings import Settings
from manipkit.tasks.catalog import find, is_foreign, make_task, task_type
from manipkit.world.episode import Episode
from manipkit.world.task import Task

_DIFFERENCES_SHOWN = 5


def recorded_task(root: Path, manifest: Manifest, changes: Mapping[str, Any] | None = None) -> Task:
    """Make the task in which a dataset's episodes happened, with `changes` to its settings.

    An arm task comes from the scene that the dataset carries. Any other, and any of format 1, is the installed one.
    """
    if manifest.task is None or manifest.task.arm is None:
        return installed_task(root, manifest, changes)
    require_mujoco(f"The task {manifest.recipe.task}")
    from manipkit.world.arm.recorded import RecordedArmTask, recorded_arm_task

    folder = root / OWN_FOLDER
    scene = _carried_file(folder, manifest.task.arm.scene)
    settings = _with_changes(RecordedArmTask, manifest.recipe.settings, folder, changes or {})
    return recorded_arm_task(settings, manifest.task, Asset.of_file(scene, scene.suffix))


def installed_task(root: Path, manifest: Manifest, changes: Mapping[str, Any] | None = None) -> Task:
    """Make the task of that name which is installed now, with the dataset's settings and `changes` to them."""
    recipe = manifest.recipe
    if is_foreign(recipe.task):
        from manipkit.foreign.task import ForeignSettings, ForeignTask

        task = ForeignTask(recipe.task, ForeignSettings.read({**recipe.settings, **(changes or {})}), may_import=False)
        task.fps = stated_fps(root, manifest) or task.fps
        return task
    env_id = find(recipe.task).env_id
    return make_task(env_id, _with_changes(task_type(env_id), recipe.settings, root / OWN_FOLDER, changes or {}))


def in_task(task: Task, episode: Episode) -> Episode:
    """Give a stored episode the fields that `task` has under other settings, such as a random look."""
    state_type: np.dtype = getattr(task, "state_type", episode.states.dtype)
    if task.ends_itself or task.is_carried or state_type.names == episode.states.dtype.names:
        return episode
    setup = task.sample(Streams(np.random.default_rng(episode.seed)), {})
    states = np.zeros(len(episode.states), state_type)
    copy_shared_fields(setup, episode.setup)
    copy_shared_fields(states, setup)
    copy_shared_fields(states, episode.states)
    return replace(episode, setup=setup, states=states)


def refuse_other_episodes(recorded: Task, changed: Task, changes: Mapping[str, Any]) -> None:
    """Refuse a change to any setting but those of the look."""
    for key in changes.keys() - set(changed.looks):
        if getattr(recorded.settings, key, None) != getattr(changed.settings, key):
            raise UsageError(
                f"Another {key} would change the episodes, which are already recorded. Use collect for that. "
                f"These can be set: {', '.join(changed.looks)}."
            )


def withheld_settings(manifest: Manifest, given: Mapping[str, Any]) -> dict[str, Any]:
    """Pick out of the user's settings those that the dataset withholds."""
    return {key: value for key, value in given.items() if manifest.recipe.settings.get(key) == WITHHELD}


def carried_files(task: Task) -> dict[str, tuple[str, Asset]]:
    """For each setting that names a file, give a name that tells one content from another, and the file."""
    return {key: (file.name(key), file) for key, file in task.files().items()}


def stored_settings(task: Task, without_defaults: bool = False) -> dict[str, Any]:
    """Give the settings as JSON that is fit to share: files by their carried names, and nothing private."""
    stored = shareable_settings(task.settings, without_defaults)
    for key, given in task.settings if task.ends_itself else ():
        if stored[key] != WITHHELD and repr(stored[key]) != repr(given):
            raise UsageError(
                f"The setting {key} would come back from the dataset as {stored[key]!r:.99}, not {given!r:.99}, so its "
                "episodes might not replay. Give what JSON holds: finite numbers, text, lists, and dicts by text."
            )
    return stored | {key: name for key, (name, _) in carried_files(task).items()}


def shareable_settings(settings: Settings, without_defaults: bool = False) -> dict[str, Any]:
    """Give the settings as JSON. Those of other people's tasks and envs are withheld where they may be private."""
    dumped = settings.model_dump(mode="json", fallback=repr, exclude_defaults=without_defaults)
    changed = settings.model_dump(mode="json", fallback=repr, exclude_defaults=True)
    our_bases = [base for base in type(settings).mro() if base.__module__.startswith("manipkit.")]
    ours = {key for base in our_bases for key in getattr(base, "model_fields", ())}
    for key in set(private_keywords(dumped)) - ours:
        if key in changed:
            dumped[key] = WITHHELD
        else:
            del dumped[key]
    return dumped


def with_carried_files(kind: type[Task], stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Turn stored settings into keywords again, with the files looked for in `folder`."""
    keys = [key for key in kind.file_settings if stored.get(key) is not None]
    return {**stored, **{key: str(_carried_file(folder, str(stored[key]))) for key in keys}}


def differing_settings(task: str, one: Mapping[str, Any], other: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """List each key that differs with its two values. What was stored before a setting existed had its default."""
    defaults = {}
    if one.keys() != other.keys() and not is_foreign(task):
        defaults = task_type(find(task).env_id).settings_type().model_dump(mode="json")
    rows = [(key, one.get(key, defaults.get(key)), other.get(key, defaults.get(key))) for key in {**one, **other}]
    return [(key, first, second) for key, first, second in rows if first != second]


def refuse_other_settings(folder: Path, task: str, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    if differences := differing_settings(task, stored, asked)[:_DIFFERENCES_SHOWN]:
        told = "; ".join(f"{key}={old!s:.200}, not {new!s:.200}" for key, old, new in differences)
        raise UsageError(f"{folder} was made with {told}. Repeat its settings, or give another folder.")


def _with_changes(
    kind: type[Task], stored: Mapping[str, Any], folder: Path, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """A carried file that `changes` replaces need not be there."""
    needed = {key: value for key, value in stored.items() if key not in kind.file_settings or key not in changes}
    return kind.overlaid(with_carried_files(kind, needed, folder), changes)


def _carried_file(folder: Path, name: str) -> Path:
    path = folder / Path(name).name
    if not is_named_by_content(path):
        raise MissingFileError(
            f"{path}, which it was made with, is missing or changed. Restore it from a copy. "
            "If it came from the Hub, ask its owner to publish it with --with-assets."
        )
    return path
