"""An item whose shape is a user's mesh."""

import copy
import math
import os
from collections.abc import Sequence
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
import pydantic

from manipkit.files.paths import user_path
from manipkit.geometry import poses
from manipkit.robots.robot import Robot
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError
from manipkit.runtime.extras import require_extra
from manipkit.scene.bodies import Body, Mjcf
from manipkit.scene.item_checks import Names
from manipkit.scene.items import Item, hand_width
from manipkit.scene.kinds import GRASPABLE, KINDS, Geom, Kind, Outline, Span
from manipkit.scene.meshes.model import ARCHIVE_SUFFIX, MeshModel, MeshOptions, Units, UpAxis
from manipkit.scene.objects import Grasps
from manipkit.scene.shapes import add_element

_SUFFIXES = (".obj", ".stl", ".glb")
_DENSITY_KG_M3 = 700.0
_MIN_FINGER_ROOM_M = 0.012  # The open fingers must be this much wider than a grasp.
_HIDDEN_GROUP = 3
_NEUTRAL_RGB = (0.7, 0.7, 0.7)  # For the parts without a colour in a file whose other parts have one.


class MeshItem(Item):
    """An item that is read from an OBJ, STL or GLB file. Each episode draws its mass and friction.

    A file without colours takes a colour in each episode, as any item does.

    Attributes:
        archive: The prepared mesh, as the file that a dataset carries. It exists once the item is in a scene.
    """

    archive: Asset

    def __init__(
        self,
        file: str | os.PathLike[str] | Asset,
        *,
        size: float | None = None,
        units: Units | None = None,
        up: UpAxis | None = None,
        words: str | None = None,
        **options: Any,
    ) -> None:
        """Name the file, which is read when the item is added to a scene.

        With neither `size` nor `units`, the file is taken to be in metres or in millimetres if either suits the robot.
        Otherwise it is scaled to suit, with a warning.

        Args:
            file: The mesh, or the archive that a dataset or a checkpoint made of one.
            size: The length of the object's longest side, in metres.
            units: The file's unit of length: "m", "cm", "mm" or "in".
            up: The file's axis that points up. By default that is y in a GLB file, and z in any other.
            words: The words for the object, without its colour. By default they come from the file's name.
            **options: `colors`, `friction`, `target`, `fixed` and `name`, as for an `Item`.
        """
        super().__init__(**options)
        if size is not None and units is not None:
            raise UsageError("Give an object either a size or units, and not both.")
        try:
            self._options = MeshOptions(size=size, units=units, up=up)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise UsageError(f"An object's {first['loc'][0]} cannot be {first['input']!r}. {first['msg']}.") from None
        self._file = file
        self._noun = words

    def in_place_of(self, item: Item) -> Self:
        """Give a copy that has another item's name and role, and that is fitted to that item's sizes."""
        stand_in = copy.copy(self)
        vars(stand_in).update(vars(item))
        return stand_in

    def join(self, robot: Robot, neighbors: Sequence[Body], takes_held_out_pair: bool) -> None:
        """Read the file, and make the mesh the item's only kind. The scene calls this."""
        super().join(robot, neighbors, takes_held_out_pair)
        if takes_held_out_pair:
            raise UsageError("A mesh has no held-out colours, so it cannot go with held_out=pairs.")
        self._mesh = self._load(robot)
        self.archive = Asset.from_bytes(self._mesh.to_archive(), ARCHIVE_SUFFIX)
        if self._mesh.color is not None:
            self._colors = (self._mesh.color,)

        noun = self._noun or self._mesh.noun
        namesakes = [kind for kind in KINDS.values() if noun.split()[-1] in kind.nouns]
        kind = Kind(
            nouns=(noun,),
            geoms=_no_geoms,
            outline=Outline.BOX,
            width=(1.0, 1.0),
            density_kg_m3=_DENSITY_KG_M3 * self._mesh.volume_m3 / math.prod(self._mesh.size),
            looks_like=namesakes[0].family if namesakes else None,
        )
        # `kinds` keeps the names that it had, so that observations keep their size.
        self._kinds = (kind,)

    def draw(
        self,
        setup: np.ndarray,
        rng: np.random.Generator,
        *,
        kinds: Names | None = None,
        colors: Names | None = None,
        scale: float | Span | None = None,
        size: Sequence[float] | None = None,
        distinct: bool = True,
    ) -> None:
        """Draw the colour of a mesh that has none of its own. Its kind and size cannot change."""
        if kinds is not None or scale is not None or size is not None:
            raise UsageError(f"This task sets the kind or the size of {self.name}, so that cannot be a mesh.")
        if colors is not None and self._mesh.color is not None:
            raise UsageError(f"This task sets the colour of {self.name}. Give a file without colours, such as an STL.")
        super().draw(setup, rng, colors=colors, distinct=distinct)

    def grasps(self, state: np.ndarray) -> Grasps:
        """Give the grasp that was found on the mesh."""
        pose = self.pose(state)
        position = poses.from_frame(pose, self._mesh.grasp_position)
        axes = poses.as_matrix(pose[:, 3:]).transpose(0, 2, 1)
        widths = [width or math.inf for width in self._mesh.grasp_widths]
        return Grasps(position, axes, np.broadcast_to(widths, position.shape))

    def mjcf(self) -> Mjcf:
        """Write the item's body, with hulls that collide unseen, and surfaces that are only drawn."""
        mesh = self._mesh
        root, body = self._body_element(np.array(mesh.size), self._kinds[0].density_kg_m3, mesh.center_of_mass)
        assets = ElementTree.SubElement(root, "asset")
        prefix = f"{self.name}-"
        physics = self._contact_attributes(can_roll=True)
        for file in mesh.hull_files:
            add_element(assets, "mesh", name=prefix + file, file=prefix + file)
            add_element(body, "geom", type="mesh", mesh=prefix + file, group=_HIDDEN_GROUP, **physics)
        for surface in mesh.surfaces:
            name = prefix + surface.mesh_file
            add_element(assets, "mesh", name=name, file=name, inertia="shell")
            geom = add_element(body, "geom", type="mesh", mesh=name, contype=0, conaffinity=0)
            geom.set("rgba", " ".join(map(str, (*(surface.rgb or _NEUTRAL_RGB), 1))))
            if surface.texture_file is not None:
                add_element(assets, "texture", name=name, type="2d", file=prefix + surface.texture_file)
                add_element(assets, "material", name=name, texture=name)
                geom.set("material", name)
        return Mjcf(root, {prefix + file: content for file, content in mesh.files.items()})

    def _geom_parameters(self, setups: np.ndarray) -> dict[tuple[str, Any], np.ndarray]:
        if self._mesh.color is not None:
            return {}
        surfaces = self._geom_range[len(self._mesh.hull_files) :]
        rgba = np.ones((len(setups), len(surfaces), 4))
        rgba[..., :3] = self.rgb(setups)[:, None]
        return {("geom_rgba", surfaces): rgba}

    def _size_of(self, kind: Kind, scale: Span, rng: np.random.Generator, dr_scale: float) -> np.ndarray:
        return np.array(self._mesh.size)

    def _load(self, robot: Robot) -> MeshModel:
        if isinstance(self._file, Asset):
            with self._file.on_disk() as path:
                return MeshModel.from_archive(path)
        path = user_path(self._file)
        if not path.is_file():
            raise UsageError(f"The object {path} is not a file.")
        if path.suffix == ARCHIVE_SUFFIX:
            mesh = MeshModel.from_archive(path)
            if self._options not in (mesh.options, MeshOptions()):
                raise UsageError(f"{path} was made with {mesh.options}. To change those, give the original file.")
            return mesh
        if path.suffix.lower() not in _SUFFIXES:
            raise UsageError(f"{path} is not an OBJ, STL or GLB file. Export the object as one of those.")

        require_extra("mesh", "An object from a file", "trimesh", "coacd", "scipy")
        from manipkit.scene.meshes.preparing import prepare_mesh

        fingers = robot.tool.fingers
        max_grasp_width = fingers.max_width_m - _MIN_FINGER_ROOM_M if fingers and self.is_free else math.inf
        return prepare_mesh(path, self._options, self._usual_sizes(robot), max_grasp_width)

    def _usual_sizes(self, robot: Robot) -> np.ndarray:
        """Give the (2, 3) least and greatest length, width and height of the kinds that the mesh stands for."""
        spans = np.array(
            [(np.multiply(kind.width, kind.elongation), kind.width, kind.height or kind.width) for kind in self._kinds]
        )
        spans *= hand_width(robot) * np.array(self._scale)
        return np.array([spans.min(axis=(0, 2)), spans.max(axis=(0, 2))])


def _no_geoms(length: float, width: float, height: float) -> list[Geom]:
    return []


def can_stand_in_for(thing: Body) -> bool:
    """Say whether a user's mesh can take an object's place: that of a target which is an everyday, movable item."""
    return type(thing) is Item and thing.is_target and thing.is_free and not set(thing.kinds).isdisjoint(GRASPABLE)
