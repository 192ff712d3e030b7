"""`meta/info.json`."""

import math
import re
import string
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import AliasChoices, Field, StrictInt

from manipkit.datasets.lerobot import DATA_PATH, INFO_PATH, V2_DATA_PATH, V2_VIDEO_PATH, VIDEO_PATH
from manipkit.datasets.reader.files import parse_object, read_text
from manipkit.runtime.findings import Fault, Findings
from manipkit.schema.sizes import Size

_WHOLE = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
NUMERIC = {"bool", "float16", "float32", "float64", "float", "double", *_WHOLE}
PICTURES = ("video", "image")

Positive = Annotated[StrictInt, Field(ge=1, lt=2**63)]


class Feature(pydantic.BaseModel):
    dtype: str
    shape: tuple[Positive, ...] = Field(min_length=1, max_length=5)
    names: Any = None
    info: dict[str, Any] | None = Field(None, validation_alias=AliasChoices("info", "video_info"))

    @pydantic.model_validator(mode="after")
    def _pictures_have_three_axes(self) -> Self:
        if self.dtype in PICTURES and len(self.shape) != 3:
            raise ValueError("a picture's shape is height, width and channels")
        return self

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def labels(self) -> list[str] | None:
        """`names` as one list. It is also written as a list in a list, and as a dict."""
        names = self.names
        if isinstance(names, dict):
            groups = all(isinstance(group, list) for group in names.values())
            names = list(names.values()) if groups else list(names)
        if not isinstance(names, list):
            return None
        return [str(name) for group in names for name in (group if isinstance(group, list) else [group])]

    def dimension_names(self, most: int) -> list[str]:
        labels = self.labels if len(set(self.labels or ())) == len(self.labels or ()) == self.width else None
        return (labels or [f"dimension {index}" for index in range(min(self.width, most))])[:most]

    @property
    def channels_first(self) -> bool:
        return self.shape[0] <= 4 < self.shape[2] or (self.shape[0] <= 4 and "channel" in (self.labels or [""])[0])

    @property
    def picture_size(self) -> Size:
        height, width = self.shape[1:] if self.channels_first else self.shape[:2]
        return Size(width, height)

    @property
    def channels(self) -> int:
        return self.shape[0 if self.channels_first else 2]

    @property
    def is_depth(self) -> bool:
        return self.channels == 1 or self.is_marked_as_depth

    @property
    def is_marked_as_depth(self) -> bool:
        return any((self.info or {}).get(key) for key in ("is_depth_map", "video.is_depth_map"))


class Info(pydantic.BaseModel):
    """What reading relies on. The other keys are checked where they are compared."""

    fps: float = Field(ge=1e-6, le=1e6, strict=True)
    features: dict[str, Feature]
    chunks_size: Positive = 1000
    data_files_size_in_mb: float = Field(100, gt=0, strict=True)
    video_files_size_in_mb: float = Field(200, gt=0, strict=True)
    data_path: str
    video_path: str | None


def read_json(root: Path, name: str, findings: Findings) -> dict[str, Any]:
    text = read_text(root, name)
    if text.startswith("\ufeff"):
        findings.add("json-byte-order-mark", "a byte order mark", "plain UTF-8", file=name)
    return parse_object(text.removeprefix("\ufeff"), name)


def parse_info(stated: dict[str, Any], layout: str) -> Info:
    data, video = (V2_DATA_PATH, V2_VIDEO_PATH) if layout.startswith("v2") else (DATA_PATH, VIDEO_PATH)
    # The loader globs for the data, and so gets by with a null there. It does not for the videos.
    content = {"video_path": video, **stated, "data_path": stated.get("data_path") or data}
    try:
        return Info.model_validate(content)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        found = "nothing" if first["type"] == "missing" else repr(first["input"])
        expected = first["msg"].removeprefix("Input should be ").removeprefix("Value error, ").lower()
        expected = "this key" if first["type"] == "missing" else expected
        raise Fault("info-invalid", found, expected, INFO_PATH, feature=".".join(map(str, first["loc"]))) from None


def check_template(template: str, key: str, fields: set[str]) -> None:
    """`str.format` would also follow attributes, and pad to any width."""
    try:
        parts = [part[1:] for part in string.Formatter().parse(template) if part[1] is not None]
    except ValueError:
        parts = [("", "", None)]
    for field, padding, conversion in parts:
        plain = re.fullmatch("s?" if field == "video_key" else r"0?\d{0,2}d?", padding or "")
        if field not in fields or conversion or not plain or len(template) > 1000:
            expected = f"a path whose fields are among {', '.join(sorted(fields))}"
            raise Fault("info-invalid", repr(template), expected, INFO_PATH, feature=key)
