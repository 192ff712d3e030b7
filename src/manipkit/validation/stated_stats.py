"""Reads the statistics that a dataset states, and checks their form. `statistics` compares them with the data.

Where they are stored depends on the version:

- v2.0 has overall statistics in `meta/stats.json`.
- v2.1 has per-episode statistics in `meta/episodes_stats.jsonl`, which the loader pools.
- v3.0 has `meta/stats.json` for training, and per-episode statistics in the episode table for editing tools.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from manipkit.datasets import lerobot
from manipkit.datasets.reader.cells import read_cells, shape_of
from manipkit.datasets.reader.dataset import BOOKKEEPING_COLUMNS, Dataset
from manipkit.datasets.reader.files import read_json_lines
from manipkit.datasets.reader.info import CAMERA_DTYPES, Feature, read_json
from manipkit.datasets.stats import QUANTILES, Stats
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.codes import STATISTICS_CODES, TABLE_LACKS_EPISODES

MOMENT_KEYS = ("min", "max", "mean", "std")
"""The keys that every feature's statistics must have."""

# Training normalises the features whose names start like this, so they must have statistics.
_NORMALIZED_PREFIXES = ("observation", "action", "state")
_IMAGE_STATS_SHAPES = ((3, 1, 1), (1, 1, 1))
_IMAGE_ORDER_TOLERANCE = 0.01
_QUANTILE_SPAN_ALLOWANCE = 2
# After one of these findings on a feature, its data is to blame for any fault in its statistics.
_DATA_FAULTS = ("shape-mismatch", "value-nonfinite", "column-missing", "picture-size")


@dataclass
class StatedStats:
    """Holds the well-formed statistics of a dataset, by feature and then by key, such as `"mean"`."""

    overall: dict[str, Stats] = field(default_factory=dict)
    """The statistics of the whole dataset. Each is (width, 1)."""
    per_episode: dict[str, Stats] = field(default_factory=dict)
    """The statistics of each episode. Each is (width, table rows), with NaN where an episode states none."""
    per_episode_file: str = lerobot.V2_STATS_PATH
    training_reads_per_episode: bool = True
    """Whether training relies on `per_episode`. If not, a fault there is only the warning `stats-episode`."""
    pending_faults: list[Fault] = field(default_factory=list)
    """Faults that are reported last, because the data may turn out to be their cause."""

    def per_episode_code(self, code: str) -> str:
        """Return the code for a fault in one episode's statistics, given its code in the overall statistics."""
        if code in STATISTICS_CODES and not self.training_reads_per_episode:
            return "stats-episode"
        return code

    def report_pending_faults(self, findings: Findings) -> None:
        """Report the pending faults that no other finding explains. Call it once the data has been checked."""
        for fault in self.pending_faults:
            if not _is_explained(fault, findings):
                findings.add_fault(fault)


def read_stated_stats(dataset: Dataset, findings: Findings) -> StatedStats:
    """Read a LeRobot dataset's statistics. An unreadable file is reported at once, and other faults are pending."""
    stated = StatedStats()
    features = {name: feature for name, feature in dataset.info.features.items() if has_stats(dataset, name)}
    with findings.catching():
        if dataset.layout == "v2.1":
            _read_episode_lines(dataset, features, stated)
        else:
            _read_overall(dataset, features, stated, findings)
    if isinstance(dataset.episodes.records, pa.Table):
        _read_episode_columns(dataset, dataset.episodes.records, features, stated)
    return stated


def has_stats(dataset: Dataset, name: str) -> bool:
    """Tell whether LeRobot keeps statistics for a feature, which it does for numbers, images and videos."""
    return name in dataset.numeric_features or dataset.info.features[name].dtype in CAMERA_DTYPES


def leftover_stats_are_loadable(name: str, stats: Any, is_per_episode: bool) -> bool:
    """Tell whether LeRobot can load the left-over statistics of a feature that no longer exists.

    The loader still turns them into arrays, so they must not be ragged. The converter also checks the shapes of an
    episode's statistics if the feature's name contains "image".

    Args:
        name: The name of the former feature.
        stats: Its statistics, as parsed from JSON.
        is_per_episode: Whether they come from a line of `meta/episodes_stats.jsonl`.
    """
    if not isinstance(stats, dict):
        return True
    try:
        shapes = {np.shape(value) for key, value in stats.items() if key != "count"}
    except ValueError:
        return False
    if is_per_episode and "image" in name:
        return shapes.issubset(_IMAGE_STATS_SHAPES)
    return True


def _is_explained(fault: Fault, findings: Findings) -> bool:
    """Tell whether a finding already names the cause of a fault in the statistics."""
    if findings.has(*_DATA_FAULTS, feature=fault.feature):
        return True
    # A missing or extra line of statistics follows from a fault in the episode table.
    if fault.feature is None and findings.has(*TABLE_LACKS_EPISODES, "episode-numbering"):
        return True
    # If a feature's overall statistics are wrong, its per-episode ones are not reported as well.
    overall_codes = STATISTICS_CODES.keys() - {"stats-episode"}
    return fault.code == "stats-episode" and findings.has(*overall_codes, feature=fault.feature)


def _read_overall(dataset: Dataset, features: dict[str, Feature], stated: StatedStats, findings: Findings) -> None:
    content = read_json(dataset.root, lerobot.STATS_PATH, findings)
    for name, stats in _parse_features(content, features, stated.pending_faults).items():
        stated.overall[name] = {key: values[:, None] for key, values in stats.items()}


def _read_episode_lines(dataset: Dataset, features: dict[str, Feature], stated: StatedStats) -> None:
    """Read v2.1's `meta/episodes_stats.jsonl`, which must have exactly one line for each episode."""
    file = lerobot.V2_STATS_PATH
    faults = stated.pending_faults
    unread_table_rows = {index: table_row for table_row, index in enumerate(dataset.episodes.index.tolist())}
    # Statistics of the index columns are optional, but then every line must have them or none.
    optional_features = features.keys() & BOOKKEEPING_COLUMNS
    optional_features_seen = set()
    first_episode_without: dict[str, int] = {}

    for line in read_json_lines(dataset.root, file):
        episode = line.get("episode_index")
        if type(episode) is not int or episode not in unread_table_rows:
            faults.append(Fault("stats-stale", f"a line for episode {episode!r}", "no such line", file))
            continue
        table_row = unread_table_rows.pop(episode)

        content = line.get("stats")
        if isinstance(content, dict):
            optional_features_seen |= optional_features & content.keys()
            for name in optional_features - content.keys():
                first_episode_without.setdefault(name, episode)
        for name, stats in _parse_features(content, features, faults, episode).items():
            _store_episode(stats, stated.per_episode.setdefault(name, {}), table_row, len(dataset.episodes))

    for name in sorted(optional_features_seen & first_episode_without.keys()):
        expected = "statistics, as in the other lines"
        faults.append(Fault("stats-missing", "nothing", expected, file, first_episode_without[name], feature=name))
    for episode in unread_table_rows:
        faults.append(Fault("stats-missing", "no line", "one for each episode", file, episode))


def _store_episode(stats: Stats, all_episodes: Stats, table_row: int, episode_count: int) -> None:
    """Copy one episode's (width,) statistics into the (width, table rows) arrays of `all_episodes`."""
    for key, values in stats.items():
        if key in QUANTILES:
            continue
        if key not in all_episodes:
            all_episodes[key] = np.full((len(values), episode_count), np.nan)
        if len(all_episodes[key]) == len(values):
            all_episodes[key][:, table_row] = values


def _read_episode_columns(dataset: Dataset, table: pa.Table, features: dict[str, Feature], stated: StatedStats) -> None:
    """Read the per-episode statistics from the `stats/FEATURE/KEY` columns of v3.0's episode table."""
    stated.per_episode_file = dataset.episodes.file
    stated.training_reads_per_episode = False
    column_names = set(table.column_names)

    for name, feature in features.items():
        keys = [key for key in (*MOMENT_KEYS, "count") if f"stats/{name}/{key}" in column_names]
        if name in BOOKKEEPING_COLUMNS or not set(MOMENT_KEYS).issubset(keys):
            continue
        stats = {}
        try:
            for key in keys:
                values = _read_column(table[f"stats/{name}/{key}"].combine_chunks(), feature, key)
                stats[key] = values[dataset.episodes.stored_row].T.astype(np.float64)
        except Fault as fault:
            fault.file = dataset.episodes.file
            fault.feature = name
            stated.pending_faults.append(fault)
            continue
        if _have_one_width(stats):
            stated.per_episode[name] = stats


def _read_column(column: pa.Array, feature: Feature, key: str) -> np.ndarray:
    """Read one statistic of every episode as (episodes, width), or raise a fault if any is malformed."""
    allowed_shapes = _allowed_shapes(feature, key)
    shape = tuple(shape_of(column[0].as_py()))
    if shape in allowed_shapes:
        values = read_cells(column, shape or (1,)).values
        if values is not None and np.isfinite(values).all():
            return values
    raise Fault("stats-episode", f"a {key} that is misshapen or not finite", f"shape {list(allowed_shapes[0])}")


def _parse_features(
    content: Any, features: dict[str, Feature], faults: list[Fault], episode: int | None = None
) -> dict[str, Stats]:
    """Parse a JSON object that maps features to their statistics.

    Args:
        content: The parsed JSON, which may be anything.
        features: The dataset's features that can have statistics.
        faults: The list to add faults to.
        episode: The episode that the statistics describe, or None for the whole dataset.

    Returns:
        The well-formed statistics, each flattened to (width,). Those of the index columns are checked but left out,
        since it is ordinary for them to be stale.
    """
    is_per_episode = episode is not None
    file = lerobot.V2_STATS_PATH if is_per_episode else lerobot.STATS_PATH
    if not isinstance(content, dict):
        content = {}

    parsed = {}
    for name, feature in features.items():
        if content.get(name) is None and not name.startswith(_NORMALIZED_PREFIXES):
            continue
        try:
            stats = _parse_feature(content.get(name), feature, is_per_episode)
        except Fault as fault:
            fault.file = file
            fault.feature = name
            fault.episode = episode
            faults.append(fault)
            continue
        if name not in BOOKKEEPING_COLUMNS:
            parsed[name] = stats

    for name in sorted(content.keys() - features.keys()):
        if not leftover_stats_are_loadable(name, content[name], is_per_episode):
            expected = "none, since there is no such feature"
            faults.append(Fault("stats-shape", "misshapen statistics", expected, file, episode, feature=name))
    return parsed


def _parse_feature(content: Any, feature: Feature, is_per_episode: bool) -> Stats:
    """Parse one feature's statistics into flat arrays, or raise a fault if they are malformed."""
    if not isinstance(content, dict):
        content = {}
    missing_keys = [key for key in MOMENT_KEYS if key not in content]
    if missing_keys:
        raise Fault("stats-missing", "nothing", ", ".join(missing_keys))

    keys = [key for key in (*MOMENT_KEYS, "count", *QUANTILES) if key in content]
    stats = {key: _parse_statistic(content[key], feature, key) for key in keys}
    if not _have_one_width(stats):
        raise Fault("stats-shape", "statistics of several shapes", list(feature.shape))
    if feature.dtype in CAMERA_DTYPES and not feature.is_depth:
        # Decoding frames tests only the mean and the deviation, so the other statistics are checked by their order.
        quantile_keys = [key for key in QUANTILES if key in stats]
        _require_rising_from_0_to_1(stats, ["min", "mean", "max"])
        _require_rising_from_0_to_1(stats, ["min", *quantile_keys, "max"])
        _require_possible_deviation(stats)
    if is_per_episode and "count" not in stats:
        raise Fault("stats-missing", "nothing", "a count, by which the loader weights the episodes")
    return stats


def _parse_statistic(content: Any, feature: Feature, key: str) -> np.ndarray:
    allowed_shapes = _allowed_shapes(feature, key)
    usual_shape = list(allowed_shapes[0])
    try:
        values = np.array(content)
    except ValueError:
        raise Fault("stats-shape", f"a ragged {key}", usual_shape) from None
    if values.shape not in allowed_shapes:
        raise Fault("stats-shape", f"a {key} of shape {list(values.shape)}", usual_shape)
    is_numeric = values.dtype.kind in "biuf"
    if not is_numeric or not np.isfinite(values).all():
        raise Fault("stats-nonfinite", f"{key} {content}", "finite numbers")
    return values.astype(np.float64).ravel()


def _allowed_shapes(feature: Feature, key: str) -> list[tuple[int, ...]]:
    """List the shapes that a feature's statistic may have, the usual one first."""
    if key == "count" or feature.shape == (1,):
        return [(1,), ()]
    if feature.dtype not in CAMERA_DTYPES:
        # Some releases of LeRobot pool a matrix over all but its last axis, and others do not.
        return [feature.shape, feature.shape[-1:]]
    per_channel = (feature.channels, 1, 1)
    if feature.is_depth:
        return [per_channel, *_IMAGE_STATS_SHAPES]
    return [per_channel]


def _have_one_width(stats: Stats) -> bool:
    widths = {len(values) for key, values in stats.items() if key != "count"}
    return len(widths) == 1


def _require_rising_from_0_to_1(stats: Stats, keys: list[str]) -> None:
    levels = np.array([stats[key] for key in keys])
    increments = np.diff(levels, axis=0, prepend=0, append=1)
    if (increments < -_IMAGE_ORDER_TOLERANCE).any():
        found = f"{', '.join(keys)} of {levels.round(3).tolist()}"
        raise Fault("stats-image", found, "values that rise in that order, between 0 and 1")


def _require_possible_deviation(stats: Stats) -> None:
    """Check a camera's deviation against the bounds that its other statistics set, whatever its images are."""
    # This is the Bhatia-Davis inequality.
    most = np.sqrt(np.maximum((stats["max"] - stats["mean"]) * (stats["mean"] - stats["min"]), 0))
    # A share p of the values at either side of a span gives at least the span times the root of p / 2.
    least = np.zeros_like(most)
    for low, high in (("q01", "q99"), ("q10", "q90")):
        if low in stats and high in stats:
            least = np.maximum(least, np.sqrt(QUANTILES[low] / 2) * (stats[high] - stats[low]))
    # LeRobot's overall quantiles are the widest of any episode's, so they may overstate the span.
    is_too_small = stats["std"] < least / _QUANTILE_SPAN_ALLOWANCE
    is_impossible = is_too_small | (stats["std"] > most + _IMAGE_ORDER_TOLERANCE)
    if is_impossible.any():
        channel = is_impossible.argmax()
        expected = f"from {least[channel]:.3g} to {most[channel]:.3g}, as the other statistics imply"
        raise Fault("stats-image", f"std {stats['std'][channel]:.3g}", expected)
