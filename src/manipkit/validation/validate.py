"""`manipkit validate`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from manipkit.datasets.folder import TAKES
from manipkit.datasets.hub import dataset_path
from manipkit.datasets.manifest import MANIFEST_PATH
from manipkit.files.json_files import write_json
from manipkit.files.paths import output_file, refuse_inside, user_path
from manipkit.runtime.callables import import_modules
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress, silent
from manipkit.validation import TOLERANCE_S
from manipkit.validation.codes import EXPORT
from manipkit.validation.inspection import SAMPLED_EPISODES, Inspection, Options

PathLike = str | os.PathLike[str]


def validate(
    dataset: PathLike,
    *,
    report: PathLike | None = None,
    contract: PathLike | None = None,
    partial: bool = False,
    replay: bool = False,
    settings: Mapping[str, Any] | None = None,
    imports: Iterable[str] = (),
    strict: bool = False,
    tolerance: float = TOLERANCE_S,
    decode_all: bool = False,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Check a LeRobot or lewm dataset, and change nothing in it.

    Returns the report, and writes it as JSON to the file `report` if one is given. For the `replay` of someone
    else's env, `imports` are the modules that register it, and `settings` the keywords that the dataset withholds.
    """
    root, contract_path = dataset_path(dataset), None if contract is None else user_path(contract)
    report_path = None if report is None else output_file(report)
    if report_path:
        refuse_inside(report_path, root)
        if contract_path and report_path.resolve() == contract_path.resolve():
            raise UsageError(f"{report_path} is the contract. Give another name for the report.")
    if replay and partial:
        raise UsageError("A snapshot cannot be replayed. Give --partial or --replay, not both.")
    is_ours = (root / MANIFEST_PATH).exists() or (root / TAKES).exists()
    if replay and root.is_dir() and not is_ours:
        raise UsageError(f"Only what manipkit recorded can be replayed, and {root} has no {MANIFEST_PATH}.")
    if (settings or imports) and not replay:
        raise UsageError("--set and --import are for --replay. Give that too.")
    import_modules(imports)

    options = Options.read(contract, tolerance, workers, progress)
    options = replace(
        options,
        partial=partial,
        replay=replay,
        withheld_settings=settings or {},
        sampled_episodes=None if decode_all else SAMPLED_EPISODES,
    )
    result = report_of(root, Inspection(root, options), strict)
    if report_path:
        write_json(report_path, result)
    return result


def report_of(root: Path, inspection: Inspection, strict: bool = False) -> dict[str, Any]:
    dataset, placement = inspection.dataset, inspection.placement
    report = inspection.findings.report(strict)
    for finding in report["findings"] if dataset and dataset.layout == "lewm" else ():
        finding["mend"] = EXPORT if "manipkit repair" in finding["mend"] else finding["mend"]
    return report | {
        "dataset": str(root),
        "layout": dataset and dataset.layout,
        "episodes": dataset and len(dataset.episodes),
        "frames": placement and int(placement.bounds[-1]),
        "unknown_values": inspection.unknown,
        "proof": report.get("proof"),
    }
