"""Tells whether the installed task is still the one that a dataset recorded, by behaviour and not by name.

Each function returns a clause about the task that describes the first change, or None if there is none.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manipkit.datasets.manifest import Manifest, TaskDescription
from manipkit.files.privacy import WithheldError
from manipkit.runtime.errors import IntegrityError, ManipkitError
from manipkit.schema.records import first_different_field
from manipkit.storage.derivation import derive, derived_difference
from manipkit.storage.foreign_proof import UnprovedError, prove_foreign
from manipkit.storage.proof import prove
from manipkit.storage.scenes import PortableDynamics, is_carried
from manipkit.storage.settings import VISUAL_FILE_KEYS
from manipkit.storage.stored_task import StoredTask
from manipkit.storage.tasks import describe_task, installed_task, recorded_task, setup_of_seed
from manipkit.tasks.catalog import is_foreign_task
from manipkit.world.episode import Episode
from manipkit.world.task import Task

_COMPARED_EPISODES = 20
_SIMULATED_EPISODES = 3
_TOLERANCE = 1e-5


def task_change(task: Task, stored: StoredTask) -> str | None:
    """Say how `task` differs from the one that a dataset recorded."""
    if stored.description is not None:
        change = _description_change(describe_task(task), stored.description) or scene_change(task, stored)
        if change:
            return change
    episodes = stored.first_episodes(_COMPARED_EPISODES)
    for episode in episodes:
        change = episode_change(task, episode)
        if change:
            return change
    return physics_change(task, episodes[:_SIMULATED_EPISODES], stored.manifest)


def installed_if_unchanged(stored: StoredTask, withheld: Mapping[str, Any]) -> tuple[Task, None] | tuple[None, str]:
    """Return the installed task if that is still the recorded one, and otherwise the reason why there is none."""
    try:
        task = installed_task(stored, withheld)
        change = task_change(task, stored)
    except WithheldError:
        raise
    except Exception as error:  # Someone else's code may fail in any way on states that it no longer knows.
        reason = error if isinstance(error, ManipkitError) else f"{type(error).__name__}: {error}"
        return None, f"it cannot be used: {reason}"
    return (None, change) if change else (task, None)


def scene_change(task: Task, stored: StoredTask) -> str | None:
    """Say how the scene of `task` differs from the one that the dataset carries, if there is one."""
    if stored.description is None or stored.description.arm is None:
        return None
    if not isinstance(task.dynamics, PortableDynamics):
        return "it no longer has an arm"
    return task.dynamics.scene_difference(recorded_task(stored, dict.fromkeys(VISUAL_FILE_KEYS)).dynamics)


def layout_change(task: Task, episode: Episode) -> str | None:
    """Say so if the states of `task` have other fields, or fields of other sizes, than a stored episode's."""
    if is_foreign_task(task):
        return None
    present = _field_shapes(task.dynamics.state_type)
    stored = _field_shapes(episode.states.dtype)
    for name in {**present, **stored}:
        if present.get(name) != stored.get(name):
            return f"its states have another {name}, of shape {present.get(name)} and not {stored.get(name)}"
    return None


def episode_change(task: Task, episode: Episode) -> str | None:
    """Say how `task` would start, word or judge a stored episode otherwise. Nothing is simulated."""
    change = layout_change(task, episode)
    if change:
        return change
    setup = setup_of_seed(task, episode.seed)
    field = first_different_field(setup, episode.setup, _TOLERANCE)
    if field:
        return f"seed {episode.seed} starts with another {field}"
    if episode.derived is None:
        return None
    instruction = task.instruction(setup)
    if instruction != episode.instruction:
        return f"its instruction for seed {episode.seed} is {instruction!r:.150}, and was {episode.instruction!r:.150}"
    difference = derived_difference(derive(task, episode), episode.derived)
    return f"the episode with seed {episode.seed} {difference}" if difference else None


def physics_change(task: Task, episodes: list[Episode], manifest: Manifest) -> str | None:
    """Say where the stored episodes do not follow from their actions in `task`."""
    try:
        for episode in episodes:
            change = None if is_carried(task) else layout_change(task, episode)
            if change:
                return change
            if is_foreign_task(task):
                prove_foreign(task, episode, manifest)
            else:
                prove(task, episode)
    except UnprovedError:
        return None
    except IntegrityError as error:
        return str(error).rstrip(".")
    return None


def _description_change(present: TaskDescription, stored: TaskDescription) -> str | None:
    present_values = _comparable_values(present)
    stored_values = _comparable_values(stored)
    for key in {**present_values, **stored_values}:
        if present_values.get(key) != stored_values.get(key):
            return f"its {key} is {present_values.get(key)!r:.150}, and was {stored_values.get(key)!r:.150}"
    return None


def _comparable_values(description: TaskDescription) -> dict[str, Any]:
    """Flatten a description. The home pose and the scene are left out, since `scene_change` compares their numbers."""
    values = description.model_dump(mode="json", exclude={"options", "horizon", "arm"})
    if description.arm:
        values |= description.arm.model_dump(mode="json", exclude={"home", "scene"})
    return values


def _field_shapes(state_type: np.dtype) -> dict[str, tuple[int, ...]]:
    return {name: state_type[name].shape for name in state_type.names or ()}
