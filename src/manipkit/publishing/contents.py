"""Tells which files in a folder, or in a repository on the Hub, belong to its dataset.

A file's *name* is its path within the dataset, with forward slashes. Each pattern here matches a whole name.
"""

import collections
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from manipkit.datasets.lewm import schema
from manipkit.datasets.manifest import (
    MANIFEST_PATH,
    MANIPKIT_FOLDER,
    PRIVATE_SCENE_PREFIX,
    read_shard_record,
    shard_record_path,
)
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import is_dataset_file
from manipkit.datasets.recordings import INDEX_PATH, RECORDING_FOLDER_PATTERN, has_recordings, read_recordings
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.runtime.errors import UsageError

MAX_ENTRIES_PER_FOLDER = 10_000
"""The Hub's limit on the files and subfolders in one folder."""

MANIFEST = re.compile(rf"({RECORDING_FOLDER_PATTERN}/)?{re.escape(MANIFEST_PATH)}")
"""The manifest of a dataset, or of one of the recordings in a copy."""
ASSET = re.compile(
    rf"({RECORDING_FOLDER_PATTERN}/)?{MANIPKIT_FOLDER}/"
    rf"([^/]+\.(ply|mjz)|({PRIVATE_SCENE_PREFIX}|robot|objects|backdrop)-[^/]+)"
)
"""A scan of the user's room, or an archive of their robot, meshes, textures or photos."""
LOADED_BY_GLOB = re.compile(r"meta/episodes/.+\.parquet|videos/(.+/)?chunk-\d+/.+\.mp4")
"""An episode table or a video. Tools read every such file, so one that no episode uses breaks the dataset."""
SCORE = re.compile(r"scores/[^./][^/]*\.parquet")
"""A table that `lerobot-score` wrote. Its unfinished parts are hidden files, which do not match."""
LICENSE = re.compile(r"LICENSE(\.md|\.txt)?")
"""A licence file."""
ANNOTATION = re.compile(rf"README\.md|{LICENSE.pattern}|{SCORE.pattern}|meta/modality\.json|meta/subtasks\.parquet")
"""A file that people write about a dataset. The episodes load without it."""

_METADATA = re.compile(
    r"meta/(info|stats)\.json|meta/(tasks|episodes|episodes_stats)\.jsonl|meta/tasks\.parquet"
    rf"|meta/episodes/chunk-\d+/file-\d+\.parquet|{re.escape(REPAIR_LOG_PATH)}"
)
_LEWM_FILE = re.compile(
    rf"{re.escape(schema.H5_PATH)}|data/({'|'.join(schema.CONFIGS)})/frames-\d+\.parquet"
    rf"|meta/({'|'.join(schema.TABLE_SCHEMAS)})\.parquet|meta/goals/episode_\d+_\d+\.png"
)
_EPISODE_DATA = re.compile(rf"data/.+\.parquet|videos/.+\.mp4|{MANIPKIT_FOLDER}(\.json|/.+)")
_DATASET_FOLDERS = ("data", "videos", "meta", "scores")


def has_dataset_name(name: str) -> bool:
    """Tell, by its name alone, whether a file belongs to a dataset of any layout."""
    patterns = (_EPISODE_DATA, LOADED_BY_GLOB, _METADATA, _LEWM_FILE, ANNOTATION)
    return any(pattern.fullmatch(name) for pattern in patterns)


def classify_files(dataset: Dataset) -> tuple[list[str], list[str]]:
    """Split the files in a validated dataset's folder into those that belong to the dataset and all others.

    Returns:
        The sorted names of the dataset's files, and those of the others.

    Raises:
        UsageError: A file that the dataset needs is missing, or is a link that leads out of the dataset.
    """
    root = dataset.root
    # Validation has read these as parquet or as video, so a link among them cannot lead to some other private file.
    dataset_files = set(dataset.data_files)
    for windows in dataset.episodes.videos.values():
        dataset_files.update(windows.files)
    replay_files = _replay_file_names(root)

    other_files = []
    for name in set(_walk_folder(root)) - dataset_files:
        is_required = name in replay_files or _is_required_by_layout(name, dataset.layout)
        is_asset = bool(replay_files) and ASSET.fullmatch(name) is not None
        is_annotation = ANNOTATION.fullmatch(name) is not None
        if (is_required or is_asset or is_annotation) and is_dataset_file(root / name, root):
            dataset_files.add(name)
        elif is_required:
            raise UsageError(
                f"{root / name} lies behind a link that leads out of the dataset, so it cannot be uploaded. "
                "Replace the link with what it leads to."
            )
        else:
            other_files.append(name)

    missing = sorted(replay_files - dataset_files)
    if missing:
        entry = MANIFEST_PATH if MANIFEST_PATH in replay_files else INDEX_PATH
        raise UsageError(
            f"{root / missing[0]} is missing, so the published dataset could not be replayed. Restore the file, or "
            f"download the whole dataset. To publish only the rows and videos, move {entry} away."
        )
    return sorted(dataset_files), sorted(other_files)


def check_folder_sizes(names: Iterable[str]) -> None:
    """Check that a repository with these files would stay within the Hub's limit for each folder.

    The Hub itself would refuse only in the middle of the upload, and again at every attempt to resume.

    Raises:
        UsageError: A folder would hold more than `MAX_ENTRIES_PER_FOLDER` files and subfolders.
    """
    entries = set()
    for name in names:
        path = PurePosixPath(name)
        folders_below_root = path.parents[:-1]
        entries.update([path, *folders_below_root])

    entries_per_folder = collections.Counter(entry.parent for entry in entries)
    [(fullest_folder, count)] = entries_per_folder.most_common(1)
    if count > MAX_ENTRIES_PER_FOLDER:
        raise UsageError(
            f"The folder {fullest_folder}/ would hold {count:,} files, and the Hub takes at most "
            f"{MAX_ENTRIES_PER_FOLDER:,}. Nothing was uploaded. Publish fewer episodes in each repository, or export "
            "them with --format lerobot."
        )


def _is_required_by_layout(name: str, layout: str) -> bool:
    if _METADATA.fullmatch(name):
        return True
    return layout == "lewm" and _LEWM_FILE.fullmatch(name) is not None


def _walk_folder(root: Path) -> Iterator[str]:
    """Name every file under `root`.

    A hidden folder, or a linked one outside the dataset's standard folders, is named as a whole, with a closing slash.
    """
    for folder, subfolder_names, file_names in os.walk(root, followlinks=True):
        relative_folder = Path(folder).relative_to(root)
        for subfolder_name in list(subfolder_names):
            subfolder = relative_folder / subfolder_name
            top_folder = subfolder.parts[0]
            is_unrelated_link = (root / subfolder).is_symlink() and top_folder not in _DATASET_FOLDERS
            if subfolder_name.startswith(".") or is_unrelated_link:
                subfolder_names.remove(subfolder_name)
                yield f"{subfolder.as_posix()}/"
        for file_name in file_names:
            yield (relative_folder / file_name).as_posix()


def _replay_file_names(root: Path) -> set[str]:
    """Name the manifest, the shard records and the stored episodes. Only a dataset that manipkit recorded has any."""
    if not has_recordings(root):
        return set()
    names = set()
    for recording in read_recordings(root):
        own_names = {MANIFEST_PATH, *recording.manifest.files}
        for shard in recording.manifest.shards:
            own_names.add(shard_record_path(shard))
            own_names.update(read_shard_record(recording.root, shard).files)
        if recording.is_copied:
            folder = recording.root.relative_to(root).as_posix()
            own_names = {INDEX_PATH, *(f"{folder}/{name}" for name in own_names)}
        names |= own_names
    # A copy from the Hub counts as whole without the assets that were withheld from it.
    return {name for name in names if name.startswith(MANIPKIT_FOLDER) and not ASSET.fullmatch(name)}
