"""Finds images that do not show the scene as it is: blank ones, frozen ones, and a stale first one."""

import numpy as np

from manipkit.runtime.findings import Fault
from manipkit.validation.cameras.sampling import OPENING_FRAMES
from manipkit.validation.cameras.summaries import FrameSummary
from manipkit.validation.content.state_motion import MOVEMENT_THRESHOLD
from manipkit.validation.image_difference import absolute_difference

# A camera is frozen if this many decoded frames are the same while the state moves by this many standard deviations.
_MIN_FROZEN_FRAMES = 3
_MIN_MOTION_WHILE_FROZEN = 2 * MOVEMENT_THRESHOLD

# A pixel value has changed if it differs by more than this, out of 255. Compression alone stays below it.
_CHANGED_VALUE = 40
# A cut between two scenes changes at least this share of the values, and this many times as many as other steps do.
_MIN_CUT_SHARE = 0.002
_CUT_RATIO = 4


def find_blank_frames(summary: FrameSummary) -> Fault | None:
    """Find the decoded frames that are black, or all one colour."""
    if not summary.is_blank.any():
        return None
    found = f"{summary.is_blank.sum()} of {len(summary.is_blank)} decoded frames blank"
    return Fault("camera-black", found, "a scene", frame=summary.frames[summary.is_blank.argmax()])


def find_frozen_frames(summary: FrameSummary, states: np.ndarray, fps: float) -> Fault | None:
    """Find a long run of unchanged images in which the (width, decoded) states move."""
    # The robot may be out of view for a moment, so a run must last both a second and 25% of the episode.
    last_frame = summary.frames[-1]
    one_second = min(fps, last_frame)  # Or all of an episode that is shorter.
    min_duration = max(one_second, last_frame / 4)

    starts, counts = np.unique(summary.run_starts, return_counts=True)
    is_candidate = counts >= _MIN_FROZEN_FRAMES
    for start, count in zip(starts[is_candidate], counts[is_candidate], strict=True):
        run = slice(start, start + count)
        frames = summary.frames[run]
        duration = frames[-1] - frames[0] + 1
        if duration >= min_duration and (np.ptp(states[:, run], axis=1) > _MIN_MOTION_WHILE_FROZEN).any():
            return Fault("camera-frozen", f"the same image for {duration} frames", "it to change", frame=frames[0])
    return None


def has_stale_start(summary: FrameSummary, episode_before: FrameSummary, state_was_reset: bool) -> bool:
    """Tell whether the cut from the previous episode's scene comes after this episode's first frame, not before it."""
    if len(summary.opening_images) < OPENING_FRAMES:
        return False
    first, second, third = summary.opening_images
    change_into_first = _changed_share(episode_before.last_image, first)
    change_into_second = _changed_share(first, second)
    change_into_third = _changed_share(second, third)

    is_late_cut = change_into_second > _MIN_CUT_SHARE and change_into_first < change_into_second / _CUT_RATIO
    # If nothing was reset between two episodes, one rightly begins as the other ended.
    was_reset = state_was_reset or change_into_second > _CUT_RATIO * change_into_third
    return is_late_cut and was_reset


def _changed_share(image: np.ndarray, other: np.ndarray) -> float:
    return float((absolute_difference(image, other) > _CHANGED_VALUE).mean())
