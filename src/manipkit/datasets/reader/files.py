"""Opens a dataset's files by name. Whatever is wrong with one is raised as a `Fault` that names the cause."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.runtime.findings import Fault

LARGEST_JSON = 2**30
_LFS_POINTER = b"version https://git-lfs"
_PARQUET_MAGIC = b"PAR1"


def inside(name: str) -> str:
    """Only the name must stay inside the dataset, since the Hub's cache is made of links."""
    windows = PureWindowsPath(name)  # It knows both kinds of slash.
    if windows.anchor or ".." in windows.parts or "\0" in name:
        raise Fault("path-unsafe", repr(name), "a path inside the dataset")
    return PurePosixPath(name).as_posix()


def locate(root: Path, name: str) -> Path:
    """A regular file with content."""
    path = root / inside(name)
    try:
        if not path.is_file():
            found = "a broken link" if path.is_symlink() else "no regular file" if path.exists() else "nothing"
            raise Fault("file-missing", found, "a file", name)
        with path.open("rb") as file:
            head = file.read(len(_LFS_POINTER))
    except (OSError, ValueError) as error:
        raise Fault("file-unreadable", getattr(error, "strerror", error), "a readable file", name) from None
    if head == _LFS_POINTER:
        raise Fault("file-lfs-pointer", "a Git LFS pointer", "the file's content", name)
    if not head:
        raise Fault("file-cut-short", "an empty file", "content", name)
    return path


def matching(root: Path, pattern: str) -> list[str]:
    """In the order of the loader's own glob."""
    return [path.relative_to(root).as_posix() for path in sorted(root.glob(pattern))]


def read_text(root: Path, name: str) -> str:
    path = locate(root, name)
    if path.stat().st_size > LARGEST_JSON:
        raise Fault("file-unreadable", f"{path.stat().st_size:,} bytes", f"at most {LARGEST_JSON:,}", name)
    try:
        return path.read_text("utf-8")
    except UnicodeError as error:
        raise Fault("json-invalid", error, "UTF-8", name) from None


def parse_object(text: str, name: str, where: str = "") -> dict[str, Any]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Fault("json-invalid", f"{where}{error}", "JSON", name) from None
    if not isinstance(content, dict):
        raise Fault("json-invalid", f"{where}a {type(content).__name__}", "a JSON object", name)
    return content


def read_lines(root: Path, name: str) -> Iterator[dict[str, Any]]:
    """JSON Lines, as the `jsonlines` package reads them: a byte order mark is fine, and a blank line is not."""
    lines = read_text(root, name).removeprefix("\ufeff").removesuffix("\n").split("\n")
    return (parse_object(line, name, f"line {number}: ") for number, line in enumerate(lines, 1))


@contextlib.contextmanager
def parquet(root: Path, name: str) -> Iterator[pq.ParquetFile]:
    """Errors from reading it inside the block become faults too."""
    path = locate(root, name)
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 20) as file:
            yield file
    except (OSError, UnicodeError, pa.ArrowException) as error:
        with path.open("rb") as raw:
            head = raw.read(len(_PARQUET_MAGIC))
            raw.seek(max(path.stat().st_size - len(_PARQUET_MAGIC), 0))
            if head == _PARQUET_MAGIC and raw.read() != _PARQUET_MAGIC:
                raise Fault("parquet-unclosed", "no footer", "a closed parquet file", name) from None
        raise Fault("file-unreadable", str(error).strip(), "a parquet file", name) from None


def read_parquet(root: Path, name: str) -> pa.Table:
    with parquet(root, name) as file:
        table = file.read(use_threads=False)
        table.validate(full=True)
        if len(set(table.column_names)) < table.num_columns:
            raise Fault("file-unreadable", "two columns of one name", "distinct names", name)
        return table


def is_own(path: Path, root: Path) -> bool:
    """Tell whether `path` is a file of the dataset in `root`, and not a link to some other file of this machine.

    Whatever copies or uploads a dataset asks this, since a link could otherwise bring a private file into it.
    """
    if not path.is_file():
        return False
    target = path.resolve()
    root = root.resolve()
    return target.is_relative_to(root) or _is_blob_of_snapshot(target, root)


def _is_blob_of_snapshot(target: Path, root: Path) -> bool:
    """Tell whether `target` is where the Hub's cache keeps the content of a snapshot's file.

    A snapshot is `CACHE/REPO/snapshots/COMMIT`, and its files are links to `CACHE/REPO/blobs/HASH`. Those that came
    by Xet lead on to `CACHE/blobs/HA/HASH`, which all repositories share.
    """
    # The dataset may be a subfolder of its repository.
    for folder in root.parents:
        if folder.name != "snapshots":
            continue
        repository = folder.parent
        if target.parent == (repository / "blobs").resolve():
            return True
        if target.parent == (repository.parent / "blobs" / target.name[:2]).resolve():
            return True
    return False
