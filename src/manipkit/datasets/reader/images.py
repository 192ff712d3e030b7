"""Decodes a dataset's images, from its videos and from the cells of its `image` features."""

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
from manipkit.datasets.reader.rows import read_batches
from manipkit.runtime.findings import FailFastFindings, Fault
from manipkit.schema.sizes import Size

# Before version 19, PyAV refuses a video whose tags are not UTF-8, unless it is told otherwise.
_PYAV_MAJOR_VERSION = int(av.__version__.split(".")[0])
_ACCEPT_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if _PYAV_MAJOR_VERSION < 19 else {}
# Without these lists, FFmpeg would take a text file for a playlist, and follow it anywhere.
_CONTAINER_OPTIONS = {"format_whitelist": "mov,mp4,matroska,webm,avi", "protocol_whitelist": "file"}
_UNPARSED_PACKETS = {"fflags": "noparse+nofillin"}

# To get further ahead than this, seeking is quicker than decoding the frames between.
_MAX_FRAMES_WITHOUT_SEEK = 3
# H.264 and HEVC may store a frame up to 16 places away from where it is shown.
_REORDERING_MARGIN_FRAMES = 17
_HALF_FRAME = 0.5

_MP4_BOX_HEADER_BYTES = 8
_MAX_MP4_BOXES = 100

_IMAGE_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP")
_IMAGES_PER_BATCH = 64


class Video:
    """An open video file, whose frames are looked up by time. Get one from `open_video`.

    Attributes:
        container: The file, as a PyAV container.
        stream: The container's first video stream.
        size: The size of the frames in pixels, as the header states it.
        codec: FFmpeg's name for the codec, such as `h264` or `av1`.
    """

    def __init__(self, container: Any, file: str) -> None:
        streams = container.streams.video
        if not streams or streams[0].codec_context is None:
            raise Fault("file-unreadable", "no video stream that FFmpeg knows", "a video", file)
        self.container = container
        self.stream = streams[0]
        decoder = self.stream.codec_context
        decoder.thread_count = 1
        self.size = Size(decoder.width, decoder.height)
        self.codec = decoder.codec.canonical_name
        self._file = file
        # One reformatter serves every frame, because setting one up costs more than converting a small frame.
        self._reformatter = VideoReformatter()

    def packets(self) -> tuple[np.ndarray, np.ndarray]:
        """Read when each frame is shown, and how large its packet is. Nothing is decoded.

        Returns:
            (frames,) times in seconds, in rising order, without the frames that the file hides from players, and the
            (frames,) size in bytes of each. The size of a keyframe is negative.

        Raises:
            Fault: The file holds no frames, or fewer than its header states.
        """
        stored_count = 0
        shown_timestamps = []
        sizes = []
        for packet in self.container.demux(self.stream):
            size = packet.size
            timestamp = packet.dts if packet.pts is None else packet.pts  # AVI stores no other.
            if not size or timestamp is None or packet.is_corrupt:
                continue
            stored_count += 1
            if not packet.is_discard:
                shown_timestamps.append(timestamp)
                sizes.append(-size if packet.is_keyframe else size)

        stated_count = self.stream.frames
        if stored_count < max(stated_count, 1):
            expected = f"the {stated_count} that the video's header states"
            raise Fault("file-cut-short", f"{stored_count} frames", expected, self._file)
        order = np.argsort(shown_timestamps)
        return np.array(shown_timestamps)[order] * float(self.stream.time_base), np.array(sizes)[order]

    def frames_at(
        self, times: Iterable[float], fps: float, size: Size | None = None, pixel_format: str = "rgb24"
    ) -> Iterator[np.ndarray]:
        """Decode the frames that are shown at the given times, as arrays.

        Args:
            times: Times in seconds. They are read fastest in rising order.
            fps: The frame rate. A frame matches a time that is within half a frame of its own.
            size: The size to scale to, in pixels, or None for the video's size. Scaling picks pixels and does not
                blend them, which keeps their statistics.
            pixel_format: FFmpeg's name for the pixel format to convert to.

        Yields:
            (height, width, 3) uint8 images for `rgb24`, and (height, width) images for a grey format.

        Raises:
            Fault: A time has no intact frame, or its frame has another size than the header states.
        """
        width, height = size or self.size
        for frame in self.decoded_at(times, fps):
            converted = self._reformatter.reformat(frame, width, height, pixel_format, interpolation="POINT")
            yield converted.to_ndarray()

    def decoded_at(self, times: Iterable[float], fps: float) -> Iterator[av.VideoFrame]:
        """Decode frames as `frames_at` does, but yield them as PyAV frames in the video's own size and pixel format."""
        upcoming_frames: Iterator[Any] = iter(())
        previous_time = -np.inf
        for time in times:
            frames_ahead = (time - previous_time) * fps
            is_just_ahead = 0 < frames_ahead <= _MAX_FRAMES_WITHOUT_SEEK + _HALF_FRAME
            if not is_just_ahead:
                upcoming_frames = self._seek(time, fps)

            frame = _advance_to(upcoming_frames, time, fps)
            if frame is None or frame.is_corrupt or (frame.time - time) * fps > _HALF_FRAME:
                raise Fault("video-undecodable", f"no intact frame at {time:.3f} s", "a frame that decodes", self._file)
            if (frame.width, frame.height) != self.size:
                found = f"a frame of {Size(frame.width, frame.height)} at {time:.3f} s"
                raise Fault("picture-size", found, self.size, self._file)
            previous_time = frame.time
            yield frame

    def _seek(self, time: float, fps: float) -> Iterator[Any]:
        """Start decoding at or before `time`, and return the frames from there on."""
        # In an open group of pictures, the frames just before a keyframe need the keyframe before that. If the first
        # seek lands too late for this reason, the second starts further back.
        for margin_s in (0, _REORDERING_MARGIN_FRAMES / fps):
            timestamp = round((time - margin_s) / self.stream.time_base)
            self.container.seek(max(timestamp, 0), stream=self.stream)
            frames = self.container.decode(self.stream)
            first = next(frames, None)
            if first is not None and first.time is not None and (first.time - time) * fps <= _HALF_FRAME:
                break
        if first is None:
            return frames
        return itertools.chain([first], frames)


def _advance_to(frames: Iterator[Any], time: float, fps: float) -> Any:
    """Skip the frames that are shown half a frame or more before `time`, and return the next frame or None."""
    for frame in frames:
        if frame.time is not None and (time - frame.time) * fps < _HALF_FRAME:
            return frame
    return None


@contextlib.contextmanager
def open_video(root: Path, file: str, decodes: bool = True) -> Iterator[Video]:
    """Open one of a dataset's videos for the length of a block. If nothing is decoded, its packets are read faster.

    Raises:
        Fault: The file is missing, cut short or not a video, or FFmpeg fails on it inside the block.
    """
    path = locate(root, file)
    was_opened = False
    options = _CONTAINER_OPTIONS if decodes else _CONTAINER_OPTIONS | _UNPARSED_PACKETS
    try:
        with av.open(str(path), container_options=options, **_ACCEPT_ANY_TAGS) as container:
            video = Video(container, file)
            was_opened = True
            yield video
    except (av.FFmpegError, ValueError, OverflowError) as error:
        if not was_opened and _is_truncated_mp4(path):
            raise Fault("file-cut-short", "an mp4 with no index", "a complete mp4", file) from None
        code = "video-undecodable" if was_opened else "file-unreadable"
        cause = getattr(error, "strerror", error)
        raise Fault(code, cause, "a video that FFmpeg reads", file) from None


def _is_truncated_mp4(path: Path) -> bool:
    """Tell whether a file begins as an MP4, but ends before its index is complete.

    An MP4 is a series of boxes, each of which starts with its size and its type. The first box is `ftyp`, and the
    index is `moov`.
    """
    file_size = path.stat().st_size
    box_start = 0
    with path.open("rb") as file:
        for _ in range(_MAX_MP4_BOXES):
            file.seek(box_start)
            box_size = int.from_bytes(file.read(4))
            box_type = file.read(4)
            box_stop = box_start + box_size
            if box_start == 0 and box_type != b"ftyp":
                return False
            if box_type == b"moov" and box_stop <= file_size:
                return False
            if box_size < _MP4_BOX_HEADER_BYTES or box_stop >= file_size:
                return True
            box_start = box_stop
    return False


def image_cells(root: Path, file: str, feature: str) -> Iterator[bytes | None]:
    """Yield the encoded image in each row of a data file, or None for a null cell.

    Args:
        root: The dataset's folder.
        file: The data file's name.
        feature: The name of a feature whose dtype is `image`.

    Raises:
        Fault: The file is damaged, or the column does not hold bytes.
    """
    for batch in read_batches(root, file, [feature], rows=_IMAGES_PER_BATCH):
        column = batch[feature]
        # Hugging Face's `datasets` stores an image as a struct of `bytes` and `path`.
        if pa.types.is_struct(column.type) and "bytes" in column.type.names:
            field_index = column.type.names.index("bytes")
            column = column.flatten()[field_index]
        if column.type not in (pa.binary(), pa.large_binary()):
            raise Fault("dtype-mismatch", batch[feature].type, "encoded images", file, feature=feature)
        yield from column.to_pylist()


def decode_image(data: bytes | None, expected: Size, channels: int | None = None) -> Image.Image:
    """Decode one image. Its size is checked first, so a false header cannot make the decoder fill the memory.

    Args:
        data: The content of a PNG, JPEG, TIFF, WebP or BMP file, or None for a null cell.
        expected: The size that the image must have, in pixels.
        channels: The number of channels that it must have, or None for any.

    Raises:
        Fault: The image is null, cannot be decoded, or has another size or number of channels.
    """
    if data is None:
        raise Fault("value-null", "no image", "the bytes of an encoded image")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS)
            if image.size != expected:
                raise Fault("picture-size", Size(*image.size), expected)
            if channels and len(image.getbands()) != channels:
                raise Fault("picture-size", f"an image of mode {image.mode}", f"{channels} channels")
            image.load()
    except Image.UnidentifiedImageError:
        raise Fault("image-undecodable", "bytes in no known image format", "an image that decodes") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Fault("image-undecodable", error, "an image that decodes") from None
    return image


def read_images(dataset: Dataset, camera: str, row: int, frames: list[int]) -> Iterator[np.ndarray]:
    """Decode some frames of one episode from one camera, whether it is stored as video or in the data files.

    Args:
        dataset: The dataset to read.
        camera: The name of the camera's feature.
        row: The episode's row in `dataset.episodes`.
        frames: Frame indices within the episode, in rising order.

    Yields:
        (height, width, 3) uint8 RGB images.

    Raises:
        UsageError: A file is missing or damaged.
    """
    with FailFastFindings(dataset.root).catching(feature=camera):
        if camera in dataset.episodes.videos:
            yield from _images_from_video(dataset, camera, row, frames)
        else:
            yield from _images_from_data_file(dataset, camera, row, frames)


def _images_from_video(dataset: Dataset, camera: str, row: int, frames: list[int]) -> Iterator[np.ndarray]:
    windows = dataset.episodes.videos[camera]
    times_s = windows.start_s[row] + np.array(frames) / dataset.fps
    with open_video(dataset.root, windows.files[row]) as video:
        yield from video.frames_at(times_s, dataset.fps)


def _images_from_data_file(dataset: Dataset, camera: str, row: int, frames: list[int]) -> Iterator[np.ndarray]:
    episodes = dataset.episodes
    assert episodes.data_file is not None
    file = episodes.data_file[row]
    start = int(episodes.first_rows_in_files()[row])
    stop = start + frames[-1] + 1

    size = dataset.info.features[camera].image_size
    wanted_frames = set(frames)
    cells = itertools.islice(image_cells(dataset.root, file, camera), start, stop)
    for frame, cell in enumerate(cells):
        if frame in wanted_frames:
            yield np.asarray(decode_image(cell, size).convert("RGB"))
