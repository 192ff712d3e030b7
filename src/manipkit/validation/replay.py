"""Proves a dataset of ours against the physics, and compares its rows and every picture. It needs a simulator."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from manipkit.datasets.depth import DepthScale
from manipkit.datasets.lewm import schema
from manipkit.datasets.manifest import MANIFEST_PATH, SHARD_EPISODES, Manifest, archive_path, read_manifest
from manipkit.datasets.reader.dataset import Dataset, Windows
from manipkit.datasets.reader.files import locate
from manipkit.datasets.reader.pictures import decode_image, open_video
from manipkit.files.privacy import WithheldError
from manipkit.foreign.replay import UnprovedError, prove_foreign, require_repeatable
from manipkit.runtime.errors import ManipkitError, MissingFileError, UsageError
from manipkit.runtime.findings import Fault, Findings
from manipkit.runtime.progress import Progress
from manipkit.runtime.workers import run_jobs
from manipkit.storage.archive import stored_episodes
from manipkit.storage.columns import lewm
from manipkit.storage.columns.pictures import frames
from manipkit.storage.jobs import workers_for
from manipkit.storage.task_changes import episode_change, installed_if_unchanged
from manipkit.storage.tasks import recorded_task, withheld_settings
from manipkit.validation.as_written import needs_its_own_task, writing_change
from manipkit.validation.edits import EpisodeRows, row_difference, rows_of_each
from manipkit.validation.likeness import SAME_PICTURE, coarse_difference
from manipkit.world.episode import Episode
from manipkit.world.proof import Proof, prove
from manipkit.world.task import Task


def check_replay(
    dataset: Dataset,
    videos: dict[str, Windows],
    findings: Findings,
    settings: Mapping[str, Any],
    workers: int,
    progress: Progress,
) -> None:
    """Check each episode, and establish the dataset's `proof`: the weakest that any episode needed.

    It relies on the rows lying as the episode table says. `settings` are those that the dataset withholds.
    """
    with _as_damage():
        manifest = read_manifest(dataset.root)
    if manifest.episodes != len(dataset.episodes):
        raise Fault("replay-archive", f"{manifest.episodes} episodes", len(dataset.episodes), MANIFEST_PATH)
    task, installed = _tasks(dataset.root, manifest, settings, findings)
    checks = _checks(task, installed, dataset, manifest, videos)
    # Someone else's env may have threads of its own, which a forked worker would wait for in vain.
    workers = 1 if task.ends_itself else workers_for(task, workers)
    proofs: set[Proof | None] = set()
    with _as_damage(), contextlib.closing(run_jobs(checks, workers)) as verdicts:
        for index, verdict in enumerate(verdicts):
            proofs.add(verdict.proof)
            for fault in verdict.faults:
                fault.episode = index
                findings.take(fault)
            progress("Replaying", index + 1, manifest.episodes)
    if None not in proofs:
        findings.established["proof"] = next(proof.value for proof in reversed(Proof) if proof in proofs)


@dataclass
class _Verdict:
    proof: Proof | None = None
    faults: list[Fault] = field(default_factory=list)


class _Clips(NamedTuple):
    """Where an episode's pictures are."""

    root: Path
    starts: dict[str, tuple[str, float]]
    """For each camera, a file and a time in seconds."""


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise Fault("replay-archive", error, "episodes that replay") from None


def _tasks(root: Path, manifest: Manifest, settings: Mapping[str, Any], findings: Findings) -> tuple[Task, Task | None]:
    """Make the task that the episodes are proved in, and the installed one if that is still the same."""
    withheld = withheld_settings(manifest, settings)
    for key in settings.keys() - withheld.keys():
        raise UsageError(f"--set is for the settings that a dataset withholds, and {key} is not one of them.")
    try:
        task = recorded_task(root, manifest, withheld)
    except MissingFileError as error:
        raise Fault("replay-archive", error, "the files that it was recorded with") from None
    if not task.is_carried:
        if manifest.task is None and not task.ends_itself:
            with _as_damage():
                change = writing_change(task, root, manifest)
            if change:
                raise Fault("replay-archive", needs_its_own_task(root, manifest, change), "the task as it was")
        return task, task
    with _as_damage():
        next(stored_episodes(root, manifest))  # An archive that cannot be read is no sign of a changed task.
    try:
        installed, change = installed_if_unchanged(root, manifest, withheld)
    except WithheldError:
        findings.skipped["the comparison with the installed task"] = "it needs settings that the dataset withholds"
        return task, None
    if change:
        findings.take(_task_changed(change))
    return task, installed


def _checks(
    task: Task, installed: Task | None, dataset: Dataset, manifest: Manifest, videos: dict[str, Windows]
) -> Iterator[partial[_Verdict]]:
    for episode, rows in zip(stored_episodes(dataset.root, manifest), rows_of_each(dataset), strict=True):
        starts = {camera: (each.files[rows.index], each.start_s[rows.index]) for camera, each in videos.items()}
        yield partial(_check_episode, task, installed, manifest, episode, rows, _Clips(dataset.root, starts))


def _check_episode(
    task: Task, installed: Task | None, manifest: Manifest, episode: Episode, rows: EpisodeRows, clips: _Clips
) -> _Verdict:
    verdict = _Verdict()
    drawable = None
    try:
        if task.ends_itself:
            verdict.proof, drawable = prove_foreign(task, episode, manifest)
        else:
            verdict.proof = prove(task, episode)
            drawable = episode
    except UnprovedError as error:
        verdict.faults.append(_unproved(error))
    except (ManipkitError, ValueError, IndexError) as error:
        expected = "its stored states" if manifest.task else "its stored states, unless the task has changed since"
        verdict.faults.append(Fault("replay-archive", error, expected, archive_path(rows.index // SHARD_EPISODES)))
        return verdict

    fault = row_difference(task, episode, rows)
    if fault is None and drawable is not None:
        fault = _picture_difference(task, drawable, rows, clips)
    change = episode_change(installed, episode) if installed and not fault else None
    if change:
        fault = _task_changed(change)
    if fault:
        verdict.faults.append(fault)
    if fault and fault.code == "replay-unproved":
        verdict.proof = None
    return verdict


def _task_changed(change: str) -> Fault:
    return Fault("task-changed", f"that {change}", "the task as it was recorded")


def _unproved(error: UnprovedError) -> Fault:
    return Fault("replay-unproved", f"that {error}", "a replay that agrees")


def _picture_difference(task: Task, episode: Episode, rows: EpisodeRows, clips: _Clips) -> Fault | None:
    try:
        _check_pictures(
            task.for_variations(episode.derived.variations) if episode.derived else task, episode, rows, clips
        )
    except Fault as fault:
        try:
            if task.ends_itself:
                require_repeatable(task, episode)
        except UnprovedError as error:
            return _unproved(error)
        return fault
    return None


def _check_pictures(task: Task, episode: Episode, rows: EpisodeRows, clips: _Clips) -> None:
    """The other pictures of a lewm dataset have been compared with its videos."""
    states = episode.states if rows.is_lewm else episode.states[:-1]
    for camera, (file, start_s) in clips.starts.items():
        with open_video(clips.root, file) as video:
            feed = lewm.feed(video.size) if rows.is_lewm else task.camera_streams(video.size).get(camera)
            if feed is None:
                raise Fault("replay-picture", "a camera that the task does not have", "none", file, feature=camera)
            drawn = frames(feed, states)
            times = start_s + np.arange(len(states)) / rows.fps
            if feed.farthest_m:
                codes = map(DepthScale(feed.farthest_m).codes, drawn)
                _compare_depths(video.frames_at(times, rows.fps, format="gray12le"), codes, file, camera)
            else:
                _compare(video.frames_at(times, rows.fps), drawn, file, camera)
    if rows.is_lewm:
        for size in schema.CONFIGS.values():
            file = schema.GOAL_PATH.format(episode=rows.index, side=size.width)
            stored = np.asarray(decode_image(locate(clips.root, file).read_bytes(), size).convert("RGB"))
            _compare([stored], [lewm.goal_picture(task, episode, size)], file, "goal")  # type: ignore[arg-type]


def _compare_depths(stored: Iterable[np.ndarray], drawn: Iterable[np.ndarray], file: str, camera: str) -> None:
    """They are stored without loss. Another processor's rounding may move a code by one, or an edge by a pixel."""
    for frame, codes, expected in zip(itertools.count(), stored, drawn):
        if (share := (np.abs(codes.astype(np.int16) - expected) > 1).mean()) > 0.001:
            raise Fault("replay-picture", f"{share:.1%} of its depths off", "none", file, frame=frame, feature=camera)


def _compare(stored: Iterable[np.ndarray], drawn: Iterable[np.ndarray], file: str, camera: str) -> None:
    for frame, picture, expected in zip(itertools.count(), stored, drawn):
        if (difference := coarse_difference(picture, expected)) > SAME_PICTURE:
            found = f"a patch that is {difference} of 255 off"
            raise Fault("replay-picture", found, f"at most {SAME_PICTURE}", file, frame=frame, feature=camera)
