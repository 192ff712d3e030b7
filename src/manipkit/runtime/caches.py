"""Chooses the folders in which compiled kernels are cached. Every run must also work with no cache at all."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs


def cache_folders() -> Iterator[Path]:
    """Yield the user's cache folder, and then a temporary folder to fall back on.

    The user's folder may be missing or read-only. The temporary folder is created only if the caller asks for it.
    """
    # platformdirs raises for a user who has no home, as is common in containers.
    with contextlib.suppress(RuntimeError):
        yield Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("manipkit"))
    with contextlib.suppress(OSError):
        yield _private_temporary_folder()


def ensure_warp_cache_is_writable() -> None:
    """Point Warp's kernel cache at a temporary folder if the usual one is read-only, since Warp could not start."""
    if "WARP_CACHE_PATH" in os.environ:
        return
    try:
        usual_folder = platformdirs.user_cache_path("warp", "NVIDIA", ensure_exists=True)
        tempfile.TemporaryFile(dir=usual_folder).close()
    except (OSError, RuntimeError):
        os.environ["WARP_CACHE_PATH"] = str(_private_temporary_folder() / "warp")


def _private_temporary_folder() -> Path:
    if not hasattr(os, "getuid"):  # Windows gives each user a temporary folder of their own.
        return Path(tempfile.gettempdir(), "manipkit")
    folder = Path(tempfile.gettempdir(), f"manipkit-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    # Kernels are machine code, so a folder that another user could have filled is never read.
    status = folder.lstat()
    belongs_to_another_user = status.st_uid != os.getuid()
    others_can_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if belongs_to_another_user or others_can_write:
        raise PermissionError(f"Other users can write to {folder}.")
    return folder
