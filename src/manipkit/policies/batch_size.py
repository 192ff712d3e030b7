"""Shrinks the batch of a slow policy, since every episode of an unfinished batch is lost if the run is stopped."""

import time
from collections.abc import Callable, Sequence

from manipkit.world.episode import Episode

_TRIAL_S = 3.0  # A batch is timed for this long before its whole duration is estimated.
_MAX_BATCH_S = 20.0
# A smaller batch is only worth having if it takes at most this share of the full batch's time.
_WORTHWHILE_TIME_SHARE = 0.7


class _TooSlowError(Exception):
    def __init__(self, estimated_s: float) -> None:
        self.estimated_s = estimated_s


def play_first_batch(play: Callable[..., list[Episode]], seeds: Sequence[int], horizon: int) -> list[Episode]:
    """Play the first batch of a run, and shrink it if the full batch would take too long.

    Args:
        play: Plays one episode for each seed. Its keyword `on_step` takes a function, which it calls with the number
            of steps taken so far.
        seeds: The seeds of a full batch.
        horizon: The most steps that an episode takes.

    Returns:
        The episodes of all the seeds, or of the first few. Their number is the batch size for the rest of the run.
    """
    try:
        return play(seeds, on_step=_watchdog(horizon, _MAX_BATCH_S))
    except _TooSlowError as error:
        full_batch_s = error.estimated_s

    # Aim at half of the limit, as if the time were proportional to the batch size.
    smaller_size = max(int(len(seeds) * _MAX_BATCH_S / 2 / full_batch_s), 1)
    try:
        return play(seeds[:smaller_size], on_step=_watchdog(horizon, _WORTHWHILE_TIME_SHARE * full_batch_s))
    except _TooSlowError:
        # A call of this policy takes as long for few worlds as for many, so small batches would only be slower.
        return play(seeds)


def _watchdog(horizon: int, limit_s: float) -> Callable[[int], None]:
    """Make an `on_step` function that stops a batch whose first seconds show that it would outlast `limit_s`."""
    first_step_at = 0.0
    has_estimated = False

    def on_step(steps: int) -> None:
        nonlocal first_step_at, has_estimated
        if steps == 1:
            # The clock starts here, as making the envs and warming the policy up say nothing of the pace.
            first_step_at = time.monotonic()
            return
        elapsed_s = time.monotonic() - first_step_at
        if has_estimated or elapsed_s < _TRIAL_S:
            return
        has_estimated = True
        estimated_s = elapsed_s / (steps - 1) * horizon
        if estimated_s > limit_s:
            raise _TooSlowError(estimated_s)

    return on_step
