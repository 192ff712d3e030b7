"""Prepares a URDF for MuJoCo, which knows neither ROS packages nor some of the meshes that ROS reads."""

import io
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from manipkit.robots.files import geometry
from manipkit.robots.mjcf_files import ReadFile
from manipkit.runtime.errors import UsageError

_MESH_SUFFIXES = (".stl", ".obj", ".STL", ".OBJ")
_PACKAGE_SCHEME = "package://"
_STL_HEADER_BYTES = 84
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_STL_TEXT_VERTEX = re.compile(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)")
_MAX_STL_TRIANGLES = 200_000
# MuJoCo would otherwise drop the visual shapes and the fixed links, and refuse a link with no or a careless inertia.
_COMPILER = {
    "discardvisual": "false",
    "fusestatic": "false",
    "balanceinertia": "true",
    "boundmass": "1e-4",
    "boundinertia": "1e-8",
}


def prepare_urdf(robot: ElementTree.Element, folder: Path, read: ReadFile, prefix: str) -> dict[str, bytes]:
    """Collect a URDF's meshes, and change the URDF in place so that MuJoCo reads all of it.

    Args:
        robot: The root element of the URDF.
        folder: The folder of the URDF file.
        read: The function that reads each mesh.
        prefix: The start of each mesh's new name.

    Returns:
        The content of each mesh, by its new name.
    """
    if any("xacro" in element.tag for element in robot.iter()):
        raise UsageError("The model is a xacro template. Run xacro on it, and name the URDF that it writes.")
    mesh_folders = [folder / compiler.attrib["meshdir"] for compiler in robot.iterfind("mujoco/compiler[@meshdir]")]
    for extension in robot.findall("mujoco"):
        robot.remove(extension)
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", _COMPILER)

    names: dict[Path, str] = {}
    meshes: dict[str, bytes] = {}
    for link in robot.findall("link"):
        for shape in [*link.findall("visual"), *link.findall("collision")]:
            shape.attrib.pop("name", None)  # URDF lets these repeat, and MuJoCo does not.
            for mesh in shape.findall("geometry/mesh"):
                reference = mesh.get("filename", "")
                path = _find_mesh(reference, [folder, *mesh_folders])
                if path is not None:
                    if path not in names:
                        suffix, content = _readable_mesh(path.suffix.lower(), read(str(path)) or b"")
                        names[path] = f"{prefix}{len(names)}-{path.stem}{suffix}"
                        meshes[names[path]] = content
                    mesh.set("filename", names[path])
                elif shape.tag == "visual":
                    link.remove(shape)  # The link's collision shapes are drawn in its place.
                else:
                    raise UsageError(f"The collision mesh {reference} is not STL or OBJ. Convert it to one of them.")
    return meshes


def hide_collision_shapes(spec: mujoco.MjSpec) -> None:
    """Draw only the visual shapes of each link that has some."""
    for body in spec.bodies:
        colliding = [geom for geom in body.geoms if geom.contype]
        if len(colliding) < len(body.geoms):
            for geom in colliding:
                geom.group = geometry.HIDDEN_GROUP


def _readable_mesh(suffix: str, content: bytes) -> tuple[str, bytes]:
    """Give a mesh's suffix and content. An STL that MuJoCo refuses, because it is text or very large, becomes OBJ."""
    if suffix != ".stl":
        return suffix, content
    triangles = int.from_bytes(content[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    is_binary = len(content) == _STL_HEADER_BYTES + triangles * _STL_TRIANGLE.itemsize
    if is_binary and triangles > _MAX_STL_TRIANGLES:
        corners = np.frombuffer(content, _STL_TRIANGLE, offset=_STL_HEADER_BYTES)["corners"]
    elif not is_binary and _STL_TEXT_VERTEX.search(content):
        corners = np.array(_STL_TEXT_VERTEX.findall(content)).astype(np.float32)
    else:
        return suffix, content

    vertices, faces = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
    obj = io.BytesIO()
    np.savetxt(obj, vertices, "v %.7g %.7g %.7g")
    np.savetxt(obj, faces.reshape(-1, 3) + 1, "f %d %d %d")
    return ".obj", obj.getvalue()


def _find_mesh(reference: str, folders: list[Path]) -> Path | None:
    """Find a mesh, or its twin of the same name if MuJoCo cannot read the format. Return None if there is no twin."""
    places = _places(reference.replace("\\", "/"), folders)
    if Path(reference).suffix.lower() not in _MESH_SUFFIXES:
        twins = [place.with_suffix(suffix) for place in places if place.name for suffix in _MESH_SUFFIXES]
        return next((twin for twin in twins if twin.is_file()), None)
    for place in places:
        if place.is_file():
            return place
    if reference.startswith(_PACKAGE_SCHEME):
        raise UsageError(
            f"The URDF refers to {reference}, which is not in any folder around the URDF. Put the URDF in its "
            "package, or add the folder that holds the package to ROS_PACKAGE_PATH."
        )
    raise UsageError(f"The URDF refers to {places[0]}, which is not a file. Correct the path, or put the file there.")


def _places(reference: str, folders: list[Path]) -> list[Path]:
    """List where a mesh may be, with the likeliest place first."""
    if not reference.startswith(_PACKAGE_SCHEME):
        return [folder / reference.removeprefix("file://") for folder in folders]

    package, _, inner_path = reference.removeprefix(_PACKAGE_SCHEME).partition("/")
    around = [*folders, *folders[0].resolve().parents]
    workspaces = [Path(entry) for entry in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if entry]
    installs = [Path(entry, "share") for entry in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if entry]
    in_named_package = [parent / package / inner_path for parent in [*around, *workspaces, *installs]]
    # A package that was downloaded or copied often lies in a folder of another name.
    return in_named_package + [parent / inner_path for parent in around]
