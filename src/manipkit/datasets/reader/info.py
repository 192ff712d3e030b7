"""Reads and checks `meta/info.json`, which declares a dataset's frame rate, features and path templates."""

import math
import re
import string
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import AliasChoices, Field, StrictInt

from manipkit.datasets.lerobot import (
    DATA_PATH,
    INFO_PATH,
    V2_DATA_PATH,
    V2_VIDEO_PATH,
    VIDEO_PATH,
    file_position,
    v2_path,
)
from manipkit.datasets.reader.files import BYTE_ORDER_MARK, parse_object, read_text
from manipkit.runtime.findings import Fault, Findings
from manipkit.schema.sizes import Size

_INTEGER_DTYPES = {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"}
_FLOAT_DTYPES = {"float16", "float32", "float64", "float", "double"}

NUMERIC_DTYPES = {"bool", *_INTEGER_DTYPES, *_FLOAT_DTYPES}
"""The dtypes of the features that hold numbers."""
CAMERA_DTYPES = ("video", "image")
"""The dtypes of cameras. A `video` is stored in video files, and an `image` in the cells of the data files."""

_MAX_CHANNELS = 4
_MAX_TEMPLATE_LENGTH = 1000
_TEXT_FORMAT_SPEC = r"s?"
_INTEGER_FORMAT_SPEC = r"0?\d{0,2}d?"

_PositiveInt64 = Annotated[StrictInt, Field(ge=1, lt=2**63)]


class Feature(pydantic.BaseModel):
    """One feature, which is a column or a camera, as `info.json` declares it."""

    dtype: str
    shape: tuple[_PositiveInt64, ...] = Field(min_length=1, max_length=5)
    """The shape of one row's value. A scalar has (1,)."""
    names: Any = None
    """The names of a vector's elements or of an image's axes, unchecked. `labels` gives them in one form."""
    info: dict[str, Any] | None = Field(None, validation_alias=AliasChoices("info", "video_info"))
    """A camera's encoding settings."""

    @pydantic.model_validator(mode="after")
    def _check_images_have_three_axes(self) -> Self:
        if self.dtype in CAMERA_DTYPES and len(self.shape) != 3:
            raise ValueError("a camera's shape to have three axes: height, width and channels")
        return self

    @property
    def width(self) -> int:
        """The number of elements in one row's value."""
        return math.prod(self.shape)

    @property
    def labels(self) -> list[str] | None:
        """The feature's `names` as one flat list, or None if it has none.

        Datasets write them as a list, as lists in a list, as a dict of lists, or as the keys of a dict.
        """
        entries = self.names
        if isinstance(entries, dict):
            is_dict_of_lists = all(isinstance(value, list) for value in entries.values())
            entries = list(entries.values()) if is_dict_of_lists else list(entries.keys())
        if not isinstance(entries, list):
            return None

        labels: list[str] = []
        for entry in entries:
            if isinstance(entry, list):
                labels.extend(str(name) for name in entry)
            else:
                labels.append(str(entry))
        return labels

    def dimension_names(self, limit: int) -> list[str]:
        """Name up to `limit` of the elements: by their labels if each has a distinct one, and otherwise by number."""
        labels = self.labels
        if labels and len(labels) == self.width and len(set(labels)) == self.width:
            return labels[:limit]
        return [f"dimension {index}" for index in range(min(self.width, limit))]

    @property
    def channels_first(self) -> bool:
        """Whether a camera's shape is (channels, height, width), and not (height, width, channels)."""
        first_axis, _, last_axis = self.shape
        if first_axis > _MAX_CHANNELS:
            return False
        if last_axis > _MAX_CHANNELS:
            return True
        # Either axis is short enough to hold the channels, so the name of the first decides.
        labels = self.labels
        if not labels:
            return False
        return "channel" in labels[0]

    @property
    def axis_names(self) -> list[str]:
        """The `names` that a camera of this shape should have."""
        return ["channels", "height", "width"] if self.channels_first else ["height", "width", "channels"]

    @property
    def image_size(self) -> Size:
        """The size of a camera's images, in pixels."""
        if self.channels_first:
            _, height, width = self.shape
        else:
            height, width, _ = self.shape
        return Size(width, height)

    @property
    def channels(self) -> int:
        """The number of channels in a camera's images."""
        return self.shape[0] if self.channels_first else self.shape[-1]

    @property
    def is_depth(self) -> bool:
        """Whether a camera is taken to hold depth, because it has one channel or is marked as a depth map."""
        return self.channels == 1 or self.is_marked_as_depth

    @property
    def is_marked_as_depth(self) -> bool:
        """Whether a camera's `info` calls it a depth map, under either of the keys that LeRobot has used."""
        if not self.info:
            return False
        return bool(self.info.get("is_depth_map") or self.info.get("video.is_depth_map"))


class Info(pydantic.BaseModel):
    """The keys of `info.json` that reading relies on. The validator checks the others against the data."""

    fps: float = Field(ge=1e-6, le=1e6, strict=True)
    features: dict[str, Feature]
    chunks_size: _PositiveInt64 = 1000
    """How many files go into one numbered folder."""
    data_files_size_in_mb: float = Field(100, gt=0, strict=True)
    """The size at which a v3.0 writer starts a new data file."""
    video_files_size_in_mb: float = Field(200, gt=0, strict=True)
    """The size at which a v3.0 writer starts a new video."""
    data_path: str
    """The template of a data file's path. It must pass `check_template` before it is filled."""
    video_path: str | None
    """The template of a video's path, which must pass the same check."""

    def numbered_path(self, layout: str, number: int, camera: str = "") -> str:
        """Give the path of a data file, or of a camera's video, by its number. In v2 that is the episode's index."""
        template = self.video_path if camera else self.data_path
        assert template
        if layout == "v3.0":
            return template.format(video_key=camera, **file_position(number, self.chunks_size))
        return v2_path(template, number, self.chunks_size, video_key=camera)


def read_json(root: Path, name: str, findings: Findings) -> dict[str, Any]:
    """Read a file that holds one JSON object. A byte order mark is added to `findings`, and then skipped.

    Raises:
        Fault: The file cannot be read, or does not hold a JSON object.
    """
    text = read_text(root, name)
    if text.startswith(BYTE_ORDER_MARK):
        findings.add("json-byte-order-mark", "a byte order mark", "plain UTF-8", file=name)
    return parse_object(text.removeprefix(BYTE_ORDER_MARK), name)


def parse_info(stated: dict[str, Any], layout: str) -> Info:
    """Check the content of `info.json`, and fill in the standard path templates where it has none.

    Args:
        stated: The file's content.
        layout: The dataset's layout, which decides the standard templates.

    Raises:
        Fault: A key that reading relies on is missing or invalid. The fault names the first such key.
    """
    is_v2 = layout.startswith("v2")
    content = dict(stated)
    # The loader finds data files by a glob, and so gets by with a null `data_path`. A null `video_path` stays null.
    if not content.get("data_path"):
        content["data_path"] = V2_DATA_PATH if is_v2 else DATA_PATH
    if "video_path" not in content:
        content["video_path"] = V2_VIDEO_PATH if is_v2 else VIDEO_PATH
    try:
        return Info.model_validate(content)
    except pydantic.ValidationError as error:
        raise _first_fault(error) from None


def _first_fault(error: pydantic.ValidationError) -> Fault:
    """Reword the first of pydantic's complaints as what was found and what was expected."""
    complaint = error.errors()[0]
    key = ".".join(str(part) for part in complaint["loc"])
    if complaint["type"] == "missing":
        return Fault("info-invalid", "nothing", "this key", INFO_PATH, feature=key)
    expected = complaint["msg"].removeprefix("Input should be ").removeprefix("Value error, ").lower()
    return Fault("info-invalid", repr(complaint["input"]), expected, INFO_PATH, feature=key)


def check_template(template: str, key: str, fields: set[str]) -> None:
    """Check that a path template is safe to fill. `str.format` would also follow attributes, and pad to any width.

    Args:
        template: The template, as the dataset states it.
        key: The template's key in `info.json`, for a fault to name.
        fields: The names of the fields that the template may use.

    Raises:
        Fault: The template is malformed, or uses another field or more than plain padding.
    """
    if not _is_safe_template(template, fields):
        expected = f"a path template whose fields are among {', '.join(sorted(fields))}"
        raise Fault("info-invalid", repr(template), expected, INFO_PATH, feature=key)


def _is_safe_template(template: str, fields: set[str]) -> bool:
    try:
        parts = list(string.Formatter().parse(template))
    except ValueError:
        return False
    for _literal_text, field, format_spec, conversion in parts:
        if field is None:
            continue
        if field not in fields or conversion or len(template) > _MAX_TEMPLATE_LENGTH:
            return False
        allowed_spec = _TEXT_FORMAT_SPEC if field == "video_key" else _INTEGER_FORMAT_SPEC
        if not re.fullmatch(allowed_spec, format_spec or ""):
            return False
    return True
