"""Finds what a repository would lose if a dataset were uploaded over it.

The test is of content, so it holds whoever uploaded the repository, and wherever an earlier upload stopped: the same
dataset has every episode that the Hub has, and perhaps more. Only the files that would be overwritten are fetched.
"""

import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from manipkit.datasets import lerobot
from manipkit.datasets.hub import VERSION_TAGS
from manipkit.datasets.manifest import MANIFEST_PATH
from manipkit.datasets.reader.cells import read_cells
from manipkit.datasets.reader.dataset import BOOKKEEPING, Dataset
from manipkit.datasets.reader.files import parse_object, read_lines, read_parquet, read_text
from manipkit.datasets.reader.pictures import open_video
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.publishing.repository import Repository
from manipkit.runtime.findings import Fault

_TASK_TABLES = (lerobot.TASKS_PATH, lerobot.V2_TASKS_PATH)
# Encoding a frame again, as extending may, changes its mean level by less than this, out of 255.
_CODEC_NOISE = 2.0


def first_loss(
    repository: Repository, dataset: Dataset, staged: Path, files: Collection[str], changed: Collection[str]
) -> str | None:
    """Say what the repository has that the dataset lacks, or return None if uploading would only add to it.

    Args:
        repository: Where the dataset would go.
        dataset: The local dataset.
        staged: A folder with its files as they would be uploaded.
        files: The names of those files.
        changed: Those of them that the repository lacks, or holds with another content.
    """
    with tempfile.TemporaryDirectory() as downloads:
        comparison = _Comparison(repository, dataset, staged, Path(downloads))
        try:
            return next(comparison.losses(set(files), set(changed)), None)
        except Fault as fault:
            return f"its {fault.file} cannot be read, and so cannot be compared"


class _Comparison:
    def __init__(self, repository: Repository, dataset: Dataset, staged: Path, downloads: Path) -> None:
        self._repository = repository
        self._dataset = dataset
        self._staged = staged
        self._downloads = downloads

    def losses(self, files: set[str], changed: set[str]) -> Iterator[str]:
        """Yield the losses, beginning with those that take the least to find."""
        yield from self._lost_tags()
        for name in sorted(self._repository.files.keys() - files):
            if _holds_rows(name) or name in (MANIFEST_PATH, REPAIR_LOG_PATH):
                yield f"it has {name}, which this dataset lacks"

        overwritten = changed & self._repository.files.keys()
        if lerobot.INFO_PATH in overwritten:
            yield from self._lost_features()
        for name in sorted(overwritten):
            if (_holds_rows(name) or name in self._dataset.data_files) and not self._extends_rows(name):
                yield f"its {name} has rows that this dataset lacks"
        videos = {name for windows in self._dataset.episodes.videos.values() for name in windows.files}
        for name in sorted(overwritten & videos):
            if not self._extends_video(name):
                yield f"its {name} has frames that this dataset lacks"
        # Correcting the metadata is what a repair is for.
        if REPAIR_LOG_PATH not in changed:
            yield from self._lost_edits(overwritten)

    def _lost_tags(self) -> Iterator[str]:
        repository = self._repository
        layout = self._dataset.layout
        newer_tags = VERSION_TAGS[VERSION_TAGS.index(layout) + 1 :] if layout in VERSION_TAGS else VERSION_TAGS
        for tag in newer_tags:
            if tag in repository.tags:
                yield f"its tag {tag} marks a dataset in another format than {layout}"
        for branch, commit in repository.branches.items():
            if branch != "main" and repository.tags.get(layout) == commit != repository.commit:
                yield f"its tag {layout} marks the dataset on the branch {branch}"

    def _lost_features(self) -> Iterator[str]:
        theirs, ours = (_features(info) for info in self._both_infos())
        for name, shape in theirs.items():
            if name not in ours:
                yield f"it has the feature {name}, which this dataset lacks"
            elif name not in self._dataset.numeric and shape != ours[name]:
                yield f"its {name} has the shape {shape}, and not {ours[name]}"

    def _lost_edits(self, overwritten: set[str]) -> Iterator[str]:
        """Yield the corrections to the metadata that were made on the Hub, and not here."""
        edited = self._repository.edited_by_others(sorted(overwritten & {lerobot.INFO_PATH, *_TASK_TABLES}))
        if lerobot.INFO_PATH in edited:
            theirs, ours = self._both_infos()
            for key, value in theirs.items():
                grows_with_dataset = key.startswith("total_") or key == "splits"
                if not grows_with_dataset and not _is_part_of(value, ours.get(key)):
                    yield f"its {lerobot.INFO_PATH} gives another {key}"
        for name in edited.intersection(_TASK_TABLES):
            self._repository.download(name, self._downloads)
            our_tasks = _task_rows(self._staged, name)
            if any(task not in our_tasks for task in _task_rows(self._downloads, name)):
                yield f"its {name} has tasks that this dataset lacks"

    def _both_infos(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Read the Hub's `info.json`, and ours."""
        name = lerobot.INFO_PATH
        if not (self._downloads / name).exists():
            self._repository.download(name, self._downloads)
        theirs = parse_object(read_text(self._downloads, name), name)
        ours = parse_object(read_text(self._staged, name), name)
        return theirs, ours

    def _extends_rows(self, name: str) -> bool:
        """Tell whether our data file begins with the rows of the Hub's. A repair may have numbered them again."""
        self._repository.download(name, self._downloads)
        theirs = read_parquet(self._downloads, name)
        (self._downloads / name).unlink()
        ours = read_parquet(self._staged, name).slice(0, len(theirs))
        columns = set(theirs.column_names) - set(BOOKKEEPING)
        if len(ours) < len(theirs) or not columns <= set(ours.column_names):
            return False
        return all(self._same_values(column, theirs[column], ours[column]) for column in columns)

    def _same_values(self, column: str, theirs: pa.ChunkedArray, ours: pa.ChunkedArray) -> bool:
        if theirs.equals(ours):
            return True
        if column not in self._dataset.numeric:
            return False
        shape = self._dataset.numeric[column].shape
        their_values = read_cells(theirs.combine_chunks(), shape).values
        our_values = read_cells(ours.combine_chunks(), shape).values
        if their_values is None or our_values is None:
            return False
        # Rows that were derived again on another machine may differ in their last bits.
        return np.allclose(their_values, our_values, rtol=1e-5, atol=1e-6, equal_nan=True)

    def _extends_video(self, name: str) -> bool:
        """Tell whether our video is longer than the Hub's, and begins as that one does."""
        self._repository.download(name, self._downloads)
        their_length, their_frame = self._length_and_first_frame(self._downloads, name)
        (self._downloads / name).unlink()
        our_length, our_frame = self._length_and_first_frame(self._staged, name)
        if our_length <= their_length or our_frame.shape != their_frame.shape:
            return False
        return bool(np.abs(our_frame - their_frame).mean() < _CODEC_NOISE)

    def _length_and_first_frame(self, root: Path, name: str) -> tuple[int, np.ndarray]:
        with open_video(root, name) as video:
            times = video.frame_times()
            frame = next(video.frames_at(times[:1], self._dataset.fps))
        return len(times), frame.astype(float)


def _holds_rows(name: str) -> bool:
    return name.startswith("data/") and name.endswith(".parquet")


def _features(info: dict[str, Any]) -> dict[str, Any]:
    """Map each feature that an `info.json` states to its shape."""
    features = info.get("features")
    if not isinstance(features, dict):
        return {}
    return {name: feature.get("shape") for name, feature in features.items() if isinstance(feature, dict)}


def _is_part_of(theirs: Any, ours: Any) -> bool:
    """Tell whether two JSON values are equal, but for keys that only `ours` has."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return all(_is_part_of(part, ours.get(key)) for key, part in theirs.items())
    return theirs == ours


def _task_rows(root: Path, name: str) -> list[dict[str, Any]]:
    if name == lerobot.V2_TASKS_PATH:
        return list(read_lines(root, name))
    return read_parquet(root, name).to_pylist()
