"""The `time-limit` check: whether episodes end at the declared time limit, and end by truncation.

A learner bootstraps from the last state of a truncated episode, but not from that of a terminated one. A time limit
that is reported as termination therefore biases the value function.
"""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import gymnasium as gym

from manipkit.reviewer.subject import MIDDLE, SkipCheck, Subject

_EPISODES = 4
_MAX_CHECKED_LIMIT = 10_000
_MIN_PLAUSIBLE_LIMIT = 5  # An env whose episodes always end sooner than this is designed that way.
_MAX_STEPS_WITHOUT_LIMIT = 2000
_STEPS_PAST_LIMIT = 2
_LIMIT_TOLERANCE = 1  # An env may count its steps from 0 or from 1.


class _Ending(NamedTuple):
    """The step at which an episode ended, and how. Endings sort by their step first."""

    step: int
    terminated: bool
    truncated: bool


def check_time_limit(subject: Subject) -> None:
    """Play up to four episodes to their ends, until one shows how the env treats its time limit."""
    limit = subject.time_limit
    if limit and limit > _MAX_CHECKED_LIMIT:
        raise SkipCheck(f"the env's time limit of {limit:,} steps is longer than the {_MAX_CHECKED_LIMIT:,} allowed")
    max_steps = int(limit) + _STEPS_PAST_LIMIT if limit else _MAX_STEPS_WITHOUT_LIMIT

    endings = []
    for seed in range(_EPISODES):
        ending = _play_to_end(subject.env, seed, _actions_for_episode(subject, seed), max_steps)
        if ending is None:
            expected = f"truncation at step {limit}" if limit else "truncation"
            subject.findings.add("time-limit-never", f"no end in {max_steps:,} steps", expected)
            return
        if _is_proper_truncation(ending, limit):
            return
        endings.append(ending)
    _report_repeated_ending(subject, endings, limit)


def _actions_for_episode(subject: Subject, seed: int) -> Iterable[Any]:
    """Alternate between neutral and random actions, since either may be the one that survives until the limit."""
    if seed % 2 == 0:
        return itertools.repeat(subject.constant_action(MIDDLE))
    return subject.random_actions(seed)


def _play_to_end(env: gym.Env, seed: int, actions: Iterable[Any], max_steps: int) -> _Ending | None:
    """Play one episode, and return its ending, or None if it is still running after `max_steps`."""
    env.reset(seed=seed)
    for step, action in enumerate(itertools.islice(actions, max_steps), start=1):
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            return _Ending(step, bool(terminated), bool(truncated))
    return None


def _is_proper_truncation(ending: _Ending, limit: int | None) -> bool:
    if ending.terminated:
        return False
    return not limit or ending.step >= limit - _LIMIT_TOLERANCE


def _report_repeated_ending(subject: Subject, endings: list[_Ending], limit: int | None) -> None:
    """Judge episodes of which none was properly truncated.

    An ending that comes at the same step, whatever the seed and the actions, is caused by a clock and not by the task.
    """
    latest = max(endings)
    repeats = endings.count(latest)

    # At the declared limit, two equal endings are evidence enough. At any other step, all must be equal.
    is_at_limit = limit and abs(latest.step - limit) <= _LIMIT_TOLERANCE
    required_repeats = 2 if is_at_limit else _EPISODES
    if latest.step < _MIN_PLAUSIBLE_LIMIT or repeats < required_repeats:
        raise SkipCheck(f"each of {_EPISODES} episodes ended by itself before any time limit")

    if latest.terminated:
        found = f"{repeats} of {_EPISODES} episodes terminated at step {latest.step}"
        subject.findings.add("time-limit-terminates", found, "truncation without termination")
    else:
        found = f"{repeats} of {_EPISODES} episodes truncated at step {latest.step}"
        subject.findings.add("time-limit-early", found, f"truncation at step {limit}")
