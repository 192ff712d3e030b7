"""Reads the MJCF that `robot_meshes` names: the maker's model of a robot, which is drawn and never simulated.

Such a model has hundreds of thousands of triangles, so a process reads and compiles each one only once.
"""

import contextlib
import functools
import hashlib
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np

from manipkit.files.paths import user_path
from manipkit.render.spatial import records
from manipkit.render.spatial.records import ALPHA
from manipkit.render.spatial.scene import VISIBLE_GROUPS, read_geoms
from manipkit.robots.mjcf_files import gather_files, read_from_disk, unzipped, zipped
from manipkit.runtime.assets import Asset, is_named_by_content
from manipkit.runtime.errors import UsageError

_BUNDLE_SUFFIX = ".mjz"
_MODEL_FILE = "model.xml"
_ADVICE = "Give the maker's MJCF file of the robot, in the folder that has its meshes."
_HIDDEN_GROUP = max(VISIBLE_GROUPS) + 1
_SOLID_TYPES = (records.SPHERE, records.CAPSULE, records.ELLIPSOID, records.CYLINDER, records.BOX, records.MESH)

_FileStamp = tuple[int, int, int]


@dataclass(frozen=True)
class MakersModel:
    """A compiled model that the whole process shares, so nothing in it may be changed."""

    model: mujoco.MjModel
    geoms: np.ndarray
    """A `GEOM` record for each geom that can be drawn."""


class _KnownBundle(NamedTuple):
    asset: Asset
    stamps: dict[str, _FileStamp | None]
    """The state of each file that the bundle was made from, when it was read."""


_known_bundles: dict[Path, _KnownBundle] = {}


def bundle_makers_model(file_name: str) -> Asset:
    """Give a user's MJCF and all the files that it refers to as one archive, which holds no local path.

    Raises:
        UsageError: The file, or a file that it refers to, is missing or cannot be read.
    """
    path = user_path(file_name)
    if not path.is_file():
        raise UsageError(f"robot_meshes: {path} is not a file. {_ADVICE}")
    known = _known_bundles.get(path)
    if known and all(_stamp(file) == stamp for file, stamp in known.stamps.items()):
        return known.asset

    stamps = {str(path): _stamp(str(path))}
    if path.suffix == _BUNDLE_SUFFIX and is_named_by_content(path):  # A dataset or a checkpoint carries this one.
        asset = Asset.from_file(path, _BUNDLE_SUFFIX)
    else:
        digest = hashlib.sha256(_pack(path, stamps)).hexdigest()
        # The asset packs the files again when it is read, so that a job's pickle holds a path and not the meshes.
        asset = Asset(digest, _BUNDLE_SUFFIX, functools.partial(_pack_again, path, digest))
    _known_bundles[path] = _KnownBundle(asset, stamps)
    return asset


def load_makers_model(bundle: Asset, file_name: str) -> MakersModel:
    """Compile what `bundle_makers_model` gave. `file_name` is what errors call the file.

    Raises:
        UsageError: MuJoCo cannot compile the model.
    """
    with _as_usage_errors(file_name):
        return _compile_once(bundle)


@functools.lru_cache(2)
def _compile_once(bundle: Asset) -> MakersModel:
    with bundle.on_disk() as path:
        files = unzipped(path)
    model = mujoco.MjModel.from_xml_string(files.pop(_MODEL_FILE).decode(), files)

    # A scene around the robot may have a floor or a terrain, which is no part of a link.
    model.geom_group[~np.isin(model.geom_type, _SOLID_TYPES)] = _HIDDEN_GROUP
    # The renderer cannot draw a translucent mesh, so such a mesh is made opaque.
    meshes = np.flatnonzero(model.geom_type == records.MESH)
    materials = model.geom_matid[meshes]
    for rgba, rows in ((model.geom_rgba, meshes), (model.mat_rgba, materials[materials >= 0])):
        rgba[rows, ALPHA] = np.ceil(rgba[rows, ALPHA])

    geoms = read_geoms(model)
    return MakersModel(model, geoms[geoms["rgba"][:, ALPHA] > 0])


def _pack(path: Path, stamps: dict[str, _FileStamp | None]) -> bytes:
    """Pack an MJCF file, or MuJoCo's own archive of one. Each file that is looked for on disk is added to `stamps`."""

    def read_and_stamp(file: str) -> bytes | None:
        stamps[file] = _stamp(file)
        return read_from_disk(file)

    with _as_usage_errors(path):
        if path.suffix == _BUNDLE_SUFFIX:
            archive = unzipped(path)
            root = _parse_mjcf(archive[_MODEL_FILE])
            files = gather_files(root, archive.get, "file-")
        else:
            root = _parse_mjcf(path.read_bytes())
            files = gather_files(root, read_and_stamp, "file-", path.parent.as_posix())
    return zipped({_MODEL_FILE: ElementTree.tostring(root), **files})


def _pack_again(path: Path, digest: str) -> bytes:
    content = _pack(path, {})
    if hashlib.sha256(content).hexdigest() != digest:
        raise UsageError(f"{path} or one of its files was changed while it was in use. Restore it, and run this again.")
    return content


def _parse_mjcf(content: bytes) -> ElementTree.Element:
    root = ElementTree.fromstring(content.lstrip())
    if root.tag != "mujoco":
        raise ValueError(f"its root element is <{root.tag}>, and not <mujoco>")
    return root


def _stamp(file: str) -> _FileStamp | None:
    """Give what changes when a file is written, or None if there is no such file."""
    try:
        status = Path(file).stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextlib.contextmanager
def _as_usage_errors(file: str | Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"robot_meshes: {error}") from None
    except (OSError, ValueError, KeyError, mujoco.FatalError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise UsageError(f"robot_meshes: Cannot load {file}: {cause}. {_ADVICE}") from None
