"""Implements `manipkit validate`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from manipkit.datasets.folder import PENDING_EPISODES_FOLDER
from manipkit.datasets.hub import dataset_path
from manipkit.datasets.manifest import MANIFEST_PATH
from manipkit.datasets.recordings import has_recordings
from manipkit.files.json_files import write_json
from manipkit.files.paths import check_outside_dataset, output_file, user_path
from manipkit.runtime.callables import import_modules
from manipkit.runtime.errors import UsageError
from manipkit.runtime.progress import Progress, no_progress
from manipkit.validation import TIMESTAMP_TOLERANCE_S
from manipkit.validation.codes import EXPORT, FIXES_THAT_RUN_REPAIR
from manipkit.validation.inspection import SAMPLED_EPISODES, Inspection, InspectionOptions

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
    tolerance: float = TIMESTAMP_TOLERANCE_S,
    decode_all: bool = False,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Check a LeRobot or lewm dataset, without changing it.

    Args:
        dataset: The dataset's folder, or its `hf://` address on the Hub.
        report: A file to write the report to, as JSON. It must lie outside the dataset.
        contract: A JSON file that declares the units, shapes, ranges and masks of your own features.
        partial: Whether the dataset is only a numeric snapshot, with no tasks, statistics, videos or images.
        replay: Whether to simulate the episodes again, and compare the rows and images with the result. Only a dataset
            that manipkit recorded can be replayed.
        settings: For the replay of a third-party env, the keywords of `gym.make` that the dataset withholds.
        imports: For the replay of a third-party env, the modules that register it.
        strict: Whether a warning fails the dataset, as an error does.
        tolerance: How far a timestamp may be from `frame_index / fps`, in seconds.
        decode_all: Whether to decode every frame of a large dataset, and not only a sample.
        workers: The number of processes to use. None means one for each usable core.
        progress: A function that is told how far each stage has come.

    Returns:
        The report. Its `ok` says whether the dataset passed, and its `findings` list what is wrong, errors first.

    Raises:
        UsageError: If the path is not a dataset, the contract cannot be read, or the options contradict each other.
            Damage to the dataset is reported as findings.
    """
    root = dataset_path(dataset)
    contract_path = None if contract is None else user_path(contract)
    report_path = None if report is None else output_file(report)
    if report_path is not None:
        _refuse_overwriting_inputs(report_path, root, contract_path)
    if replay:
        _require_replayable(root, partial)
    elif settings or imports:
        raise UsageError("--set and --import only apply to a replay. Add --replay, or leave them out.")
    import_modules(imports)

    options = replace(
        InspectionOptions.from_arguments(contract, tolerance, workers, progress),
        partial=partial,
        replay=replay,
        withheld_settings=settings or {},
        sampled_episodes=None if decode_all else SAMPLED_EPISODES,
    )
    result = build_report(root, Inspection(root, options), strict)
    if report_path is not None:
        write_json(report_path, result)
    return result


def build_report(root: Path, inspection: Inspection, strict: bool = False) -> dict[str, Any]:
    """Build the report that `validate` returns.

    Args:
        root: The folder that the report names as its dataset.
        inspection: The results of the checks.
        strict: Whether a warning fails the dataset, as an error does.
    """
    dataset = inspection.dataset
    placement = inspection.placement
    report = inspection.findings.report(strict)

    if dataset is not None and dataset.layout == "lewm":
        # `repair` refuses this layout, and `export` writes every episode again.
        for finding in report["findings"]:
            if finding["mend"] in FIXES_THAT_RUN_REPAIR:
                finding["mend"] = EXPORT

    return report | {
        "dataset": str(root),
        "layout": None if dataset is None else dataset.layout,
        "episodes": None if dataset is None else len(dataset.episodes),
        "frames": None if placement is None else placement.total_rows,
        "unknown_values": inspection.unknown_values,
        "proof": report.get("proof"),
        "proved_episodes": report.get("proved_episodes"),
    }


def _refuse_overwriting_inputs(report_path: Path, root: Path, contract_path: Path | None) -> None:
    check_outside_dataset(report_path, root)
    if contract_path is not None and report_path.resolve() == contract_path.resolve():
        raise UsageError(f"The report would overwrite the contract {report_path}. Give the report a different name.")


def _require_replayable(root: Path, partial: bool) -> None:
    if partial:
        raise UsageError("A snapshot cannot be replayed. Give --partial or --replay, not both.")
    is_from_manipkit = has_recordings(root) or (root / PENDING_EPISODES_FOLDER).exists()
    if root.is_dir() and not is_from_manipkit:
        raise UsageError(
            f"Only what manipkit recorded can be replayed, and {root} has no {MANIFEST_PATH}. Leave out --replay."
        )
