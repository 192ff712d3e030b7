"""Finds a camera that delivers fewer pictures than the dataset has frames, so that some are stored several times."""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from manipkit.runtime.findings import Fault
from manipkit.validation.image_difference import absolute_difference, blurred_difference

LEAST_JUDGED_SIDE_PX = 32
"""In a smaller picture, most of a robot's steps change no pixel."""

# Compression changes a repeated picture's values by up to about this much, out of 255.
_COMPRESSION_NOISE = 12
# Motion is clear if the values' changes beyond that noise add up to this.
_CLEAR_CHANGE = 150
_PLAIN_CHANGE = 4000
_MOST_UNEVENNESS = 2.1
# A picture is new if it changes by this share of a typical clear change, and a repeat if by under the second share.
_NEW_SHARE = 0.15
_REPEAT_SHARE = 0.12
# A change is only an echo if its sharpness is under these shares of the last change's, or of the last new picture's.
_ECHO_SHARE = 0.1
_LATE_ECHO_SHARE = 0.03
_TYPICAL_QUANTILE = 0.75
_GREEN = 1  # It holds most of the brightness.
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


class Change(NamedTuple):
    """Two measures of how much a picture differs from the one before."""

    amount: float
    """The sum of what its values change by, beyond what light compression explains."""
    sharpness: float
    """A sum in which only large changes of brightness count. Motion makes those, and compression does not."""


def change_between(image: np.ndarray, other: np.ndarray) -> Change:
    """Measure how much a uint8 thumbnail has changed."""
    differences = absolute_difference(image, other)
    amount = float((differences[differences > _COMPRESSION_NOISE] - _COMPRESSION_NOISE).sum())
    squares = np.square(blurred_difference(image[..., _GREEN], other[..., _GREEN]))
    return Change(amount, float(np.square(squares).sum()))


def changes_in_burst(thumbnails: Iterable[np.ndarray]) -> list[Change]:
    """Give the change from each thumbnail to the next. No more are taken once it is clear that none repeats."""
    changes = []
    for previous, image in itertools.pairwise(thumbnails):
        changes.append(change_between(image, previous))
        if len(changes) == _ENOUGH_CHANGES and min(changes).amount >= _REPEAT_SHARE * max(changes).amount:
            break
    return changes


def measure_pace(changes: list[Change], is_moving: np.ndarray) -> Pace | None:
    """Count the pictures in some consecutive changes, or give None if too little motion shows in them."""
    amounts, sharpness = np.reshape(changes, (-1, 2)).T
    clear_amounts = amounts[is_moving & (amounts >= _CLEAR_CHANGE)]
    if len(clear_amounts) <= _FEWEST_GAPS_WITH_REPEATS:
        return None
    least_amount = max(_NEW_SHARE * np.quantile(clear_amounts, _TYPICAL_QUANTILE), _CLEAR_CHANGE)
    new_steps = np.flatnonzero(amounts >= least_amount).tolist()
    gaps = _gaps_between(new_steps, amounts, is_moving)
    if sum(gaps) < _FEWEST_JUDGED_STEPS:
        return None
    if _count_repeats(gaps) < _FEWEST_REPEATS:
        return Pace(len(gaps), sum(gaps), has_repeats=False)

    # A keyframe encodes a repeated picture afresh, and its new errors pass for a change.
    true_steps = new_steps[:1]
    for before, step in itertools.pairwise(new_steps):
        if sharpness[step] >= max(_ECHO_SHARE * sharpness[before], _LATE_ECHO_SHARE * sharpness[true_steps[-1]]):
            true_steps.append(step)
    gaps = _gaps_between(true_steps, sharpness, is_moving) or gaps
    repeats = _count_repeats(gaps)
    is_frequent = repeats >= _LEAST_REPEATED_SHARE * (len(gaps) + repeats)
    # A motion of less than a pixel a frame also shows in jumps. But it does so now and then, and not in a rhythm.
    is_plain = np.median(amounts[true_steps]) >= _PLAIN_CHANGE or _has_rhythm(gaps)
    return Pace(len(gaps), sum(gaps), has_repeats=bool(is_frequent and is_plain))


def _has_rhythm(gaps: list[int]) -> bool:
    """Tell whether the repeats are spread about as evenly as a slower camera spreads them."""
    with_repeats = np.flatnonzero(np.greater(gaps, 1))
    distances = np.diff([-1, *with_repeats, len(gaps)])
    return bool(distances.max() <= _MOST_UNEVENNESS * len(gaps) / max(len(with_repeats), 1))


def _gaps_between(new_steps: list[int], sizes: np.ndarray, is_moving: np.ndarray) -> list[int]:
    """Give the number of frames from each new picture to the next, wherever every frame should have had one."""
    gaps = []
    for before, after in itertools.pairwise(new_steps):
        # A picture that fades out and in again shows a robot that slowed down, or that left the view.
        is_abrupt = (sizes[before + 1 : after] < _REPEAT_SHARE * min(sizes[before], sizes[after])).all()
        if is_abrupt and is_moving[before + 1 : after + 1].mean() > _NEARLY_ALL:
            gaps.append(after - before)
    return gaps


def _count_repeats(gaps: list[int]) -> int:
    # The longest gap may be a pause, as when the robot is hidden for a moment.
    return sum(gap - 1 for gap in sorted(gaps)[:-1])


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
