"""Checks the paths that users give, and writes files to them without risk to what is there."""

import contextlib
import errno
import os
import secrets
import stat
import sys
from pathlib import Path

from manipkit.runtime.errors import UsageError

_OPENINGS = {".json": b"{", ".html": b"<!doctype html"}
# The folder is read-only or sticky, or the file is mounted on its own, as in a container.
_CANNOT_BE_REPLACED = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


def user_path(given: str | os.PathLike[str]) -> Path:
    """Make a path absolute, because pyarrow and FFmpeg both read a relative `name:more` as a URL."""
    if not os.fspath(given):
        raise UsageError("A path is empty. Give the name of a file or folder.")
    return Path(os.path.expanduser(given)).absolute()  # noqa: PTH111 (pathlib's raises on ~unknown)


def refuse_inside(path: Path, dataset: Path) -> None:
    """Refuse a place inside a dataset, even if it is a link that leads out, as all files in the Hub's cache are."""
    if any(each.is_relative_to(dataset.resolve()) for each in (path.resolve(), path.parent.resolve())):
        raise UsageError(f"{path} is the dataset itself, or lies inside it. Give a place elsewhere.")


def output_file(given: str | os.PathLike[str], suffix: str = ".json") -> Path:
    """Refuse now, and not after the work, a file that could not be written, or that is not an earlier report."""
    path = user_path(given)
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give the name of a file to write.")
    if _descriptor_of(path) is not None:
        return path
    if path.is_file() and path.suffix.lower() != suffix:
        with path.open("rb") as file:
            if not _OPENINGS[suffix].startswith(file.read(len(_OPENINGS[suffix])).lower()):
                raise UsageError(f"{path} exists, and is not a report. Give a name that ends in {suffix}.")
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if (nearest != path and not nearest.is_dir()) or not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write {path}, because {nearest} is read-only or is not a folder.")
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
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return

    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        _replace(target, content)
    except OSError as error:
        if error.errno not in _CANNOT_BE_REPLACED or not target.is_file():
            # The user has never heard of the temporary file that the error names.
            raise OSError(error.errno, error.strerror, str(path)) from None
        _overwrite(target, content)


def _descriptor_of(path: Path) -> int | None:
    """Find the open file descriptor that a name such as `/dev/stdout` or `/dev/fd/3` stands for."""
    if path.parent == Path("/dev") and path.is_symlink():
        path = path.parent / path.readlink()
    if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return None


def _replace(target: Path, content: bytes) -> None:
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
