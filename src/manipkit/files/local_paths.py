"""Removes absolute paths from text that gets shared, since they reveal the names of a user and their projects."""

import os
import re

from manipkit.files.privacy import WITHHELD

# These count even where they do not exist, because the text may have been written on another machine.
_USUAL_ROOTS = frozenset({"home", "Users", "root", "tmp", "mnt", "media", "Volumes", "scratch", "var", "private"})
_PATH = re.compile(
    r"""
    (?<![\w.:/~<>*}\])-])                   # Not the rest of a URL or of a relative path,
    (?<!\]\()                               # and not the target of a Markdown link.
    (?:
        (?:file://)? /(?P<root>[\w.-]+)/    # The first folder of a POSIX path,
        | [A-Za-z]:[\\/](?=[\w\\])          # or a Windows drive.
    )
    [^\s"'`<>|,;)]*                         # The rest, up to a space, a quote or a separator.
    """,
    re.VERBOSE,
)


def without_local_paths(text: str) -> str:
    """Return `text` with `WITHHELD` in place of each absolute path. An example such as `/path/to/folder` stays."""
    return _PATH.sub(_withhold_if_local, text)


def is_local_path(text: str) -> bool:
    """Say whether `text` starts as an absolute path does. The rest counts as part of the path, even with spaces."""
    match = _PATH.match(text)
    return match is not None and _is_local(match)


def _withhold_if_local(match: re.Match[str]) -> str:
    return WITHHELD if _is_local(match) else match.group()


def _is_local(match: re.Match[str]) -> bool:
    """Tell a real path from a made-up example, by its first folder."""
    root = match["root"]
    if root is None:  # The path starts with a Windows drive.
        return True
    return root in _USUAL_ROOTS or os.path.isdir(f"/{root}")  # noqa: PTH112 (pathlib's raises on a long name)
