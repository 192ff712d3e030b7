"""Which code is running."""

import functools
import platform
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from manipkit.runtime.extras import mujoco_version

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def commit() -> str:
    """The git commit, ending in `-dirty` if the source was edited, or `unknown`."""
    stamp, checkout = _PACKAGE / "COMMIT", _PACKAGE.parents[1]
    if stamp.exists():
        return stamp.read_text().strip()
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return "unknown"
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(describe, cwd=checkout, capture_output=True, text=True).stdout.strip() or "unknown"


@functools.cache
def versions() -> dict[str, str]:
    """Return all that a bit-exact replay or an identical file depends on. Without MuJoCo, its version is `none`."""
    return {
        "commit": commit(),
        **{name: metadata.version(name) for name in ("manipkit", "numpy", "numba")},
        "mujoco-core": mujoco_version() or "none",
        **{name: metadata.version(name) for name in ("av", "pyarrow")},
        "python": platform.python_version(),
        "platform": f"{platform.system()}-{platform.machine()}",
    }
