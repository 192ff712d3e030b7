"""The checks that a dataset must pass before it is exported."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from manipkit.datasets.folder import fingerprint
from manipkit.datasets.lerobot import TASKS_PATH
from manipkit.datasets.manifest import Manifest, archive_path, read_shard_record
from manipkit.datasets.reader.opening import read_metadata
from manipkit.datasets.reader.texts import read_tasks
from manipkit.datasets.recordings import Recording
from manipkit.foreign.task import ForeignTask
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.runtime.findings import Fault, Findings
from manipkit.storage.archive import episodes_of_shard
from manipkit.storage.scenes import setting_files
from manipkit.storage.stored_task import StoredTask, stored_tasks
from manipkit.storage.task_changes import physics_change
from manipkit.storage.tasks import task_table
from manipkit.validation.codes import CODES
from manipkit.validation.edits import find_first_edit
from manipkit.validation.output_changes import changed_task_message, output_change
from manipkit.validation.tasks import is_instruction
from manipkit.world.task import Task

_FORMAT_1_EPISODES_REPLAYED = 3


def check_not_edited(root: Path, recording: Recording, tasks: Mapping[str, Task]) -> None:
    """Check that no other tool has added or removed episodes, or changed the instruction.

    An export is written from the stored episodes alone. That repairs damage to the other files, but it would also undo
    such edits.

    Raises:
        UsageError: The dataset has an edit that the export would lose.
    """
    if recording.is_copied:
        edit = find_first_edit(root)
        if edit is not None:
            raise UsageError(
                f"The rows of {root} are not as manipkit recorded them, and an export would undo that. {edit}"
            )
        return

    manifest = recording.manifest
    # Metadata that cannot be read is damage and not an edit, so the export goes ahead and repairs it.
    with contextlib.suppress(Fault):
        dataset = read_metadata(root, Findings(CODES), partial=False)
        _check_episode_count(root, manifest, len(dataset.episodes), dataset.raw_info.get("total_episodes"))
        if TASKS_PATH in manifest.files:
            _check_instructions(root, manifest, tasks, read_tasks(dataset).texts)


def check_states_trustworthy(root: Path, manifest: Manifest, tasks: Mapping[str, Task]) -> None:
    """Replay the stored episodes wherever there is a reason to doubt them.

    Stored states are trusted, with two exceptions. A dataset of format 1 does not store its scene, so it would be
    rendered in the installed one, which may have changed. And a shard's archive may have been edited.

    Raises:
        UsageError: The dataset is of format 1, and the installed task would write it differently.
        IntegrityError: The stored states do not follow from the stored actions.
    """
    for stored in stored_tasks(root, manifest):
        is_format_1 = stored.description is None
        if is_format_1 and not isinstance(tasks[stored.name], ForeignTask):
            _check_format_1_task(stored, tasks[stored.name])
    for shard in manifest.shards:
        _replay_if_modified(root, manifest, tasks, shard)


def _check_episode_count(root: Path, manifest: Manifest, listed_count: int, stated_count: object) -> None:
    """Compare the episodes that the metadata lists, and the total that it states, with those that were recorded."""
    counts = f"{root} has {listed_count} episodes, and manipkit recorded {manifest.episodes}."
    if listed_count > manifest.episodes:
        raise UsageError(
            f"{counts} The added episodes cannot be replayed, so an export would leave them out. "
            "Use `manipkit collect` to record the original episodes again."
        )

    # A tool that removes episodes also lowers the stated total. Damage and an unfinished run do not look like that.
    is_consistent = manifest.finished and listed_count == stated_count
    if is_consistent and listed_count < manifest.episodes:
        raise UsageError(
            f"{counts} An export would bring back the episodes that were removed. "
            "Export the original dataset, and remove them from the result."
        )


def _check_instructions(root: Path, manifest: Manifest, tasks: Mapping[str, Task], texts: list[Any]) -> None:
    recorded = set(task_table(tasks, manifest))
    added = [text for text in texts if is_instruction(text) and text not in recorded]
    if added and fingerprint(root / TASKS_PATH) != manifest.files[TASKS_PATH]:
        raise UsageError(
            f"{root} was given the task {added[0]!r:.200} after it was recorded, and an export would lose that text. "
            f"Move its {TASKS_PATH} away to export with the original text, and then edit the result."
        )


def _check_format_1_task(stored: StoredTask, task: Task) -> None:
    """Check that the installed task still gives the dataset's rows, images and physics."""
    first_episodes = stored.first_episodes(_FORMAT_1_EPISODES_REPLAYED)

    # The images cannot be compared without the splat scan that they were rendered with.
    lacks_scan = "splat" not in setting_files(task) and bool(stored.settings.get("splat"))
    change = output_change(task, stored, compare_images=not lacks_scan)
    if change:
        raise UsageError(changed_task_message(stored, change))

    change = physics_change(task, first_episodes, stored.manifest)
    if change:
        raise IntegrityError(
            f"{change}. Either the dataset is damaged, or its task has changed. A dataset of format 1 "
            "carries no scene, so export it with the version of the task that recorded it."
        )


def _replay_if_modified(root: Path, manifest: Manifest, tasks: Mapping[str, Task], shard: int) -> None:
    name = archive_path(shard)
    path = root / name
    is_modified = path.is_file() and fingerprint(path) != read_shard_record(root, shard).files.get(name)
    if not is_modified:
        return
    for episode in episodes_of_shard(root, manifest, shard):
        change = physics_change(tasks[episode.task], [episode], manifest)
        if change:
            raise IntegrityError(f"{change}. {path} was changed after it was written. Restore the file from a copy.")
