"""Reads the statistics that a dataset states, and checks their form."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from manipkit.datasets import lerobot
from manipkit.datasets.reader.cells import read_cells, shape_of
from manipkit.datasets.reader.dataset import BOOKKEEPING, Dataset
from manipkit.datasets.reader.files import read_lines
from manipkit.datasets.reader.info import PICTURES, Feature, read_json
from manipkit.datasets.stats import QUANTILES, Stats
from manipkit.runtime.findings import Fault, Findings
from manipkit.validation.codes import TABLE_LACKS_EPISODES

MOMENTS = ("min", "max", "mean", "std")


@dataclass
class Stated:
    """Each statistic is (width, 1) for the whole, and (width, episodes) for each. NaN where none is stated."""

    whole: dict[str, Stats] = field(default_factory=dict)
    each: dict[str, Stats] = field(default_factory=dict)
    each_file: str = lerobot.V2_STATS_PATH
    each_code: str | None = None
    """What a fault in an episode's statistics is reported as, where training does not read them."""
    faults: list[Fault] = field(default_factory=list)
    """Of form. They wait, because the data may turn out to be the cause."""

    def report(self, findings: Findings) -> None:
        causes = ("shape-mismatch", "value-nonfinite", "column-missing", "picture-size")
        for fault in self.faults:
            repeats = fault.code == "stats-episode" and any(
                finding.code.startswith("stats-")
                and finding.code != fault.code
                and finding.examples[0].feature == fault.feature
                for finding in findings
            )
            unlisted = fault.feature is None and findings.has(*TABLE_LACKS_EPISODES, "episode-numbering")
            if not repeats and not unlisted and not findings.has(*causes, feature=fault.feature):
                findings.take(fault)


def read_stated(dataset: Dataset, findings: Findings) -> Stated:
    stated = Stated()
    features = {name: each for name, each in dataset.info.features.items() if has_stats(dataset, name)}
    with findings.catching():
        if dataset.layout == "v2.1":
            _read_lines(dataset, features, stated)
        else:
            for name, stats in _entries(read_json(dataset.root, lerobot.STATS_PATH, findings), features, stated.faults):
                stated.whole[name] = {key: values[:, None] for key, values in stats.items()}
    if isinstance(dataset.episodes.records, pa.Table):
        stated.each_file, stated.each_code = dataset.episodes.file, "stats-episode"
        _read_columns(dataset, features, stated)
    return stated


def has_stats(dataset: Dataset, name: str) -> bool:
    return name in dataset.numeric or dataset.info.features[name].dtype in PICTURES


def _shapes(feature: Feature, key: str) -> list[tuple[int, ...]]:
    """LeRobot pools a matrix over all but its last axis in some releases, and not in others."""
    if key == "count" or feature.shape == (1,):
        return [(1,), ()]
    if feature.dtype in PICTURES:
        return [(feature.channels, 1, 1), *([(3, 1, 1), (1, 1, 1)] if feature.is_depth else [])]
    return [feature.shape, feature.shape[-1:]]


def _entries(
    content: Any, features: dict[str, Feature], faults: list[Fault], episode: int | None = None
) -> list[tuple[str, Stats]]:
    """The well-formed statistics of one JSON object, flattened."""
    file, entries = lerobot.STATS_PATH if episode is None else lerobot.V2_STATS_PATH, []
    for name, feature in features.items():
        given = content.get(name) if isinstance(content, dict) else None
        try:
            if lacking := [key for key in MOMENTS if not isinstance(given, dict) or key not in given]:
                if name.startswith(("observation", "action", "state")) or given is not None:
                    raise Fault("stats-missing", "nothing", ", ".join(lacking))
                continue
            assert given is not None
            stats = {key: _numbers(given[key], feature, key) for key in (*MOMENTS, "count", *QUANTILES) if key in given}
            if len({len(values) for key, values in stats.items() if key != "count"}) > 1:
                raise Fault("stats-shape", "statistics of several shapes", list(feature.shape))
            if feature.dtype in PICTURES and not feature.is_depth:
                _check_levels(stats)
            if episode is not None and "count" not in stats:
                raise Fault("stats-missing", "nothing", "a count, by which episodes are weighted")
            if name not in BOOKKEEPING:
                entries.append((name, stats))
        except Fault as fault:
            fault.file, fault.feature, fault.episode = file, name, episode
            faults.append(fault)
    for name in sorted(content.keys() - features.keys()) if isinstance(content, dict) else ():
        if not is_loadable(name, content[name], episode is not None):
            faults.append(
                Fault("stats-shape", "misshapen statistics", "none, with no such feature", file, episode, feature=name)
            )
    return entries


def is_loadable(name: str, stats: Any, is_of_an_episode: bool) -> bool:
    """Of a feature that no longer exists. The loader still makes arrays of them, and the converter checks pictures'."""
    try:
        shapes = {
            np.shape(value) for key, value in (stats.items() if isinstance(stats, dict) else ()) if key != "count"
        }
    except ValueError:
        return False
    return not is_of_an_episode or "image" not in name or shapes <= {(3, 1, 1), (1, 1, 1)}


def _check_levels(stats: Stats) -> None:
    """Those of a picture rise from 0 to 1. Decoding tells of the mean and the deviation only."""
    for keys in ("min", "mean", "max"), ("min", *filter(stats.__contains__, QUANTILES), "max"):
        ladder = np.array([stats[key] for key in keys])
        if (np.diff(ladder, axis=0, prepend=0, append=1) < -0.01).any():
            raise Fault("stats-image", f"{', '.join(keys)} of {ladder.round(3).tolist()}", "them in order, from 0 to 1")


def _numbers(given: Any, feature: Feature, key: str) -> np.ndarray:
    shapes = _shapes(feature, key)
    try:
        values = np.array(given)
    except ValueError:
        raise Fault("stats-shape", f"a ragged {key}", list(shapes[0])) from None
    if values.shape not in shapes:
        raise Fault("stats-shape", f"a {key} of shape {list(values.shape)}", list(shapes[0]))
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise Fault("stats-nonfinite", f"{key} {given}", "finite numbers")
    return values.astype(np.float64).ravel()


def _read_lines(dataset: Dataset, features: dict[str, Feature], stated: Stated) -> None:
    episodes = dataset.episodes
    unseen = {index: row for row, index in enumerate(episodes.index.tolist())}
    having, lacking = dict[str, int](), dict[str, int]()
    for line in read_lines(dataset.root, lerobot.V2_STATS_PATH):
        index = line.get("episode_index")
        if type(index) is not int or index not in unseen:
            stated.faults.append(Fault("stats-stale", f"a line for episode {index!r}", "none", lerobot.V2_STATS_PATH))
            continue
        row = unseen.pop(index)
        for name in features.keys() & BOOKKEEPING if isinstance(line.get("stats"), dict) else ():
            (having if name in line["stats"] else lacking).setdefault(name, index)
        for name, stats in _entries(line.get("stats"), features, stated.faults, index):
            for key in stats.keys() - QUANTILES.keys():
                own = stated.each.setdefault(name, {})
                if key not in own:
                    own[key] = np.full((len(stats[key]), len(episodes)), np.nan)
                if len(own[key]) == len(stats[key]):
                    own[key][:, row] = stats[key]
    for name in sorted(having.keys() & lacking.keys()):
        stated.faults.append(
            Fault(
                "stats-missing", "nothing", "what other lines have", lerobot.V2_STATS_PATH, lacking[name], feature=name
            )
        )
    for index in unseen:
        stated.faults.append(Fault("stats-missing", "no line", "one for each episode", lerobot.V2_STATS_PATH, index))


def _read_columns(dataset: Dataset, features: dict[str, Feature], stated: Stated) -> None:
    episodes = dataset.episodes
    table, names = episodes.records, set(episodes.records.column_names)  # type: ignore[union-attr]
    for name, feature in features.items():
        if name in BOOKKEEPING or not all(f"stats/{name}/{key}" in names for key in MOMENTS):
            continue
        stats = {}
        for key in (key for key in (*MOMENTS, "count") if f"stats/{name}/{key}" in names):
            column = table[f"stats/{name}/{key}"].combine_chunks()  # type: ignore[call-overload]
            shape = tuple(shape_of(column[0].as_py()))
            values = read_cells(column, shape or (1,)).values if shape in _shapes(feature, key) else None
            if values is None or not np.isfinite(values).all():
                found, expected = f"a {key} that is misshapen or not finite", list(_shapes(feature, key)[0])
                stated.faults.append(Fault("stats-episode", found, expected, episodes.file, feature=name))
                break
            stats[key] = values[episodes.stored_row].T.astype(np.float64)
        else:
            if len({len(stats[key]) for key in MOMENTS}) == 1:
                stated.each[name] = stats
