"""The command line: parse, call, print.

It exits with 0 if all is well, 1 if the thing checked has errors, and 2 for a wrong call or
unusable input.
"""

import atexit
import errno
import gc
import os
import sys
from typing import NoReturn

from manipkit.cli.commands import app
from manipkit.runtime.errors import IntegrityError, ManipkitError


def main() -> None:
    atexit.register(_skip_the_last_sweep)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="manipkit")
    except IntegrityError as error:
        _fail(str(error), 1)
    except ManipkitError as error:
        _fail(str(error), 2)
    except OSError as error:
        _fail(_explain(error), 2)


def _skip_the_last_sweep() -> None:
    """That of numba's objects takes a third of a second. Without it, torch's CUDA build would report leaks."""
    if "torch" not in sys.modules:
        gc.freeze()


def _explain(error: OSError) -> str:
    # pyarrow and FFmpeg wrap the system's reason in words of their own.
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{cause}. Free some space, then run the same command to resume."
    return f"{cause}{f': {error.filename}' if error.filename else ''}. Mend that, then run the same command."


def _fail(message: str, status: int) -> NoReturn:
    print(f"manipkit: {message}", file=sys.stderr)
    sys.exit(status)
