"""Makes MJCF self-contained, so that it compiles anywhere and tells nothing of the folders that it came from."""

import io
import posixpath
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from manipkit.runtime.errors import UsageError

LARGEST_ARCHIVE = 2**30
_NAMED_AFTER_THEIR_FILE = ("mesh", "texture", "hfield", "skin")

ReadFile = Callable[[str], bytes | None]
"""Gives the content of the file at a path, or None if there is no such file."""


def read_from_disk(path: str) -> bytes | None:
    """Read a file as MuJoCo would for a model that is given as text."""
    return Path(path).read_bytes() if Path(path).is_file() else None


def gather_files(model: ElementTree.Element, read: ReadFile, prefix: str, folder: str = "") -> dict[str, bytes]:
    """Collect the files that `model` refers to, and change it to refer to them by plain names.

    Args:
        model: The root of the MJCF. It is changed in place, and the files that it includes become part of it.
        read: Where the files come from.
        prefix: How each new name begins.
        folder: Where the MJCF lies, which its paths are relative to.

    Returns:
        The content of each file, by its new name.
    """
    included_from = _inline_includes(model, read, folder)
    directories = _take_directories(model)
    files: dict[str, bytes] = {}
    for element in model.iter():
        for attribute in [name for name in element.attrib if name.startswith("file")]:
            reference = element.attrib[attribute]
            original = PureWindowsPath(reference)  # It splits at either kind of slash.
            directory = directories.get(element.tag, directories["mesh"])
            places = [posixpath.join(folder, directory), included_from.get(element, folder)]
            path, content = _find(reference, places, read)
            name = f"{prefix}{len(files)}"
            if element.tag == "model" and original.suffix == ".xml":
                attached = ElementTree.fromstring(content)
                files |= gather_files(attached, read, f"{name}-", posixpath.dirname(path))
                content = ElementTree.tostring(attached)
            if attribute == "file" and element.tag in _NAMED_AFTER_THEIR_FILE:
                element.attrib.setdefault("name", original.stem)
            element.set(attribute, name + original.suffix)
            files[name + original.suffix] = content
    return files


def zipped(files: Mapping[str, bytes]) -> bytes:
    """Pack files into a zip archive. It holds no dates, so equal files give equal bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name])
    return buffer.getvalue()


def unzipped(path: Path) -> dict[str, bytes]:
    """Read every file of a zip archive, by name."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > LARGEST_ARCHIVE:
            raise ValueError("it holds more than 1 GB")
        return {name: archive.read(name) for name in archive.namelist()}


def _inline_includes(parent: ElementTree.Element, read: ReadFile, folder: str) -> dict[ElementTree.Element, str]:
    """Replace each include by the file's content, and return the folder that each new element came from."""
    included_from: dict[ElementTree.Element, str] = {}
    seen = set()
    for element in parent.iter():
        while (include := element.find("include")) is not None:
            places = [folder, included_from.get(include, folder)]
            path, content = _find(include.get("file", ""), places, read)
            if path in seen:
                raise UsageError(f"The MJCF file {path} is included twice. Include it once.")
            seen.add(path)
            included = ElementTree.fromstring(content)
            included_from |= dict.fromkeys(included.iter(), posixpath.dirname(path))
            position = list(element).index(include)
            element[position : position + 1] = list(included)
    return included_from


def _take_directories(model: ElementTree.Element) -> dict[str, str]:
    """Remove the compiler's asset directories, and return the one for each kind of asset."""
    stated: dict[str, str] = {}
    for compiler in model.findall("compiler"):
        for name in ("assetdir", "meshdir", "texturedir"):
            if name in compiler.attrib:
                stated[name] = compiler.attrib.pop(name)
    shared = stated.get("assetdir", "")
    return {"mesh": stated.get("meshdir", shared), "texture": stated.get("texturedir", shared), "model": ""}


def _find(reference: str, folders: list[str], read: ReadFile) -> tuple[str, bytes]:
    paths = [posixpath.normpath(posixpath.join(folder, reference)) for folder in folders]
    for path in paths:
        content = read(path)
        if content is not None:
            return path, content
    raise UsageError(f"The MJCF refers to {paths[0]}, which is not a file.")
