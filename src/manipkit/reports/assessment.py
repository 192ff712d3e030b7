"""Works out everything that a report says of a dataset."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from manipkit.datasets.hub import dataset_name
from manipkit.reports import acceptance
from manipkit.reports.fitness import Fitness, judge_fitness
from manipkit.reports.ranking import Ranking, rank_episodes
from manipkit.reports.reference import PairedMeasures, pair_with_reference, read_reference_dataset
from manipkit.reports.side_by_side import JointPair, pair_joints
from manipkit.reports.summary import DatasetSummary, summarize_dataset
from manipkit.reports.verdict import Verdict, decide_verdict
from manipkit.reports.workspace import Workspace, measure_workspace
from manipkit.validation.inspection import InspectionOptions


@dataclass
class Assessment:
    """The content of a report. A part is None or empty if the dataset, or its reference, lacks what it needs."""

    summary: DatasetSummary
    findings: list[dict[str, Any]]
    fitness: Fitness
    ranking: Ranking | None = None
    workspace: Workspace | None = None

    reference_name: str | None = None
    paired: PairedMeasures | None = None
    comparisons: list[acceptance.Comparison] = field(default_factory=list)
    joints: list[JointPair] = field(default_factory=list)
    reference_workspace: Workspace | None = None

    @property
    def verdict(self) -> Verdict:
        """Whether the dataset is accepted."""
        return decide_verdict(self.summary, self.paired, self.comparisons)


def assess(root: Path, reference_path: Path | None, options: InspectionOptions) -> Assessment:
    """Validate and measure the dataset in the folder `root`, and compare it with a reference if there is one."""
    summary = summarize_dataset(root, options)
    assessment = Assessment(summary, summary.findings, judge_fitness(summary, options.tolerance_s))
    if not summary.is_open:
        return assessment
    assessment.ranking = rank_episodes(summary, assessment.fitness)
    assessment.workspace = measure_workspace(summary, assessment.fitness.spoiled)
    if reference_path is None:
        return assessment

    assessment.reference_name = dataset_name(reference_path)
    reference = read_reference_dataset(reference_path, options)
    if reference is not None:
        assessment.joints = pair_joints(summary, reference)
        assessment.reference_workspace = measure_workspace(reference, spoiled=set())
    # A dataset with errors is not tested, since no likeness to a reference could make up for them.
    if not summary.errors:
        assessment.paired = pair_with_reference(summary, reference_path, reference)
        assessment.comparisons = acceptance.compare(assessment.paired.sample, assessment.paired.reference)
    return assessment
