"""Keeps an evaluation's finished episodes in the user's cache, so that the same command resumes it."""

import contextlib
import hashlib
import pickle
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from manipkit.runtime.caches import cache_folders

_KEPT_FOR_S = 30 * 24 * 3600
_DAMAGE = (EOFError, pickle.UnpicklingError, AttributeError, ImportError, IndexError, ValueError)


class Journal:
    """A file to which entries are appended. Without a file, as where nothing can be written, it keeps nothing.

    Attributes:
        entries: What an earlier run of the same evaluation left.
    """

    def __init__(self, file: BinaryIO | None) -> None:
        self._file = file
        self.entries: list[Any] = []
        if file is None:
            return
        # A run that was killed may have left half an entry. The cache is trusted, as it holds compiled code too.
        whole_bytes = file.seek(0)
        with contextlib.suppress(*_DAMAGE):
            while True:
                self.entries.append(pickle.load(file))
                whole_bytes = file.tell()
        file.truncate(whole_bytes)

    def append(self, entry: Any) -> None:
        """Add an entry. A full disk ends the journal, and not the evaluation."""
        if self._file is not None:
            try:
                self._file.write(pickle.dumps(entry))
            except OSError:
                self._file = None

    def clear(self) -> None:
        """Forget the earlier run."""
        self.entries = []
        if self._file is not None:
            self._file.truncate(0)


@contextlib.contextmanager
def open_journal(identity: str) -> Iterator[Journal]:
    """Open the journal of the evaluation that a text describes, and delete it once the block has run to its end."""
    name = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:32]
    for cache in cache_folders():
        path = cache / "evaluations" / name
        with contextlib.ExitStack() as stack:
            try:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(path.with_suffix(".lock"), blocking=False))
                file = stack.enter_context(path.open("a+b", buffering=0))
            except OSError:  # Another run of the same evaluation may hold the lock.
                continue
            yield Journal(file)
        _remove_with_stale_journals(path)
        return
    yield Journal(None)


def _remove_with_stale_journals(path: Path) -> None:
    """Delete this journal, and any that nobody has come back to for a month."""
    with contextlib.suppress(OSError):
        path.unlink()
        path.with_suffix(".lock").unlink(missing_ok=True)
        for other in path.parent.iterdir():
            if time.time() - other.stat().st_mtime > _KEPT_FOR_S:
                other.unlink()
