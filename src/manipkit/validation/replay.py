"""Proves a dataset that manipkit recorded against the physics, and compares its rows and images with the result.

This is the only check that needs a simulator.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from manipkit.datasets.manifest import SHARD_EPISODES, archive_path
from manipkit.datasets.reader.dataset import Dataset, VideoWindows
from manipkit.datasets.recordings import Recording, read_recordings
from manipkit.files.privacy import WithheldError
from manipkit.foreign.task import ForeignTask
from manipkit.runtime.errors import ManipkitError, MissingFileError, UsageError
from manipkit.runtime.findings import Fault, Findings
from manipkit.runtime.progress import Progress
from manipkit.runtime.workers import run_jobs
from manipkit.schema.sizes import Size
from manipkit.storage.foreign_proof import UnprovedError, prove_foreign, require_repeatable
from manipkit.storage.jobs import workers_for
from manipkit.storage.proof import Proof, prove
from manipkit.storage.scenes import is_carried, task_of_episode
from manipkit.storage.settings import withheld_settings
from manipkit.storage.stored_task import StoredTask, stored_tasks
from manipkit.storage.task_changes import episode_change, installed_if_unchanged
from manipkit.storage.tasks import recorded_task
from manipkit.validation.edits import (
    EpisodeRows,
    compare_episode_counts,
    compare_rows,
    compare_subtasks,
    episodes_with_rows,
)
from manipkit.validation.output_changes import output_change
from manipkit.validation.replay_images import VideoStart, require_matching_images
from manipkit.world.episode import Episode
from manipkit.world.task import Task


def check_replay(
    dataset: Dataset,
    windows: dict[str, VideoWindows],
    findings: Findings,
    settings: Mapping[str, Any],
    workers: int,
    progress: Progress,
) -> None:
    """Replay every stored episode, and set the report's `proof` to the weakest kind of proof that any of them needed.

    Args:
        dataset: A dataset whose rows lie as its episode table says.
        windows: Where each episode lies in the videos, for each camera whose images are to be compared.
        findings: Where the faults and the proof are recorded. There is no proof unless every episode has one.
        settings: The values of the settings that the dataset withholds.
        workers: The most processes to replay in.
        progress: A function that is told how many episodes have been replayed.

    Raises:
        Fault: If the archive of stored episodes cannot be replayed at all.
        UsageError: If `settings` has a key that the dataset does not withhold.
    """
    with _unreadable_archive_as_fault():
        recordings = read_recordings(dataset.root)
    fault = compare_episode_counts(dataset, recordings, "replay-archive")
    if fault is not None:
        raise fault
    indices = [index for recording in recordings for index in recording.indices]
    other_count = len(dataset.episodes) - len(indices)
    if other_count:
        findings.skipped[f"the replay of {other_count:,} of the episodes"] = "manipkit did not record them"

    replayers = _make_replayers(recordings, settings, findings)
    jobs = _episode_jobs(replayers, dataset, recordings, windows)
    tasks = [replayer.task for replayer in replayers.values()]
    # A third-party env may have threads of its own, which a forked worker would wait for in vain.
    workers = 1 if any(isinstance(task, ForeignTask) for task in tasks) else workers_for(tasks, workers)

    proofs: list[Proof | None] = []
    proved_episodes = 0
    with _unreadable_archive_as_fault(), contextlib.closing(run_jobs(jobs, workers)) as results:
        for index, result in zip(indices, results, strict=True):
            proofs.append(result.proof)
            proved_episodes += result.proof is not None
            for fault in result.faults:
                fault.episode = index
                findings.add_fault(fault)
            progress("Replaying", len(proofs), len(indices))

    findings.report_extras["proved_episodes"] = proved_episodes
    if proved_episodes == len(dataset.episodes):
        # `Proof` lists its members from the strongest to the weakest.
        weakest = next(proof for proof in reversed(Proof) if proof in proofs)
        findings.report_extras["proof"] = weakest.value


class _Cameras(NamedTuple):
    """Where one episode's images are."""

    video_starts: dict[str, VideoStart]
    image_sizes: dict[str, Size]


@dataclass
class _EpisodeResult:
    proof: Proof | None = None
    faults: list[Fault] = field(default_factory=list)


@dataclass(frozen=True)
class _Replayer:
    """Replays the episodes of one of a dataset's tasks. It is pickled and sent to the workers."""

    stored: StoredTask
    task: Task
    """The task as it was recorded, in which the episodes are proved."""
    installed_task: Task | None
    """The installed task, which each episode is also compared with. It is None if it is unavailable or has changed."""

    def check_episode(self, episode: Episode, rows: EpisodeRows, cameras: _Cameras) -> _EpisodeResult:
        result = _EpisodeResult()
        renderable_episode = None
        try:
            result.proof, renderable_episode = self._prove(episode)
        except UnprovedError as error:
            result.faults.append(_unproved_fault(error))
        except (ManipkitError, ValueError, IndexError) as error:
            result.faults.append(self._archive_fault(error, rows))
            return result

        fault = compare_rows(self.task, episode, rows)
        if fault is None and self.task.observer.records_subtasks:
            fault = compare_subtasks(episode, rows)
        if fault is None and renderable_episode is not None:
            fault = self._compare_images(renderable_episode, rows, cameras)
        if fault is None and self.installed_task is not None:
            change = episode_change(self.installed_task, episode)
            fault = _task_changed_fault(self.stored, change) if change else None

        if fault is not None:
            result.faults.append(fault)
            if fault.code == "replay-unproved":
                result.proof = None
        return result

    def _prove(self, episode: Episode) -> tuple[Proof, Episode]:
        """Prove the episode, and also return it in the form from which the task can render it."""
        if isinstance(self.task, ForeignTask):
            return prove_foreign(self.task, episode, self.stored.manifest)
        return prove(self.task, episode), episode

    def _archive_fault(self, error: Exception, rows: EpisodeRows) -> Fault:
        expected = "the stored states"
        if self.stored.description is None:  # Format 1 is replayed in the installed task.
            expected += ", unless the task has changed since"
        folder = self.stored.root.relative_to(rows.root)
        file = archive_path(rows.index // SHARD_EPISODES) if self.stored.root == rows.root else folder.as_posix()
        return Fault("replay-archive", error, expected, file)

    def _compare_images(self, episode: Episode, rows: EpisodeRows, cameras: _Cameras) -> Fault | None:
        task = task_of_episode(self.task, episode)
        try:
            require_matching_images(task, episode, rows, *cameras)
        except Fault as fault:
            # A different image proves nothing if a third-party env does not render the same episode twice alike.
            if isinstance(self.task, ForeignTask):
                try:
                    require_repeatable(self.task, episode)
                except UnprovedError as error:
                    return _unproved_fault(error)
            return fault
        return None


def _make_replayers(
    recordings: list[Recording], settings: Mapping[str, Any], findings: Findings
) -> dict[tuple[int, str], _Replayer]:
    """Make a replayer for each task, by the number of its recording and its name."""
    tasks = {
        (number, stored.name): stored
        for number, recording in enumerate(recordings)
        for stored in stored_tasks(recording.root, recording.manifest)
    }
    withheld = {key: withheld_settings(stored.settings, settings) for key, stored in tasks.items()}
    unexpected_keys = set(settings).difference(*withheld.values())
    if unexpected_keys:
        raise UsageError(
            f"--set is for the settings that a dataset withholds, and {min(unexpected_keys)} is not one of them."
        )
    return {key: _make_replayer(stored, withheld[key], findings) for key, stored in tasks.items()}


def _make_replayer(stored: StoredTask, withheld: Mapping[str, Any], findings: Findings) -> _Replayer:
    try:
        task = recorded_task(stored, withheld)
    except MissingFileError as error:
        raise Fault("replay-archive", error, "the files that the dataset was recorded with") from None

    if is_carried(task):
        return _Replayer(stored, task, _unchanged_installed_task(stored, withheld, findings))

    # The dataset carries no scene, so `task` is the installed task.
    if stored.description is None and not isinstance(task, ForeignTask):
        with _unreadable_archive_as_fault():
            change = output_change(task, stored)
        if change:
            found = f"that the task has changed since the recording ({change})"
            raise Fault("replay-archive", found, "the task as it was, since format 1 carries no scene")
    return _Replayer(stored, task, task)


def _unchanged_installed_task(stored: StoredTask, withheld: Mapping[str, Any], findings: Findings) -> Task | None:
    """Return the installed task if it is still the recorded one. Otherwise record why not, and return None."""
    # Read the archive first, so that damage to it is not mistaken for a change of the task.
    with _unreadable_archive_as_fault():
        stored.first_episodes(1)
    try:
        task, change = installed_if_unchanged(stored, withheld)
    except WithheldError:
        findings.skipped["the comparison with the installed task"] = "it needs settings that the dataset withholds"
        return None
    if change:
        findings.add_fault(_task_changed_fault(stored, change))
    return task


def _episode_jobs(
    replayers: Mapping[tuple[int, str], _Replayer],
    dataset: Dataset,
    recordings: list[Recording],
    windows: dict[str, VideoWindows],
) -> Iterator[partial[_EpisodeResult]]:
    # The images in the rows of a lewm dataset have been compared with its videos.
    image_cameras = {} if dataset.layout == "lewm" else dataset.cameras("image")
    image_sizes = {camera: feature.image_size for camera, feature in image_cameras.items()}
    for number, episode, rows in episodes_with_rows(dataset, recordings):
        video_starts = {}
        for camera, camera_windows in windows.items():
            video_starts[camera] = VideoStart(camera_windows.files[rows.index], camera_windows.start_s[rows.index])
        yield partial(replayers[number, episode.task].check_episode, episode, rows, _Cameras(video_starts, image_sizes))


@contextlib.contextmanager
def _unreadable_archive_as_fault() -> Iterator[None]:
    """Turn the `UsageError` with which readers refuse a damaged archive into a fault, so that it becomes a finding."""
    try:
        yield
    except UsageError as error:
        raise Fault("replay-archive", error, "episodes that can be replayed") from None


def _task_changed_fault(stored: StoredTask, change: str) -> Fault:
    if stored.manifest.recipe.has_several_tasks:
        change = f"{stored.name} differs: {change}"
    return Fault("task-changed", f"that {change}", "the task as it was recorded")


def _unproved_fault(error: UnprovedError) -> Fault:
    return Fault("replay-unproved", f"that {error}", "a replay that matches the recording")
