"""Runs the checks of what the cameras show."""

import contextlib
import itertools
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.info import CAMERA_DTYPES
from manipkit.runtime.findings import Fault, Findings
from manipkit.runtime.progress import Progress
from manipkit.validation.cameras import colors, decoding, sampling, stills
from manipkit.validation.cameras.repeats import LEAST_JUDGED_SIDE_PX, Pace, find_repeats, measure_pace
from manipkit.validation.cameras.robot_motion import RobotMotion
from manipkit.validation.cameras.summaries import ColorMoments, FrameSummary, Look
from manipkit.validation.cameras.swaps import find_swaps, shows_other_view
from manipkit.validation.placement import Placement
from manipkit.validation.stated_stats import StatedStats
from manipkit.validation.videos import VideoCheck

_MIN_EPISODES_FOR_OVERALL_COLOR = 200  # The colour of a smaller sample may be far from that of all episodes.


@dataclass
class _Seen:
    """What was seen of one camera. Each dict is keyed by table row."""

    faults: list[Fault] = field(default_factory=list)
    signatures: dict[int, np.ndarray] = field(default_factory=dict)
    colors: dict[int, ColorMoments] = field(default_factory=dict)
    paces: dict[int, Pace | None] = field(default_factory=dict)
    decoded_frames: int = 0
    is_partial: bool = False
    """Whether some of the sampled episodes did not even get a glance."""


class CameraCheck:
    """Decodes a sample of each camera's frames, and compares them with the state and the stated statistics.

    Attributes:
        is_sampled: Whether some frames are left undecoded.
        motion: Pass every block of rows to this, before you call `check`.
    """

    def __init__(
        self, dataset: Dataset, placement: Placement, stated: StatedStats, findings: Findings, max_episodes: int | None
    ) -> None:
        """Choose about `max_episodes` episodes to decode some frames of. If that is None, choose every frame."""
        self._dataset = dataset
        self._placement = placement
        self._stated = stated
        self._findings = findings

        # Episodes with missing or extra rows keep a length of 0, since their frames cannot be matched to their rows.
        self._lengths = np.zeros(len(dataset.episodes), np.int64)
        self._lengths[placement.table_rows[placement.is_whole]] = placement.row_counts[placement.is_whole]
        image_sizes = [feature.image_size for feature in dataset.cameras(*CAMERA_DTYPES).values()]
        is_small = sampling.is_small(self._lengths, sum(size.width * size.height for size in image_sizes))
        self.is_sampled = max_episodes is not None and not is_small

        rows = np.flatnonzero((self._lengths > 0) & bool(dataset.shown_cameras))
        if max_episodes is not None and self.is_sampled:
            rows = sampling.sample_episodes(rows, max_episodes)
        choose_frames = sampling.spread_frames if self.is_sampled else np.arange
        self._frames = {row: choose_frames(self._lengths[row]) for row in rows.tolist()}
        self.motion = RobotMotion(dataset, self._frames)

    def check(self, cameras: list[str], videos: VideoCheck, workers: int, progress: Progress) -> None:
        """Decode and check these cameras. Depth images need only be decodable.

        Args:
            cameras: The names of video or image features.
            videos: Where each episode's frames are. It must already have checked the videos.
            workers: The number of processes to decode in.
            progress: A function that is told how many episodes have been decoded.
        """
        findings = self._findings
        # A swap shows in both of its cameras, so the last camera needs glances only if another looks like it.
        seen = {camera: self._see(camera, videos, camera != cameras[-1], workers, progress) for camera in cameras}
        for last in cameras[-1:]:
            if seen[last].is_partial and any(
                shows_other_view(seen[camera].signatures, seen[last].signatures) for camera in cameras[:-1]
            ):
                seen[last] = self._see(last, videos, True, workers, progress)
        swapped_rows = self._report_swaps(seen)
        for camera, own in seen.items():
            # The pictures of a swapped episode are judged against another camera's statistics.
            own.colors = {row: color for row, color in own.colors.items() if row not in swapped_rows}
            self._stated.pending_faults += self._episode_color_faults(camera, own)
            for fault in filter(None, [*own.faults, self._repeats(own), self._overall_color_fault(camera, own)]):
                fault.feature = camera
                findings.add_fault(fault)
            if not own.decoded_frames and not own.faults:
                findings.skipped.setdefault(f"the pictures of {camera}", "none could be read")

        decoded_frames = sum(own.decoded_frames for own in seen.values())
        if decoded_frames:
            findings.checked.append("pictures")
        if decoded_frames and self.is_sampled:
            total = int(self._lengths.sum()) * len(cameras)
            reason = f"{min(decoded_frames, total):,} of {total:,} pictures were sampled; --decode-all decodes them all"
            findings.skipped["decoding every frame"] = reason

    def _see(self, camera: str, videos: VideoCheck, glances: bool, workers: int, progress: Progress) -> _Seen:
        """Look closely at the suspects among a camera's episodes, and at all of them if that shows any fault."""
        rows = list(self._frames)
        if camera in videos.windows:
            rows = [row for row in rows if videos.is_usable[camera][row]]
        elif not decoding.files_hold_whole_episodes(self._placement):
            self._findings.skipped[f"the pictures of {camera}"] = "episodes are out of order, or split between files"
            return _Seen()
        if self._dataset.info.features[camera].is_depth:
            self._findings.skipped[f"the content and statistics of {camera}"] = "it is a depth camera"

        if self.is_sampled and camera in videos.windows and len(rows) > sampling.MOST_EPISODES_ALL_SEEN_CLOSELY:
            packet_sizes = {row: videos.packet_sizes(camera, row)[: self._lengths[row]] for row in rows}
            if any((sizes > 0).any() for sizes in packet_sizes.values()):
                suspects = sampling.suspect_episodes(
                    packet_sizes, {row: self.motion.is_moving(camera, row) for row in rows}
                )
                seen = self._look(camera, videos, rows if glances else sorted(suspects), suspects, workers, progress)
                seen.is_partial = not glances
                if not self._is_in_doubt(camera, seen):
                    return seen
        return self._look(camera, videos, rows, set(rows), workers, progress)

    def _is_in_doubt(self, camera: str, seen: _Seen) -> bool:
        if seen.faults or self._repeats(seen) or self._episode_color_faults(camera, seen):
            return True
        return bool(seen.colors and colors.overall_fault(camera, seen.colors, self._placement.lengths, self._stated))

    def _look(
        self, camera: str, videos: VideoCheck, rows: list[int], close: Collection[int], workers: int, progress: Progress
    ) -> _Seen:
        """Take a close look at the episodes in `close`, and a glance at the rest of `rows`."""
        dataset = self._dataset
        is_depth = dataset.info.features[camera].is_depth
        looks = {row: Look(self._frames[row] if row in close else np.zeros(1, int)) for row in rows}
        if self.is_sampled and not is_depth:
            for row in close:
                looks[row] = Look(
                    self._frames[row], sampling.burst_frames(self.motion.speeds(camera, row), dataset.fps)
                )
        windows = videos.windows.get(camera)
        if windows is None:
            jobs = decoding.image_jobs(dataset, self._placement, camera, looks)
        else:
            jobs = decoding.video_jobs(dataset, windows, looks)

        seen = _Seen()
        last_close_look: dict[int, FrameSummary] = {}
        with contextlib.closing(decoding.decode(jobs, workers)) as summaries:
            for row, summary in summaries:
                fault = summary if isinstance(summary, Fault) else None
                if isinstance(summary, FrameSummary):
                    seen.decoded_frames += summary.decoded_frames
                    if not is_depth:
                        fault = self._judge(camera, row, summary, row in close, last_close_look.get(row - 1), seen)
                    last_close_look = {row: summary} if row in close else {}
                if fault is not None:
                    fault.episode = dataset.episodes.index[row]
                    fault.file = fault.file if windows is None else windows.files[row]
                    seen.faults.append(fault)
                progress(f"Decoding {camera}", row + 1, len(dataset.episodes))
        progress(f"Decoding {camera}", len(dataset.episodes), len(dataset.episodes))
        return seen

    def _judge(
        self, camera: str, row: int, summary: FrameSummary, is_close: bool, before: FrameSummary | None, seen: _Seen
    ) -> Fault | None:
        """Give one episode's fault, if it has one. If its images show a live scene, add what they tell to `seen`."""
        fault = stills.find_blank_frames(summary)
        states = self.motion.states(camera, row)
        if fault is None and is_close and states is not None:
            fault = stills.find_frozen_frames(summary, states, self._dataset.fps)
        if fault is not None:
            return fault

        seen.signatures[row] = summary.signature
        if not is_close:
            return None
        seen.colors[row] = summary.color
        if max(summary.last_image.shape) >= LEAST_JUDGED_SIDE_PX:
            is_moving = self.motion.is_moving(camera, row)[summary.first_change :][: len(summary.changes)]
            seen.paces[row] = measure_pace(summary.changes, is_moving)
        if before is not None and stills.has_stale_start(summary, before, self.motion.was_reset(row)):
            return Fault("camera-stale-start", "the previous episode's last image", "this episode's first", frame=0)
        return None

    def _repeats(self, seen: _Seen) -> Fault | None:
        indices = self._dataset.episodes.index
        return find_repeats({int(indices[row]): pace for row, pace in seen.paces.items()}, self._dataset.fps)

    def _episode_color_faults(self, camera: str, seen: _Seen) -> list[Fault]:
        return colors.episode_faults(camera, seen.colors, self._dataset.episodes.index, self._stated)

    def _overall_color_fault(self, camera: str, seen: _Seen) -> Fault | None:
        has_every_sampled_episode = len(seen.colors) == len(self._frames) > 0
        stands_for_all = len(seen.colors) >= min(len(self._dataset.episodes), _MIN_EPISODES_FOR_OVERALL_COLOR)
        if has_every_sampled_episode and stands_for_all and self._placement.complete:
            return colors.overall_fault(camera, seen.colors, self._placement.lengths, self._stated)
        return None

    def _report_swaps(self, seen: dict[str, _Seen]) -> set[int]:
        """Report each pair of cameras that swap places, and give the table rows of all such episodes."""
        swapped_rows: set[int] = set()
        for one, other in itertools.combinations(seen, 2):
            rows = find_swaps(seen[one].signatures, seen[other].signatures)
            if rows:
                episodes = self._dataset.episodes.index[rows]
                found = f"{one} and {other} with each other's pictures"
                expected = "the views that they have in the other episodes"
                self._findings.add(
                    "camera-swapped", found, expected, feature=one, episode=episodes[0], episodes=episodes
                )
            swapped_rows.update(rows)
        return swapped_rows
