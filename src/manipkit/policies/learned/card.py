"""What a checkpoint says of itself, in `policy.json`."""

from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from manipkit.files.json_files import read_versioned
from manipkit.policies.learned.contract import Contract
from manipkit.schema.settings import Count

FORMAT_VERSION = 2
CARD, WEIGHTS = "policy.json", "policy.safetensors"

Hidden = Annotated[tuple[Annotated[Count, Field(le=4096)], ...], Field(min_length=1, max_length=16)]
Steps = Annotated[Count, Field(le=100)]
Modes = Annotated[Count, Field(le=64)]


class Architecture(BaseModel, frozen=True):
    trunk: Literal["mlp", "transformer"] = "mlp"
    hidden: Hidden
    """The widths of the MLP. A transformer has a layer of each width, in its encoder and in its decoder."""
    chunk: Steps = 1
    """How many actions it predicts,"""
    execute: Steps = 1
    """and how many of them are taken before it is asked again."""
    modes: Modes = 1
    """How many different chunks it weighs. It takes the likeliest."""


class Point(BaseModel):
    """Of the learning curve."""

    stage: str
    seconds: float
    frames: int
    success_rate: float


class Training(BaseModel):
    command: str
    seed: int
    plan: dict[str, Any]
    """All that decides the result, beside the settings."""
    device: str
    threads: int = 1
    rounds: int = 0
    seconds: float = 0
    finished: bool = False
    curve: list[Point] = []
    kept: Point | None = None
    """Where the weights are from."""
    reached: dict[str, Any] = {}
    """The settings that a curriculum had not yet brought to their full value by then."""


class Card(BaseModel):
    format_version: int = FORMAT_VERSION
    sha256: str = ""
    """Of the weights, once there are any."""
    contract: Contract
    settings: dict[str, Any]
    architecture: Architecture
    training: Training
    versions: dict[str, str]


def without_local_folders(value: Any) -> Any:
    """Copy JSON with each absolute path cut to its last name, since a card is shared with its weights."""
    if isinstance(value, dict):
        return {key: without_local_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_local_folders(item) for item in value]
    # Windows takes both kinds of slash, so its rules find the paths of any system.
    if isinstance(value, str) and PureWindowsPath(value).root:
        return PureWindowsPath(value).name
    return value


def read_card(folder: Path) -> Card:
    """Read the card in a checkpoint's folder, whether or not its training has finished."""
    return read_versioned(folder / CARD, Card, FORMAT_VERSION)
