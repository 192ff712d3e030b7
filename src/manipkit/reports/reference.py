"""What a sample is held against: an evaluation's report, or another dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic

from manipkit.datasets.hub import dataset_name
from manipkit.files.json_files import read_model
from manipkit.files.local_paths import without_local_paths
from manipkit.reports.acceptance import outcome_measures
from manipkit.reports.digest import Digest, digest_of
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.storage.tasks import differing_settings
from manipkit.validation.inspection import Options
from manipkit.world.task import Arrays


class _Outcome(pydantic.BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, float | None]

    solved: bool
    releases: list[str]


class _Evaluation(pydantic.BaseModel):
    task: str
    settings: dict[str, Any]
    max_episode_steps: int
    policy: str
    per_episode: list[_Outcome] = pydantic.Field(min_length=1)

    @pydantic.model_validator(mode="after")
    def _rows_agree(self) -> "_Evaluation":
        if len({frozenset(row.model_fields_set) for row in self.per_episode}) > 1:
            raise ValueError("its episodes do not all have the same keys")
        return self


@dataclass(frozen=True)
class Pairing:
    """The same measures of both."""

    name: str
    sample: Arrays
    reference: Arrays
    differences: list[str]
    """In how the two were set up."""


def pair_with(digest: Digest, path: Path, options: Options) -> Pairing:
    """Read the evaluation or the dataset at `path`, and line its measures up with those of `digest`."""
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give a report of `manipkit eval`, or a dataset.")
    if path.is_dir():
        other = digest_of(path, options)
        if other.errors:
            raise IntegrityError(f"{path} cannot serve as a reference. {other.errors[0]['message']}")
        if not (digest.manifest and other.manifest):
            return _pair_rows(digest, other)
        set_up = other.manifest.recipe.model_dump()
        outcomes = other.outcomes
    else:
        set_up = read_model(path, _Evaluation, "Give a file that `manipkit eval --report` wrote.").model_dump()
        outcomes = set_up["per_episode"]
    if not digest.manifest:
        cause = digest.lacks_outcomes_because or "it is not a recording of one of manipkit's tasks"
        raise UsageError(
            f"{digest.dataset.root} lacks the measures of an evaluation, because {cause}. "
            "Hold it against another dataset."
        )

    own_set_up = digest.manifest.recipe.model_dump()
    if own_set_up["task"] != set_up["task"]:
        raise UsageError(f"{path} is of the task {set_up['task']}, and the dataset of {own_set_up['task']}.")
    reasons = sorted({reason for row in (*digest.outcomes, *outcomes) for reason in row["releases"]})
    return Pairing(
        dataset_name(path),
        outcome_measures(digest.outcomes, reasons),
        outcome_measures(outcomes, reasons),
        _differences(own_set_up, set_up),
    )


def _pair_rows(digest: Digest, other: Digest) -> Pairing:
    differences = []
    unmatched = sorted(digest.measures.keys() ^ other.measures.keys())
    if unmatched:
        differences.append(f"their features, so these measures were not compared: {', '.join(unmatched)}")
    return Pairing(dataset_name(other.dataset.root), digest.measures, other.measures, differences)


def _differences(own_set_up: dict[str, Any], other_set_up: dict[str, Any]) -> list[str]:
    """Describe each setting that differs. A page gets shared, so it shows no local path."""
    rows = differing_settings(own_set_up["task"], _as_played(own_set_up), _as_played(other_set_up))
    return [without_local_paths(f"{key}: {mine} against {theirs}") for key, mine, theirs in rows]


def _as_played(set_up: dict[str, Any]) -> dict[str, Any]:
    return set_up["settings"] | {"policy": set_up["policy"], "max_episode_steps": set_up["max_episode_steps"]}
