"""Which files in a folder are its dataset's own."""

import collections
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from manipkit.datasets.lewm import schema
from manipkit.datasets.manifest import MANIFEST_PATH, OWN_FOLDER, PRIVATE_SCENE, read_manifest, read_record, record_path
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import is_own
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.runtime.errors import UsageError

MOST_ENTRIES_A_FOLDER = 10_000  # The Hub's limit.

ASSETS = re.compile(rf"{OWN_FOLDER}/([^/]+\.(ply|mjz)|{PRIVATE_SCENE}-[^/]+)")
"""A scan of the user's room, and archives of their arm, meshes and textures."""
FOUND_BY_PATTERN = re.compile(r"meta/episodes/.+\.parquet|videos/(.+/)?chunk-\d+/.+\.mp4")
"""Tools read whatever lies in these places, so a file there that no episode uses spoils a dataset."""
SCORES = re.compile(r"scores/[^./][^/]*\.parquet")
"""What `lerobot-score` adds. Its unfinished parts are hidden."""
LICENSES = re.compile(r"LICENSE(\.md|\.txt)?")
ANNOTATIONS = re.compile(
    rf"README\.md|{LICENSES.pattern}|{SCORES.pattern}|meta/modality\.json|meta/subtasks\.parquet",
)
"""What people write about a dataset. Its episodes load without these files."""

_METADATA = re.compile(
    r"meta/(info|stats)\.json|meta/(tasks|episodes|episodes_stats)\.jsonl|meta/tasks\.parquet"
    rf"|meta/episodes/chunk-\d+/file-\d+\.parquet|{re.escape(REPAIR_LOG_PATH)}"
)
_OF_LEWM = re.compile(
    rf"{re.escape(schema.H5_PATH)}|data/({'|'.join(schema.CONFIGS)})/frames-\d+\.parquet"
    rf"|meta/({'|'.join(schema.TABLE_SCHEMAS)})\.parquet|meta/goals/episode_\d+_\d+\.png"
)
_EPISODES = re.compile(rf"data/.+\.parquet|videos/.+\.mp4|{OWN_FOLDER}(\.json|/.+)")
_DATASET_FOLDERS = ("data", "videos", "meta", "scores")


def is_of_a_dataset(name: str) -> bool:
    """Tell whether a repository's file belongs to its dataset, in any layout."""
    return any(kind.fullmatch(name) for kind in (_EPISODES, FOUND_BY_PATTERN, _METADATA, _OF_LEWM, ANNOTATIONS))


def own_and_other_files(dataset: Dataset) -> tuple[list[str], list[str]]:
    """Sort the names in a dataset's folder into those of the dataset and all others.

    Raises:
        UsageError: A file that the dataset needs is missing or lies behind a link, so a copy would not be whole.
    """
    root = dataset.root
    # These have been read as parquet or as video, so a link among them leads to nothing else.
    own = set(dataset.data_files)
    for windows in dataset.episodes.videos.values():
        own.update(windows.files)
    recorded = _recorded(root)

    others = []
    for name in set(_names_in(root)) - own:
        is_of_layout = _METADATA.fullmatch(name) or (dataset.layout == "lewm" and _OF_LEWM.fullmatch(name))
        is_needed = is_of_layout or name in recorded
        is_wanted = is_needed or ANNOTATIONS.fullmatch(name) or (recorded and ASSETS.fullmatch(name))
        if is_wanted and is_own(root / name, root):
            own.add(name)
        elif is_needed:
            raise UsageError(f"{root / name} lies behind a link that leaves the dataset. Put the file itself there.")
        else:
            others.append(name)

    missing = sorted(recorded - own)
    if missing:
        raise UsageError(
            f"{root / missing[0]} is missing, so the dataset could not be replayed. Restore it, or fetch the whole "
            f"dataset. To publish the rows and videos alone, move {MANIFEST_PATH} away."
        )
    return sorted(own), sorted(others)


def refuse_crowded_folders(names: Iterable[str]) -> None:
    """Refuse now what the Hub would refuse in the middle of the upload, and at every attempt to resume."""
    entries = set()
    for name in names:
        path = PurePosixPath(name)
        entries.update([path, *path.parents[:-1]])
    folder, count = collections.Counter(entry.parent for entry in entries).most_common(1)[0]
    if count > MOST_ENTRIES_A_FOLDER:
        raise UsageError(
            f"The folder {folder}/ would hold {count:,} files, and the Hub takes at most {MOST_ENTRIES_A_FOLDER:,}. "
            "Nothing was uploaded. Publish fewer episodes to a repository, or export them with --format lerobot."
        )


def _names_in(root: Path) -> Iterator[str]:
    """List the files under `root`. A hidden or linked folder that is no part of a dataset is listed as one name."""
    for folder, subfolders, files in os.walk(root, followlinks=True):
        place = Path(folder).relative_to(root)
        for subfolder in list(subfolders):
            path = place / subfolder
            is_other_link = (root / path).is_symlink() and path.parts[0] not in _DATASET_FOLDERS
            if subfolder.startswith(".") or is_other_link:
                subfolders.remove(subfolder)
                yield f"{path.as_posix()}/"
        for file in files:
            yield (place / file).as_posix()


def _recorded(root: Path) -> set[str]:
    """List the stored episodes and their records, if manipkit wrote this dataset."""
    if not (root / MANIFEST_PATH).exists():
        return set()
    manifest = read_manifest(root)
    names = {MANIFEST_PATH, *manifest.files}
    for shard in manifest.shards:
        names.add(record_path(shard))
        names.update(read_record(root, shard).files)
    # A copy from the Hub is whole without the assets that were withheld from it.
    return {name for name in names if name.startswith(OWN_FOLDER) and not ASSETS.fullmatch(name)}
