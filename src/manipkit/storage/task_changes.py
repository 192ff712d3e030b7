"""Tells whether the installed task is still the one that a dataset recorded, by what it does and not by its name."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.datasets.manifest import Manifest, TaskDescription
from manipkit.files.privacy import WithheldError
from manipkit.foreign.replay import UnprovedError, prove_foreign
from manipkit.runtime.errors import IntegrityError, ManipkitError
from manipkit.runtime.seeding import Streams
from manipkit.schema.records import first_different_field
from manipkit.storage.archive import stored_episodes
from manipkit.storage.tasks import installed_task, recorded_task
from manipkit.world.episode import Episode, derive
from manipkit.world.proof import prove
from manipkit.world.task import Task

_COMPARED_EPISODES = 20
_SIMULATED_EPISODES = 3
_TOLERANCE = 1e-5


def task_change(task: Task, root: Path, manifest: Manifest) -> str | None:
    """Say how `task` differs from the one that recorded the dataset in `root`, or return None if it does not."""
    if manifest.task is not None:
        change = _description_change(task.description(), manifest.task) or scene_change(task, root, manifest)
        if change:
            return change
    episodes = list(itertools.islice(stored_episodes(root, manifest), _COMPARED_EPISODES))
    for episode in episodes:
        change = episode_change(task, episode)
        if change:
            return change
    return physics_change(task, episodes[:_SIMULATED_EPISODES], manifest)


def installed_if_unchanged(
    root: Path, manifest: Manifest, withheld: Mapping[str, Any]
) -> tuple[Task, None] | tuple[None, str]:
    """Return the installed task if it is still the recorded one, and otherwise the reason why there is none."""
    try:
        task = installed_task(root, manifest, withheld)
        change = task_change(task, root, manifest)
    except WithheldError:
        raise
    except Exception as error:  # Someone else's code may fail in any way on states that it no longer knows.
        reason = error if isinstance(error, ManipkitError) else f"{type(error).__name__}: {error}"
        return None, f"it cannot be used: {reason}"
    return (None, change) if change else (task, None)


def scene_change(task: Task, root: Path, manifest: Manifest) -> str | None:
    """Say how the scene of `task` differs from the one that the dataset carries, if it carries one."""
    if manifest.task is None or manifest.task.arm is None:
        return None
    from manipkit.world.arm.comparison import rig_change

    recorded: Any = recorded_task(root, manifest, {"splat": None})
    return rig_change(task.rig, recorded.rig)  # type: ignore[attr-defined]


def layout_change(task: Task, episode: Episode) -> str | None:
    """Say so if the states of `task` have other fields, or fields of other sizes, than a stored episode's."""
    if task.ends_itself:
        return None
    present = _layout(getattr(task, "state_type", episode.states.dtype))
    stored = _layout(episode.states.dtype)
    different = [name for name in {**present, **stored} if present.get(name) != stored.get(name)]
    return f"its states have another {different[0]}" if different else None


def episode_change(task: Task, episode: Episode) -> str | None:
    """Say how `task` would start or judge a stored episode otherwise. Nothing is simulated."""
    change = layout_change(task, episode)
    if change:
        return change
    setup = task.sample(Streams(np.random.default_rng(episode.seed)), {})
    field = first_different_field(setup, episode.setup, _TOLERANCE)
    if field:
        return f"seed {episode.seed} starts with another {field}"
    if episode.derived is None:
        return None
    difference = derive(task, episode).difference(episode.derived)
    return f"the episode with seed {episode.seed} {difference}" if difference else None


def physics_change(task: Task, episodes: list[Episode], manifest: Manifest) -> str | None:
    """Say where the stored episodes do not follow from their actions in `task`."""
    try:
        for episode in episodes:
            change = None if task.is_carried else layout_change(task, episode)
            if change:
                return change
            if task.ends_itself:
                prove_foreign(task, episode, manifest)
            else:
                prove(task, episode)
    except UnprovedError:
        return None
    except IntegrityError as error:
        return str(error).rstrip(".")
    return None


def _description_change(present: TaskDescription, stored: TaskDescription) -> str | None:
    ignored = {"options": True, "horizon": True, "arm": {"home", "scene"}}  # The last two are compared as numbers.
    now = present.model_dump(mode="json", exclude=ignored)  # type: ignore[arg-type]
    then = stored.model_dump(mode="json", exclude=ignored)  # type: ignore[arg-type]
    for description in (now, then):
        description |= description.pop("arm") or {}
    for key in {**now, **then}:
        if now.get(key) != then.get(key):
            return f"its {key} is {now.get(key)!r:.150}, and was {then.get(key)!r:.150}"
    return None


def _layout(state_type: np.dtype) -> dict[str, tuple[int, ...]]:
    return {name: state_type[name].shape for name in state_type.names or ()}
