"""What the tasks of the suite share, beyond what every tabletop task has."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from manipkit.robots.so101 import SO101
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError
from manipkit.runtime.seeding import Streams
from manipkit.scene.axes import HELD_OUT_AXES
from manipkit.scene.instructions import WORDING_FIELD, draw_wording
from manipkit.scene.manner import Style
from manipkit.scene.meshes.item import MeshItem
from manipkit.scene.meshes.model import Units, UpAxis
from manipkit.scene.objects import Object
from manipkit.scene.relations import at_rest, distance, inside
from manipkit.scene.scene import Scene
from manipkit.schema.settings import NonNegativeInt, Number
from manipkit.tabletop.settings import TabletopSettings
from manipkit.tabletop.task import TabletopTask
from manipkit.tabletop.workcell_settings import FileName
from manipkit.world.observer import Arrays

_MAX_DISTRACTORS = 3  # No more fit within the SO-101's reach.
_GRASP_REWARD = 0.25


class SuiteSettings(TabletopSettings):
    """The keywords of a task of the suite."""

    file_keys = (*TabletopSettings.file_keys, "objects")

    style: Style = Field("human", description="human or direct")
    held_out: Literal["wordings", "pairs", "both"] | None = Field(None, description="wordings, pairs or both")
    """What to draw of all that datasets leave out: the instruction's form, or the target's colour and kind."""
    objects: FileName = Field(None, description="the path of an OBJ, STL or GLB file")
    """A user's mesh, which takes the place of the target item. `MeshItem` describes the next four."""
    object_size: Number | None = Field(None, description="the longest side of the object, in metres")
    object_units: Units | None = Field(None, description="m, cm, mm or in")
    object_up: UpAxis | None = Field(None, description="x, y or z")
    object_words: str | None = Field(None, pattern=r"\S", description="the words for the object, without its colour")
    # By default a dataset holds only what the real robot would record, and words.
    object_poses: bool = False
    subtasks: bool = True


class ClutterSettings(SuiteSettings):
    """The keywords of a task of the suite whose number of distractors can be chosen."""

    distractors: NonNegativeInt = Field(2, le=_MAX_DISTRACTORS, description=f"a number from 0 to {_MAX_DISTRACTORS}")


class SuiteTask(TabletopTask):
    """A tabletop task whose demonstrations are meant to go beside a person's."""

    settings_type: ClassVar[type[SuiteSettings]] = SuiteSettings
    robot = SO101
    starts_at_rest = True

    settings: SuiteSettings

    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        """Draw an episode, and the wording of its instruction."""
        if self._holds_out("pairs") and not any(item.is_target for item in self.scene.items):
            raise UsageError(
                f"{type(self).__name__} has no target whose colour and kind vary, so it has no held-out pairs. "
                "Use held_out=wordings."
            )
        setup = super().sample(streams, options)
        draw_wording(setup, streams.rng("wording"), self._holds_out("wordings"))
        return setup

    def _empty_scene(self, files: Mapping[str, Asset]) -> Scene:
        mesh = self._users_mesh(files)
        scene = Scene(self.robot, self.settings.look, self._habits(), self._holds_out("pairs"), mesh)
        scene.variable(WORDING_FIELD, np.int64)
        return scene

    def _users_mesh(self, files: Mapping[str, Asset]) -> MeshItem | None:
        settings = self.settings
        if settings.objects is None:
            for key in ("object_size", "object_units", "object_up", "object_words"):
                if getattr(settings, key) is not None:
                    raise UsageError(f"{key} describes an object from a file. Give objects=FILE beside it.")
            return None
        return MeshItem(
            files.get("objects", settings.objects),
            size=settings.object_size,
            units=settings.object_units,
            up=settings.object_up,
            words=settings.object_words,
        )

    def _holds_out(self, what: str) -> bool:
        return self.settings.held_out in (what, "both") or HELD_OUT_AXES[what] in self.settings.vary

    def is_held(self, state: np.ndarray, thing: Object) -> np.ndarray:
        """Mark the worlds in which both pads of some gripper press on an object."""
        return np.any([arm.is_grasping(state, thing) for arm in self.scene.arms.values()], axis=0)

    def is_let_go(self, state: np.ndarray, thing: Object) -> np.ndarray:
        """Mark the worlds in which an object is at rest, and no pad of any gripper touches it."""
        pad_forces = np.hstack([arm.gripper.pad_forces(state, thing) for arm in self.scene.arms.values()])
        return ~pad_forces.any(axis=1) & at_rest(state, thing)

    def reach_distance(self, state: np.ndarray, thing: Object) -> np.ndarray:
        """Give the (worlds,) distance in metres from an object's centre to the nearest gripper."""
        offsets = [thing.center(state) - arm.grasp_position(state) for arm in self.scene.arms.values()]
        return np.linalg.norm(offsets, axis=2).min(axis=0)

    def carrying_rewards(self, state: np.ndarray, thing: Object, remaining: np.ndarray, is_there: np.ndarray) -> Arrays:
        """Give dense reward terms for taking an object somewhere. Letting go of it there costs nothing.

        Args:
            state: A batch of states.
            thing: The object.
            remaining: (worlds,) the object's distance from its destination, in metres.
            is_there: (worlds,) whether the object has arrived.
        """
        return {
            "reach": np.where(is_there, 0.0, -self.reach_distance(state, thing)),
            "grasp": _GRASP_REWARD * (is_there | self.is_held(state, thing)),
            "carry": np.where(is_there, 0.0, -remaining),
        }

    def stowing_rewards(self, state: np.ndarray, pairs: Sequence[tuple[Object, Object]]) -> Arrays:
        """Give the mean `carrying_rewards` of several objects, each with the container that it belongs in."""
        terms = [
            self.carrying_rewards(state, thing, distance(state, thing, container), inside(state, thing, container))
            for thing, container in pairs
        ]
        return {name: np.mean([term[name] for term in terms], axis=0) for name in terms[0]}
