"""The exit status of a command that checks something."""

from typing import Any, NoReturn

from typer import Exit

EXIT_CHECK_FAILED = 1
"""The exit status when the dataset or the env that was checked has errors."""


def exit_with_verdict(result: dict[str, Any]) -> NoReturn:
    """End the command by the `ok` of its report."""
    raise Exit(0 if result["ok"] else EXIT_CHECK_FAILED)
