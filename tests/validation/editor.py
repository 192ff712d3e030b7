"""Edits a copy of an official sample, in v3.0 or v2.1 alike, without manipkit."""

import contextlib
import copy
import io
import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.helpers import OFFICIAL, decode

CAMERA, STATE = "observation.images.top", "observation.state"
LAYOUTS = ("v3.0", "v3.0 in two files", "v2.1")
STARTS = (0, 30, 62, 90, 121)


class Editor:
    def __init__(self, layout, root):
        self.root, self.v3 = root, layout != "v2.1"
        shutil.copytree(OFFICIAL / ("lerobot-v3" if self.v3 else "lerobot-v2.1"), root)
        self.episode_file = root / ("meta/episodes/chunk-000/file-000.parquet" if self.v3 else "meta/episodes.jsonl")
        self.task_file = root / ("meta/tasks.parquet" if self.v3 else "meta/tasks.jsonl")
        self.stats_file = root / ("meta/stats.json" if self.v3 else "meta/episodes_stats.jsonl")
        if layout == "v3.0 in two files":
            self._split()

    @property
    def data_files(self):
        return sorted(self.root.glob("data/*/*.parquet"))

    @property
    def video_files(self):
        return sorted(self.root.glob("videos/**/*.mp4"))

    @contextlib.contextmanager
    def info(self):
        yield (content := json.loads((self.root / "meta/info.json").read_text()))
        (self.root / "meta/info.json").write_text(json.dumps(content))

    @contextlib.contextmanager
    def table(self, path):
        """The rows of a parquet or JSON Lines file."""
        if path.suffix == ".jsonl":
            yield (rows := [json.loads(line) for line in path.read_text().splitlines()])
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        else:
            table = pq.read_table(path)
            yield (rows := table.to_pylist())
            pq.write_table(pa.Table.from_pylist(rows).replace_schema_metadata(table.schema.metadata), path)

    def episodes(self):
        return self.table(self.episode_file)

    def tasks(self):
        return self.table(self.task_file)

    @contextlib.contextmanager
    def stats(self):
        """Those that training reads: of the whole in v3.0, and of the second episode in v2.1."""
        if self.v3:
            yield (content := json.loads(self.stats_file.read_text()))
            self.stats_file.write_text(json.dumps(content))
        else:
            with self.table(self.stats_file) as lines:
                yield lines[1]["stats"]

    @contextlib.contextmanager
    def rows(self, types=None):
        """All of them. Each goes back to the file that its `_file` names. Vectors become plain lists."""
        files = self.data_files
        yield (rows := [row | {"_file": path} for path in files for row in pq.read_table(path).to_pylist()])
        types = {STATE: pa.list_(pa.float32()), "action": pa.list_(pa.float32()), "timestamp": "float32"} | (
            types or {}
        )
        for path in dict.fromkeys([*files, *(row["_file"] for row in rows)]):
            if own := [row for row in rows if row["_file"] == path]:
                names = [name for name in own[0] if name != "_file"]
                pq.write_table(
                    pa.table({name: pa.array([row[name] for row in own], types.get(name)) for name in names}), path
                )
            else:
                path.unlink()

    @contextlib.contextmanager
    def frames(self, rate=10):
        """For each episode, its pictures. A None among them is a dropped frame."""
        files = self.video_files
        every = [(path, rgb) for path in files for _, rgb in decode(path)]
        homes = [every[start][0] for start in STARTS[:-1]]
        yield (episodes := [[rgb for _, rgb in every[start:stop]] for start, stop in itertools.pairwise(STARTS)])
        for path in files:
            encode(path, [rgb for home, own in zip(homes, episodes, strict=True) if home == path for rgb in own], rate)

    def restat(self):
        """Makes the numeric statistics true again, so that a fault in the content is the only one."""
        table = pa.concat_tables(map(pq.read_table, self.data_files))
        names = [name for name in table.column_names if name.startswith(("action", STATE, "observation.tactile"))]
        values = {name: np.array(table[name].to_pylist(), float) for name in names}
        each = [{name: moments(values[name][a:b]) for name in names} for a, b in itertools.pairwise(STARTS)]
        with self.table(self.episode_file if self.v3 else self.stats_file) as rows:
            for row, own in zip(rows, each, strict=True):
                if self.v3:
                    row.update({f"stats/{name}/{key}": own[name][key] for name in own for key in own[name]})
                else:
                    row["stats"].update(own)
        if self.v3:
            with self.stats() as stats:
                stats.update({name: moments(values[name]) for name in names})

    def use_images(self):
        """Stores the camera as PNG cells."""
        pictures = [rgb for path in self.video_files for _, rgb in decode(path)]
        with self.rows() as rows:
            for row, rgb in zip(rows, pictures, strict=True):
                row[CAMERA] = {"bytes": png(rgb), "path": "frame.png"}
        with self.info() as info:
            info["features"][CAMERA] = {
                "dtype": "image",
                "shape": [64, 64, 3],
                "names": ["height", "width", "channels"],
            }
            info["video_path"] = None
            info.update({} if self.v3 else {"total_videos": 0})
        shutil.rmtree(self.root / "videos")

    def _split(self):
        with self.rows() as rows:
            for row in rows[STARTS[2] :]:
                row["_file"] = row["_file"].with_name("file-001.parquet")
        (video,) = self.video_files
        pictures = [rgb for _, rgb in decode(video)]
        encode(video, pictures[: STARTS[2]])
        encode(video.with_name("file-001.mp4"), pictures[STARTS[2] :])
        with self.episodes() as episodes:
            for row in episodes[2:]:
                row["data/file_index"] = row[f"videos/{CAMERA}/file_index"] = 1
                for end in ("from", "to"):
                    row[f"videos/{CAMERA}/{end}_timestamp"] -= STARTS[2] / 10


def moments(values):
    return {name: getattr(values, name)(axis=0).tolist() for name in ("min", "max", "mean", "std")} | {
        "count": [len(values)]
    }


def png(rgb, mode="RGB"):
    Image.fromarray(rgb).convert(mode).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def encode(path, pictures, rate=10, codec="libsvtav1", options=None):
    """As the samples are, in AV1."""
    # Under root, the encoder leaves its caller's thread at real-time priority, which every command would inherit.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_encode, path, pictures, rate, codec, options or {}).result()


def _encode(path, pictures, rate, codec, options):
    with av.open(str(path), "w", options={"movflags": "faststart"}) as video:
        height, width, _ = pictures[-1].shape if pictures[0] is None else pictures[0].shape
        stream = video.add_stream(
            codec,
            rate,
            {"g": "2", "crf": "30"} | ({"preset": "12"} if codec == "libsvtav1" else {}) | options,
            width=width,
            height=height,
        )
        stream.codec_context.pix_fmt = "yuv420p"
        for place, rgb in enumerate(pictures):
            if rgb is not None:
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
                frame.pts = place
                video.mux(stream.encode(frame))
        video.mux(stream.encode())


def clone(editor, root):
    twin = copy.copy(editor)
    twin.root = shutil.copytree(editor.root, root)
    for name in ("episode_file", "task_file", "stats_file"):
        setattr(twin, name, root / getattr(editor, name).relative_to(editor.root))
    return twin


def codes(result):
    """Of the errors and warnings."""
    return sorted(finding["code"] for finding in result["findings"] if finding["severity"] != "note")
