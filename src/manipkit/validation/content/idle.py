"""Finds the idle start and end of each episode. `select --trim-idle` cuts off what this finds."""

from typing import NamedTuple

import numpy as np

from manipkit.runtime.findings import Fault, Findings, Severity
from manipkit.validation.content.sketch import Sketch

# A value has moved once it has changed by this share of its range in the episodes, and by more than its jitter.
_MOVED_SHARE = 0.02
_JITTER_STEPS = 4
_JITTER_WINDOW_S = 0.3
_MOST_NOISE_SHARE = 0.2

_LEAST_IDLE_S = 1.5
_LEAST_IDLE_SHARE = 0.3
_LEAST_IDLE_OF_SHORT_EPISODE_S = 1.0
# LeRobot's ACT plans 100 frames ahead. After a longer wait, all that it learns to do from the first pose is to wait.
_HARMFUL_IDLE_FRAMES = 100
_HARMFUL_IDLE_SHARE = 0.4


class IdleTime(NamedTuple):
    """How many frames of each episode are idle. An episode that never moves has all of them at its start."""

    at_start: np.ndarray
    """(episodes,) the frames before the first motion."""
    at_end: np.ndarray
    """(episodes,) the frames after the last."""


def jitter_of(opening: np.ndarray) -> np.ndarray:
    """Give the (width,) noise in the (width, frames) opening of an episode. Smooth motion adds little to it."""
    # A second difference of white noise is the root of 3 times as large as a step of it.
    return np.sqrt(np.mean(np.diff(opening, 2) ** 2, axis=1) / 3) if opening.shape[1] > 2 else np.zeros(len(opening))


def jitter_frames(fps: float) -> int:
    """Give the number of frames in the opening that `jitter_of` takes."""
    return max(round(_JITTER_WINDOW_S * fps), 3)


def motion_thresholds(ranges: np.ndarray, jitters: list[np.ndarray]) -> np.ndarray:
    """Give the (width,) change that counts as motion, from each value's range and some episodes' `jitter_of`."""
    jitter = np.median(jitters, axis=0) if jitters else np.zeros(len(ranges))
    thresholds = np.maximum(_MOVED_SHARE * ranges, _JITTER_STEPS * jitter)
    is_noise = thresholds > _MOST_NOISE_SHARE * ranges
    # If every value is that unsteady, as under random actions, then that is how this robot moves.
    return _MOVED_SHARE * ranges if is_noise[ranges > 0].all() else thresholds


def motion_bounds(values: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find where episodes move.

    Args:
        values: (width, episodes, frames) values.
        thresholds: The result of `motion_thresholds`.

    Returns:
        The (episodes,) first frame that differs from the first, and the frame after the last that differs from the
        last. If there is no motion, both are the number of frames.
    """
    _, episodes, frames = values.shape
    has_started = np.zeros((episodes, frames), bool)
    has_not_ended = np.zeros((episodes, frames), bool)
    for own, threshold in zip(values, thresholds.tolist(), strict=True):
        has_started |= np.abs(own - own[:, :1]) > threshold
        has_not_ended |= np.abs(own - own[:, -1:]) > threshold
    moves = has_started.any(axis=1) & has_not_ended.any(axis=1)
    # In a slow drift, the values may come near their last ones before they are far from their first.
    start = has_started.argmax(axis=1)
    end = frames - has_not_ended[:, ::-1].argmax(axis=1)
    first, last = np.where(moves, np.sort([start, end], axis=0), frames)
    return first, last


def measure_idle_time(sketch: Sketch) -> IdleTime:
    """Measure each episode's idle frames, by its state and its action."""
    window = jitter_frames(sketch.fps)
    thresholds = []
    for trace in sketch.traces:
        ranges = trace.moments.max.max(axis=1) - trace.moments.min.min(axis=1)
        jitters = [jitter_of(rows[:, :window]) for rows in trace.whole.values()]
        thresholds.append(motion_thresholds(ranges, jitters))
    first, last = motion_bounds(np.concatenate([trace.points for trace in sketch.traces]), np.concatenate(thresholds))

    # Only the points are known to be idle, so the time between two of them counts as motion.
    episodes = np.arange(len(first))
    points = sketch.frames.shape[1]
    at_start = np.where(first == points, sketch.lengths, sketch.frames[episodes, np.maximum(first - 1, 0)])
    at_end = sketch.lengths - 1 - sketch.frames[episodes, np.minimum(last, points - 1)]
    return IdleTime(at_start, at_end)


def report_idle_time(sketch: Sketch, idle: IdleTime, findings: Findings) -> None:
    """Report the episodes that never move, and those that wait long before they start or after they end."""
    lengths = sketch.lengths
    never_moves = idle.at_start == lengths
    if never_moves.any():
        episodes = sketch.indices[never_moves]
        findings.add(
            "episode-idle", "no motion from start to end", "a demonstration", episode=episodes[0], episodes=episodes
        )

    share = ((idle.at_start + idle.at_end)[~never_moves].sum()) / lengths.sum()
    for code, frames, place in (("idle-start", idle.at_start, "first"), ("idle-end", idle.at_end, "last")):
        seconds = frames / sketch.fps
        is_long_for_episode = (frames >= _LEAST_IDLE_SHARE * lengths) & (seconds >= _LEAST_IDLE_OF_SHORT_EPISODE_S)
        is_long = ((seconds >= _LEAST_IDLE_S) | is_long_for_episode) & ~never_moves
        if not is_long.any():
            continue
        is_harmful = is_long & ((frames > _HARMFUL_IDLE_FRAMES) | (frames >= _HARMFUL_IDLE_SHARE * lengths))
        severity: Severity = "warning" if code == "idle-start" and is_harmful.any() else "note"
        found = (
            f"no motion in the {place} {np.median(seconds[is_long]):.1f} s "
            f"(at most {seconds[is_long].max():.1f} s), with {share:.0%} of all frames idle"
        )
        episodes = sketch.indices[is_long]
        findings.add_fault(
            Fault(code, found, "little waiting", None, episodes[0], episodes=episodes, severity=severity)
        )
