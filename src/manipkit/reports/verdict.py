"""Decides whether a report accepts a dataset, which sets the exit status."""

from dataclasses import dataclass
from typing import Literal

from manipkit.reports import acceptance
from manipkit.reports.fitness import ALL_ACTIONS_ZERO
from manipkit.reports.reference import PairedMeasures
from manipkit.reports.summary import DatasetSummary


@dataclass(frozen=True)
class Verdict:
    """A report's conclusion."""

    name: Literal["invalid", "valid", "rejected", "too few to tell", "accepted"]
    reason: str
    """A sentence or two on why the conclusion was reached."""

    @property
    def ok(self) -> bool:
        """Whether the dataset passed validation, and the comparison if one was asked for."""
        return self.name in ("valid", "accepted")


def decide_verdict(
    summary: DatasetSummary, paired: PairedMeasures | None, comparisons: list[acceptance.Comparison]
) -> Verdict:
    """Judge a dataset by the validator's findings, and then by how it compares with its reference.

    Args:
        summary: The dataset's findings and measures.
        paired: The measures of the dataset and of its reference, or None if it was not compared with one.
        comparisons: The result of `acceptance.compare` for those measures.
    """
    if summary.errors:
        distinct_codes = dict.fromkeys(finding["code"] for finding in summary.errors)
        return Verdict("invalid", f"The dataset has errors: {', '.join(distinct_codes)}.")
    if summary.has_only_zero_actions:
        return Verdict("invalid", ALL_ACTIONS_ZERO)
    if paired is None:
        return Verdict("valid", "Validation found no errors.")

    measure_count = len(comparisons)
    shifted_count = sum(comparison.shifted for comparison in comparisons)
    if shifted_count:
        return Verdict("rejected", f"{shifted_count} of the {measure_count} measures shifted from the reference.")

    # Finding no shift means little unless the test had the power to find one.
    any_measure = comparisons[0].measure
    episodes = len(paired.sample[any_measure])
    reference_episodes = len(paired.reference[any_measure])
    gap = acceptance.detectable_gap(episodes, reference_episodes, measure_count)
    if gap > acceptance.MAX_UNDETECTED_GAP:
        return Verdict(
            "too few to tell",
            f"With {episodes:,} episodes against {reference_episodes:,} of the reference, even a large shift "
            f"could go unnoticed. Use at least {acceptance.episodes_needed(measure_count)} episodes on each side.",
        )
    return Verdict(
        "accepted",
        f"None of the {measure_count} measures shifted from the reference. "
        f"The test would have detected a gap of {gap:.2f} between a measure's two cumulative distributions.",
    )
