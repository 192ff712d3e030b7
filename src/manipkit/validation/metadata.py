"""What `meta/info.json` declares, against itself and the census."""

import itertools
import re
from typing import Any

import pyarrow as pa

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import matching
from manipkit.datasets.reader.info import NUMERIC, PICTURES, Feature
from manipkit.runtime.findings import Findings
from manipkit.validation.codes import TABLE_LACKS_EPISODES
from manipkit.validation.placement import Placement

TEXT = ("string", "large_string")


def check_features(dataset: Dataset, findings: Findings) -> None:
    for name, feature in dataset.info.features.items():
        place: dict[str, Any] = {"file": lerobot.INFO_PATH, "feature": name}
        if "/" in name:
            findings.add("info-invalid", "a / in its name", "none, since the loader splits names there", **place)
        if feature.dtype not in (*NUMERIC, *PICTURES, *TEXT):
            known = feature.dtype == "language" or _is_arrow_type(feature.dtype)
            code = "feature-unchecked" if known else "info-invalid"
            findings.add(code, f"the dtype {feature.dtype!r}", "numbers, text or pictures", **place)
            findings.skipped[f"the values of {name}"] = f"its dtype {feature.dtype!r} cannot be checked"
        if feature.dtype in PICTURES and dataset.layout != "lewm":
            _check_axes(feature, findings, place)
        names = len(feature.labels or ()) if name in dataset.numeric and len(feature.shape) == 1 else 0
        # A lone name is taken for the whole vector's.
        if names not in (0, 1, feature.width) and not findings.has("shape-mismatch", feature=name):
            findings.add("feature-names", f"{names} names", feature.width, **place)


def _check_axes(feature: Feature, findings: Findings, place: dict[str, Any]) -> None:
    """Training takes a picture's channels to come last if its third name says so, and otherwise first."""
    labels = feature.labels or []
    expected = ["channels", "height", "width"] if feature.channels_first else ["height", "width", "channels"]
    if len(labels) == 3 and "channel" in labels[2 if feature.channels_first else 0]:
        findings.add("feature-names", labels, expected, **place)
    elif len(labels) != 3 or (labels[2] in ("channel", "channels")) == feature.channels_first:
        findings.add("camera-names", feature.names, expected, **place)


def check_episode_columns(dataset: Dataset, findings: Findings) -> None:
    episodes = dataset.episodes
    if episodes.tasks is None:
        findings.add("episode-tasks", "no such column", "each episode's tasks", file=episodes.file, feature="tasks")
    if isinstance(episodes.records, pa.Table):
        names = [f"meta/episodes/{part}_index" for part in ("chunk", "file")]
        if not set(names) <= set(episodes.records.column_names):
            findings.add("episode-place", "no such columns", " and ".join(names), file=episodes.file)
            return
        pairs = zip(*(episodes.records[name].to_pylist() for name in names), strict=True)
        paths = {
            lerobot.EPISODES_PATH.format(chunk_index=chunk, file_index=file)
            for chunk, file in pairs
            if type(chunk) is type(file) is int
        }
        for path in sorted(paths - set(matching(dataset.root, lerobot.EPISODES_GLOB)))[:1]:
            findings.add("episode-place", path, "the file that holds the row", file=episodes.file)


def check_totals(dataset: Dataset, placement: Placement, findings: Findings, partial: bool) -> None:
    """A total that fits either the table or the rows is not the cause of their disagreeing."""
    if placement.lost:
        return
    episodes, lengths = dataset.episodes, placement.lengths.tolist()
    frames = sum(lengths), int(placement.bounds[-1]), sum(episodes.length.tolist())
    for key, counts in (("total_episodes", (len(episodes), len(placement.index))), ("total_frames", frames)):
        if not partial or key in dataset.stated:
            check_total(dataset, key, counts, findings)
    if dataset.layout.startswith("v2") and placement.complete and not findings.has("episode-numbering"):
        videos, chunks = len(episodes) * len(dataset.cameras("video")), -(-len(episodes) // dataset.info.chunks_size)
        for key, count in (("total_videos", videos), ("total_chunks", chunks)):
            if not partial:
                check_total(dataset, key, (count,), findings, "total-stale")


def check_total(
    dataset: Dataset, key: str, counts: tuple[int, ...], findings: Findings, code: str = "total-wrong"
) -> None:
    stated = dataset.stated.get(key)
    if type(stated) is not int or stated not in counts:
        found = repr(stated) if key in dataset.stated else "nothing"
        findings.add(code, found, counts[0], file=lerobot.INFO_PATH, feature=key)


def read_split(text: Any) -> range | None:
    match = re.fullmatch(r"\s*(\d{1,15})\s*:\s*(\d{1,15})\s*", text) if isinstance(text, str) else None
    return range(int(match[1]), int(match[2])) if match and int(match[1]) <= int(match[2]) else None


def check_splits(dataset: Dataset, findings: Findings) -> None:
    splits, total = dataset.stated.get("splits") or {}, len(dataset.episodes)
    place: dict[str, Any] = {"file": lerobot.INFO_PATH, "feature": "splits"}
    if not isinstance(splits, dict):
        findings.add("split-invalid", repr(splits), f'such as {{"train": "0:{total}"}}', **place)
        return
    ranges = {name: read_split(text) for name, text in splits.items()}
    spans = sorted((span.start, span.stop) for span in ranges.values() if span)
    miscounted = findings.has(*TABLE_LACKS_EPISODES, "episode-numbering", "total-wrong")
    if miscounted and spans and spans[-1][1] == dataset.stated.get("total_episodes") != total:
        return  # They were counted with the total, which has been reported.
    for name, span in ranges.items():
        if span is None or span.stop > total:
            findings.add("split-invalid", f"{name}: {splits[name]!r}", f"a range within 0:{total}", **place)
    edges = itertools.pairwise([(0, 0), *spans, (total, total)])
    if splits and not findings.has("split-invalid") and any(before[1] != after[0] for before, after in edges):
        findings.add("split-coverage", splits, f"each of {total} episodes in one split", **place)


def _is_arrow_type(dtype: str) -> bool:
    try:
        pa.type_for_alias(dtype)
    except (ValueError, UnicodeError):
        return dtype.startswith(("timestamp[", "decimal"))
    return True
