"""Keeps the dataset card, `README.md`, true in a copy that differs from the dataset that the card describes."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

from manipkit.datasets.folder import fingerprint
from manipkit.datasets.manifest import MANIPKIT_FOLDER, read_manifest
from manipkit.datasets.recordings import has_recordings
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.editing.output import Output
from manipkit.recording.card import CARD_PATH, dataset_title
from manipkit.runtime.errors import UsageError

_FRONT_MATTER = re.compile(r"\A\ufeff?---\n.*?^---\n", re.DOTALL | re.MULTILINE)
# LeRobot's cards quote the whole of meta/info.json.
_QUOTED_INFO = re.compile(r'(?<=```json\n)\{\s*"codebase_version".*?(?=\n```)', re.DOTALL)
# A later copy finds the notice of an earlier one by these words, so they must not change.
_EARLIER_NOTICE = re.compile(r"^> This is (a repaired|an edited) copy.*\n+", re.MULTILINE)


def update_card(output: Output, out: Path, info: dict[str, Any]) -> list[str]:
    """Bring the card that was copied to `out` up to date.

    A card that is still as manipkit recorded it is rewritten. Anyone else's text stays, under a notice.

    Args:
        output: What the copy holds.
        out: The copy's folder.
        info: The content of the copy's `meta/info.json`.

    Returns:
        A sentence that describes the change, or an empty list if the card needed none.
    """
    root = output.template.root
    card = out / CARD_PATH
    lost_replay_files = has_recordings(root) and not has_recordings(out)
    is_outdated = output.changes_rows or not output.keeps_form or lost_replay_files
    if not card.is_file() or not is_outdated:
        return []

    text = card.read_text("utf-8", errors="surrogateescape")
    body = _FRONT_MATTER.sub("", text)
    front_matter = text.removesuffix(body)
    totals = f"{info['total_episodes']:,} episodes and {info['total_frames']:,} frames"
    if output.is_repair:
        notice = (
            f"> This is a repaired copy of {totals}. "
            f"`{REPAIR_LOG_PATH}` lists the changes, and the episodes that were left out."
        )
    else:
        notice = f"> This is an edited copy of {totals}. The episode table gives the origin of each episode."
    if lost_replay_files:
        notice += f" The copy has no `{MANIPKIT_FOLDER}/`, so it cannot be replayed or exported."
    elif has_recordings(out):
        notice += " `manipkit validate --replay` proves the episodes that manipkit recorded."

    if _has_unedited_manipkit_card(root) and not output.is_merged:
        title = dataset_title(read_manifest(root).recipe)
        body = f"# {title}\n\nThe format is LeRobot {output.layout}, at {info['fps']} frames a second.\n"
    else:
        original = "the first dataset that was merged" if output.is_merged else "the original"
        notice += f" Any other counts below are those of {original}."
        body = _EARLIER_NOTICE.sub("", body).lstrip("\n")
        # The replacement is a function, so that the JSON's backslashes are not read as escapes.
        body = _QUOTED_INFO.sub(lambda _: json.dumps(info, indent=4), body)

    text = f"{front_matter}\n{notice}\n\n{body}".lstrip("\n")
    card.write_text(text, "utf-8", errors="surrogateescape", newline="\n")
    return [f"Updated {CARD_PATH} to describe the copy."]


def _has_unedited_manipkit_card(root: Path) -> bool:
    with contextlib.suppress(UsageError, OSError):
        recorded_fingerprint = read_manifest(root).files.get(CARD_PATH)
        return recorded_fingerprint == fingerprint(root / CARD_PATH)
    return False
