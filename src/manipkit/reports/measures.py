"""Defines the measures: the quantities, with one value for each episode, that a report plots and compares.

Any dataset has the measures of its rows. An evaluation, or a dataset that manipkit recorded, has an *outcome* for each
episode, such as whether and when it was solved. If both sides have outcomes, their measures are the ones compared.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.rows import Block
from manipkit.world.observer import Arrays

START_STATE_PREFIX = "start "
"""The measure of a state dimension's first value is named with this prefix, and then the dimension's name."""

_REWARD_FEATURE = "next.reward"
_SUCCESS_FEATURE = "next.success"
# With many more measures, the threshold would lie below the smallest p-value that the permutations can give.
_MAX_COMPARED_DIMENSIONS = 64
_OUTCOME_KEYS_NOT_MEASURED = ("seed", "length", "releases")


class RowValues(NamedTuple):
    """The values that the measures need of a block of rows. Each is None if the dataset has no such feature."""

    state: np.ndarray | None
    """(dimensions, rows)"""
    speed: np.ndarray | None
    """(rows,) the norm of the state's change since the last row, per second. It is NaN in an episode's first row."""
    action: np.ndarray | None
    """(dimensions, rows)"""
    reward: np.ndarray | None
    """(rows,)"""
    success: np.ndarray | None
    """(rows,) which is 1 where the task counts as done, and 0 elsewhere."""


def row_values(dataset: Dataset, block: Block) -> RowValues:
    """Pick the values that the measures need out of a block, as float64."""
    values: dict[str | None, np.ndarray] = {}
    for name in (dataset.state, dataset.action, _REWARD_FEATURE, _SUCCESS_FEATURE):
        if name is not None and name in block.values:
            values[name] = block.values[name].astype(np.float64)

    state = values.get(dataset.state)
    speed = None
    if state is not None:
        speed = np.linalg.norm(np.diff(state, prepend=0), axis=0) * dataset.fps
        speed[block.starts] = np.nan
    return RowValues(
        state=state,
        speed=speed,
        action=values.get(dataset.action),
        reward=_first_dimension(values.get(_REWARD_FEATURE)),
        success=_first_dimension(values.get(_SUCCESS_FEATURE)),
    )


def row_measures(dataset: Dataset, block: Block, values: RowValues) -> Arrays:
    """Measure the episodes of a block by their rows.

    Returns:
        The (episodes in the block,) values of each measure, by name, in the units of the dataset's features.
    """
    measures: Arrays = {"length": block.lengths}
    if values.success is not None:
        measures["succeeded"] = block.sum_per_episode(values.success) > 0
    if values.reward is not None:
        measures["best_reward"] = np.fmax.reduceat(values.reward, block.starts)
    if values.speed is not None:
        steps = np.maximum(block.lengths - 1, 1)
        measures["mean_speed"] = block.sum_per_episode(np.nan_to_num(values.speed)) / steps

    if values.state is not None:
        for index, label in enumerate(_compared_dimensions(dataset, dataset.state)):
            measures[f"{START_STATE_PREFIX}{label}"] = values.state[index, block.starts]

    if values.action is not None:
        mean_actions = block.sum_per_episode(values.action) / block.lengths
        for index, label in enumerate(_compared_dimensions(dataset, dataset.action)):
            measures[f"mean action {label}"] = mean_actions[index]
        # The means alone cannot tell actions that are stuck at zero from actions that are centred on zero.
        squared_distances = np.square(values.action - block.repeat_per_row(mean_actions)).sum(axis=0)
        measures["action_spread"] = np.sqrt(block.sum_per_episode(squared_distances) / block.lengths)
    return measures


def outcome_measures(outcomes: Sequence[dict[str, Any]], release_reasons: Sequence[str] = ()) -> Arrays:
    """Turn the outcomes of some episodes into measures.

    Args:
        outcomes: A row for each episode, as in an evaluation's `per_episode`.
        release_reasons: Reasons for which the Push-T expert ends a push. Each one's count becomes a measure.

    Returns:
        The (episodes,) values of each measure that every episode has, by name. The step of an event that never happened
        is NaN.
    """
    measures = {}
    for name in outcomes[0]:
        # The episodes of a dataset that another release extended may differ in their keys.
        is_in_every_outcome = all(name in outcome for outcome in outcomes)
        if is_in_every_outcome and name not in _OUTCOME_KEYS_NOT_MEASURED:
            measures[name] = np.array([outcome[name] for outcome in outcomes], float)
    for reason in release_reasons:
        counts = [outcome.get("releases", []).count(reason) for outcome in outcomes]
        measures[f"releases: {reason}"] = np.array(counts, float)
    return measures


def _first_dimension(values: np.ndarray | None) -> np.ndarray | None:
    return None if values is None else values[0]


def _compared_dimensions(dataset: Dataset, feature: str | None) -> list[str]:
    assert feature is not None
    return dataset.info.features[feature].dimension_names(_MAX_COMPARED_DIMENSIONS)
