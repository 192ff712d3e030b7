"""`manipkit repair`."""

import os
import tempfile
from pathlib import Path
from typing import Any

from manipkit.core.json_files import write_json
from manipkit.core.paths import refuse_inside, user_path
from manipkit.core.progress import Progress, silent
from manipkit.datasets.folder import require_empty
from manipkit.datasets.hub import dataset_path
from manipkit.datasets.reader.opening import open_dataset
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.mending import files, statistics, tables
from manipkit.mending.data import write_data
from manipkit.mending.plan import Plan, make_plan
from manipkit.validation import TOLERANCE_S
from manipkit.validation.codes import CODES
from manipkit.validation.inspection import Inspection, Options
from manipkit.validation.validate import report_of


def repair(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    drop_episodes: bool = False,
    contract: str | os.PathLike[str] | None = None,
    tolerance: float = TOLERANCE_S,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write a copy of a LeRobot dataset in which every fault with one right answer is mended.

    Returns the report of validating the copy, with its `changes` and the `dropped_episodes`.
    """
    root, out_root = dataset_path(dataset), user_path(out)
    refuse_inside(out_root, root)
    require_empty(out_root)
    options = Options.read(contract, tolerance, workers, progress)
    plan = make_plan(Inspection(root, options), drop_episodes)

    # It appears whole or not at all.
    target = out_root.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as work:
        log = _write_copy(plan, Path(work, "copy"), progress)
        if target.exists():
            require_empty(target)
            for litter in target.iterdir():
                litter.replace(Path(work, "copy", litter.name))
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
    if plan.dropped and "action" in plan.stats_kept:
        changes.append("Kept the statistics of relative actions. Have LeRobot compute them again for these episodes.")
    copied, left_out = files.copy_the_rest(plan, out)
    changes += [f"Left out {name}." for name in left_out]
    if plan.renumbers and (numbered := [name for name in copied if "episode" in name.lower()]):
        changes.append(
            f"Numbered the episodes again, but not in {len(numbered):,} files of yours, such as {numbered[0]}. "
            f"{REPAIR_LOG_PATH} gives each episode's earlier number."
        )
    log = {"changes": changes, "dropped_episodes": list(plan.dropped)}
    earlier = plan.placement.index[plan.kept].tolist()
    write_json(out / REPAIR_LOG_PATH, log | {"spare_frames": spare_frames, "earlier_numbers": earlier})
    return log
