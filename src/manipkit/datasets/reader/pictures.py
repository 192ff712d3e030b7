"""Reads frames from videos, and from the cells of `image` features."""

import contextlib
import io
import itertools
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
from av.video.reformatter import VideoReformatter
from PIL import Image

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.files import locate
from manipkit.datasets.reader.rows import batches
from manipkit.runtime.findings import Fault, Refusal
from manipkit.schema.sizes import Size

# Before 19, PyAV refuses a video whose tags are not UTF-8 unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
# Left to itself, FFmpeg would take a text file for a playlist, and follow it anywhere.
_CONTAINERS = {"format_whitelist": "mov,mp4,matroska,webm,avi", "protocol_whitelist": "file"}
_IMAGE_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP")
_DECODE_THROUGH = 3  # Frames. Past this, a seek is quicker.
_LONGEST_REORDERING = 17  # Frames. H.264 and HEVC allow 16.


class Video:
    def __init__(self, container: Any, file: str) -> None:
        self.container = container
        self._file = file
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise Fault("file-unreadable", "no video stream that FFmpeg knows", "a video", file)
        self.stream = container.streams.video[0]
        self.stream.codec_context.thread_count = 1
        self.size = Size(self.stream.codec_context.width, self.stream.codec_context.height)
        self.codec = self.stream.codec_context.codec.canonical_name
        self._scaler = VideoReformatter()  # Setting one up costs more than a small frame's conversion.

    def frame_times(self) -> np.ndarray:
        """In seconds and in order, from the packets, so that nothing is decoded."""
        packets = (packet for packet in self.container.demux(self.stream) if packet.size and not packet.is_corrupt)
        read = [(packet.pts, packet.is_discard) for packet in packets if packet.pts is not None]
        if len(read) < max(self.stream.frames, 1):
            raise Fault("file-cut-short", f"{len(read)} frames", f"the {self.stream.frames} of its header", self._file)
        return np.sort([pts for pts, discarded in read if not discarded]) * float(self.stream.time_base)

    def frames_at(
        self, times: Iterable[float], fps: float, size: Size | None = None, format: str = "rgb24"
    ) -> Iterator[np.ndarray]:
        """Scaling picks pixels and does not blend them, which keeps their statistics."""
        width, height = size or self.size
        for frame in self.decoded_at(times, fps):
            yield self._scaler.reformat(frame, width, height, format, interpolation="POINT").to_ndarray()

    def decoded_at(self, times: Iterable[float], fps: float) -> Iterator[av.VideoFrame]:
        """Decode the frames that are shown at these times in seconds, in the video's own pixel format."""
        decoded: Iterator[Any] = iter(())
        latest = -np.inf
        for time in times:
            if not 0 < (time - latest) * fps <= _DECODE_THROUGH + 0.5:
                decoded = self._decoded_from(time, fps)
            frame = next((each for each in decoded if each.time is not None and (time - each.time) * fps < 0.5), None)
            if frame is None or frame.is_corrupt or (frame.time - time) * fps > 0.5:
                raise Fault("video-undecodable", f"no sound frame at {time:.3f} s", "one", self._file)
            if (frame.width, frame.height) != self.size:
                raise Fault("picture-size", f"{Size(frame.width, frame.height)} at {time:.3f} s", self.size, self._file)
            latest = frame.time
            yield frame

    def _decoded_from(self, time: float, fps: float) -> Iterator[Any]:
        """In an open group of pictures, the frames just before a keyframe need the keyframe before that."""
        for earlier in 0, _LONGEST_REORDERING / fps:
            self.container.seek(max(round((time - earlier) / self.stream.time_base), 0), stream=self.stream)
            decoded = self.container.decode(self.stream)
            first = list(itertools.islice(decoded, 1))
            if first and first[0].time is not None and (first[0].time - time) * fps <= 0.5:
                break
        return itertools.chain(first, decoded)


@contextlib.contextmanager
def open_video(root: Path, file: str) -> Iterator[Video]:
    path, code = locate(root, file), "file-unreadable"
    try:
        with av.open(str(path), container_options=_CONTAINERS, **_ANY_TAGS) as container:
            video, code = Video(container, file), "video-undecodable"
            yield video
    except (av.FFmpegError, ValueError, OverflowError) as error:
        if code == "file-unreadable" and _is_cut_short(path):
            raise Fault("file-cut-short", "an mp4 with no index", "a whole one", file) from None
        raise Fault(code, getattr(error, "strerror", error), "a video that FFmpeg reads", file) from None


def _is_cut_short(path: Path) -> bool:
    """Whether it begins as an mp4, and ends before a whole `moov` box."""
    with path.open("rb") as file:
        position, end = 0, path.stat().st_size
        for _ in range(100):
            file.seek(position)
            size, kind = int.from_bytes(file.read(4)), file.read(4)
            if (position == 0 and kind != b"ftyp") or (kind == b"moov" and position + size <= end):
                return False
            if size < 8 or (position := position + size) >= end:
                return True
    return False


def image_cells(root: Path, file: str, feature: str) -> Iterator[bytes | None]:
    """Each row's encoded picture."""
    for batch in batches(root, file, [feature], rows=64):
        column = batch[feature]
        if pa.types.is_struct(column.type) and "bytes" in column.type.names:
            column = column.flatten()[column.type.names.index("bytes")]
        if column.type not in (pa.binary(), pa.large_binary()):
            raise Fault("dtype-mismatch", batch[feature].type, "encoded pictures", file, feature=feature)
        yield from column.to_pylist()


def decode_image(data: bytes | None, expected: Size, channels: int | None = None) -> Image.Image:
    """The size is checked before anything is decoded."""
    if data is None:
        raise Fault("value-null", "no picture", "its bytes")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS)
            if image.size != expected:
                raise Fault("picture-size", Size(*image.size), expected)
            if channels and len(image.getbands()) != channels:
                raise Fault("picture-size", f"a picture of mode {image.mode}", f"{channels} channels")
            image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "bytes of no picture format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise Fault("image-undecodable", reason, "a picture") from None
    return image


def pictures(dataset: Dataset, camera: str, episode: int, frames: list[int]) -> Iterator[np.ndarray]:
    """Rising frames of the episode in that row of the table, as RGB. A damaged file is refused."""
    episodes = dataset.episodes
    with Refusal(dataset.root).catching(feature=camera):
        if windows := episodes.videos.get(camera):
            with open_video(dataset.root, windows.files[episode]) as video:
                yield from video.frames_at(windows.start_s[episode] + np.array(frames) / dataset.fps, dataset.fps)
            return
        files = np.array(episodes.data_file)
        first = int(episodes.length[:episode][files[:episode] == files[episode]].sum())
        cells = itertools.islice(image_cells(dataset.root, str(files[episode]), camera), first, first + frames[-1] + 1)
        size, wanted = dataset.info.features[camera].picture_size, set(frames)
        yield from (np.asarray(decode_image(cell, size).convert("RGB")) for i, cell in enumerate(cells) if i in wanted)
