"""The text and files from which a cell is compiled. A dataset carries them, so that it outlives changes to its task.

They are kept as they were written, because MuJoCo rounds the numbers of a model that it saves.
"""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

from PIL import Image

from manipkit.robots.arms import MODELS
from manipkit.robots.finishes import SIDE, finishes
from manipkit.robots.mjcf_files import gather_files, read_from_disk, unzipped, zipped
from manipkit.runtime.errors import UsageError

_SCENE, _TOOL, _ARM = "scene.xml", "tool.xml", "arm.xml"
_FINISHES, _ASSETS = "finishes/", "assets/"


@dataclass(frozen=True)
class CellSource:
    """Everything in a cell, apart from an arm of the user's own."""

    scene: str
    """MJCF of the floor, the table and the task's objects."""
    tool: str
    """MJCF of the tool."""
    arm: str
    """MJCF of the arm that is used unless `arm_mjcf` names another."""
    finishes: tuple[tuple[str, bytes], ...]
    """Each generated texture's name and RGB pixels, in the model's order."""
    assets: tuple[tuple[str, bytes], ...]
    """The name and content of each file that `scene` refers to."""

    @classmethod
    def of(cls, tool: str, objects: str) -> Self:
        """Describe our cell with one of our tools, given by name, and with a task's objects, given as MJCF."""
        scene = ElementTree.parse(MODELS / "cell.xml").getroot()
        scene.extend(ElementTree.fromstring(objects))
        assets = gather_files(scene, read_from_disk, "object-")
        return cls(
            scene=ElementTree.tostring(scene, "unicode"),
            tool=(MODELS / f"{tool}.xml").read_text("utf-8"),
            arm=(MODELS / "ur5e.xml").read_text("utf-8"),
            finishes=tuple(finishes().items()),
            assets=tuple(assets.items()),
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read an archive that `archive` made."""
        try:
            files = unzipped(path)
            pictures = sorted(_in_folder(files, _FINISHES))
            return cls(
                scene=files[_SCENE].decode(),
                tool=files[_TOOL].decode(),
                arm=files[_ARM].decode(),
                finishes=tuple((Path(name).stem.partition("-")[2], _pixels(png)) for name, png in pictures),
                assets=tuple(_in_folder(files, _ASSETS)),
            )
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise UsageError(f"Cannot read the scene {path}: {error}. Restore it from a copy.") from None

    @property
    def has_meshes_or_files(self) -> bool:
        """Whether it holds models or pictures that the task's author may not want to share."""
        return bool(self.assets) or ElementTree.fromstring(self.scene).find("asset/mesh") is not None

    def archive(self) -> bytes:
        """Pack it as a zip archive."""
        files = {_SCENE: self.scene.encode(), _TOOL: self.tool.encode(), _ARM: self.arm.encode()}
        for number, (name, pixels) in enumerate(self.finishes):
            files[f"{_FINISHES}{number:03d}-{name}.png"] = _grey_png(pixels)
        for name, content in self.assets:
            files[_ASSETS + name] = content
        return zipped(files)


def _in_folder(files: dict[str, bytes], folder: str) -> list[tuple[str, bytes]]:
    return [(name.removeprefix(folder), content) for name, content in files.items() if name.startswith(folder)]


def _grey_png(pixels: bytes) -> bytes:
    buffer = io.BytesIO()
    Image.frombytes("RGB", (SIDE, SIDE), pixels).getchannel(0).save(buffer, "png")
    return buffer.getvalue()


def _pixels(png: bytes) -> bytes:
    return Image.open(io.BytesIO(png), formats=["PNG"]).convert("RGB").tobytes()
