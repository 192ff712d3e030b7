"""Finds episodes that are gone from both the rows and the episode table, as after half a download."""

from manipkit.datasets import lerobot
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import parse_object, read_text
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.metadata import parse_split
from manipkit.validation.placement import Placement

# A total that claims more than this many further episodes is itself the damage.
_MAX_LOST_EPISODES = 1_000_000
_MAX_NAMED_EPISODES = 5


def find_lost_episodes(dataset: Dataset, placement: Placement) -> list[int]:
    """List the indices of the episodes that the totals count, but that have left no other trace.

    If only one of `total_episodes` and `total_frames` is too large, that total is simply wrong. If both are, episodes
    were lost, unless the statistics or the splits show that the dataset was meant to be as small as it is.
    """
    total_episodes = dataset.raw_info.get("total_episodes")
    total_frames = dataset.raw_info.get("total_frames")
    if type(total_episodes) is not int or type(total_frames) is not int:
        return []

    is_unlisted = ~placement.is_listed
    known_indices = {*dataset.episodes.index.tolist(), *placement.episode_indices[is_unlisted].tolist()}
    # Indices may repeat, as after a careless merge.
    known_episodes = max(len(known_indices), len(dataset.episodes))
    known_frames = sum(dataset.episodes.length.tolist()) + int(placement.row_counts[is_unlisted].sum())
    if not known_episodes < total_episodes <= known_episodes + _MAX_LOST_EPISODES:
        return []
    if total_frames <= known_frames:
        return []

    counted_frames = _frames_in_statistics(dataset)
    if counted_frames == known_frames:
        return []
    if counted_frames < known_frames and _end_of_splits(dataset) == known_episodes:
        return []
    return [index for index in range(total_episodes) if index not in known_indices]


def report_lost_episodes(dataset: Dataset, lost: list[int], findings: Findings) -> None:
    """Add one finding for all of the `lost` episodes, if there are any."""
    if not lost:
        return
    noun = "episodes" if len(lost) > 1 else "episode"
    named = ", ".join(map(str, lost[:_MAX_NAMED_EPISODES]))
    if len(lost) > _MAX_NAMED_EPISODES:
        named += f" and {len(lost) - _MAX_NAMED_EPISODES:,} more"
    findings.add(
        "episode-lost",
        f"no trace of {noun} {named}",
        f"{dataset.raw_info['total_episodes']:,} episodes of {dataset.raw_info['total_frames']:,} frames",
        file=lerobot.INFO_PATH,
        count=len(lost),
        episodes=lost,
    )


def _frames_in_statistics(dataset: Dataset) -> float:
    """Return the number of rows that `meta/stats.json` was computed from, or 0 if it does not say."""
    try:
        stats = parse_object(read_text(dataset.root, lerobot.STATS_PATH), lerobot.STATS_PATH)
    except Fault:
        return 0
    # The action comes last, because the statistics of relative actions are counted over chunks.
    for name in (dataset.state, "timestamp", dataset.action):
        match stats.get(name or ""):
            case {"count": [int(count) | float(count)]}:
                return count
    return 0


def _end_of_splits(dataset: Dataset) -> int | None:
    splits = dataset.raw_info.get("splits")
    if not isinstance(splits, dict):
        return None
    ranges = [parse_split(text) for text in splits.values()]
    return max((episodes.stop for episodes in ranges if episodes), default=None)
