"""An arm task as a dataset carries it. It needs none of the code of the task that was recorded."""

import functools
from collections.abc import Mapping
from typing import Any, NoReturn, Self

import numpy as np
import pydantic

from manipkit.control.chain import Chain
from manipkit.datasets.manifest import TaskDescription
from manipkit.robots.cell import Cell
from manipkit.robots.cell_source import CellSource
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import Streams
from manipkit.schema.signals import Signal
from manipkit.sensors.vision import Scene
from manipkit.sim.mujoco.physics import Parameters
from manipkit.world.arm import variations
from manipkit.world.arm.observer import Observer
from manipkit.world.arm.settings import ArmSettings
from manipkit.world.arm.task import ArmTask, rebuilt
from manipkit.world.task import Arrays


class RecordedSettings(ArmSettings):
    """It holds the recorded task's own settings too, so that an export can pass them on."""

    model_config = pydantic.ConfigDict(extra="allow")


class RecordedObserver(Observer):
    """It has the cameras that the recorded task had."""

    def known_cameras(self) -> dict[str, dict[str, Any]]:
        return self._task.cameras


class RecordedArmTask(ArmTask):
    """Simulates and draws stored episodes. Their rewards and outcomes are stored with them, so it judges nothing."""

    is_carried = True
    settings_type = RecordedSettings
    observer_type = RecordedObserver
    signals = {}  # noqa: RUF012

    def __init__(self, settings: RecordedSettings, description: TaskDescription, scene: Asset) -> None:
        assert description.arm is not None
        self._description = description
        self.scene_file = scene
        self._variations: Arrays = {}
        self._home = np.array(description.arm.home)
        # Other tasks state these on their class.
        vars(self).update(description.arm.model_dump(include={"tool", "rotates", "cameras"}))
        self.instruction = description.instruction
        self.fps = description.fps
        self.horizon = description.horizon
        super().__init__(settings)
        self.robot = description.robot
        self.recorded = {
            name: Signal(feature.shape, "float32", -np.inf, np.inf, "", "the dataset", feature.names)
            for name, feature in description.recorded.items()
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker compiles the scene once, and is not sent it with every job."""
        stated = self.settings.model_dump_json(), self._description.model_dump_json()
        return _shared, (*stated, self.scene_file, *map(self.files().get, self.file_settings))

    def for_variations(self, variations: Arrays) -> Self:
        # These are shallow copies, so every episode shares one compiled model and one renderer.
        task = object.__new__(type(self))
        vars(task).update(vars(self), _variations=variations)
        task.observer = self.observer.for_task(task)
        return task

    def parameters(self, setups: np.ndarray) -> Parameters:
        is_state = "step" in (setups.dtype.names or ())
        return variations.parameters_at(self._variations, setups["step"] if is_state else np.zeros(len(setups), int))

    def dress(self, state: np.ndarray, scene: Scene) -> None:
        variations.apply_appearance(self._variations, state["step"], scene)

    def place(self, setup: np.ndarray, streams: Streams) -> None:
        """Its episodes start from stored set-ups."""

    def _needs_the_task(self, *arguments: Any) -> NoReturn:
        raise UsageError("This dataset was being extended when its run was stopped. Run that command again first.")

    objects = sense = rewards = success = metrics = measures = record = _needs_the_task  # type: ignore[assignment]

    def _cell_source(self) -> CellSource:
        with self.scene_file.on_disk() as path:
            return CellSource.read(path)

    def _find_home(self, cell: Cell, chain: Chain) -> np.ndarray:
        return self._home


def recorded_arm_task(settings: Mapping[str, Any], description: TaskDescription, scene: Asset) -> RecordedArmTask:
    """Make the task from stored settings, in which those that every arm task has are checked."""
    common = ArmSettings.read({key: value for key, value in settings.items() if key in ArmSettings.model_fields})
    return RecordedArmTask(RecordedSettings(**{**settings, **dict(common)}), description, scene)


@functools.lru_cache(4)
def _shared(settings: str, description: str, scene: Asset, arm: Asset | None, scan: Asset | None) -> ArmTask:
    make = functools.partial(RecordedArmTask, description=TaskDescription.model_validate_json(description), scene=scene)
    return rebuilt(make, RecordedSettings.model_validate_json(settings), arm, scan)
