"""The one pipeline from episodes to a dataset, for every layout."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from manipkit.datasets.folder import claim
from manipkit.datasets.manifest import FORMAT_VERSION, SHARD_EPISODES, Recipe, read_record
from manipkit.recording.encoding import Encoded, encoded_episodes
from manipkit.recording.layouts.base import Layout
from manipkit.recording.redrawing import drawable
from manipkit.recording.resume import committed_so_far
from manipkit.recording.shards import ShardWriter
from manipkit.recording.source import Source
from manipkit.runtime.cluster import runner_for
from manipkit.runtime.interrupts import Interrupts, deferred_interrupts
from manipkit.runtime.progress import Progress
from manipkit.runtime.workers import Runner
from manipkit.storage.jobs import Pace, as_jobs
from manipkit.validation.inspection import Inspection, Options
from manipkit.world.episode import Episode

COMMIT_INTERVAL_S = 15.0
"""A shard that is not yet full is committed this often, which bounds what a kill can cost."""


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
    If Ctrl-C or a failure stops the source, the episodes that it gave are kept as a finished dataset.
    """
    with claim(out) as folder:
        manifest = committed_so_far(out, recipe)
        before = manifest.episodes
        if before:
            source.refuse_to_mix(out, manifest)
        writer = ShardWriter(folder, manifest, layout, source)
        if before < episodes or not manifest.finished:
            _Run(writer, layout, source, episodes, progress).complete(partial(runner_for, workers, cluster))
        # All were drawn and encoded alike, so decoding from more of them would show nothing new.
        inspection = Inspection(out, Options(sampled_episodes=100, workers=workers, progress=progress))
        findings = inspection.require_valid(f"{out} was written, but is not valid.")
    manifest = writer.manifest
    return Recorded(
        path=out,
        format=recipe.format,
        episodes=manifest.episodes,
        new_episodes=manifest.episodes - before,
        solved=manifest.solved,
        frames=manifest.frames,
        bytes=sum(path.stat().st_size for path in out.rglob("*") if path.is_file()),
        findings=findings,
    )


class _Run:
    """Takes a source's episodes as they arrive, and decides when they are committed."""

    def __init__(self, writer: ShardWriter, layout: Layout, source: Source, total: int, progress: Progress) -> None:
        self._writer = writer
        self._layout = layout
        self._source = source
        self._total = total
        self._progress = progress
        self._arrived = writer.manifest.episodes
        self._stopped_by: BaseException | None = None

    def complete(self, open_runner: Callable[[], contextlib.AbstractContextManager[Runner]]) -> None:
        """Record the missing episodes, and finish the dataset."""
        with contextlib.ExitStack() as until_finished:
            with open_runner() as runner:
                interrupts = until_finished.enter_context(deferred_interrupts())
                self._upgrade_shards(runner)
                self._extend(runner, interrupts)
            if self._writer.manifest.episodes and not self._writer.manifest.finished:
                self._writer.finish(self._progress)
            if self._stopped_by:
                raise self._stopped_by

    def _upgrade_shards(self, runner: Runner) -> None:
        """Write each shard of format 1 again, with its pictures as they are."""
        shards = self._writer.manifest.shards
        outdated = {shard for shard in shards if read_record(self._writer.root, shard).format_version < FORMAT_VERSION}
        first_frame = 0
        for shard in shards if outdated else ():
            episodes = self._held_episodes(shard)
            if shard in outdated:
                self._writer.commit(shard, first_frame, len(episodes), self._reopened(shard, episodes, runner))
            first_frame += sum(map(len, episodes))
            self._progress(f"Upgrading to format {FORMAT_VERSION}", shard + 1, len(shards))

    def _extend(self, runner: Runner, interrupts: Interrupts) -> None:
        manifest = self._writer.manifest
        if manifest.episodes >= self._total:
            return
        last = self._held_episodes(manifest.shards[-1])[-1] if manifest.episodes else None
        pace = Pace()
        jobs = self._source.jobs(manifest.episodes, last, pace)
        encoded = encoded_episodes(jobs, self._layout, runner, pace, manifest.recipe.solved_only)
        take = partial(self._take, encoded, interrupts)
        with contextlib.closing(encoded):
            while self._arrived < self._total and not self._stopped_by:
                deadline = time.monotonic() + COMMIT_INTERVAL_S
                first = take()
                if first:
                    self._grow_last_shard(itertools.chain([first], self._until(deadline, take)), runner)
        if not self._stopped_by:
            self._progress("Recording", self._total, self._total)

    def _take(self, encoded: Iterator[Encoded | None], interrupts: Interrupts) -> Encoded | None:
        """Wait for the next episode. There is none if the source pauses or is stopped."""
        try:
            with interrupts.allowed():
                self._progress("Recording", self._arrived, self._total)
                arrival = next(encoded)
        except (KeyboardInterrupt, Exception) as error:
            self._stopped_by = error
            return None
        if arrival:
            self._arrived += 1
        return arrival

    def _until(self, deadline: float, take: Callable[[], Encoded | None]) -> Iterator[Encoded]:
        """Yield arrivals until it is time to commit them."""
        while self._arrived < self._total and self._arrived % SHARD_EPISODES and time.monotonic() < deadline:
            arrival = take()
            if arrival is None:
                return
            yield arrival

    def _grow_last_shard(self, arrivals: Iterator[Encoded], runner: Runner) -> None:
        manifest = self._writer.manifest
        shard, held = divmod(manifest.episodes, SHARD_EPISODES)
        episodes = self._held_episodes(shard) if held else []
        earlier = self._reopened(shard, episodes, runner) if held else ()
        self._writer.commit(shard, manifest.frames - sum(map(len, episodes)), held, itertools.chain(earlier, arrivals))

    def _held_episodes(self, shard: int) -> list[Episode]:
        return self._source.held_episodes(self._layout.task, self._writer.root, self._writer.manifest, shard)

    def _reopened(self, shard: int, episodes: list[Episode], runner: Runner) -> Iterator[Encoded]:
        """Yield a committed shard's episodes with their pictures, which are drawn again only if they must be."""
        root = self._writer.root
        encodings = self._layout.read_encoded(root, shard, episodes)
        if encodings is not None:
            yield from map(Encoded, episodes, encodings)
            return
        jobs = as_jobs(list, drawable(self._layout.task, root, self._writer.manifest, shard, episodes))
        yield from filter(None, encoded_episodes(jobs, self._layout, runner, Pace()))
