"""Checks the paths that users give, and writes files to them without risk to what is there."""

import contextlib
import errno
import os
import secrets
import stat
import sys
from pathlib import Path

from manipkit.runtime.errors import UsageError

# How a report of each type begins.
_REPORT_OPENINGS = {".json": b"{", ".html": b"<!doctype html"}
# The folder is read-only or sticky, or the file is mounted on its own, as in a container.
_CANNOT_BE_REPLACED = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


def user_path(name: str | os.PathLike[str]) -> Path:
    """Turn a path that the user gave into an absolute one, with `~` expanded.

    It must be absolute because pyarrow and FFmpeg both read a relative `name:more` as a URL.

    Raises:
        UsageError: If the path is empty.
    """
    if not os.fspath(name):
        raise UsageError("A path is empty. Give the name of a file or folder.")
    return Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (pathlib's raises on ~unknown)


def check_outside_dataset(path: Path, dataset: Path) -> None:
    """Check that writing to `path` cannot change the dataset in the folder `dataset`.

    Raises:
        UsageError: If the path is the dataset's folder, or lies inside it.
    """
    root = dataset.resolve()
    leads_inside = path.resolve().is_relative_to(root)
    # The path may be a link that leads out of the dataset, as all files in the Hub's cache are.
    sits_inside = path.parent.resolve().is_relative_to(root)
    if leads_inside or sits_inside:
        raise UsageError(f"{path} is the dataset itself, or lies inside it. Give a path outside the dataset.")


def output_file(name: str | os.PathLike[str], suffix: str = ".json") -> Path:
    """Check the file that a report will be written to, so that a wrong name fails before the work and not after it.

    Args:
        name: The path that the user gave.
        suffix: The type of the report: `.json` or `.html`.

    Returns:
        The absolute path.

    Raises:
        UsageError: If the file could not be written, or if it exists and does not seem to be an earlier report.
    """
    path = user_path(name)
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give the name of a file to write.")
    if _descriptor_of(path) is not None:
        return path
    if path.is_file() and not _looks_like_report(path, suffix):
        raise UsageError(f"{path} exists, and is not a report. Give a name that ends in {suffix}.")
    _check_writable(path)
    return path


def write_atomically(path: Path, content: bytes) -> None:
    """Write a whole file. If that fails, as on a full disk, an earlier file of that name stays as it was.

    A link is written through, and a file keeps its owner and permissions. A stream, such as `/dev/stdout` or a pipe,
    is simply written to.
    """
    descriptor = _descriptor_of(path)
    if descriptor is not None:
        sys.stdout.flush()
        # Opening it again by name would empty the file that the shell has redirected it to.
        with os.fdopen(descriptor, "wb", closefd=False) as stream:
            stream.write(content)
        return
    if path.exists() and not path.is_file():  # A named pipe or a device.
        path.write_bytes(content)
        return

    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        _replace(target, content)
    except OSError as error:
        can_overwrite = error.errno in _CANNOT_BE_REPLACED and target.is_file()
        if not can_overwrite:
            # The user has never heard of the temporary file that the error names.
            raise OSError(error.errno, error.strerror, str(path)) from None
        _overwrite(target, content)


def _looks_like_report(path: Path, suffix: str) -> bool:
    """Say whether a file has a report's suffix, begins as a report does, or is empty."""
    if path.suffix.lower() == suffix:
        return True
    expected_opening = _REPORT_OPENINGS[suffix]
    with path.open("rb") as file:
        opening = file.read(len(expected_opening))
    return expected_opening.startswith(opening.lower())


def _check_writable(path: Path) -> None:
    """Check that a file can be written, or can be created along with its missing folders."""
    nearest_existing = next(candidate for candidate in (path, *path.parents) if candidate.exists())
    is_under_a_file = nearest_existing != path and not nearest_existing.is_dir()
    if is_under_a_file or not os.access(nearest_existing, os.W_OK):
        raise UsageError(
            f"Cannot write {path}, because {nearest_existing} is read-only or is not a folder. Give another path."
        )


def _descriptor_of(path: Path) -> int | None:
    """Find the open file descriptor that a name such as `/dev/stdout` or `/dev/fd/3` stands for."""
    if path.parent == Path("/dev") and path.is_symlink():
        path = path.parent / path.readlink()
    if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return None


def _replace(target: Path, content: bytes) -> None:
    """Write a temporary file beside the target, and rename it over the target once it is complete."""
    temporary = target.with_name(f".manipkit-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                _copy_access(target, temporary)
            file.write(content)
            file.flush()
            # Some file systems report a full disk only now.
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _copy_access(source: Path, destination: Path) -> None:
    """Copy the owner and the permissions, as far as this user and this file system can."""
    status = source.stat()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            # The group goes first, since it can often be changed when the owner cannot.
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with contextlib.suppress(OSError):
        destination.chmod(stat.S_IMODE(status.st_mode))


def _overwrite(target: Path, content: bytes) -> None:
    """Write in place. The part that needs new space goes first, so a full disk is met before anything is lost."""
    old_size = target.stat().st_size
    try:
        with target.open("ab") as file:
            file.write(content[old_size:])
    except OSError:
        os.truncate(target, old_size)
        raise
    with target.open("r+b") as file:
        file.write(content)
        file.truncate()
