"""Snapshots: observations and infos copied into flat dicts of arrays, so that they can be compared later."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Snapshot = dict[str, np.ndarray]
"""A copy of each leaf of a nested value, by the keys that `flatten` gives."""

Trajectory = list[Snapshot]
"""A snapshot of what the reset returned, and then one of what each step returned."""

# A step's snapshot holds these beside the observation, which may itself have a key such as `reward`. They are phrases,
# so that they stay apart from the observation's keys and read well in a finding.
REWARD = "the step's reward"
TERMINATED = "the step's terminated flag"
TRUNCATED = "the step's truncated flag"
HAS_FINAL_OBS = "whether the step's info has a final_obs"

_NUMERIC_DTYPE_KINDS = "biuf"  # Bools, signed and unsigned integers, and floats.


def flatten(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the key and the value of each leaf in nested dicts and tuples, or in a nested space.

    Args:
        value: An observation, an info dict or a space.
        key: The key of `value` itself. Nested keys are joined to it by `/`. Without one, a value that is not nested
            gets the key `observation`.
    """
    if isinstance(value, Mapping | tuple | spaces.Tuple):
        children = value.items() if isinstance(value, Mapping) else enumerate(value)
        for name, child in children:
            child_key = f"{key}/{name}" if key else str(name)
            yield from flatten(child, child_key)
    elif key:
        yield key, value
    else:
        yield "observation", value


def take_snapshot(value: Any, key: str = "") -> Snapshot:
    """Copy a nested value, so that nothing the env does later can change the copy.

    A leaf that is neither numbers nor text is stored as its `repr`. `key` is as in `flatten`.
    """
    snapshot = {}
    for name, leaf in flatten(value, key):
        try:
            array = np.array(leaf)
        except (ValueError, TypeError, RuntimeError):
            array = np.array(repr(leaf))
        if array.dtype == object:
            array = np.array([repr(element) for element in array.ravel()])
        snapshot[name] = array
    return snapshot


def snapshot_step(observation: Any, reward: Any, terminated: Any, truncated: Any) -> Snapshot:
    """Copy what a step returned: the observation under its own keys, and `REWARD`, `TERMINATED` and `TRUNCATED`."""
    results = {REWARD: reward, TERMINATED: terminated, TRUNCATED: truncated}
    return take_snapshot(observation) | take_snapshot(results)


def snapshot_mujoco_data(env: gym.Env, fields: Sequence[str]) -> Snapshot:
    """Copy these fields of the env's `MjData`. The snapshot is empty if the env has no such `data`."""
    data = getattr(env.unwrapped, "data", None)
    return take_snapshot({field: getattr(data, field) for field in fields if hasattr(data, field)})


def differences(before: Snapshot, after: Snapshot, tolerance: float = 0.0) -> dict[str, str]:
    """Compare two snapshots.

    Args:
        before: One snapshot.
        after: The other snapshot.
        tolerance: The greatest absolute difference between numbers that count as equal. At 0, every bit must match.

    Returns:
        For each key that differs, a phrase for a finding, such as "a difference of 0.02".
    """
    found = dict.fromkeys(before.keys() ^ after.keys(), "a value that is present only one of the two times")
    for key, old in before.items():
        if key not in after:
            continue
        new = after[key]
        if old.shape != new.shape or old.dtype != new.dtype:
            found[key] = f"a change from {old.dtype} {old.shape} to {new.dtype} {new.shape}"
        elif old.tobytes() == new.tobytes():
            continue
        elif old.dtype.kind not in _NUMERIC_DTYPE_KINDS:
            found[key] = "a different value"
        elif tolerance == 0 or not np.allclose(old, new, rtol=0, atol=tolerance, equal_nan=True):
            largest = np.abs(old.astype(float) - new).max()
            found[key] = f"a difference of {largest:.3g}"
    return found


def first_difference(trajectory: Trajectory, other: Trajectory) -> str | None:
    """Describe the first difference between two trajectories, or return None if the steps that both have are equal."""
    for step, (snapshot, other_snapshot) in enumerate(zip(trajectory, other, strict=False)):
        found = differences(snapshot, other_snapshot)
        if found:
            key = next(iter(found))
            moment = "at the reset" if step == 0 else f"at step {step}"
            return f"{found[key]} in {key} {moment}"
    return None
