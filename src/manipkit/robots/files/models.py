"""Loads an MJCF or a URDF as a MuJoCo spec that needs no file on disk, and writes it out again."""

from pathlib import Path
from xml.etree import ElementTree

import mujoco

from manipkit.robots.files.urdf import hide_collision_shapes, prepare_urdf
from manipkit.robots.mjcf_files import gather_files, read_from_disk
from manipkit.runtime.errors import UsageError

# A dataset carries all of a robot's files, and refuses to unpack more than 1 GB.
_MAX_MODEL_BYTES = 400 * 2**20
_MAX_XML_BYTES = 64 * 2**20


class _LimitedReader:
    """Reads a model's files, and stops before they become too large to carry."""

    def __init__(self) -> None:
        self._total_bytes = 0

    def __call__(self, path: str) -> bytes | None:
        if Path(path).is_file():
            self._total_bytes += Path(path).stat().st_size
        if self._total_bytes > _MAX_MODEL_BYTES:
            raise UsageError(f"With {path}, the model's files come to more than 400 MB. Simplify the meshes.")
        return read_from_disk(path)


def load_model(path: Path, prefix: str) -> mujoco.MjSpec:
    """Load an MJCF or a URDF. In the result, every body and joint has a name, and every body a stated inertia.

    Args:
        path: The model's file.
        prefix: The start of the name of each of the spec's assets, which say nothing of where they came from.

    Raises:
        UsageError: The file, or one that it refers to, is missing or invalid.
    """
    if not path.is_file():
        raise UsageError(f"The model {path} is not a file. A relative path starts at the robot file's folder.")
    if path.stat().st_size > _MAX_XML_BYTES:
        raise UsageError(f"The model {path} is larger than 64 MB. Give an MJCF or URDF file.")
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag == "robot":
            assets = prepare_urdf(root, path.parent, _LimitedReader(), prefix)
        elif root.tag == "mujoco":
            assets = gather_files(root, _LimitedReader(), prefix, path.parent.as_posix())
        else:
            raise UsageError(f"The model {path} starts with <{root.tag}>, so it is neither MJCF nor URDF.")
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, "unicode"), assets=assets)
        if root.tag == "robot":
            hide_collision_shapes(spec)
        _name_the_unnamed(spec)

        # Saving works out frames, attached models and inertias, so that later edits of the geoms change no mass.
        spec.compiler.fusestatic = False
        spec.compiler.saveinertial = True
        spec.compile()
        return mujoco.MjSpec.from_string(spec.to_xml(), assets=assets)
    except UsageError:
        raise
    except (ValueError, LookupError, mujoco.FatalError, ElementTree.ParseError) as error:
        raise UsageError(f"Cannot load the model {path}: {' '.join(str(error).split())}") from None


def write_model(spec: mujoco.MjSpec) -> tuple[str, dict[str, bytes]]:
    """Give a spec's MJCF text, and the content of each file that the text refers to."""
    spec.compile()
    root = ElementTree.fromstring(spec.to_xml())
    assets = gather_files(root, dict(spec.assets).get, "robot-")
    return ElementTree.tostring(root, "unicode"), assets


def _name_the_unnamed(spec: mujoco.MjSpec) -> None:
    for noun, elements in (("body", spec.bodies), ("joint", spec.joints)):
        for number, element in enumerate(elements):
            if not element.name:
                element.name = f"unnamed_{noun}_{number}"
