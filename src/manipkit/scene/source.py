"""The text and files from which a scene is compiled. A dataset carries them in order to outlive changes to the task.

They are kept as they were written, because MuJoCo rounds the numbers of a model that it saves.
"""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

from manipkit.robots.mjcf_files import unzipped, zipped
from manipkit.robots.robot import Robot
from manipkit.runtime.errors import UsageError
from manipkit.scene.textures import side_of

_SCENE_FILE = "scene.xml"
_TEXTURE_FOLDER = "finishes/"  # Datasets store this name, so it is frozen.
_ASSET_FOLDER = "assets/"
_ROBOT_FOLDER = "robot/"


@dataclass(frozen=True)
class SceneSource:
    """Everything in a scene, apart from the robot."""

    scene_mjcf: str
    """The arena and the task's objects."""
    textures: dict[str, bytes]
    """The RGB pixels of each generated texture, in the model's order."""
    assets: dict[str, bytes]
    """The content of each file that `scene_mjcf` refers to."""

    @property
    def has_meshes_or_files(self) -> bool:
        """Whether the scene holds models or images that the task's author may not want to share."""
        return bool(self.assets) or ElementTree.fromstring(self.scene_mjcf).find("asset/mesh") is not None


def write_archive(source: SceneSource, robot: Robot | None) -> bytes:
    """Pack a scene as a zip archive. The robot is None if it is a user's, which travels in a file of its own."""
    files = {_SCENE_FILE: source.scene_mjcf.encode()}
    for number, (name, pixels) in enumerate(source.textures.items()):
        files[f"{_TEXTURE_FOLDER}{number:03d}-{name}.png"] = _encode_gray_png(pixels)
    for name, content in source.assets.items():
        files[_ASSET_FOLDER + name] = content
    if robot:
        files |= {_ROBOT_FOLDER + name: content for name, content in robot.to_files().items()}
    return zipped(files)


def read_archive(path: Path) -> tuple[SceneSource, Robot | None]:
    """Read what `write_archive` packed."""
    try:
        files = unzipped(path)
        textures = {}
        for file_name, png in sorted(_in_folder(files, _TEXTURE_FOLDER).items()):
            _, _, name = Path(file_name).stem.partition("-")
            textures[name] = _decode_png(png)
        source = SceneSource(files[_SCENE_FILE].decode(), textures, _in_folder(files, _ASSET_FOLDER))
        robot_files = _in_folder(files, _ROBOT_FOLDER)
        return source, Robot.from_files(robot_files) if robot_files else None
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise UsageError(f"Cannot read the scene {path}: {error}. Restore it from a copy.") from None


def _in_folder(files: dict[str, bytes], folder: str) -> dict[str, bytes]:
    return {name.removeprefix(folder): content for name, content in files.items() if name.startswith(folder)}


def _encode_gray_png(pixels: bytes) -> bytes:
    buffer = io.BytesIO()
    Image.frombytes("RGB", (side_of(pixels),) * 2, pixels).getchannel(0).save(buffer, "png")
    return buffer.getvalue()


def _decode_png(png: bytes) -> bytes:
    return Image.open(io.BytesIO(png), formats=["PNG"]).convert("RGB").tobytes()
