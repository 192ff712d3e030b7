"""Checks the timestamps against `frame_index / fps`."""

import numpy as np

from manipkit.runtime.findings import Fault
from manipkit.validation.rows import RowBlock

_FLOAT32_ROUNDING = np.finfo(np.float32).eps / 2
_FPS_RELATIVE_TOLERANCE = 0.01


def check_timestamps(fps: float, tolerance_s: float, block: RowBlock) -> None:
    """Report each episode that has a timestamp further than `tolerance_s` from its frame's time, with the cause."""
    column = block.values.get("timestamp")
    if column is None or len(column) > 1:
        return
    times_s = column[0].astype(np.float64)

    # After half an hour, float32 itself is coarser than the default tolerance.
    allowed_s = tolerance_s + np.abs(times_s) * _FLOAT32_ROUNDING
    is_wrong = np.abs(times_s - block.frames / fps) > allowed_s
    if is_wrong.any() and "frame_index" in block.values:
        # If a timestamp fits its row's `frame_index` but not the row's position, the fault lies elsewhere.
        fits_frame_index = np.abs(times_s - block.values["frame_index"][0] / fps) <= allowed_s
        is_wrong &= ~fits_frame_index

    for episode in np.unique(block.episode_of(np.flatnonzero(is_wrong))):
        rows = block.rows(episode)
        fault = _find_cause(times_s[rows], allowed_s[rows], is_wrong[rows], fps)
        block.report(fault.code, rows.start + fault.frame, fault.found, fault.expected, "timestamp")


def _find_cause(times_s: np.ndarray, allowed_s: np.ndarray, is_wrong: np.ndarray, fps: float) -> Fault:
    """Tell whether one episode's wrong timestamps repeat, are shifted, run at another rate, or just drift."""
    frames = np.arange(len(times_s))

    fails_to_advance = np.diff(times_s) <= 0
    if fails_to_advance.any():
        frame = int(fails_to_advance.argmax()) + 1
        found = f"{times_s[frame]:.7g} s after {times_s[frame - 1]:.7g} s"
        return Fault("timestamp-repeat", found, f"{frame / fps:.7g} s", frame=frame)

    # The first timestamp has its own rounding error, so the tolerance counts twice.
    if (np.abs(times_s - times_s[0] - frames / fps) <= 2 * allowed_s).all():
        return Fault("timestamp-offset", f"{times_s[0]:.7g} s", "0 s", frame=0)

    measured_fps = frames[-1] / times_s[-1]
    rate_differs = len(times_s) > 2 and abs(measured_fps / fps - 1) > _FPS_RELATIVE_TOLERANCE
    if rate_differs and (np.abs(times_s - frames / measured_fps) <= allowed_s).all():
        return Fault("fps-mismatch", f"{measured_fps:.5g} frames a second", f"the declared {fps:g}", frame=1)

    frame = int(is_wrong.argmax())
    return Fault("timestamp-drift", f"{times_s[frame]:.7g} s", f"{frame / fps:.7g} s", frame=frame)
