"""Finds the episodes that a person kept in the viewer, and that a crash kept from reaching the dataset."""

import contextlib
from pathlib import Path

from manipkit.datasets.folder import TAKES
from manipkit.datasets.manifest import read_manifest
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Findings


def report_waiting_takes(root: Path, findings: Findings) -> None:
    """Add one finding for all of them, if there are any."""
    written = 0
    with contextlib.suppress(UsageError, OSError):
        written = read_manifest(root).episodes
    # Each waits in a folder that is named after its episode, and that outlives its writing by a moment.
    numbers = [int(folder.name) for folder in (root / TAKES).glob("*") if folder.name.isdecimal()]
    waiting = sum(number >= written for number in numbers)
    if waiting:
        findings.add("takes-waiting", f"{waiting:,} waiting", "none", file=TAKES, count=waiting)
