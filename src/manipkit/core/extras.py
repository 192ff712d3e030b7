"""The optional dependencies."""

from importlib.util import find_spec

from manipkit.core.errors import UsageError


def require(extra: str, purpose: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise UsageError(f'{purpose} needs {", ".join(missing)}. In a clone of manipkit, run: pip install ".[{extra}]"')
