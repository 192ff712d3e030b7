"""`manipkit report`."""

import dataclasses
import os
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from manipkit.datasets.hub import dataset_name, dataset_path
from manipkit.files.local_paths import without_local_paths
from manipkit.files.paths import output_file, refuse_inside, write_atomically
from manipkit.reports import acceptance
from manipkit.reports.digest import Digest, digest_of
from manipkit.reports.plots import plots
from manipkit.reports.reference import pair_with
from manipkit.reports.strips import Strip, strips
from manipkit.reports.verdict import judge
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress, silent
from manipkit.validation import TOLERANCE_S
from manipkit.validation.inspection import Options


def report(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    against: str | os.PathLike[str] | None = None,
    contract: str | os.PathLike[str] | None = None,
    tolerance: float = TOLERANCE_S,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Validate a dataset, write one self-contained HTML page about it, and accept or reject it as a sample.

    Args:
        dataset: The folder of a LeRobot or lewm dataset, or `hf://owner/name`.
        out: The page to write.
        against: A report of `eval`, or another dataset, that this one should behave like.
        contract: A file of your features' shapes, ranges and masks, as for `validate`.
        tolerance: How far a timestamp may be off, in seconds.
        workers: How many processes validate. The default is one a core.
        progress: Called as the work goes on.

    Returns:
        The `verdict`, its `reason`, and `ok`, which is true for `valid` and `accepted`. Also the page's `path`, the
        validator's `findings`, a row of `comparisons` for each measure, and any `differences` between the set-ups.
    """
    path = output_file(out, ".html")
    root = dataset_path(dataset)
    refuse_inside(path, root)
    reference = None if against is None else dataset_path(against)
    if reference:
        refuse_inside(path, reference)
    options = Options.read(contract, tolerance, workers, progress)

    # Damaged values are left out of the plots, and the findings name them.
    with np.errstate(all="ignore"):
        digest = digest_of(root, options)
        # No likeness to a reference could make up for an error.
        pairing = pair_with(digest, reference, options) if reference and not digest.errors else None
        comparisons = acceptance.compare(pairing.sample, pairing.reference) if pairing else []
        figures = plots(digest, pairing)
    verdict = judge(digest, pairing, comparisons)

    source = resources.files("manipkit.reports").joinpath("page.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).render(
        name=dataset_name(digest.dataset.root),
        facts=_facts(digest),
        verdict=verdict,
        lacks_outcomes_because=without_local_paths(digest.lacks_outcomes_because or ""),
        findings=[finding | {"message": without_local_paths(finding["message"])} for finding in digest.findings],
        pairing=pairing,
        comparisons=comparisons,
        method=acceptance.METHOD,
        plots=figures,
        strips=_readable_strips(digest),
    )
    write_atomically(path, page.encode("utf-8", errors="replace"))
    return {
        "ok": verdict.ok,
        "verdict": verdict.name,
        "reason": verdict.reason,
        "path": str(path),
        "findings": digest.findings,
        "comparisons": [dataclasses.asdict(comparison) for comparison in comparisons],
        "differences": pairing.differences if pairing else [],
    }


def _readable_strips(digest: Digest) -> dict[str, list[Strip]]:
    try:
        return strips(digest)
    except UsageError:
        # The findings already say which video or image is damaged.
        if digest.errors:
            return {}
        raise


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
