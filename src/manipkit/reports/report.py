"""`manipkit report`: write an HTML page about a dataset, and accept or reject the dataset as a sample."""

import dataclasses
import os
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from manipkit.datasets.hub import dataset_name, dataset_path
from manipkit.files.local_paths import without_local_paths
from manipkit.files.paths import check_outside_dataset, output_file, write_atomically
from manipkit.recording.card import dataset_title
from manipkit.reports import acceptance
from manipkit.reports.acceptance import Comparison
from manipkit.reports.plots import Plot, draw_plots
from manipkit.reports.reference import PairedMeasures, pair_with_reference
from manipkit.reports.strips import FrameStrip, make_frame_strips
from manipkit.reports.summary import DatasetSummary, summarize_dataset
from manipkit.reports.verdict import Verdict, decide_verdict
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress, no_progress
from manipkit.validation import TIMESTAMP_TOLERANCE_S
from manipkit.validation.inspection import InspectionOptions


def report(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    against: str | os.PathLike[str] | None = None,
    contract: str | os.PathLike[str] | None = None,
    tolerance: float = TIMESTAMP_TOLERANCE_S,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Validate a dataset, write one self-contained HTML page about it, and compare it with a reference if given one.

    Args:
        dataset: The folder of a LeRobot or lewm dataset, or `hf://owner/name`.
        out: The HTML file to write.
        against: The reference that the dataset should behave like: a report that `eval` wrote, or another dataset.
        contract: A file of your features' shapes, ranges and masks, as for `validate`.
        tolerance: How far a timestamp may be off, in seconds.
        workers: How many processes validate the dataset. The default is one for each core.
        progress: Called with the current activity, the amount done and the total.

    Returns:
        A dict with these keys:

        - `verdict`: `invalid`, `valid`, `rejected`, `too few to tell` or `accepted`.
        - `reason`: why the verdict was reached.
        - `ok`: whether the verdict is `valid` or `accepted`.
        - `path`: where the page was written.
        - `findings`: what the validator found.
        - `comparisons`: the result of the test of each measure against the reference.
        - `differences`: how the set-ups of the dataset and the reference differ.

    Raises:
        UsageError: `out` cannot be written, the dataset's rows cannot be read, or the reference does not fit it.
        IntegrityError: The reference is a dataset that has errors.
    """
    page_path = output_file(out, ".html")
    root = dataset_path(dataset)
    check_outside_dataset(page_path, root)
    reference_path = None
    if against is not None:
        reference_path = dataset_path(against)
        check_outside_dataset(page_path, reference_path)
    options = InspectionOptions.from_arguments(contract, tolerance, workers, progress)

    paired = None
    comparisons = []
    # Damaged values need no warnings: they are left out of the plots, and the findings name them.
    with np.errstate(all="ignore"):
        summary = summarize_dataset(root, options)
        # A dataset with errors is not compared, since no likeness to a reference could make up for them.
        if reference_path is not None and not summary.errors:
            paired = pair_with_reference(summary, reference_path, options)
            comparisons = acceptance.compare(paired.sample, paired.reference)
        plots = draw_plots(summary, paired)
    verdict = decide_verdict(summary, paired, comparisons)

    page = _render_page(summary, verdict, paired, comparisons, plots)
    write_atomically(page_path, page.encode("utf-8", errors="replace"))
    return {
        "ok": verdict.ok,
        "verdict": verdict.name,
        "reason": verdict.reason,
        "path": str(page_path),
        "findings": summary.findings,
        "comparisons": [dataclasses.asdict(comparison) for comparison in comparisons],
        "differences": paired.differences if paired else [],
    }


def _render_page(
    summary: DatasetSummary,
    verdict: Verdict,
    paired: PairedMeasures | None,
    comparisons: list[Comparison],
    plots: list[Plot],
) -> str:
    """Fill in the page's template. A page gets shared, so it shows no local path."""
    source = resources.files("manipkit.reports").joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return template.render(
        name=dataset_name(summary.dataset.root),
        facts=_header_facts(summary),
        task_rows=_task_rows(summary),
        verdict=verdict,
        why_no_outcomes=without_local_paths(summary.why_no_outcomes or ""),
        findings=[finding | {"message": without_local_paths(finding["message"])} for finding in summary.findings],
        paired=paired,
        comparisons=comparisons,
        method=acceptance.METHOD_DESCRIPTION,
        plots=plots,
        strips_by_heading=_frame_strips_if_readable(summary),
    )


def _frame_strips_if_readable(summary: DatasetSummary) -> dict[str, list[FrameStrip]]:
    try:
        return make_frame_strips(summary)
    except UsageError:
        # The findings already say which video or image is damaged.
        if summary.errors:
            return {}
        raise


def _header_facts(summary: DatasetSummary) -> dict[str, str]:
    """List the facts under the page's title, by their labels."""
    dataset = summary.dataset
    frame_count = int(summary.measures["length"].sum())
    facts = {
        "Episodes": f"{len(dataset.episodes):,}",
        "Frames": f"{frame_count:,} at {dataset.fps:g} fps",
        "Layout": "lewm" if dataset.layout == "lewm" else f"LeRobot {dataset.layout}",
    }
    robot = dataset.raw_info.get("robot_type")
    if summary.manifest:
        recipe = summary.manifest.recipe
        facts["Solved"] = _describe_solved(summary.outcomes)
        facts["Task"] = dataset_title(recipe)
        if robot and robot != recipe.task_list:  # A task without an arm gives its own name.
            facts["Robot"] = str(robot)
        facts["Policy"] = f"{recipe.policy}, converted" if recipe.conversions else recipe.policy
        facts["Seed"] = recipe.seed
        return facts

    if "succeeded" in summary.measures:
        facts["Succeeded"] = f"{summary.measures['succeeded'].mean():.1%}"
    facts["Robot"] = str(robot or "not stated")
    return facts


def _task_rows(summary: DatasetSummary) -> list[tuple[str, int, str]]:
    """For each of several tasks, give its name, its number of episodes, and how many of them are solved."""
    if not summary.has_several_tasks:
        return []
    return [(task, len(outcomes), _describe_solved(outcomes)) for task, outcomes in summary.outcomes_by_task().items()]


def _describe_solved(outcomes: list[dict[str, Any]]) -> str:
    steps_to_solve = [outcome["solved_step"] for outcome in outcomes if outcome["solved"]]
    description = f"{len(steps_to_solve) / len(outcomes):.1%}"
    if steps_to_solve:
        description += f", in a median of {np.median(steps_to_solve):g} steps"
    return description
