"""Ranks a dataset's episodes from the worst to the best, and gives the reasons."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manipkit.reports.fitness import Fitness
from manipkit.reports.summary import DatasetSummary
from manipkit.validation.content.joints import root_mean_square
from manipkit.validation.content.pairing import is_named_as_gripper
from manipkit.validation.content.sketch import Trace

# A value stands out if it is this many deviations from the median, where a deviation is measured robustly.
_STANDS_OUT = 3.5
_DEVIATION_PER_MEDIAN_DISTANCE = 1.4826
_FEWEST_EPISODES = 4
# Where the episodes are much alike, a deviation still counts as this much. So only a difference that matters shows.
_LEAST_LOG_DEVIATION = 0.15
_LEAST_IDLE_DEVIATION = 0.06
_LEAST_POSE_DEVIATION = 0.35
_BUSY_QUANTILE = 0.75


class Column(NamedTuple):
    """One quantity of each episode, in the order of the episode table. It is NaN where it is unknown."""

    values: np.ndarray
    excess: np.ndarray
    """How many deviations each value lies on the bad side of the median, or 0."""


@dataclass
class Ranking:
    """The table of episodes. Episodes are known by their rows in the dataset's episode table."""

    worst_first: list[int]
    is_ordinary: np.ndarray
    """(episodes,) which episodes are not spoiled, not unsolved, and in no way unlike the others."""
    common_findings: list[str]
    """The codes of the findings that touch every usable episode, which the rows do not repeat."""
    rows: list[dict[str, Any]]
    """What `manipkit.report` returns of each episode, worst first."""


def rank_episodes(summary: DatasetSummary, fitness: Fitness) -> Ranking:
    """Put the spoiled episodes first, then those with other findings, the unsolved, and those that stand out."""
    indices = summary.dataset.episodes.index
    own_codes, common_codes = _findings_of_episodes(summary, fitness)
    columns = _measure_columns(summary)
    pose_excess, outliers = _pose_outliers(summary)
    is_unsolved = _is_unsolved(summary)
    is_spoiled = np.isin(indices, list(fitness.spoiled))
    finding_counts = np.array([len(codes) for codes in own_codes])

    excesses = np.stack([pose_excess, *(column.excess for column in columns.values())])
    standing_out = np.where(excesses > _STANDS_OUT, excesses, 0).sum(axis=0)
    keys = [is_spoiled, finding_counts, is_unsolved, standing_out, *_lack_of_skill(summary), excesses.sum(axis=0)]
    worst_first = np.lexsort([-np.asarray(key, float) for key in reversed(keys)]).tolist()

    values = {name: [_or_none(value) for value in column.values.tolist()] for name, column in columns.items()}
    rows = []
    for row in worst_first:
        reasons = ["unsolved"] if is_unsolved[row] else []
        if standing_out[row]:
            reasons += [name for name, column in columns.items() if column.excess[row] > _STANDS_OUT]
        rows.append(
            {
                "episode": int(indices[row]),
                "spoiled": bool(is_spoiled[row]),
                "findings": own_codes[row],
                **{name: values[name][row] for name in columns},
                "outlier": outliers.get(row),
                "stands_out": reasons + (["outlier"] if row in outliers else []),
            }
        )
    is_ordinary = ~is_spoiled & (finding_counts == 0) & ~is_unsolved & (standing_out == 0)
    return Ranking(worst_first, is_ordinary, common_codes, rows)


def _findings_of_episodes(summary: DatasetSummary, fitness: Fitness) -> tuple[list[list[str]], list[str]]:
    """Give the codes that each episode has, and apart from them those that all have."""
    indices = summary.dataset.episodes.index
    episodes_by_code: dict[str, set[int]] = {}
    for finding in summary.inspection.findings:
        if finding.severity != "note" and finding not in fitness.fixed:
            episodes_by_code.setdefault(finding.code, set()).update(finding.episodes)

    own_codes: list[list[str]] = [[] for _ in indices]
    common_codes = []
    is_usable = ~np.isin(indices, list(fitness.spoiled))
    for code, episodes in episodes_by_code.items():
        is_touched = np.isin(indices, list(episodes))
        if is_touched.all() or (is_touched[is_usable].all() and is_usable.sum() > 1):
            common_codes.append(code)
            continue
        for row in np.flatnonzero(is_touched):
            own_codes[row].append(code)
    return own_codes, common_codes


def _measure_columns(summary: DatasetSummary) -> dict[str, Column]:
    robot = summary.inspection.robot
    seconds = summary.dataset.episodes.length / summary.dataset.fps
    idle_share = np.full(len(seconds), np.nan)
    tracking_error = np.full(len(seconds), np.nan)
    if robot is not None:
        rows = _table_rows(summary, robot.sketch.indices)
        idle_share[rows] = (robot.idle.at_start + robot.idle.at_end) / robot.sketch.lengths
        if robot.joints is not None and not robot.joints.is_gripper.all():
            tracking_error[rows] = root_mean_square(robot.joints.rms_error[~robot.joints.is_gripper].T)
    jerk = _relative_jerk(summary)

    def excess(values: np.ndarray, least_deviation: float) -> np.ndarray:
        return _deviations_from_median(summary, values[None], np.array([[least_deviation]]))[0]

    return {
        "seconds": Column(seconds, np.abs(excess(np.log(seconds), _LEAST_LOG_DEVIATION))),
        "idle_share": Column(idle_share, excess(idle_share, _LEAST_IDLE_DEVIATION).clip(0)),
        "jerk": Column(jerk, excess(np.log(jerk), _LEAST_LOG_DEVIATION).clip(0)),
        "tracking_error": Column(tracking_error, excess(np.log(tracking_error), _LEAST_LOG_DEVIATION).clip(0)),
    }


def _relative_jerk(summary: DatasetSummary) -> np.ndarray:
    """Give each episode's jerk as a multiple of the median, in the state or the action, whichever has more."""
    ratios = np.full(len(summary.dataset.episodes), np.nan)
    sketch = summary.sketch
    for trace in sketch.traces if sketch else ():
        jerks = summary.rows.jerks[trace.feature]
        totals = (jerks / _scale_of(trace)[: len(jerks)]).sum(axis=0)
        if (totals > 0).any():
            ratios = np.fmax(ratios, totals / np.median(totals[totals > 0]))
    return ratios


def _pose_outliers(summary: DatasetSummary) -> tuple[np.ndarray, dict[int, str]]:
    """Give the (episodes,) largest deviation of a first or a mean state, and describe those that stand out."""
    largest = np.zeros(len(summary.dataset.episodes))
    descriptions: dict[int, str] = {}
    sketch = summary.sketch
    if sketch is None:
        return largest, descriptions
    trace = sketch.traces[0]
    for verb, all_sketched in (("starts at", trace.points[..., 0]), ("averages", trace.moments.mean)):
        # Fingers begin and end as the last episode left them.
        sketched = np.where(is_named_as_gripper(trace.names)[:, None], 0, all_sketched)
        values = np.full((len(sketched), len(largest)), np.nan)
        values[:, _table_rows(summary, sketch.indices)] = sketched
        deviations = np.abs(_deviations_from_median(summary, values, _LEAST_POSE_DEVIATION * _scale_of(trace)))
        usual = np.median(sketched, axis=1)
        for row in np.flatnonzero(deviations.max(axis=0) > np.maximum(largest, _STANDS_OUT)).tolist():
            place = deviations[:, row].argmax()
            descriptions[row] = f"{trace.names[place]} {verb} {values[place, row]:.3g}, not {usual[place]:.3g}"
        largest = np.maximum(largest, deviations.max(axis=0))
    return largest, descriptions


def _deviations_from_median(summary: DatasetSummary, values: np.ndarray, least_deviation: np.ndarray) -> np.ndarray:
    """Standardise (quantities, episodes) values among the episodes of each task. An unknown value gives 0."""
    deviations = np.zeros(values.shape)
    tasks = np.array(summary.episode_tasks or [""] * values.shape[1])
    for task in np.unique(tasks):
        is_known = (tasks == task) & np.isfinite(values).all(axis=0)
        if is_known.sum() >= _FEWEST_EPISODES:
            distances = values[:, is_known] - np.median(values[:, is_known], axis=1, keepdims=True)
            spread = _DEVIATION_PER_MEDIAN_DISTANCE * np.median(np.abs(distances), axis=1, keepdims=True)
            deviations[:, is_known] = distances / np.maximum(spread, least_deviation)
    return deviations


def _scale_of(trace: Trace) -> np.ndarray:
    """Give the (width, 1) size of a large motion. A value that only trembles gets that of the busy ones."""
    deviations = np.median(trace.moments.std, axis=1, keepdims=True)
    scale = np.maximum(deviations, np.quantile(deviations, _BUSY_QUANTILE))
    return np.where(scale > 0, scale, np.inf)


def _is_unsolved(summary: DatasetSummary) -> np.ndarray:
    if summary.outcomes:
        return np.logical_not([outcome["solved"] for outcome in summary.outcomes])
    succeeded = summary.rows.measures.get("succeeded")
    # Many datasets have the column, and never fill it in.
    if succeeded is not None and (succeeded == 1).any():
        return succeeded == 0
    return np.zeros(len(summary.dataset.episodes), bool)


def _lack_of_skill(summary: DatasetSummary) -> list[np.ndarray]:
    """Give (episodes,) keys that are larger where the task itself says that an episode went less well."""
    keys = []
    if summary.outcomes:
        keys.append(np.array([outcome["length"] for outcome in summary.outcomes]))
    if "best_reward" in summary.rows.measures:
        keys.append(-summary.rows.measures["best_reward"])
    return keys


def _table_rows(summary: DatasetSummary, indices: np.ndarray) -> np.ndarray:
    listed = summary.dataset.episodes.index
    order = np.argsort(listed, kind="stable")
    return order[np.searchsorted(listed, indices, sorter=order)]


def _or_none(value: float) -> float | None:
    return value if np.isfinite(value) else None
