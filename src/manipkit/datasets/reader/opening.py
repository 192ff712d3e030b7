"""Tells which layout a folder has, and reads its metadata."""

import re
from pathlib import Path
from typing import Any

from manipkit.datasets import lerobot
from manipkit.datasets.lewm import schema
from manipkit.datasets.reader import episodes
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import matching
from manipkit.datasets.reader.info import parse_info, read_json
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Fault, Findings, Refusal

_READERS = {"v2.0": episodes.read_v2, "v2.1": episodes.read_v2, "v3.0": episodes.read_v3, "lewm": episodes.read_lewm}


def open_dataset(root: Path) -> Dataset:
    """For those who go on to use the data, and have no use for a damaged dataset."""
    findings = Refusal(root)
    with findings.catching():
        return read_metadata(root, findings, partial=False)


def open_unfinished(root: Path, stated: dict[str, Any]) -> Dataset:
    """Open a dataset that is still being written, given what its `meta/info.json` will hold."""
    findings = Refusal(root)
    with findings.catching():
        return _read_tables(root, stated, findings, partial=False)


def read_metadata(root: Path, findings: Findings, partial: bool) -> Dataset:
    """Raises the fault, if one leaves nothing to go on with."""
    _require_dataset(root)
    return _read_tables(root, read_json(root, lerobot.INFO_PATH, findings), findings, partial)


def _read_tables(root: Path, stated: dict[str, Any], findings: Findings, partial: bool) -> Dataset:
    layout = _layout(root, stated, findings)
    info = parse_info(_lewm_info(stated) if layout == "lewm" else stated, layout)
    table = _READERS[layout](root, info, findings, partial)
    if layout == "lewm":
        files = matching(root, f"data/{schema.H5_CONFIG}/*.parquet")
    elif layout == "v3.0":
        files = matching(root, lerobot.DATA_GLOB)
    else:
        # `**` does not enter a chunk folder that is a link.
        files = sorted({*matching(root, "data/**/*.parquet"), *matching(root, lerobot.DATA_GLOB)})
    return Dataset(root, layout, stated, info, table, files)


def _require_dataset(root: Path) -> None:
    if not root.is_dir():
        raise UsageError(f"{root} {'is not a folder' if root.exists() else 'does not exist'}. Give a dataset's folder.")
    if not (root / "meta").exists() and not (root / "data").exists():
        inner = matching(root, f"*/{lerobot.INFO_PATH}")
        hint = f" Did you mean {root / inner[0].split('/')[0]}?" if inner else " Give a dataset's folder."
        raise UsageError(f"{root} is no dataset: it has no {lerobot.INFO_PATH}.{hint}")


def _layout(root: Path, stated: dict[str, Any], findings: Findings) -> str:
    if "codebase_version" not in stated and "lewm_success_criterion" in stated:
        return "lewm"
    if (storage := stated.get("storage_format")) not in (None, "lerobot"):
        raise Fault("version-unknown", f"the storage format {storage!r}", "parquet and mp4", lerobot.INFO_PATH)
    label = stated.get("codebase_version")
    match = re.fullmatch(r"[vV]?(2\.[01]|3\.0)(\.0)?", label) if isinstance(label, str) else None
    if not match:
        raise Fault("version-unknown", f"codebase_version {label!r}", "v2.0, v2.1 or v3.0", lerobot.INFO_PATH)
    layout = labelled = f"v{match[1]}"

    has_v3, has_v2 = bool(matching(root, lerobot.EPISODES_GLOB)), (root / lerobot.V2_EPISODES_PATH).exists()
    has_own_stats, has_stats = ((root / name).exists() for name in (lerobot.V2_STATS_PATH, lerobot.STATS_PATH))
    if has_v3 and not has_v2:
        layout = "v3.0"
    elif has_v2 and not has_v3 and (labelled == "v3.0" or (labelled == "v2.0" and has_own_stats and not has_stats)):
        layout = "v2.1" if has_own_stats or not has_stats else "v2.0"
    if layout != labelled:
        findings.add("version-mismatch", f"the files of {layout}", f"those of {label}", file=lerobot.INFO_PATH)
    elif layout == "v2.1" != label:
        findings.add(
            "version-mismatch", repr(label), "'v2.1', to the letter, for the converter", file=lerobot.INFO_PATH
        )
    return layout


def _lewm_info(stated: dict[str, Any]) -> dict[str, Any]:
    """The layout fixes its features. The frame table that stands for both is the smaller one."""
    features = {name: column.describe() for name, column in schema.FRAMES.items()}
    features["pixels"]["shape"] = schema.H5_PICTURE_SHAPE
    features[episodes.LEWM_VIDEO] = schema.FRAMES["pixels"].describe() | {"dtype": "video"}
    return {"fps": stated.get("fps"), "features": features}
