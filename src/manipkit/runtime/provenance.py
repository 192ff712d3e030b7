"""Identifies the code that is running, so that datasets and reports can record it."""

import functools
import platform
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from manipkit.runtime.extras import mujoco_version

_PACKAGE_FOLDER = Path(__file__).parents[1]


@functools.cache
def git_commit() -> str:
    """Return manipkit's git commit, ending in `-dirty` if the source was edited, or else `unknown`."""
    # A build is stamped with its commit. An editable install asks git.
    stamp = _PACKAGE_FOLDER / "COMMIT"
    if stamp.exists():
        return stamp.read_text().strip()

    checkout = _PACKAGE_FOLDER.parents[1]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return "unknown"
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    described = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    return described.stdout.strip() or "unknown"


@functools.cache
def versions() -> dict[str, str]:
    """Return the version of everything that a bit-exact replay or an identical file depends on.

    If MuJoCo is not installed, its version is `none`.
    """
    return {
        "commit": git_commit(),
        "manipkit": metadata.version("manipkit"),
        "numpy": metadata.version("numpy"),
        "numba": metadata.version("numba"),
        "mujoco-core": mujoco_version() or "none",
        "av": metadata.version("av"),
        "pyarrow": metadata.version("pyarrow"),
        "python": platform.python_version(),
        "platform": f"{platform.system()}-{platform.machine()}",
    }
