"""Which files in a folder are its dataset's own."""

import os
import re

from manipkit.datasets.lewm import schema
from manipkit.datasets.manifest import MANIFEST_PATH, read_manifest, read_record, record_path
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import is_own
from manipkit.datasets.repair_log import REPAIR_LOG_PATH

_STANDARD = re.compile(
    rf"README\.md|LICENSE(\.md|\.txt)?|{re.escape(REPAIR_LOG_PATH)}"
    r"|meta/(info|stats|modality)\.json|meta/(tasks|episodes|episodes_stats)\.jsonl"
    r"|meta/(tasks|subtasks)\.parquet|meta/episodes/chunk-\d+/file-\d+\.parquet"
)
_OF_LEWM = re.compile(
    rf"{re.escape(schema.H5_PATH)}|data/({'|'.join(schema.CONFIGS)})/frames-\d+\.parquet"
    rf"|meta/({'|'.join(schema.TABLE_SCHEMAS)})\.parquet|meta/goals/episode_\d+_\d+\.png"
)


def own_and_other_files(dataset: Dataset) -> tuple[list[str], list[str]]:
    """A hidden folder is listed as one."""
    root = dataset.root
    # These have been read as parquet or as video, so a link among them leads to nothing else.
    own = {*dataset.data_files, *(name for windows in dataset.episodes.videos.values() for name in windows.files)}
    recorded, others = _recorded(dataset), []
    for folder, inner, names in os.walk(root):
        place = "".join(f"{part}/" for part in root.joinpath(folder).relative_to(root).parts)
        others += [f"{place}{name}/" for name in inner if name.startswith(".")]
        inner[:] = [name for name in inner if not name.startswith(".")]
        for name in {place + name for name in names} - own:
            is_known = (
                name in recorded or _STANDARD.fullmatch(name) or (dataset.layout == "lewm" and _OF_LEWM.fullmatch(name))
            )
            own.add(name) if is_known and is_own(root / name, root) else others.append(name)
    return sorted(own), sorted(others)


def _recorded(dataset: Dataset) -> set[str]:
    """What manipkit wrote, if it wrote this dataset."""
    if not (dataset.root / MANIFEST_PATH).exists():
        return set()
    shards = read_manifest(dataset.root).shards
    names = (name for shard in shards for name in (record_path(shard), *read_record(dataset.root, shard).files))
    return {MANIFEST_PATH, *(name for name in names if name.startswith("meta/"))}
