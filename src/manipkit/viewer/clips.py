"""One episode of anyone's dataset, for looking at. Whatever of it is damaged is left out, and said to be."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manipkit.datasets.manifest import SHARD_EPISODES, plans_path
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import read_parquet
from manipkit.datasets.reader.pictures import decode_image, image_cells, open_video
from manipkit.datasets.reader.rows import batches, numbers_in
from manipkit.datasets.reader.texts import lewm_table, narratives
from manipkit.runtime.findings import Fault
from manipkit.viewer import colours


class Clip:
    def __init__(self, dataset: Dataset, row: int) -> None:
        """`row` is of the episode table."""
        self._dataset, self._row, self.index = dataset, row, int(dataset.episodes.index[row])
        self._file = dataset.episodes.data_file[row] if dataset.episodes.data_file else ""
        self._reels: dict[str, Iterator[np.ndarray]] = {}
        self._own = np.empty(0, bool)
        self.troubles: dict[str, str] = {}
        self.values: dict[str, np.ndarray] = {}
        with self._noting("rows"):
            self._read_rows()
        self.length = int(self._own.sum()) or int(np.clip(dataset.episodes.length[row], 1, 10**7))

    @property
    def tasks(self) -> str:
        return "; ".join(self._dataset.episodes.tasks_of(self._row))

    def story(self) -> tuple[str, list[dict[str, Any]]]:
        """Its narrative and its plans."""
        dataset, file = self._dataset, plans_path(self.index // SHARD_EPISODES)
        with self._noting("plans"):
            if dataset.layout == "lewm" or (dataset.root / file).exists():
                plans = lewm_table(dataset, "plans") if dataset.layout == "lewm" else read_parquet(dataset.root, file)
                if "episode_index" in plans.column_names:
                    plans = plans.filter(pc.field("episode_index") == self.index)
                return narratives(dataset).get(self.index) or "", plans.to_pylist()
        return "", []

    def picture(self, camera: str, frame: int) -> np.ndarray | None:
        self._frame = frame
        with self._noting(camera):
            start = self._video if camera in self._dataset.episodes.videos else self._cells
            reel = self._reels.pop(camera, None) or start(camera)  # One that raises is spent.
            picture, self._reels[camera] = next(reel), reel
            return picture if picture.ndim == 3 else colours.of_depth(picture, float(np.nanmax(picture)) or 1)
        return None

    def _video(self, camera: str) -> Iterator[np.ndarray]:
        """It stays open, so that playing decodes each frame once."""
        windows, fps = self._dataset.episodes.videos[camera], self._dataset.fps
        times = (windows.start_s[self._row] + self._frame / fps for _ in itertools.count())
        with open_video(self._dataset.root, windows.files[self._row]) as video:
            is_depth = self._dataset.info.features[camera].is_depth
            yield from video.frames_at(times, fps, format="gray16le" if is_depth else "rgb24")

    def _cells(self, camera: str) -> Iterator[np.ndarray]:
        feature = self._dataset.info.features[camera]
        cells = list(itertools.compress(image_cells(self._dataset.root, self._file, camera), self._own))
        while True:
            image = decode_image(cells[self._frame] if self._frame < len(cells) else None, feature.picture_size)
            yield np.asarray(image.convert("F" if feature.is_depth else "RGB"))

    def _read_rows(self) -> None:
        dataset, masks = self._dataset, [self._own]
        shapes = {name: dataset.info.features[name].shape for name in (dataset.state, dataset.action) if name}
        parts: dict[str, list[np.ndarray]] = {name: [] for name in shapes}
        for batch in batches(dataset.root, self._file, ["episode_index", *shapes]):
            numbers = numbers_in(batch, "episode_index", (1,), self._file)
            masks.append(own := numbers[:, 0] == self.index)
            for name, shape in shapes.items() if own.any() else ():
                parts[name].append(numbers_in(batch.filter(own), name, shape, self._file))
        self._own = np.concatenate(masks)
        if not self._own.any():
            raise Fault("", "no rows of this episode", "some", self._file)
        self.values = {name: np.concatenate(each, dtype=float) for name, each in parts.items()}

    @contextlib.contextmanager
    def _noting(self, part: str) -> Iterator[None]:
        self.troubles.pop(part, None)
        try:
            yield
        except (Fault, pa.ArrowException) as fault:
            self.troubles[part] = str(fault)
