"""`manipkit export`: write a recorded dataset again, in another layout, size, appearance, action mode or rate."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from manipkit.datasets.form import Form
from manipkit.datasets.hub import dataset_path
from manipkit.datasets.manifest import Recipe, read_manifest
from manipkit.datasets.reader.info import Feature
from manipkit.files.paths import check_outside_dataset, user_path
from manipkit.files.privacy import WithheldError
from manipkit.recording.conversion.tasks import conversion_tasks, converting_keys
from manipkit.recording.dataset_source import DatasetSource
from manipkit.recording.export_checks import check_not_edited, check_states_trustworthy
from manipkit.recording.layouts import layout_type
from manipkit.recording.layouts.base import SizeSpec
from manipkit.recording.recorder import Recorded, record
from manipkit.runtime.callables import import_modules
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress, no_progress
from manipkit.schema.sizes import Size, video_size
from manipkit.storage.jobs import workers_for
from manipkit.storage.scenes import is_carried
from manipkit.storage.settings import VISUAL_FILE_KEYS, refuse_other_episodes, stored_settings, withheld_settings
from manipkit.storage.stored_task import StoredTask, stored_tasks
from manipkit.storage.task_changes import installed_if_unchanged
from manipkit.storage.tasks import installed_task, recorded_features, recorded_task
from manipkit.tasks.catalog import split_keywords
from manipkit.tasks.selection import share_keywords
from manipkit.validation.sole_recording import sole_recording
from manipkit.world.task import Task


def export(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    size: SizeSpec = None,
    settings: Mapping[str, Any] | None = None,
    keep_lost: bool = False,
    imports: Iterable[str] = (),
    workers: int | None = None,
    progress: Progress = no_progress,
) -> Recorded:
    """Write a dataset that manipkit recorded in another layout, size, appearance, action mode or rate.

    The images are rendered from the stored states, and no policy runs. Like `collect`, this resumes or extends a
    dataset that is already in `out`, and validates the result.

    Another `action_mode`, `fps`, `joint_units` or `calibration` *converts* the episodes of an arm task. Each is
    simulated again by a controller that follows the stored motion, and is judged again. An episode that was solved and
    no longer is, is *lost*.

    Args:
        dataset: The source dataset: a folder, or `hf://owner/name`.
        out: The folder of the new dataset.
        format: The new layout, `"lerobot"` or `"lewm"`. The default is the source's.
        size: The new image size in pixels, as `N`, `"WxH"` or `(W, H)`. The default is the source's, unless the layout
            or the settings call for another.
        settings: Changes to the task's visual settings, and values for any private settings that the dataset withholds.
            The settings that convert the episodes may come with `frame_skip` and `max_episode_steps`, which otherwise
            follow the rate.
        keep_lost: Whether a conversion keeps the lost episodes, as unsolved ones. By default it leaves them out.
        imports: Modules to import first, such as the one that registers a third-party env.
        workers: The number of processes. The default is one for each core.
        progress: A function to call as the work goes on.

    Returns:
        A summary of what the new dataset holds. Its `lost` lists the lost episodes, by their index in the source.

    Raises:
        UsageError: An argument is invalid, a setting would change the episodes, the export would undo another tool's
            edits, the dataset cannot be converted or lost every episode, or `out` holds something that cannot be
            extended.
        IntegrityError: The source's states do not follow from its actions, or the result did not pass validation.
    """
    dataset_root = dataset_path(dataset)
    out_root = user_path(out)
    recording = sole_recording(dataset_root)
    source_root = recording.root
    manifest = recording.manifest
    check_outside_dataset(out_root, dataset_root)
    import_modules(imports)

    source_recipe = manifest.recipe
    stored = {task.name: task for task in stored_tasks(source_root, manifest)}
    changes, horizon = split_keywords(source_recipe.task_names[0], settings)
    changes_by_task = share_keywords(changes, {name: task.settings for name, task in stored.items()})

    pairs = _conversion_pairs(stored, changes_by_task)
    is_conversion = pairs is not None
    if pairs is None:
        _refuse_conversion_options(source_recipe, horizon, keep_lost)
        pairs = {name: _make_tasks(task, changes_by_task[name]) for name, task in stored.items()}
    original_tasks = {name: original for name, (original, _) in pairs.items()}
    export_tasks = {name: exported for name, (_, exported) in pairs.items()}
    check_not_edited(dataset_root, recording, original_tasks)
    check_states_trustworthy(source_root, manifest, original_tasks)

    if not format:
        format = source_recipe.format
    keeps_default_size = all(old.observer.image_size == new.observer.image_size for old, new in pairs.values())
    if size is None and format == source_recipe.format and keeps_default_size:
        size = source_recipe.size
    form = _form_to_export(source_recipe.form, pairs.values(), size) if format == "lerobot" else None
    layout = layout_type(format)(export_tasks, size, form)
    task_recipes = [
        recipe.model_copy(update={"settings": stored_settings(export_tasks[recipe.task])})
        for recipe in source_recipe.tasks
    ]
    changed_fields = {"format": format, "size": layout.size, "form": form, "tasks": task_recipes}
    recipe = source_recipe.model_copy(update=changed_fields)
    workers = workers_for(export_tasks.values(), workers)

    if is_conversion:
        from manipkit.recording.conversion.source import ConversionSource  # This needs MuJoCo.

        converter = ConversionSource(source_root, manifest, original_tasks, export_tasks, horizon, keep_lost)
        recorded = record(out_root, converter.recipe(recipe), layout, converter, manifest.episodes, workers, progress)
        lost = read_manifest(out_root).conversion_results[-1].lost
        return replace(recorded, source_episodes=manifest.episodes, lost=lost)

    source = DatasetSource(source_root, manifest, export_tasks)
    return record(out_root, recipe, layout, source, manifest.episodes, workers, progress)


def _form_to_export(form: Form | None, pairs: Iterable[tuple[Task, Task]], size: SizeSpec) -> Form | None:
    """Keep the features of a dataset that was made like another, unless it gets other cameras or vectors."""
    if form is None:
        return None
    original, exported = next(iter(pairs))
    streams = exported.observer.camera_streams(None if size is None else video_size(size))
    if _signals(original) != _signals(exported) or streams.keys() != original.observer.camera_streams(None).keys():
        return None
    return _with_cameras(form, {name: stream.size for name, stream in streams.items()}, exported.fps)


def _with_cameras(form: Form, sizes: Mapping[str, Size], fps: int) -> Form:
    """Give a form at another rate, and with other image sizes, which are given by each camera's source."""
    form = form.model_copy(deep=True)
    for name, entry in form.features.items():
        size = sizes.get(form.sources[name].name)
        if size is None:
            continue
        is_channels_first = Feature.model_validate(entry).channels_first
        entry["shape"] = [3, size.height, size.width] if is_channels_first else [size.height, size.width, 3]
        if entry["dtype"] == "video":
            changes = {"video.height": size.height, "video.width": size.width, "video.fps": fps}
            entry["info"] |= {key: value for key, value in changes.items() if key in entry["info"]}
    return form


def _signals(task: Task) -> tuple[Any, ...]:
    action = task.dynamics.action
    return action.names, action.unit, recorded_features(task), task.observer.records_subtasks


def _conversion_pairs(
    stored: Mapping[str, StoredTask], changes_by_task: Mapping[str, Mapping[str, Any]]
) -> dict[str, tuple[Task, Task]] | None:
    """Make each task as it was recorded and as it is converted to, or return None if the changes convert nothing."""
    pairs = {}
    for name, task in stored.items():
        changes = changes_by_task[name]
        pair = conversion_tasks(task, changes, _required_overrides(task, changes))
        if pair is None:  # The tasks share their actions and their rate, so what holds for one holds for all.
            return None
        pairs[name] = pair
    return pairs


def _refuse_conversion_options(source_recipe: Recipe, horizon: Any, keep_lost: bool) -> None:
    """Refuse the options that mean something only if the episodes are simulated again."""
    if any(horizon not in (None, recipe.max_episode_steps) for recipe in source_recipe.tasks):
        raise UsageError(
            "A different max_episode_steps would change the episodes, which are already recorded. "
            "Use `manipkit collect` to record new ones."
        )
    if keep_lost:
        raise UsageError("Only a conversion to another action mode or rate can lose episodes. Leave out --keep-lost.")


def _make_tasks(stored: StoredTask, changes: Mapping[str, Any]) -> tuple[Task, Task]:
    """Make the task as it was recorded, and the task to export with, which has the user's changes to the settings."""
    overrides = _required_overrides(stored, changes)
    make_task = recorded_task
    original_task = recorded_task(stored, overrides)

    if is_carried(original_task) and changes:
        # This task was rebuilt from the dataset's scene. Only the task's own code knows what its own visual settings
        # do, so the installed task is preferred.
        changed_keys = changes.keys() - overrides.keys()
        installed = _usable_installed_task(stored, overrides, original_task, changed_keys)
        if installed is not None:
            make_task = installed_task
            original_task = installed

    export_task = make_task(stored, changes) if changes else original_task
    refuse_other_episodes(original_task, export_task, changes, converting_keys(export_task))
    if stored.description is not None and recorded_features(original_task) != stored.description.recorded:
        raise UsageError(
            f"The task {stored.name} no longer has the observations that {stored.root} holds. "
            "Export with the version of the task that recorded the dataset."
        )
    return original_task, export_task


def _required_overrides(stored: StoredTask, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that even the original task cannot take from the dataset."""
    overrides = withheld_settings(stored.settings, changes)
    # A scan or meshes that are being replaced are not loaded, since the dataset may have come without them.
    for key in VISUAL_FILE_KEYS:
        if key in changes and stored.settings.get(key):
            overrides[key] = None
    return overrides


def _usable_installed_task(
    stored: StoredTask, overrides: Mapping[str, Any], carried_task: Task, changed_keys: set[str]
) -> Task | None:
    """Return the installed task if it still is the one that was recorded, and otherwise None.

    Without the installed task, only the settings that `carried_task` knows can be changed. Those are the ones that all
    arm tasks share, and changing any other is an error.
    """
    task_specific_keys = sorted(changed_keys - carried_task.settings_type.model_fields.keys())
    try:
        installed, change = installed_if_unchanged(stored, overrides)
    except WithheldError:
        if task_specific_keys:
            raise
        return None
    if change and task_specific_keys:
        common_keys = ", ".join(carried_task.settings.visual_keys)
        raise UsageError(
            f"{task_specific_keys[0]} can be set only with the task that recorded {stored.root}, and the installed "
            f"task has changed: {change}. These settings can still be changed: {common_keys}."
        )
    return installed
