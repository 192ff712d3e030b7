"""The recorder: the one pipeline from a source's episodes to a validated dataset, for every layout."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from manipkit.datasets.folder import claim
from manipkit.datasets.manifest import FORMAT_VERSION, SHARD_EPISODES, Manifest, Recipe, TaskTotals, read_shard_record
from manipkit.recording.encoding import EncodedEpisode, encode_episodes
from manipkit.recording.layouts.base import Layout
from manipkit.recording.like.notes import Note
from manipkit.recording.restoring import renderable_episodes
from manipkit.recording.resume import manifest_to_resume
from manipkit.recording.shards import ShardWriter
from manipkit.recording.source import Source
from manipkit.runtime.cluster import job_runner
from manipkit.runtime.interrupts import Interrupts, deferred_interrupts
from manipkit.runtime.progress import Progress
from manipkit.runtime.workers import Runner
from manipkit.storage.jobs import Pace, split_into_jobs
from manipkit.tabletop.workcell_settings import WorkcellSettings
from manipkit.validation.inspection import Inspection, InspectionOptions
from manipkit.world.episode import Episode

COMMIT_INTERVAL_S = 15.0
"""The seconds between commits of a shard that is not yet full. A killed run loses no more work than this."""

RECORDING_PER_REWRITING = 5
"""A commit also waits for this many times as long as writing the earlier episodes of its shard again took."""
# Every episode is rendered and encoded alike, so decoding the videos of more would show nothing new.
_EPISODES_DECODED_IN_VALIDATION = 100

_EpisodeStream = Iterator[EncodedEpisode | None]
"""The source's episodes as `encode_episodes` yields them, with None where the source pauses."""


@dataclass(frozen=True)
class Recorded:
    """A summary of what a dataset holds after a run of `collect`, `export` or `view`."""

    path: Path
    """The dataset's folder."""
    format: str
    """The name of the dataset's layout."""
    episodes: int
    """The number of episodes in the whole dataset."""
    new_episodes: int
    """The number of episodes that this run added."""
    solved: int
    """The number of solved episodes in the whole dataset."""
    frames: int
    """The number of steps in all episodes together."""
    bytes: int
    """The size of all the files in the folder."""
    findings: list[dict[str, Any]]
    """The validator's warnings and notes. Its errors are raised instead."""
    tasks: dict[str, dict[str, int]]
    """For each task by name, its numbers of `episodes` and of `solved` ones."""
    left_out: dict[str, str] = field(default_factory=dict)
    """After `collect` of all tasks, a sentence for each task that the dataset does not hold, which says why."""
    source_episodes: int | None = None
    """After a conversion, the number of episodes in the source. Otherwise None."""
    lost: list[int] = field(default_factory=list)
    """After a conversion, the source's index of each episode that was solved and no longer is, in any run so far."""
    notes: list[Note] = field(default_factory=list)
    """After `collect` with `like`, the `kind` and the `text` of each thing that was matched or guessed."""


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
    """Create or extend a dataset until it holds enough episodes, and validate it.

    If Ctrl-C or a failure stops the source, the episodes so far are saved as a finished dataset, and the exception is
    raised after that.

    Args:
        out: The dataset's folder.
        recipe: The choices that decide the content. A dataset that is already in `out` must have the same.
        layout: The layout to write.
        source: The supplier of the episodes.
        episodes: The number of episodes that the dataset should hold. A dataset that has more keeps them all, and a
            source that runs out leaves it with fewer.
        workers: The number of local processes that make the episodes, and then validate the dataset.
        progress: A function to call as the work goes on.
        cluster: The address of a Ray cluster that makes the episodes. Validation still runs locally.

    Raises:
        UsageError: `out` holds something that this recording cannot extend, or has another writer.
        IntegrityError: The dataset was written, but did not pass validation.
    """
    with claim(out) as folder:
        manifest = manifest_to_resume(out, recipe)
        episodes_before = manifest.episodes
        if episodes_before > 0:
            source.check_can_extend(out, manifest)

        writer = ShardWriter(folder, manifest, layout, source)
        if episodes_before < episodes or not manifest.finished:
            _Recorder(writer, layout, source, episodes, progress).run(workers, cluster)

        options = InspectionOptions(
            sampled_episodes=_EPISODES_DECODED_IN_VALIDATION, workers=workers, progress=progress
        )
        findings = Inspection(out, options).require_valid(f"{out} was written, but is not valid.")

    manifest = writer.manifest
    return Recorded(
        path=out,
        format=recipe.format,
        episodes=manifest.episodes,
        new_episodes=manifest.episodes - episodes_before,
        solved=manifest.solved,
        frames=manifest.frames,
        bytes=sum(path.stat().st_size for path in out.rglob("*") if path.is_file()),
        findings=findings,
        tasks=_totals_by_task(manifest),
    )


class _Recorder:
    """One run, which receives a source's episodes as they arrive and decides when to commit them.

    A shard is committed when it is full, when the source pauses or stops, and every `COMMIT_INTERVAL_S` in between.
    Ctrl-C is held back everywhere but in the wait for the next episode, so it never cuts a commit short.
    """

    def __init__(
        self, writer: ShardWriter, layout: Layout, source: Source, total_episodes: int, progress: Progress
    ) -> None:
        self._writer = writer
        self._layout = layout
        self._source = source
        self._total_episodes = total_episodes
        self._progress = progress
        # This counts the committed episodes, and those on their way into the current commit.
        self._received = writer.manifest.episodes
        # A Ctrl-C or a failure of the source waits here until the dataset is finished.
        self._stopped_by: BaseException | None = None
        self._has_source_ended = False

    def run(self, workers: int, cluster: str | None) -> None:
        """Record the missing episodes, and finish the dataset."""
        # Ctrl-C is held back from when the runner is ready, so that it can still stop a slow connection to a cluster,
        # until the dataset is finished. The stack lets that span outlast the runner.
        with contextlib.ExitStack() as until_finished:
            with job_runner(workers, cluster) as runner:
                interrupts = until_finished.enter_context(deferred_interrupts())
                self._upgrade_shards(runner)
                self._record_missing_episodes(runner, workers, interrupts)

            manifest = self._writer.manifest
            if manifest.episodes > 0 and not manifest.finished:
                self._writer.finish(self._progress)
            if self._stopped_by is not None:
                raise self._stopped_by

    def _upgrade_shards(self, runner: Runner) -> None:
        """Rewrite each shard of format 1 in the current format, keeping its images as they are."""
        root = self._writer.root
        shards = self._writer.manifest.shards
        outdated_shards = {shard for shard in shards if read_shard_record(root, shard).format_version < FORMAT_VERSION}
        if not outdated_shards:
            return

        first_frame = 0
        for shard in shards:
            episodes = self._committed_episodes(shard)
            if shard in outdated_shards:
                self._writer.commit(shard, first_frame, len(episodes), self._reload_encoded(shard, episodes, runner))
            first_frame += _count_frames(episodes)
            self._progress(f"Upgrading to format {FORMAT_VERSION}", shard + 1, len(shards))

    def _record_missing_episodes(self, runner: Runner, workers: int, interrupts: Interrupts) -> None:
        manifest = self._writer.manifest
        if manifest.episodes >= self._total_episodes:
            return

        last_episode = None
        if manifest.episodes > 0:
            last_shard = manifest.shards[-1]
            last_episode = self._committed_episodes(last_shard)[-1]
        has_arm = isinstance(self._layout.first_task.settings, WorkcellSettings)
        pace = Pace.for_arm(self._total_episodes - manifest.episodes, workers) if has_arm else Pace()
        jobs = self._source.jobs(manifest.episodes, last_episode, pace)
        stream = encode_episodes(jobs, self._layout, runner, pace, manifest.recipe.solved_only)

        with contextlib.closing(stream):
            while self._received < self._total_episodes and self._stopped_by is None and not self._has_source_ended:
                # A commit starts only once it has an episode to add.
                first_episode = self._receive(stream, interrupts)
                if first_episode is not None:
                    further_episodes = self._receive_until_commit(stream, interrupts, time.monotonic())
                    self._append_to_last_shard(itertools.chain([first_episode], further_episodes), runner)
        if self._has_source_ended:
            self._writer.note_end_of_source()
        if self._stopped_by is None:
            self._progress("Recording", self._total_episodes, self._total_episodes)

    def _receive(self, stream: _EpisodeStream, interrupts: Interrupts) -> EncodedEpisode | None:
        """Wait for the next episode. Return None if the source pauses, ends, fails or is interrupted."""
        try:
            with interrupts.allowed():
                self._progress("Recording", self._received, self._total_episodes)
                episode = next(stream)
        except StopIteration:
            self._has_source_ended = True
            return None
        except (KeyboardInterrupt, Exception) as error:
            self._stopped_by = error
            return None
        if episode is not None:
            self._received += 1
        return episode

    def _receive_until_commit(
        self, stream: _EpisodeStream, interrupts: Interrupts, started: float
    ) -> Iterator[EncodedEpisode]:
        """Yield episodes as they arrive, until it is time to commit them."""
        # By now the shard's earlier episodes have been written again, which with images in the rows takes long.
        deadline = started + max(COMMIT_INTERVAL_S, RECORDING_PER_REWRITING * (time.monotonic() - started))
        while not self._is_commit_due(deadline):
            episode = self._receive(stream, interrupts)
            if episode is None:
                return
            yield episode

    def _is_commit_due(self, deadline: float) -> bool:
        is_dataset_full = self._received >= self._total_episodes
        is_shard_full = self._received % SHARD_EPISODES == 0
        return is_dataset_full or is_shard_full or time.monotonic() >= deadline

    def _append_to_last_shard(self, new_episodes: Iterator[EncodedEpisode], runner: Runner) -> None:
        """Commit episodes to the last shard, or to a new one if that is full. A shard is always written whole."""
        manifest = self._writer.manifest
        shard, committed_count = divmod(manifest.episodes, SHARD_EPISODES)
        first_frame = manifest.frames
        shard_episodes = new_episodes
        if committed_count > 0:
            committed = self._committed_episodes(shard)
            first_frame -= _count_frames(committed)
            shard_episodes = itertools.chain(self._reload_encoded(shard, committed, runner), new_episodes)
        self._writer.commit(shard, first_frame, committed_count, shard_episodes)

    def _committed_episodes(self, shard: int) -> list[Episode]:
        return self._source.committed_episodes(self._layout.tasks, self._writer.root, self._writer.manifest, shard)

    def _reload_encoded(self, shard: int, episodes: list[Episode], runner: Runner) -> Iterator[EncodedEpisode]:
        """Yield a committed shard's episodes with their encoded images, which are rendered again only if need be."""
        root = self._writer.root
        stored_images = self._layout.read_encoded(root, shard, episodes)
        if stored_images is not None:
            yield from map(EncodedEpisode, episodes, stored_images)
            return

        renderable = renderable_episodes(self._layout.tasks, root, self._writer.manifest, shard, episodes)
        jobs = split_into_jobs(list, renderable)
        for encoded_episode in encode_episodes(jobs, self._layout, runner, Pace()):
            if encoded_episode is not None:
                yield encoded_episode


def _totals_by_task(manifest: Manifest) -> dict[str, dict[str, int]]:
    only_task = {manifest.recipe.task_list: TaskTotals(episodes=manifest.episodes, solved=manifest.solved)}
    return {name: totals.model_dump() for name, totals in (manifest.totals_by_task or only_task).items()}


def _count_frames(episodes: list[Episode]) -> int:
    return sum(len(episode) for episode in episodes)
