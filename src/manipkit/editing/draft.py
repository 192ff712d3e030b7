"""Writes a new dataset's folder so that it appears whole or not at all.

The dataset is written in a visible folder, `OUT.partial`, and is renamed to `OUT` at the end. Only a killed process
leaves that folder behind, and the next run with the same `OUT` clears it.
"""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from manipkit.datasets.folder import StagingArea, require_empty
from manipkit.files.paths import check_outside_dataset
from manipkit.runtime.errors import UsageError

_DRAFT_NAME = "unfinished-copy"
_LOCK_NAME = "manipkit.lock"
# The workers of a killed run hold the lock until they notice that it has died.
_LOCK_TIMEOUT_S = 1


@contextlib.contextmanager
def draft_folder(out: Path, sources: Sequence[Path]) -> Iterator[Path]:
    """Provide a folder to fill, which becomes `out` if the `with` block raises nothing.

    Args:
        out: A new or empty folder.
        sources: The datasets that are being read, which must not be cleared as a killed run's leftovers.

    Raises:
        UsageError: `out` is not empty or lies in a source, or `OUT.partial` holds other files or is in use.
    """
    for source in sources:
        check_outside_dataset(out, source)
    destination = out.resolve()
    partial = destination.parent / f"{destination.name}.partial"
    if any(source.resolve().is_relative_to(partial) for source in sources):
        raise UsageError(
            f"Writing {out} needs the temporary folder {partial}, which holds the dataset that is being read. "
            "Give another output folder."
        )
    if not partial.is_dir():
        # Fail before anything is made. If the folder exists, another run may own it, and the lock will tell.
        require_empty(out)

    with _claim_partial_folder(partial):
        require_empty(out)
        draft = partial / _DRAFT_NAME
        draft.mkdir()
        yield draft

        StagingArea(draft).sync()
        if destination.exists():
            require_empty(out)
            # A folder that counts as empty may still hold a file manager's files, such as `.DS_Store`.
            for entry in destination.iterdir():
                entry.replace(draft / entry.name)
            destination.rmdir()
        draft.rename(destination)


@contextlib.contextmanager
def _claim_partial_folder(partial: Path) -> Iterator[None]:
    """Become the only writer of the folder, clear what a killed run left in it, and remove it afterwards."""
    holds_other_files = any(entry.name not in (_DRAFT_NAME, _LOCK_NAME) for entry in partial.glob("*"))
    if partial.is_file() or holds_other_files:
        raise UsageError(
            f"{partial} is in the way of the copy's temporary folder, and manipkit did not write it. "
            "Move it, or give another output folder."
        )

    partial.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(partial / _LOCK_NAME, timeout=_LOCK_TIMEOUT_S)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(
            f"Another manipkit process is writing to {partial}. Wait for it to finish, or give another output folder."
        ) from None

    try:
        shutil.rmtree(partial / _DRAFT_NAME, ignore_errors=True)
        yield
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        lock.release()
        # Windows cannot delete a lock file while it is held, so the folder may still be there.
        with contextlib.suppress(OSError):
            partial.rmdir()
