"""`manipkit validate`."""

import os
from pathlib import Path
from typing import Any

from manipkit.core.errors import UsageError
from manipkit.core.paths import output_file, refuse_inside, user_path
from manipkit.core.progress import Progress, silent
from manipkit.core.workers import worker_count
from manipkit.datasets.hub import dataset_path
from manipkit.datasets.manifest import MANIFEST_PATH, write_json
from manipkit.validation.contract import read_contract
from manipkit.validation.inspection import SAMPLED_EPISODES, Inspection, Options

PathLike = str | os.PathLike[str]


def validate(
    dataset: PathLike,
    *,
    report: PathLike | None = None,
    contract: PathLike | None = None,
    partial: bool = False,
    replay: bool = False,
    strict: bool = False,
    tolerance: float = 1e-4,
    decode_all: bool = False,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Check a LeRobot or lewm dataset, and change nothing in it.

    Returns the report, and writes it as JSON to the file `report` if one is given.
    """
    root, contract_path = dataset_path(dataset), None if contract is None else user_path(contract)
    report_path = None if report is None else output_file(report)
    if report_path:
        refuse_inside(report_path, root)
        if contract_path and report_path.resolve() == contract_path.resolve():
            raise UsageError(f"{report_path} is the contract. Give another name for the report.")
    if not 0 <= tolerance < float("inf"):
        raise UsageError(f"The tolerance is in seconds, and must be 0 or more, not {tolerance}.")
    if replay and partial:
        raise UsageError("A snapshot cannot be replayed. Give --partial or --replay, not both.")
    if replay and root.is_dir() and not (root / MANIFEST_PATH).exists():
        raise UsageError(f"Only what manipkit recorded can be replayed, and {root} has no {MANIFEST_PATH}.")

    terms = read_contract(contract_path) if contract_path else {}
    options = Options(
        terms, partial, replay, None if decode_all else SAMPLED_EPISODES, tolerance, worker_count(workers), progress
    )
    result = report_of(root, Inspection(root, options), strict)
    if report_path:
        report_path.parent.mkdir(parents=True, exist_ok=True)
        write_json(report_path, result)
    return result


def report_of(root: Path, inspection: Inspection, strict: bool = False) -> dict[str, Any]:
    dataset, placement = inspection.dataset, inspection.placement
    return inspection.findings.report(strict) | {
        "dataset": str(root),
        "layout": dataset and dataset.layout,
        "episodes": dataset and len(dataset.episodes),
        "frames": placement and int(placement.bounds[-1]),
        "unknown_values": inspection.unknown.total(),
    }
