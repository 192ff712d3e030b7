"""The command line. Each command parses its options, calls a function of `manipkit`, and prints the result.

The exit status is 0 if all is well, 1 if the thing checked has errors, and 2 for a wrong call or unusable input.
"""

import atexit
import errno
import gc
import os
import sys
from typing import NoReturn

from manipkit.cli.commands import app
from manipkit.cli.verdict import EXIT_CHECK_FAILED
from manipkit.runtime.errors import IntegrityError, ManipkitError

_EXIT_USAGE_ERROR = 2
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def main() -> None:
    """Run the command in `sys.argv` and exit. An expected error is printed as a message, with no traceback."""
    # Most objects are made by imports and never die, so frequent collections would only slow the start.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_skip_final_garbage_collection)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="manipkit")
    except IntegrityError as error:
        _fail(str(error), EXIT_CHECK_FAILED)
    except ManipkitError as error:
        _fail(str(error), _EXIT_USAGE_ERROR)
    except OSError as error:
        _fail(_describe_os_error(error), _EXIT_USAGE_ERROR)


def _skip_final_garbage_collection() -> None:
    """Exit sooner: collecting numba's objects takes a third of a second."""
    # torch's CUDA build would report leaks if the collection were skipped.
    if "torch" not in sys.modules:
        gc.freeze()


def _describe_os_error(error: OSError) -> str:
    # pyarrow and FFmpeg wrap the system's reason in words of their own, so the reason is looked up by its number.
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{cause}. Free some space, then run the same command to resume."
    if error.filename:
        cause += f": {error.filename}"
    return f"{cause}. Fix that, then run the same command."


def _fail(message: str, status: int) -> NoReturn:
    print(f"manipkit: {message}", file=sys.stderr)
    sys.exit(status)
