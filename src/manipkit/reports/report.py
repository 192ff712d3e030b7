"""`manipkit report`."""

import dataclasses
import os
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from manipkit.core.paths import output_file, refuse_inside, write_atomically
from manipkit.core.progress import Progress, silent
from manipkit.datasets.hub import dataset_name, dataset_path
from manipkit.reports import acceptance
from manipkit.reports.digest import Digest, digest_of
from manipkit.reports.plots import plots
from manipkit.reports.reference import pair_with
from manipkit.reports.strips import strips


def report(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    against: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write one self-contained HTML page about a dataset, and hold it against an evaluation or another dataset.

    Returns the page's `path`, a row of `comparisons` for each measure, `ok`: whether none of them shifted, and any
    `differences` between the two set-ups.
    """
    path, root = output_file(out, ".html"), dataset_path(dataset)
    refuse_inside(path, root)
    # Damaged values are left out of the plots. Naming them is the validator's job.
    with np.errstate(all="ignore"):
        digest = digest_of(root, progress)
        pairing = None if against is None else pair_with(digest, dataset_path(against), progress)
        comparisons = acceptance.compare(pairing.sample, pairing.reference) if pairing else []
        figures = plots(digest, pairing)
    source = resources.files("manipkit.reports").joinpath("page.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).render(
        name=dataset_name(digest.dataset.root),
        facts=_facts(digest),
        pairing=pairing,
        comparisons=comparisons,
        method=acceptance.METHOD,
        plots=figures,
        strips=strips(digest),
    )
    write_atomically(path, page.encode("utf-8", errors="replace"))
    rows = [dataclasses.asdict(comparison) for comparison in comparisons]
    ok, differences = not any(row["shifted"] for row in rows), pairing.differences if pairing else []
    return {"ok": ok, "path": str(path), "comparisons": rows, "differences": differences}


def _facts(digest: Digest) -> dict[str, str]:
    dataset, frames = digest.dataset, int(digest.measures["length"].sum())
    facts = {
        "Episodes": f"{len(dataset.episodes):,}",
        "Frames": f"{frames:,} at {dataset.fps:g} a second",
        "Layout": "lewm" if dataset.layout == "lewm" else f"LeRobot {dataset.layout}",
    }
    if digest.manifest:
        recipe, steps = digest.manifest.recipe, [row["solved_step"] for row in digest.outcomes if row["solved"]]
        median = f", in a median of {np.median(steps):g} steps" if steps else ""
        facts["Solved"] = f"{len(steps) / len(digest.outcomes):.1%}{median}"
        return facts | {"Task": recipe.task, "Policy": recipe.policy, "Seed": recipe.seed}
    if "succeeded" in digest.measures:
        facts["Succeeded"] = f"{digest.measures['succeeded'].mean():.1%}"
    return facts | {"Robot": str(dataset.stated.get("robot_type") or "not stated")}
