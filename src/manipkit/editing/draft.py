"""A new dataset's folder, which appears whole or not at all.

It is written in plain sight, in `OUT.partial`, and renamed at the end. Only a kill can leave that folder behind, and
the next run for the same `OUT` clears it.
"""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from manipkit.datasets.folder import StagingArea, require_empty
from manipkit.runtime.errors import UsageError

_DRAFT = "unfinished-copy"
_LOCK = "manipkit.lock"
# The wait covers the workers of a killed run, which hold the lock until they notice.
_LOCK_WAIT_S = 1


@contextlib.contextmanager
def draft_of(out: Path, source: Path) -> Iterator[Path]:
    """Give a folder to fill, which becomes `out` if the block ends well.

    Args:
        out: A new or empty folder.
        source: The dataset that is being read, which must not be taken for a leftover.
    """
    target = out.resolve()
    partial = target.parent / f"{target.name}.partial"
    if source.resolve().is_relative_to(partial):
        raise UsageError(f"{out} would be written by way of {partial}, which is being read. Give another folder.")
    if not partial.is_dir():
        require_empty(out)

    with _claim(partial):
        require_empty(out)
        draft = partial / _DRAFT
        draft.mkdir()
        yield draft
        StagingArea(draft).sync()
        if target.exists():
            require_empty(out)
            for litter in target.iterdir():
                litter.replace(draft / litter.name)
            target.rmdir()
        draft.rename(target)


@contextlib.contextmanager
def _claim(partial: Path) -> Iterator[None]:
    """Become the only writer of the folder, clear what a killed run left in it, and remove it afterwards."""
    if partial.is_file() or any(entry.name not in (_DRAFT, _LOCK) for entry in partial.glob("*")):
        raise UsageError(f"{partial} is in the way, and manipkit did not write it. Move it, or give another folder.")
    partial.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(partial / _LOCK, timeout=_LOCK_WAIT_S)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(f"Another manipkit is writing to {partial}. Wait for it, or give another folder.") from None
    try:
        shutil.rmtree(partial / _DRAFT, ignore_errors=True)
        yield
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        lock.release()
        # Windows cannot delete a lock file while it is held.
        with contextlib.suppress(OSError):
            partial.rmdir()
