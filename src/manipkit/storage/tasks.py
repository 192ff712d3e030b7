"""Describes a task for a dataset, and makes the task of a dataset again."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.manifest import MANIPKIT_FOLDER, Feature, Manifest, TaskDescription, stated_fps
from manipkit.runtime.assets import Asset
from manipkit.runtime.extras import require_mujoco
from manipkit.runtime.seeding import Streams
from manipkit.schema.records import copy_shared_fields
from manipkit.storage.scenes import describe_scene, is_carried
from manipkit.storage.settings import find_carried_file, with_carried_files, with_oldest_defaults
from manipkit.storage.stored_task import StoredTask
from manipkit.tasks.catalog import find, is_foreign, is_foreign_task, make_task, task_type
from manipkit.world.episode import Episode
from manipkit.world.settings import TaskSettings
from manipkit.world.task import Task


def setup_of_seed(task: Task, seed: int) -> np.ndarray:
    """Draw the set-up that a task gives a seed."""
    return task.sample(Streams(np.random.default_rng(seed)), {})


def example_instruction(task: Task) -> str:
    """Give the instruction of seed 0, which stands for the task where no episode is at hand."""
    return task.instruction(setup_of_seed(task, 0))


def recorded_features(task: Task) -> dict[str, Feature]:
    """Describe the vectors that a task records beside the action, by column name."""
    return {name: Feature(shape=signal.shape, names=signal.names) for name, signal in task.observer.columns.items()}


def describe_task(task: Task) -> TaskDescription:
    """Describe what a dataset must know of a task in order to outlive changes to that task."""
    action = task.dynamics.action
    return TaskDescription(
        instruction=example_instruction(task),
        robot=task.dynamics.robot_name,
        fps=task.fps,
        horizon=task.horizon,
        action=Feature(shape=action.shape, names=action.names),
        recorded=recorded_features(task),
        arm=describe_scene(task),
    )


def task_table(tasks: Mapping[str, Task], manifest: Manifest) -> list[str]:
    """List the instructions of a dataset's episodes, in the order of `task_index`. `tasks` are the dataset's."""
    if manifest.episodes and not manifest.instructions:  # In format 1, every episode has the task's one instruction.
        return [example_instruction(task) for task in tasks.values()]
    return list(manifest.instructions)


def recorded_task(stored: StoredTask, changes: Mapping[str, Any] | None = None) -> Task:
    """Make the task in which a dataset's episodes happened, with `changes` to the settings.

    An arm task comes from the scene that the dataset carries. Any other, and any of format 1, is the installed one.
    """
    description = stored.description
    if description is None or description.arm is None:
        return installed_task(stored, changes)
    require_mujoco(f"The task {stored.name}")
    from manipkit.tabletop.recorded import RecordedSettings, RecordedTask

    scene_path = find_carried_file(stored.root / MANIPKIT_FOLDER, description.arm.scene)
    keywords = _keywords(RecordedSettings, stored.root, stored.settings, changes or {})
    settings = RecordedSettings.from_keywords(keywords)
    return RecordedTask.compile(settings, description, Asset.from_file(scene_path, scene_path.suffix), files={})


def installed_task(stored: StoredTask, changes: Mapping[str, Any] | None = None) -> Task:
    """Make the task of the stored name that is installed now, with the stored settings and `changes` to them."""
    settings = with_oldest_defaults(stored.name, stored.settings)
    if is_foreign(stored.name):
        from manipkit.foreign.task import ForeignSettings, ForeignTask

        foreign_settings = ForeignSettings.from_keywords({**settings, **(changes or {})})
        task = ForeignTask(stored.name, foreign_settings, may_import=False)
        return task.with_fps(stated_fps(stored.root, stored.manifest) or task.fps)
    env_id = find(stored.name).env_id
    return make_task(env_id, _keywords(task_type(env_id).settings_type, stored.root, settings, changes or {}))


def add_missing_fields(task: Task, episode: Episode) -> Episode:
    """Give a stored episode the fields that `task` has under other settings, such as a random appearance."""
    state_type = task.dynamics.state_type
    if is_foreign_task(task) or is_carried(task) or state_type.names == episode.states.dtype.names:
        return episode
    setup = setup_of_seed(task, episode.seed)
    copy_shared_fields(setup, episode.setup)
    states = np.zeros(len(episode.states), state_type)
    copy_shared_fields(states, setup)
    copy_shared_fields(states, episode.states)
    return replace(episode, setup=setup, states=states)


def _keywords(
    settings_type: type[TaskSettings], root: Path, settings: Mapping[str, Any], changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Turn a dataset's settings and the changes to them into keywords. A file that is replaced need not be there."""
    replaced_files = changes.keys() & settings_type.file_keys
    stored = {key: value for key, value in settings.items() if key not in replaced_files}
    return settings_type.overlay(with_carried_files(settings_type, stored, root / MANIPKIT_FOLDER), changes)
