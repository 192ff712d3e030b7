"""`manipkit export`: write a recorded dataset again, in another layout, size, appearance, action mode or rate."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from manipkit.datasets.hub import dataset_path
from manipkit.datasets.manifest import Manifest, Recipe, read_manifest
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
from manipkit.storage.jobs import workers_for
from manipkit.storage.scenes import is_carried
from manipkit.storage.settings import VISUAL_FILE_KEYS, refuse_other_episodes, stored_settings, withheld_settings
from manipkit.storage.task_changes import installed_if_unchanged
from manipkit.storage.tasks import describe_task, installed_task, recorded_task
from manipkit.tasks.catalog import split_keywords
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
    source_root = dataset_path(dataset)
    out_root = user_path(out)
    manifest = read_manifest(source_root)
    check_outside_dataset(out_root, source_root)
    import_modules(imports)

    source_recipe = manifest.recipe
    changes, horizon = split_keywords(source_recipe.task, settings)
    tasks = conversion_tasks(source_root, manifest, changes, _required_overrides(manifest, changes))
    is_conversion = tasks is not None
    if tasks is None:
        _refuse_conversion_options(source_recipe, horizon, keep_lost)
        tasks = _make_tasks(source_root, manifest, changes)
    original_task, export_task = tasks
    check_not_edited(source_root, manifest, original_task)
    check_states_trustworthy(source_root, manifest, original_task)

    if not format:
        format = source_recipe.format
    if (
        size is None
        and format == source_recipe.format
        and export_task.observer.image_size == original_task.observer.image_size
    ):
        size = source_recipe.size
    layout = layout_type(format)(export_task, size)
    recipe = source_recipe.model_copy(
        update={"format": format, "size": layout.size, "settings": stored_settings(export_task)}
    )
    workers = workers_for(export_task, workers)

    if is_conversion:
        from manipkit.recording.conversion.source import ConversionSource  # This needs MuJoCo.

        converter = ConversionSource(source_root, manifest, original_task, export_task, horizon, keep_lost)
        recorded = record(out_root, converter.recipe(recipe), layout, converter, manifest.episodes, workers, progress)
        lost = read_manifest(out_root).conversion_results[-1].lost
        return replace(recorded, source_episodes=manifest.episodes, lost=lost)

    source = DatasetSource(source_root, manifest, export_task)
    return record(out_root, recipe, layout, source, manifest.episodes, workers, progress)


def _refuse_conversion_options(source_recipe: Recipe, horizon: Any, keep_lost: bool) -> None:
    """Refuse the options that mean something only if the episodes are simulated again."""
    if horizon not in (None, source_recipe.max_episode_steps):
        raise UsageError(
            "A different max_episode_steps would change the episodes, which are already recorded. "
            "Use `manipkit collect` to record new ones."
        )
    if keep_lost:
        raise UsageError("Only a conversion to another action mode or rate can lose episodes. Leave out --keep-lost.")


def _make_tasks(root: Path, manifest: Manifest, changes: Mapping[str, Any]) -> tuple[Task, Task]:
    """Make the task as it was recorded, and the task to export with, which has the user's changes to the settings."""
    overrides = _required_overrides(manifest, changes)
    make_task = recorded_task
    original_task = recorded_task(root, manifest, overrides)

    if is_carried(original_task) and changes:
        # This task was rebuilt from the dataset's scene. Only the task's own code knows what its own visual settings
        # do, so the installed task is preferred.
        changed_keys = changes.keys() - overrides.keys()
        installed = _usable_installed_task(root, manifest, overrides, original_task, changed_keys)
        if installed is not None:
            make_task = installed_task
            original_task = installed

    export_task = make_task(root, manifest, changes) if changes else original_task
    refuse_other_episodes(original_task, export_task, changes, converting_keys(export_task))
    if manifest.task is not None and describe_task(original_task).recorded != manifest.task.recorded:
        raise UsageError(
            f"The task {manifest.recipe.task} no longer has the observations that {root} holds. "
            "Export with the version of the task that recorded the dataset."
        )
    return original_task, export_task


def _required_overrides(manifest: Manifest, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that even the original task cannot take from the dataset."""
    overrides = withheld_settings(manifest, changes)
    # A scan or meshes that are being replaced are not loaded, since the dataset may have come without them.
    for key in VISUAL_FILE_KEYS:
        if key in changes and manifest.recipe.settings.get(key):
            overrides[key] = None
    return overrides


def _usable_installed_task(
    root: Path, manifest: Manifest, overrides: Mapping[str, Any], stored_task: Task, changed_keys: set[str]
) -> Task | None:
    """Return the installed task if it still is the one that was recorded, and otherwise None.

    Without the installed task, only the settings that `stored_task` knows can be changed. Those are the ones that all
    arm tasks share, and changing any other is an error.
    """
    task_specific_keys = sorted(changed_keys - stored_task.settings_type.model_fields.keys())
    try:
        installed, change = installed_if_unchanged(root, manifest, overrides)
    except WithheldError:
        if task_specific_keys:
            raise
        return None
    if change and task_specific_keys:
        raise UsageError(
            f"{task_specific_keys[0]} can be set only with the task that recorded {root}, and the installed task has "
            f"changed: {change}. These settings can still be changed: {', '.join(stored_task.settings.visual_keys)}."
        )
    return installed
