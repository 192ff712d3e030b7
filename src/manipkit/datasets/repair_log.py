"""The log that `manipkit repair` leaves in its repaired copy of a dataset."""

from pathlib import Path

from manipkit.datasets.reader.files import parse_object, read_text
from manipkit.runtime.findings import Fault

REPAIR_LOG_PATH = "meta/repair.json"
"""The log lists the changes, the dropped episodes, and the index that each kept episode had in the original."""


def read_spare_frames(root: Path) -> dict[str, int]:
    """Read how many frames of dropped episodes each video of a repaired copy still holds.

    Only a copy from a release whose `repair` did not cut those frames out has any.

    Returns:
        The number of such frames, by the video's path. The result is empty if the log is missing or damaged.
    """
    try:
        log = parse_object(read_text(root, REPAIR_LOG_PATH), REPAIR_LOG_PATH)
    except Fault:
        return {}
    spare_frames = log.get("spare_frames")
    if not isinstance(spare_frames, dict):
        return {}
    return {video: count for video, count in spare_frames.items() if type(count) is int}
