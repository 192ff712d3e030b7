"""The settings file: a JSON object of a task's keywords, which `view --like` saves and `--settings` reads.

A file that one of its values names is looked for beside it first, so that the two can be moved together.
"""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pydantic

from manipkit.files.json_files import read_model, write_json
from manipkit.files.paths import user_path

_FIX = 'Give a JSON object of the keywords that --set takes, such as {"robot": "so101"}.'
_FILE_KEYS = ("robot", "calibration", "backdrop", "robot_meshes", "arm_mjcf", "splat", "objects")
# A value is one path, or several with commas between them. Each may follow a camera's name and an equals sign.
_PATH_IN_VALUE = re.compile(r"(?P<camera>\s*[\w-]+\s*=)?(?P<path>[^,]+)")


def with_settings_file(name: str | os.PathLike[str] | None, keywords: Mapping[str, Any] | None) -> dict[str, Any]:
    """Give the keywords of a settings file, if there is one, and then `keywords` in place of any of those.

    Raises:
        UsageError: The file is missing, or does not hold a JSON object.
    """
    if name is None:
        return dict(keywords or {})
    path = user_path(name)

    def beside_file(text: str) -> Path | None:
        return path.parent / text if (path.parent / text).is_file() else None

    stored = read_model(path, pydantic.RootModel[dict[str, Any]], _FIX).root
    return _with_other_paths(stored, beside_file) | dict(keywords or {})


def write_settings_file(path: Path, settings: Mapping[str, Any]) -> None:
    """Save keywords. The files in the same folder are named relative to it, and others by their whole paths."""
    folder = path.parent.resolve()

    def portable(text: str) -> Path | None:
        file = user_path(text).resolve()
        if not file.is_file():
            return None
        return file.relative_to(folder) if file.is_relative_to(folder) else file

    as_json = pydantic.TypeAdapter(dict[str, Any]).dump_python(dict(settings), mode="json")
    write_json(path, _with_other_paths(as_json, portable))


def _with_other_paths(settings: dict[str, Any], other_path: Callable[[str], Path | None]) -> dict[str, Any]:
    """Replace each path in the settings for which `other_path` gives one."""

    def replace(match: re.Match[str]) -> str:
        path = other_path(match["path"].strip())
        return match[0] if path is None else f"{match['camera'] or ''}{path.as_posix()}"

    texts = {key: settings[key] for key in _FILE_KEYS if isinstance(settings.get(key), str)}
    return settings | {key: _PATH_IN_VALUE.sub(replace, text) for key, text in texts.items()}
