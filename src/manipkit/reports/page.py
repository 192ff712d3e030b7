"""Fills in the report's page. A page gets shared, so it shows no local path."""

from functools import partial
from typing import Any

import numpy as np

from manipkit.datasets.hub import dataset_name
from manipkit.files.local_paths import without_local_paths
from manipkit.recording.card import dataset_title
from manipkit.reports import acceptance, figures
from manipkit.reports.assessment import Assessment
from manipkit.reports.embedding import render_template
from manipkit.reports.plots import draw_plot, draw_plots
from manipkit.reports.strips import make_frame_strips
from manipkit.reports.summary import DatasetSummary

_MAX_TABLE_ROWS = 10_000


def render_page(assessment: Assessment, commands: list[str | None]) -> str:
    """Give the page's HTML. `commands` holds the command line of each step that makes the dataset fit."""
    summary = assessment.summary
    findings = assessment.findings
    return render_template(
        "manipkit.reports",
        name=dataset_name(summary.root),
        assessment=assessment,
        steps=list(zip(assessment.fitness.steps, commands, strict=True)),
        findings=[finding | {"message": without_local_paths(finding["message"])} for finding in findings],
        skipped=summary.inspection.findings.skipped,
        why_no_outcomes=without_local_paths(summary.why_no_outcomes or ""),
        method=acceptance.METHOD_DESCRIPTION,
        max_table_rows=_MAX_TABLE_ROWS,
        **_contents(assessment),
    )


def _contents(assessment: Assessment) -> dict[str, Any]:
    """Give the parts of the page that need the dataset's metadata."""
    summary = assessment.summary
    if assessment.ranking is None:
        return {"facts": {}}
    contents: dict[str, Any] = {
        "facts": _header_facts(summary),
        "task_rows": _task_rows(summary),
        "plots": draw_plots(summary, assessment.paired),
        "strips_by_heading": make_frame_strips(summary, assessment.ranking),
    }
    if assessment.workspace is not None:
        draw_map = partial(figures.workspace_map, assessment.workspace, assessment.reference_workspace)
        contents["workspace_plot"] = draw_plot("Workspace", draw_map)
    if assessment.joints:
        contents["joint_plot"] = draw_plot("Joint by joint", partial(figures.joint_paths, assessment.joints))
    return contents


def _header_facts(summary: DatasetSummary) -> dict[str, str]:
    """List the facts under the page's title, by their labels."""
    dataset = summary.dataset
    frame_count = sum(dataset.episodes.length.tolist())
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

    if "succeeded" in summary.rows.measures:
        facts["Succeeded"] = f"{np.nanmean(summary.rows.measures['succeeded']):.1%}"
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
