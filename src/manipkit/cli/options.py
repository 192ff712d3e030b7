"""Options that several commands share."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from manipkit.runtime.errors import UsageError

TaskName = Annotated[str, Argument(help="A name from `manipkit list`.")]
TaskOrEnv = Annotated[str, Argument(help="A name from `manipkit list`, or any Gymnasium id.")]
Dataset = Annotated[str, Argument(help="The folder of a LeRobot or lewm dataset, or hf://owner/name.")]
OwnDataset = Annotated[str, Argument(help="The folder of a dataset that manipkit wrote, or hf://owner/name.")]
Tolerance = Annotated[float, Option(metavar="SECONDS", help="Of timestamps.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over this Ray cluster.")]
OutFolder = Annotated[str, Argument(help="A new or empty folder, or a dataset that this command began.")]
PictureSize = Annotated[str | None, Option(metavar="N|WxH", help="Of the pictures.")]
POLICY = "expert, a shipped policy, a checkpoint's folder, or module:callable."
PolicyName = Annotated[str, Option(help=POLICY)]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A keyword of gym.make. Repeat it for more."),
]
Imports = Annotated[
    list[str] | None,
    Option("--import", metavar="MODULE", help="A module that registers the dataset's env. Repeat it for more."),
]
ContractFile = Annotated[str | None, Option(metavar="FILE", help="Your own features' shapes, ranges and masks.")]
ReportFile = Annotated[str | None, Option(metavar="FILE", help="Write the result there as JSON.")]
Workers = Annotated[int | None, Option(help="Processes to use. The default is one a core.")]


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
