"""Reads when each frame of a video is shown, from its packets and without decoding them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manipkit.datasets.reader.images import open_video
from manipkit.runtime.findings import Fault
from manipkit.schema.sizes import Size

# Even a tolerance of 0 must allow for the rounding of float64 times.
_MIN_TOLERANCE_S = 1e-9
# A frame rate that differs from the dataset's by more than this share is a different rate.
_RATE_RELATIVE_TOLERANCE = 5e-4
# Intervals between frames count as about equal if they differ by less than this share.
_INTERVAL_RELATIVE_TOLERANCE = 0.1
# An interval of more than this many frame periods holds a dropped frame.
_GAP_PERIODS = 1.5
_STEPS_PER_DOUBLING = 8


@dataclass
class VideoTiming:
    """Describes a video's frames, and how their times depart from one frame every 1 / fps from 0 s."""

    size: Size
    codec: str
    frame_count: int
    packet_sizes: np.ndarray
    """(frames,) sizes of the packets on a logarithmic scale. That of a keyframe is negative."""
    fault: Fault | None = None
    """How the times depart, or None if they do not."""
    gaps_s: tuple[float, ...] = ()
    """If frames were dropped, the time at which each gap starts."""


def read_timings(root: Path, files: list[str], fps: float, tolerance_s: float) -> list[VideoTiming | Fault]:
    """Return the timing of each video, or the fault that kept it from being read.

    Args:
        root: The dataset's folder.
        files: The videos, relative to `root`.
        fps: The dataset's frame rate.
        tolerance_s: How far a frame may be from its time.
    """
    timings: list[VideoTiming | Fault] = []
    for file in files:
        try:
            with open_video(root, file, decodes=False) as video:
                times_s, sizes = video.packets()
                fault, gaps_s = _check_times(times_s, fps, tolerance_s)
                log_sizes = np.copysign(_STEPS_PER_DOUBLING * np.log2(1 + np.abs(sizes)), sizes).astype(np.int16)
                timings.append(VideoTiming(video.size, video.codec, len(times_s), log_sizes, fault, gaps_s))
        except Fault as unreadable:
            timings.append(unreadable)
    return timings


def tolerance_in_frames(tolerance_s: float, fps: float) -> float:
    """Convert a tolerance for the times of frames from seconds to frame periods."""
    return max(tolerance_s, _MIN_TOLERANCE_S) * fps


def _check_times(times_s: np.ndarray, fps: float, tolerance_s: float) -> tuple[Fault | None, tuple[float, ...]]:
    """Return what is wrong with the sorted times of a video's frames, if anything, and the start of each gap."""
    start_s = times_s[0]
    positions = (times_s - start_s) * fps
    is_off_grid = np.abs(positions - np.arange(len(times_s))) > tolerance_in_frames(tolerance_s, fps)
    if not is_off_grid.any():
        if abs(start_s) > max(tolerance_s, _MIN_TOLERANCE_S):
            return Fault("video-start", f"a first frame at {start_s:.7g} s", "0 s"), ()
        return None, ()

    intervals_s = np.diff(times_s)
    usual_interval_s = float(np.median(intervals_s))
    rate_error = abs(usual_interval_s * fps - 1)
    is_steady = np.ptp(intervals_s) < _INTERVAL_RELATIVE_TOLERANCE * usual_interval_s
    if rate_error > _RATE_RELATIVE_TOLERANCE and is_steady:
        return Fault("video-rate", f"{1 / intervals_s.mean():.5g} frames a second", f"{fps:g}"), ()

    precedes_gap = intervals_s * fps > _GAP_PERIODS
    if rate_error < _INTERVAL_RELATIVE_TOLERANCE and precedes_gap.any():
        gaps_s = times_s[:-1][precedes_gap] + 1 / fps
        dropped = round(positions[-1]) + 1 - len(times_s)
        fault = Fault("video-dropped", f"{dropped} missing, the first at {gaps_s[0]:.7g} s", "none")
        return fault, tuple(gaps_s.tolist())

    frame = int(is_off_grid.argmax())
    return Fault("video-rate", f"frame {frame} at {times_s[frame]:.7g} s", f"{start_s + frame / fps:.7g} s"), ()
