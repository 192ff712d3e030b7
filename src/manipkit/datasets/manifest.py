"""What a dataset of ours says about how it was made."""

from pathlib import Path
from typing import Any, Literal

import pydantic

from manipkit.core.errors import UsageError
from manipkit.core.json_files import read_model, read_versioned
from manipkit.core.sizes import Size

FORMAT_VERSION = 1
SHARD_EPISODES = 100
OWN_FOLDER = "meta/manipkit"
MANIFEST_PATH = f"{OWN_FOLDER}.json"
TELEOPERATION = "teleoperation"  # The policy of a dataset that a person recorded.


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
    return f"{OWN_FOLDER}/episodes-{shard:05d}.parquet"


def plans_path(shard: int) -> str:
    return f"{OWN_FOLDER}/plans-{shard:05d}.parquet"


def record_path(shard: int) -> str:
    return f"{OWN_FOLDER}/shard-{shard:05d}.json"


def read_manifest(root: Path) -> Manifest:
    path = root / MANIFEST_PATH
    if not path.is_file():
        raise UsageError(f"{root} is not a dataset that manipkit wrote: it has no {MANIFEST_PATH}.")
    return read_versioned(path, Manifest, FORMAT_VERSION)


def read_record(root: Path, shard: int) -> ShardRecord:
    return read_model(root / record_path(shard), ShardRecord)
