"""What a dataset of ours says about how it was made."""

import json
from pathlib import Path
from typing import Any, Literal, TypeVar

import pydantic

from manipkit.core.errors import UsageError
from manipkit.core.sizes import Size

FORMAT_VERSION = 1
SHARD_EPISODES = 100
MANIFEST_PATH = "meta/manipkit.json"
TELEOPERATION = "teleoperation"  # The policy of a dataset that a person recorded.

Model = TypeVar("Model", bound=pydantic.BaseModel)


class Recipe(pydantic.BaseModel):
    """Everything that decides the content, apart from the number of episodes."""

    task: str
    settings: dict[str, Any]
    max_episode_steps: int
    policy: str
    planner: str
    seed: str
    until: Literal["solved", "horizon"]
    solved_only: bool
    format: str
    size: Size | None


class Manifest(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    recipe: Recipe
    episodes: int = 0
    frames: int = 0
    solved: int = 0
    finished: bool = False
    """Whether the files that describe the whole dataset cover every committed shard."""
    files: dict[str, str] = {}
    """Those files, with their fingerprints."""
    versions: dict[str, str] = {}

    @property
    def shards(self) -> range:
        return range(-(-self.episodes // SHARD_EPISODES))


class ShardRecord(pydantic.BaseModel):
    files: dict[str, str]
    """With their fingerprints."""
    versions: dict[str, str]
    totals: dict[str, Any]
    """What the layout will need of this shard when it describes the whole dataset."""


def archive_path(shard: int) -> str:
    return f"meta/manipkit/episodes-{shard:05d}.parquet"


def plans_path(shard: int) -> str:
    return f"meta/manipkit/plans-{shard:05d}.parquet"


def record_path(shard: int) -> str:
    return f"meta/manipkit/shard-{shard:05d}.json"


def read_manifest(root: Path) -> Manifest:
    path = root / MANIFEST_PATH
    if not path.is_file():
        raise UsageError(f"{root} is not a dataset that manipkit wrote: it has no {MANIFEST_PATH}.")

    class Versioned(pydantic.BaseModel):
        format_version: int

    if (version := read_model(path, Versioned).format_version) != FORMAT_VERSION:
        raise UsageError(f"{root} has format version {version}, which is newer than this manipkit. Upgrade it.")
    return read_model(path, Manifest)


def read_record(root: Path, shard: int) -> ShardRecord:
    return read_model(root / record_path(shard), ShardRecord)


def write_json(path: Path, content: Any) -> None:
    if isinstance(content, pydantic.BaseModel):
        content = content.model_dump(mode="json")
    path.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", newline="\n")


def read_model(path: Path, model: type[Model], mend: str = "Restore it from a copy, or make it again.") -> Model:
    try:
        return model.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, UnicodeError) as error:
        fault = "it is missing" if isinstance(error, FileNotFoundError) else "it is not UTF-8"
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".lstrip(": ")
    raise UsageError(f"Cannot read {path}: {fault}. {mend}")
