"""Timestamps against `frame_index / fps`."""

import numpy as np

from manipkit.validation.rows import Rows


def check_timestamps(fps: float, tolerance_s: float, rows: Rows) -> None:
    if "timestamp" not in rows.values or len(rows.values["timestamp"]) > 1:
        return
    times = rows.values["timestamp"][0].astype(np.float64)
    # After half an hour, float32 itself is coarser than the tolerance.
    allowed = tolerance_s + np.abs(times) * (np.finfo(np.float32).eps / 2)
    off = np.abs(times - rows.frames / fps) > allowed
    if off.any() and "frame_index" in rows.values:
        # A time that fits either its place or its frame_index is not what is wrong.
        off &= ~(np.abs(times - rows.values["frame_index"][0] / fps) <= allowed)
    for episode in np.unique(rows.episode_of(np.flatnonzero(off))):
        own = rows.rows(episode)
        code, frame, found, expected = _explain(times[own], allowed[own], off[own], fps)
        rows.add(code, own.start + frame, found, expected, "timestamp")


def _explain(times: np.ndarray, allowed: np.ndarray, off: np.ndarray, fps: float) -> tuple[str, int, str, str]:
    frames, first = np.arange(len(times)), int(off.argmax())
    if (back := np.flatnonzero(np.diff(times) <= 0)).size:
        frame = back[0] + 1
        return "timestamp-repeat", frame, f"{times[frame]:.7g} s after {times[frame - 1]:.7g} s", f"{frame / fps:.7g} s"
    if (np.abs(times - times[0] - frames / fps) <= 2 * allowed).all():
        return "timestamp-offset", 0, f"{times[0]:.7g} s", "0"
    rate = frames[-1] / times[-1]
    if len(times) > 2 and abs(rate / fps - 1) > 0.01 and (np.abs(times - frames / rate) <= allowed).all():
        return "fps-mismatch", 1, f"{rate:.5g} frames a second", f"the declared {fps:g}"
    return "timestamp-drift", first, f"{times[first]:.7g} s", f"{first / fps:.7g} s"
