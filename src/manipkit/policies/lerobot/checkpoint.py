"""Finds a LeRobot checkpoint, and reads what it says of itself. None of this imports lerobot or torch."""

import hashlib
import os
import re
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pydantic

from manipkit.datasets.hub import SCHEME, hub_client, is_on_hub
from manipkit.files.json_files import read_model
from manipkit.files.paths import user_path
from manipkit.policies.learned.card import CARD_FILE
from manipkit.policies.on_features import Features
from manipkit.runtime.assets import sha256_of
from manipkit.runtime.errors import UsageError
from manipkit.runtime.extras import MissingExtraError
from manipkit.schema.sizes import Size
from manipkit.world.policy import Policy

_CONFIG_FILE = "config.json"
_TRAINING_FILE = "train_config.json"
_PREPROCESSOR_FILE = "policy_preprocessor.json"
_POSTPROCESSOR_FILE = "policy_postprocessor.json"
_ADAPTER_FILE = "adapter_config.json"
# Where the checkpoint is in the folder of a step, of all steps, and of a whole run.
_SUBFOLDERS = (".", "pretrained_model", "last/pretrained_model", "checkpoints/last/pretrained_model")

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?")
_NOT_FETCHED = ["checkpoints/*", "*.py", "*.bin", "*.pt", "*.pth", "*.pkl", "*.ckpt", "*.mp4", "*.gif"]
_PLACEHOLDER_PREFIX = "observation.images.empty_camera_"
_FIX = "Give the pretrained_model folder that lerobot-train wrote."


class _Feature(pydantic.BaseModel):
    type: str
    shape: tuple[pydantic.PositiveInt, ...]


class _Config(pydantic.BaseModel):
    type: str
    input_features: dict[str, _Feature]
    output_features: dict[str, _Feature]
    use_peft: bool = False


class _Step(pydantic.BaseModel):
    registry_name: str | None = None
    config: dict[str, Any] = {}


class _Processor(pydantic.BaseModel):
    steps: list[_Step]


class TrainingData(pydantic.BaseModel):
    """The dataset that `lerobot-train` was given."""

    repo_id: Any = None
    root: str | None = None


class _Training(pydantic.BaseModel):
    dataset: TrainingData = TrainingData()


class LeRobotCheckpoint:
    """A folder that `lerobot-train` wrote.

    Attributes:
        name: What reports and datasets call the policy.
        is_from_hub: Whether the folder is a copy of a repository on the Hub.
        features: What the policy takes, under its dataset's names, and what it gives.
    """

    def __init__(self, folder: Path, name: str, is_from_hub: bool) -> None:
        """Read the folder's settings.

        Raises:
            UsageError: If a file is missing or damaged, or if loading the folder would import code that it names.
        """
        self.folder = folder
        self.name = name
        self.is_from_hub = is_from_hub
        config = read_model(folder / _CONFIG_FILE, _Config, _FIX)
        if config.use_peft or (folder / _ADAPTER_FILE).exists():
            raise UsageError(
                f"{name} is a PEFT adapter, whose settings can name code to import. Merge it into its base model."
            )
        if not any(folder.glob("model*.safetensors")):
            raise UsageError(f"{folder} has no model.safetensors. {_FIX}")
        if "action" not in config.output_features:
            raise UsageError(f"The {_CONFIG_FILE} of {name} declares no action. {_FIX}")

        renames: dict[str, str] = {}
        for step in (*self._read_steps(_PREPROCESSOR_FILE), *self._read_steps(_POSTPROCESSOR_FILE)):
            renames |= {new: old for old, new in step.config.get("rename_map", {}).items()}
        vectors = {}
        images = {}
        for key, feature in config.input_features.items():
            if feature.type != "VISUAL" or len(feature.shape) != 3:
                vectors[renames.get(key, key)] = feature.shape
            elif not key.startswith(_PLACEHOLDER_PREFIX):
                _channels, height, width = feature.shape
                images[renames.get(key, key)] = Size(width, height)
        self.features = Features(vectors, images, config.output_features["action"].shape)

    @cached_property
    def revision(self) -> str:
        """A name that depends only on the content of the weights, the settings and the processors."""
        files = [*self.folder.glob("*.safetensors"), *self.folder.glob("policy_*.json"), self.folder / _CONFIG_FILE]
        digest = hashlib.sha256("".join(sha256_of(file) for file in sorted(files)).encode())
        return f"weights-{digest.hexdigest()[:16]}"

    @cached_property
    def training_data(self) -> TrainingData:
        """Where the policy's dataset was, if the folder says."""
        path = self.folder / _TRAINING_FILE
        return read_model(path, _Training, _FIX).dataset if path.exists() else TrainingData()

    @cached_property
    def policy(self) -> Policy:
        """The network with its processors, which is loaded once for all tasks."""
        _require_lerobot(self.name)
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from manipkit.policies.lerobot.policy import LeRobotPolicy

        return LeRobotPolicy(self.folder, self.name)

    def _read_steps(self, file_name: str) -> list[_Step]:
        fix = "A checkpoint from before LeRobot 0.4 needs `python -m lerobot.processor.migrate_policy_normalization`."
        steps = read_model(self.folder / file_name, _Processor, fix).steps
        # LeRobot would import such a step, and call it, if its path merely began with `lerobot.`.
        if any(step.registry_name is None for step in steps):
            raise UsageError(
                f"The {file_name} of {self.name} names a class to import, and a checkpoint may not choose code. "
                "Register that step with LeRobot's ProcessorStepRegistry, and save the checkpoint again."
            )
        return steps


def find_lerobot_checkpoint(location: str | os.PathLike[str]) -> LeRobotCheckpoint | None:
    """Open the LeRobot checkpoint in a folder or on the Hub, or return None if `location` is something else."""
    path = user_path(location)
    if is_on_hub(location) or _looks_like_hub_id(location, path):
        return _fetch(os.fspath(location).removeprefix(SCHEME).rstrip("/"))
    if path.is_file() and path.name in (_CONFIG_FILE, "model.safetensors"):
        path = path.parent
    for folder in (path / subfolder for subfolder in _SUBFOLDERS):
        if (folder / _CONFIG_FILE).is_file() and not (folder / CARD_FILE).exists():
            return LeRobotCheckpoint(folder, _run_name(folder), is_from_hub=False)
    return None


def _looks_like_hub_id(location: str | os.PathLike[str], path: Path) -> bool:
    """Tell `owner/name` from a mistyped path in a folder that exists, which must not be sent to the Hub."""
    if not isinstance(location, str) or not _HUB_ID.fullmatch(location):
        return False
    owner, _, _ = location.partition("/")
    return not Path(owner).exists() and not path.exists()


def _fetch(name: str) -> LeRobotCheckpoint:
    _require_lerobot(f"{name} is no folder. As a Hub id, it")
    repo_id, _, revision = name.partition("@")
    with hub_client(f"find the policy {name} as a folder, or fetch it from the Hub") as hub:
        folder = hub.snapshot_download(repo_id, revision=revision or None, ignore_patterns=_NOT_FETCHED)
    return LeRobotCheckpoint(Path(folder), name, is_from_hub=True)


def _run_name(folder: Path) -> str:
    """Name `RUN/checkpoints/STEP/pretrained_model` as `RUN-STEP`, and any other folder by its own name."""
    folder = folder.resolve()
    if folder.name == "pretrained_model" and folder.parent.parent.name == "checkpoints":
        return f"{folder.parents[2].name}-{folder.parent.name}"
    return folder.name


def _require_lerobot(subject: str) -> None:
    if find_spec("lerobot") is None:
        raise MissingExtraError(f"{subject} needs LeRobot. Install that beside manipkit: pip install lerobot")
