"""Finds teleoperated episodes that the user kept in the viewer, but that a crash kept from reaching the dataset."""

from pathlib import Path

from manipkit.datasets.folder import PENDING_EPISODES_FOLDER
from manipkit.datasets.manifest import read_manifest
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Findings


def report_waiting_episodes(root: Path, findings: Findings) -> None:
    """Add one finding for all of the episodes that are waiting to be written into `root`, if there are any."""
    try:
        written_episodes = read_manifest(root).episodes
    except (UsageError, OSError):
        written_episodes = 0

    # An episode waits in a folder that is named after its index. The folder is removed only a moment after the episode
    # is written, so a folder alone does not show that its episode is missing.
    indices = [int(folder.name) for folder in (root / PENDING_EPISODES_FOLDER).glob("*") if folder.name.isdecimal()]
    waiting = sum(index >= written_episodes for index in indices)
    if waiting:
        findings.add("takes-waiting", f"{waiting:,} waiting", "none", file=PENDING_EPISODES_FOLDER, count=waiting)
