"""What the cameras show, against the state and the stated image statistics."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.info import PICTURES
from manipkit.runtime.batches import batched
from manipkit.runtime.findings import Fault, Findings
from manipkit.runtime.progress import Progress
from manipkit.runtime.workers import run_jobs
from manipkit.validation.looks import Look, choose_frames, look_at_images, look_at_video
from manipkit.validation.motion import MOVED
from manipkit.validation.placement import Placement
from manipkit.validation.rows import Rows, inverse_spread
from manipkit.validation.stated_stats import Stated
from manipkit.validation.videos import Videos

_EPISODES_PER_JOB = 25
_TOLERANCE = 0.04  # On a scale of 0 to 1. It allows for compression, and for the writer having sampled frames.
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])

Colours = tuple[np.ndarray, np.ndarray, np.ndarray]
Job = Callable[[], dict[int, Look | Fault]]


class Cameras:
    """As a check of the rows, it only notes the state at the frames that it will decode."""

    def __init__(
        self, dataset: Dataset, placement: Placement, stated: Stated, findings: Findings, most_episodes: int | None
    ):
        self._dataset, self._placement, self._stated, self._findings = dataset, placement, stated, findings
        pixels = sum(np.prod(feature.picture_size, dtype=float) for feature in dataset.cameras(*PICTURES).values())
        counts = np.zeros(len(dataset.episodes), np.int64)
        counts[placement.listed[placement.whole]] = placement.counts[placement.whole]
        self._frames = choose_frames(counts, int(pixels), most_episodes)
        self._states: dict[int, np.ndarray] = {}
        self.is_sampled = (chosen := sum(map(len, self._frames.values()))) < counts.sum()
        if self.is_sampled and (pixels or dataset.episodes.videos):
            findings.skipped["decoding every frame"] = (
                f"{chosen:,} of {counts.sum():,} were sampled; --decode-all does all"
            )

    def __call__(self, rows: Rows) -> None:
        name = self._dataset.state
        if name is not None and name in rows.values:
            scale = inverse_spread(rows, name)
            for row, start in zip(rows.listed.tolist(), rows.starts.tolist(), strict=True):
                if row in self._frames:
                    self._states[row] = rows.values[name][:, start + self._frames[row]] * scale

    def check(self, camera: str, videos: Videos, workers: int, progress: Progress) -> None:
        is_depth = self._dataset.info.features[camera].is_depth
        if is_depth:
            self._findings.skipped[f"the content and statistics of {camera}"] = "it holds depth"
        jobs = self._video_jobs(camera, videos) if camera in videos.windows else self._image_jobs(camera)
        colours: dict[int, Colours] = {}
        previous: tuple[int, Look] | None = None
        with contextlib.closing(run_jobs(jobs, workers, warm_up=False)) as results:
            for row, look in (item for looks in results for item in looks.items()):
                file = videos.windows[camera].files[row] if camera in videos.windows else None
                place = {"feature": camera, "episode": self._dataset.episodes.index[row]}
                if isinstance(look, Fault):
                    vars(look).update(place)
                    self._findings.take(look)
                elif not is_depth:
                    add = partial(self._findings.add, file=file, **place)
                    if self._check_frames(row, look, add):
                        colours[row] = look.mean, look.square, look.doubt
                        if previous and previous[0] == row - 1:
                            self._check_start(row, look, previous[1], add)
                    previous = row, look
                progress(f"Decoding {camera}", row + 1, len(self._dataset.episodes))
        progress(f"Decoding {camera}", len(self._dataset.episodes), len(self._dataset.episodes))
        if colours:
            self._check_colours(camera, colours)

    def _video_jobs(self, camera: str, videos: Videos) -> Iterator[Job]:
        windows, by_file = videos.windows[camera], collections.defaultdict(list)
        for row in (row for row in self._frames if videos.sound[camera][row]):
            by_file[windows.files[row]].append(row)
        jobs = (
            partial(
                look_at_video,
                self._dataset.root,
                file,
                self._dataset.fps,
                {row: (windows.start_s[row], self._frames[row]) for row in batch},
            )
            for file, rows in by_file.items()
            for batch in batched(rows, _EPISODES_PER_JOB)
        )
        return (
            partial(_in_turn, batch)
            for batch in batched(jobs, max(_EPISODES_PER_JOB * len(by_file) // len(windows.files), 1))
        )

    def _image_jobs(self, camera: str) -> Iterator[Job]:
        placement, feature = self._placement, self._dataset.info.features[camera]
        if placement.order is not None or not np.isin(placement.file_bounds, placement.bounds).all():
            self._findings.skipped[f"the pictures of {camera}"] = "episodes are out of order, or split between files"
            return
        by_file = collections.defaultdict(list)
        files = placement.file_numbers(placement.bounds[:-1])
        for file, row, count in zip(files, placement.listed.tolist(), placement.counts.tolist(), strict=True):
            by_file[placement.files[file]].append((row, count, self._frames.get(row, np.empty(0, int))))
        for file, episodes in by_file.items():
            yield partial(look_at_images, self._dataset.root, file, camera, feature, episodes)

    def _check_frames(self, row: int, look: Look, add: Callable[..., None]) -> bool:
        """Returns whether the pictures are fit for further checks."""
        if look.blank.any():
            found = f"{look.blank.sum()} of {len(look.blank)} decoded frames blank"
            add("camera-black", found, "a scene", frame=look.frames[look.blank.argmax()])
            return False
        firsts, counts = np.unique(look.same_as, return_counts=True)
        for first, count in zip(firsts[counts > 2], counts[counts > 2], strict=True) if row in self._states else ():
            span = look.frames[first + count - 1] - look.frames[first] + 1
            # A robot may be out of view for a moment.
            long = span >= max(min(self._dataset.fps, look.frames[-1]), look.frames[-1] / 4)
            if long and (np.ptp(self._states[row][:, first : first + count], axis=1) > 2 * MOVED).any():
                add("camera-frozen", f"one picture for {span} frames", "it to change", frame=look.frames[first])
                return False
        return True

    def _check_start(self, row: int, look: Look, before: Look, add: Callable[..., None]) -> None:
        if len(look.opening) < 3:
            return
        first, second, third = look.opening
        from_before, to_second, onward = (
            _change(*pair) for pair in ((before.last, first), (first, second), (second, third))
        )
        states = [self._states.get(each) for each in (row - 1, row)]
        # Where nothing was reset between two episodes, one rightly begins as the other ended.
        moved = (
            states[0] is not None and states[1] is not None and np.abs(states[0][:, -1] - states[1][:, 0]).max() > MOVED
        )
        if to_second > 0.002 and from_before < to_second / 4 and (moved or to_second > 4 * onward):
            add("camera-stale-start", "the last picture of the episode before", "this episode's start", frame=0)

    def _check_colours(self, camera: str, colours: dict[int, Colours]) -> None:
        rows, stated = np.array(list(colours)), self._stated
        means, squares, doubts = np.array(list(colours.values())).transpose(1, 2, 0)
        place: dict[str, Any] = {"feature": camera}
        if len(each := stated.each.get(camera, {}).get("mean", np.empty(0))) == 3:
            stds = np.sqrt(np.maximum(squares - means**2, 0))
            for column, row in enumerate(rows):
                said = each[:, row], stated.each[camera]["std"][:, row]
                if fault := _colour_fault(said, (means[:, column], stds[:, column]), doubts[:, column].max()):
                    vars(fault).update(place, file=stated.each_file, episode=self._dataset.episodes.index[row])
                    if fault.code == "stats-image":
                        fault.code = stated.each_code or fault.code
                    stated.faults.append(fault)

        swapped = any(fault.code == "camera-colours" and fault.feature == camera for fault in stated.faults)
        if camera in stated.whole and not swapped and len(rows) == len(self._frames) and self._placement.complete:
            weights = self._placement.lengths[rows] / self._placement.lengths[rows].sum()
            mean, doubt = means @ weights, np.linalg.norm(doubts * weights, axis=1).max()
            said = stated.whole[camera]["mean"][:, 0], stated.whole[camera]["std"][:, 0]
            if fault := _colour_fault(said, (mean, np.sqrt(np.maximum(squares @ weights - mean**2, 0))), doubt):
                vars(fault).update(place, file=lerobot.STATS_PATH)
                self._findings.take(fault)


def _in_turn(jobs: Iterable[Job]) -> dict[int, Look | Fault]:
    return {row: look for job in jobs for row, look in job().items()}


def _change(picture: np.ndarray, other: np.ndarray) -> float:
    """The share of values that differ by more than compression would make them."""
    return float((np.maximum(picture, other) - np.minimum(picture, other) > 40).mean())


def _colour_fault(
    stated: tuple[np.ndarray, np.ndarray], seen: tuple[np.ndarray, np.ndarray], doubt: float
) -> Fault | None:
    error = np.abs(stated[0] - seen[0]).max()
    if error > 0.02 + doubt and np.abs(stated[0][::-1] - seen[0]).max() < error / 3:
        return Fault("camera-colours", f"a mean colour of {seen[0].round(3)}", f"the stated {stated[0].round(3)}")
    # Video keeps colour at half the resolution. Where colour changes from pixel to pixel, every channel then varies
    # as the brightness does: one that varied more is evened out, and one that varied less is stirred up.
    least = stated[1].min()
    most = np.maximum(stated[1], _LUMA_WEIGHTS @ stated[1])
    is_wrong = {
        "mean": error > _TOLERANCE + doubt,
        "std": np.maximum(seen[1] - most, least - seen[1]).max() > _TOLERANCE + doubt
        or ((stated[1] <= 0).all() and (seen[1] > 0.01).any()),
    }
    for name, said, actual in zip(is_wrong, stated, seen, strict=True):
        if is_wrong[name]:
            return Fault("stats-image", f"{name} {said.round(3)}", f"about {actual.round(3)}")
    return None
