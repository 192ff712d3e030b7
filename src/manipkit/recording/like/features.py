"""Makes the form of a recording that has the original's features."""

import contextlib
from collections.abc import Mapping
from typing import Any

from manipkit.datasets import lerobot
from manipkit.datasets.form import Form, Source
from manipkit.datasets.language import LANGUAGE_DTYPE, PERSISTENT_COLUMN
from manipkit.datasets.reader.dataset import BOOKKEEPING_COLUMNS, Dataset
from manipkit.datasets.reader.images import open_video
from manipkit.datasets.reader.info import CAMERA_DTYPES, NUMERIC_DTYPES, Feature
from manipkit.datasets.video import COLOR_CODECS, Encoding
from manipkit.datasets.video_packets import CODECS_WITH_NAL_UNITS, scan_packets
from manipkit.recording.like.notes import Note
from manipkit.recording.like.robot import find_dimensions
from manipkit.runtime.findings import Fault
from manipkit.schema.signals import Signal
from manipkit.schema.sizes import video_size

_DELAY_OF_LEROBOTS_ENCODERS = 2
_OUTCOME_COLUMNS = ("next.reward", "next.done", "next.success")
# LeRobot's merge lets these differ, so they can say how the simulated videos were really encoded.
_ENCODER_KEYS = ("g", "crf", "preset", "fast_decode", "extra_options", "video_backend")


def make_form(
    dataset: Dataset, sources: Mapping[str, Source], columns: Mapping[str, Signal], fps: int, notes: list[Note]
) -> Form:
    """Declare each of the original's features that the simulator has values for.

    Args:
        dataset: The original.
        sources: The sources of its state, its action and its cameras.
        columns: The vectors that the task records.
        fps: The rate.
        notes: Where any feature that is left out or changed is noted.
    """
    form = Form(robot_type=dataset.raw_info.get("robot_type"), features={}, sources={})
    for name, feature in dataset.info.features.items():
        source = sources.get(name) or _source_of_same_name(name, feature, columns)
        if source is None:
            fix = "To merge the two datasets, give `manipkit merge` --drop-unshared."
            notes.append(Note("unmatched", f"The simulator has no {name}, so it is left out. {fix}"))
            continue
        declared = dataset.raw_info["features"][name]
        if feature.dtype in CAMERA_DTYPES:
            declared = _camera_entry(name, feature, declared, fps, notes)
        if feature.dtype == "video" and declared["info"]["video.codec"] in CODECS_WITH_NAL_UNITS:
            form.decoding_delays[name] = _decoding_delay(dataset, name)
        form.features[name] = declared
        form.sources[name] = source

    for name in BOOKKEEPING_COLUMNS:
        if name not in form.features:
            form.features[name] = lerobot.scalar_feature("float32" if name == "timestamp" else "int64")
            form.sources[name] = Source(name=name)
    return form


def _source_of_same_name(name: str, feature: Feature, columns: Mapping[str, Signal]) -> Source | None:
    if name == PERSISTENT_COLUMN and feature.dtype == LANGUAGE_DTYPE:
        return Source(name=name)
    if feature.dtype not in NUMERIC_DTYPES:
        return None
    if name in (*BOOKKEEPING_COLUMNS, *_OUTCOME_COLUMNS) and feature.shape == (1,):
        return Source(name=name)
    dimensions = find_dimensions(feature, columns[name].names or ()) if name in columns else None
    return None if dimensions is None else Source(name=name, dimensions=dimensions)


def _decoding_delay(dataset: Dataset, camera: str) -> int:
    """Read a camera's decoding delay in frames from its first video, or else give what its writer would have used."""
    if camera in dataset.episodes.videos:
        with contextlib.suppress(Fault), open_video(dataset.root, dataset.episodes.videos[camera].files[0]) as video:
            return round(scan_packets(video).stated_delay_s * dataset.fps)
    stated = dataset.info.features[camera].info or {}
    is_from_manipkit = stated.get("video.preset") == "ultrafast" and not stated.get("video.crf")
    return 0 if is_from_manipkit else _DELAY_OF_LEROBOTS_ENCODERS


def _camera_entry(name: str, feature: Feature, declared: dict[str, Any], fps: int, notes: list[Note]) -> dict[str, Any]:
    entry = {key: value for key, value in declared.items() if key != "video_info"}
    if not entry.get("names"):
        entry["names"] = ["channels", "height", "width"] if feature.channels_first else ["height", "width", "channels"]
    if feature.dtype != "video":
        return entry

    stated = feature.info or {}
    codec = stated.get("video.codec")
    encoding = Encoding(video_size(feature.image_size), fps, None, codec if codec in COLOR_CODECS else COLOR_CODECS[0])
    own = lerobot.video_feature(encoding.size, fps, encoding.info())["info"]
    if codec is None:
        return entry | {"info": own}

    info = stated | {f"video.{key}": own[f"video.{key}"] for key in _ENCODER_KEYS if f"video.{key}" in stated}
    for key in ("video.codec", "video.pix_fmt", "has_audio"):
        if stated.get(key, own[key]) != own[key]:
            fix = "`manipkit merge` joins such videos, and LeRobot's own merge does not."
            notes.append(Note("unmatched", f"{name} gets the {key} {own[key]}, and not {stated[key]}. {fix}"))
            info[key] = own[key]
    return entry | {"info": {key: value for key, value in info.items() if not key.startswith("audio.")}}
