"""Lays a dataset out as it will be on the Hub: links to its files, and copies of those that hold something private."""

import json
import re
import shlex
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from manipkit.datasets.folder import fingerprint
from manipkit.datasets.lerobot import INFO_PATH, V2_EPISODES_PATH
from manipkit.datasets.manifest import MANIFEST_PATH
from manipkit.datasets.reader.files import parse_object, read_lines, read_parquet, read_text
from manipkit.datasets.repair_log import REPAIR_LOG_PATH
from manipkit.files.local_paths import is_local_path, without_local_paths
from manipkit.files.privacy import WITHHELD, private_keywords
from manipkit.publishing.contents import SCORES
from manipkit.recording.card import CARD_PATH
from manipkit.runtime.findings import Fault, unreadable
from manipkit.tasks.catalog import is_foreign
from manipkit.world.arm.settings import ArmSettings

# These name a dataset's features and tasks, which other files refer to. A ROS topic can look like a path.
_KEPT_KEYS = ("features", "tasks", "spare_frames")
_SHELL_WORD = r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|[^\s'"`\\])+"""
_RECORDED_TASK = re.compile(rf"manipkit (?:collect|view) ({_SHELL_WORD})")
_ASSIGNMENT = re.compile(rf"--set[ =]({_SHELL_WORD})")


def stage(root: Path, files: Iterable[str], folder: Path) -> list[str]:
    """Fill `folder` with the `files` of the dataset in `root`, which is not changed.

    Returns:
        The files from which local paths or an env's private keywords were taken out.
    """
    redacted: list[str] = []
    # The manifest goes last, because it holds the fingerprints of the others.
    for name in sorted(files, key=lambda name: name == MANIFEST_PATH):
        staged = folder / name
        staged.parent.mkdir(parents=True, exist_ok=True)
        if name == MANIFEST_PATH:
            _redact_manifest(root, folder, redacted)
        else:
            _redact(root, name, staged)
        if staged.exists():
            redacted.append(name)
        else:
            staged.symlink_to(root / name)
    return redacted


def _redact(root: Path, name: str, staged: Path) -> None:
    """Write a copy of the file to `staged`, but only if something must be taken out of it."""
    try:
        if name == CARD_PATH:
            _redact_card(root / name, staged)
        elif name in (INFO_PATH, REPAIR_LOG_PATH):
            content = parse_object(read_text(root, name), name)
            _write_if_changed(staged, content, _without_paths(content))
        elif name == V2_EPISODES_PATH:
            _redact_lines(list(read_lines(root, name)), staged)
        elif SCORES.fullmatch(name):
            _redact_score(root, name, staged)
    except Fault as fault:
        raise unreadable(root, fault) from None


def _redact_card(card: Path, staged: Path) -> None:
    # The card is read on its own, since a repaired copy may keep it and drop the manifest.
    text = card.read_bytes().decode("utf-8", "surrogateescape")
    public = text
    for task in set(_RECORDED_TASK.findall(text)):
        public = _ASSIGNMENT.sub(partial(_public_assignment, task.strip("'\"")), public)
    public = without_local_paths(public)
    if public != text:
        staged.write_bytes(public.encode("utf-8", "surrogateescape"))


def _public_assignment(task: str, match: re.Match[str]) -> str:
    """Withhold the value of one `--set KEY=VALUE`, if it is private."""
    key, _, text = "".join(shlex.split(match[1])).partition("=")
    try:
        value = json.loads(text)
    except ValueError:
        value = text
    if value == WITHHELD or not _private_settings(task, {key: value}):
        return match[0]
    return f"--set {shlex.quote(f'{key}={json.dumps(WITHHELD)}')}"


def _private_settings(task: str, settings: dict[str, Any]) -> list[str]:
    """The settings that every arm task has hold no secret, and name their files as the dataset carries them."""
    harmless = () if is_foreign(task) else ArmSettings.model_fields
    return [key for key in private_keywords(settings) if key not in harmless]


def _redact_manifest(root: Path, folder: Path, redacted: list[str]) -> None:
    manifest = json.loads((root / MANIFEST_PATH).read_text("utf-8-sig"))
    public = _without_paths(manifest)
    recipe = public["recipe"]
    recipe["settings"] |= dict.fromkeys(_private_settings(recipe["task"], recipe["settings"]), WITHHELD)
    # Whoever extends the downloaded copy must not be told that these files were tampered with.
    fingerprints = public.get("files", {})
    for name in redacted:
        if fingerprints.get(name) == fingerprint(root / name):
            fingerprints[name] = fingerprint(folder / name)
    _write_if_changed(folder / MANIFEST_PATH, manifest, public)


def _redact_lines(lines: list[dict[str, Any]], staged: Path) -> None:
    public = _without_paths(lines)
    if json.dumps(public) != json.dumps(lines):
        staged.write_text("".join(f"{json.dumps(line)}\n" for line in public), newline="\n")


def _redact_score(root: Path, name: str, staged: Path) -> None:
    """Take out the path of the reward model's checkpoint, which a score keeps in its table's metadata."""
    table = read_parquet(root, name)
    metadata = table.schema.metadata or {}
    public = dict(metadata)
    for key, text in metadata.items():
        try:
            content = json.loads(text)
        except ValueError:
            continue
        if _without_paths(content) != content:
            public[key] = json.dumps(_without_paths(content)).encode()
    if public != metadata:
        pq.write_table(table.replace_schema_metadata(public), staged)


def _without_paths(content: Any) -> Any:
    """Copy parsed JSON, with its local paths withheld."""
    if isinstance(content, dict):
        return {key: part if key in _KEPT_KEYS else _without_paths(part) for key, part in content.items()}
    if isinstance(content, list):
        return [_without_paths(part) for part in content]
    if isinstance(content, str):
        return WITHHELD if is_local_path(content) else without_local_paths(content)
    return content


def _write_if_changed(staged: Path, content: Any, public: Any) -> None:
    # They are compared as text, because NaN does not equal itself.
    text = json.dumps(public, indent=2)
    if text != json.dumps(content, indent=2):
        staged.write_text(f"{text}\n", newline="\n")
