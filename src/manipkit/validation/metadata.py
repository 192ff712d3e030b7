"""Checks what `meta/info.json` declares against itself, the episode table and the rows."""

import itertools
import json
import math
import re
from functools import partial
from typing import Any

import pyarrow as pa

from manipkit.datasets import language, lerobot
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import glob_names
from manipkit.datasets.reader.info import CAMERA_DTYPES, NUMERIC_DTYPES, Feature
from manipkit.runtime.findings import Findings
from manipkit.validation.codes import TABLE_LACKS_EPISODES
from manipkit.validation.placement import Placement

TEXT_DTYPES = ("string", "large_string")
"""The dtypes of features that hold text."""

_KEYS_THAT_THE_CONVERTER_READS = ("total_chunks", "total_videos", "video_path")
_SPLIT_PATTERN = re.compile(r"\s*(?P<start>\d{1,15})\s*:\s*(?P<stop>\d{1,15})\s*")


def is_language_column(name: str, feature: Feature) -> bool:
    """Tell whether a feature is one of the two in which LeRobot keeps labels in words."""
    return feature.dtype == language.LANGUAGE_DTYPE and name in (language.PERSISTENT_COLUMN, language.EVENTS_COLUMN)


def check_features(dataset: Dataset, findings: Findings) -> None:
    """Check each feature's name, dtype and dimension names.

    Call it after the rows are checked, so that a wrong shape is not also reported as a wrong number of names.
    """
    for name, feature in dataset.info.features.items():
        if "/" in name:
            expected = "a name without one, since the loader splits names there"
            findings.add("info-invalid", "a / in a feature's name", expected, file=lerobot.INFO_PATH, feature=name)

        if feature.dtype in NUMERIC_DTYPES:
            _check_dimension_names(name, feature, findings)
        elif feature.dtype in CAMERA_DTYPES:
            if dataset.layout != "lewm":
                _check_image_axis_names(name, feature, findings)
        elif feature.dtype not in TEXT_DTYPES and not is_language_column(name, feature):
            _report_uncheckable_dtype(name, feature.dtype, findings)


def check_episode_columns(dataset: Dataset, findings: Findings) -> None:
    """Check the columns of the episode table that the loader ignores, but that LeRobot's editing tools read."""
    table = dataset.episodes
    if table.tasks is None:
        findings.add("episode-tasks", "no such column", "each episode's tasks", file=table.file, feature="tasks")
    if not isinstance(table.records, pa.Table):
        return

    # In v3.0, each row of the table also says which file of the table it is in.
    chunk_column = "meta/episodes/chunk_index"
    file_column = "meta/episodes/file_index"
    if not {chunk_column, file_column} <= set(table.records.column_names):
        findings.add("episode-place", "no such columns", f"{chunk_column} and {file_column}", file=table.file)
        return

    chunk_indices = table.records[chunk_column].to_pylist()
    file_indices = table.records[file_column].to_pylist()
    stated_files = set()
    for chunk_index, file_index in zip(chunk_indices, file_indices, strict=True):
        if type(chunk_index) is int and type(file_index) is int:
            stated_files.add(lerobot.EPISODES_PATH.format(chunk_index=chunk_index, file_index=file_index))

    absent_files = stated_files - set(glob_names(dataset.root, lerobot.EPISODES_GLOB))
    if absent_files:
        findings.add("episode-place", min(absent_files), "the file that holds the row", file=table.file)


def check_totals(dataset: Dataset, placement: Placement, findings: Findings, is_snapshot: bool) -> None:
    """Check the totals of episodes and frames, and in v2 also those of videos and chunks.

    Where the episode table and the rows disagree, a total passes if it matches either, since it is not the cause.
    A snapshot may leave its totals out.
    """
    if placement.lost:
        return
    table = dataset.episodes

    accepted_totals = {
        "total_episodes": (len(table), len(placement.episode_indices)),
        "total_frames": (sum(placement.lengths.tolist()), placement.total_rows, sum(table.length.tolist())),
    }
    for key, accepted in accepted_totals.items():
        if not is_snapshot or key in dataset.raw_info:
            check_total(dataset, key, accepted, findings)

    episodes_are_valid = placement.complete and not findings.has("episode-numbering")
    if dataset.layout.startswith("v2") and episodes_are_valid and not is_snapshot:
        videos = len(table) * len(dataset.cameras("video"))
        chunks = math.ceil(len(table) / dataset.info.chunks_size)
        for key, total in (("total_videos", videos), ("total_chunks", chunks)):
            if key in dataset.raw_info:
                check_total(dataset, key, (total,), findings, "total-stale")


def check_convertible(dataset: Dataset, findings: Findings) -> None:
    """Check what LeRobot's converter to v3.0 takes for granted of a v2 dataset's `meta/info.json`."""
    for key in _KEYS_THAT_THE_CONVERTER_READS:
        if key not in dataset.raw_info:
            findings.add("info-incomplete", f"no {key}", "that key", file=lerobot.INFO_PATH)
    if not dataset.fps.is_integer():
        findings.add("fps-fractional", dataset.fps, "a whole number", file=lerobot.INFO_PATH, feature="fps")


def check_total(
    dataset: Dataset, key: str, accepted: tuple[int, ...], findings: Findings, code: str = "total-wrong"
) -> None:
    """Check one total in `meta/info.json`.

    Args:
        dataset: The dataset that states the total.
        key: The total's key.
        accepted: The values that pass. A finding names the first as the expected one.
        findings: Where the fault is recorded.
        code: The code to report a wrong total under.
    """
    total = dataset.raw_info.get(key)
    if type(total) is not int or total not in accepted:
        found = repr(total) if key in dataset.raw_info else "nothing"
        findings.add(code, found, accepted[0], file=lerobot.INFO_PATH, feature=key)


def parse_split(text: Any) -> range | None:
    """Parse a split such as `"0:50"` into a range of episode indices, or return None if it is malformed."""
    if not isinstance(text, str):
        return None
    match = _SPLIT_PATTERN.fullmatch(text)
    if match is None:
        return None
    start = int(match["start"])
    stop = int(match["stop"])
    return range(start, stop) if start <= stop else None


def check_splits(dataset: Dataset, findings: Findings) -> None:
    """Check that each split is a range of existing episodes, and that every episode is in exactly one split."""
    report = partial(findings.add, file=lerobot.INFO_PATH, feature="splits")
    total = len(dataset.episodes)
    splits = dataset.raw_info.get("splits")
    if not splits:
        return
    if not isinstance(splits, dict):
        report("split-invalid", repr(splits), f'an object such as {{"train": "0:{total}"}}')
        return

    ranges = {name: parse_split(text) for name, text in splits.items()}
    nonempty_ranges = [episodes for episodes in ranges.values() if episodes]
    nonempty_ranges.sort(key=lambda episodes: (episodes.start, episodes.stop))
    if nonempty_ranges and _is_reported_wrong_total(dataset, nonempty_ranges[-1].stop, findings):
        return  # The splits were derived from that total, so they are not a second fault.

    for name, episodes in ranges.items():
        if episodes is None or episodes.stop > total:
            report("split-invalid", f"{name}: {splits[name]!r}", f"a range within 0:{total}")
    if not findings.has("split-invalid") and not _cover_exactly(nonempty_ranges, total):
        report("split-coverage", splits, f"each of the {total} episodes in exactly one split")


def _is_reported_wrong_total(dataset: Dataset, count: int, findings: Findings) -> bool:
    """Tell whether `count` is the stated `total_episodes`, and a finding already explains why the table differs."""
    if count != dataset.raw_info.get("total_episodes") or count == len(dataset.episodes):
        return False
    return findings.has(*TABLE_LACKS_EPISODES, "episode-numbering", "total-wrong")


def _cover_exactly(sorted_ranges: list[range], total: int) -> bool:
    """Tell whether the ranges run from 0 to `total`, with no gaps or overlaps."""
    padded = [range(0), *sorted_ranges, range(total, total)]
    return all(before.stop == after.start for before, after in itertools.pairwise(padded))


def _check_dimension_names(name: str, feature: Feature, findings: Findings) -> None:
    if len(feature.shape) != 1 or findings.has("shape-mismatch", feature=name):
        return
    name_count = len(feature.labels or ())
    # A single name is taken as the name of the whole vector.
    if name_count not in (0, 1, feature.width):
        findings.add("feature-names", f"{name_count} names", feature.width, file=lerobot.INFO_PATH, feature=name)


def _check_image_axis_names(name: str, feature: Feature, findings: Findings) -> None:
    """Check a camera's `names`. Training takes the channels to be last if the last name says so, and else first."""
    report = partial(findings.add, file=lerobot.INFO_PATH, feature=name)
    names = feature.names
    if not isinstance(names, list) or len(names) < len(feature.axis_names):
        report("camera-names", json.dumps(names), feature.axis_names)
        return

    spatial_axis_name = names[2] if feature.channels_first else names[0]
    training_assumes_channels_first = names[2] not in ("channel", "channels")
    if "channel" in str(spatial_axis_name):
        report("feature-names", names, feature.axis_names)
    elif training_assumes_channels_first != feature.channels_first:
        # A policy is then built, and only those that go by the image's shape fail.
        report("camera-names", names, feature.axis_names, severity="warning")


def _report_uncheckable_dtype(name: str, dtype: str, findings: Findings) -> None:
    is_loadable = dtype == language.LANGUAGE_DTYPE or _is_arrow_type(dtype)
    code = "feature-unchecked" if is_loadable else "info-invalid"
    findings.add(code, f"the dtype {dtype!r}", "numbers, text or images", file=lerobot.INFO_PATH, feature=name)
    findings.skipped[f"the values of {name}"] = f"its dtype {dtype!r} cannot be checked"


def _is_arrow_type(dtype: str) -> bool:
    try:
        pa.type_for_alias(dtype)
    except (ValueError, UnicodeError):
        return dtype.startswith(("timestamp[", "decimal"))
    return True
