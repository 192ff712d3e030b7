"""Computes again, from the copy, the statistics that were wrong or that dropping episodes made stale."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import BOOKKEEPING, Dataset
from manipkit.datasets.reader.files import parse_object, read_lines, read_text
from manipkit.datasets.reader.pictures import pictures
from manipkit.datasets.reader.rows import blocks
from manipkit.datasets.stats import Stats, array_stats, picture_stats, streamed_stats
from manipkit.editing.plan import Plan
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Fault
from manipkit.runtime.progress import Progress
from manipkit.validation.stated_stats import has_stats, is_loadable
from manipkit.validation.statistics import chunk_with_count, rows_in_chunks

_FRAMES_PER_EPISODE = 100  # As many as LeRobot samples of an ordinary episode.
_RENUMBERING = ("episode-numbering", "episode-index-wrong", "index-wrong", "frame-index-wrong", "task-order")

Listed = dict[str, dict[str, Any]]


@dataclass
class Computed:
    whole: Listed
    each: list[Listed]


def stated_whole(plan: Plan) -> Listed:
    with contextlib.suppress(Fault):
        text = read_text(plan.dataset.root, lerobot.STATS_PATH).removeprefix("\ufeff")
        stated = _loadable(plan, parse_object(text, ""), False)
        if plan.dropped and "action" in plan.stats_kept:
            _recount_relative_actions(plan, stated["action"])
        return stated
    return {}


def _recount_relative_actions(plan: Plan, stats: dict[str, Any]) -> None:
    """They are known only by their count. With the old one, the next repair would replace them with absolute ones."""
    chunk = chunk_with_count(np.ravel(stats["count"])[0], plan.placement.counts)
    assert chunk is not None
    stats["count"] = [rows_in_chunks(chunk, plan.lengths)]


def stated_lines(plan: Plan) -> dict[str, Listed]:
    """By the text of each episode's number, since a damaged line may have anything there."""
    with contextlib.suppress(Fault):
        lines = read_lines(plan.dataset.root, lerobot.V2_STATS_PATH)
        return {
            json.dumps(line.get("episode_index")): _loadable(plan, line["stats"], True)
            for line in lines
            if isinstance(line.get("stats"), dict)
        }
    return {}


def _loadable(plan: Plan, listed: Listed, is_of_an_episode: bool) -> Listed:
    features = plan.dataset.info.features
    return {
        name: each for name, each in listed.items() if name in features or is_loadable(name, each, is_of_an_episode)
    }


def compute(plan: Plan, copy: Dataset, progress: Progress) -> Computed:
    """A feature with invalid values has no statistics, and keeps those that it had."""
    computed = Computed({}, [{} for _ in plan.kept])
    for name in _stale_features(plan):
        with contextlib.suppress(UsageError):
            each, whole = (_of_numbers if name in copy.numeric else _of_pictures)(copy, name, progress)
            computed.whole[name] = _listed(whole, copy, name)
            for listed, stats in zip(computed.each, each, strict=True):
                listed[name] = _listed(stats, copy, name)
    return computed


def _stale_features(plan: Plan) -> list[str]:
    dataset, blamed = plan.dataset, set[str | None]()
    for finding in plan.mended:
        first = finding.examples[0]
        if finding.code.startswith("stats-") or first.file in (lerobot.STATS_PATH, lerobot.V2_STATS_PATH):
            blamed.add(first.feature)
        elif finding.code in _RENUMBERING:
            blamed.update(BOOKKEEPING)
        if finding.code == "episode-numbering" and dataset.layout == "v2.1":
            blamed.add(None)
    # The rows of a disordered dataset were not compared with their statistics.
    everything = None in blamed or plan.dropped or plan.placement.order is not None
    return [
        name
        for name, feature in dataset.info.features.items()
        if has_stats(dataset, name) and (everything or name in blamed) and name not in plan.stats_kept
        if name in dataset.numeric or (not feature.is_depth and (plan.dropped or blamed & {None, name}))
    ]


def _of_numbers(copy: Dataset, name: str, progress: Progress) -> tuple[list[Stats], Stats]:
    def batches() -> Iterator[dict[str, np.ndarray]]:
        return ({name: block.values[name].T} for block in blocks(copy, [name]))

    each = []
    for block in blocks(copy, [name]):
        if not np.isfinite(block.values[name]).all():
            raise UsageError(f"{name} has invalid values.")
        each += [array_stats(block.values[name][:, block.rows(episode)].T) for episode in range(len(block.starts))]
        progress(f"Statistics of {name}", len(each), len(copy.episodes))
    return each, streamed_stats(batches)[name]


def _of_pictures(copy: Dataset, name: str, progress: Progress) -> tuple[list[Stats], Stats]:
    each, total = [], np.zeros((3, 256), np.int64)
    for episode, length in enumerate(copy.episodes.length.tolist()):
        frames = np.unique(np.linspace(0, length - 1, _FRAMES_PER_EPISODE).astype(int)).tolist()
        histogram = np.zeros((3, 256), np.int64)
        for picture in pictures(copy, name, episode, frames):
            stride = max(max(picture.shape) // 150, 1)
            histogram += [np.bincount(plane.ravel(), minlength=256) for plane in picture[::stride, ::stride].T]
        each.append(picture_stats(histogram, len(frames)))
        # The weight is a whole number, so that every channel still counts the same number of pixels.
        weight = length * _FRAMES_PER_EPISODE // len(frames)
        total += histogram * weight
        progress(f"Statistics of {name}", len(each), len(copy.episodes))
    return each, picture_stats(total, sum(int(stats["count"][0]) for stats in each))


def _listed(stats: Stats, copy: Dataset, name: str) -> dict[str, Any]:
    shape = copy.numeric[name].shape if name in copy.numeric else (3, 1, 1)
    return {key: (values if key == "count" else values.reshape(shape)).tolist() for key, values in stats.items()}
