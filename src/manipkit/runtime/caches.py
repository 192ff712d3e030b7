"""Where compiled kernels are kept between runs. No run may depend on being able to keep them."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs


def cache_folders() -> Iterator[Path]:
    """Yield the folder that the user expects, and then a temporary one for when that cannot be written.

    The first may be missing or read-only. The second is made only if the caller goes on to ask for it.
    """
    # platformdirs raises for a user who has no home, as is common in containers.
    with contextlib.suppress(RuntimeError):
        yield Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("manipkit"))
    with contextlib.suppress(OSError):
        yield _private_temporary_folder()


def find_room_for_warp() -> None:
    """Point Warp's kernel cache at a temporary folder if the home cannot be written, as Warp would fail to start."""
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
    if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"Other users can write to {folder}.")
    return folder
