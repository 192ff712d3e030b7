"""The command line: parse, call, print."""

import errno
import os
import sys

from cyclopts import CycloptsError

from manipkit.cli.commands import app
from manipkit.core.errors import IntegrityError, ManipkitError


def main() -> None:
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """0 if all is well, 1 if the thing checked has errors, 2 for a wrong call or unusable input."""
    try:
        return app(arguments, exit_on_error=False, print_error=False, result_action="return_value") or 0
    except IntegrityError as error:
        return _fail(str(error), 1)
    except (ManipkitError, CycloptsError) as error:
        return _fail(str(error), 2)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        place = f": {error.filename}" if error.filename and not full else ""
        return _fail(
            f"{cause}{place}. {'Free some space' if full else 'Mend that'}, then run the same command.", 2
        )
    except KeyboardInterrupt:
        return _fail("Interrupted. A dataset resumes when you run the same command again.", 130)


def _fail(message: str, status: int) -> int:
    print(f"manipkit: {message}", file=sys.stderr)
    return status
