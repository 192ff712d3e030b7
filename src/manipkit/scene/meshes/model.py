"""A user's mesh once it is ready to simulate, and the archive in which it travels. Neither needs trimesh or CoACD."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

import pydantic

from manipkit.robots.mjcf_files import unzipped, zipped
from manipkit.runtime.errors import UsageError

Vector = tuple[float, float, float]
Units = Literal["m", "cm", "mm", "in"]
UpAxis = Literal["x", "y", "z"]

ARCHIVE_SUFFIX = ".zip"
_DATA_FILE = "object.json"


class MeshOptions(pydantic.BaseModel, frozen=True):
    """How to read a file. `MeshItem` describes each option."""

    size: float | None = pydantic.Field(default=None, ge=0.005, le=0.5)
    units: Units | None = None
    up: UpAxis | None = None


class Surface(pydantic.BaseModel, frozen=True):
    """A part of the mesh that is drawn in one colour, or with one texture."""

    mesh_file: str
    rgb: Vector | None
    """The colour, which multiplies any texture, or None if the file gives none."""
    texture_file: str | None = None


class MeshModel(pydantic.BaseModel, frozen=True):
    """A mesh in metres, at rest with z up and its narrowest side along y, about the centre of its bounds."""

    options: MeshOptions
    noun: str
    """The words that the file's name gave."""
    color: str | None
    """The name of the mesh's main colour, or None if it has no colours."""
    size: Vector
    volume_m3: float
    center_of_mass: Vector
    grasp_position: Vector
    grasp_widths: tuple[float | None, float | None, float | None]
    """The width at the grasp along x, y and z, or None where the fingers cannot close."""
    surfaces: list[Surface]
    hull_files: list[str]
    files: Mapping[str, bytes] = pydantic.Field({}, exclude=True, repr=False)
    """The content of each OBJ and PNG file that the surfaces and the hulls name."""

    def to_archive(self) -> bytes:
        """Pack the model as a zip archive."""
        return zipped({_DATA_FILE: self.model_dump_json(indent=1).encode(), **self.files})

    @classmethod
    def from_archive(cls, path: Path) -> Self:
        """Read what `to_archive` packed."""
        try:
            files = unzipped(path)
            return cls.model_validate_json(files.pop(_DATA_FILE)).model_copy(update={"files": files})
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise UsageError(
                f"{path} is not an object that a dataset or a checkpoint carries: {error!s:.200}. Give an OBJ, STL or "
                "GLB file."
            ) from None
