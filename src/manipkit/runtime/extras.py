"""Checks that optional dependencies are installed, and tells the user how to install those that are not."""

import contextlib
import functools
import importlib
import re
from importlib import metadata
from importlib.util import find_spec

from manipkit.runtime.errors import UsageError

FOR_ARM_TASKS = (4, 2)
FOR_DRAWING = (3, 3)
"""The oldest versions of MuJoCo that will do."""


class MissingExtraError(UsageError):
    """An optional dependency is missing. That is a fault of this environment, and never of the data being checked."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Check that the modules of an extra are installed, without importing them.

    Args:
        extra: The extra of manipkit that installs the modules, such as `train`.
        purpose: What needs the modules, as the subject of a sentence, such as `Training`.
        *modules: The names by which the modules are imported.

    Raises:
        MissingExtraError: If a module is missing. The message gives the command that installs it.
    """
    missing = [name for name in modules if find_spec(name) is None]
    if missing:
        raise MissingExtraError(f"{purpose} needs {', '.join(missing)}. {_how_to_install(extra)}")


def require_mujoco(purpose: str, oldest: tuple[int, int] = FOR_ARM_TASKS) -> None:
    """Import MuJoCo, after checking that it is recent enough.

    Args:
        purpose: What needs MuJoCo, as the subject of a sentence.
        oldest: The oldest version that will do.

    Raises:
        MissingExtraError: If MuJoCo is missing, too old or broken.
    """
    major, minor = oldest
    requirement = f"{purpose} needs MuJoCo {major}.{minor} or newer"
    if mujoco_version() is None:
        raise MissingExtraError(f"{requirement}. {_how_to_install('arm')}")
    if not has_recent_mujoco(oldest):
        raise MissingExtraError(
            f"{requirement}, and this environment has {mujoco_version()}. If another package needs that version, use a "
            f"new environment. {_how_to_install('arm')}"
        )

    try:
        importlib.import_module("mujoco")
    except ImportError as error:
        # An extension module turns a Ctrl-C during its import into an ImportError.
        cause = error.__cause__ or error.__context__
        if isinstance(cause, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        # An upgrade from MuJoCo 3 can delete files of the new version, and MuJoCo's message says how to restore them.
        raise MissingExtraError(f"{requirement}, and the installed one cannot be imported: {error}") from None


def has_recent_mujoco(oldest: tuple[int, int] = FOR_ARM_TASKS) -> bool:
    """Say whether this version of MuJoCo or a later one is installed, without importing it."""
    version = mujoco_version()
    if version is None:
        return False
    numbers = tuple(int(digits) for digits in re.findall(r"\d+", version))
    return numbers >= oldest


@functools.cache
def mujoco_version() -> str | None:
    """Return the version of the installed MuJoCo, or None if there is none."""
    # MuJoCo 3 is the single distribution `mujoco`. MuJoCo 4 keeps its bindings in `mujoco-core`, which may be
    # installed alone.
    for distribution in ("mujoco", "mujoco-core"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            return metadata.version(distribution)
    return None


def _how_to_install(extra: str) -> str:
    return f'In a clone of manipkit, run: pip install ".[{extra}]"'
