"""Makes an MJCF model self-contained, so that the model compiles on any machine and reveals no local path."""

import io
import posixpath
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from manipkit.runtime.errors import UsageError

_MAX_UNZIPPED_BYTES = 2**30
# MuJoCo names an asset with one of these tags after its file, unless the asset has a name of its own.
_TAGS_NAMED_AFTER_THEIR_FILE = ("mesh", "texture", "hfield", "skin")

ReadFile = Callable[[str], bytes | None]
"""A function that returns the content of the file at a path, or None if there is no such file."""


def read_from_disk(path: str) -> bytes | None:
    """Read a file, or return None if there is none.

    A relative path starts at the working directory, as it does for a model that MuJoCo is given as text.
    """
    file = Path(path)
    return file.read_bytes() if file.is_file() else None


def gather_files(model: ElementTree.Element, read: ReadFile, prefix: str, folder: str = "") -> dict[str, bytes]:
    """Collect the files that a model refers to, and change the model to refer to them by numbered names.

    Args:
        model: The root element of the MJCF, which is changed in place. Included files become part of the root.
        read: The function that reads each file, from a disk or from an archive.
        prefix: The start of each new name. A number and the file's suffix follow it, as in `PREFIX0.stl`.
        folder: The folder of the MJCF file, which the model's paths are relative to.

    Returns:
        The content of each file, by its new name.

    Raises:
        UsageError: A file is missing, or is included twice.
    """
    included_from = _inline_includes(model, read, folder)
    asset_folders = _pop_asset_folders(model)

    files: dict[str, bytes] = {}
    for element in model.iter():
        # A cube texture has an attribute for each face, such as `fileup`.
        file_attributes = [name for name in element.attrib if name.startswith("file")]
        for attribute in file_attributes:
            reference = element.attrib[attribute]
            asset_folder = asset_folders.get(element.tag, asset_folders["mesh"])
            search_folders = [posixpath.join(folder, asset_folder), included_from.get(element, folder)]
            path, content = _find_file(reference, search_folders, read)

            old_name = PureWindowsPath(reference)  # This class splits a path at either kind of slash.
            new_stem = f"{prefix}{len(files)}"
            new_name = new_stem + old_name.suffix

            # A model that is there to be attached refers to files of its own.
            if element.tag == "model" and old_name.suffix == ".xml":
                attached_model = ElementTree.fromstring(content)
                files |= gather_files(attached_model, read, f"{new_stem}-", posixpath.dirname(path))
                content = ElementTree.tostring(attached_model)

            # Other elements refer to the asset by its name, which must not change with that of the file.
            if attribute == "file" and element.tag in _TAGS_NAMED_AFTER_THEIR_FILE:
                element.attrib.setdefault("name", old_name.stem)
            element.set(attribute, new_name)
            files[new_name] = content
    return files


def zipped(files: Mapping[str, bytes]) -> bytes:
    """Pack files, given by name, into a zip archive that holds no dates, so that equal files give equal bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name])
    return buffer.getvalue()


def unzipped(path: Path) -> dict[str, bytes]:
    """Read the content of every file in a zip archive, by name.

    Raises:
        ValueError: The files would take more than 1 GB of memory. The message is a clause about the archive.
    """
    with zipfile.ZipFile(path) as archive:
        total_bytes = sum(entry.file_size for entry in archive.infolist())
        if total_bytes > _MAX_UNZIPPED_BYTES:
            raise ValueError("it holds more than 1 GB")
        return {name: archive.read(name) for name in archive.namelist()}


def _inline_includes(model: ElementTree.Element, read: ReadFile, folder: str) -> dict[ElementTree.Element, str]:
    """Replace each `include` element by its file's content, and return the folder that each new element came from."""
    included_from: dict[ElementTree.Element, str] = {}
    included_paths = set()
    for parent in model.iter():
        # The content of an included file may itself hold an include, so the parent is searched again each time.
        while (include := parent.find("include")) is not None:
            search_folders = [folder, included_from.get(include, folder)]
            path, content = _find_file(include.get("file", ""), search_folders, read)
            if path in included_paths:
                raise UsageError(f"The MJCF file {path} is included twice. Include it once.")
            included_paths.add(path)

            included_root = ElementTree.fromstring(content)
            included_from |= dict.fromkeys(included_root.iter(), posixpath.dirname(path))
            position = list(parent).index(include)
            parent[position : position + 1] = list(included_root)
    return included_from


def _pop_asset_folders(model: ElementTree.Element) -> dict[str, str]:
    """Remove the compiler's asset directories from a model, and return the one for each tag.

    Any other tag that refers to a file uses the directory of `mesh`.
    """
    declared: dict[str, str] = {}
    for compiler in model.findall("compiler"):
        for attribute in ("assetdir", "meshdir", "texturedir"):
            if attribute in compiler.attrib:
                declared[attribute] = compiler.attrib.pop(attribute)

    default_folder = declared.get("assetdir", "")
    return {
        "mesh": declared.get("meshdir", default_folder),
        "texture": declared.get("texturedir", default_folder),
        "model": "",
    }


def _find_file(reference: str, search_folders: list[str], read: ReadFile) -> tuple[str, bytes]:
    """Return the path and the content of a file, from the first of these folders that has the file."""
    paths = [posixpath.normpath(posixpath.join(folder, reference)) for folder in search_folders]
    for path in paths:
        content = read(path)
        if content is not None:
            return path, content
    raise UsageError(f"The MJCF refers to {paths[0]}, which is not a file. Correct the path, or put the file there.")
