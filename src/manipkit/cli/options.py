"""Options that several commands share."""

import json
from typing import Annotated, Any

from cyclopts import Parameter

from manipkit.core.errors import UsageError

TaskName = Annotated[str, Parameter(help="A name from `manipkit list`.")]
PolicyName = Annotated[
    str, Parameter(help="`expert`, or `module:callable` from a batch of observations to a batch of actions.")
]
Assignments = Annotated[
    list[str] | None,
    Parameter(
        name="--set",
        json_list=False,
        help="KEY=VALUE, one of the task's `gym.make` keywords. Repeat it for more.",
    ),
]
Workers = Annotated[int | None, Parameter(help="Processes to use. The default is one a core.")]


def read_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """A value is JSON if it parses as JSON, and text otherwise."""
    settings: dict[str, Any] = {}
    for assignment in assignments or ():
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise UsageError(f"--set takes KEY=VALUE, not {assignment!r}.")
        if key in settings:
            raise UsageError(f"--set gives {key} twice. Give it once.")
        try:
            settings[key] = json.loads(text)
        except ValueError:
            settings[key] = text
    return settings
