"""Whether the time limit comes, and comes as truncation."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import gymnasium as gym

from manipkit.reviewer.subject import Skip, Subject

LONGEST_LIMIT = 10_000
_WAIT_WITHOUT_LIMIT = 2000
_TRIES = 4
_SHORTEST_LIMIT = 5  # An env that always ends sooner than this does so by design.


class _Ending(NamedTuple):
    step: int
    terminated: bool
    truncated: bool


def check_time_limit(subject: Subject) -> None:
    env, findings = subject.env, subject.findings
    limit = subject.limit
    if limit and limit > LONGEST_LIMIT:
        raise Skip(f"its limit of {limit:,} steps is over {LONGEST_LIMIT:,}")
    wait, endings = int(limit) + 2 if limit else _WAIT_WITHOUT_LIMIT, list[_Ending]()
    for seed in range(_TRIES):
        actions = subject.random_actions(seed) if seed % 2 else itertools.repeat(subject.steady_action(0))
        endings.append(ending := _play_out(env, seed, actions, wait))
        if not ending.terminated and not ending.truncated:
            findings.add(
                "time-limit-never", f"no end in {wait:,} steps", f"truncation{f' at {limit}' if limit else ''}"
            )
            return
        if not ending.terminated and (not limit or ending.step >= limit - 1):
            return

    # An ending that comes at one step, whatever the seed and the actions, is a clock's and not the task's.
    last = max(endings)
    same = [ending for ending in endings if ending == last]
    if last.step < _SHORTEST_LIMIT or len(same) < (2 if limit and abs(last.step - limit) <= 1 else _TRIES):
        raise Skip(f"each of {_TRIES} episodes ended by itself before any limit")
    found = f"{len(same)} of {_TRIES} episodes {'terminated' if last.terminated else 'truncated'} at step {last.step}"
    if last.terminated:
        findings.add("time-limit-terminates", found, "truncation alone")
    else:
        findings.add("time-limit-early", found, f"step {limit}")


def _play_out(env: gym.Env, seed: int, actions: Iterable[Any], wait: int) -> _Ending:
    env.reset(seed=seed)
    for step, action in enumerate(itertools.islice(actions, wait), 1):
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            return _Ending(step, bool(terminated), bool(truncated))
    return _Ending(wait, False, False)
