"""Describes the dataset that a tool writes: which episodes it takes from which datasets, and in what form."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from manipkit.datasets.manifest import read_manifest
from manipkit.datasets.reader.dataset import Dataset
from manipkit.editing.plan import Plan
from manipkit.runtime.errors import UsageError


@dataclass
class Output:
    """The episodes of one or more plans, end to end, as one dataset.

    A *source name* is a feature's name in the datasets that are read.
    """

    plans: Sequence[Plan]
    layout: str
    """The LeRobot version to write."""
    new_names: Mapping[str, str] = field(default_factory=dict)
    """The name of each feature that is renamed, by its source name."""
    dropped_features: frozenset[str] = frozenset()
    """The source names of the features that are left out."""
    factors: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The (width,) factors that convert a feature's values to other units, by its source name."""
    codec: str | None = None
    """The codec that all colour videos must have. With None, videos keep theirs wherever the layout allows that."""
    robot_type: str | None = None
    """What replaces the sources' `robot_type`."""
    modality: Mapping[str, Any] | None = None
    """The content of GR00T's `meta/modality.json`, if that is written afresh."""
    is_repair: bool = False
    """Whether the source is in doubt, so that its cameras' statistics are measured again, and a log is kept."""

    def __post_init__(self) -> None:
        first_episodes = np.cumsum([0, *(len(plan.kept) for plan in self.plans)])[:-1].tolist()
        self.plans = [
            replace(plan, first_episode=first) for plan, first in zip(self.plans, first_episodes, strict=True)
        ]

    @property
    def template(self) -> Dataset:
        """The first source, whose declarations and card the output starts from."""
        return self.plans[0].dataset

    @cached_property
    def features(self) -> dict[str, str]:
        """The output's name for each of its features, by the source name."""
        names = [name for name in self.template.info.features if name not in self.dropped_features]
        return {name: self.new_names.get(name, name) for name in names}

    @cached_property
    def lengths(self) -> np.ndarray:
        """The (episodes,) lengths of the output's episodes, in frames."""
        return np.concatenate([plan.lengths for plan in self.plans])

    @property
    def is_merged(self) -> bool:
        """Whether there are several sources."""
        return len(self.plans) > 1

    @property
    def keeps_form(self) -> bool:
        """Whether the output has the layout, the paths and the features of its only source."""
        changes_features = self.new_names or self.dropped_features or self.factors
        changes_form = changes_features or self.codec or self.robot_type or self.layout != self.template.layout
        return not (self.is_merged or changes_form)

    @property
    def changes_rows(self) -> bool:
        """Whether the output has other rows than any one source."""
        return self.is_merged or self.plans[0].loses_rows

    @property
    def is_same_data(self) -> bool:
        """Whether the output holds just what its only source holds, under the same names and numbers."""
        return self.keeps_form and not self.changes_rows and not self.plans[0].renumbers_episodes

    @cached_property
    def has_replay_files_of_source(self) -> bool:
        """Whether the source's replay files fit the output as they are. None may hold an episode that is gone."""
        if not self.is_same_data:
            return False
        with contextlib.suppress(UsageError, OSError):
            return read_manifest(self.template.root).episodes <= len(self.lengths)
        return True

    @property
    def states_origins(self) -> bool:
        """Whether the episode table says where each episode came from. A repair that keeps them all need not."""
        return self.changes_rows if self.is_repair else not self.is_same_data

    @cached_property
    def tasks(self) -> list[str]:
        """The text of each task, in the order of `task_index`. A merge lists a text once."""
        texts = [text for plan in self.plans for text in plan.tasks.values()]
        return list(dict.fromkeys(texts)) if self.is_merged else texts

    def task_indices(self, plan: Plan) -> dict[int, int]:
        """Map each `task_index` in a source's rows to that of the same task in the output."""
        if not self.is_merged:
            return {old_index: index for index, old_index in enumerate(plan.tasks)}
        index_by_text = {text: index for index, text in enumerate(self.tasks)}
        return {old_index: index_by_text[text] for old_index, text in plan.tasks.items()}

    def with_new_names(self, by_source_name: Mapping[str, Any]) -> dict[str, Any]:
        """Rename the keys of a dict that is keyed by features, and leave out those of dropped features."""
        kept = {name: value for name, value in by_source_name.items() if name not in self.dropped_features}
        return {self.new_names.get(name, name): value for name, value in kept.items()}
