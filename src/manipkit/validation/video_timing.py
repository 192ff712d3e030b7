"""When a video's frames are shown, from its packets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from manipkit.datasets.reader.pictures import open_video
from manipkit.runtime.findings import Fault
from manipkit.schema.sizes import Size


@dataclass
class Timing:
    size: Size
    codec: str
    frames: int
    fault: Fault | None = None
    """If the frames do not lie on one unbroken grid from 0 s."""
    gaps_s: tuple[float, ...] = ()


def time_videos(root: Path, names: list[str], fps: float, tolerance_s: float) -> list[Timing | Fault]:
    timings: list[Timing | Fault] = []
    for name in names:
        try:
            with open_video(root, name) as video:
                times = video.frame_times()
                timings.append(Timing(video.size, video.codec, len(times), *_grid(times, fps, tolerance_s)))
        except Fault as fault:
            timings.append(fault)
    return timings


def _grid(times: np.ndarray, fps: float, tolerance_s: float) -> tuple[Fault | None, tuple[float, ...]]:
    places, steps = (times - times[0]) * fps, np.diff(times)
    off = np.abs(places - np.arange(len(times))) > max(tolerance_s, 1e-9) * fps
    if not off.any():
        is_late = abs(times[0]) > max(tolerance_s, 1e-9)
        return Fault("video-start", f"a first frame at {times[0]:.7g} s", "0 s") if is_late else None, ()
    usual = float(np.median(steps))
    if abs(usual * fps - 1) > 5e-4 and np.ptp(steps) < 0.1 * usual:
        return Fault("video-rate", f"{1 / steps.mean():.5g} frames a second", f"{fps:g}"), ()
    if abs(usual * fps - 1) < 0.1 and (gaps := times[:-1][steps * fps > 1.5] + 1 / fps).size:
        lost = round(places[-1]) + 1 - len(times)
        return Fault("video-dropped", f"{lost} missing, the first at {gaps[0]:.7g} s", "none"), tuple(gaps.tolist())
    frame = int(off.argmax())
    return Fault("video-rate", f"frame {frame} at {times[frame]:.7g} s", f"{times[0] + frame / fps:.7g} s"), ()
