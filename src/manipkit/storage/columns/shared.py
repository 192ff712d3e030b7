"""Lays the vectors of several tasks out in the same columns, since every row of a dataset has the same features."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from manipkit.datasets.manifest import Feature
from manipkit.storage.derivation import as_column
from manipkit.world.episode import Derived


class SharedColumns:
    """A dataset's vectors. Each has every dimension that any task gives it, and is zero in those that a task lacks.

    Args:
        features_by_task: Each task's own vectors by column name, under the task's name.

    Attributes:
        features: The dataset's vectors, by column name.
    """

    def __init__(self, features_by_task: Mapping[str, Mapping[str, Feature]]) -> None:
        self._features_by_task = features_by_task
        self.features: dict[str, Feature] = {}
        for own_features in features_by_task.values():
            for column, feature in own_features.items():
                self.features[column] = _union(self.features.get(column, feature), feature)

    def widen(self, task: str, derived: Derived) -> Derived:
        """Give what a task derived of an episode, with the dataset's columns in place of the task's own."""
        own_features = self._features_by_task[task]
        if list(own_features.items()) == list(self.features.items()):
            return derived

        steps = len(derived.columns["next.reward"])
        widened = {}
        for column, feature in self.features.items():
            dimensions = _dimensions(feature)
            values = np.zeros((steps, len(dimensions)))
            if column in own_features:
                places = [dimensions.index(name) for name in _dimensions(own_features[column])]
                values[:, places] = derived.columns[column].reshape(steps, -1)
            widened[column] = as_column(values)
        outcomes = {column: values for column, values in derived.columns.items() if column not in widened}
        return replace(derived, columns=widened | outcomes)


def _union(first: Feature, second: Feature) -> Feature:
    if first == second:
        return first
    names = tuple(dict.fromkeys([*_dimensions(first), *_dimensions(second)]))
    return Feature(shape=(len(names),), names=names)


def _dimensions(feature: Feature) -> tuple[str, ...]:
    return feature.names or tuple(str(index) for index in range(np.prod(feature.shape, dtype=int)))
