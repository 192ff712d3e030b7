"""Plays fewer episodes at once where a whole batch would take long, since all of a batch is lost if it is stopped."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from manipkit.world.episode import Episode

_TRIAL_S = 3.0
_LONGEST_BATCH_S = 20.0


class _TooSlowError(Exception):
    def __init__(self, projected_s: float) -> None:
        self.projected_s = projected_s


def play_first_batch(play: Callable[..., list[Episode]], seeds: Sequence[int], horizon: int) -> list[Episode]:
    """Play the episodes of `seeds` as one batch, or else of as many of the first ones as keeps a batch short.

    Args:
        play: Takes the seeds, and as `on_step` a function to call with the number of steps taken.
        seeds: Those of a whole batch.
        horizon: The most steps that an episode takes.
    """
    try:
        return play(seeds, on_step=_watchdog(horizon, _LONGEST_BATCH_S))
    except _TooSlowError as slow:
        whole_s = slow.projected_s
    fewer = seeds[: max(int(len(seeds) * _LONGEST_BATCH_S / 2 / whole_s), 1)]
    try:
        return play(fewer, on_step=_watchdog(horizon, 0.7 * whole_s))
    except _TooSlowError:
        # A call of this policy takes as long for few worlds as for many, so small batches would only be slower.
        return play(seeds)


def _watchdog(horizon: int, limit_s: float) -> Callable[[int], Any]:
    """Make a function that stops a batch whose first seconds show that it would take longer than `limit_s`."""
    first_step_at = 0.0
    has_judged = False

    def on_step(steps: int) -> None:
        nonlocal first_step_at, has_judged
        if steps == 1:  # Making the envs and warming the policy up say nothing of the pace.
            first_step_at = time.monotonic()
        elapsed = time.monotonic() - first_step_at
        if has_judged or steps == 1 or elapsed < _TRIAL_S:
            return
        has_judged = True
        projected = elapsed / (steps - 1) * horizon
        if projected > limit_s:
            raise _TooSlowError(projected)

    return on_step
