"""What `repair` leaves in its copy."""

from pathlib import Path

from manipkit.datasets.reader.files import parse_object, read_text
from manipkit.runtime.findings import Fault

REPAIR_LOG_PATH = "meta/repair.json"
"""It lists the changes, the dropped episodes, and the number that each kept episode had in the original."""


def read_spare_frames(root: Path) -> dict[str, int]:
    """Count each video's frames of dropped episodes, in a copy by a release that did not yet cut them out."""
    try:
        spare = parse_object(read_text(root, REPAIR_LOG_PATH), REPAIR_LOG_PATH).get("spare_frames")
    except Fault:
        return {}
    return {name: count for name, count in spare.items() if type(count) is int} if isinstance(spare, dict) else {}
