"""Opens a dataset's files by name. Whatever is wrong with a file is raised as a `Fault` that names the cause.

Throughout, `root` is the dataset's folder, and `name` is a file's path relative to it.
"""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.runtime.findings import Fault

BYTE_ORDER_MARK = "\ufeff"
"""The character with which some Windows editors begin a UTF-8 file."""

_MAX_TEXT_BYTES = 2**30
_LFS_POINTER_START = b"version https://git-lfs"
_PARQUET_MAGIC = b"PAR1"  # A Parquet file begins with these bytes, and ends with them once it is closed.
_PARQUET_BUFFER_BYTES = 1 << 20


def safe_name(name: str) -> str:
    """Normalise a file name that comes from a dataset's metadata, and check that it stays inside the dataset.

    Only the name is checked, and not where a link leads, because the Hub's cache is made of links.

    Raises:
        Fault: The name is absolute, or holds `..` or a null character.
    """
    windows_path = PureWindowsPath(name)  # A Windows path knows both kinds of slash.
    if windows_path.anchor or ".." in windows_path.parts or "\0" in name:
        raise Fault("path-unsafe", repr(name), "a path inside the dataset")
    return PurePosixPath(name).as_posix()


def locate(root: Path, name: str) -> Path:
    """Return the path of a dataset's file, having checked that it is a regular file with content.

    Raises:
        Fault: The name is unsafe, or the file is missing, unreadable, empty, or only a Git LFS pointer.
    """
    path = root / safe_name(name)
    try:
        if not path.is_file():
            raise Fault("file-missing", _describe_missing_file(path), "a file", name)
        with path.open("rb") as file:
            first_bytes = file.read(len(_LFS_POINTER_START))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise Fault("file-unreadable", cause, "a readable file", name) from None
    if first_bytes == _LFS_POINTER_START:
        raise Fault("file-lfs-pointer", "a Git LFS pointer", "the file's content", name)
    if not first_bytes:
        raise Fault("file-cut-short", "an empty file", "a file with content", name)
    return path


def _describe_missing_file(path: Path) -> str:
    if path.is_symlink():
        return "a broken link"
    if path.exists():
        return "a folder or a special file"
    return "nothing"


def glob_names(root: Path, pattern: str) -> list[str]:
    """Return the names that match a glob pattern, in the order in which the loader would find them."""
    return [path.relative_to(root).as_posix() for path in sorted(root.glob(pattern))]


def read_text(root: Path, name: str) -> str:
    """Read a JSON or JSON Lines file as text.

    Raises:
        Fault: The file cannot be located, is larger than 1 GiB, or is not UTF-8.
    """
    path = locate(root, name)
    size = path.stat().st_size
    if size > _MAX_TEXT_BYTES:
        raise Fault("file-unreadable", f"a file of {size:,} bytes", f"at most {_MAX_TEXT_BYTES:,} bytes", name)
    try:
        return path.read_text("utf-8")
    except UnicodeError as error:
        raise Fault("json-invalid", error, "UTF-8 text", name) from None


def parse_object(text: str, name: str, where: str = "") -> dict[str, Any]:
    """Parse text that must hold one JSON object.

    Args:
        text: The text to parse.
        name: The file that the text came from, for a fault to name.
        where: The text's place in that file, such as "line 3: ", which a fault puts before what it found.

    Raises:
        Fault: The text is not JSON, or holds something other than an object.
    """
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Fault("json-invalid", f"{where}{error}", "valid JSON", name) from None
    if not isinstance(content, dict):
        raise Fault("json-invalid", f"{where}a value of type {type(content).__name__}", "a JSON object", name)
    return content


def read_json_lines(root: Path, name: str) -> Iterator[dict[str, Any]]:
    """Read a JSON Lines file at once, and parse its objects as they are asked for.

    As in the `jsonlines` package, a byte order mark is accepted, and a blank line is not.

    Raises:
        Fault: The file cannot be read, or a line is not a JSON object.
    """
    text = read_text(root, name).removeprefix(BYTE_ORDER_MARK)
    lines = text.removesuffix("\n").split("\n")
    return (parse_object(line, name, f"line {number}: ") for number, line in enumerate(lines, start=1))


@contextlib.contextmanager
def open_parquet(root: Path, name: str) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file for the length of a block. Its pages' checksums are verified as they are read.

    Raises:
        Fault: The file cannot be opened, or reading it fails inside the block.
    """
    path = locate(root, name)
    try:
        with pq.ParquetFile(
            path, page_checksum_verification=True, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTES
        ) as file:
            yield file
    except (OSError, UnicodeError, pa.ArrowException) as error:
        if _is_unclosed_parquet(path):
            raise Fault("parquet-unclosed", "no footer", "a Parquet file that its writer closed", name) from None
        raise Fault("file-unreadable", str(error).strip(), "a Parquet file", name) from None


def _is_unclosed_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        first_bytes = file.read(len(_PARQUET_MAGIC))
        file.seek(max(path.stat().st_size - len(_PARQUET_MAGIC), 0))
        last_bytes = file.read()
    return first_bytes == _PARQUET_MAGIC and last_bytes != _PARQUET_MAGIC


def read_parquet(root: Path, name: str) -> pa.Table:
    """Read a whole Parquet file, and check that its arrays are well formed.

    Raises:
        Fault: The file is missing or damaged, or two of its columns have the same name.
    """
    with open_parquet(root, name) as file:
        table = file.read(use_threads=False)
        table.validate(full=True)
        require_distinct_columns(table.column_names, name)
        return table


def require_distinct_columns(column_names: Sequence[str], name: str) -> None:
    """Raise a `Fault` about the file `name` if a column name repeats."""
    if len(set(column_names)) < len(column_names):
        raise Fault("file-unreadable", "two columns with the same name", "distinct column names", name)


def is_dataset_file(path: Path, root: Path) -> bool:
    """Tell whether `path` is a file of the dataset in `root`, and not a link to some other file of this machine.

    Whatever copies or uploads a dataset must ask this, since a link could otherwise bring a private file into it.
    """
    if not path.is_file():
        return False
    target = path.resolve()
    root = root.resolve()
    return target.is_relative_to(root) or _is_blob_of_snapshot(target, root)


def _is_blob_of_snapshot(target: Path, root: Path) -> bool:
    """Tell whether `target` is where the Hub's cache keeps the content of a snapshot's file.

    A snapshot is `CACHE/REPO/snapshots/COMMIT`, and its files are links to `CACHE/REPO/blobs/HASH`. Those that came
    by Xet, the Hub's storage backend, lead on to `CACHE/blobs/HA/HASH`, which all repositories share.
    """
    # The dataset may be a subfolder of its repository.
    for folder in root.parents:
        if folder.name != "snapshots":
            continue
        repository = folder.parent
        repository_blobs = repository / "blobs"
        if target.parent == repository_blobs.resolve():
            return True
        shared_blobs = repository.parent / "blobs" / target.name[:2]
        if target.parent == shared_blobs.resolve():
            return True
    return False
