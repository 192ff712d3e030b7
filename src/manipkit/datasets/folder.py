"""An output folder that has one writer, and that changes only in whole commits.

A commit's files are written under `.manipkit/staging`. Renaming that to `.manipkit/ready` commits
them. They are then moved into place, and whoever next opens the folder completes a move that was
cut short.
"""

import contextlib
import os
import shutil
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from manipkit.datasets.manifest import MANIFEST_PATH
from manipkit.runtime.errors import UsageError

_WORK, _LOCK = ".manipkit", ".manipkit.lock"
TAKES = ".manipkit.takes"
_LITTER = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})


def fingerprint(path: Path) -> str:
    """Cheap, and enough to notice that a file was edited, replaced or cut short."""
    if "plans" in path.name and path.suffix == ".parquet":
        # Their bytes hold planning times, and would make the manifests of equal datasets differ.
        with contextlib.suppress(OSError, pa.ArrowException), pq.ParquetFile(path) as table:
            return f"{table.metadata.num_rows}x{table.metadata.num_columns}"
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{zlib.crc32(file.read(1 << 16)):08x}"


def is_intact(path: Path, expected: str) -> bool:
    """Whether the file is there, and still has the fingerprint that it was written with."""
    return path.is_file() and fingerprint(path) == expected


class StagingArea:
    """The files of one commit."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, name: str) -> Path:
        """Where to write the file that will be called `name` in the dataset."""
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self._folder / name

    def names(self) -> list[str]:
        return sorted(path.relative_to(self._folder).as_posix() for path in self._folder.rglob("*") if path.is_file())

    def sync(self) -> None:
        for name in self.names():
            with self.path(name).open("rb+") as file:
                os.fsync(file.fileno())

    def fingerprints(self) -> dict[str, str]:
        return {name: fingerprint(self._folder / name) for name in self.names()}


class Folder:
    def __init__(self, root: Path, manifest: str) -> None:
        self.root, self._manifest = root, manifest
        self._staging, self._ready = root / _WORK / "staging", root / _WORK / "ready"

    @contextlib.contextmanager
    def commit(self, replacing: Collection[str]) -> Iterator[StagingArea]:
        """Add all the files written to the stage, or none. Only those in `replacing` may exist."""
        self._staging.mkdir(parents=True)
        try:
            stage = StagingArea(self._staging)
            yield stage
            for name in stage.names():
                if name not in replacing and os.path.lexists(self.root / name):
                    raise UsageError(f"{self.root / name} is in the way, and manipkit did not write it. Move it.")
            stage.sync()
            self._staging.rename(self._ready)
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)
        self.recover()

    def recover(self) -> None:
        """Drop what was never committed, and put in place what was. The manifest goes last."""
        shutil.rmtree(self._staging, ignore_errors=True)
        for name in sorted(StagingArea(self._ready).names(), key=lambda name: name == self._manifest):
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self._ready / name, self.root / name)
        shutil.rmtree(self.root / _WORK, ignore_errors=True)


def require_empty(root: Path, ignored: Collection[str] = _LITTER) -> None:
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file. Give a new or empty folder.")
    if root.exists() and (theirs := sorted(entry.name for entry in root.iterdir() if entry.name not in ignored)):
        raise UsageError(f"{root} holds other files, such as {theirs[0]}. Give a new or empty folder.")


@contextlib.contextmanager
def claim(root: Path, manifest: str = MANIFEST_PATH) -> Iterator[Folder]:
    """Become the only writer of a folder that is new, empty or ours, as its `manifest` shows."""
    existed = root.exists()
    if not (root / manifest).exists() and not (root / _WORK / "ready").exists():
        require_empty(root, _LITTER | {TAKES, _WORK, _LOCK, "lost+found"})
    # The wait covers the workers of a killed run, which take a moment to notice.
    lock = filelock.FileLock(root / _LOCK, timeout=1)
    try:
        root.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(f"Another manipkit is writing to {root}. Wait for it, or give another folder.") from None
    except OSError as error:
        raise UsageError(f"Cannot write to {root}: {error.strerror}. Give another folder.") from None
    try:
        folder = Folder(root, manifest)
        folder.recover()
        yield folder
    finally:
        with contextlib.suppress(OSError):
            (root / _WORK).rmdir()
        with contextlib.suppress(OSError):
            (root / _LOCK).unlink()  # Safe while held: filelock checks that it locked the file that is there.
        lock.release()
        with contextlib.suppress(OSError):
            if not existed:
                root.rmdir()
