"""What a report concludes."""

from dataclasses import dataclass
from typing import Literal

from manipkit.reports import acceptance
from manipkit.reports.digest import Digest
from manipkit.reports.reference import Pairing


@dataclass(frozen=True)
class Verdict:
    """A conclusion in a word or a few, and a sentence or two on why."""

    name: Literal["invalid", "valid", "rejected", "too few to tell", "accepted"]
    reason: str

    @property
    def ok(self) -> bool:
        """Whether the dataset passed all that was asked."""
        return self.name in ("valid", "accepted")


def judge(digest: Digest, pairing: Pairing | None, comparisons: list[acceptance.Comparison]) -> Verdict:
    """Judge a dataset by its findings, and then by its comparisons with a reference, if it has one."""
    if digest.errors:
        codes = dict.fromkeys(finding["code"] for finding in digest.errors)
        return Verdict("invalid", f"The dataset has errors: {', '.join(codes)}.")
    if digest.dataset.action and not digest.has_nonzero_action:
        return Verdict("invalid", "Every action is zero, so a policy could learn nothing from the dataset.")
    if pairing is None:
        return Verdict("valid", "Validation found no errors.")

    measures = len(comparisons)
    shifted = sum(comparison.shifted for comparison in comparisons)
    if shifted:
        return Verdict("rejected", f"{shifted} of {measures} measures shifted.")

    # Finding no shift means little unless a shift would have been found.
    episodes = len(pairing.sample[comparisons[0].measure])
    reference_episodes = len(pairing.reference[comparisons[0].measure])
    gap = acceptance.detectable_gap(episodes, reference_episodes, measures)
    if gap > acceptance.LARGEST_UNSEEN_GAP:
        return Verdict(
            "too few to tell",
            f"With {episodes:,} episodes against {reference_episodes:,}, even a large shift could go unseen. "
            f"Use at least {acceptance.episodes_needed(measures)} of each.",
        )
    return Verdict("accepted", f"None of {measures} measures shifted. A gap of {gap:.2f} would have shown.")
