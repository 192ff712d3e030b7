"""Checks of the paths that users give."""

import os
from pathlib import Path

from manipkit.core.errors import UsageError

_OPENINGS = {".json": b"{", ".html": b"<!doctype html"}


def user_path(given: str | os.PathLike[str]) -> Path:
    """Absolute, because pyarrow and FFmpeg both read a relative `name:more` as a URL."""
    if not os.fspath(given):
        raise UsageError("A path is empty. Give the name of a file or folder.")
    return Path(os.path.expanduser(given)).absolute()  # noqa: PTH111 (pathlib's raises on ~unknown)


def refuse_inside(path: Path, dataset: Path) -> None:
    """Also where the name lies inside and is a link, as all of a dataset's files are in the Hub's cache."""
    if any(each.is_relative_to(dataset.resolve()) for each in (path.resolve(), path.parent.resolve())):
        raise UsageError(f"{path} is the dataset itself, or lies inside it. Give a place elsewhere.")


def output_file(given: str | os.PathLike[str], suffix: str = ".json") -> Path:
    """Refuse now, and not after the work, a file that could not be written, or that is not an earlier report."""
    path = user_path(given)
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give the name of a file to write.")
    if path.is_file() and path.suffix.lower() != suffix:
        with path.open("rb") as file:
            if not _OPENINGS[suffix].startswith(file.read(len(_OPENINGS[suffix])).lower()):
                raise UsageError(f"{path} exists, and is not a report. Give a name that ends in {suffix}.")
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if (nearest != path and not nearest.is_dir()) or not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write {path}, because {nearest} is read-only or is not a folder.")
    return path
