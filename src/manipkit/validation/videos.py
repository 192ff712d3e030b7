"""Videos against rows, from the packets' timestamps: nothing is decoded, and every episode is checked."""

import collections
import contextlib
import dataclasses
from functools import partial
from typing import Any

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import Dataset, Windows
from manipkit.datasets.reader.files import matching
from manipkit.datasets.repair_log import read_spare_frames
from manipkit.runtime.batches import batched
from manipkit.runtime.findings import Fault, Findings
from manipkit.runtime.workers import run_jobs
from manipkit.validation.codes import TABLE_LACKS_EPISODES
from manipkit.validation.video_timing import Timing, time_videos

_EPISODES_PER_JOB = 50
_ALIASES = {
    "libsvtav1": "av1",
    "libaom-av1": "av1",
    "libx264": "h264",
    "avc1": "h264",
    "libx265": "hevc",
    "mp4v": "mpeg4",
}


class Videos:
    def __init__(self, dataset: Dataset, lengths: np.ndarray, findings: Findings, tolerance_s: float, workers: int):
        self._dataset, self._findings, self._tolerance_s, self._workers = dataset, findings, tolerance_s, workers
        # A lewm video ends with the result of the last action.
        self._lengths = lengths + (dataset.layout == "lewm")
        self.spare: dict[str, int] = read_spare_frames(dataset.root)
        self.frames: dict[str, int] = {}
        self.windows: dict[str, Windows] = {}
        """As they should be, wherever that has one answer."""
        self.sound: dict[str, np.ndarray] = {}
        """For each row of the episode table: whether its frames can be found."""

    def check(self, camera: str) -> None:
        dataset, stated = self._dataset, self._dataset.episodes.videos[camera]
        folder = {"v3.0": f"videos/{camera}/", "lewm": "videos/"}.get(dataset.layout, f"/{camera}/")
        present = [name for name in matching(dataset.root, "videos/**/*.mp4") if folder in name]
        own_files = _found_by_name(stated.files, present)
        names = list(dict.fromkeys(own_files if stated.stop_s is None else [*stated.files, *present]))
        groups = batched(names, max(_EPISODES_PER_JOB * len(names) // len(stated.files), 1))
        jobs = (partial(time_videos, dataset.root, group, dataset.fps, self._tolerance_s) for group in groups)
        with contextlib.closing(run_jobs(jobs, self._workers, warm_up=False)) as results:
            timings = dict(zip(names, (timing for batch in results for timing in batch), strict=True))

        self.frames |= {name: timing.frames for name, timing in timings.items() if isinstance(timing, Timing)}
        windows = self.windows[camera] = dataclasses.replace(stated, start_s=stated.start_s.copy())
        if stated.stop_s is not None:
            windows.stop_s, windows.files = stated.stop_s.copy(), self._relinked(camera, present)
        else:
            windows.files = own_files
        for index, found, expected in zip(dataset.episodes.index, stated.files, windows.files, strict=True):
            if found != expected:
                place = {"file": dataset.episodes.file, "episode": index, "feature": camera}
                self._findings.add("video-file", found, expected, **place)
        codecs = collections.Counter(each.codec for each in timings.values() if isinstance(each, Timing))
        self._usual_codec = max(codecs, key=codecs.__getitem__, default="")
        self.sound[camera] = np.zeros(len(windows.files), bool)
        users = collections.defaultdict(list)
        for row in np.flatnonzero(self._lengths > 0).tolist():
            users[windows.files[row]].append(row)
        for name, rows in users.items():
            self._check_file(camera, name, timings[name], np.array(rows))
        unused = [] if self._findings.has(*TABLE_LACKS_EPISODES) else sorted(set(present) - set(windows.files))
        for name in unused:
            # The converter to v3.0 joins whatever it finds.
            code = "file-stray" if dataset.layout.startswith("v2") else "file-unused"
            self._findings.add(code, "a video that no episode refers to", "no such file", file=name)

    def _relinked(self, camera: str, present: list[str]) -> list[str]:
        """A new file begins wherever the windows start again. If the files' lengths bear that out, it is so."""
        stated = self._dataset.episodes.videos[camera]
        numbers = np.cumsum(np.diff(stated.start_s, prepend=np.inf) <= 0) - 1
        frames = [self.frames.get(name) for name in present]
        if frames != np.bincount(numbers, self._lengths).tolist():
            return stated.files
        files, used = [present[number] for number in numbers], collections.Counter[str]()
        for name, length in zip(stated.files, self._lengths.tolist(), strict=True):
            used[name] += length
        if used == dict(zip(present, frames, strict=True)):
            return stated.files
        return files

    def _check_file(self, camera: str, name: str, timing: Timing | Fault, rows: np.ndarray) -> None:
        dataset, windows, feature = self._dataset, self.windows[camera], self._dataset.info.features[camera]

        def add(code: str, found: object, expected: object, touched: np.ndarray = rows) -> None:
            indices = dataset.episodes.index[touched]
            episode = indices[0] if len(indices) else None
            self._findings.add(code, found, expected, file=name, feature=camera, episode=episode, episodes=indices)

        if isinstance(timing, Fault):
            add(timing.code, timing.found, timing.expected)
        elif timing.size != feature.picture_size:
            add("picture-size", timing.size, feature.picture_size)
        elif feature.is_marked_as_depth and feature.channels != 1:
            add("picture-size", "one channel, as the loader decodes a depth map", f"the declared {feature.channels}")
        elif not timing.fault:
            if timing.codec == self._usual_codec:
                self._check_info(camera, timing)
            else:
                # v2's converter joins them without decoding. In v3.0 only a merge would.
                add("video-mixed" if dataset.layout.startswith("v2") else "video-info", timing.codec, self._usual_codec)
            for fault in self._window_faults(camera, name, timing, rows):
                add(*fault)
        elif timing.fault.code != "video-rate" or not self._findings.has("fps-mismatch"):
            starts = windows.start_s[rows] - 0.5 / dataset.fps
            gaps_before, gaps_by_end = np.searchsorted(
                timing.gaps_s, [starts, starts + self._lengths[rows] / dataset.fps]
            )
            hit = gaps_before < gaps_by_end
            add(timing.fault.code, timing.fault.found, timing.fault.expected, rows[hit] if hit.any() else rows)

    def _check_info(self, camera: str, timing: Timing) -> None:
        fps, feature = self._dataset.fps, self._dataset.info.features[camera]
        info = feature.info or {}
        if feature.channels != 3 and not feature.is_marked_as_depth:
            found, expected = (
                f"a shape of {list(feature.shape)}",
                "3 channels, as the loader decodes all but a depth map",
            )
            self._findings.add("video-info", found, expected, file=lerobot.INFO_PATH, feature=camera)
        for key, value in {**timing.size._asdict(), "fps": fps, "codec": timing.codec}.items():
            said = info.get(f"video.{key}", value)
            is_rounded = key == "fps" and isinstance(said, float) and abs(said / fps - 1) < 1e-3
            if _ALIASES.get(str(said), said) != value and not is_rounded:
                self._findings.add("video-info", f"video.{key} {said!r}", value, file=lerobot.INFO_PATH, feature=camera)

    def _window_faults(self, camera: str, name: str, timing: Timing, rows: np.ndarray) -> list[tuple[Any, ...]]:
        windows, fps, lengths = self.windows[camera], self._dataset.fps, self._lengths[rows]
        # In frames from the video's first.
        starts, slack = windows.start_s[rows] * fps, max(self._tolerance_s, 1e-9) * fps
        spans = lengths if windows.stop_s is None else (windows.stop_s[rows] - windows.start_s[rows]) * fps
        order = np.argsort(starts, kind="stable")
        overlaps = np.zeros(len(rows), bool)
        overlaps[order[1:]] = starts[order[1:]] < (starts + lengths)[order[:-1]] - 0.5
        troubles = {
            "is off the frame grid": np.abs(starts - starts.round()) > slack,
            "is not as long as the episode": np.abs(spans - lengths) > 0.5,
            "overlaps another": overlaps,
            "overruns the video": (starts < -0.5) | (starts + lengths > timing.frames + 0.5),
        }
        wrong = np.any(list(troubles.values()), axis=0)
        needed, frames = sum(lengths.tolist()), timing.frames - self.spare.get(name, 0)
        # Windows that step over the extra frames, and end with the video, were written knowing of them.
        is_stepped_over = not wrong.any() and (starts + lengths).max() > timing.frames - 0.5
        if frames > needed and is_stepped_over and not self._findings.has(*TABLE_LACKS_EPISODES):
            self._findings.add("file-unused", f"{frames - needed} frames between its windows", "none", file=name)
        elif frames < needed or (frames > needed and not self._findings.has(*TABLE_LACKS_EPISODES)):
            code = "video-short" if frames < needed else "video-leftover"
            # Where no window shows it, the frames could be missing or left over anywhere.
            self.sound[camera][rows] = ~wrong & wrong.any()
            return [(code, f"{frames} frames", f"the {needed} of its episodes", rows[wrong] if wrong.any() else rows)]

        faults: list[tuple[Any, ...]] = []
        for place in np.flatnonzero(wrong).tolist():
            trouble = next(text for text, each in troubles.items() if each[place])
            start_s = windows.start_s[rows[place]]
            found = f"a window from {start_s:.7g} to {start_s + spans[place] / fps:.7g} s, which {trouble}"
            expected = f"{lengths[place]} of the {timing.frames} frames"
            faults.append(("video-window", found, expected, rows[[place]]))
        tiling = _tiling(starts, lengths, wrong) if faults and timing.frames == needed else None
        if tiling is not None and windows.stop_s is not None:
            windows.start_s[rows], windows.stop_s[rows] = np.array([tiling, tiling + lengths]) / fps
            wrong = np.zeros_like(wrong)
        elif not faults and (moved := rows[order != np.arange(len(rows))]).size:
            faults.append(("video-order", "its window after a later episode's", "the episodes' order", moved))
        self.sound[camera][rows] = ~wrong
        return faults


def _found_by_name(files: list[str], present: list[str]) -> list[str]:
    """A video of one episode has its number in its name, in whichever chunk it lies."""
    by_name = collections.defaultdict(list)
    for path in present:
        by_name[path.rpartition("/")[2]].append(path)
    return [found[0] if len(found := by_name[path.rpartition("/")[2]]) == 1 else path for path in files]


def _tiling(starts: np.ndarray, lengths: np.ndarray, wrong: np.ndarray) -> np.ndarray | None:
    """Where windows that fill a video must start: in their stated order if all are nearly there, or else in turn."""
    order, stated = np.argsort(starts, kind="stable"), np.empty_like(lengths)
    stated[order] = lengths[order].cumsum() - lengths[order]
    if (np.abs(starts - stated) < np.where(wrong, lengths / 4, 0.5)).all():
        return stated
    return lengths.cumsum() - lengths if (np.diff(starts[~wrong]) > 0).all() else None
