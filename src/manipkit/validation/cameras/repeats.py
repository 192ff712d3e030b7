"""Finds a camera that delivers fewer pictures than the dataset has frames, so that some are stored several times."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from manipkit.runtime.findings import Fault
from manipkit.validation.image_difference import absolute_difference

# Compression changes a repeated picture's values by up to about this much, out of 255.
_COMPRESSION_NOISE = 12
# Motion is clear if the values' changes beyond that noise add up to this.
_CLEAR_CHANGE = 150
# A picture is new if it changes by this share of a typical clear change, and a repeat if by under the second share.
_NEW_SHARE = 0.15
_REPEAT_SHARE = 0.12
_TYPICAL_QUANTILE = 0.75
# A burst ends early after this many clear changes in a row.
_ENOUGH_CHANGES = 9

_FEWEST_REPEATS = 3
_FEWEST_GAPS_WITH_REPEATS = 2
_LEAST_REPEATED_SHARE = 0.12
_FEWEST_JUDGED_STEPS = 8
_NEARLY_ALL = 0.8


class Pace(NamedTuple):
    """Counts the new pictures in the part of an episode in which each frame should have one."""

    pictures: int
    frames: int
    has_repeats: bool


def change_between(image: np.ndarray, other: np.ndarray) -> float:
    """Measure how much a uint8 thumbnail has changed, beyond what compression explains."""
    differences = absolute_difference(image, other)
    return float((differences[differences > _COMPRESSION_NOISE] - _COMPRESSION_NOISE).sum())


def changes_in_burst(thumbnails: Iterable[np.ndarray]) -> np.ndarray:
    """Give the change from each thumbnail to the next. No more are taken once it is clear that none repeats."""
    changes: list[float] = []
    previous = None
    for image in thumbnails:
        if previous is not None:
            changes.append(change_between(image, previous))
        previous = image
        if len(changes) == _ENOUGH_CHANGES and min(changes) >= _REPEAT_SHARE * max(changes):
            break
    return np.array(changes)


def measure_pace(changes: np.ndarray, is_moving: np.ndarray) -> Pace | None:
    """Count the pictures in some (steps,) consecutive changes, or give None if too little motion shows in them."""
    clear_changes = changes[is_moving & (changes >= _CLEAR_CHANGE)]
    if len(clear_changes) <= _FEWEST_GAPS_WITH_REPEATS:
        return None
    new_steps = np.flatnonzero(
        changes >= max(_NEW_SHARE * np.quantile(clear_changes, _TYPICAL_QUANTILE), _CLEAR_CHANGE)
    )

    gaps = []
    for before, after in zip(new_steps.tolist(), new_steps[1:].tolist(), strict=False):
        between = changes[before + 1 : after]
        # A picture that fades out and in again shows a robot that slowed down, or that left the view.
        is_abrupt = (between < _REPEAT_SHARE * min(changes[before], changes[after])).all()
        if is_abrupt and is_moving[before + 1 : after + 1].mean() > _NEARLY_ALL:
            gaps.append(after - before)
    frames = sum(gaps)
    if frames < _FEWEST_JUDGED_STEPS:
        return None

    # The longest gap may be a pause, as when the robot is hidden for a moment.
    gaps_with_repeats = sorted(gap for gap in gaps if gap > 1)
    repeats = sum(gap - 1 for gap in gaps_with_repeats[:-1])
    has_repeats = repeats >= _FEWEST_REPEATS and repeats >= _LEAST_REPEATED_SHARE * (len(gaps) + repeats)
    return Pace(len(gaps), frames, has_repeats)


def find_repeats(paces: Mapping[int, Pace | None], fps: float) -> Fault | None:
    """Make one fault of the episodes that repeat pictures, given the pace of each by its index."""
    slow = {index: pace for index, pace in paces.items() if pace is not None and pace.has_repeats}
    if not slow:
        return None
    episodes = list(slow)
    unjudged = [index for index, pace in paces.items() if pace is None]
    if len(slow) > 1 and len(slow) >= _NEARLY_ALL * (len(paces) - len(unjudged)):
        episodes = list(paces)  # It is the camera that is slow, though some episodes do not show it.
    rate = fps * sum(pace.pictures for pace in slow.values()) / sum(pace.frames for pace in slow.values())
    return Fault(
        "camera-repeats", f"about {rate:.3g} new pictures a second", f"{fps:g}", None, min(episodes), episodes=episodes
    )
