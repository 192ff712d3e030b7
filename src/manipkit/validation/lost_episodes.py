"""Finds episodes that are gone from both the rows and the episode table, as after half a download."""

import contextlib

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import parse_object, read_text
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.metadata import read_split
from manipkit.validation.placement import Placement

# A total that claims more than this many further episodes is itself the damage.
_MOST_LOST = 1_000_000
_MOST_NAMED = 5


def find_lost_episodes(dataset: Dataset, placement: Placement) -> list[int]:
    """List the numbers of the episodes that the totals count, and that have left no other trace.

    One total that is too large is just a wrong total. If both are, episodes were lost, unless the statistics or the
    splits show that the dataset was meant to be as small as it is.
    """
    total_episodes = dataset.stated.get("total_episodes")
    total_frames = dataset.stated.get("total_frames")
    if type(total_episodes) is not int or type(total_frames) is not int:
        return []

    is_unlisted = placement.listed < 0
    known = {*dataset.episodes.index.tolist(), *placement.index[is_unlisted].tolist()}
    # Numbers may repeat, as after a careless merge.
    episodes = max(len(known), len(dataset.episodes))
    frames = sum(dataset.episodes.length.tolist()) + int(placement.counts[is_unlisted].sum())
    if not episodes < total_episodes <= episodes + _MOST_LOST or total_frames <= frames:
        return []

    counted_frames = _frames_in_statistics(dataset)
    if counted_frames == frames:
        return []
    if counted_frames < frames and _end_of_splits(dataset) == episodes:
        return []
    return [index for index in range(total_episodes) if index not in known]


def report_lost_episodes(dataset: Dataset, lost: list[int], findings: Findings) -> None:
    """Add one finding for all of the `lost` episodes, if there are any."""
    if not lost:
        return
    named = ", ".join(map(str, lost[:_MOST_NAMED]))
    if len(lost) > _MOST_NAMED:
        named += f" and {len(lost) - _MOST_NAMED:,} more"
    findings.add(
        "episode-lost",
        f"no trace of {'episodes' if len(lost) > 1 else 'episode'} {named}",
        f"{dataset.stated['total_episodes']:,} episodes of {dataset.stated['total_frames']:,} frames",
        file=lerobot.INFO_PATH,
        count=len(lost),
        episodes=lost,
    )


def _frames_in_statistics(dataset: Dataset) -> float:
    """Return the number of rows that `meta/stats.json` was computed from, or 0 if it does not say."""
    with contextlib.suppress(Fault):
        stats = parse_object(read_text(dataset.root, lerobot.STATS_PATH), lerobot.STATS_PATH)
        # The action comes last, because the statistics of relative actions are counted over chunks.
        for name in (dataset.state, "timestamp", dataset.action):
            match stats.get(name or ""):
                case {"count": [int(count) | float(count)]}:
                    return count
    return 0


def _end_of_splits(dataset: Dataset) -> int | None:
    splits = dataset.stated.get("splits")
    if not isinstance(splits, dict):
        return None
    spans = [read_split(text) for text in splits.values()]
    return max((span.stop for span in spans if span), default=None)
