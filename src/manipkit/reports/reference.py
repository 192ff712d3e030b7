"""What a sample is held against: an evaluation's report, or another dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic

from manipkit.core.errors import UsageError
from manipkit.core.json_files import read_model
from manipkit.core.progress import Progress
from manipkit.datasets.hub import dataset_name
from manipkit.reports.acceptance import outcome_measures
from manipkit.reports.digest import Digest, digest_of
from manipkit.tasks.stored import differing_settings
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


def pair_with(digest: Digest, path: Path, progress: Progress) -> Pairing:
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give a report of `manipkit eval`, or a dataset.")
    if path.is_dir():
        other = digest_of(path, progress)
        if not (digest.manifest and other.manifest):
            return Pairing(dataset_name(path), digest.measures, other.measures, [])
        set_up, outcomes = other.manifest.recipe.model_dump(), other.outcomes
    else:
        set_up = read_model(path, _Evaluation, "Give a file that `manipkit eval --report` wrote.").model_dump()
        outcomes = set_up["per_episode"]
    if not digest.manifest:
        raise UsageError(
            f"{digest.dataset.root} is not a recording of one of manipkit's tasks, so it lacks the measures of "
            "an evaluation. Hold it against another dataset."
        )
    own = digest.manifest.recipe.model_dump()
    if own["task"] != set_up["task"]:
        raise UsageError(f"{path} is of the task {set_up['task']}, and the dataset of {own['task']}.")
    played = (each["settings"] | {key: each[key] for key in ("policy", "max_episode_steps")} for each in (own, set_up))
    differences = [f"{key}: {mine} against {theirs}" for key, mine, theirs in differing_settings(own["task"], *played)]
    reasons = sorted({reason for row in (*digest.outcomes, *outcomes) for reason in row["releases"]})
    return Pairing(
        dataset_name(path), outcome_measures(digest.outcomes, reasons), outcome_measures(outcomes, reasons), differences
    )
