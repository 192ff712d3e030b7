"""One shard's episodes, across every file that holds a part of them."""

import contextlib
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from PIL import Image

from manipkit.datasets.arrow import from_column
from manipkit.datasets.lewm import schema
from manipkit.datasets.reader.files import locate, parquet
from manipkit.datasets.reader.pictures import decode_image, image_cells, open_video
from manipkit.pusht import tee
from manipkit.runtime.findings import Fault
from manipkit.validation.lewm import derived, h5
from manipkit.validation.likeness import SAME_PICTURE, coarse_difference
from manipkit.validation.looks import chosen_images

_COLUMNS = [name for name in schema.FRAMES if name != "pixels"]
_LARGE, _SMALL = schema.VIDEO_CONFIG, schema.H5_CONFIG


@dataclass(frozen=True)
class ShardCheck:
    root: Path
    episodes: list[dict[str, Any]]
    """Their rows of the episode table."""
    threshold: float
    with_h5: bool
    with_video: list[bool]
    every_frame: bool

    def __call__(self) -> list[Fault]:
        files = {config: schema.frames_path(config, self.episodes[0]["episode_index"]) for config in schema.CONFIGS}
        faults, start = [], 0
        try:
            tables = {config: self._read(file) for config, file in files.items()}
            cells = {config: image_cells(self.root, file, "pixels") for config, file in files.items()}
            with h5.open_h5(self.root) if self.with_h5 else contextlib.nullcontext() as store:
                for episode, with_video in zip(self.episodes, self.with_video, strict=True):
                    rows, start = slice(start, start + episode["length"]), start + episode["length"]
                    frames = {config: {name: each[rows] for name, each in tables[config].items()} for config in files}
                    pngs = {config: list(itertools.islice(cells[config], episode["length"])) for config in files}
                    try:
                        self._check_episode(episode, frames, pngs, store, with_video)
                    except Fault as fault:
                        fault.episode, fault.file = episode["episode_index"], fault.file or files[_SMALL]
                        faults.append(fault)
        except Fault as fault:
            faults.append(fault)
        return faults

    def _read(self, file: str) -> dict[str, np.ndarray]:
        expected = sum(episode["length"] for episode in self.episodes)
        with parquet(self.root, file) as table:
            if table.metadata.num_rows != expected:
                raise Fault("lewm-configs", f"{table.metadata.num_rows} rows", expected, file)
            for name in schema.FRAMES.keys() - set(table.schema_arrow.names):
                raise Fault("column-missing", "no such column", "one in every data file", file, feature=name)
            if b"Image" not in (table.schema_arrow.metadata or {}).get(b"huggingface", b""):
                raise Fault("dtype-mismatch", "bare bytes", "the mark of an Image", file, feature="pixels")
            types = pa.schema(schema.FRAME_SCHEMA.field(name) for name in _COLUMNS)
            columns = table.read(_COLUMNS, use_threads=False).select(_COLUMNS).cast(types)
            columns.validate(full=True)
            for name in (name for name in _COLUMNS if columns[name].null_count):
                raise Fault("value-null", "null", "a value", file, feature=name)
            return {name: from_column(columns[name]) for name in _COLUMNS}

    def _check_episode(
        self,
        episode: dict[str, Any],
        frames: dict[str, derived.Columns],
        pngs: dict[str, list[bytes | None]],
        store: h5py.File | None,
        with_video: bool,
    ) -> None:
        index, length = episode["episode_index"], episode["length"]
        large, small = frames[_LARGE], frames[_SMALL]
        for name in _COLUMNS:
            for frame, *_ in np.argwhere(large[name] != small[name])[:1]:
                found, expected = f"{small[name][frame]} in {_SMALL}", f"{large[name][frame]}, as in {_LARGE}"
                raise Fault("lewm-configs", found, expected, frame=frame, feature=name)
        if fault := derived.first_fault(small, episode, self.threshold):
            raise fault
        for frame in np.flatnonzero((small["plan_index"] < -1) | (small["plan_index"] >= episode["bouts"]))[:1]:
            raise Fault("lewm-plan", small["plan_index"][frame], f"one of {episode['bouts']} plans", frame=frame)
        self._check_goals(index)

        chosen = list(range(length)) if self.every_frame else sorted({0, length // 5, length - 1})
        pictures = {}
        for config, size in schema.CONFIGS.items():
            try:
                images = chosen_images(pngs[config], size, chosen)
                pictures[config] = [np.asarray(image.convert("RGB")) for image in images]
            except Fault as fault:
                fault.file, fault.feature = schema.frames_path(config, index), "pixels"
                raise
        self._compare(pictures[_LARGE], pictures[_SMALL], chosen, schema.frames_path(_LARGE, index))
        if with_video:
            with open_video(self.root, episode["video"]) as video:
                decoded = list(video.frames_at(np.array(chosen) / tee.CONTROL_HZ, tee.CONTROL_HZ))
            self._compare(decoded, pictures[_SMALL], chosen, episode["video"])
        if store is not None:
            h5.check_episode(store, small, dict(zip(chosen, pictures[_SMALL], strict=True)))

    def _compare(self, pictures: list[np.ndarray], small: list[np.ndarray], frames: list[int], file: str) -> None:
        for frame, picture, expected in zip(frames, pictures, small, strict=True):
            if coarse_difference(picture, expected) > SAME_PICTURE:
                raise Fault("lewm-configs", "another picture", f"that of {_SMALL}", file, frame=frame, feature="pixels")

    def _check_goals(self, index: int) -> None:
        images: list[Image.Image] = []
        for size in schema.CONFIGS.values():
            file = schema.GOAL_PATH.format(episode=index, side=size.width)
            try:
                images.append(decode_image(locate(self.root, file).read_bytes(), size))
            except Fault as fault:
                raise Fault("lewm-goal", fault.found, f"a picture of {size}", file) from None
        if coarse_difference(*(np.asarray(image.convert("RGB")) for image in images)) > SAME_PICTURE:
            raise Fault("lewm-goal", "two different pictures", "one, at two sizes", file)
