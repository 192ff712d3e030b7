"""Finds conflicts: whatever a repository would lose if a dataset were uploaded over it.

There is no conflict if the local dataset has every episode that the remote one has, and perhaps more. The test compares
content, so it holds whoever uploaded the repository, and wherever an earlier upload stopped. Only the files that would
be overwritten are downloaded.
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
from manipkit.datasets.reader.dataset import BOOKKEEPING_COLUMNS, Dataset
from manipkit.datasets.reader.files import parse_object, read_json_lines, read_parquet, read_text
from manipkit.datasets.reader.images import open_video
from manipkit.datasets.recordings import INDEX_PATH
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.publishing.repository import Repository
from manipkit.runtime.findings import Fault

_TASK_TABLES = (lerobot.TASKS_PATH, lerobot.V2_TASKS_PATH)
# Extending a dataset may re-encode a frame, which changes its pixels by less than this on average, out of 255.
_MAX_CODEC_NOISE = 2.0


def find_conflict(
    repository: Repository, dataset: Dataset, staged: Path, files: Collection[str], changed: Collection[str]
) -> str | None:
    """Find something that the repository has and the local dataset lacks.

    Args:
        repository: Where the dataset would go.
        dataset: The local dataset.
        staged: A folder with the dataset's files as they would be uploaded.
        files: The names of those files.
        changed: The names of those that the repository lacks, or holds with different content.

    Returns:
        A clause that describes the first conflict found, or None if the upload would only add to the repository.
    """
    with tempfile.TemporaryDirectory() as downloads:
        finder = _ConflictFinder(repository, dataset, staged, Path(downloads))
        try:
            return next(finder.conflicts(set(files), set(changed)), None)
        except Fault as fault:
            return f"its {fault.file} cannot be read, and so cannot be compared with this dataset's"


class _ConflictFinder:
    """Compares a remote dataset with a local one. It yields each conflict as a clause about the repository."""

    def __init__(self, repository: Repository, dataset: Dataset, staged: Path, downloads: Path) -> None:
        self._repository = repository
        self._dataset = dataset
        self._staged = staged
        self._downloads = downloads

    def conflicts(self, files: set[str], changed: set[str]) -> Iterator[str]:
        """Yield the conflicts, beginning with those that are cheapest to find."""
        overwritten = changed & self._repository.files.keys()
        yield from self._tag_conflicts()
        yield from self._remote_only_files(files)
        if lerobot.INFO_PATH in overwritten:
            yield from self._feature_conflicts()
        yield from self._row_conflicts(overwritten)
        yield from self._video_conflicts(overwritten)

        # A freshly repaired copy may overwrite edited metadata, since correcting that is what a repair is for.
        is_new_repair = REPAIR_LOG_PATH in changed
        if not is_new_repair:
            yield from self._metadata_conflicts(overwritten)

    def _tag_conflicts(self) -> Iterator[str]:
        repository = self._repository
        layout = self._dataset.layout
        # The lewm layout has no tag, so every version tag marks some other dataset.
        newer_tags = VERSION_TAGS[VERSION_TAGS.index(layout) + 1 :] if layout in VERSION_TAGS else VERSION_TAGS
        for tag in newer_tags:
            if tag in repository.tags:
                yield f"its tag {tag} marks a dataset in a format other than {layout}"

        tagged_commit = repository.tags.get(layout)
        if tagged_commit == repository.commit:
            return
        for branch, branch_commit in repository.branches.items():
            if branch != "main" and branch_commit == tagged_commit:
                yield f"its tag {layout} marks the dataset on the branch {branch}"

    def _remote_only_files(self, files: set[str]) -> Iterator[str]:
        for name in sorted(self._repository.files.keys() - files):
            if _is_data_file(name) or name in (MANIFEST_PATH, INDEX_PATH, REPAIR_LOG_PATH):
                yield f"it has {name}, which this dataset lacks"

    def _feature_conflicts(self) -> Iterator[str]:
        remote_shapes = _feature_shapes(self._remote_info())
        local_shapes = _feature_shapes(_read_info(self._staged))
        for name, remote_shape in remote_shapes.items():
            if name not in local_shapes:
                yield f"it has the feature {name}, which this dataset lacks"
            # Numeric features are compared by their rows.
            elif name not in self._dataset.numeric_features and remote_shape != local_shapes[name]:
                yield f"its {name} has the shape {remote_shape}, and this dataset's has {local_shapes[name]}"

    def _row_conflicts(self, overwritten: set[str]) -> Iterator[str]:
        for name in sorted(overwritten):
            holds_rows = _is_data_file(name) or name in self._dataset.data_files
            if holds_rows and not self._extends_remote_rows(name):
                yield f"its {name} has rows that this dataset lacks"

    def _video_conflicts(self, overwritten: set[str]) -> Iterator[str]:
        videos: set[str] = set()
        for windows in self._dataset.episodes.videos.values():
            videos.update(windows.files)
        for name in sorted(overwritten & videos):
            if not self._extends_remote_video(name):
                yield f"its {name} has frames that this dataset lacks"

    def _metadata_conflicts(self, overwritten: set[str]) -> Iterator[str]:
        """Yield the corrections to the metadata that were made on the Hub, and not in the local dataset."""
        overwritten_metadata = sorted(overwritten & {lerobot.INFO_PATH, *_TASK_TABLES})
        edited = self._repository.edited_by_others(overwritten_metadata)

        if lerobot.INFO_PATH in edited:
            remote_info = self._remote_info()
            local_info = _read_info(self._staged)
            for key, remote_value in remote_info.items():
                grows_with_dataset = key.startswith("total_") or key == "splits"
                if not grows_with_dataset and not _is_contained_in(remote_value, local_info.get(key)):
                    yield f"its {lerobot.INFO_PATH} gives another {key}"

        for name in edited.intersection(_TASK_TABLES):
            self._repository.download(name, self._downloads)
            local_tasks = _read_task_rows(self._staged, name)
            remote_tasks = _read_task_rows(self._downloads, name)
            if any(task not in local_tasks for task in remote_tasks):
                yield f"its {name} has tasks that this dataset lacks"

    def _remote_info(self) -> dict[str, Any]:
        if not (self._downloads / lerobot.INFO_PATH).exists():
            self._repository.download(lerobot.INFO_PATH, self._downloads)
        return _read_info(self._downloads)

    def _extends_remote_rows(self, name: str) -> bool:
        """Tell whether the local data file begins with the rows of the remote one."""
        self._repository.download(name, self._downloads)
        remote = read_parquet(self._downloads, name)
        (self._downloads / name).unlink()
        local = read_parquet(self._staged, name).slice(0, len(remote))

        # The index columns are not compared, because a repair may have renumbered them.
        columns = set(remote.column_names) - set(BOOKKEEPING_COLUMNS)
        if len(local) < len(remote) or not columns <= set(local.column_names):
            return False
        return all(self._columns_match(column, remote[column], local[column]) for column in columns)

    def _columns_match(self, name: str, remote: pa.ChunkedArray, local: pa.ChunkedArray) -> bool:
        if remote.equals(local):
            return True
        if name not in self._dataset.numeric_features:
            return False

        shape = self._dataset.numeric_features[name].shape
        remote_values = read_cells(remote.combine_chunks(), shape).values
        local_values = read_cells(local.combine_chunks(), shape).values
        if remote_values is None or local_values is None:
            return False
        # Rows that were recomputed on another machine may differ in their last bits.
        return np.allclose(remote_values, local_values, rtol=1e-5, atol=1e-6, equal_nan=True)

    def _extends_remote_video(self, name: str) -> bool:
        """Tell whether the local video is longer than the remote one, and has the same first frame."""
        self._repository.download(name, self._downloads)
        remote_length, remote_frame = self._length_and_first_frame(self._downloads, name)
        (self._downloads / name).unlink()
        local_length, local_frame = self._length_and_first_frame(self._staged, name)

        if local_length <= remote_length or local_frame.shape != remote_frame.shape:
            return False
        mean_difference = np.abs(local_frame - remote_frame).mean()
        return bool(mean_difference < _MAX_CODEC_NOISE)

    def _length_and_first_frame(self, root: Path, name: str) -> tuple[int, np.ndarray]:
        with open_video(root, name) as video:
            times, _ = video.packets()
            first_frame = next(video.frames_at(times[:1], self._dataset.fps))
        return len(times), first_frame.astype(float)


def _is_data_file(name: str) -> bool:
    return name.startswith("data/") and name.endswith(".parquet")


def _read_info(root: Path) -> dict[str, Any]:
    return parse_object(read_text(root, lerobot.INFO_PATH), lerobot.INFO_PATH)


def _read_task_rows(root: Path, name: str) -> list[dict[str, Any]]:
    if name == lerobot.V2_TASKS_PATH:
        return list(read_json_lines(root, name))
    return read_parquet(root, name).to_pylist()


def _feature_shapes(info: dict[str, Any]) -> dict[str, Any]:
    """Map each feature in an `info.json` to its shape. The remote file has not been validated."""
    features = info.get("features")
    if not isinstance(features, dict):
        return {}
    return {name: feature.get("shape") for name, feature in features.items() if isinstance(feature, dict)}


def _is_contained_in(remote: Any, local: Any) -> bool:
    """Tell whether two JSON values are equal, apart from keys that only `local` has."""
    if isinstance(remote, dict) and isinstance(local, dict):
        return all(_is_contained_in(value, local.get(key)) for key, value in remote.items())
    return remote == local
