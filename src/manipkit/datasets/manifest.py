"""What a dataset of ours says about how it was made."""

from pathlib import Path
from typing import Any, Literal

import pydantic

from manipkit.datasets.lerobot import INFO_PATH
from manipkit.files.json_files import read_model, read_versioned
from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import SeedSpace
from manipkit.schema.sizes import Size

FORMAT_VERSION = 2
SHARD_EPISODES = 100
OWN_FOLDER = "meta/manipkit"
MANIFEST_PATH = f"{OWN_FOLDER}.json"
PRIVATE_SCENE = "scene-with-meshes"  # How the name of a scene begins if it is published only on request.
TELEOPERATION = "teleoperation"  # The policy of a dataset that a person recorded.


class Recipe(pydantic.BaseModel):
    """Everything that decides the content, apart from the number of episodes."""

    task: str
    settings: dict[str, Any]
    max_episode_steps: int
    policy: str
    planner: str
    seed: str
    seed_space: SeedSpace = "published"
    """Format 1 does not state it, and had no other."""
    until: Literal["solved", "horizon"]
    solved_only: bool
    format: str
    size: Size | None


class Feature(pydantic.BaseModel):
    """One of the vectors that a task records."""

    shape: tuple[int, ...]
    names: tuple[str, ...] | None


class ArmDescription(pydantic.BaseModel):
    """What an arm task adds to its scene."""

    tool: str
    rotates: bool
    home: list[float]
    """The joint positions that the servos were tuned in."""
    cameras: dict[str, dict[str, Any]]
    """The cameras that `camera_cfgs` changes."""
    scene: str
    """The name of the scene's file, in `OWN_FOLDER`."""


class TaskDescription(pydantic.BaseModel):
    """The task as it was when the dataset was recorded."""

    instruction: str
    robot: str
    fps: int
    horizon: int
    action: Feature
    recorded: dict[str, Feature]
    arm: ArmDescription | None
    options: dict[str, Any] = {}
    """The settings that differed from the task's defaults, for the card's command."""


class Manifest(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    recipe: Recipe
    task: TaskDescription | None = None
    """Format 1 has none, and relies on the installed task."""
    replays: bool | None = None
    """For someone else's env, whether its episodes followed from their seeds and actions, if that was tried."""
    batch_size: int | None = None
    """How many episodes its policy played at once, if that was fewer than usual."""
    maths: list[str] = []
    """A fingerprint of the maths library of each machine that simulated its episodes."""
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
    format_version: int = 1
    """The shards of a dataset of format 1 are brought up to date one by one when it is extended."""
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


def stated_fps(root: Path, manifest: Manifest) -> int | None:
    """Give the rate that the dataset was recorded at. Format 1 states it only once a run has ended."""
    if manifest.task is not None:
        return manifest.task.fps

    class Info(pydantic.BaseModel):
        fps: pydantic.PositiveInt

    return read_model(root / INFO_PATH, Info).fps if (root / INFO_PATH).exists() else None


def read_record(root: Path, shard: int) -> ShardRecord:
    return read_model(root / record_path(shard), ShardRecord)
