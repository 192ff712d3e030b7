"""Turns a source's jobs into a stream of encoded episodes."""

import contextlib
import itertools
import time
from collections.abc import Generator, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from manipkit.recording.layouts.base import Layout
from manipkit.runtime.errors import UsageError
from manipkit.runtime.workers import Runner
from manipkit.storage.archive import storable
from manipkit.storage.jobs import PAUSE, Job, Pace
from manipkit.world.episode import Episode, derived_of

_MOST_UNSOLVED_IN_A_ROW = 500


class Encoded(NamedTuple):
    """An episode as it is stored, and what the layout made of it."""

    episode: Episode
    encoding: Any


def encoded_episodes(
    jobs: Iterable[Job | None], layout: Layout, runner: Runner, pace: Pace, solved_only: bool = False
) -> Generator[Encoded | None, None, None]:
    """Run the jobs and encode their episodes, in order. A `PAUSE` is passed on after all that came before it."""
    jobs = iter(jobs)
    unsolved = 0
    for first in jobs:
        until_pause = itertools.takewhile(lambda job: job is not PAUSE, itertools.chain([first], jobs))
        with contextlib.closing(runner(partial(_encode, layout, solved_only, job) for job in until_pause)) as results:
            for batch, seconds in results:
                pace.note(len(batch), seconds)
                for encoded in batch:
                    unsolved = 0 if encoded else unsolved + 1
                    if encoded:
                        yield encoded
                    elif unsolved == _MOST_UNSOLVED_IN_A_ROW:
                        raise UsageError(
                            f"The policy solved none of {unsolved} episodes in a row, so solved ones alone would "
                            "never be enough. Use a better policy, or keep unsolved episodes too."
                        )
        yield PAUSE


def _encode(layout: Layout, solved_only: bool, job: Any) -> tuple[list[Encoded | None], float]:
    """Give None for an episode that is left out, and the seconds that the job took."""
    started = time.monotonic()
    batch: list[Encoded | None] = []
    for played in job():
        derived = derived_of(layout.task, played)
        episode = replace(played, derived=derived)
        is_wanted = derived.solved or not solved_only
        batch.append(Encoded(storable(episode), layout.encode(episode)) if is_wanted else None)
    return batch, time.monotonic() - started
