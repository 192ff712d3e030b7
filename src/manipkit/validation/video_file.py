"""Checks one video file against its camera's declaration, and against the windows of the episodes in it."""

from dataclasses import dataclass

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import Dataset, VideoWindows
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.codes import TABLE_LACKS_EPISODES
from manipkit.validation.video_timing import VideoTiming, tolerance_in_frames

# `meta/info.json` may name a codec by its encoder or by its tag.
_CODEC_ALIASES = {
    "libsvtav1": "av1",
    "libaom-av1": "av1",
    "libx264": "h264",
    "avc1": "h264",
    "libx265": "hevc",
    "mp4v": "mpeg4",
}
_FPS_ROUNDING = 1e-3
_HALF_A_FRAME = 0.5


@dataclass
class VideoFileCheck:
    """Checks one video file. The masks that its methods take and return have an entry for each of `table_rows`."""

    dataset: Dataset
    findings: Findings
    camera: str
    file: str
    table_rows: np.ndarray
    """(episodes,) the table row of each episode in this video, in rising order."""
    lengths: np.ndarray
    """(episodes,) the number of frames that each of those episodes needs."""
    windows: VideoWindows
    """The windows of all of the camera's episodes. Wrong ones in this video are corrected in place, if possible."""
    spare_frames: int
    """The number of frames of dropped episodes that an earlier repair left in this video."""
    usual_codec: str
    """The codec that most of the camera's videos have."""
    tolerance_s: float

    def run(self, timing: VideoTiming | Fault) -> np.ndarray:
        """Report what is wrong with the video.

        Args:
            timing: The video's timing, or the fault that kept it from being read.

        Returns:
            An (episodes,) mask of the episodes whose frames can be found through `windows`.
        """
        feature = self.dataset.info.features[self.camera]
        if isinstance(timing, Fault):
            self._report(timing.code, timing.found, timing.expected)
        elif timing.size != feature.image_size:
            self._report("picture-size", timing.size, feature.image_size)
        elif feature.is_marked_as_depth and feature.channels != 1:
            found = "one channel, which is how the loader decodes a depth map"
            self._report("picture-size", found, f"the declared {feature.channels}")
        elif timing.fault is not None:
            self._report_timing_fault(timing.fault, timing.gaps_s)
        else:
            self._check_encoding(timing)
            return self._check_windows(timing.frame_count)
        return np.zeros(len(self.table_rows), bool)

    def _report_timing_fault(self, fault: Fault, gaps_s: tuple[float, ...]) -> None:
        if fault.code == "video-rate" and self.findings.has("fps-mismatch"):
            return  # The timestamps disagree with `fps` too, so `fps` is the cause.
        fps = self.dataset.fps
        starts_s = self.windows.start_s[self.table_rows] - _HALF_A_FRAME / fps
        stops_s = starts_s + self.lengths / fps
        has_gap = np.searchsorted(gaps_s, starts_s) < np.searchsorted(gaps_s, stops_s)
        self._report(fault.code, fault.found, fault.expected, has_gap)

    def _check_encoding(self, timing: VideoTiming) -> None:
        """Compare the video's codec with the camera's other videos, and its format with the feature's `info`."""
        if timing.codec != self.usual_codec:
            # The converter joins the videos of v2 without decoding them. In v3.0, only a merge would.
            code = "video-mixed" if self.dataset.layout.startswith("v2") else "video-info"
            self._report(code, timing.codec, self.usual_codec)
            return

        feature = self.dataset.info.features[self.camera]
        if feature.channels != 3 and not feature.is_marked_as_depth:
            expected = "3 channels, which is how the loader decodes all but a depth map"
            self._report_info(f"a shape of {list(feature.shape)}", expected)

        info = feature.info or {}
        actual_info = {
            "video.width": timing.size.width,
            "video.height": timing.size.height,
            "video.fps": self.dataset.fps,
            "video.codec": timing.codec,
        }
        for key, actual in actual_info.items():
            stated = info.get(key, actual)
            if key == "video.fps" and isinstance(stated, float) and abs(stated / self.dataset.fps - 1) < _FPS_ROUNDING:
                continue
            if _CODEC_ALIASES.get(str(stated), stated) != actual:
                self._report_info(f"{key} {stated!r}", actual)

    def _check_windows(self, frame_count: int) -> np.ndarray:
        """Check that the episodes' windows fill the video, and return the mask of those that can be used."""
        fps = self.dataset.fps
        starts_s = self.windows.start_s[self.table_rows]
        # `starts` and `spans` are in frames, and are fractional where a window is off the grid.
        starts = starts_s * fps
        spans = self.lengths if self.windows.stop_s is None else (self.windows.stop_s[self.table_rows] - starts_s) * fps
        problems = self._find_window_problems(starts, spans, frame_count)
        is_wrong = np.any(list(problems.values()), axis=0)

        if not self._check_frame_count(starts, is_wrong, frame_count):
            # If no window shows where frames are missing or left over, they could be anywhere.
            return ~is_wrong if is_wrong.any() else np.zeros_like(is_wrong)
        if not is_wrong.any():
            self._check_window_order(starts)
            return np.ones_like(is_wrong)

        for episode in np.flatnonzero(is_wrong).tolist():
            problem = next(description for description, has_problem in problems.items() if has_problem[episode])
            stop_s = starts_s[episode] + spans[episode] / fps
            found = f"a window from {starts_s[episode]:.7g} to {stop_s:.7g} s, which {problem}"
            expected = f"{self.lengths[episode]} of the video's {frame_count} frames"
            self._report_episodes("video-window", found, expected, self.table_rows[[episode]])
        if self._correct_windows(starts, is_wrong, frame_count):
            return np.ones_like(is_wrong)
        return ~is_wrong

    def _find_window_problems(self, starts: np.ndarray, spans: np.ndarray, frame_count: int) -> dict[str, np.ndarray]:
        """Return a mask of the windows that have each problem, by the words that describe it."""
        stops = starts + self.lengths
        order = np.argsort(starts, kind="stable")
        overlaps_previous = np.zeros(len(starts), bool)
        overlaps_previous[order[1:]] = starts[order[1:]] < stops[order[:-1]] - _HALF_A_FRAME

        grid_tolerance = tolerance_in_frames(self.tolerance_s, self.dataset.fps)
        return {
            "starts between two frames": np.abs(starts - starts.round()) > grid_tolerance,
            "is not as long as the episode": np.abs(spans - self.lengths) > _HALF_A_FRAME,
            "overlaps another": overlaps_previous,
            "overruns the video": (starts < -_HALF_A_FRAME) | (stops > frame_count + _HALF_A_FRAME),
        }

    def _check_frame_count(self, starts: np.ndarray, is_wrong: np.ndarray, frame_count: int) -> bool:
        """Report missing or extra frames, and return whether the count leaves the episodes aligned with the video."""
        needed = sum(self.lengths.tolist())
        available = frame_count - self.spare_frames
        if available == needed:
            return True
        if available > needed:
            if self.findings.has(*TABLE_LACKS_EPISODES):
                return True
            # Windows that skip the extra frames, and that end where the video ends, were written knowing of them.
            ends_with_video = (starts + self.lengths).max() > frame_count - _HALF_A_FRAME
            if ends_with_video and not is_wrong.any():
                found = f"{available - needed} frames between the episodes' windows"
                self.findings.add("file-unused", found, "none", file=self.file)
                return True

        code = "video-short" if available < needed else "video-leftover"
        self._report(code, f"{available} frames", f"the {needed} of its episodes", is_wrong)
        return False

    def _check_window_order(self, starts: np.ndarray) -> None:
        is_misplaced = np.argsort(starts, kind="stable") != np.arange(len(starts))
        if is_misplaced.any():
            self._report("video-order", "a window after that of a later episode", "the episodes' order", is_misplaced)

    def _correct_windows(self, starts: np.ndarray, is_wrong: np.ndarray, frame_count: int) -> bool:
        """Lay the windows end to end, if they then fill the video in one clear order. Return whether that was done."""
        if self.windows.stop_s is None or frame_count != sum(self.lengths.tolist()):
            return False
        right_starts = _starts_end_to_end(starts, self.lengths, is_wrong)
        if right_starts is None:
            return False
        self.windows.start_s[self.table_rows] = right_starts / self.dataset.fps
        self.windows.stop_s[self.table_rows] = (right_starts + self.lengths) / self.dataset.fps
        return True

    def _report(self, code: str, found: object, expected: object, is_affected: np.ndarray | None = None) -> None:
        """Report a fault in the episodes that the mask marks. If it marks none, all of the video's are affected."""
        table_rows = self.table_rows
        if is_affected is not None and is_affected.any():
            table_rows = table_rows[is_affected]
        self._report_episodes(code, found, expected, table_rows)

    def _report_episodes(self, code: str, found: object, expected: object, table_rows: np.ndarray) -> None:
        episodes = self.dataset.episodes.index[table_rows]
        self.findings.add(
            code, found, expected, file=self.file, feature=self.camera, episode=episodes[0], episodes=episodes
        )

    def _report_info(self, found: object, expected: object) -> None:
        self.findings.add("video-info", found, expected, file=lerobot.INFO_PATH, feature=self.camera)


def _starts_end_to_end(starts: np.ndarray, lengths: np.ndarray, is_wrong: np.ndarray) -> np.ndarray | None:
    """Find the first frame of each window when all lie end to end, or return None if their order is unclear.

    The windows keep their stated order if that leaves the right ones in place, and moves each wrong one by less than a
    quarter of its length. Otherwise they take the order of the episodes, provided that the right ones already have it.
    """
    order = np.argsort(starts, kind="stable")
    starts_in_stated_order = np.empty_like(lengths)
    starts_in_stated_order[order] = lengths[order].cumsum() - lengths[order]
    allowed_shift = np.where(is_wrong, lengths / 4, _HALF_A_FRAME)
    if (np.abs(starts - starts_in_stated_order) < allowed_shift).all():
        return starts_in_stated_order

    if (np.diff(starts[~is_wrong]) > 0).all():
        return lengths.cumsum() - lengths
    return None
