"""Chooses what to decode, since decoding is what validation mostly costs.

Some episodes get a *close look*: at their opening frames, at a few later ones, and at a burst of consecutive frames in
which the robot moves fast. The sizes of a video's packets say which episodes need one, because a picture that is blank
or has not changed takes few bytes. The others get at most a *glance* at their first frame, which shows swapped cameras.
"""

import math
from collections.abc import Mapping

import numpy as np

OPENING_FRAMES = 3
"""The number of consecutive frames that a close look decodes at the start of an episode."""
MOST_EPISODES_ALL_SEEN_CLOSELY = 60

# A dataset within both of these limits is decoded whole.
_MAX_FRAMES_DECODED_WHOLE = 3000
_MAX_PIXELS_DECODED_WHOLE = 300_000_000

_LATER_FRAMES = 5
_CONSECUTIVE_EPISODES = 10
_LONGEST_BURST_S = 2.5
_FEWEST_BURST_FRAMES = 30
_BURST_OPENING_S = 0.5

_EVENLY_SPACED_EPISODES = 8
_EPISODES_WITH_SMALL_PACKETS = 4
_EPISODES_WITH_A_SMALL_KEYFRAME = 2
_EPISODES_WITH_A_LATE_CUT = 2
_SMALL_PACKET_QUANTILE = 0.1


def is_small(lengths: np.ndarray, pixels_per_row: int) -> bool:
    """Tell whether episodes of these lengths are decoded whole, given the pixels in one frame of all cameras."""
    total_frames = sum(lengths.tolist())
    return total_frames <= _MAX_FRAMES_DECODED_WHOLE and total_frames * pixels_per_row <= _MAX_PIXELS_DECODED_WHOLE


def sample_episodes(table_rows: np.ndarray, most_episodes: int) -> np.ndarray:
    """Choose about so many episodes, in consecutive groups, so that most can be compared with the one before."""
    groups = np.arange(len(table_rows)) // min(_CONSECUTIVE_EPISODES, most_episodes)
    return table_rows[groups % max(math.ceil(len(table_rows) / most_episodes), 1) == 0]


def spread_frames(length: int) -> np.ndarray:
    """Give the frames of a close look that show an episode's opening and its course, in rising order."""
    evenly_spaced = (np.linspace(0, 1, _LATER_FRAMES + 1) * (length - 1)).astype(int)
    return np.union1d(np.arange(min(OPENING_FRAMES, length)), evenly_spaced)


def burst_frames(speeds: np.ndarray, fps: float) -> range:
    """Give the frames of a burst, which opens where the (frames - 1,) speeds of the robot are highest for a while."""
    length = min(max(round(_LONGEST_BURST_S * fps), _FEWEST_BURST_FRAMES), len(speeds) + 1)
    opening = min(max(round(_BURST_OPENING_S * fps), _LATER_FRAMES), len(speeds))
    if opening == 0:
        return range(0)
    # The root favours steady motion over a single jump.
    totals = np.convolve(np.sqrt(speeds), np.ones(opening), "valid")
    start = int(totals[: len(speeds) + 2 - length].argmax())
    return range(start, start + length)


def suspect_episodes(packet_sizes: Mapping[int, np.ndarray], is_moving: Mapping[int, np.ndarray]) -> set[int]:
    """Choose the episodes of one camera that get a close look.

    Args:
        packet_sizes: By table row, the (frames,) sizes of the packets on any rising scale. A keyframe is negative.
        is_moving: By table row, the (frames - 1,) steps in which the robot moves fast.
    """
    rows = list(packet_sizes)
    smallest_sizes = []
    keyframe_sizes = []
    second_sizes = []
    for row, sizes in packet_sizes.items():
        # A keyframe holds a whole picture, so its size says nothing of what changed.
        while_moving = np.sort(sizes[1:][is_moving[row] & (sizes[1:] > 0)])
        smallest_sizes.append(
            while_moving[int(_SMALL_PACKET_QUANTILE * len(while_moving))] if len(while_moving) else np.inf
        )
        keyframe_sizes.append((-sizes[sizes < 0].astype(float)).min(initial=np.inf))
        # An encoder may answer a cut with a keyframe.
        second_sizes.append(np.abs(sizes[1:2]).sum())

    places = np.linspace(0, len(rows) - 1, _EVENLY_SPACED_EPISODES).astype(int).tolist()
    places += np.argsort(smallest_sizes, kind="stable")[:_EPISODES_WITH_SMALL_PACKETS].tolist()
    places += np.argsort(keyframe_sizes, kind="stable")[:_EPISODES_WITH_A_SMALL_KEYFRAME].tolist()
    # A stale first image makes the second one large. It is known by the end of the episode before.
    for place in np.argsort(second_sizes, kind="stable")[-_EPISODES_WITH_A_LATE_CUT:].tolist():
        places += [place, max(place - 1, 0)]
    return {rows[place] for place in places}
