"""The arguments and options that several commands share."""

import ast
import contextlib
import json
import warnings
from typing import Annotated, Any

from typer import Argument, Option

from manipkit.runtime.errors import UsageError

POLICY_HELP = (
    "The policy that acts: expert, random, play, a shipped policy's name, a checkpoint of manipkit's or of LeRobot's, "
    "a Hub id, or module:callable."
)

TaskName = Annotated[str, Argument(help="A task's name from `manipkit list`.")]
Tasks = Annotated[
    str,
    Argument(
        metavar="TASK[,TASK...]",
        help="A task's name from `manipkit list`, or any Gymnasium id. "
        "Give several with commas between them, or all for every arm task.",
    ),
]
Dataset = Annotated[str, Argument(help="The folder of a LeRobot or lewm dataset, or hf://owner/name.")]
RecordedDataset = Annotated[str, Argument(help="The folder of a dataset that manipkit wrote, or hf://owner/name.")]
OutFolder = Annotated[str, Argument(help="A new or empty folder, or a dataset that this command began.")]

Policy = Annotated[str, Option(help=POLICY_HELP)]
ImageSize = Annotated[str | None, Option(metavar="N|WxH", help="The size of the images, in pixels.")]
Tolerance = Annotated[float, Option(metavar="SECONDS", help="How far a timestamp may be from its frame's time.")]
Workers = Annotated[int | None, Option(help="The number of processes to use. The default is one for each core.")]
RayAddress = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over this Ray cluster.")]
ReportFile = Annotated[str | None, Option(metavar="FILE", help="Write the result to this file, as JSON.")]
ContractFile = Annotated[
    str | None,
    Option(metavar="FILE", help="A JSON file that gives the shapes, ranges and masks of your own features."),
]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Set a keyword of gym.make, such as robot=panda, action_mode=ee_pose or fps=30. Repeat it to set more.",
    ),
]
SettingsFile = Annotated[
    str | None,
    Option("--settings", metavar="FILE", help="A JSON file of such keywords, as `view --like` saves. --set wins."),
]
Like = Annotated[
    str | None,
    Option(metavar="DATASET", help="Take the robot, the rate, the units and the cameras from this LeRobot dataset."),
]
CameraPlaces = Annotated[
    list[str] | None,
    Option(
        "--camera",
        metavar="NAME=PLACE",
        help="With --like: say where a camera is, such as phone=wrist. The others are front, top, left, right, back.",
    ),
]
Imports = Annotated[
    list[str] | None,
    Option("--import", metavar="MODULE", help="Import a module that registers the dataset's env. It can be repeated."),
]


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    """Turn the `KEY=VALUE` texts of `--set` into a dict. A value is JSON, a Python literal, or else text."""
    return {key: _parse_value(text) for key, text in parse_pairs("--set", "KEY=VALUE", assignments).items()}


def parse_pairs(option: str, form: str, assignments: list[str] | None) -> dict[str, str]:
    """Split the texts of a repeated option at their equals signs. `form` is how its help writes one.

    Raises:
        UsageError: If an assignment has no key or no equals sign, or a key comes twice.
    """
    pairs: dict[str, str] = {}
    for assignment in assignments or ():
        key, equals_sign, text = assignment.partition("=")
        key = key.strip()
        if not key or not equals_sign:
            raise UsageError(f"{option} takes {form}, not {assignment!r}.")
        if key in pairs:
            raise UsageError(f"{option} gives {key} twice. Give it once.")
        pairs[key] = text.strip()
    return pairs


def _parse_value(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    try:
        # An unknown escape, as in a Windows path in quotes, only makes Python warn.
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(_JsonWords().visit(ast.parse(text, mode="eval")))
        return json.loads(json.dumps(value))  # A tuple becomes the list that JSON would have given.
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


class _JsonWords(ast.NodeTransformer):
    """Lets `true`, `false` and `null` stand in a Python literal, since people mix the two spellings."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(json.loads(node.id.lower()))
