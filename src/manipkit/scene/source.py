"""The text and files from which a scene is compiled. A dataset carries them in order to outlive changes to the task.

They are kept as they were written, because MuJoCo rounds the numbers of a model that it saves.
"""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

from PIL import Image

from manipkit.robots.mjcf_files import unzipped, zipped
from manipkit.runtime.errors import UsageError
from manipkit.scene.textures import TEXTURE_SIDE_PX

_SCENE_FILE = "scene.xml"
_TOOL_FILE = "tool.xml"
_ARM_FILE = "arm.xml"
_TEXTURE_FOLDER = "finishes/"  # Datasets store this name, so it is frozen.
_ASSET_FOLDER = "assets/"


@dataclass(frozen=True)
class SceneSource:
    """Everything in a scene, apart from an arm of the user's own."""

    scene_mjcf: str
    """The arena and the task's objects."""
    tool_mjcf: str
    arm_mjcf: str
    """The robot's own arm, which is used unless the `arm_mjcf` setting names another."""
    textures: dict[str, bytes]
    """The RGB pixels of each generated texture, in the model's order."""
    assets: dict[str, bytes]
    """The content of each file that `scene_mjcf` refers to."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read an archive that `archive` made."""
        try:
            files = unzipped(path)
            textures = {}
            for file_name, png in sorted(_in_folder(files, _TEXTURE_FOLDER).items()):
                _, _, name = Path(file_name).stem.partition("-")
                textures[name] = _decode_png(png)
            return cls(
                scene_mjcf=files[_SCENE_FILE].decode(),
                tool_mjcf=files[_TOOL_FILE].decode(),
                arm_mjcf=files[_ARM_FILE].decode(),
                textures=textures,
                assets=_in_folder(files, _ASSET_FOLDER),
            )
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise UsageError(f"Cannot read the scene {path}: {error}. Restore it from a copy.") from None

    @property
    def has_meshes_or_files(self) -> bool:
        """Whether the scene holds models or images that the task's author may not want to share."""
        return bool(self.assets) or ElementTree.fromstring(self.scene_mjcf).find("asset/mesh") is not None

    def archive(self) -> bytes:
        """Pack the scene as a zip archive."""
        files = {
            _SCENE_FILE: self.scene_mjcf.encode(),
            _TOOL_FILE: self.tool_mjcf.encode(),
            _ARM_FILE: self.arm_mjcf.encode(),
        }
        for number, (name, pixels) in enumerate(self.textures.items()):
            files[f"{_TEXTURE_FOLDER}{number:03d}-{name}.png"] = _encode_gray_png(pixels)
        for name, content in self.assets.items():
            files[_ASSET_FOLDER + name] = content
        return zipped(files)


def _in_folder(files: dict[str, bytes], folder: str) -> dict[str, bytes]:
    return {name.removeprefix(folder): content for name, content in files.items() if name.startswith(folder)}


def _encode_gray_png(pixels: bytes) -> bytes:
    buffer = io.BytesIO()
    Image.frombytes("RGB", (TEXTURE_SIDE_PX, TEXTURE_SIDE_PX), pixels).getchannel(0).save(buffer, "png")
    return buffer.getvalue()


def _decode_png(png: bytes) -> bytes:
    return Image.open(io.BytesIO(png), formats=["PNG"]).convert("RGB").tobytes()
