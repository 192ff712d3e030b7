"""The user's photos that fixed cameras show behind the robot and the objects."""

import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image, ImageOps

from manipkit.files.paths import user_path
from manipkit.render.spatial.backdrop import Backdrop
from manipkit.robots.mjcf_files import unzipped, zipped
from manipkit.runtime.assets import Asset
from manipkit.runtime.errors import UsageError, unknown_name_error

_ARCHIVE_SUFFIX = ".zip"
_MAX_SIDE_PX = 1920
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF")


def bundle_photos(setting: str, fixed_cameras: Sequence[str]) -> Asset:
    """Pack the photos that the `backdrop` setting names, as a PNG file for each camera.

    Only the pixels are kept, since a photo's metadata may say where it was taken.

    Args:
        setting: A photo's path, or CAMERA=PATH pairs with commas between, or the path of what this function packed.
        fixed_cameras: The names of the cameras that do not move. A lone photo goes to the first.
    """
    path = user_path(setting)
    if path.suffix == _ARCHIVE_SUFFIX and path.is_file():
        return Asset.from_file(path, _ARCHIVE_SUFFIX)
    if not fixed_cameras:
        raise UsageError("A backdrop needs a camera that does not move, and all that are on move with the robot.")

    paths = photo_paths(setting, fixed_cameras[0])
    for camera in paths:
        if camera not in fixed_cameras:
            raise unknown_name_error("fixed camera for a backdrop", camera, fixed_cameras)
    return Asset.from_bytes(zipped({f"{camera}.png": _as_png(path) for camera, path in paths.items()}), _ARCHIVE_SUFFIX)


def photo_paths(setting: str, first_fixed_camera: str) -> dict[str, Path]:
    """Give the path of each camera's photo in a `backdrop` setting."""
    if "=" not in setting or user_path(setting).is_file():
        return {first_fixed_camera: user_path(setting)}
    pairs = (pair.partition("=") for pair in re.split(r",(?=\s*[\w-]+\s*=)", setting))
    return {camera.strip(): user_path(file.strip()) for camera, _, file in pairs}


def read_backdrops(bundle: Asset) -> Mapping[str, Backdrop]:
    """Give the backdrop of each camera in what `bundle_photos` packed."""
    with bundle.on_disk() as path:
        try:
            files = unzipped(path)
            return {Path(name).stem: Backdrop(Image.open(io.BytesIO(files[name]), formats=["PNG"])) for name in files}
        except (OSError, zipfile.BadZipFile, Image.DecompressionBombError) as error:
            raise UsageError(f"backdrop: {path} is not an archive that a dataset carries: {error}") from None


def _as_png(path: Path) -> bytes:
    try:
        with Image.open(path, formats=_FORMATS) as file:
            photo = ImageOps.exif_transpose(file)
    except (OSError, Image.DecompressionBombError) as error:
        raise UsageError(
            f"Cannot read the backdrop {path}. Give a JPEG, PNG, WebP, AVIF, BMP or TIFF photo. {error}"
        ) from None
    if photo.mode == "F":
        raise UsageError(f"The backdrop {path} holds floats, which have no fixed scale. Save it as a PNG or a JPEG.")
    if photo.mode.startswith("I"):  # Converting 16-bit grey would clip its values, and not scale them.
        photo = photo.convert("I").point(lambda value: value / 256)
    photo = photo.convert("RGB")
    photo.thumbnail((_MAX_SIDE_PX, _MAX_SIDE_PX))
    photo.info.clear()
    buffer = io.BytesIO()
    photo.save(buffer, "png", compress_level=1)
    return buffer.getvalue()
