"""Keeps the dataset's card true in a copy that has fewer episodes."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

from manipkit.datasets.folder import fingerprint
from manipkit.datasets.manifest import MANIFEST_PATH, OWN_FOLDER, read_manifest
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.editing.plan import Plan
from manipkit.recording.card import CARD_PATH
from manipkit.runtime.errors import UsageError

_FRONT_MATTER = re.compile(r"\A\ufeff?---\n.*?^---\n", re.DOTALL | re.MULTILINE)
# LeRobot's cards quote the whole of meta/info.json.
_QUOTED_INFO = re.compile(r'(?<=```json\n)\{\s*"codebase_version".*?(?=\n```)', re.DOTALL)
_NOTICE_START = "> This is a repaired copy"
_EARLIER_NOTICE = re.compile(rf"^{_NOTICE_START}.*\n+", re.MULTILINE)


def update_card(plan: Plan, out: Path, info: dict[str, Any]) -> list[str]:
    """Bring the copied card up to date with the copy's `info`, and return the changes made.

    A card that manipkit wrote is written anew. Anyone else's text stays, under a notice.
    """
    root = plan.dataset.root
    lost_replay_files = (root / MANIFEST_PATH).exists() and not (out / MANIFEST_PATH).exists()
    if not (out / CARD_PATH).is_file() or not (plan.dropped or lost_replay_files):
        return []

    text = (out / CARD_PATH).read_text("utf-8", errors="surrogateescape")
    body = _FRONT_MATTER.sub("", text)
    front_matter = text.removesuffix(body)
    notice = (
        f"{_NOTICE_START} of {info['total_episodes']:,} episodes and {info['total_frames']:,} frames. "
        f"`{REPAIR_LOG_PATH}` tells what was changed, and which episodes were left out."
    )
    if lost_replay_files:
        notice += f" It has no `{OWN_FOLDER}/`, so it cannot be replayed or exported."

    if _is_as_recorded(root):
        body = f"# {read_manifest(root).recipe.task}\n\nThe format is LeRobot v3.0, at {info['fps']} frames a second.\n"
    else:
        notice += " Any other counts below are those of the original."
        body = _EARLIER_NOTICE.sub("", body).lstrip("\n")
        body = _QUOTED_INFO.sub(lambda _: json.dumps(info, indent=4), body)
    text = f"{front_matter}\n{notice}\n\n{body}".lstrip("\n")
    (out / CARD_PATH).write_text(text, "utf-8", errors="surrogateescape", newline="\n")
    return [f"Brought {CARD_PATH} up to date."]


def _is_as_recorded(root: Path) -> bool:
    with contextlib.suppress(UsageError, OSError):
        return read_manifest(root).files.get(CARD_PATH) == fingerprint(root / CARD_PATH)
    return False
