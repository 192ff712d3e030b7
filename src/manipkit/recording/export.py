"""`manipkit export`."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from manipkit.core.errors import UsageError
from manipkit.core.findings import Fault, Findings
from manipkit.core.paths import refuse_inside, user_path
from manipkit.core.progress import Progress, silent
from manipkit.datasets.folder import fingerprint
from manipkit.datasets.hub import dataset_path
from manipkit.datasets.lerobot import TASKS_PATH
from manipkit.datasets.manifest import Manifest, read_manifest
from manipkit.datasets.reader.opening import read_metadata
from manipkit.datasets.reader.texts import read_tasks
from manipkit.recording.layouts import layout_type
from manipkit.recording.layouts.base import SizeSpec
from manipkit.recording.recorder import Recorded, record
from manipkit.tasks.catalog import find_or_adopt, split_keywords
from manipkit.tasks.stored import refuse_other_episodes, stored_settings, task_of
from manipkit.validation.codes import CODES
from manipkit.validation.tasks import is_instruction
from manipkit.world.archive import stored_episodes
from manipkit.world.episode import Episode
from manipkit.world.jobs import Job, as_jobs, workers_for
from manipkit.world.replay import proved
from manipkit.world.task import Task


def export(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    size: SizeSpec = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> Recorded:
    """Replay a dataset of ours, with no new planning, and write it in another layout or size.

    `settings` may change only how things look. Like `collect`, it resumes and extends `out`.
    """
    source_root, out_root = dataset_path(dataset), user_path(out)
    manifest = read_manifest(source_root)
    refuse_inside(out_root, source_root)
    original = manifest.recipe
    settings, horizon = split_keywords(find_or_adopt(original.task), settings)
    if horizon not in (None, original.max_episode_steps):
        raise UsageError("Another max_episode_steps would change the episodes, which are only replayed. Use collect.")
    before = task_of(original, source_root)
    task = task_of(original, source_root, settings)
    refuse_other_episodes(before, task, settings)
    _refuse_edits(source_root, manifest, before)
    format = format or original.format
    if size is None and format == original.format and task.picture_size == before.picture_size:
        size = original.size
    layout = layout_type(format)(task, size)
    changes = {"format": format, "size": layout.size, "settings": stored_settings(task)}

    def source(held: int, last: Episode | None) -> Iterable[Job]:
        episodes = stored_episodes(source_root, manifest, max(held - 1, 0))
        if last and not np.array_equal(next(episodes).actions, last.actions):
            raise UsageError(f"{out_root} holds other episodes than {source_root}. Give another folder.")
        return as_jobs(partial(proved, task), episodes)

    recipe = original.model_copy(update=changes)
    return record(out_root, recipe, layout, source, manifest.episodes, workers_for(task, workers), progress)


def _refuse_edits(root: Path, manifest: Manifest, task: Task) -> None:
    """Replay mends damage, but would also drop what other tools have added."""
    with contextlib.suppress(Fault):
        dataset = read_metadata(root, Findings(CODES), partial=False)
        if len(dataset.episodes) > manifest.episodes:
            raise UsageError(
                f"{root} has {len(dataset.episodes)} episodes, and manipkit recorded {manifest.episodes}. The others "
                "cannot be replayed, so an export would lack them. Use collect to record its own again."
            )
        if TASKS_PATH in manifest.files:
            added = [text for text in read_tasks(dataset).texts if is_instruction(text) and text != task.instruction]
            if added and fingerprint(root / TASKS_PATH) != manifest.files[TASKS_PATH]:
                raise UsageError(
                    f"{root} was given the task {added[0]!r:.200}, which an export would lose. Move its {TASKS_PATH} "
                    "away to export with the original text, and edit the result."
                )
