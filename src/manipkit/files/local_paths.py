"""Takes the paths of this machine, which name its user and their projects, out of text that gets shared."""

import os
import re

from manipkit.files.privacy import WITHHELD

# The text may have been written on another machine, which had these folders.
_USUAL_ROOTS = frozenset({"home", "Users", "root", "tmp", "mnt", "media", "Volumes", "scratch", "var", "private"})
_PATH = re.compile(
    r"""
    (?<![\w.:/~<>*}\])-]) (?<!\]\()      # It is not the rest of a URL or a relative path, nor a Markdown link.
    (?: (?:file://)? /(?P<root>[\w.-]+)/ | [A-Za-z]:[\\/](?=[\w\\]) )
    [^\s"'`<>|,;)]*
    """,
    re.VERBOSE,
)


def without_local_paths(text: str) -> str:
    """Copy `text`, with `WITHHELD` in place of each absolute path. An example such as `/path/to/folder` stays."""
    return _PATH.sub(lambda match: WITHHELD if _is_local(match) else match[0], text)


def is_local_path(text: str) -> bool:
    """Tell whether the whole of `text` is an absolute path. It may hold spaces."""
    match = _PATH.match(text)
    return match is not None and _is_local(match)


def _is_local(match: re.Match[str]) -> bool:
    root = match["root"]
    if root is None:
        return True
    return root in _USUAL_ROOTS or os.path.isdir(f"/{root}")  # noqa: PTH112 (pathlib's raises on a long name)
