"""The optional dependencies."""

import contextlib
import functools
import importlib
import re
from importlib import metadata
from importlib.util import find_spec

from manipkit.runtime.errors import UsageError

_OLDEST_MUJOCO = (4, 2)


class MissingExtraError(UsageError):
    """An optional dependency is missing. That is a fault of this environment, and never of the data being checked."""


def require(extra: str, purpose: str, *modules: str) -> None:
    """Refuse `purpose`, with the line that installs `extra`, unless all of `modules` are installed."""
    missing = [name for name in modules if find_spec(name) is None]
    if missing:
        raise MissingExtraError(f"{purpose} needs {', '.join(missing)}. {_install_line(extra)}")


def require_mujoco(purpose: str) -> None:
    """Refuse `purpose`, with the line that installs the arm extra, unless a recent MuJoCo can be imported."""
    needs = f"{purpose} needs MuJoCo {'.'.join(map(str, _OLDEST_MUJOCO))} or newer"
    if mujoco_version() is None:
        raise MissingExtraError(f"{needs}. {_install_line('arm')}")
    if not has_recent_mujoco():
        raise MissingExtraError(
            f"{needs}, and this environment has {mujoco_version()}. If another package needs that one, use a new "
            f"environment. {_install_line('arm')}"
        )
    try:
        importlib.import_module("mujoco")
    except ImportError as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):  # An extension module wraps it.
            raise KeyboardInterrupt from None
        # An upgrade from MuJoCo 3 can delete files of the new one, and MuJoCo's message says how to restore them.
        raise MissingExtraError(f"{needs}, and the installed one cannot be imported: {error}") from None


def has_recent_mujoco() -> bool:
    """Say whether a MuJoCo that arm tasks can use is installed, without importing it."""
    numbers = re.findall(r"\d+", mujoco_version() or "")
    return tuple(map(int, numbers)) >= _OLDEST_MUJOCO


@functools.cache
def mujoco_version() -> str | None:
    """Return the version of the installed MuJoCo, or None.

    MuJoCo 3 is the one distribution `mujoco`. Now the bindings are in `mujoco-core`, which may be installed alone.
    """
    for distribution in ("mujoco", "mujoco-core"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            return metadata.version(distribution)
    return None


def _install_line(extra: str) -> str:
    return f'In a clone of manipkit, run: pip install ".[{extra}]"'
