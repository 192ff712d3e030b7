"""The one pipeline from episodes to a dataset, for every layout."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from manipkit.core.cluster import runner_for
from manipkit.core.errors import UsageError
from manipkit.core.json_files import write_json
from manipkit.core.progress import Progress
from manipkit.core.provenance import versions
from manipkit.core.workers import Runner
from manipkit.datasets.folder import Folder, claim, fingerprint
from manipkit.datasets.manifest import (
    MANIFEST_PATH,
    OWN_FOLDER,
    SHARD_EPISODES,
    Manifest,
    Recipe,
    ShardRecord,
    read_record,
    record_path,
)
from manipkit.recording.card import CARD_PATH, card_text
from manipkit.recording.layouts.base import Entry, Layout
from manipkit.recording.resume import committed_so_far
from manipkit.tasks.stored import carried_files
from manipkit.validation.inspection import Inspection, Options
from manipkit.world.archive import storable, stored_episodes, write_archive
from manipkit.world.episode import Episode, is_solved
from manipkit.world.jobs import Job, as_jobs
from manipkit.world.replay import proved
from manipkit.world.task import Task

_MOST_UNSOLVED_IN_A_ROW = 500

Source = Callable[[int, Episode | None], Iterable[Job]]
"""Given how many episodes a folder holds, and the last of them, the jobs that make the rest."""


@dataclass(frozen=True)
class Recorded:
    """What a dataset holds after a run."""

    path: Path
    format: str
    episodes: int
    new_episodes: int
    solved: int
    frames: int
    bytes: int
    findings: list[dict[str, Any]]
    """The validator's warnings and notes. An error is raised."""


def record(
    out: Path,
    recipe: Recipe,
    layout: Layout,
    source: Source,
    episodes: int,
    workers: int,
    progress: Progress,
    cluster: str | None = None,
) -> Recorded:
    """Bring the dataset in `out` up to `episodes`. One that has more is left with all of them.

    Episodes are made at the address `cluster`, or else by this machine's `workers`, which validate them in either case.
    """
    with claim(out) as folder:
        recorder = _Recorder(folder, committed_so_far(out, recipe), layout, progress)
        before = recorder.manifest.episodes
        if before < episodes:
            with runner_for(workers, cluster) as runner:
                recorder.extend(source, episodes, runner)
        if not recorder.manifest.finished:
            recorder.finish()
        # All were drawn and encoded alike, so decoding from more of them would show nothing new.
        inspection = Inspection(out, Options(sampled_episodes=100, workers=workers, progress=progress))
        findings = inspection.require_valid(f"{out} was written, but is not valid.")
    manifest = recorder.manifest
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    return Recorded(
        out,
        recipe.format,
        manifest.episodes,
        manifest.episodes - before,
        manifest.solved,
        manifest.frames,
        size,
        findings,
    )


class _Recorder:
    def __init__(self, folder: Folder, manifest: Manifest, layout: Layout, progress: Progress) -> None:
        self.manifest = manifest
        self._folder, self._layout, self._progress = folder, layout, progress

    def extend(self, source: Source, total: int, runner: Runner) -> None:
        root, manifest = self._folder.root, self.manifest
        held = manifest.episodes
        last_shard = list(stored_episodes(root, manifest, manifest.shards[-1] * SHARD_EPISODES)) if held else []
        # A shard that is not full is written again, from its stored episodes and the new ones.
        reopened = last_shard[: held % SHARD_EPISODES]
        manifest.episodes -= len(reopened)
        manifest.frames -= sum(map(len, reopened))
        manifest.solved -= sum(is_solved(self._layout.task, episode) for episode in reopened)

        jobs = itertools.chain(
            as_jobs(partial(_whole, self._layout.task), reopened), source(held, last_shard[-1] if held else None)
        )
        encodings = (partial(_encode, self._layout, manifest.recipe.solved_only, job) for job in jobs)
        self._progress("Recording", manifest.episodes, total)
        with contextlib.closing(runner(encodings)) as results:
            encoded = _kept(itertools.chain.from_iterable(results))
            while manifest.episodes < total:
                count = min(SHARD_EPISODES, total - manifest.episodes)
                self._commit_shard(itertools.islice(encoded, count), total)

    def finish(self) -> None:
        root, manifest = self._folder.root, self.manifest
        manifest.finished, manifest.versions = True, versions()
        card = root / CARD_PATH
        card_is_users = card.exists() and fingerprint(card) != manifest.files.get(CARD_PATH)
        with self._folder.commit(replacing={MANIFEST_PATH, *manifest.files}) as stage:
            self._layout.describe(stage, root, manifest, self._progress)
            if not card_is_users:
                stage.path(CARD_PATH).write_text(card_text(manifest, self._layout), "utf-8", newline="\n")
            manifest.files = stage.fingerprints()
            write_json(stage.path(MANIFEST_PATH), manifest)

    def _commit_shard(self, encoded: Iterable[tuple[Episode, Any]], total: int) -> None:
        root, manifest, episodes = self._folder.root, self.manifest, list[Episode]()
        shard = manifest.episodes // SHARD_EPISODES

        def entries() -> Iterator[Entry]:
            for episode, encoding in encoded:
                yield Entry(manifest.episodes, manifest.frames, episode, encoding)
                episodes.append(episode)
                manifest.episodes += 1
                manifest.frames += len(episode)
                manifest.solved += is_solved(self._layout.task, episode)
                self._progress("Recording", manifest.episodes, total)

        replacing = {MANIFEST_PATH, record_path(shard)}
        if (root / record_path(shard)).exists():
            replacing.update(read_record(root, shard).files)
        with self._folder.commit(replacing) as stage:
            totals = self._layout.write_shard(stage, shard, entries(), manifest.recipe)
            write_archive(stage, shard, episodes)
            for name, file in carried_files(self._layout.task).values() if shard == 0 else ():
                stage.path(f"{OWN_FOLDER}/{name}").write_bytes(file.read())
            shard_record = ShardRecord(files=stage.fingerprints(), versions=versions(), totals=totals)
            write_json(stage.path(record_path(shard)), shard_record)
            manifest.finished, manifest.versions = False, versions()
            write_json(stage.path(MANIFEST_PATH), manifest)


def _whole(task: Task, episodes: list[Episode]) -> list[Episode]:
    """The pictures of someone else's env are not stored with its states, and come back only by replay."""
    return proved(task, episodes) if task.ends_itself else episodes


def _encode(layout: Layout, solved_only: bool, job: Job) -> list[tuple[Episode, Any] | None]:
    return [
        None if solved_only and not is_solved(layout.task, episode) else (storable(episode), layout.encode(episode))
        for episode in job()
    ]


def _kept(results: Iterable[tuple[Episode, Any] | None]) -> Iterator[tuple[Episode, Any]]:
    unsolved = 0
    for result in results:
        unsolved = 0 if result else unsolved + 1
        if result:
            yield result
        elif unsolved == _MOST_UNSOLVED_IN_A_ROW:
            raise UsageError(
                f"The policy solved none of {unsolved} episodes in a row, so solved ones alone would "
                "never be enough. Use a better policy, or keep unsolved episodes too."
            )
