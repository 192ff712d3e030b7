"""What `repair` leaves in its copy."""

from pathlib import Path

from manipkit.core.findings import Fault
from manipkit.datasets.reader.files import parse_object, read_text

REPAIR_LOG_PATH = "meta/repair.json"
"""Among other things, it tells how many frames of each video belong to episodes that were dropped."""


def read_spare_frames(root: Path) -> dict[str, int]:
    try:
        spare = parse_object(read_text(root, REPAIR_LOG_PATH), REPAIR_LOG_PATH).get("spare_frames")
    except Fault:
        return {}
    return {name: count for name, count in spare.items() if type(count) is int} if isinstance(spare, dict) else {}
