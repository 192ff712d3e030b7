"""`manipkit export`."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from manipkit.datasets.folder import fingerprint
from manipkit.datasets.hub import dataset_path
from manipkit.datasets.lerobot import TASKS_PATH
from manipkit.datasets.manifest import SHARD_EPISODES, Manifest, archive_path, read_manifest, read_record
from manipkit.datasets.reader.opening import read_metadata
from manipkit.datasets.reader.texts import read_tasks
from manipkit.files.paths import refuse_inside, user_path
from manipkit.files.privacy import WithheldError
from manipkit.recording.layouts import layout_type
from manipkit.recording.layouts.base import SizeSpec
from manipkit.recording.recorder import Recorded, record
from manipkit.recording.redrawing import drawable, up_to_date
from manipkit.recording.source import Source
from manipkit.runtime.callables import import_modules
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.runtime.findings import Fault, Findings
from manipkit.runtime.progress import Progress, silent
from manipkit.storage.archive import episodes_of_shard, stored_episodes
from manipkit.storage.jobs import Job, Pace, as_jobs, workers_for
from manipkit.storage.task_changes import installed_if_unchanged, physics_change, scene_change
from manipkit.storage.tasks import (
    in_task,
    installed_task,
    recorded_task,
    refuse_other_episodes,
    stored_settings,
    withheld_settings,
)
from manipkit.tasks.catalog import split_keywords
from manipkit.validation.as_written import needs_its_own_task, writing_change
from manipkit.validation.codes import CODES
from manipkit.validation.tasks import is_instruction
from manipkit.world.episode import Episode
from manipkit.world.replay import first_difference
from manipkit.world.task import Task

_EPISODES_PROVED = 3


def export(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    size: SizeSpec = None,
    settings: Mapping[str, Any] | None = None,
    imports: Iterable[str] = (),
    workers: int | None = None,
    progress: Progress = silent,
) -> Recorded:
    """Write a dataset of ours in another layout or size, from its stored states and with no new planning.

    `settings` may change only how things look. `imports` are modules to import first, such as the one that registers
    someone else's env. Like `collect`, it resumes and extends `out`.
    """
    source_root = dataset_path(dataset)
    out_root = user_path(out)
    manifest = read_manifest(source_root)
    refuse_inside(out_root, source_root)
    import_modules(imports)
    original = manifest.recipe
    changes, horizon = split_keywords(original.task, settings)
    if horizon not in (None, original.max_episode_steps):
        raise UsageError("Another max_episode_steps would change the episodes, which are recorded. Use collect.")
    before, task = _tasks(source_root, manifest, changes)
    _refuse_edits(source_root, manifest, before)
    _refuse_unproved_states(source_root, manifest, before)
    format = format or original.format
    if size is None and format == original.format and task.picture_size == before.picture_size:
        size = original.size
    layout = layout_type(format)(task, size)
    recipe = original.model_copy(update={"format": format, "size": layout.size, "settings": stored_settings(task)})
    source = _Stored(source_root, manifest, task)
    return record(out_root, recipe, layout, source, manifest.episodes, workers_for(task, workers), progress)


class _Stored(Source):
    """The episodes of another dataset."""

    def __init__(self, root: Path, manifest: Manifest, task: Task) -> None:
        self._root = root
        self._manifest = manifest
        self._task = task

    def refuse_to_mix(self, root: Path, manifest: Manifest) -> None:
        is_same = manifest.episodes <= self._manifest.episodes and all(
            _is_same_episode(held, own)
            for shard in manifest.shards
            for held, own in zip(episodes_of_shard(root, manifest, shard), self._shard(shard), strict=False)
        )
        if is_same and manifest.task is not None:
            has_same_words = manifest.task.instruction == self._task.instruction
            is_same = has_same_words and scene_change(self._task, root, manifest) is None
        if not is_same:
            raise UsageError(f"{root} holds other episodes than {self._root}. Give another folder.")

    def jobs(self, held: int, last: Episode | None, pace: Pace) -> Iterable[Job]:
        return as_jobs(list, self._drawable_from(held), pace)

    def held_episodes(self, task: Task, root: Path, manifest: Manifest, shard: int) -> list[Episode]:
        """They are the source's, which knows what its task made of them even if that task is gone."""
        return self._shard(shard)[: manifest.episodes - shard * SHARD_EPISODES]

    def options(self, task: Task) -> dict[str, Any]:
        """A carried task knows no defaults but those of every arm task, so it goes by the dataset's options."""
        if self._manifest.task is None or not task.is_carried:
            return super().options(task)
        earlier = self._manifest.recipe.settings
        settings = stored_settings(task)
        return {
            key: value
            for key, value in settings.items()
            if key in self._manifest.task.options or value != earlier.get(key)
        }

    def sign(self, manifest: Manifest) -> None:
        manifest.maths = self._manifest.maths
        manifest.batch_size = self._manifest.batch_size
        manifest.replays = self._manifest.replays

    def _drawable_from(self, start: int) -> Iterator[Episode]:
        for shard in self._manifest.shards[start // SHARD_EPISODES :]:
            skip = max(start - shard * SHARD_EPISODES, 0)
            yield from drawable(self._task, self._root, self._manifest, shard, self._shard(shard), skip)

    def _shard(self, shard: int) -> list[Episode]:
        return list(map(self._as_exported, episodes_of_shard(self._root, self._manifest, shard)))

    def _as_exported(self, stored: Episode) -> Episode:
        task = self._task
        episode = in_task(task, stored)
        if episode.derived is None or task.is_carried:
            return up_to_date(task, episode)
        # The installed task draws it, perhaps with another look.
        return replace(episode, derived=replace(episode.derived, variations=task.variations(episode.states)))


def _tasks(root: Path, manifest: Manifest, changes: Mapping[str, Any]) -> tuple[Task, Task]:
    """Make the task as it was recorded, and the one that has the user's changes to its look."""
    withheld = withheld_settings(manifest, changes)
    # A scan that is being replaced may be one that was never published.
    kept = withheld | ({"splat": None} if "splat" in changes and manifest.recipe.settings.get("splat") else {})
    make = recorded_task
    before = make(root, manifest, kept)
    if before.is_carried and changes:
        # Only the task's own code knows what its own settings of the look do.
        installed = _installed_for(root, manifest, kept, before, changes.keys() - kept.keys())
        if installed:
            make = installed_task
            before = installed
    task = make(root, manifest, changes) if changes else before
    refuse_other_episodes(before, task, changes)
    if manifest.task is not None and before.description().recorded != manifest.task.recorded:
        raise UsageError(f"{manifest.recipe.task} no longer has the observations that {root} holds.")
    return before, task


def _installed_for(
    root: Path, manifest: Manifest, kept: Mapping[str, Any], carried: Task, changed_keys: set[str]
) -> Task | None:
    """Give the installed task if it is still the recorded one. Without it, only common settings can be changed."""
    own_keys = sorted(changed_keys - carried.settings_type.model_fields.keys())
    try:
        installed, change = installed_if_unchanged(root, manifest, kept)
    except WithheldError:
        if own_keys:
            raise
        return None
    if change and own_keys:
        raise UsageError(
            f"{own_keys[0]} can be set only with the task that recorded {root}, and the installed one has changed: "
            f"{change}. These can be set: {', '.join(carried.looks)}."
        )
    return installed


def _is_same_episode(held: Episode, own: Episode) -> bool:
    if held.seed != own.seed or len(held) != len(own) or first_difference(held.states, own.states, 0):
        return False
    if held.derived is None or own.derived is None:
        # Format 1 stored an arm's actions unclipped. The states, which agree, hold them as they were obeyed.
        return "actions" in (held.states.dtype.names or ()) or held.actions.tobytes() == own.actions.tobytes()
    return held.actions.tobytes() == own.actions.tobytes() and held.derived.difference(own.derived) is None


def _refuse_unproved_states(root: Path, manifest: Manifest, task: Task) -> None:
    """Stored states are trusted, unless their file was changed, or they would be drawn in a scene of another day."""
    if manifest.task is None and not task.ends_itself:
        first = list(itertools.islice(stored_episodes(root, manifest), _EPISODES_PROVED))
        has_its_scan = "splat" in task.files() or not manifest.recipe.settings.get("splat")
        change = writing_change(task, root, manifest, pictures=has_its_scan)
        if change:
            raise UsageError(needs_its_own_task(root, manifest, change))
        change = physics_change(task, first, manifest)
        if change:
            raise IntegrityError(
                f"{change}. The dataset is damaged, or its task has changed. Format 1 carries no scene, so export it "
                "with the task as it was."
            )
    for shard in manifest.shards:
        path = root / archive_path(shard)
        if path.is_file() and fingerprint(path) != read_record(root, shard).files.get(archive_path(shard)):
            change = physics_change(task, episodes_of_shard(root, manifest, shard), manifest)
            if change:
                raise IntegrityError(f"{change}. {path} was changed after it was written. Restore it from a copy.")


def _refuse_edits(root: Path, manifest: Manifest, task: Task) -> None:
    """An export repairs damage, but would also undo what other tools have added or removed."""
    with contextlib.suppress(Fault):
        dataset = read_metadata(root, Findings(CODES), partial=False)
        count = len(dataset.episodes)
        if count > manifest.episodes:
            raise UsageError(
                f"{root} has {count} episodes, and manipkit recorded {manifest.episodes}. The others "
                "cannot be replayed, so an export would lack them. Use collect to record its own again."
            )
        if manifest.finished and count == dataset.stated.get("total_episodes") and count < manifest.episodes:
            raise UsageError(
                f"{root} has {count} episodes, and manipkit recorded {manifest.episodes}. An export would bring "
                "back those that were removed. Export the original, and remove them from the result."
            )
        if TASKS_PATH in manifest.files:
            added = [text for text in read_tasks(dataset).texts if is_instruction(text) and text != task.instruction]
            if added and fingerprint(root / TASKS_PATH) != manifest.files[TASKS_PATH]:
                raise UsageError(
                    f"{root} was given the task {added[0]!r:.200}, which an export would lose. Move its {TASKS_PATH} "
                    "away to export with the original text, and edit the result."
                )
