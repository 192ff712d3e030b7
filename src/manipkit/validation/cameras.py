"""Checks what the cameras show: blank or frozen images, stale first frames, and wrong image statistics."""

import collections
import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.info import CAMERA_DTYPES
from manipkit.runtime.batches import batched
from manipkit.runtime.findings import Fault, Findings
from manipkit.runtime.progress import Progress
from manipkit.runtime.workers import run_jobs
from manipkit.validation.frame_summaries import (
    OPENING_FRAMES,
    ColorMoments,
    FrameSummary,
    ImageEpisode,
    Summaries,
    VideoEpisode,
    choose_frames,
    summarize_images,
    summarize_video,
)
from manipkit.validation.image_difference import absolute_difference
from manipkit.validation.image_statistics import check_episode_colors, check_overall_color
from manipkit.validation.placement import Placement
from manipkit.validation.rows import RowBlock
from manipkit.validation.state_motion import MOVEMENT_THRESHOLD
from manipkit.validation.stated_stats import StatedStats
from manipkit.validation.two_arms import TwoArms
from manipkit.validation.videos import VideoCheck

_EPISODES_PER_JOB = 25
_MIN_EPISODES_FOR_OVERALL_COLOR = 200  # The colour of a smaller sample may be far from that of all episodes.

# A camera is frozen if this many decoded frames are the same while the state moves by this many standard deviations.
_MIN_FROZEN_FRAMES = 3
_MIN_MOTION_WHILE_FROZEN = 2 * MOVEMENT_THRESHOLD

# A pixel value has changed if it differs by more than this, out of 255. Compression alone stays below it.
_CHANGED_VALUE = 40
# A cut between two scenes changes at least this share of the values, and this many times as many as other steps do.
_MIN_CUT_SHARE = 0.002
_CUT_RATIO = 4

_Job = Callable[[], Summaries]


class CameraCheck:
    """Decodes a sample of each camera's frames, and compares them with the state and the stated statistics.

    Pass every block of rows to `note_states`, and then call `check` for each camera.

    Attributes:
        is_sampled: Whether some frames are left undecoded.
    """

    def __init__(
        self, dataset: Dataset, placement: Placement, stated: StatedStats, findings: Findings, max_episodes: int | None
    ) -> None:
        """Choose the frames to decode, from about `max_episodes` episodes. If that is None, choose every frame."""
        self._dataset = dataset
        self._placement = placement
        self._stated = stated
        self._findings = findings

        # Episodes with missing or extra rows keep a length of 0, since their frames cannot be matched to their rows.
        lengths = np.zeros(len(dataset.episodes), np.int64)
        lengths[placement.table_rows[placement.is_whole]] = placement.row_counts[placement.is_whole]
        image_sizes = [feature.image_size for feature in dataset.cameras(*CAMERA_DTYPES).values()]
        pixels_per_row = sum(size.width * size.height for size in image_sizes)

        # Both are keyed by table row. The states are (width, decoded), in standard deviations.
        self._chosen_frames = choose_frames(lengths, pixels_per_row, max_episodes)
        self._states: dict[int, np.ndarray] = {}
        self._arms: TwoArms | None = None  # It is made once the rows have borne out the state's stated width.

        chosen_count = sum(map(len, self._chosen_frames.values()))
        total_count = int(lengths.sum())
        self.is_sampled = chosen_count < total_count
        if self.is_sampled and (image_sizes or dataset.episodes.videos):
            reason = f"{chosen_count:,} of {total_count:,} frames were sampled; --decode-all decodes them all"
            findings.skipped["decoding every frame"] = reason

    def note_states(self, block: RowBlock) -> None:
        """Keep the robot's state at each of the block's frames that will be decoded."""
        name = self._dataset.state
        if name is None or name not in block.values:
            return
        if self._arms is None:
            self._arms = TwoArms(self._dataset.info.features[name].dimension_names(len(block.values[name])))
        scale = self._arms.shared_scale(block.inverse_std(name))
        for table_row, start in zip(block.table_rows.tolist(), block.starts.tolist(), strict=True):
            if table_row in self._chosen_frames:
                rows = start + self._chosen_frames[table_row]
                self._states[table_row] = block.values[name][:, rows] * scale

    def check(self, camera: str, videos: VideoCheck, workers: int, progress: Progress) -> None:
        """Decode one camera's chosen frames, and check them. Depth images need only be decodable.

        Args:
            camera: The name of a video or image feature.
            videos: Where each episode's frames are. It must already have checked this camera, if that is a video.
            workers: The number of processes to decode in.
            progress: A function that is told how many episodes have been decoded.
        """
        episode_count = len(self._dataset.episodes)
        is_depth = self._dataset.info.features[camera].is_depth
        if is_depth:
            self._findings.skipped[f"the content and statistics of {camera}"] = "it is a depth camera"

        colors: dict[int, ColorMoments] = {}
        previous_row: int | None = None
        previous_summary: FrameSummary | None = None
        with contextlib.closing(self._decode(camera, videos, workers)) as summaries:
            for table_row, summary in summaries:
                if isinstance(summary, Fault):
                    self._report(summary, camera, table_row, summary.file)
                elif not is_depth:
                    episode_before = previous_summary if previous_row == table_row - 1 else None
                    if self._check_episode(camera, videos, table_row, summary, episode_before):
                        colors[table_row] = summary.color
                    previous_row = table_row
                    previous_summary = summary
                progress(f"Decoding {camera}", table_row + 1, episode_count)
        progress(f"Decoding {camera}", episode_count, episode_count)

        if colors:
            self._check_colors(camera, colors)

    def _decode(
        self, camera: str, videos: VideoCheck, workers: int
    ) -> Generator[tuple[int, FrameSummary | Fault], None, None]:
        jobs = self._video_jobs(camera, videos) if camera in videos.windows else self._image_jobs(camera)
        with contextlib.closing(run_jobs(jobs, workers, warm_up=False)) as results:
            for summaries in results:
                yield from summaries.items()

    def _video_jobs(self, camera: str, videos: VideoCheck) -> Iterator[_Job]:
        windows = videos.windows[camera]
        episodes_by_file = collections.defaultdict(list)
        for table_row, frames in self._chosen_frames.items():
            if videos.is_usable[camera][table_row]:
                episode = VideoEpisode(table_row, windows.start_s[table_row], frames)
                episodes_by_file[windows.files[table_row]].append(episode)

        # A video of many episodes is split between jobs, and videos of one episode each are grouped into one job.
        parts = []
        for file, episodes in episodes_by_file.items():
            for batch in batched(episodes, _EPISODES_PER_JOB):
                parts.append(partial(summarize_video, self._dataset.root, file, self._dataset.fps, batch))
        parts_per_job = max(_EPISODES_PER_JOB * len(episodes_by_file) // len(windows.files), 1)
        for group in batched(parts, parts_per_job):
            yield partial(_run_all, group)

    def _image_jobs(self, camera: str) -> Iterator[_Job]:
        placement = self._placement
        files_hold_whole_episodes = np.isin(placement.file_bounds, placement.bounds).all()
        if placement.row_order is not None or not files_hold_whole_episodes:
            self._findings.skipped[f"the images of {camera}"] = "episodes are out of order, or split between files"
            return

        episodes_by_file = collections.defaultdict(list)
        file_numbers = placement.file_numbers(placement.bounds[:-1])
        for episode, table_row in enumerate(placement.table_rows.tolist()):
            file = placement.files[file_numbers[episode]]
            frames = self._chosen_frames.get(table_row, np.empty(0, int))
            episodes_by_file[file].append(ImageEpisode(table_row, int(placement.row_counts[episode]), frames))

        feature = self._dataset.info.features[camera]
        for file, episodes in episodes_by_file.items():
            yield partial(summarize_images, self._dataset.root, file, camera, feature, episodes)

    def _check_episode(
        self,
        camera: str,
        videos: VideoCheck,
        table_row: int,
        summary: FrameSummary,
        episode_before: FrameSummary | None,
    ) -> bool:
        """Check one episode's images, and return whether they show a live scene, so that their colour can be judged."""
        file = videos.windows[camera].files[table_row] if camera in videos.windows else None
        fault = _find_blank_frames(summary)
        if fault is None and table_row in self._states:
            assert self._arms is not None
            states = self._states[table_row][self._arms.seen_by(camera)]
            fault = _find_frozen_frames(summary, states, self._dataset.fps)
        if fault is not None:
            self._report(fault, camera, table_row, file)
            return False

        if episode_before is not None and _has_stale_start(summary, episode_before, self._state_was_reset(table_row)):
            fault = Fault("camera-stale-start", "the previous episode's last image", "this episode's first", frame=0)
            self._report(fault, camera, table_row, file)
        return True

    def _state_was_reset(self, table_row: int) -> bool:
        """Tell whether the state is known to have moved between the previous episode's end and this one's start."""
        if table_row - 1 not in self._states or table_row not in self._states:
            return False
        previous_end = self._states[table_row - 1][:, -1]
        start = self._states[table_row][:, 0]
        return np.abs(previous_end - start).max() > MOVEMENT_THRESHOLD

    def _check_colors(self, camera: str, colors: dict[int, ColorMoments]) -> None:
        check_episode_colors(camera, colors, self._dataset.episodes.index, self._stated)
        has_every_sampled_episode = len(colors) == len(self._chosen_frames)
        stands_for_all = len(colors) >= min(len(self._dataset.episodes), _MIN_EPISODES_FOR_OVERALL_COLOR)
        if has_every_sampled_episode and stands_for_all and self._placement.complete:
            check_overall_color(camera, colors, self._placement.lengths, self._stated, self._findings)

    def _report(self, fault: Fault, camera: str, table_row: int, file: str | None) -> None:
        fault.feature = camera
        fault.episode = self._dataset.episodes.index[table_row]
        fault.file = file
        self._findings.add_fault(fault)


def _run_all(jobs: Iterable[_Job]) -> Summaries:
    summaries: Summaries = {}
    for job in jobs:
        summaries |= job()
    return summaries


def _find_blank_frames(summary: FrameSummary) -> Fault | None:
    if not summary.is_blank.any():
        return None
    found = f"{summary.is_blank.sum()} of {len(summary.is_blank)} decoded frames blank"
    return Fault("camera-black", found, "a scene", frame=summary.frames[summary.is_blank.argmax()])


def _find_frozen_frames(summary: FrameSummary, states: np.ndarray, fps: float) -> Fault | None:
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


def _has_stale_start(summary: FrameSummary, episode_before: FrameSummary, state_was_reset: bool) -> bool:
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
