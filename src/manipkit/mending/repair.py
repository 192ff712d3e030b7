"""`manipkit repair`."""

import os
import tempfile
from pathlib import Path
from typing import Any

from manipkit.core.errors import UsageError
from manipkit.core.paths import refuse_inside, user_path
from manipkit.core.progress import Progress, silent
from manipkit.core.workers import worker_count
from manipkit.datasets.hub import dataset_path
from manipkit.datasets.manifest import write_json
from manipkit.datasets.reader.opening import open_dataset
from manipkit.mending import files, statistics, tables
from manipkit.mending.data import write_data
from manipkit.mending.plan import Plan, make_plan
from manipkit.validation.codes import CODES
from manipkit.validation.contract import read_contract
from manipkit.validation.inspection import Inspection, Options
from manipkit.validation.validate import report_of
from manipkit.validation.videos import REPAIR_LOG_PATH


def repair(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    drop_episodes: bool = False,
    contract: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write a copy of a LeRobot dataset in which every fault with one right answer is mended.

    Returns the report of validating the copy, with its `changes` and the `dropped_episodes`.
    """
    root, out_root = dataset_path(dataset), user_path(out)
    refuse_inside(out_root, root)
    if out_root.exists() and (not out_root.is_dir() or any(out_root.iterdir())):
        raise UsageError(f"{out_root} is in use. Give a new or empty folder.")
    options = Options(
        read_contract(user_path(contract)) if contract is not None else {},
        workers=worker_count(workers),
        progress=progress,
    )
    plan = make_plan(Inspection(root, options), drop_episodes)

    # It appears whole or not at all.
    target = out_root.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as work:
        log = _write_copy(plan, Path(work, "copy"), progress)
        if target.exists():
            target.rmdir()
        Path(work, "copy").rename(target)
    return report_of(out_root, Inspection(out_root, options)) | log


def _write_copy(plan: Plan, out: Path, progress: Progress) -> dict[str, Any]:
    data_files = write_data(plan, out, progress)
    spare_frames = files.copy_videos(plan, out)
    tables.write_info(plan, out)
    tables.write_tasks(plan, out)
    tables.write_episodes(plan, out, data_files, statistics.Computed({}, []))
    computed = statistics.compute(plan, open_dataset(out), progress)
    tables.write_episodes(plan, out, data_files, computed)
    tables.write_stats(plan, out, computed)

    changes = [
        f"Mended {finding.code}{f' {finding.count:,} times' * (finding.count > 1)}. {finding.examples[0]}"
        for finding in plan.mended
        if not finding.code.startswith("stats-")
        or finding.examples[0].feature in (None, *computed.whole)
        or finding.examples[0].feature not in plan.dataset.info.features
    ]
    changes += [f"Dropped episode {index}: {CODES[code].meaning}" for index, code in plan.dropped.items()]
    changes += [f"Computed the statistics of {', '.join(computed.whole)} again."] * bool(computed.whole)
    changes += [f"Left out {name}." for name in files.copy_the_rest(plan, out)]
    log = {"changes": changes, "dropped_episodes": list(plan.dropped)}
    write_json(out / REPAIR_LOG_PATH, log | {"spare_frames": spare_frames})
    return log
