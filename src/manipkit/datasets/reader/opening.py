"""Opens a dataset: finds out which layout its folder has, and reads its metadata."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.lewm import schema
from manipkit.datasets.reader.dataset import Dataset, EpisodeTable
from manipkit.datasets.reader.episodes import LEWM_VIDEO, read_episodes
from manipkit.datasets.reader.files import glob_names
from manipkit.datasets.reader.info import Info, parse_info, read_json
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import FailFastFindings, Fault, Findings

# A version is also accepted in spellings such as "2.1", "V2.1" and "v2.1.0".
_CODEBASE_VERSION = r"[vV]?(?P<number>2\.[01]|3\.0)(\.0)?"


def open_dataset(root: Path) -> Dataset:
    """Open the dataset in the folder `root`, for a caller that has no use for a damaged one.

    Raises:
        UsageError: The folder is not a dataset, or its metadata has a fault.
    """
    refusal = FailFastFindings(root)
    with refusal.catching():
        return read_metadata(root, refusal, partial=False)


def open_unfinished(root: Path, stated: dict[str, Any]) -> Dataset:
    """Open a dataset that is still being written, and has no `meta/info.json` yet.

    Args:
        root: The dataset's folder.
        stated: The content that `meta/info.json` will have.

    Raises:
        UsageError: The metadata has a fault.
    """
    refusal = FailFastFindings(root)
    with refusal.catching():
        return _read_dataset(root, stated, refusal, partial=False)


def read_metadata(root: Path, findings: Findings, partial: bool) -> Dataset:
    """Open a dataset that may be damaged, and read as much of its metadata as can be read.

    Args:
        root: The dataset's folder.
        findings: Collects the faults that reading can go on from.
        partial: Whether the dataset is a numeric snapshot, which has only `meta/info.json`, the episode table and the
            data files. Its videos are not looked up, and its episode table need not say where each episode's rows are.

    Raises:
        UsageError: The folder is not a dataset at all.
        Fault: The metadata is too damaged to go on with.
    """
    _require_dataset_folder(root)
    stated = read_json(root, lerobot.INFO_PATH, findings)
    return _read_dataset(root, stated, findings, partial)


def read_declarations(root: Path, findings: Findings) -> Dataset:
    """Open a dataset by its `meta/info.json` alone, as one that has no episodes.

    Raises:
        UsageError: The folder is not a dataset, or that file has a fault.
    """
    _require_dataset_folder(root)
    with FailFastFindings(root).catching():
        stated = read_json(root, lerobot.INFO_PATH, findings)
        layout, info = _read_info(root, stated, findings)
    nothing = np.zeros(0, np.int64)
    return Dataset(root, layout, stated, info, EpisodeTable("", nothing, nothing, nothing, []), [])


def _read_info(root: Path, stated: dict[str, Any], findings: Findings) -> tuple[str, Info]:
    layout = _detect_layout(root, stated, findings)
    return layout, parse_info(_lewm_as_lerobot_info(stated) if layout == "lewm" else stated, layout)


def _read_dataset(root: Path, stated: dict[str, Any], findings: Findings, partial: bool) -> Dataset:
    layout, info = _read_info(root, stated, findings)
    episodes = read_episodes(root, layout, info, findings, partial)
    return Dataset(root, layout, stated, info, episodes, _list_data_files(root, layout))


def _require_dataset_folder(root: Path) -> None:
    advice = "Give a dataset's folder."
    if not root.exists():
        raise UsageError(f"{root} does not exist. {advice}")
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder. {advice}")
    if (root / "meta").exists() or (root / "data").exists():
        return
    nested_infos = glob_names(root, f"*/{lerobot.INFO_PATH}")
    if nested_infos:
        subfolder, *_ = PurePosixPath(nested_infos[0]).parts
        advice = f"Did you mean {root / subfolder}?"
    raise UsageError(f"{root} is no dataset: it has no {lerobot.INFO_PATH}. {advice}")


def _detect_layout(root: Path, stated: dict[str, Any], findings: Findings) -> str:
    """Return the layout of the files that are there, and report a stated version that disagrees with them."""
    if "codebase_version" not in stated and "lewm_success_criterion" in stated:
        return "lewm"
    storage_format = stated.get("storage_format")
    if storage_format not in (None, "lerobot"):
        raise Fault("version-unknown", f"the storage format {storage_format!r}", "parquet and mp4", lerobot.INFO_PATH)

    spelling = stated.get("codebase_version")
    stated_version = _parse_version(spelling)
    layout = _version_of_files(root, stated_version)
    if layout != stated_version:
        findings.add("version-mismatch", f"the files of {layout}", f"those of {spelling}", file=lerobot.INFO_PATH)
    elif layout == "v2.1" and spelling != "v2.1":
        expected = "exactly 'v2.1', which LeRobot's converter requires"
        findings.add("version-mismatch", repr(spelling), expected, file=lerobot.INFO_PATH)
    return layout


def _parse_version(spelling: object) -> str:
    """Turn a stated `codebase_version` into `v2.0`, `v2.1` or `v3.0`."""
    match = re.fullmatch(_CODEBASE_VERSION, spelling) if isinstance(spelling, str) else None
    if not match:
        raise Fault("version-unknown", f"codebase_version {spelling!r}", "v2.0, v2.1 or v3.0", lerobot.INFO_PATH)
    return f"v{match['number']}"


def _version_of_files(root: Path, stated_version: str) -> str:
    """Tell the LeRobot version from the metadata files. Where they leave it open, the stated version stands."""
    has_v3_episodes = bool(glob_names(root, lerobot.EPISODES_GLOB))
    has_v2_episodes = (root / lerobot.V2_EPISODES_PATH).exists()
    if has_v3_episodes == has_v2_episodes:
        return stated_version
    if has_v3_episodes:
        return "v3.0"

    # v2.0 stores statistics of the whole dataset, and v2.1 of each episode.
    has_episode_stats = (root / lerobot.V2_STATS_PATH).exists()
    has_dataset_stats = (root / lerobot.STATS_PATH).exists()
    if stated_version == "v3.0":
        return "v2.0" if has_dataset_stats and not has_episode_stats else "v2.1"
    if has_episode_stats and not has_dataset_stats:
        return "v2.1"
    return stated_version


def _list_data_files(root: Path, layout: str) -> list[str]:
    if layout == "lewm":
        return glob_names(root, f"data/{schema.H5_CONFIG}/*.parquet")
    files = glob_names(root, lerobot.DATA_GLOB)
    if layout == "v3.0":
        return files
    # In v2 a data file may lie at any depth. Both patterns are needed, as `**` does not enter a folder that is a link.
    files_at_any_depth = glob_names(root, "data/**/*.parquet")
    return sorted({*files, *files_at_any_depth})


def _lewm_as_lerobot_info(stated: dict[str, Any]) -> dict[str, Any]:
    """Describe a `lewm` dataset as LeRobot's `info.json` would. Only the frame rate is not fixed by the layout."""
    features = {name: column.describe() for name, column in schema.FRAMES.items()}
    # The frame tables exist at two image sizes, and the smaller stands for both.
    features["pixels"]["shape"] = schema.H5_IMAGE_SHAPE
    features[LEWM_VIDEO] = schema.FRAMES["pixels"].describe() | {"dtype": "video"}
    return {"fps": stated.get("fps"), "features": features}
