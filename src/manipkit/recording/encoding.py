"""Runs a source's jobs in the workers, where each episode's images are also rendered and encoded."""

import contextlib
import itertools
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from manipkit.recording.layouts.base import Layout
from manipkit.runtime.errors import UsageError
from manipkit.runtime.workers import Runner
from manipkit.storage.archive import without_object_fields
from manipkit.storage.derivation import derived_of
from manipkit.storage.jobs import PAUSE, Job, Pace
from manipkit.world.episode import Episode

_MAX_UNSOLVED_IN_A_ROW = 500


class EncodedEpisode(NamedTuple):
    """An episode that is ready to be written to a shard."""

    episode: Episode
    """The episode as the archive stores it."""
    encoded: Any
    """The result of `Layout.encode`, such as a video clip for each camera."""


def encode_episodes(
    jobs: Iterable[Job | None], layout: Layout, runner: Runner, pace: Pace, solved_only: bool = False
) -> Generator[EncodedEpisode | None, None, None]:
    """Run the jobs in parallel, and yield their encoded episodes in order.

    Args:
        jobs: The jobs that produce the episodes, with `PAUSE` wherever the next job will be long in coming.
        layout: The layout that encodes each episode.
        runner: The workers or the cluster that run the jobs.
        pace: The source's job size, which is told how long each job took.
        solved_only: Whether to drop the episodes that are not solved.

    Yields:
        The encoded episodes. A `PAUSE` is passed on once all the episodes before it have been yielded, and one follows
        the last episode.

    Raises:
        UsageError: `solved_only` is set, and the policy seems unable to solve the task.
    """
    unsolved_in_a_row = 0
    for jobs_before_pause in _split_at_pauses(jobs):
        encoding_jobs = (partial(_run_and_encode, layout, solved_only, job) for job in jobs_before_pause)
        with contextlib.closing(runner(encoding_jobs)) as results:
            for batch, seconds in results:
                pace.record_duration(len(batch), seconds)
                for encoded_episode in batch:
                    if encoded_episode is None:
                        unsolved_in_a_row += 1
                        _give_up_if_hopeless(unsolved_in_a_row)
                    else:
                        unsolved_in_a_row = 0
                        yield encoded_episode
        yield PAUSE


def _split_at_pauses(jobs: Iterable[Job | None]) -> Iterator[Iterator[Any]]:
    """Split the jobs lazily at each `PAUSE`. The caller must use up one group before it asks for the next."""
    remaining = iter(jobs)
    for first_job in remaining:
        yield itertools.takewhile(lambda job: job is not PAUSE, itertools.chain([first_job], remaining))


def _run_and_encode(layout: Layout, solved_only: bool, job: Job) -> tuple[list[EncodedEpisode | None], float]:
    """Run one job in a worker. Return its episodes, with None for each dropped one, and the seconds that it took."""
    started = time.monotonic()
    batch: list[EncodedEpisode | None] = []
    for episode in job():
        derived = derived_of(layout.tasks[episode.task], episode)
        if solved_only and not derived.solved:
            batch.append(None)
            continue
        episode = replace(episode, derived=derived)
        batch.append(EncodedEpisode(without_object_fields(episode), layout.encode(episode)))
    return batch, time.monotonic() - started


def _give_up_if_hopeless(unsolved_in_a_row: int) -> None:
    if unsolved_in_a_row == _MAX_UNSOLVED_IN_A_ROW:
        raise UsageError(
            f"The policy solved none of {unsolved_in_a_row} episodes in a row, so a recording of solved episodes only "
            "may never finish. Use a better policy, or leave out --solved-only to keep unsolved episodes too."
        )
