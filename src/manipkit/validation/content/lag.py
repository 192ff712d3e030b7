"""Measures how long each joint takes to follow its target, in the episodes that the sketch holds whole."""

from typing import NamedTuple

import numpy as np

from manipkit.validation.content.joints import Joints

_LONGEST_LAG_S = 1.5
_MOST_LAGS_TRIED = 24
_MOST_FRAMES_COMPARED = 60
# A joint lags far more than the others if it takes both this much longer, and this many times as long.
_LEAST_EXTRA_LAG_S = 0.125
_LEAST_EXTRA_FRAMES = 2
_LEAST_RATIO = 1.7
# Fingers have weak motors. And one episode is little evidence, so it needs more of a lag than all together.
_GRIPPER_FACTOR = 3.5
_LONE_EPISODE_FACTOR = 2
_LEAST_IMPROVEMENT = 0.95
_LEAST_LONE_IMPROVEMENT = 0.25
_FEWEST_JOINTS = 2
_LEAST_SHARE_OF_EPISODES = 0.25


class Lags(NamedTuple):
    """How late the joints are."""

    seconds: np.ndarray
    """(joints,) each joint's lag, or NaN if its reading does not show one. If it is late, this is in those episodes."""
    is_late: np.ndarray
    """(joints, episodes) whether a joint lags far more than the others."""


def measure_lags(joints: Joints, is_judged: np.ndarray) -> Lags:
    """Find the delay that best lines up each reading with its target, in the (joints, episodes) that are judged."""
    sketch = joints.sketch
    most_frames = min(round(_LONGEST_LAG_S * sketch.fps), int(np.median(sketch.lengths)) // 3)
    # The short delays are all tried, and ever fewer of the long ones.
    delays = np.unique((np.linspace(0, 1, _MOST_LAGS_TRIED) ** 1.5 * most_frames).round().astype(int))
    episodes = np.flatnonzero(np.isin(sketch.indices, list(joints.reading.whole)) & (sketch.lengths > 2 * most_frames))
    is_late = np.zeros(is_judged.shape, bool)
    if len(episodes) == 0 or most_frames < _LEAST_EXTRA_FRAMES:
        return Lags(np.full(len(is_late), np.nan), is_late)

    # Friction holds a joint back for long in the smallest motions.
    is_used = (is_judged & joints.works)[:, episodes] & ~joints.is_switched[:, None]
    variances = np.stack([_error_variances(joints, index, delays) for index in sketch.indices[episodes]], axis=1)
    variances *= is_used[..., None]
    pooled = variances.sum(axis=1)
    explains_motion = pooled.min(axis=1) < 0.5 * (joints.target.moments.std[:, episodes] ** 2 * is_used).sum(axis=1)
    lags = np.where(explains_motion, delays[pooled.argmin(axis=1)], np.nan)
    is_compared = explains_motion & ~joints.is_gripper
    if is_compared.sum() < _FEWEST_JOINTS:
        return Lags(lags / sketch.fps, is_late)

    usual = np.quantile(lags[is_compared], 0.5, method="lower")
    at_usual = int(np.searchsorted(delays, usual))
    extra = max(_LEAST_EXTRA_LAG_S * sketch.fps, _LEAST_EXTRA_FRAMES, (_LEAST_RATIO - 1) * usual)
    extras = extra * np.where(joints.is_gripper, _GRIPPER_FACTOR, 1)
    is_always_late = (lags >= usual + extras) & (pooled.min(axis=1) < _LEAST_IMPROVEMENT * pooled[:, at_usual])
    is_always_late &= is_used.mean(axis=1) >= _LEAST_SHARE_OF_EPISODES

    episode_lags = delays[variances.argmin(axis=2)]
    is_clear = variances.min(axis=2) < _LEAST_LONE_IMPROVEMENT * variances[..., at_usual]
    is_late[:, episodes] = is_clear & (episode_lags >= usual + _LONE_EPISODE_FACTOR * extras[:, None])
    for joint in np.flatnonzero(is_always_late):
        is_prompt = is_used[joint] & (episode_lags[joint] < usual + extras[joint] / 2)
        is_late[joint] = is_judged[joint]
        is_late[joint, episodes[is_prompt]] = False
    for joint in np.flatnonzero(is_late.any(axis=1) & ~is_always_late):
        lags[joint] = np.median(episode_lags[joint, is_late[joint, episodes]])
    return Lags(lags / sketch.fps, is_late)


def _error_variances(joints: Joints, index: int, delays: np.ndarray) -> np.ndarray:
    """Give the (joints, delays) variance of the error in one episode. A variance ignores any offset."""
    targets = joints.target.whole[index]
    last = targets.shape[1] - 1 - delays[-1]
    frames = np.linspace(0, last, min(last + 1, _MOST_FRAMES_COMPARED)).astype(int)
    errors = joints.reading.whole[index].take(delays[:, None] + frames, axis=1) - targets[:, None, frames]
    return errors.var(axis=2)
