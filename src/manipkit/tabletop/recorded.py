"""The tabletop task that a dataset carries, which needs none of the code of the task that was recorded."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import pydantic

from manipkit.datasets.manifest import TaskDescription
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import Streams
from manipkit.scene.meshes.model import ARCHIVE_SUFFIX
from manipkit.scene.source import read_archive
from manipkit.scene.variations import StoredVariation
from manipkit.schema.signals import Signal
from manipkit.tabletop.dynamics import TabletopDynamics
from manipkit.tabletop.observations import Observations
from manipkit.tabletop.observer import TabletopObserver
from manipkit.tabletop.robot_choice import complete_settings, load_users_robot
from manipkit.tabletop.workcell import SCENES_KEPT_BY_A_WORKER, Blueprint, Workcell, compile_workcell
from manipkit.tabletop.workcell_settings import WorkcellSettings
from manipkit.world.observer import Arrays
from manipkit.world.task import Outcome, Task


class RecordedSettings(WorkcellSettings):
    """A dataset's settings. The recorded task's own are kept too, unchecked, so that an export can pass them on."""

    model_config = pydantic.ConfigDict(extra="allow")
    file_keys = (*WorkcellSettings.file_keys, "objects")

    @classmethod
    def names_file(cls, key: str, value: Any) -> bool:
        """Say whether a setting's value names a file. A task outside the suite may mean anything by `objects`."""
        return super().names_file(key, value) and (key != "objects" or value.endswith(ARCHIVE_SUFFIX))

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Check the keywords that every tabletop task has, and keep the others as they are."""
        common_keywords = {key: value for key, value in keywords.items() if key in cls.model_fields}
        return cls(**{**keywords, **dict(WorkcellSettings.from_keywords(common_keywords))})


class RecordedTask(Task):
    """Simulates and draws stored episodes. Their rewards and outcomes are stored with them, so nothing is judged."""

    settings_type = RecordedSettings

    settings: RecordedSettings
    dynamics: TabletopDynamics

    def __init__(
        self,
        settings: RecordedSettings,
        description: TaskDescription,
        workcell: Workcell,
        variations: Arrays | None = None,
    ) -> None:
        """Put the task together from a compiled scene. `compile` starts from the dataset's file.

        Args:
            settings: The dataset's settings, with any changes.
            description: What the dataset's manifest says of the recorded task.
            workcell: The compiled scene.
            variations: One stored episode's physics and appearance, or None for the nominal ones.
        """
        self.settings = settings
        self.fps = description.fps
        self.horizon = description.horizon
        self.dynamics = TabletopDynamics(self, workcell, StoredVariation(variations or {}))
        self.observer = _RecordedObserver(self.dynamics, description)
        self._description = description
        self._variations = variations

    @classmethod
    def compile(
        cls, settings: RecordedSettings, description: TaskDescription, scene_file: Asset, files: Mapping[str, Asset]
    ) -> Self:
        """Make the task from the scene file that a dataset carries. `files` stand in for those that settings name."""
        blueprint = _read_blueprint(description, scene_file, settings.robot, files.get("robot"))
        mesh_file = getattr(settings, "objects", "")
        if settings.names_file("objects", mesh_file):
            mesh_archive = files.get("objects") or Asset.from_file(Path(mesh_file), ARCHIVE_SUFFIX)
            blueprint = replace(blueprint, mesh_archive=mesh_archive)
        settings = complete_settings(settings, blueprint.robot, description.fps, settings.robot is None)
        return cls(settings, description, compile_workcell(blueprint, settings, files))

    def with_variations(self, variations: Arrays) -> Self:
        """Give the task of one stored episode. Every episode's task shares one compiled model and one renderer."""
        return type(self)(self.settings, self._description, self.dynamics.workcell, variations)

    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        """Give the nominal set-up, since recorded episodes start from stored ones."""
        return self.dynamics.nominal_setup()

    def instruction(self, setup: np.ndarray) -> str:
        """Give the instruction that describes the dataset. Each stored episode has its own."""
        return self._description.instruction

    def evaluate(self, state: np.ndarray) -> Outcome:
        """Refuse, since only an episode that a stopped run left without its outcome needs this."""
        _refuse_unfinished_dataset()

    def __reduce__(self) -> tuple[Any, ...]:
        """Be pickled as the settings and files, so that a worker compiles the scene once and not for every job."""
        workcell = self.dynamics.workcell
        texts = (self.settings.model_dump_json(), self._description.model_dump_json())
        return _unpickle, (self._variations, *texts, workcell.blueprint.file, tuple(workcell.files.items()))


class _RecordedObserver(TabletopObserver):
    def __init__(self, dynamics: TabletopDynamics, description: TaskDescription) -> None:
        super().__init__(dynamics, Observations([]))
        self._features = description.recorded

    @property
    def columns(self) -> dict[str, Signal]:
        return {
            name: Signal(
                feature.shape, "float32", low=-np.inf, high=np.inf, unit="", source="the dataset", names=feature.names
            )
            for name, feature in self._features.items()
        }

    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        _refuse_unfinished_dataset()


def _refuse_unfinished_dataset() -> NoReturn:
    raise UsageError("This dataset was being extended when its run was stopped. Run that command again first.")


def _read_blueprint(
    description: TaskDescription, scene_file: Asset, robot_setting: str | None, robot_file: Asset | None
) -> Blueprint:
    stored = description.arm
    assert stored is not None
    with scene_file.on_disk() as path:
        source, robot = read_archive(path)
    if robot is None:
        if robot_setting is None:
            raise UsageError("The dataset's scene has no robot, and its settings name none. Restore it from a copy.")
        robot, robot_file = load_users_robot(robot_setting, robot_file)
    return Blueprint(
        source=source,
        robot=robot,
        robot_file=robot_file,
        default_fps=description.fps,
        cameras=stored.cameras,
        default_cameras=stored.default_cameras,
        home=np.array(stored.home),
        file=scene_file,
    )


def _unpickle(variations: Arrays | None, *recipe: Any) -> RecordedTask:
    task = _compile_once(*recipe)
    return task if variations is None else task.with_variations(variations)


@functools.lru_cache(SCENES_KEPT_BY_A_WORKER)
def _compile_once(
    settings: str, description: str, scene_file: Asset, files: tuple[tuple[str, Asset], ...]
) -> RecordedTask:
    return RecordedTask.compile(
        RecordedSettings.model_validate_json(settings),
        TaskDescription.model_validate_json(description),
        scene_file,
        dict(files),
    )
